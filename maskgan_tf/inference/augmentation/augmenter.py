"""`Augmenter`: from texts to their variants."""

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
from maskgan_tf.inference.augmentation import candidates, drawing, protection
from maskgan_tf.inference.augmentation.lexicon import Lexicon
from maskgan_tf.inference.augmentation.new_rows import RowWriter
from maskgan_tf.inference.options import BETTER_WRITER, MAX_VARIANTS, Sampling
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.settings import typed

_TEXTS_AT_ONCE = 256
_TRIES_A_VARIANT = 3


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
        """For each text, up to `variants` that differ from it and from each other.

        Args:
            share: of a text's words, how many a variant changes; at least one.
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
        best_of = self._runtime.best_of(sampling)
        texts = list(memory.texts(texts, "texts"))
        classes = [None] * len(texts) if labels is None else list(memory.classes(labels))
        if len(classes) != len(texts):
            raise UserError(f"There are {len(texts):,} texts and {len(classes):,} labels. Give one for each text.")
        classes = [label or sampling.label for label in classes]
        with work.quoted():
            self._runtime.cost.charge_variants(texts, best_of * variants)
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
                # Candidates that have not seen the words after them may not fit, so more variants are tried.
                tries = count if self._runtime.reads_ahead else _TRIES_A_VARIANT * count
                tried = drawing.variants(original, max(tries, best_of * count), share, sampling, rng)
                label = finder.label_id(classes[row])
                if best_of > 1:
                    results[row] += self._most_real(tried, label, count)
                else:
                    results[row] += self._readable(original.text, tried, label, count)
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
        given = {name: [texts[row] for row in rows] for name, rows in by_class.items()}
        written = self._row_writer(given, each, sampling, seed)
        for name, rows in by_class.items():
            for number, row in enumerate(rows):
                results[row] = written[name][number :: len(rows)]
        return results

    def _most_real(self, texts: list[str], label: int, count: int) -> list[str]:
        realness = self._runtime.realness([text.encode("utf-8", "replace").decode() for text in texts], label)
        return [texts[index] for index in np.argsort(-realness, kind="stable")[:count]]

    def _readable(self, source: str, texts: list[str], label: int, count: int) -> list[str]:
        """The `count` texts that are about as likely as their source. A far likelier one has lost what that said."""
        if len(texts) <= count:
            return texts
        readable = [text.encode("utf-8", "replace").decode() for text in (source, *texts)]
        rows = [ids[: self._runtime.window] for ids in self._runtime.ids(readable)]
        tables = self._runtime.continuation_scores([[]] * len(rows), [[row] for row in rows], [label] * len(rows))
        scores = np.array([table[:, 0].sum() for (table,) in tables])
        order = np.argsort(np.abs(scores[1:] - scores[0]), kind="stable")
        return [texts[index] for index in order[:count]]
