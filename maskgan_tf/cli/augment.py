"""`infill --augment`: variants of records, written in the form that they came in."""

import itertools
import logging
import sys
from typing import TYPE_CHECKING, Any

from maskgan_tf.cli import console, inputs
from maskgan_tf.cli.flags import Flags
from maskgan_tf.data.formats.writing import TableWriter
from maskgan_tf.data.tables import KnownLabels, Table

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 128


def write_variants(infiller: "Infiller", table: Table, flags: Flags, options: dict[str, Any]) -> None:
    count = flags["augment"]
    writer = TableWriter(table, _write, as_json_lines=flags["json"])
    made = []  # How many variants each row with text got.
    at_once = None if flags["new_rows"] else _ROWS_AT_ONCE  # A new row is compared with the rows of every class.
    while rows := list(itertools.islice(table.rows, at_once)):
        texts = [row.text for row in rows]
        labels = [row.label if row.text.strip() else None for row in rows]
        drawn = infiller.augment(
            texts, count, flags["refill"], keep=flags["keep"], labels=labels, new_rows=flags["new_rows"], **options
        )
        for row, variants in zip(rows, drawn, strict=True):
            if row.text.strip():
                made.append(len(variants))
            for variant in variants if row.text.strip() else [None] * count:  # An empty row keeps its place.
                writer.add(row, variant)
        sys.stdout.flush()
    writer.finish()
    _report(made, count, writer.guarded)


def open_input(infiller: "Infiller", flags: Flags) -> Table:
    """Unless a flag says otherwise, a model with labels takes each row's from the column that it was trained with."""
    if not infiller.labels or flags.given(["label", "label_field"]):
        return inputs.table(flags)
    table = inputs.table(flags, KnownLabels(infiller.model.config.data.label_field, infiller.labels))
    if table.label_column:
        log.info("Each row's label comes from the column %r.", table.label_column)
    return table


def _write(text: str) -> None:
    sys.stdout.write(console.safe(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text)


def _report(made: list[int], count: int, guarded: int) -> None:
    if short := sum(number < count for number in made):
        log.warning(
            "Wrote %d variants, fewer than the %d asked for: for %d of the %d texts, too few read about as well as "
            "the text does, and %d of those got none.",
            *(sum(made), count * len(made), short, len(made), made.count(0)),
        )
    if guarded:
        log.warning("%d cells that a spreadsheet would run as formulas got a leading apostrophe.", guarded)
