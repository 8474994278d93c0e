"""Finding a column by its name, number or dotted key, and choosing the one that holds the text."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence

from maskgan_tf.data.formats.contents import Cells
from maskgan_tf.errors import UserError

KeyPath = tuple[str | int, ...]

USUAL_NAMES = ("text", "sentence", "review", "content", "body", "caption", "message", "comment", "tweet")
_MISSING = ("NaN", "nan", "#N/A")  # What pandas and spreadsheets write where there is no value.
_SURROGATE = re.compile("[\ud800-\udfff]")
_LETTER = re.compile(r"[^\W\d_]")
# Two words, or a run of a script that is written without spaces.
_PHRASE = re.compile(r"[^\W\d_]\S*\s+\S*[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{5}")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\s_.-])(id|uuid|guid|url))$|[a-z]I[dD]$")
_MAX_DEPTH = 8


def name_key(name: str) -> str:
    """Equal for `Review Text` and `review_text`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def number_of(name: str | None) -> int | None:
    """The number, from 1, of a column that is given by its number."""
    return int(name) if name and re.fullmatch(r"[1-9]\d{0,5}", name) else None


def text_of(value: object) -> str:
    """A cell as text, which is empty where the value is missing."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    text = value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
    return "" if text.strip() in _MISSING else whole_characters(text)


def whole_characters(text: str) -> str:
    """Without the half of an emoji that JSON can hold where a text was cut short."""
    return text if text.isascii() else _SURROGATE.sub("", text)


def locate(value: object, name: str) -> KeyPath | None:
    """The keys that lead to a column in any letter case, or to a dotted key such as `post.replies.0.body`."""
    if (key := _child(value, name)) is not None:
        return (key,)
    for dot in re.finditer(r"\.", name):
        key = _child(value, name[: dot.start()])
        if key is not None and (rest := locate(value_at(value, (key,)), name[dot.end() :])):
            return (key, *rest)
    return None


def value_at(value: object, path: KeyPath) -> object:
    for key in path:
        value = value[key]  # type: ignore[index]
    return value


def find_column(place: str, rows: Sequence[Cells], wanted: str, flag: str) -> str:
    """The name of the column that the user asked for with `flag`."""
    for cells in rows:
        if path := locate(cells, wanted):
            return ".".join(map(str, path))
    number = number_of(wanted)
    if number and number <= len(rows[0]):
        return list(rows[0])[number - 1]
    raise UserError(f"{place}: no single column {wanted!r}. Give {flag}, one of: {_listed(_by_column(rows))}.")


def choose_text_column(place: str, rows: Sequence[Cells], label_column: str | None, numbered: bool = False) -> str:
    """`text`; or else the only column with a usual name, or the only one with words. Numbers are not words.

    `numbered` says that the columns could be given by number, for a refusal to mention.
    """
    values = {name: column for name, column in _by_column(rows).items() if name != label_column}
    with_letters = [name for name in values if _is_mostly(_LETTER, values[name]) and not _IDENTIFIER_NAME.search(name)]
    with_phrases = [name for name in with_letters if _is_mostly(_PHRASE, values[name])]
    likely = with_phrases or with_letters or list(values)
    named_text = [name for name in values if name_key(name) == "text"]
    for candidates in (
        [name for name in named_text if name in with_letters or not any(values[name]) or not with_phrases],
        [name for name in likely if _own_name(name) == "text"],
        [name for name in likely if _own_name(name) in USUAL_NAMES],
        with_letters,
        list(values) if label_column is None else [],
    ):
        if len(candidates) == 1:
            return candidates[0]
    hint = " If the table has no header row, give the column's number, such as --text_field=2." if numbered else ""
    raise UserError(f"{place}: which column is the text? Give --text_field, one of: {_listed(values)}.{hint}")


def _child(value: object, name: str) -> str | int | None:
    if isinstance(value, list):
        return int(name) if re.fullmatch(r"\d{1,9}", name) and int(name) < len(value) else None
    if not isinstance(value, dict):
        return None
    if name in value:
        return name
    matches = [key for key in value if name_key(key) == name_key(name)]
    return matches[0] if len(matches) == 1 else None


def _by_column(rows: Sequence[Cells]) -> dict[str, list[object]]:
    columns: dict[str, list[object]] = {}
    names: dict[str, str] = {}
    for cells in rows:
        own = dict(_flattened(cells))
        for name, value in own.items():
            first_spelling = names.setdefault(name_key(name), name)
            columns.setdefault(name if first_spelling in own else first_spelling, []).append(value)
    return columns


def _flattened(cells: Cells, depth: int = 0) -> Iterator[tuple[str, object]]:
    for name, value in cells.items():
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in _flattened(value, depth + 1))
        else:
            yield name, value


def _own_name(dotted: str) -> str:
    return name_key(dotted.rpartition(".")[2])


def _is_mostly(pattern: re.Pattern[str], values: list[object]) -> bool:
    filled = [value for value in values if text_of(value).strip()]
    matching = sum(isinstance(value, str | bytes) and bool(pattern.search(text_of(value)[:200])) for value in filled)
    return matching > 0 and matching >= len(filled) / 2


def _listed(names: Collection[str]) -> str:
    return ", ".join(repr(name[:60]) for name in itertools.islice(names, 40))
