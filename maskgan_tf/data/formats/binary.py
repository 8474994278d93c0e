"""Excel workbooks and Parquet files. Their libraries are slow to import, so they load on first use."""

import contextlib
import datetime
import itertools
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from typing import BinaryIO

from maskgan_tf.data.formats import headers
from maskgan_tf.data.formats.contents import Contents, Dialect, Entry, Request
from maskgan_tf.data.formats.headers import GridRow
from maskgan_tf.data.text_files import is_compressed, opened
from maskgan_tf.errors import UserError

_PARQUET_BATCH = 1_024


def read_workbook(request: Request) -> Contents:
    """The first visible sheet that holds anything. It is written back as CSV."""
    others: list[str] = []
    rows = _sheet_rows(request, others)
    head = list(itertools.islice(rows, headers.HEAD_ROWS))
    width = max((len(row.cells) for row in head), default=0)
    filled = [_padded(row, width) for row in head if row.filled]
    if not filled:
        return Contents(iter(()), "grid")
    found = [headers.named_row(filled, names) for names in headers.known_names(request)]
    index = next(index for index in (*found, headers.first_full_row(filled), 0) if index is not None)
    header = headers.header_of(filled, index, request)
    # A note may stand to the right of a table, and a cell has no separator to be misread.
    below = (_padded(row, width) for row in itertools.chain(head, rows))
    return Contents(
        headers.entries(request.name, below, header, width),
        "grid",
        "row",
        Dialect(header=header.written if header else ()),
        f"only the first sheet is read, and not {', '.join(map(repr, others))}." if others else None,
    )


def read_parquet(request: Request) -> Contents:
    return Contents(itertools.starmap(Entry, enumerate(_parquet_rows(request), 1)), "objects", "row")


def _parquet_rows(request: Request) -> Iterator[dict[str, object]]:
    import pyarrow.parquet

    with _seekable(request, "Parquet file") as file:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(_PARQUET_BATCH):
            yield from batch.to_pylist()


def _sheet_rows(request: Request, other_sheets: list[str]) -> Iterator[GridRow]:
    """Also adds the names of the sheets that go unread to `other_sheets`, before its first row."""
    import openpyxl

    with _seekable(request, "Excel workbook") as file:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = []
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Some programs store a wrong size.
            if sheet.sheet_state == "visible" and any(any(values) for values in sheet.values):
                sheets.append(sheet)
        if not sheets:
            return
        other_sheets.extend(sheet.title for sheet in sheets[1:])
        for number, values in enumerate(sheets[0].values, 1):
            cells = [_cell_text(value) for value in values]
            while cells and not cells[-1]:
                cells.pop()
            yield GridRow(number, cells)


def _cell_text(value: object) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else unescape(str(value))


def _padded(row: GridRow, width: int) -> GridRow:
    cells = row.cells + [""] * (width - len(row.cells))
    return GridRow(row.line, cells[:width], tuple(map(Dialect().spell, cells)))


@contextlib.contextmanager
def _seekable(request: Request, kind: str) -> Iterator[BinaryIO]:
    with opened(request.path) as source, contextlib.ExitStack() as stack:
        file = source
        if request.path is None or is_compressed(request.path) or not source.seekable():
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, file)
            file.seek(0)
        try:
            yield file
        except Exception as error:  # The libraries let through whatever a damaged archive or its XML raises.
            cause = " ".join(str(error).split())[:150]
            raise UserError(
                f"{request.name} is not a readable {kind} ({cause}). If it is of another kind, name that with --format."
            ) from None
