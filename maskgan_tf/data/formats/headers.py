"""Finding the header in the first rows of a table, and naming the cells below it.

A row below the first is the header only if everything above it is a title. Otherwise it is data
that happens to look like a name, as the third row does here:

    type,message
    image,look here
    text,hello there
"""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from maskgan_tf.data.formats import Entry, TableFile
from maskgan_tf.data.formats.columns import USUAL_NAMES, name_key, number_of
from maskgan_tf.errors import UserError

HEAD_ROWS = 200
MAX_COLUMNS = 16_384
_MOST_TITLE_ROWS = 20
_CODE_FENCE = "```"  # Ends a table that was copied out of Markdown.
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,:/ -]*")
_SENTENCE = re.compile(r"\S\s+(\S+\s+){2}\S|[.!?]$|<m[:>]|___")


class GridRow(NamedTuple):
    """A row that starts on `line`, from 1, with its cells as they read and as they are written."""

    line: int
    cells: list[str]
    written: tuple[str, ...] = ()

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def known_names(file: TableFile) -> list[Sequence[str]]:
    """The names that mark a header, the surest first."""
    if file.text_field and not number_of(file.text_field):
        return [[name_key(file.text_field)], ["text"], USUAL_NAMES]
    return [["text"], USUAL_NAMES]


def named_row(rows: list[GridRow], names: Sequence[str]) -> int | None:
    """The index of a header that has one of these names. No row of `rows` is empty."""
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if any(name_key(cell) in names for cell in row.cells) and (index == 0 or _lies_under_titles(rows, index)):
            return index
    return None


def first_full_row(rows: list[GridRow]) -> int | None:
    """The index of the first row with several columns that is as wide as the rows below it."""
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        heads_an_index = len(row.cells) == 2 and not row.cells[0]  # pandas leaves that column unnamed.
        if (row.filled > 1 or heads_an_index) and share_as_wide(rows, index) > 0.9:
            is_title = index + 2 < len(rows) and _is_set_apart(rows, index, index + 1)
            if not (is_title and _looks_like_names(rows[index + 1])):
                return index
    return None


def share_as_wide(rows: list[GridRow], index: int) -> float:
    """The share of the rows from `index` on that have its width, leaving aside empty cells at their ends."""
    width = len(rows[index].cells)
    return sum(len(row.cells) >= width and not any(row.cells[width:]) for row in rows[index:]) / len(rows[index:])


def header_of(rows: list[GridRow], index: int, file: TableFile) -> GridRow | None:
    """The row at `index`, unless the user has numbered the columns of a table with no header."""
    row = rows[index]
    numbers = [number_of(field) for field in (file.text_field, file.label_field) if field]
    number = numbers[0] if numbers and all(numbers) else None
    if number is None or number > len(row.cells):
        return row
    is_pandas_default = [cell for cell in row.cells if cell] == [str(n) for n in range(row.filled)]
    has_usual_name = _looks_like_names(row) and (
        name_key(row.cells[number - 1]) in USUAL_NAMES or _heads_numbers(rows, index)
    )
    return row if is_pandas_default or has_usual_name else None


def check_is_a_name(place: str, column: str, rows: Sequence[dict[str, object]]) -> None:
    """Refuses a column that was chosen for the user, if its header seems to be the first record."""
    names = list(rows[0])
    if name_key(column) in USUAL_NAMES:  # It may yet be a class, as `text` is among kinds of message.
        is_doubtful = len(names) > 1 and sum(cells[column] == column for cells in rows) > len(rows) / 10
    else:
        has_numbers = any(_NUMBER.fullmatch(name) for name in names) and not _NUMBER.fullmatch(column)
        has_a_class = any(cells[name] == name for cells in rows for name in names)
        is_doubtful = has_numbers or has_a_class or bool(_SENTENCE.search(column))
    if is_doubtful:
        raise UserError(
            f"{place}: is {column[:60]!r} a column's name? If so, give it as --text_field. "
            "If the table has no header row, give the text's column by its number, such as "
            f"--text_field={min(len(names), 2)}."
        )


def entries(place: str, rows: Iterable[GridRow], header: GridRow | None, width: int) -> Iterator[Entry]:
    """The rows below the header, with their cells by name. Without a header, the names are 1 to `width`."""
    if width > MAX_COLUMNS:
        raise UserError(f"{place} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    names = _column_names(place, header) if header else [str(number) for number in range(1, width + 1)]
    folded_header = _folded(header.cells) if header else None
    for row in rows:
        if header and row.line <= header.line:
            continue
        if any(cell.strip() for cell in row.cells[len(names) :]):
            raise UserError(
                f"{place}, line {row.line}: {len(row.cells)} cells in a table of {len(names)} columns. "
                "Put quotes around text that holds the separator."
            )
        if _folded(row.cells) in (folded_header, [_CODE_FENCE]):
            yield Entry(row.line, None)
        else:
            cells = row.cells if any(cell.strip(" \t,;") for cell in row.cells) else []
            yield Entry(row.line, dict(zip(names, cells + [""] * len(names), strict=False)), row.written)


def _column_names(place: str, header: GridRow) -> list[str]:
    names = [cell.strip() or f"column {number}" for number, cell in enumerate(header.cells, 1)]
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise UserError(
                f"{place}: {count} columns are called {name[:60]!r}. Rename one. If the table has no header row, "
                "give the text's column by its number, such as --text_field=2."
            )
    return names


def _folded(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells if cell]


def _looks_like_names(row: GridRow) -> bool:
    return not any(_NUMBER.fullmatch(cell) or _SENTENCE.search(cell.strip()) for cell in row.cells)


def _heads_numbers(rows: list[GridRow], index: int) -> bool:
    """Whether the row has a word above a column of numbers."""
    columns = zip(*(row.cells for row in rows[index:]), strict=False)
    return any(name and len(below) > 1 and all(map(_NUMBER.fullmatch, below)) for name, *below in columns)


def _lies_under_titles(rows: list[GridRow], index: int) -> bool:
    row = rows[index]
    if share_as_wide(rows, index) <= 0.5:
        return False
    if len(row.cells) == 1:  # Any row could be a record, but a lone word stands out among sentences.
        below = [other.cells[0].strip() for other in rows[index + 1 :]]
        stands_out = index <= 3 and sum(" " in text for text in below) >= 0.9 * len(below)
        return stands_out or _is_set_apart(rows, index - 1, index)
    name_recurs = any(
        name_key(name) in USUAL_NAMES and name == cell and other.cells != row.cells
        for other in rows[index + 1 :]
        for name, cell in zip(row.cells, other.cells, strict=False)
    )
    return all(_is_title(rows, above, index, name_recurs) for above in range(index))


def _is_title(rows: list[GridRow], above: int, index: int, name_recurs: bool) -> bool:
    title = rows[above]
    header = rows[index]
    if len(title.cells) != len(header.cells) or title.filled < max(2, header.filled - 1):
        return True
    if name_recurs:
        return False
    is_a_note = title.cells[0].startswith("#") or title.cells[0].rstrip().endswith(":")
    return is_a_note or _is_set_apart(rows, above, index) or (_heads_numbers(rows, index) and _looks_like_names(header))


def _is_set_apart(rows: list[GridRow], above: int, index: int) -> bool:
    """Whether an empty row lies between the two, or the upper has the spaced commas of prose."""
    following = rows[min(index + 1, len(rows) - 1)]
    has_gap = rows[index].line - rows[above].line > index - above
    if has_gap and following.line - rows[index].line <= 1:  # Unless every row has one.
        return True
    return _has_spaced_separator(rows[above]) and not _has_spaced_separator(rows[index])


def _has_spaced_separator(row: GridRow) -> bool:
    return len(row.written) > 1 and all(cell.startswith(" ") for cell in row.written[1:])
