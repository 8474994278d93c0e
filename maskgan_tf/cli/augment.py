"""`infill --augment`: variants of records, written in the form that they came in."""

import csv
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.data import tables

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

_TEXTS_AT_ONCE = 512


def write_variants(infiller: "Infiller", rows: Iterator[tables.Row], flags: Flags, options: dict[str, Any]) -> None:
    path = Path(flags["input"] or "")
    as_json = flags["json"] or path.suffix.lower() in tables.JSON_SUFFIXES
    as_table = (
        not as_json and bool(flags["input"]) and tables.is_table(path, flags["text_field"] or flags["label_field"])
    )
    writer = csv.writer(sys.stdout, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
    for number, (row, variant) in enumerate(_variants(infiller, rows, flags, options)):
        cells = row.cells | {row.text_column: variant}
        if as_json:
            console.print_json(cells)
        elif as_table:
            if number == 0:
                writer.writerow(map(_inert, cells))
            writer.writerow(map(_inert, cells.values()))
        else:
            print(variant)


def _variants(
    infiller: "Infiller", rows: Iterator[tables.Row], flags: Flags, options: dict[str, Any]
) -> Iterator[tuple[tables.Row, str]]:
    size, calls = max(_TEXTS_AT_ONCE // flags["augment"], 1), itertools.count()
    while chunk := list(itertools.islice(rows, size)):
        labels = [(row.label if infiller.labels else None) or options.get("label") for row in chunk]
        drawn = {}
        for label in dict.fromkeys(labels):
            seed = None if options.get("seed") is None else (options["seed"] + next(calls) * 1_000_003) % 2**31
            texts = [row.text for row, its in zip(chunk, labels, strict=True) if its == label]
            drawn[label] = iter(
                infiller.augment(texts, flags["augment"], flags["refill"], **options | {"label": label, "seed": seed})
            )
        yield from ((row, variant) for row, label in zip(chunk, labels, strict=True) for variant in next(drawn[label]))


def _inert(cell: str) -> str:
    """A cell that a spreadsheet would run as a formula gets the apostrophe that marks text."""
    is_number = re.fullmatch(r"[+-][\d.,]+([eE][+-]?\d+)?", cell)
    return f"'{cell}" if re.match(r"\s*[=+\-@]", cell) and not is_number else cell
