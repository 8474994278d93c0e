"""Choosing the temperature at which a model writes.

A lower one gives better texts that are more alike. The choice is the lowest at which the samples are still nearly as
varied as held-out text is, by the share of their runs of tokens that are distinct.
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

_VARIETY = 0.92  # As a share of held-out text's.
_LOWEST = 0.7
_HIGHEST = 1.0
_STEP = 0.1
_RUNS = 1_200  # Variety falls as text grows, so it is always measured on so many runs,
_FEWEST_RUNS = 200  # or on all that held-out text has, if that is at least this.
_BLOCKS = 4  # A small model's variety is the mean over this many blocks of runs.


def choose_temperature(infiller: Infiller, held_out: Split, deadline: float = math.inf) -> float:
    """The usual temperature if there is too little text, or too little time before the `deadline`."""
    vocabulary = infiller.model.vocabulary
    order = 8 if infiller.tokenizer.unit == "other" else 3
    texts = samples.openings(held_out, vocabulary, infiller.length, _BLOCKS * _RUNS)
    real = _runs(texts, order)
    if len(real) < _FEWEST_RUNS:
        return USUAL_TEMPERATURE
    size = min(len(real), _RUNS)
    goal = _VARIETY * _variety(real, size)
    blocks = 1 if infiller.model.settings.is_pretrained else _BLOCKS
    count = math.ceil(1.2 * blocks * size * len(texts) / len(real))

    def excess(temperature: float) -> float | None:
        """By how much the samples are more varied than they need be."""
        drawn = _runs(samples.draw_for_users(infiller, [vocabulary.end] * count, temperature, 0, deadline), order)
        if len(drawn) < _FEWEST_RUNS:
            return None
        if len(drawn) < size:
            return _variety(drawn, len(drawn)) - _VARIETY * _variety(real, len(drawn))
        return _variety(drawn, size) - goal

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
