"""95% intervals by resampling."""

from collections.abc import Callable

import numpy as np

Interval = list[float]  # Its two ends, as JSON has them.

_DRAWS_AT_ONCE = 1 << 20


def of_ratios(numerators: np.ndarray, denominators: np.ndarray, resamples: int = 1000) -> list[Interval]:
    """Percentile bootstrap of sum(numerators[k]) / sum(denominators), for numerators [K, N] and denominators [N]."""
    rng = np.random.default_rng(0)
    size = len(denominators)
    block = max(_DRAWS_AT_ONCE // size, 1)
    ratios = []
    for first in range(0, resamples, block):
        rows = min(block, resamples - first)
        drawn = rng.integers(0, size, (rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size).astype(float)
        ratios.append(times_drawn @ numerators.T / (times_drawn @ denominators)[:, None])
    return np.percentile(np.concatenate(ratios), [2.5, 97.5], axis=0).T.tolist()


def of_percentages(
    measure: Callable[[np.ndarray], dict[str, float]], count: int, resamples: int = 20
) -> dict[str, Interval]:
    """For measures of diversity, which the repeats in a bootstrap sample would ruin.

    Halves drawn without replacement vary as much as bootstrap samples do. Their spread is laid around the value
    for all of the items. `measure` takes bool [count], the items to include.
    """
    rng = np.random.default_rng(0)
    halves = [measure(rng.permutation(count) < max(count // 2, 1)) for _ in range(resamples)]
    bounds = {}
    for name, value in measure(np.ones(count, bool)).items():
        margin = 1.96 * float(np.std([half[name] for half in halves], ddof=1))
        bounds[name] = [max(value - margin, 0.0), min(value + margin, 100.0)]
    return bounds
