"""Reads the passages of a file, and writes the file again with edits made in them and all else as it was."""

import bisect
import codecs
import contextlib
import dataclasses
import itertools
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from maskgan_tf import files
from maskgan_tf.data import tables, text_files
from maskgan_tf.data.formats import TableFile, document_files
from maskgan_tf.data.formats.cells import DelimitedCell, JsonString
from maskgan_tf.data.formats.columns import value_at
from maskgan_tf.data.formats.json_files import LocatedString
from maskgan_tf.data.formats.writing import TableWriter
from maskgan_tf.data.text_files import BOM, COMPRESSIONS
from maskgan_tf.documents import readers
from maskgan_tf.documents.passage import Edit, Passage, Verbatim, rewritten
from maskgan_tf.errors import UserError
from maskgan_tf.text import prose

log = logging.getLogger(__name__)

_CHARACTERS_A_BLOCK = 20_000
# A workbook is written as CSV, and Parquet as JSON Lines.
_WRITTEN_AS = {"xlsx": "csv", "parquet": "jsonl"}


class PlacedText(NamedTuple):
    """A passage, and where it lies in its file.

    Attributes:
        first_line: the number, from 1, of the line on which its source starts; or of its row or item.
        line_starts: where each line of its source starts. A row counts as one line, through all of its texts.
    """

    passage: Passage
    first_line: int
    line_starts: Sequence[int] = (0,)

    @property
    def line(self) -> int:
        return self.place_of(0)[0]

    def place_of(self, offset: int) -> tuple[int, int]:
        """The line and the column, from 1, of one of its characters."""
        at = self.passage.starts[offset] if self.passage.text else 0
        index = max(bisect.bisect_right(self.line_starts, at) - 1, 0)
        return self.first_line + index, at - self.line_starts[index] + 1


class FilePart(NamedTuple):
    """Some of a file's source, and the passages in it. A file's parts make up all of it."""

    source: str
    texts: Sequence[PlacedText] = ()


Editor = Callable[[PlacedText], Iterable[Edit]]


@dataclass(frozen=True)
class TextFile:
    """A text file, a table or a document. `reading` has the options of `tables.open_table` that the user gave."""

    path: Path
    reading: Mapping[str, Any]
    by_line: bool = False  # Whether each line of a text file is a text, without its line end.
    name: str | None = None  # For messages about a document, if its path is that of a copy.

    @property
    def kind(self) -> str:
        return tables.format_of(self.path, self.reading.get("text_field"), self.reading.get("format"))

    def texts(self) -> Iterator[PlacedText]:
        if self.kind in _WRITTEN_AS:
            return (PlacedText(Verbatim(row.text), row.line) for row in self._table().rows if row.is_record)
        return (placed for part in self.parts() for placed in part.texts)

    def parts(self) -> Iterator[FilePart]:
        """A text file or a table comes a little at a time, so that memory does not grow with it."""
        if self.kind in readers.READERS:
            return self._document()
        return self._blocks() if self.kind == "text" else self._between_lines(self._records())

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

    def rewrite(self, edit: Editor, write: Callable[[str], object]) -> None:
        """Gives `write` the file piece by piece. `edit` is called for each of `texts`, in order."""
        if self.kind in _WRITTEN_AS:
            self._convert(edit, write)
            return
        for source, texts in self.parts():
            write(rewritten(source, [patch for placed in texts for patch in placed.passage.patches(edit(placed))]))

    def name_of_copy(self, path: Path) -> Path:
        """The path, with the suffix that a rewritten copy of this file needs."""
        return path.with_suffix(f".{_WRITTEN_AS[self.kind]}") if self.kind in _WRITTEN_AS else path

    @contextlib.contextmanager
    def writer(self, output: Path | BinaryIO) -> Iterator[Callable[[str], object]]:
        """A function that writes in this file's encoding. A path is replaced only once all has been written."""
        encoding = "utf-8" if self.kind in _WRITTEN_AS else text_files.encoding_of(self.path, self._encoding)
        codec = codecs.lookup(encoding).name.removesuffix("-sig")  # A byte-order mark comes with the text, if at all.
        encoder = codecs.getincrementalencoder(codec)("xmlcharrefreplace" if self.kind in ("xml", "html") else "strict")
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(files.replacing(output)) if isinstance(output, Path) else output
            if isinstance(output, Path) and text_files.is_compressed(output):
                file = stack.enter_context(COMPRESSIONS[output.suffix.lower()](file, "wb"))
            try:
                yield lambda text: file.write(encoder.encode(text))
            except UnicodeEncodeError as error:
                letters = error.object[error.start : error.end]
                raise UserError(f"{letters!r} cannot be written in {encoding}. Save {self.path} as UTF-8.") from None

    @property
    def _file(self) -> TableFile:
        return TableFile(self.path, self.kind, self.reading.get("encoding", "utf-8"))

    @property
    def _encoding(self) -> str:
        return document_files.encoding_of(self._file)

    def _table(self) -> tables.Table:
        return tables.open_table(self.path, **self.reading, locates_strings=True)

    def _lines(self) -> Iterator[str]:
        return text_files.written_lines(self.path, self._encoding, limit=200 * text_files.MAX_RECORD_CHARS)

    def _document(self) -> Iterator[FilePart]:
        whole = document_files.source_of(self._file)
        source = whole.removeprefix(BOM)
        starts = document_files.line_starts(source)
        passages = readers.read(source, self.kind, self.name or str(self.path))
        yield FilePart(whole[: len(whole) - len(source)])
        yield FilePart(source, [PlacedText(passage, 1, starts) for passage in passages])

    def _blocks(self) -> Iterator[FilePart]:
        """The lines of a text file, or blocks of them that end with a sentence."""
        if "format" not in self.reading:
            tables.check_suffix(self.path)
        number = 1
        for block in _in_blocks(self._lines(), 0 if self.by_line else _CHARACTERS_A_BLOCK):
            source = block.removeprefix(BOM)
            text = source.rstrip("\r\n" if self.by_line else "")
            yield FilePart(block[: len(block) - len(source)])
            yield FilePart(source, [PlacedText(Verbatim(text), number, document_files.line_starts(text))])
            number += block.count("\n")

    def _records(self) -> Iterator[tuple[int, FilePart]]:
        """The parts of a table that hold texts, each with the number of the line on which it starts."""
        table = self._table()
        is_one_document = table.contents.form == "array"
        texts = _cells(table)
        for line, group in itertools.groupby(texts, lambda placed: 1 if is_one_document else placed.first_line):
            its_texts = list(group)
            yield line, FilePart(its_texts[0].passage.source, its_texts)

    def _between_lines(self, records: Iterable[tuple[int, FilePart]]) -> Iterator[FilePart]:
        """The records, among the file's own lines, so that titles, other values and line ends stay as they are."""
        lines = enumerate(self._lines(), 1)
        for first, record in records:
            written = []
            size = 0
            for number, line in lines:
                if number < first:
                    yield FilePart(line)
                    continue
                written.append(line)
                size += len(line.removeprefix(BOM))
                if size >= len(record.source):
                    break
            before, found, after = "".join(written).partition(record.source)
            if not found:
                raise UserError(f"{self.path}, line {first}: a byte-order mark stands inside this record. Take it out.")
            yield from (FilePart(before), record, FilePart(after))
        yield from (FilePart(line) for _, line in lines)

    def _convert(self, edit: Editor, write: Callable[[str], object]) -> None:
        table = self._table()
        if self.kind == "xlsx":
            log.warning("%s: the copy is CSV, with the values of one table and no formulas or formatting.", self.path)
            table = table._replace(contents=_with_bom(table.contents))
        for warning in table.warnings:
            log.warning("%s: %s", self.path, warning)
        writer = TableWriter(table, write)
        for row in table.rows:
            if row.is_record:
                text = rewritten(row.text, edit(PlacedText(Verbatim(row.text), row.line)))
                writer.add(row, None if text == row.text else text)
        writer.finish()


def _with_bom(contents: tables.Contents) -> tables.Contents:
    """Excel takes a CSV file for UTF-8 only with that mark."""
    return dataclasses.replace(contents, dialect=dataclasses.replace(contents.dialect, start=BOM))


def _cells(table: tables.Table) -> Iterator[PlacedText]:
    """A number or a null in the text's place is no text."""
    for line, rows in itertools.groupby(table.rows, lambda row: row.line):
        column = 0
        for row in rows:
            value = value_at(row.entry.value, row.path)
            if isinstance(value, LocatedString):
                yield PlacedText(JsonString(row, value), line, [-column])
                column += len(row.text) + 1
            elif row.is_record and any(row.entry.written):
                yield PlacedText(DelimitedCell(row, table.contents.dialect), line)


def _in_blocks(lines: Iterable[str], usual_size: int) -> Iterator[str]:
    block: list[str] = []
    size = 0
    for line in lines:
        block.append(line)
        size += len(line)
        if size > usual_size and (size > 4 * usual_size or prose.ends_sentence(line[-40:])):
            yield "".join(block)
            block = []
            size = 0
    if block:
        yield "".join(block)
