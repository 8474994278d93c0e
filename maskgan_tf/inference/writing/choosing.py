"""`--best_of`: the discriminator chooses among draws of about one length.

Draws of different lengths do not compete, because a discriminator also rewards length itself. Where the lengths of real
records are known, each choice is made at one of those, since a generator's own texts tend to be shorter.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from maskgan_tf.inference.runtime import Runtime

_CHOICES_AT_ONCE = 128
_WARMER_BY = 0.2


def temperature_to_choose_at(usual: float, warmer_by: float = _WARMER_BY) -> float:
    """Choosing weeds out bad draws and costs some variety, so the draws are made a little warmer.

    >>> temperature_to_choose_at(0.7), temperature_to_choose_at(0.9)
    (0.9, 1.0)
    """
    return max(min(round(usual + warmer_by, 2), 1.0), usual)


def best_texts(
    runtime: Runtime, draws: Iterator[str], count: int, best_of: int, label: int, lengths: Sequence[int], seed: int
) -> Iterator[str]:
    """`count` of the `draws`, or all if there are fewer. It aims at the `lengths`, or else at the draws' own."""
    rng = np.random.default_rng(seed)
    passed_over: list[tuple[float, str]] = []
    while count and (texts := list(itertools.islice(draws, best_of * min(count, _CHOICES_AT_ONCE)))):
        realness = runtime.realness(texts, label)
        own_lengths = np.array([len(ids) for ids in runtime.ids(texts)])
        wanted = _spread_over(lengths or own_lengths, max(len(texts) // best_of, 1), rng)
        chosen = choose(realness, own_lengths, wanted, best_of)
        yield from (texts[index] for index in rng.permutation(chosen))
        count -= len(chosen)
        passed_over += [(realness[index], texts[index]) for index in np.setdiff1d(range(len(texts)), chosen)]
        passed_over = heapq.nlargest(count, passed_over)
    yield from (text for _, text in passed_over)


def choose(realness: np.ndarray, lengths: np.ndarray, wanted: np.ndarray, best_of: int) -> list[int]:
    """For each `wanted` length, the index of the most real of the `best_of` draws nearest to it. None comes twice.

    >>> choose(np.array([0.0, 1, 9, 8]), lengths=np.array([3, 4, 10, 11]), wanted=np.array([3, 10]), best_of=2)
    [1, 2]
    """
    times_passed = np.zeros(len(lengths))
    chosen: list[int] = []
    for length in wanted:
        # Among equally near draws, those that have not lost a choice yet come first.
        distances = np.abs(lengths - length) + times_passed / (1 + times_passed)
        distances[chosen] = np.inf
        nearest = np.argsort(distances, kind="stable")[: min(best_of, len(lengths) - len(chosen))]
        times_passed[nearest] += 1
        chosen.append(int(nearest[realness[nearest].argmax()]))
    return chosen


def _spread_over(lengths: Sequence[int] | np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A stratified sample of the lengths, in random order."""
    ranks = (np.arange(count) + rng.random(count)) / count * len(lengths)
    return rng.permutation(np.sort(lengths)[ranks.astype(int)])
