"""The records of a user's file, of whichever kind. `formats/` has a reader for each kind."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from maskgan_tf.data.formats import binary, columns, delimited, headers, json_files, plain
from maskgan_tf.data.formats.columns import KeyPath
from maskgan_tf.data.formats.contents import Cells, Contents, Entry, Request
from maskgan_tf.data.text_files import MAX_RECORD_CHARS, inner_suffix
from maskgan_tf.errors import UserError

READERS: dict[str, Callable[[Request], Contents]] = {
    "text": plain.read,
    "csv": delimited.read,
    "tsv": delimited.read,
    "json": json_files.read,
    "jsonl": json_files.read,
    "xlsx": binary.read_workbook,
    "parquet": binary.read_parquet,
}
TABLE_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
}
_UNREAD_SUFFIXES = (".tar", ".tgz", ".zip", ".7z", ".zst", ".xls", ".ods", ".doc", ".docx", ".odt", ".rtf", ".pdf")
_HEAD_ENTRIES = 1_000


class Record(NamedTuple):
    text: str
    label: str | None = None


class Row(NamedTuple):
    """A record with everything else that its file says about it.

    Attributes:
        path: the keys that lead to the text among the cells.
        skipped: it has no text's column, or it repeats the header. Its text is empty.
    """

    text: str
    label: str | None
    entry: Entry
    path: KeyPath = ()
    skipped: bool = False

    @property
    def line(self) -> int:
        """Where it starts, from 1: its line; or its row or item, in a workbook, Parquet file or JSON array."""
        return self.entry.line

    @property
    def repeats_header(self) -> bool:
        return self.entry.value is None

    @property
    def cells(self) -> Cells:
        return self.entry.value if isinstance(self.entry.value, dict) else {"text": self.text}


class Table(NamedTuple):
    """An open file. `rows` has the empty and the skipped ones too, and can be read once."""

    rows: Iterator[Row]
    text_column: str | None
    contents: Contents


def format_of(path: Path | None, field: str | None = None, format: str | None = None) -> str:
    """A file's kind: `format` if given, or else by its name. Naming a column, as `field`, makes any file a table."""
    if format:
        return "text" if format == "txt" else format
    by_name = TABLE_SUFFIXES.get(inner_suffix(path)) if path else None
    return by_name or ("csv" if field else "text")


def is_table(path: Path | None, text_field: str | None = None, format: str | None = None) -> bool:
    return format_of(path, text_field, format) != "text"


def open_table(
    path: Path | None,
    encoding: str = "utf-8",
    text_field: str | None = None,
    label_field: str | None = None,
    *,
    format: str | None = None,
    layout: str | None = None,
) -> Table:
    """Reads the start of a file, or of standard input for None, to find its columns. The arguments are the flags."""
    if path and not format and inner_suffix(path) in _UNREAD_SUFFIXES:
        raise UserError(
            f"{path} is not a kind of file that can be read. Unpack it, or save it as text, CSV, JSON or .xlsx. "
            "For an aclImdb archive add --data_set=imdb."
        )
    kind = format_of(path, text_field or label_field, format)
    request = Request(path, kind, encoding, text_field, label_field, format, layout)
    contents = READERS[kind](request)
    head = list(itertools.islice(contents.entries, _HEAD_ENTRIES))
    text_column, label_column = _find_columns(request, contents, head)
    rows = _rows(request, contents.unit, itertools.chain(head, contents.entries), text_column, label_column)
    return Table(rows, text_column, contents)


def read_rows(
    path: Path | None,
    encoding: str = "utf-8",
    text_field: str | None = None,
    label_field: str | None = None,
    *,
    format: str | None = None,
) -> Iterator[Row]:
    """The rows of a file that have text."""
    for row in open_table(path, encoding, text_field, label_field, format=format).rows:
        if row.text.strip():
            yield row


def table_of(texts: Iterable[str]) -> Table:
    """Texts in memory, as if they were the lines of a file."""
    rows = (Row(text, None, Entry(number, text)) for number, text in enumerate(texts, 1))
    return Table(rows, None, Contents(iter(()), "text"))


def _find_columns(request: Request, contents: Contents, head: list[Entry]) -> tuple[str | None, str | None]:
    """The text's column and the label's."""
    rows = [entry.value for entry in head if isinstance(entry.value, dict)]
    if not rows:
        if request.label_field and any(entry.value for entry in head):
            raise UserError(f"{request.name} has no columns, so it has no --label_field={request.label_field}.")
        return None, None
    text_column = label_column = None
    if request.text_field:
        text_column = columns.find_column(request.name, rows, request.text_field, "--text_field")
    if request.label_field:
        label_column = columns.find_column(request.name, rows, request.label_field, "--label_field")
    if text_column is None:
        text_column = columns.choose_text_column(request.name, rows, label_column, numbered=contents.form == "grid")
        if contents.dialect.header:
            headers.check_is_a_name(request.name, text_column, rows)
    return text_column, label_column


def _rows(
    request: Request, unit: str, entries: Iterable[Entry], text_column: str | None, label_column: str | None
) -> Iterator[Row]:
    def cell(entry: Entry, path: KeyPath, flag: str) -> str:
        value = columns.value_at(entry.value, path)
        if isinstance(value, list | dict):
            name = ".".join(map(str, path))
            inner = next(iter(value), "KEY") if isinstance(value, dict) else 0
            raise UserError(
                f"{request.name}, {unit} {entry.line}: {name!r} is not text. Choose another {flag}, "
                f"or a key inside it, such as {flag}={name}.{inner}."
            )
        return columns.text_of(value)

    for entry in entries:
        if isinstance(entry.value, str):
            row = Row(columns.whole_characters(entry.value), None, entry)
        elif text_column and (path := columns.locate(entry.value, text_column)):
            label_path = columns.locate(entry.value, label_column) if label_column else None
            label = cell(entry, label_path, "--label_field").strip() if label_path else None
            row = Row(cell(entry, path, "--text_field"), label or None, entry, path)
        else:
            row = Row("", None, entry, skipped=True)
        if len(row.text) > MAX_RECORD_CHARS:
            raise UserError(
                f"{request.name}, {unit} {entry.line}: longer than the limit of {MAX_RECORD_CHARS:,} characters."
            )
        yield row
