"""Measures of generated text, from its n-grams: runs of n tokens. Shares are in percent."""

import collections
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

Text = Sequence[Hashable]
ORDERS = (2, 3, 4)
COPY_ORDER = 8

_BLEU_ORDERS = (1, 2, 3, 4)
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def _ngrams(text: Text, n: int) -> Iterator[tuple]:
    return zip(*(text[k:] for k in range(n)), strict=False)


def _pooled(texts: Iterable[Text], n: int) -> list[tuple]:
    return [gram for text in texts for gram in _ngrams(text, n)]


def _percent(part: float, whole: float) -> float:
    return float(100 * part / whole) if whole else 0.0


class _NgramCounts(NamedTuple):
    """An entry for each distinct n-gram of each text, int [E]: sorted by n-gram, and then by falling count."""

    gram: np.ndarray
    text: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[Text], n: int) -> "_NgramCounts":
        numbers: dict[tuple, int] = {}
        entries = [
            (numbers.setdefault(gram, len(numbers)), row, times)
            for row, text in enumerate(texts)
            for gram, times in collections.Counter(_ngrams(text, n)).items()
        ]
        gram, text, times = np.array(entries, int).reshape(-1, 3).T
        order = np.lexsort((-times, gram))
        return cls(gram[order], text[order], times[order])

    def among(self, included: np.ndarray) -> "_NgramCounts":
        return _NgramCounts(*(column[included[self.text]] for column in self))

    def is_first(self) -> np.ndarray:
        """bool [E]: the entry with each n-gram's highest count."""
        return np.diff(self.gram, prepend=-1) != 0

    def matched_elsewhere(self) -> np.ndarray:
        """[E]: each count, but no more than the highest of another text."""
        is_first = self.is_first()
        runner_up = np.where(np.roll(is_first, -1), 0, np.roll(self.times, -1))
        return np.where(is_first, runner_up, self.times)


class Diversity:
    """Counts the n-grams of some texts once, and then measures any part of them. `included` is bool [texts]."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self._lengths = np.array([len(text) for text in texts])
        self._counts = {n: _NgramCounts.of(texts, n) for n in _BLEU_ORDERS}

    def measure(self, included: np.ndarray) -> dict[str, float]:
        return self.unique_ngrams(included) | {"self_bleu": float(self.self_bleu(included).mean())}

    def unique_ngrams(self, included: np.ndarray) -> dict[str, float]:
        counts = {n: self._counts[n].among(included) for n in ORDERS}
        return {f"unique_{n}grams": _percent(each.is_first().sum(), each.times.sum()) for n, each in counts.items()}

    def self_bleu(self, included: np.ndarray) -> np.ndarray:
        """Each included text's BLEU-4 against the others, with 0.1 in place of a zero count, as Texygen has it."""
        lengths = self._lengths[included]
        counts = [self._counts[n].among(included) for n in _BLEU_ORDERS]
        matches = np.stack([np.bincount(each.text, each.matched_elsewhere(), len(included)) for each in counts])
        matches = matches[:, included]  # [orders, texts]
        totals = np.maximum(lengths + 1 - np.array(_BLEU_ORDERS)[:, None], 1)
        log_precision = np.log(np.maximum(matches, 0.1) / totals).mean(axis=0)
        log_brevity = np.minimum(1 - _nearest_other(lengths) / np.maximum(lengths, 1), 0)
        return np.where(matches[0] > 0, 100 * np.exp(log_precision + log_brevity), 0.0)


def _nearest_other(lengths: np.ndarray) -> np.ndarray:
    """For each length, the closest among the others; of two equally close, the shorter."""
    ordered = np.concatenate([[-np.inf], np.sort(lengths), [np.inf]])
    at = np.searchsorted(ordered, lengths)
    below = ordered[at - 1]
    above = ordered[at + 1]
    return np.where(lengths - below <= above - lengths, below, above)


def unique_ngrams(outputs: Sequence[Text]) -> dict[str, float]:
    """Distinct n-grams among all n-grams. Falls as the sample grows, so compare at equal sizes."""
    return Diversity(outputs).unique_ngrams(np.ones(len(outputs), bool))


def ngram_match(outputs: Sequence[Text], reference: Sequence[Text]) -> dict[str, float]:
    """Distinct n-grams of the outputs that the reference has too, among all n-grams of the outputs."""
    shares = {}
    for n in ORDERS:
        pool = _pooled(outputs, n)
        shares[f"matched_{n}grams"] = _percent(len(set(pool).intersection(_pooled(reference, n))), len(pool))
    return shares


def copied(outputs: Sequence[Sequence[int]], reference: np.ndarray) -> dict[str, float]:
    """The share of the outputs' 8-grams that occur in the running ids `reference`."""
    pool = np.concatenate([_hashes(np.array(text)) for text in outputs])
    return {"copied_8grams": _percent(np.isin(pool, _hashes(reference)).sum(), len(pool))}


def _hashes(ids: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each 8-gram."""
    hashes = np.zeros(max(len(ids) - COPY_ORDER + 1, 0), np.uint64)
    for offset in range(COPY_ORDER):
        hashes = hashes * _HASH_BASE + ids[offset : offset + len(hashes)].astype(np.uint64)
    return hashes
