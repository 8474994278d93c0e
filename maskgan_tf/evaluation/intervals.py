"""95% intervals by resampling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Interval = tuple[float, float]


def of_ratio(numerators: np.ndarray, denominators: np.ndarray, resamples: int = 1000) -> Interval:
    """Percentile bootstrap of sum(numerators) / sum(denominators), resampling the pairs."""
    rng, size = np.random.default_rng(0), len(numerators)
    draws = (rng.integers(0, size, size) for _ in range(resamples))
    low, high = np.percentile([numerators[d].sum() / denominators[d].sum() for d in draws], [2.5, 97.5])
    return float(low), float(high)


def of_statistics(
    measure: Callable[[Sequence[Any]], dict[str, float]], items: Sequence[Any], resamples: int = 20
) -> dict[str, Interval]:
    """For measures of diversity, which the repeats in a bootstrap sample would ruin.

    Halves drawn without replacement vary as much as bootstrap samples do. Their spread is laid
    around the value for all of the items.
    """
    rng, whole = np.random.default_rng(0), measure(items)
    halves = [
        measure([items[n] for n in rng.permutation(len(items))[: max(len(items) // 2, 1)]]) for _ in range(resamples)
    ]
    margins = {name: 1.96 * float(np.std([half[name] for half in halves], ddof=1)) for name in whole}
    return {name: (max(value - margins[name], 0.0), min(value + margins[name], 100.0)) for name, value in whole.items()}
