"""The defaults that every family which starts from a published model shares."""

import math
from typing import Any, NamedTuple

import numpy as np

from maskgan_tf.data.corpus import Corpus

_MOST_STEPS = 1_000
_MOST_TEXTS = 32  # In a batch.


class Schedule(NamedTuple):
    batch_tokens: int
    fewest_texts: int  # in a batch
    passes: float  # A corpus is learnt by heart after more, so a small one gets no more than a large one.
    learning_rate: float


def defaults(schedule: Schedule, corpus: Corpus, length: int, batch_size: int | None) -> dict[str, Any]:
    """For windows of this `length`, and the user's `batch_size` if there is one."""
    train = corpus.splits["train"]
    text_length = min(train.num_tokens / len(train), length)
    texts = float(np.clip(schedule.batch_tokens / text_length, schedule.fewest_texts, _MOST_TEXTS))
    batch_size = batch_size or 2 * round(texts / 2)
    steps = math.floor(schedule.passes * train.num_tokens / (batch_size * text_length))
    return {
        "sequence_length": length,
        "batch_size": batch_size,
        "learning_rate": schedule.learning_rate,
        "mle_steps": int(np.clip(steps, 1, _MOST_STEPS)),
        "dis_steps": 20,
        "gan_steps": 10,
        "dis_learning_rate": 1e-4,
        "gan_learning_rate": 2e-6,
        "patience": 3,
    }
