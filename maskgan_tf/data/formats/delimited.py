"""CSV and TSV, as people and spreadsheets save them."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from maskgan_tf.data.formats import Contents, Dialect, TableFile, headers, json_files
from maskgan_tf.data.formats.columns import USUAL_NAMES, number_of
from maskgan_tf.data.formats.headers import GridRow
from maskgan_tf.data.text_files import BOM, MAX_RECORD_CHARS, head_of, written_lines
from maskgan_tf.errors import UserError

csv.field_size_limit(MAX_RECORD_CHARS)

_MAX_ROW_CHARS = 10 * MAX_RECORD_CHARS
_SEPARATORS = (",", ";", "\t", "|")
_NO_SEPARATOR = "\x1f"  # For a table of one column, whose commas need no quotes.
_SEPARATOR_HINT = re.compile(r'"?sep=([,;\t|])"?[,;]*\s*')


def read(file: TableFile) -> Contents:
    lines = written_lines(file.path, file.encoding)
    head = head_of(lines, headers.HEAD_ROWS)
    start = BOM if head and head[0].startswith(BOM) else ""
    separators: tuple[str, ...] = ("\t", ",", ";", "|") if file.kind == "tsv" else _SEPARATORS
    if head and (hint := _SEPARATOR_HINT.fullmatch(head[0].removeprefix(BOM))):
        start += hint[0]
        separators = (hint[1],)
        head[0] = "\n"
    if file.format is None and json_files.looks_like_json([line.removeprefix(BOM) for line in head if line.strip()]):
        raise UserError(f"{file.name}: this looks like JSON or JSON Lines. Add --format=jsonl, or --format=csv.")
    grids = {separator: _head_rows(head, separator) for separator in (_NO_SEPARATOR, *separators)}
    if not any(grids.values()):
        return Contents(iter(()), "grid")

    separator, index = _separator_and_first_row(grids, file)
    header = headers.header_of(grids[separator], index, file)
    first = grids[separator][index]
    written_separator = separators[0] if separator == _NO_SEPARATOR else separator
    quotes = True
    if written_separator == "\t":
        can_read_twice = file.path is not None and file.path.is_file()
        quotes = _tabs_have_quotes(written_lines(file.path, file.encoding) if can_read_twice else head)

    if header:  # A title need not be valid CSV.
        head[: header.line - 1] = ["\n"] * (header.line - 1)
    rows = _checked(file.name, _rows(itertools.chain(head, lines), separator, quotes))
    line_end = re.search(r"\r\n|\r|\n|$", head[first.line - 1])
    dialect = Dialect(
        separator=written_separator,
        line_end=(line_end and line_end[0]) or "\n",
        quotes=quotes,
        start=start,
        header=header.written if header else (),
    )
    return Contents(headers.entries(file.name, rows, header, len(first.cells)), "grid", dialect=dialect)


def has_header(head: list[str]) -> bool:
    """Whether these first lines of a file are a table under a row of names."""
    for separator in _SEPARATORS:
        rows = _head_rows(head, separator)
        is_a_grid = len(rows) > 1 and len(rows[0].cells) > 1 and headers.share_as_wide(rows, 0) > 0.9
        if is_a_grid and headers.named_row(rows, USUAL_NAMES) == 0:
            return True
    return False


class _QuotingError(Exception):
    """The row that starts on a line cannot be read. Its arguments are that line and the cause."""


def _rows(lines: Iterable[str], separator: str, quotes: bool, strict: bool = True) -> Iterator[GridRow]:
    consumed: list[str] = []

    def noted() -> Iterator[str]:
        size = 0
        for line in lines:
            size = size + len(line) if consumed else len(line)
            if size > _MAX_ROW_CHARS:
                raise csv.Error(f"the row is longer than the limit of {_MAX_ROW_CHARS:,} characters")
            consumed.append(line.removeprefix(BOM))
            yield consumed[-1]

    reader = csv.reader(
        noted(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    # The library gives what a cell says. To write it back unchanged we also need how it was written.
    mark = re.escape(separator)
    written_cell = re.compile(rf'{mark}((?: *+"(?:[^"]++|"")*+")?[^{mark}]*)')
    line = 1
    try:
        for cells in reader:
            text = "".join(consumed).rstrip("\r\n")
            written = written_cell.findall(separator + text) if quotes and '"' in text else text.split(separator)
            yield GridRow(line, cells, tuple(written))
            line += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise _QuotingError(line, error) from None


def _checked(place: str, rows: Iterator[GridRow]) -> Iterator[GridRow]:
    try:
        yield from rows
    except _QuotingError as error:
        line, cause = error.args
        raise UserError(
            f"{place}, line {line}: {cause}. A cell that starts with a quote must end with one, "
            f'write inner quotes as "", and stay under {MAX_RECORD_CHARS:,} characters.'
        ) from None


def _head_rows(head: list[str], separator: str) -> list[GridRow]:
    """The rows that are not empty. The strict reading that follows reports any fault, with its line."""
    quotes = separator != "\t" or _tabs_have_quotes(head, is_whole=False)
    rows: list[GridRow] = []
    with contextlib.suppress(_QuotingError):
        rows.extend(row for row in _rows(head, separator, quotes, strict=False) if row.filled)
    return rows


def _separator_and_first_row(grids: dict[str, list[GridRow]], file: TableFile) -> tuple[str, int]:
    """The separator under which the file looks most like a table, and the index of its first row below any title."""

    def fit_of_named(found: tuple[str, int]) -> tuple[bool, float, int]:
        separator, index = found
        row = grids[separator][index]
        share = headers.share_as_wide(grids[separator], index)
        return len(row.cells) > 1 and share > 0.9, share, -row.line

    def fit_of_full(found: tuple[str, int]) -> tuple[bool, int, int]:
        separator, index = found
        row = grids[separator][index]
        return separator == "\t", -row.line, len(row.cells)  # Prose has commas, and seldom tabs.

    for names in headers.known_names(file):
        named = [(mark, index) for mark, rows in grids.items() if (index := headers.named_row(rows, names)) is not None]
        if named:
            return max(named, key=fit_of_named)
    full = [(mark, index) for mark, rows in grids.items() if (index := headers.first_full_row(rows)) is not None]
    if full:
        return max(full, key=fit_of_full)
    # A ragged table has the separator that its first row uses to reach the columns asked for.
    for separator, rows in grids.items():
        if rows and all(_has_column(rows[0], field) for field in (file.text_field, file.label_field) if field):
            return separator, 0
    return next(separator for separator, rows in grids.items() if rows), 0


def _has_column(row: GridRow, field: str) -> bool:
    number = number_of(field)
    return number is not None and number <= len(row.cells)


def _tabs_have_quotes(lines: Iterable[str], is_whole: bool = True) -> bool:
    """Whether a spreadsheet quoted these lines. In plain TSV a quote is a character like any other.

    A spreadsheet closes every quote that it opens, and has a reason for it: the cell holds a quote, a tab, a
    line break or a comma, or else every text is quoted, as the first row shows.
    """
    has_reason = False
    quoted_comma = False
    bare_mark = False
    width = None
    try:
        for row in _rows(lines, "\t", quotes=True, strict=is_whole):
            if _swallows_rows(row, width):
                return False
            pairs = list(zip(row.cells, row.written, strict=False))
            quoted = [cell for cell, written in pairs if written.lstrip(" ").startswith('"')]
            bare = [cell for cell, written in pairs if not written.lstrip(" ").startswith('"')]
            if width is None and quoted and not re.search(r"[^\W\d_]", "".join(bare)):
                has_reason = True
            has_reason = has_reason or bool(re.search(r'["\t\r\n]', "".join(quoted)))
            quoted_comma = quoted_comma or "," in "".join(quoted)
            bare_mark = bare_mark or bool(re.search(r'[",]', "".join(bare)))
            if len(row.cells) > 1 or (width is None and quoted):
                width = len(row.cells)
    except _QuotingError:
        return False
    return has_reason or (quoted_comma and not bare_mark)


def _swallows_rows(row: GridRow, width: int | None) -> bool:
    """Whether a quote has joined lines that are each a whole row."""
    lines = [line for line in re.split(r"[\r\n]+", "\t".join(row.written)) if line]
    widths = {line.count("\t") + 1 for line in lines}
    return len(lines) > 1 and widths != {1} and widths in ({width}, {len(row.cells)})
