"""A second model that says how likely texts are, reading each from its start."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation import samples
from maskgan_tf.evaluation.likelihood import Likelihood, Scorer
from maskgan_tf.evaluation.samples import Ids
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.text.tokenizer import Tokenizer


class Judge:
    def __init__(self, infiller: Infiller) -> None:
        self.model = infiller.model
        self._tokenizer = infiller.tokenizer
        self._scorer = Scorer(infiller.generator, self.model.vocabulary, infiller.length, False, self.model.blind)

    def score(self, texts: Sequence[Ids], written_by: Tokenizer) -> Likelihood:
        """The texts are in the ids of `written_by`. The scores are for the judge's own tokens."""
        if written_by.vocabulary.tokens != self.model.vocabulary.tokens:
            texts = translated(texts, written_by, self._tokenizer)
        records = [np.array(text, int) for text in texts]
        return self._scorer.score(Split.of(records, np.full(len(texts), self._tokenizer.end)), "all", 0)


def translated(texts: Sequence[Ids], source: Tokenizer, target: Tokenizer) -> list[Ids]:
    """The texts spelt out by one tokenizer and read by another. An end marker stays one."""
    lines_by_text = ["".join(words).split("\n") for words in samples.spelt(source, texts)]
    lines = [line for its_lines in lines_by_text for line in its_lines]
    encoded = target.encode(tf.constant(lines))
    ids_by_line = iter(np.split(encoded.ids.numpy(), np.searchsorted(encoded.row, np.arange(1, len(lines)))))
    results = []
    for its_lines in lines_by_text:
        ids = [token for _ in its_lines for token in [*next(ids_by_line).tolist(), target.end]]
        results.append(ids[:-1])  # No line break follows the last line.
    return results
