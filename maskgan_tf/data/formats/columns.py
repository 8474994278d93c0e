"""Finding a column by its name, number or dotted key, and choosing the one that holds the text."""

import datetime
import itertools
import math
import numbers
import re
import uuid
from collections.abc import Collection, Iterator, Sequence

from maskgan_tf.data import labels
from maskgan_tf.data.formats import Cells
from maskgan_tf.errors import UserError

KeyPath = tuple[str | int, ...]

USUAL_NAMES = ("text", "sentence", "review", "content", "body", "caption", "message", "comment", "tweet")
MAX_KEY_DEPTH = 8
_LIST_SAMPLE = 100
_SCALARS = (str, bytes, numbers.Number, datetime.date, datetime.time, datetime.timedelta, uuid.UUID)
# What pandas and spreadsheets write where there is no value, or where a formula has failed.
_MISSING = re.compile(r"NaN|nan|#N/A|#DIV/0!|#NAME\?|#(REF|VALUE|NUM|NULL|SPILL|CALC|FIELD|ERROR)!")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LETTER = re.compile(r"[^\W\d_]")
# Two words, or a run of a script that is written without spaces.
_PHRASE = re.compile(r"[^\W\d_]\S*\s+\S*[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{5}")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid|url))$|[a-z]I[dD]$")


def name_key(name: str) -> str:
    """Equal for `Review Text` and `review_text`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def is_text_name(dotted: str, text_field: str | None = None) -> bool:
    """Whether a column is the one that the user named or, if none was named, has one of the usual names."""
    return name_key(dotted) == name_key(text_field) if text_field else _own_name(dotted) in USUAL_NAMES


def without_key(dotted: str, key: str) -> str:
    """`content` for `messages.content`, if the records come from the list with the key `messages`."""
    return dotted[len(key) + 1 :] if key and dotted.casefold().startswith(f"{key}.".casefold()) else dotted


def number_of(name: str | None) -> int | None:
    """The number, from 1, of a column that is given by its number."""
    return int(name) if name and re.fullmatch(r"[1-9]\d{0,5}", name) else None


def is_scalar(value: object) -> bool:
    """Whether a cell has a text of its own, as a number or a date has and a list or any other object has not."""
    return value is None or isinstance(value, _SCALARS)


def text_of(value: object) -> str:
    """A cell as text, which is empty where the value is missing or is no scalar."""
    if value is None or not is_scalar(value) or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
    return "" if _MISSING.fullmatch(text.strip()) else whole_characters(text)


def whole_characters(text: str) -> str:
    """Without the half of an emoji that JSON can hold where a text was cut short."""
    return text if text.isascii() else _SURROGATE.sub("", text)


def locate(value: object, name: str) -> list[KeyPath]:
    """The paths to a column in any letter case, or to a dotted key such as `post.replies.0.body`.

    There are several if the key passes through a list and names no item of it, as `post.replies.body` does.
    """
    if (key := _child(value, name)) is not None:
        return [(key,)]
    for dot in re.finditer(r"\.", name):
        key = _child(value, name[: dot.start()])
        if key is not None and (rests := locate(value_at(value, (key,)), name[dot.end() :])):
            return [(key, *rest) for rest in rests]
    if isinstance(value, list):
        return [(index, *rest) for index, item in enumerate(value) for rest in locate(item, name)]
    return []


def value_at(value: object, path: KeyPath) -> object:
    for key in path:
        value = value[key]  # type: ignore[index]
    return value


def find_column(place: str, rows: Sequence[Cells], wanted: str, flag: str) -> str:
    """The name of the column that the user asked for with `flag`."""
    for cells in rows:
        if paths := locate(cells, wanted):
            return wanted if any(isinstance(key, int) for key in paths[0]) else ".".join(map(str, paths[0]))
    number = number_of(wanted)
    if number and number <= len(rows[0]):
        return list(rows[0])[number - 1]
    raise UserError(f"{place}: no single column {wanted!r}. Give {flag}, one of: {listed(by_column(rows))}.")


def find_label_column(rows: Sequence[Cells], trained_column: str | None, classes: Collection[str]) -> str | None:
    """The column that a model was trained with; or else the only one whose values are all the model's classes."""
    if trained_column and any(locate(cells, trained_column) for cells in rows):
        return trained_column
    known = set(map(labels.class_key, classes))
    found = []
    for name, column in by_column(rows).items():
        values = {labels.class_key(text_of(value)) for value in column} - {""}
        if values and values <= known and not is_text_name(name):
            found.append(name)
    return found[0] if len(found) == 1 else None


def choose_text_column(place: str, rows: Sequence[Cells], label_column: str | None, numbered: bool = False) -> str:
    """`text`; or else the only column with a usual name, or the only one with words. Numbers are not words.

    `numbered` says that the columns could be given by number, for a refusal to mention.
    """
    everything = {name: column for name, column in by_column(rows).items() if name != label_column}
    if not everything:
        cause = f": its only one, {label_column!r}, is the label" if label_column else ""
        raise UserError(f"{place} has no column for the text{cause}.")
    hint = " If the table has no header row, give the column's number, such as --text_field=2." if numbered else ""
    question = UserError(f"{place}: which column is the text? Give --text_field, one of: {listed(everything)}.{hint}")
    values = {name: column for name, column in by_column(rows, in_lists=False).items() if name != label_column}
    sizes = {name: _characters(column) for name, column in everything.items()}
    largest = max(sizes, key=sizes.__getitem__)
    if largest not in values and not any(map(is_text_name, values)):
        # Most of the text is inside lists, as it is where each record is a conversation with a title.
        usual = [name for name in sizes if is_text_name(name) and sizes[name] >= sizes[largest] / 2]
        if not usual:
            raise question
        return min(usual, key=len)
    with_letters = [name for name in values if _is_mostly(_LETTER, values[name]) and not _IDENTIFIER_NAME.search(name)]
    with_phrases = [name for name in with_letters if _is_mostly(_PHRASE, values[name])]
    likely = with_phrases or with_letters or list(values)
    named_text = [name for name in values if name_key(name) == "text"]
    for candidates in (
        [name for name in named_text if name in with_letters or not any(values[name]) or not with_phrases],
        [name for name in likely if _own_name(name) == "text"],
        [name for name in likely if is_text_name(name)],
        with_letters,
        list(values) if label_column is None else [],
    ):
        if len(candidates) == 1:
            return candidates[0]
    raise question


def by_column(rows: Sequence[Cells], in_lists: bool = True) -> dict[str, list[object]]:
    """The values under each dotted key. `in_lists` adds the keys of the objects in lists."""
    columns: dict[str, list[object]] = {}
    names: dict[str, str] = {}
    for cells in rows:
        pairs = list(_flattened(cells, in_lists))
        own = dict(pairs)
        for name, value in pairs:
            first_spelling = names.setdefault(name_key(name), name)
            columns.setdefault(name if first_spelling in own else first_spelling, []).append(value)
    return columns


def listed(names: Collection[str]) -> str:
    return ", ".join(repr(name[:60]) for name in itertools.islice(names, 40))


def _child(value: object, name: str) -> str | int | None:
    if isinstance(value, list):
        return int(name) if re.fullmatch(r"\d{1,9}", name) and int(name) < len(value) else None
    if not isinstance(value, dict):
        return None
    if name in value:
        return name
    matches = [key for key in value if name_key(key) == name_key(name)]
    return matches[0] if len(matches) == 1 else None


def _flattened(cells: Cells, in_lists: bool, depth: int = 0) -> Iterator[tuple[str, object]]:
    for name, value in cells.items():
        children = value[:_LIST_SAMPLE] if in_lists and isinstance(value, list) else [value]
        objects = [child for child in children if isinstance(child, dict) and depth < MAX_KEY_DEPTH]
        for child in objects:
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in _flattened(child, in_lists, depth + 1))
        if not objects:
            yield name, value


def _characters(values: list[object]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _own_name(dotted: str) -> str:
    return name_key(dotted.rpartition(".")[2])


def _is_mostly(pattern: re.Pattern[str], values: list[object]) -> bool:
    filled = [value for value in values if text_of(value).strip()]
    matching = sum(isinstance(value, str | bytes) and bool(pattern.search(text_of(value)[:200])) for value in filled)
    return matching > 0 and matching >= len(filled) / 2
