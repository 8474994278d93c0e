"""Writing a table back with other text in its rows, and all else as it was."""

import base64
import re
from collections.abc import Callable

from maskgan_tf.data import strict_json
from maskgan_tf.data.formats import Dialect
from maskgan_tf.data.formats.columns import KeyPath, value_at
from maskgan_tf.data.tables import Row, Table

_OPERATOR = r"[-+*/^&=<>@(,;:!]"
_CELL = r"\$?[A-Z]{1,3}\$?\d{1,7}"
_FORMULA_PARTS = (
    r"\b[A-Z_][\w.]{0,40}\(",  # A call.
    rf"{_OPERATOR}(?-i:\s*[A-Z][A-Z\d.]+)\s+\(",  # A call with a space after its name.
    rf"{_OPERATOR}\s*(?:{_CELL}|\$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}})\s*(?:{_OPERATOR}|[)%]|$)",  # A reference.
    r"\|[^|!]*![\w'$]",  # A reference into another program.
)
_CALL_OR_REFERENCE = re.compile("|".join(_FORMULA_PARTS), re.IGNORECASE)
_UNPRINTABLE = re.compile("[\x7f-\x9f\ud800-\udfff]")


class TableWriter:
    """Gives `write` a table piece by piece, in the form that it was read in.

    CSV and TSV keep their dialect, and JSON its form. A workbook becomes CSV, and Parquet becomes JSON Lines.

    Attributes:
        guarded: how many cells got the apostrophe that stops a spreadsheet from running them.
    """

    def __init__(self, table: Table, write: Callable[[str], object], as_json_lines: bool = False) -> None:
        self.guarded = 0
        self._write = write
        self._as_json_lines = as_json_lines
        self._form = "objects" if as_json_lines else table.contents.form
        self._dialect = table.contents.dialect
        self._is_started = False

    def add(self, row: Row, text: str | None = None) -> None:
        """Writes a row with `text` in its text's place, or unchanged for None. What is no record is left out."""
        if not row.is_record:
            return
        if self._form == "grid":
            self._start()
            self._write_cells(list(row.entry.written) if text is None else with_text(row, text, self._dialect))
        elif self._form == "text":
            self._write((row.text if text is None else text) + "\n")
        elif self._form == "array":
            self._write((",\n" if self._is_started else "[\n") + self._json(row, text))
            self._is_started = True
        else:
            self._write(self._json(row, text) + "\n")

    def finish(self) -> None:
        if self._form == "grid":
            self._start()
        elif self._form == "array":
            self._write("\n]\n" if self._is_started else "[]\n")

    def _start(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._write(self._dialect.start)
            if self._dialect.header:
                self._write_cells(list(self._dialect.header))

    def _write_cells(self, cells: list[str]) -> None:
        self._write(self._dialect.separator.join(map(self._inert, cells)) + self._dialect.line_end)

    def _inert(self, written: str) -> str:
        is_quoted = written.lstrip(" ").startswith('"')
        start = written.index('"') + 1 if is_quoted else 0
        if not could_run(written[start:].removesuffix('"') if is_quoted else written):
            return written
        self.guarded += 1
        return f"{written[:start]}'{written[start:]}"

    def _json(self, row: Row, text: str | None) -> str:
        value: object = row.entry.value
        if text is not None:
            value = _replaced(value, row.path, text)
        if self._as_json_lines and isinstance(value, str):
            value = {"text": value}
        return strict_json.dumps(value, _UNPRINTABLE, default=_as_json_string)


def with_text(row: Row, text: str, dialect: Dialect) -> list[str]:
    """The cells of a row as they were written, with another text in its text's place."""
    cells = list(row.entry.written)
    index = list(row.cells).index(str(row.path[0]))
    before = cells[index].lstrip(" ")
    indent = cells[index].removesuffix(before)
    quoted = dialect.quoted(text, always_quoted=before.startswith('"'))
    # To most readers, a quote that follows a space does not open a quoted cell.
    cells[index] = quoted if quoted.startswith('"') and not before.startswith('"') else indent + quoted
    return cells


def could_run(cell: str) -> bool:
    """Whether a spreadsheet would take the cell for a formula that does something. `+44 20 7946` does nothing."""
    cell = cell.strip()
    return cell.startswith("=") or (cell.startswith(("+", "-", "@")) and bool(_CALL_OR_REFERENCE.search(cell)))


def _as_json_string(value: object) -> str:
    """For Parquet's dates, decimals and bytes. Bytes that are not text are written in Base64."""
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode("utf-8")
    except UnicodeDecodeError:
        return base64.b64encode(value).decode("ascii")


def _replaced(value: object, path: KeyPath, text: str) -> object:
    if not path:
        return text
    assert isinstance(value, dict | list)
    copy = value.copy()
    copy[path[0]] = _replaced(value_at(value, path[:1]), path[1:], text)  # type: ignore[index]
    return copy
