"""The list of changes that `correct --changes` writes for people to review, and that `correct --apply` reads back."""

import collections
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from maskgan_tf.data import tables
from maskgan_tf.data.rewriting import PlacedText
from maskgan_tf.errors import UserError
from maskgan_tf.inference.results import Change, Correction

COLUMNS = ("file", "line", "column", "was", "now", "probability", "apply", "alternatives", "context", "checksum")

_CONTEXT = 40  # Characters on each side of a change.
_NO = ("no", "n", "false", "0")
_YES = ("yes", "y", "true", "1", "x", "")


def is_change_list(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline().removeprefix(b"\xef\xbb\xbf").startswith(",".join(COLUMNS).encode())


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
                    _as_text(name),
                    *placed.place_of(change.start),
                    _as_text(change.was),
                    _as_text(change.now if is_made else change.was),
                    f"{change.probability:.3f}",
                    "yes" if is_made else "",
                    _as_text(alternatives.strip()),
                    _as_text(_context(placed.text, change)),
                    checksum,
                ]
            )

    def _write(self, cells: list | tuple) -> None:
        line = io.StringIO()
        csv.writer(line).writerow(cells)
        self._file.write(line.getvalue().encode("utf-8", "replace"))


def _context(text: str, change: Change) -> str:
    before = text[max(change.start - _CONTEXT, 0) : change.start]
    return " ".join(f"{before}[{change.was}]{text[change.end : change.end + _CONTEXT]}".split())


def _as_text(cell: str) -> str:
    """With the apostrophe that stops a spreadsheet from running the cell, or from reading it as a number or a date."""
    return f"'{cell}" if re.match(r"[-=+@']|[\d\W]+$", cell) else cell


class ListedChange(NamedTuple):
    row: int  # its line in the list
    column: int | None
    was: str
    now: str


class ChangeList:
    """An edited list. Each change is taken out as it is made."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changes: dict[tuple[str, int], list[ListedChange]] = collections.defaultdict(list)
        self._checksums: dict[str, set[str]] = collections.defaultdict(set)
        self.made = 0
        table = tables.open_table(path, text_field="was")
        if not path.stat().st_size:
            raise UserError(f"{path} is empty. A list of changes has the columns `line`, `was` and `now`.")
        for row in table.rows:
            cells = {name.strip().lower(): "" if value is None else str(value) for name, value in row.cells.items()}
            if row.is_record and any(value.strip() for value in cells.values()):
                self._add(row.line, cells)

    def _add(self, row: int, cells: dict[str, str]) -> None:
        place = f"{self._path}, line {row}"
        line = cells.get("line", "").strip().removesuffix(".0")
        column = cells.get("column", "").strip().removesuffix(".0")
        if "now" not in cells or not cells.get("was") or not line.isdecimal() or not (column or "1").isdecimal():
            raise UserError(f"{place}: a change needs a number under `line`, and the columns `was` and `now`.")
        decision = cells.get("apply", "").strip().lower()
        if decision not in (*_YES, *_NO):
            raise UserError(f"{place}: write yes or no under `apply`, not {decision!r}.")
        name, was, now = (cells.get(each, "").removeprefix("'") for each in ("file", "was", "now"))
        self._checksums[name].update(cells.get("checksum", "").split())
        if decision in _YES and was != now:
            self._changes[name, int(line)].append(ListedChange(row, int(column) if column else None, was, now))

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

    def applied(self, name: str, placed: PlacedText) -> str:
        text = placed.text
        done = len(text)
        for start, change in sorted(self._located(name, placed), reverse=True):
            if start + len(change.was) > done:
                raise UserError(f"{self._path}, line {change.row}: this change overlaps another. Keep one of them.")
            text = text[:start] + change.now + text[start + len(change.was) :]
            done = start
            self.made += 1
        return text

    def check_all_made(self) -> None:
        for (_, line), changes in self._changes.items():
            for change in changes:
                raise UserError(
                    f"{self._path}, line {change.row}: line {line} of the text does not have {change.was!r} in one "
                    "such place. Edit only the columns `now` and `apply`, and apply the list to the original text."
                )

    def _located(self, name: str, placed: PlacedText) -> Iterator[tuple[int, ListedChange]]:
        for line, offset in placed.lines():
            for change in list(self._changes.get((name, line), ())):
                if change.column is None:  # Someone has added this row.
                    its_line = placed.text if placed.is_cell else placed.text[offset:].partition("\n")[0]
                    starts = [
                        match.start() for match in re.finditer(rf"(?<!\w){re.escape(change.was)}(?!\w)", its_line)
                    ]
                else:
                    starts = [change.column - 1]
                if len(starts) == 1 and placed.text.startswith(change.was, offset + starts[0]):
                    self._changes[name, line].remove(change)
                    yield offset + starts[0], change
