"""Reads the texts of a file, and writes the file again with other texts in their places and all else as it was."""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import regex

from maskgan_tf import files
from maskgan_tf.data import tables, text_files
from maskgan_tf.data.formats.writing import TableWriter, with_text
from maskgan_tf.data.text_files import BOM, COMPRESSIONS
from maskgan_tf.errors import UserError

_CHARACTERS_A_BLOCK = 20_000
_ENDS_RECORD = regex.compile(r"(?:[.!?…]\W*|^\s*)$")
# A workbook is written as CSV, and Parquet as JSON Lines.
_WRITTEN_AS = {"xlsx": "csv", "parquet": "jsonl"}


class PlacedText(NamedTuple):
    """A table's cell, or some lines of a text file with their line ends."""

    text: str
    line: int  # from 1: where it starts
    is_cell: bool

    def place_of(self, offset: int) -> tuple[int, int]:
        """The line and the column, from 1, of a character. A cell counts as one line."""
        if self.is_cell:
            return self.line, offset + 1
        return self.line + self.text.count("\n", 0, offset), offset - self.text.rfind("\n", 0, offset)

    def lines(self) -> Iterator[tuple[int, int]]:
        """The number of each of its lines, and the offset at which that starts."""
        starts = [] if self.is_cell else [match.end() for match in regex.finditer(r"\n(?=.|\n)", self.text)]
        return enumerate([0, *starts], self.line)


@dataclass(frozen=True)
class TextFile:
    """A text file or a table. `reading` has the options of `tables.open_table` that the user gave."""

    path: Path
    reading: Mapping[str, Any]
    by_line: bool = False  # Whether each line of a text file is a text, without its line end.

    @property
    def kind(self) -> str:
        return tables.format_of(self.path, self.reading.get("text_field"), self.reading.get("format"))

    def texts(self) -> Iterator[PlacedText]:
        if self.kind == "text":
            return (placed for _, placed, _ in self._blocks())
        return (PlacedText(row.text, row.line, True) for row in self._table().rows if row.is_record)

    def checksum(self) -> str:
        """The CRC-32 of its characters in UTF-8, without a byte-order mark; or of its bytes, if it is not text."""
        total = 0
        if self.kind in _WRITTEN_AS:
            with text_files.opened(self.path) as file:
                for block in iter(lambda: file.read(1 << 20), b""):
                    total = zlib.crc32(block, total)
        else:
            for line in self._lines():
                total = zlib.crc32(line.removeprefix(BOM).encode(), total)
        return f"c{total:08x}"

    def rewrite(self, replace: Callable[[PlacedText], str], write: Callable[[str], object]) -> None:
        """Gives `write` the file piece by piece. `replace` is called for each of `texts`, in order."""
        if self.kind == "text":
            for start, placed, end in self._blocks():
                write(start + replace(placed) + end)
        elif self.kind in ("csv", "tsv"):
            self._rewrite_cells(replace, write)
        else:
            table = self._table()
            writer = TableWriter(table, write)
            for row in table.rows:
                if row.is_record:
                    text = replace(PlacedText(row.text, row.line, True))
                    writer.add(row, None if text == row.text else text)
            writer.finish()

    def name_of_copy(self, path: Path) -> Path:
        """The path, with the suffix that a rewritten copy of this file needs."""
        return path.with_suffix(f".{_WRITTEN_AS[self.kind]}") if self.kind in _WRITTEN_AS else path

    @contextlib.contextmanager
    def writer(self, output: Path | BinaryIO) -> Iterator[Callable[[str], object]]:
        """A function that writes in this file's encoding. A path is replaced only once all has been written."""
        encoding = "utf-8" if self.kind in _WRITTEN_AS else text_files.encoding_of(self.path, self._encoding)
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(files.replacing(output)) if isinstance(output, Path) else output
            if isinstance(output, Path) and text_files.is_compressed(output):
                file = stack.enter_context(COMPRESSIONS[output.suffix.lower()](file, "wb"))
            try:
                yield lambda text: file.write(text.encode(encoding))
            except UnicodeEncodeError as error:
                letters = error.object[error.start : error.end]
                raise UserError(f"{letters!r} cannot be written in {encoding}. Save {self.path} as UTF-8.") from None

    @property
    def _encoding(self) -> str:
        return self.reading.get("encoding", "utf-8")

    def _table(self) -> tables.Table:
        return tables.open_table(self.path, **self.reading)

    def _lines(self) -> Iterator[str]:
        return text_files.written_lines(self.path, self._encoding, limit=200 * text_files.MAX_RECORD_CHARS)

    def _blocks(self) -> Iterator[tuple[str, PlacedText, str]]:
        """The texts of a text file, each with what stands before and after it. A block ends with a sentence."""
        if "format" not in self.reading:
            tables.check_suffix(self.path)
        number = 1
        block: list[str] = []
        size = 0
        for line in self._lines():
            block.append(line)
            size += len(line)
            is_full = size > _CHARACTERS_A_BLOCK * (1 if _ENDS_RECORD.search(line[-40:]) else 4)
            if self.by_line or is_full:
                yield self._placed("".join(block), number)
                number += sum(each.endswith("\n") for each in block)
                block = []
                size = 0
        if block:
            yield self._placed("".join(block), number)

    def _placed(self, written: str, number: int) -> tuple[str, PlacedText, str]:
        start = BOM if written.startswith(BOM) else ""
        text = written[len(start) :].rstrip("\r\n" if self.by_line else "")
        return start, PlacedText(text, number, False), written[len(start) + len(text) :]

    def _rewrite_cells(self, replace: Callable[[PlacedText], str], write: Callable[[str], object]) -> None:
        """Copies the file's own lines, so that titles, quotes and line ends stay as they are."""
        table = self._table()
        dialect = table.contents.dialect
        lines = enumerate(self._lines(), 1)
        for row in table.rows:
            text = replace(PlacedText(row.text, row.line, True)) if row.is_record else row.text
            if text == row.text:
                continue
            old = dialect.separator.join(row.entry.written)
            written = ""
            for number, line in lines:
                if number < row.line:
                    write(line)
                elif old in (written := written + line):
                    break
            write(written.replace(old, dialect.separator.join(with_text(row, text, dialect)), 1))
        for _, line in lines:
            write(line)
