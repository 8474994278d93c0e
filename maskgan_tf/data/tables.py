"""The records of a user's file, of whichever kind. `formats/` has a reader for each kind."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from maskgan_tf.data import labels
from maskgan_tf.data.formats import (
    Cells,
    Contents,
    Entry,
    TableFile,
    columns,
    delimited,
    document_files,
    headers,
    json_files,
    parquet,
    plain,
    workbooks,
)
from maskgan_tf.data.formats.columns import KeyPath
from maskgan_tf.data.text_files import MAX_RECORD_CHARS, head_of, inner_suffix
from maskgan_tf.documents import readers
from maskgan_tf.errors import UserError
from maskgan_tf.settings import described

READERS: dict[str, Callable[[TableFile], Contents]] = {
    "text": plain.read,
    "csv": delimited.read,
    "tsv": delimited.read,
    "json": json_files.read,
    "jsonl": json_files.read,
    "xlsx": workbooks.read,
    "parquet": parquet.read,
    **dict.fromkeys(readers.READERS, document_files.read),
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
_TEXT_SUFFIXES = ("", ".txt", ".text")
_KINDS = TABLE_SUFFIXES | readers.SUFFIXES
_DOUBLY_ENCODED = re.compile("[\xc2-\xf4][\x80-\x9f]")  # UTF-8 that was once read as Latin-1.
_HEAD_ENTRIES = 1_000


class Record(NamedTuple):
    """`person` is who wrote it, if that is known. `replaced` has the kind of each detail that was anonymized."""

    text: str
    label: str | None = None
    person: str | None = None
    replaced: tuple[str, ...] = ()


Records = Callable[[], Iterable[Record]]  # Reads one split of a data set, each time from its start.


class Row(NamedTuple):
    """A record with everything else that its file says about it.

    Attributes:
        path: the keys that lead to the text among the cells.
        skipped: it is no record, it lacks the text's column, or that holds a list or an object. Its text is empty.
    """

    text: str
    label: str | None
    entry: Entry
    path: KeyPath = ()
    skipped: bool = False
    person: str | None = None

    @property
    def line(self) -> int:
        """Where it starts, from 1: its line; or its row or item, in a workbook, Parquet file or JSON array."""
        return self.entry.line

    @property
    def is_record(self) -> bool:
        """False for a repeated header, and for a JSON value that is neither an object nor a string."""
        return self.entry.value is not None

    @property
    def cells(self) -> Cells:
        return self.entry.value if isinstance(self.entry.value, dict) else {"text": self.text}


class KnownLabels(NamedTuple):
    """What a model knows about labels: the column that it was trained with, if that is stored, and its classes."""

    column: str | None
    classes: Collection[str]


class Table(NamedTuple):
    """An open file. `rows` has the empty and the skipped ones too, and can be read once."""

    rows: Iterator[Row]
    text_column: str | None
    contents: Contents
    label_column: str | None = None
    warnings: tuple[str, ...] = ()


class _ChosenColumns(NamedTuple):
    text: str | None = None
    label: str | None = None
    person: str | None = None


def format_of(path: Path | None, field: str | None = None, format: str | None = None) -> str:
    """A file's kind: `format` if given, or else by its name. Naming a column, as `field`, makes a text a table."""
    if format:
        return "text" if format == "txt" else format
    by_name = _KINDS.get(inner_suffix(path)) if path else None
    return by_name or ("csv" if field else "text")


def is_table(path: Path | None, text_field: str | None = None, format: str | None = None) -> bool:
    return format_of(path, text_field, format) not in ("text", *readers.READERS)


def is_readable(path: Path) -> bool:
    """Whether a file in a folder is a text, a table or a document."""
    is_named_so = inner_suffix(path) in (*_TEXT_SUFFIXES, *_KINDS)
    return is_named_so and document_files.is_known(TableFile(path, format_of(path)))


def open_table(
    path: Path | None,
    encoding: str = "utf-8",
    text_field: str | None = None,
    label_field: str | None = None,
    *,
    format: str | None = None,
    layout: str | None = None,
    sheet: str | None = None,
    person_field: str | None = None,
    known_labels: KnownLabels | None = None,
    **purpose: bool,
) -> Table:
    """Reads the start of a file, or of standard input for None, to find its columns.

    The arguments are the flags, except for `known_labels`, which finds the label's column if no flag names it, and for
    the `purpose`, which is `is_corpus` or `locates_strings` as in `TableFile`.
    """
    if path and not format:
        check_suffix(path)
    kind = format_of(path, text_field or label_field or person_field, format)
    file = TableFile(path, kind, encoding, text_field, label_field, format, layout, sheet, person_field, **purpose)
    if sheet is not None and kind != "xlsx":
        raise UserError(f"--sheet picks a sheet of an Excel workbook, and {file.name} is not one.")
    return _with_columns(file, READERS[kind](file), known_labels)


def table_in_memory(
    records: Iterable[str | Cells], text_field: str | None, label_field: str | None, person_field: str | None
) -> Table:
    """Texts, or rows of cells, as if they were the lines of a JSON Lines file."""
    file = TableFile(
        Path("The data"), "jsonl", text_field=text_field, label_field=label_field, person_field=person_field
    )
    entries = (Entry(number, record) for number, record in enumerate(records, 1))
    return _with_columns(file, Contents(entries, "objects", "record"), None)


def _with_columns(file: TableFile, contents: Contents, known_labels: KnownLabels | None) -> Table:
    try:
        head = head_of(contents.entries, _HEAD_ENTRIES, lambda entry: len(str(entry.value)))
        found = _find_columns(file, contents, head, known_labels)
    except UserError as error:  # The wrong sheet, say, is the likely cause.
        raise UserError(with_warnings(str(error), contents.warnings)) from None
    first_rows = list(_rows(file, contents.unit, head, found))
    warnings = contents.warnings
    if any(_DOUBLY_ENCODED.search(row.text) for row in first_rows):
        warnings += ("some text looks garbled, like UTF-8 that was read as Latin-1. It is being read as it stands.",)
    rows = itertools.chain(first_rows, _rows(file, contents.unit, contents.entries, found))
    names = contents.class_names.get(found.label or "")
    # A model that was trained on the numbers goes on getting them.
    if names and not (known_labels and set(names).isdisjoint(known_labels.classes)):
        return Table(_with_class_names(rows, names), found.text, contents, found.label, warnings)
    return Table(rows, found.text, contents, found.label, warnings)


def _with_class_names(rows: Iterator[Row], names: list[str]) -> Iterator[Row]:
    by_number = {f"{number}": labels.name_of(number, names) for number in range(-1, len(names))}
    return (row._replace(label=by_number.get(row.label or "", row.label)) for row in rows)


def with_warnings(refusal: str, warnings: Iterable[str]) -> str:
    """A refusal, followed by the doubts about the file that may explain it."""
    return " ".join([refusal, *(warning[0].upper() + warning[1:] for warning in warnings)])


def read_rows(
    path: Path | None,
    encoding: str = "utf-8",
    text_field: str | None = None,
    label_field: str | None = None,
    *,
    format: str | None = None,
    sheet: str | None = None,
) -> Iterator[Row]:
    """The rows of a file that have text."""
    for row in open_table(path, encoding, text_field, label_field, format=format, sheet=sheet).rows:
        if row.text.strip():
            yield row


def table_of(texts: Iterable[str]) -> Table:
    """Texts in memory, as if they were the lines of a file."""
    rows = (Row(text, None, Entry(number, text)) for number, text in enumerate(texts, 1))
    return Table(rows, None, Contents(iter(()), "text"))


def check_suffix(path: Path) -> None:
    if inner_suffix(path) in _UNREAD_SUFFIXES:
        raise UserError(
            f"{path} is not a kind of file that can be read. Unpack it, or save it as text, CSV, JSON or .xlsx. "
            "For an aclImdb archive add --data_set=imdb."
        )


def _find_columns(
    file: TableFile, contents: Contents, head: list[Entry], known_labels: KnownLabels | None
) -> _ChosenColumns:
    rows = [entry.value for entry in head if isinstance(entry.value, dict)]
    if not rows:
        if file.label_field and any(entry.value for entry in head):
            raise UserError(f"{file.name} has no columns, so it has no --label_field={file.label_field}.")
        if head and all(entry.value is None for entry in head) and contents.form != "grid":
            raise UserError(
                f"{file.name}, {contents.unit} {head[0].line}: a JSON record must be an object or a string."
            )
        return _ChosenColumns()

    def named(field: str, flag: str) -> str:
        column = columns.find_column(file.name, rows, columns.without_key(field, contents.list_key), flag)
        _check_holds_text(file.name, rows, column, flag)
        return column

    label_column = None
    if file.label_field:
        label_column = named(file.label_field, "--label_field")
    elif known_labels:
        label_column = columns.find_label_column(rows, *known_labels)
    person_column = named(file.person_field, "--person_field") if file.person_field else None
    if file.text_field:
        return _ChosenColumns(named(file.text_field, "--text_field"), label_column, person_column)
    others = [{name: cell for name, cell in cells.items() if name != person_column} for cells in rows]
    text_column = columns.choose_text_column(file.name, others, label_column, numbered=contents.form == "grid")
    _check_holds_text(file.name, rows, text_column, "--text_field")
    if contents.dialect.header:
        headers.check_is_a_name(file.name, text_column, rows)
    return _ChosenColumns(text_column, label_column, person_column)


def _check_holds_text(place: str, rows: list[Cells], column: str, flag: str) -> None:
    """Refuses a column whose values are all lists or objects. A few such values cost only their rows."""
    values = [columns.value_at(cells, path) for cells in rows for path in columns.locate(cells, column)]
    nested = [value for value in values if not columns.is_scalar(value)]
    if nested and len(nested) == sum(value is not None for value in values):
        if not isinstance(nested[0], list | dict):
            raise UserError(
                f"{place}: {column!r} is not text, but holds {described(nested[0])}. Choose another {flag}."
            )
        inner = [name for name in columns.by_column(rows) if name.startswith(f"{column}.")] or [f"{column}.0"]
        raise UserError(
            f"{place}: {column!r} is not text. Choose another {flag}, or a key inside it: {columns.listed(inner)}."
        )


def _rows(file: TableFile, unit: str, entries: Iterable[Entry], found: _ChosenColumns) -> Iterator[Row]:
    for entry in entries:
        for row in _rows_of_entry(entry, found):
            if len(row.text) > MAX_RECORD_CHARS:
                raise UserError(
                    f"{file.name}, {unit} {entry.line}: longer than the limit of {MAX_RECORD_CHARS:,} characters."
                )
            yield row


def _rows_of_entry(entry: Entry, found: _ChosenColumns) -> Iterator[Row]:
    """One row, or one for each item if the text's key passes through a list."""
    if isinstance(entry.value, str):
        yield Row(columns.whole_characters(entry.value), None, entry)
        return
    paths = columns.locate(entry.value, found.text) if found.text else []
    if not paths:
        yield Row("", None, entry, skipped=True)
    label_paths = _paths_by_items(entry, found.label, len(paths))
    person_paths = _paths_by_items(entry, found.person, len(paths))
    for path in paths:
        value = columns.value_at(entry.value, path)
        if not columns.is_scalar(value):
            yield Row("", None, entry, skipped=True)
            continue
        label = _nearest_cell(entry, path, label_paths)
        yield Row(columns.text_of(value), label, entry, path, person=_nearest_cell(entry, path, person_paths))


def _paths_by_items(entry: Entry, column: str | None, texts: int) -> dict[KeyPath, KeyPath]:
    """Where the column's cells are, by the list items that they lie in. The only cell belongs to the only text."""
    paths = columns.locate(entry.value, column) if column else []
    return {(): paths[0]} if texts == len(paths) == 1 else {_list_items(path): path for path in paths}


def _nearest_cell(entry: Entry, text_path: KeyPath, paths_by_items: dict[KeyPath, KeyPath]) -> str | None:
    """The cell in the same list item as the text, or else in the nearest one around it."""
    items = _list_items(text_path)
    for depth in range(len(items), -1, -1):
        if path := paths_by_items.get(items[:depth]):
            return columns.text_of(columns.value_at(entry.value, path)).strip() or None
    return None


def _list_items(path: KeyPath) -> KeyPath:
    return tuple(key for key in path if isinstance(key, int))
