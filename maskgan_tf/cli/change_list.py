"""The list of changes that `correct --changes` writes for people to review, and that `correct --apply` reads back."""

import bisect
import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from maskgan_tf.cli.spreadsheet_cells import guarded, looks_changed, unguarded
from maskgan_tf.data import tables, text_files
from maskgan_tf.data.rewriting import PlacedText
from maskgan_tf.documents.passage import Edit
from maskgan_tf.errors import UserError
from maskgan_tf.inference.results import Change, Correction

COLUMNS = ("file", "line", "column", "was", "now", "probability", "apply", "alternatives", "context", "checksum", "id")

_OF_A_CHANGE = COLUMNS[:5]
_LONGEST_HEADER = 1_000
_CONTEXT = 40  # Characters on each side of a change.
_NO = ("no", "n", "false", "0")
_YES = ("yes", "y", "true", "1", "x", "")


def is_change_list(path: Path) -> bool:
    """By its header, with whatever separator and encoding a spreadsheet has saved it."""
    with path.open("rb") as file:
        header = file.readline(_LONGEST_HEADER).replace(b"\0", b"").decode("ascii", "replace").lower()
    return {"line", "was", "now"} <= {name.strip('\ufffd" \r\n') for name in re.split(r"[,;\t]", header)}


class ChangeWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write("\ufeff".encode())  # Excel takes a file for UTF-8 only with this mark.
        self._write(COLUMNS)

    def add(self, name: str, checksum: str, placed: PlacedText, correction: Correction) -> None:
        """A word that was left in doubt has itself under `now`, and its likeliest change under `alternatives`."""
        rows = [(change, True) for change in correction.changes] + [(doubt, False) for doubt in correction.doubts]
        for change, is_made in sorted(rows, key=lambda row: row[0].start):
            alternatives = " | ".join(f"{each.text} ({each.probability:.2f})" for each in change.alternatives)
            self._write(
                [
                    guarded(name),
                    *placed.place_of(change.start),
                    guarded(change.was),
                    guarded(change.now if is_made else change.was),
                    f"{change.probability:.3f}",
                    "yes" if is_made else "",
                    guarded(alternatives.strip()),
                    guarded(_context(placed.passage.text, change)),
                    checksum,
                    guarded(word.id if (word := placed.passage.word_at(change.start)) else ""),
                ]
            )

    def _write(self, cells: list | tuple) -> None:
        line = io.StringIO()
        csv.writer(line).writerow(cells)
        self._file.write(line.getvalue().encode("utf-8", "replace"))


def _context(text: str, change: Change) -> str:
    before = text[max(change.start - _CONTEXT, 0) : change.start]
    return " ".join(f"{before}[{change.was}]{text[change.end : change.end + _CONTEXT]}".split())


class ListedChange(NamedTuple):
    line: int
    column: int  # 0 in a row that someone has added without one
    row: int  # its line in the list
    was: str
    now: str


def _is_accepted(cells: dict[str, str], place: str) -> bool:
    """A list that someone has written themselves needs no column `apply`, as it has nowhere to say no."""
    if "apply" not in cells and any(cell.strip() for name, cell in cells.items() if name not in _OF_A_CHANGE):
        raise UserError(f"{place}: the list has no column `apply`. Give that name to the column with your yes or no.")
    decision = cells.get("apply", "").strip().lower()
    if decision not in (*_YES, *_NO):
        raise UserError(f"{place}: write yes or no under `apply`, not {decision!r}.")
    return decision in _YES


class ChangeList:
    """An edited list. It notes each change as it is made."""

    def __init__(self, path: Path, encoding: str) -> None:
        """`encoding` is the text's. A list is in UTF-8, unless a spreadsheet on the same system saved it in that."""
        self._path = path
        self._changes: dict[str, list[ListedChange]] = collections.defaultdict(list)  # By file, in order.
        self._made: set[ListedChange] = set()
        self._checksums: dict[str, set[str]] = collections.defaultdict(set)
        self._is_workbook = tables.format_of(path) == "xlsx"
        table = tables.open_table(path, self._encoding(encoding), text_field="was")
        if not path.stat().st_size:
            raise UserError(f"{path} is empty. A list of changes has the columns `line`, `was` and `now`.")
        self._has_empty_formulas = any("formulas" in warning for warning in table.warnings)
        for row in table.rows:
            cells = {name.strip().lower(): "" if value is None else str(value) for name, value in row.cells.items()}
            if row.is_record and any(value.strip() for value in cells.values()):
                self._add(row.line, cells)
        for changes in self._changes.values():
            changes.sort()

    @property
    def made(self) -> int:
        return len(self._made)

    def _encoding(self, of_text: str) -> str:
        if tables.format_of(self._path, "was") in ("csv", "tsv"):
            try:
                list(text_files.read_lines(self._path, cure='Save it as "CSV UTF-8", or as a workbook.'))
            except UserError:
                if of_text == "utf-8":
                    raise
                return of_text
        return "utf-8"

    def _add(self, row: int, cells: dict[str, str]) -> None:
        place = f"{self._path}, line {row}"
        line = cells.get("line", "").strip().removesuffix(".0")
        column = cells.get("column", "").strip().removesuffix(".0")
        if "now" not in cells or not cells.get("was") or not line.isdecimal() or not (column or "1").isdecimal():
            raise UserError(f"{place}: a change needs a number under `line`, and the columns `was` and `now`.")
        name, was, now = (unguarded(cells.get(each, "")) for each in ("file", "was", "now"))
        self._checksums[name].update(cells.get("checksum", "").split())
        if _is_accepted(cells, place) and was != now:
            self._check_as_typed(cells, was, place)
            self._changes[name].append(ListedChange(int(line), int(column or 0), row, was, now))

    def _check_as_typed(self, cells: dict[str, str], was: str, place: str) -> None:
        if self._has_empty_formulas and "" in (cells["now"], cells.get("apply")):
            raise UserError(f"{place}: a cell may be a formula with no stored value. Put values in place of formulas.")
        if looks_changed(cells["now"], was, self._is_workbook):
            raise UserError(
                f"{place}: `now` is {cells['now']!r}, which a spreadsheet may have made of what you typed. Type it "
                "again after an apostrophe. In a spreadsheet, which hides the first one, type two."
            )

    def check(self, checksums: dict[str, str]) -> None:
        """Refuses files, given by name, that are not those from which the list was made."""
        for name, listed in self._checksums.items():
            if name not in checksums:
                what = f"the file {name} of a folder" if name else "a single text"
                raise UserError(f"{self._path} has changes for {what}, and the input has no such thing.")
            if listed - {checksums[name]}:
                raise UserError(
                    f"{name or 'The text'} has changed since {self._path} was written, so its places no longer hold. "
                    "Apply the list to the original text, or make a new list."
                )

    def edits(self, name: str, placed: PlacedText) -> list[Edit]:
        located = sorted(self._located(name, placed))
        edits = [Edit(start, start + len(change.was), change.now) for start, change in located]
        possible = set(placed.passage.writable(edits))
        done = 0
        for edit, (_, change) in zip(edits, located, strict=True):
            if edit.start < done:
                raise UserError(f"{self._path}, line {change.row}: this change overlaps another. Keep one of them.")
            if edit not in possible:
                raise UserError(
                    f"{self._path}, line {change.row}: this change would alter the file's markup or its lines. Make it "
                    "in the file itself."
                )
            done = edit.end
            self._made.add(change)
        return edits

    def check_all_made(self) -> None:
        for change in itertools.chain(*self._changes.values()):
            if change not in self._made:
                raise UserError(
                    f"{self._path}, line {change.row}: line {change.line} of the text does not have {change.was!r} in "
                    "one such place. Edit only the columns `now` and `apply`, and apply the list to the original text."
                )

    def _located(self, name: str, placed: PlacedText) -> Iterator[tuple[int, ListedChange]]:
        """The changes that lie in a passage, each with its offset there."""
        text = placed.passage.text
        if not text:
            return
        changes = self._changes.get(name, [])
        line, column = placed.place_of(0)
        last_line, last_column = placed.place_of(len(text) - 1)

        def listed(first: tuple[int, int], stop: tuple[int, int]) -> list[ListedChange]:
            return changes[bisect.bisect_left(changes, first) : bisect.bisect_left(changes, stop)]

        def offsets(first: tuple[int, int], stop: tuple[int, int]) -> range:
            return range(*(bisect.bisect_left(range(len(text)), each, key=placed.place_of) for each in (first, stop)))

        for change in listed((line, 0), (line, 1)) + listed((line, column), (last_line, last_column + 1)):
            if change.column:
                starts = offsets((change.line, change.column), (change.line, change.column + 1))
                found = [start for start in starts if text.startswith(change.was, start)][:1]
            else:
                starts = offsets((change.line, 0), (change.line + 1, 0))
                words = re.finditer(rf"(?<!\w){re.escape(change.was)}(?!\w)", text)
                found = [word.start() for word in words if word.start() in starts]
            if found and change in self._made and not change.column:
                raise UserError(f"{self._path}, line {change.row}: its line has {change.was!r} twice. Give a `column`.")
            if len(found) == 1 and change not in self._made:
                yield found[0], change
