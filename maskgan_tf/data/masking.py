"""Where the blanks go. Every strategy maps (rng, lengths [B], T, hidden share) to bool [B, T]."""

from collections.abc import Callable

import numpy as np

Share = float | np.ndarray


def _random(rng: np.random.Generator, lengths: np.ndarray, width: int, share: Share) -> np.ndarray:
    """Each token independently."""
    return rng.random((len(lengths), width)) < np.reshape(share, (-1, 1))


def _span(starts: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
    at = np.arange(width)
    return (at >= starts[:, None]) & (at < (starts + counts)[:, None])


def _count(lengths: np.ndarray, share: Share) -> np.ndarray:
    """The nearest whole number of tokens, but never none of a share above zero."""
    return np.maximum(np.floor(lengths * share + 0.5 + 1e-9), np.minimum(lengths, np.ceil(share))).astype(int)


def _contiguous(rng: np.random.Generator, lengths: np.ndarray, width: int, share: Share) -> np.ndarray:
    """One span, anywhere from the first position to the last."""
    counts = _count(lengths, share)
    return _span(rng.integers(0, lengths - counts + 1), counts, width)


def _all(rng: np.random.Generator, lengths: np.ndarray, width: int, share: Share) -> np.ndarray:
    return np.ones((len(lengths), width), bool)


def _mixed(rng: np.random.Generator, lengths: np.ndarray, width: int, share: Share) -> np.ndarray:
    """Scattered tokens, a span, a prefix, a suffix or everything, each row at a rate of its own."""
    mean = np.clip(share, 1e-3, 1 - 1e-3)
    shares = rng.beta(5 * mean, 5 * (1 - mean), len(lengths))
    counts = _count(lengths, shares)
    one = _span(rng.integers(0, np.maximum(lengths, 1)), np.ones_like(lengths), width)
    kinds = np.stack(
        [
            _random(rng, lengths, width, shares) | one,
            _contiguous(rng, lengths, width, shares),
            _span(np.zeros_like(lengths), counts, width),
            _span(lengths - counts, counts, width),
            _all(rng, lengths, width, share),
        ]
    )
    chosen = rng.choice(len(kinds), len(lengths), p=[0.74, 0.1, 0.03, 0.05, 0.08])
    return kinds[chosen, np.arange(len(lengths))]


def _sparse(rng: np.random.Generator, lengths: np.ndarray, width: int, share: Share) -> np.ndarray:
    """Scattered tokens or a short span, as people's blanks are; now and then an ending, to learn to write on."""
    one = _span(rng.integers(0, np.maximum(lengths, 1)), np.ones_like(lengths), width)
    scattered = _random(rng, lengths, width, share) & _span(np.zeros_like(lengths), lengths - 1, width)
    counts = np.minimum(rng.integers(2, 5, len(lengths)), np.maximum(lengths - 1, 1))
    ending = rng.integers(1, np.maximum(lengths, 1) + 1)
    kinds = np.stack(
        [
            np.where(scattered.any(axis=1, keepdims=True), scattered, one),
            _span(rng.integers(0, np.maximum(lengths - counts, 1)), counts, width),
            _span(lengths - ending, ending, width),
            _all(rng, lengths, width, share),
        ]
    )
    chosen = rng.choice(len(kinds), len(lengths), p=[0.57, 0.38, 0.03, 0.02])
    return kinds[chosen, np.arange(len(lengths))]


MASKS: dict[str, Callable[[np.random.Generator, np.ndarray, int, Share], np.ndarray]] = {
    "mixed": _mixed,
    "sparse": _sparse,
    "random": _random,
    "contiguous": _contiguous,
    "all": _all,
}


def draw_mask(
    strategy: str, rng: np.random.Generator, lengths: np.ndarray, width: int, is_present_rate: float
) -> np.ndarray:
    """bool [B, width], True at the blanks and never at or past a row's length."""
    hidden = MASKS[strategy](rng, lengths, width, 1.0 - is_present_rate)
    return hidden & (np.arange(width) < lengths[:, None])
