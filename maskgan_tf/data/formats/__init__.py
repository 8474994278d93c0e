"""A reader for each kind of file, and the types that the readers share. `data/tables.py` is the way in."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from maskgan_tf.data.text_files import name_of

Cells = dict[str, object]


@dataclass(frozen=True)
class TableFile:
    """A file, or standard input for None; the kind that it is read as; and the user's flags.

    Attributes:
        is_corpus: whether it is read to be learnt from.
        locates_strings: whether each string of JSON is to know its place in the source, which takes longer.
    """

    path: Path | None
    kind: str
    encoding: str = "utf-8"
    text_field: str | None = None
    label_field: str | None = None
    format: str | None = None
    layout: str | None = None
    sheet: str | None = None
    person_field: str | None = None
    is_corpus: bool = False
    locates_strings: bool = False

    @property
    def name(self) -> str:
        return name_of(self.path)


class Entry(NamedTuple):
    """One row, line or item of a file.

    Attributes:
        line: where it starts, from 1.
        value: its cells by column, or its text if there are no columns. None if it is no record, as a repeated header.
        written: in a table of rows and columns, its cells as they are written, quotes and all.
    """

    line: int
    value: Cells | str | None
    written: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dialect:
    """How a table of rows and columns is written.

    Attributes:
        quotes: whether quotes around a cell are syntax, and not part of its text.
        start: what comes before the header: a BOM, or the line that tells a spreadsheet the separator.
        header: the names as they are written; empty if there is no header.
    """

    separator: str = ","
    line_end: str = "\n"
    quotes: bool = True
    start: str = ""
    header: tuple[str, ...] = ()

    def quoted(self, text: str, always_quoted: bool = False) -> str:
        """A cell as it is written: in quotes if it needs them."""
        needs_quotes = any(mark in text for mark in (self.separator, '"', "\r", "\n"))
        if self.quotes and (always_quoted or needs_quotes):
            return '"' + text.replace('"', '""') + '"'
        return text


@dataclass(frozen=True)
class Contents:
    """The entries of an open file.

    Attributes:
        form: `text`, `grid` (rows and columns), `objects` (one after another) or `array` (of JSON).
        unit: what an entry's `line` counts.
        warnings: doubts about how the file is being read.
        list_key: the dotted key of the list that the entries come from, if it lies inside a JSON object.
        class_names: for a column of numbered classes, the name of each.
    """

    entries: Iterator[Entry]
    form: str
    unit: str = "line"
    dialect: Dialect = Dialect()
    warnings: tuple[str, ...] = ()
    list_key: str = ""
    class_names: dict[str, list[str]] = field(default_factory=dict)
