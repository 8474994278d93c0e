"""`Augmenter`: from texts to their variants."""

import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference import work
from maskgan_tf.inference.augmentation import drawing, proposals, protection
from maskgan_tf.inference.augmentation.lexicon import Lexicon
from maskgan_tf.inference.filling.runner import seed_of
from maskgan_tf.inference.options import MAX_VARIANTS, Sampling
from maskgan_tf.inference.scoring.scorer import Scorer

_TEXTS_AT_ONCE = 256


class Augmenter:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._lexicon = Lexicon(scorer.tokenizer, scorer.reader.generator)

    def __call__(
        self,
        texts: Iterable[str],
        variants: int,
        share: float,
        keep: str | re.Pattern[str] | None = None,
        labels: Sequence[str | None] | None = None,
        **options: Any,
    ) -> list[list[str]]:
        """For each text, up to `variants` that differ from it and from each other.

        Args:
            share: of a text's words, how many a variant changes or adds to; at least one.
            keep: a regular expression. What it matches stays as it is.
            labels: each text's class, in place of one `label` for all. The model need not know them.
            options: the fields of `Sampling`.
        """
        if isinstance(texts, str) or isinstance(labels, str):
            raise TypeError('augment takes a list of texts, and of labels. For one text, write augment(["the text"]).')
        if not (1 <= variants <= MAX_VARIANTS and 0 < share <= 1):
            raise UserError(f"--augment must be from 1 to {MAX_VARIANTS:,}, and --refill above 0 and at most 1.")
        sampling = Sampling(**options)
        self._scorer.tokenizer.vocabulary.label_id(sampling.label)  # Refuses a class that the model lacks.
        texts = list(texts)
        classes = [None] * len(texts) if labels is None else list(labels)
        if len(classes) != len(texts):
            raise UserError(f"There are {len(texts):,} texts and {len(classes):,} labels. Give one for each text.")
        classes = [sampling.label if label in (None, "") else str(label) for label in classes]
        words = sum(len(text.split()) for text in texts)
        work.charge(variants * words, f"make {work.counted(variants, 'variant')} of {work.counted(words, 'word')}")
        proposer = proposals.Proposer(self._scorer, self._lexicon, sampling, protection.compiled(keep))
        seed = seed_of(sampling)

        results = []
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            rows = slice(first, first + _TEXTS_AT_ONCE)
            for proposal in proposer.propose(texts[rows], classes[rows]):
                # Seeded by its text, so that a row's variants do not depend on the other rows.
                rng = np.random.default_rng([seed, zlib.crc32(proposal.text.encode("utf-8", "replace"))])
                results.append(drawing.variants(proposal, variants, share, sampling, rng))
        return results
