"""Choosing the temperature at which a model writes.

A lower one gives better texts that are more alike. The choice is the lowest at which the samples are still nearly as
varied as held-out text is, by the share of their runs of tokens that are distinct. Where a lower one would copy
the training text too often, it is not taken.
"""

import math
import time
from collections.abc import Sequence

import numpy as np

from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation import samples
from maskgan_tf.evaluation.samples import Ids
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.inference.options import USUAL_TEMPERATURE

# The variety to keep, as a share of held-out text's. Much of a small model's own is mistakes, so it can spare more.
_VARIETY = 0.87
_PRETRAINED_VARIETY = 0.94
_LOWEST = 0.7
_HIGHEST = 1.0
_STEP = 0.1
_MOST_COPIED = 0.03  # Of the samples, at any temperature below the usual one.
_RUNS = 1_200  # Variety falls as text grows, so it is always measured on so many runs,
_FEWEST_RUNS = 200  # or on all that held-out text has, if that is at least this.
_BLOCKS = 4  # A small model's variety is the mean over this many blocks of runs.


def choose_temperature(infiller: Infiller, held_out: Split, training: np.ndarray, deadline: float = math.inf) -> float:
    """`training` is from `samples.running_text`.

    It is the usual temperature if there is too little text, or too little time before the `deadline`.
    """
    vocabulary = infiller.model.vocabulary
    order = 8 if infiller.tokenizer.unit == "other" else 3
    texts = samples.openings(held_out, vocabulary, infiller.length, _BLOCKS * _RUNS)
    real = _runs(texts, order)
    if len(real) < _FEWEST_RUNS:
        return USUAL_TEMPERATURE
    size = min(len(real), _RUNS)
    share, blocks = (_PRETRAINED_VARIETY, 1) if infiller.model.settings.is_pretrained else (_VARIETY, _BLOCKS)
    count = math.ceil(1.2 * blocks * size * len(texts) / len(real))

    def excess(temperature: float) -> float | None:
        """By how much the samples are more varied than they need be. None if they will not do."""
        written = samples.draw_for_users(infiller, [vocabulary.end] * count, temperature, 0, deadline)
        drawn = _runs(written, order)
        if len(drawn) < _FEWEST_RUNS:
            return None
        if (
            temperature < USUAL_TEMPERATURE
            and samples.are_copies(written, training, vocabulary.end).mean() > _MOST_COPIED
        ):
            return None
        compared = min(len(drawn), size)
        return _variety(drawn, compared) - share * _variety(real, compared)

    # Step towards the goal until it lies between two temperatures, and then interpolate.
    temperature = USUAL_TEMPERATURE
    here = excess(temperature)
    while here is not None and time.monotonic() < deadline:
        other = round(temperature + (-_STEP if here > 0 else _STEP), 2)
        there = excess(other) if _LOWEST <= other <= _HIGHEST else None
        if there is None:
            break
        if (there > 0) != (here > 0):
            return round(temperature + (other - temperature) * here / (here - there), 2)
        temperature = other
        here = there
    return temperature


def _runs(texts: Sequence[Ids], order: int) -> list[tuple[int, ...]]:
    return [tuple(text[start : start + order]) for text in texts for start in range(len(text) - order + 1)]


def _variety(runs: Sequence[tuple[int, ...]], size: int) -> float:
    """The share of distinct runs in a block of `size`, on average."""
    return (
        float(np.mean([len(set(runs[start : start + size])) for start in range(0, len(runs) - size + 1, size)])) / size
    )
