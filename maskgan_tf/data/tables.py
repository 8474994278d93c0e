"""Records from text, CSV, TSV and JSON Lines files, as people really save them."""

import collections
import csv
import itertools
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from maskgan_tf.data.text_files import MAX_RECORD_CHARS, read_lines
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)
csv.field_size_limit(MAX_RECORD_CHARS)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_USUAL_NAMES = ("text", "sentence", "review", "content", "body", "caption")
_SENTENCE = re.compile(r"(\S+\s+){3}\S|[.!?]$|<m[:>]|___")
_SEPARATORS = (",", ";", "\t", "|")
_NO_SEPARATOR = "\x1f"
_HEAD_LINES = 200
_MOST_TITLE_ROWS = 20


class Record(NamedTuple):
    text: str
    label: str | None = None


class Row(NamedTuple):
    """A record with everything else that its file says about it."""

    cells: dict[str, Any]
    text_column: str
    label: str | None

    @property
    def text(self) -> str:
        return self.cells.get(self.text_column) or ""


def is_table(path: Path, text_field: str | None = None) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES + TABLE_SUFFIXES or text_field is not None


def read_rows(
    path: Path, encoding: str, text_field: str | None = None, label_field: str | None = None
) -> Iterator[Row]:
    """Yields the rows of a file that are not empty. Plain text has one column, `text`."""
    lines = read_lines(path, encoding)
    if not is_table(path, text_field or label_field):
        yield from (Row({"text": line}, "text", None) for line in lines if line.strip())
        return
    is_json = path.suffix.lower() in JSON_SUFFIXES
    rows = _json_rows(path, lines) if is_json else _table_rows(path, lines, text_field)
    head = list(itertools.islice(rows, _HEAD_LINES))
    if not head:
        return
    text_name = choose_text_column(path, [cells for _, cells in head], text_field)
    for number, cells in itertools.chain(head, rows):
        place = f"{path}, line {number}"
        column = find_column(place, cells, text_name, "--text_field")
        if isinstance(cells[column], list | dict):
            raise UserError(f"{place}: {column!r} is not text. Choose another --text_field.")
        if cells[column] is not None:
            cells[column] = str(cells[column])
        label = None
        if label_field:
            value = cells[find_column(place, cells, label_field, "--label_field")]
            label = None if value is None else str(value).strip() or None
        yield Row(cells, column, label)


def choose_text_column(place: object, rows: Sequence[dict[str, Any]], wanted: str | None) -> str:
    """The wanted column; or else `text`, the only usual name, or the only column with words."""
    if wanted:
        return find_column(place, rows[0], wanted, "--text_field")
    for candidates in (
        [name for name in rows[0] if _key(name) == "text"],
        [name for name in rows[0] if _key(name) in _USUAL_NAMES],
        [name for name in rows[0] if any(_has_letters(row.get(name)) for row in rows)],
        list(rows[0]),
    ):
        if len(candidates) == 1:
            if _SENTENCE.search(candidates[0]):
                raise UserError(
                    f"{place}: is {candidates[0][:60]!r} a column's name? If so, give it as --text_field. "
                    "If not, put a header row that says text above the records."
                )
            if _key(candidates[0]) != "text":
                log.info("%s: reading the column %r.", place, candidates[0])
            return candidates[0]
    raise UserError(f"{place}: which column is the text? Give --text_field, one of: {_listed(rows[0])}.")


def find_column(place: object, names: Iterable[str], wanted: str, flag: str) -> str:
    if wanted in names:
        return wanted
    matches = [name for name in names if _key(name) == _key(wanted)]
    if len(matches) != 1:
        raise UserError(f"{place}: no single column {wanted!r}. Give {flag}, one of: {_listed(names)}.")
    return matches[0]


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:60]) for name in itertools.islice(names, 40))


def _has_letters(value: Any) -> bool:
    return isinstance(value, str) and any(character.isalpha() for character in value)


def _json_rows(path: Path, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict | str):
            raise UserError(f"{path}, line {number}: JSON Lines needs one whole object on each line.")
        yield number, value if isinstance(value, dict) else {"text": value}


def _table_rows(path: Path, lines: Iterator[str], text_field: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    head = list(itertools.islice(lines, _HEAD_LINES))
    separator, header_line = _find_header(head, text_field)
    text = (line + "\n" for line in itertools.chain(head[header_line:], lines))
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    names: list[str] = []
    number = header_line + 1
    try:
        for cells in reader:
            if not names:
                names = _column_names(path, cells)
            elif any(cell.strip() for cell in cells[len(names) :]):
                raise UserError(
                    f"{path}, line {number}: {len(cells)} cells under {len(names)} column names. "
                    f"Put quotes around text that holds {separator!r}."
                )
            elif any(cell.strip(" \t,;") for cell in cells):
                yield number, dict(zip(names, cells + [""] * len(names), strict=False))
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: {error}. A cell that starts with a quote must end with one, "
            f'write inner quotes as "", and stay under {MAX_RECORD_CHARS:,} characters.'
        ) from None


def _column_names(path: Path, cells: list[str]) -> list[str]:
    names = [cell.strip() or f"column {index}" for index, cell in enumerate(cells, 1)]
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise UserError(f"{path}: {count} columns are called {name!r}. Rename one, or add a header row.")
    return names


def _find_header(head: list[str], text_field: str | None) -> tuple[str, int]:
    """The separator, and the index of the line that names the columns, below any title."""
    tables = {separator: _parse(head, separator) for separator in (_NO_SEPARATOR, *_SEPARATORS)}
    for names in ([_key(text_field)] if text_field else [], ["text"], _USUAL_NAMES):
        found = [
            (_share_of_width(rows[index:], len(cells)), -line, separator)
            for separator, rows in tables.items()
            for index, (line, cells) in enumerate(rows[:_MOST_TITLE_ROWS])
            if any(_key(cell) in names for cell in cells) and not _follows_a_header(rows, index)
        ]
        if found:
            _, line, separator = max(found, key=lambda match: match[:2])
            return separator, -line
    shapes = []
    for separator in _SEPARATORS:
        rows = tables[separator]
        for index, (line, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
            if _filled(cells) > 1 and _share_of_width(rows[index:], len(cells)) > 0.9:
                shapes.append((line, -len(cells), separator))
                break
    if shapes:
        line, _, separator = min(shapes)
        return separator, line
    return _NO_SEPARATOR, next((line for line, _ in tables[_NO_SEPARATOR]), 0)


def _follows_a_header(rows: list[tuple[int, list[str]]], index: int) -> bool:
    """Whether an earlier row is as full as this one, which is then data that looks like a name."""
    cells = rows[index][1]
    return len(cells) > 2 and any(_filled(above) == len(cells) for _, above in rows[:index])


def _parse(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = [], 0
    try:
        for cells in reader:
            if _filled(cells):
                rows.append((line, cells))
            line = reader.line_num
    except csv.Error:
        pass  # The strict reading that follows reports it, with its line.
    return rows


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _share_of_width(rows: list[tuple[int, list[str]]], width: int) -> float:
    return sum(len(cells) == width for _, cells in rows) / len(rows)
