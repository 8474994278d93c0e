"""Excel workbooks. openpyxl is slow to import, so it loads on first use."""

import datetime
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, BinaryIO
from xml.etree import ElementTree

from maskgan_tf.data.formats import Contents, Dialect, TableFile, headers
from maskgan_tf.data.formats.columns import listed, name_key
from maskgan_tf.data.formats.headers import GridRow
from maskgan_tf.data.text_files import head_of, opened_for_library
from maskgan_tf.errors import UserError

MAX_UNPACKED_BYTES = 250_000_000
_LONGEST_GAP = 26  # Of empty rows or columns. A longer one leads to a stray cell, and is no part of the table.
_LAST_ROW = 1_048_576
_PADDED_NUMBER = re.compile(r"[( ]*0[0() -]*0")  # Such as 00000 for a postal code.


@dataclass
class _Sheet:
    """What a sheet holds. Rows and columns count from 1.

    Attributes:
        cells: the text of each cell that has some, by row and then by column.
        merged: for a cell that is merged with those below it, the last row that it covers, by row and then by column.
        uncomputed: how many formulas have no stored value.
    """

    cells: dict[int, dict[int, str]] = field(default_factory=dict)
    merged: dict[int, dict[int, int]] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)
    uncomputed: int = 0


def read(file: TableFile) -> Contents:
    """The sheet that the user named, or else the first visible one that holds anything. It is written back as CSV."""
    with opened_for_library(file.path, "Excel workbook") as source, warnings.catch_warnings(action="ignore"):
        sheet, other_sheets = _chosen_sheet(source, file)
    notes = _warnings(sheet, other_sheets)
    rows = _rows(sheet)
    head = head_of(rows, headers.HEAD_ROWS, lambda row: sum(map(len, row.written)))
    filled = [row for row in head if row.filled]
    if not filled:
        return Contents(iter(()), "grid", "row", warnings=notes)
    found = [headers.named_row(filled, names) for names in headers.known_names(file)]
    index = next(index for index in (*found, headers.first_full_row(filled), 0) if index is not None)
    header = headers.header_of(filled, index, file)
    entries = headers.entries(file.name, itertools.chain(head, rows), header, len(filled[index].cells))
    return Contents(entries, "grid", "row", Dialect(header=header.written if header else ()), notes)


def _chosen_sheet(source: BinaryIO, file: TableFile) -> tuple[_Sheet, list[str]]:
    """The sheet to read, and the names of the others that the user may have meant."""
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(source, read_only=True, data_only=True)
    if sum(member.file_size for member in reader.archive.infolist()) > MAX_UNPACKED_BYTES:
        raise UserError(f"{file.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV.")
    reader.read()
    xml_paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    worksheets = reader.wb.worksheets
    if file.sheet is None:
        candidates = [each for each in worksheets if each.sheet_state == "visible"]
    else:
        candidates = [each for each in worksheets if each.title == file.sheet]
        candidates = candidates or [each for each in worksheets if name_key(each.title) == name_key(file.sheet)][:1]
        if not candidates:
            raise UserError(f"{file.name} has no sheet {file.sheet!r}. Give --sheet, one of: {listed(xml_paths)}.")
    for worksheet in candidates:
        worksheet.reset_dimensions()  # Some programs store a wrong size.
    for position, worksheet in enumerate(candidates, 1):
        sheet = _Sheet(dict(_texts(worksheet)))
        with reader.archive.open(xml_paths[worksheet.title]) as xml:
            _add_structure(sheet, xml)
        if sheet.cells or sheet.uncomputed:
            return sheet, [other.title for other in candidates[position:] if any(_texts(other))]
    return _Sheet(), []


def _texts(worksheet: Any) -> Iterator[tuple[int, dict[int, str]]]:
    """Each row that holds anything, by its number."""
    for number, row in enumerate(itertools.islice(worksheet.iter_rows(), _LAST_ROW), 1):
        if texts := {cell.column: _cell_text(cell) for cell in row if cell.value not in (None, "")}:
            yield number, texts


def _add_structure(sheet: _Sheet, xml: IO[bytes]) -> None:
    """Finds merged cells, hidden rows and uncomputed formulas, which openpyxl's streaming reader leaves out."""
    from openpyxl.utils import range_boundaries

    row = 0
    for _, element in ElementTree.iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and element.find("{*}f") is not None:
            has_value = element.findtext("{*}v") or element.get("t") in ("str", "inlineStr")
            sheet.uncomputed += not has_value
        elif tag == "row":
            row = int(float(element.get("r", row + 1)))
            if element.get("hidden") in ("1", "true"):
                sheet.hidden_rows.add(row)
            element.clear()
        elif tag == "mergeCell":
            column, first_row, _, last_row = range_boundaries(element.get("ref"))
            sheet.merged.setdefault(first_row or 1, {})[column] = last_row or _LAST_ROW


def _cell_text(cell: Any) -> str:
    """The value as the sheet shows it, but never rounded."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, str):
        # An emoji is escaped as the two halves that UTF-16 gives it.
        return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        hours, minutes = divmod(int(minutes), 60)
        return f"{'-' * (value.days < 0)}{hours}:{minutes:02}:{seconds:02g}"
    if type(value) in (int, float):
        return _number_text(value, cell.number_format)
    return str(value)


def _number_text(value: float, number_format: str) -> str:
    pattern = re.sub(r'[\\"]', "", number_format)
    if re.fullmatch(r"[#,.0]+ ?%", number_format):
        return f"{value * 100:.15g}%"
    if isinstance(value, int) and _PADDED_NUMBER.fullmatch(pattern) and 0 <= value < 10 ** pattern.count("0"):
        digits = iter(str(value).zfill(pattern.count("0")))
        return "".join(next(digits) if mark == "0" else mark for mark in pattern)
    return str(value)


def _rows(sheet: _Sheet) -> Iterator[GridRow]:
    """Rows of equal width. A cell that is merged downwards is repeated in each of its rows that holds anything."""
    columns = _without_long_gaps({column for texts in sheet.cells.values() for column in texts})
    merged_above: dict[int, tuple[str, int]] = {}  # By column: the text, and the last row that it covers.
    for number in _without_long_gaps(sheet.cells):
        texts = sheet.cells.get(number, {})
        if texts:
            texts = {column: text for column, (text, last) in merged_above.items() if number <= last} | texts
        for column, last in sheet.merged.get(number, {}).items():
            merged_above[column] = texts.get(column, ""), last
        cells = [texts.get(column, "") for column in columns]
        yield GridRow(number, cells, tuple(map(Dialect().quoted, cells)))


def _without_long_gaps(used: Iterable[int]) -> list[int]:
    """The numbers from 1 to the last one used, except for long runs of unused ones."""
    kept: list[int] = []
    for previous, number in itertools.pairwise([0, *sorted(used)]):
        kept += range(previous + 1, number + 1) if number - previous <= _LONGEST_GAP else [number]
    return kept


def _warnings(sheet: _Sheet, other_sheets: list[str]) -> tuple[str, ...]:
    notes = []
    if other_sheets:
        notes.append(f"only the first sheet is read, and not {listed(other_sheets)}. Choose one with --sheet=NAME.")
    if hidden := len(sheet.hidden_rows & sheet.cells.keys()):
        notes.append(f"{hidden:,} hidden rows are read with the others. Delete them to leave them out.")
    if sheet.uncomputed:
        notes.append(
            f"{sheet.uncomputed:,} formulas have no stored value, and are read as empty cells. "
            "Open the workbook in a spreadsheet program and save it, which computes them."
        )
    return tuple(notes)
