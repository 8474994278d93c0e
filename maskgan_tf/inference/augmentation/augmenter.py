"""`Augmenter`: from texts to their variants."""

import dataclasses
import math
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from maskgan_tf.data import memory
from maskgan_tf.data.labels import as_known
from maskgan_tf.errors import UserError
from maskgan_tf.inference import work
from maskgan_tf.inference.augmentation import candidates, edits, protection
from maskgan_tf.inference.augmentation.judging import VariantJudge
from maskgan_tf.inference.augmentation.lexicon import Lexicon
from maskgan_tf.inference.options import BETTER_WRITER, MAX_VARIANTS, Sampling, Writing
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.writing.rows import RowWriter
from maskgan_tf.settings import typed

_TEXTS_AT_ONCE = 256


class Augmenter:
    def __init__(self, runtime: Runtime, row_writer: RowWriter | None) -> None:
        """A model that cannot write has no `row_writer`."""
        self._runtime = runtime
        self._row_writer = row_writer
        self._lexicon = Lexicon(runtime.tokenizer, runtime.generator)

    def __call__(
        self,
        texts: Iterable[str],
        variants: int,
        share: float,
        keep: str | re.Pattern[str] | None = None,
        labels: Sequence[str | None] | None = None,
        new_rows: float = 0.0,
        **options: Any,
    ) -> list[list[str]]:
        """For each text, up to `variants` that read about as well as it does, best first.

        Args:
            share: of a text's words, the most that a variant changes; at least one.
            keep: a regular expression. What it matches stays as it is.
            labels: each text's class, in place of one `label` for all. The model need not know them.
            new_rows: the share of each text's variants that are wholly new texts of its class, which the model must
                know. Where too few are found, ordinary variants make up the number.
            options: the fields of `Sampling`.
        """
        variants = typed("augment", variants, int)
        share = typed("refill", share, float)
        new_rows = typed("new_rows", new_rows, float)
        if not (1 <= variants <= MAX_VARIANTS and 0 < share <= 1):
            raise UserError(f"--augment must be from 1 to {MAX_VARIANTS:,}, and --refill above 0 and at most 1.")
        if not 0 <= new_rows <= 1:
            raise UserError("--new_rows is a share, from 0 to 1.")
        sampling = Sampling(**options)
        self._runtime.vocabulary.label_id(sampling.label)  # Refuses a class that the model lacks.
        judge = VariantJudge(self._runtime, sampling, share)
        texts = list(memory.texts(texts, "texts"))
        classes = [None] * len(texts) if labels is None else list(memory.classes(labels))
        if len(classes) != len(texts):
            raise UserError(f"There are {len(texts):,} texts and {len(classes):,} labels. Give one for each text.")
        classes = [label or sampling.label for label in classes]
        with work.quoted():
            self._runtime.cost.charge_variants(texts, variants)
        finder = candidates.CandidateFinder(self._runtime, self._lexicon, sampling, protection.compiled(keep))
        seed = sampling.some_seed()

        results = self._new_rows(texts, classes, math.ceil(new_rows * variants), sampling, seed)
        lacking = [row for row, its in enumerate(results) if len(its) < variants]
        for first in range(0, len(lacking), _TEXTS_AT_ONCE):
            rows = lacking[first : first + _TEXTS_AT_ONCE]
            found = finder.find([texts[row] for row in rows], [classes[row] for row in rows])
            for row, original in zip(rows, found, strict=True):
                # Seeded by its text, so that a row's variants do not depend on the other rows.
                rng = np.random.default_rng([seed, zlib.crc32(original.text.encode("utf-8", "replace"))])
                count = variants - len(results[row])
                label = finder.label_id(classes[row])
                by_part = [(part, judge(part, label, count, rng)) for part in work.giving_way(edits.parts(original))]
                results[row] += _joined(by_part)
        return results

    def _new_rows(
        self, texts: list[str], classes: list[str | None], each: int, sampling: Sampling, seed: int
    ) -> list[list[str]]:
        """Up to `each` new text for every row that has a text."""
        results: list[list[str]] = [[] for _ in texts]
        if not each:
            return results
        known = self._runtime.vocabulary.labels
        if self._row_writer is None or not known:
            raise UserError(
                "--new_rows needs a model that writes by class. Train one with --label_field and "
                f"--pretrained={BETTER_WRITER}."
            )
        by_class: dict[str, list[int]] = {}
        for row, label in enumerate(classes):
            if texts[row].strip():
                name = as_known(label, known)
                if name is None or name not in known:
                    raise UserError(f"--new_rows needs a class that the model knows, and {texts[row][:40]!r} has none.")
                by_class.setdefault(name, []).append(row)
        # The seed follows the texts, so that a table which comes in several calls does not get the same rows in each.
        its_seed = zlib.crc32(repr([seed, *texts]).encode()) >> 1
        options = dataclasses.replace(Writing(**dataclasses.asdict(sampling)), seed=its_seed)
        counts = {name: each * len(rows) for name, rows in by_class.items()}
        given = {name: [texts[row] for row in rows] for name, rows in by_class.items()}
        written = self._row_writer(counts, None, "", options, texts, lambda notice: None, given)
        for name, rows in by_class.items():
            for number, row in enumerate(rows):
                results[row] = written[name][number :: len(rows)]
        return results


def _joined(by_part: list[tuple[edits.Part, list[str]]]) -> list[str]:
    """Variants of a whole text, from those of its parts. A part that has run out of them stays as it is."""
    count = max((len(its) for _, its in by_part), default=0)
    return [
        "".join(its[number] if number < len(its) else part.edited() for part, its in by_part) for number in range(count)
    ]
