"""`Knowledge`: what the user's examples and list of words teach the corrector."""

import collections
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from maskgan_tf.data import memory, tables, text_files
from maskgan_tf.data.formats import columns
from maskgan_tf.errors import UserError
from maskgan_tf.inference.correction import excerpts, weights
from maskgan_tf.inference.correction.edits import EditModel
from maskgan_tf.inference.correction.excerpts import folded
from maskgan_tf.text import prose

# A table with the columns `wrong` and `right`, in a file or in memory; or pairs of a wrong text and the right one.
Examples = Any
# The path of a file that has a word on each line, or the words themselves.
OwnWords = Any

_NEEDED = "--examples needs a table with the columns `wrong` and `right`."


class Knowledge(NamedTuple):
    edits: EditModel
    counts: collections.Counter[str]  # of the words on the right side of the examples
    words: dict[str, str]  # the user's own, by their forms

    @classmethod
    def of(cls, examples: Examples = (), words: OwnWords = ()) -> "Knowledge":
        counts: collections.Counter[str] = collections.Counter()

        def pairs() -> Iterator[tuple[str, str]]:
            for wrong, right in _read_examples(Path(examples)) if _is_path(examples) else _pairs_in(examples):
                counts.update(excerpts.words_of(right))
                yield folded(prose.unbroken(wrong)), folded(prose.unbroken(right))

        usual = weights.fitted().edits
        edits = EditModel.of_examples(pairs(), usual)
        lines = text_files.read_lines(Path(words).expanduser(), "utf-8") if _is_path(words) else _words_in(words)
        own = {folded(word): word for line in lines for word in prose.WORD.findall(line)}
        return cls(edits if counts else usual, counts, own)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _words_in(words: OwnWords) -> Iterator[str]:
    return memory.texts(() if words is None else words, "words")


def _pairs_in(examples: Examples) -> Iterator[tuple[str, str]]:
    """As in a file, a row that lacks one of its two texts is left out."""
    for row in memory.rows(() if examples is None else examples, "examples"):
        if isinstance(row, dict):
            row = [row[key] for side in ("wrong", "right") for key in row if columns.name_key(key) == side]
        if not isinstance(row, list) or len(row) != 2:
            raise UserError(f"{_NEEDED} Pairs of a wrong text and the right one will do too.")
        wrong, right = memory.texts(row, "examples")
        if wrong and right:
            yield wrong, right


def _read_examples(path: Path) -> Iterator[tuple[str, str]]:
    count = 0
    try:
        for row in tables.read_rows(path.expanduser(), text_field="wrong", label_field="right"):
            if row.label:
                count += 1
                yield row.text, row.label
    except UserError as error:
        raise UserError(f"{_NEEDED} {error}") from None
    if not count:
        raise UserError(f"{_NEEDED} {path} has no row with both.")
