"""The text of a table's row as a passage, whose edits change the file only there."""

import json
import re
from collections.abc import Iterable

from maskgan_tf.data.formats import Dialect
from maskgan_tf.data.formats.json_files import LocatedString
from maskgan_tf.data.formats.writing import with_text
from maskgan_tf.data.tables import Row
from maskgan_tf.documents.building import PassageBuilder
from maskgan_tf.documents.passage import Edit, Passage, Verbatim, rewritten

_JSON_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.", re.DOTALL)


class DelimitedCell(Verbatim):
    """Its source is its row."""

    def __init__(self, row: Row, dialect: Dialect) -> None:
        super().__init__(row.text)
        self.source = dialect.separator.join(row.entry.written)
        self._row = row
        self._dialect = dialect

    def patches(self, edits: Iterable[Edit]) -> list[Edit]:
        text = rewritten(self.text, edits)
        if text == self.text:
            return []
        return [Edit(0, len(self.source), self._dialect.separator.join(with_text(self._row, text, self._dialect)))]


class JsonString(Verbatim):
    """Its source is the line or the document that it lies in. Escapes outside an edit stay as they are written."""

    def __init__(self, row: Row, located: LocatedString) -> None:
        super().__init__(row.text)
        self.source = located.source
        self._span = located.span

    def patches(self, edits: Iterable[Edit]) -> list[Edit]:
        edits = list(edits)
        if not edits:
            return []
        start, end = self._span
        is_ascii = self.source[start:end].isascii() and not self.text.isascii()
        builder = PassageBuilder(self.source)
        for escape in _JSON_ESCAPE.finditer(self.source, start, end):
            builder.copy(start, escape.start())
            character = json.loads(f'"{escape[0]}"')
            builder.put("" if "\ud800" <= character <= "\udfff" else character, *escape.span())  # As in `Row.text`.
            start = escape.end()
        builder.copy(start, end)
        mapped = builder.passage(
            Passage, escape=lambda text: json.dumps(text, ensure_ascii=is_ascii)[1:-1], unwritable=None
        )
        return mapped.patches(edits)
