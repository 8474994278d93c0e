"""Finds the words that lie a few edits from a spelling."""

import collections
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from maskgan_tf.inference import work

_EDIT_COST = 4.5  # Roughly what an edit costs in log-probability. It only picks the words that get an exact score.
_DISTANCES_AT_ONCE = 1 << 22


class WordIndex:
    def __init__(self, log_frequencies: Mapping[str, float]) -> None:
        self.log_frequencies = log_frequencies
        self._forms = np.array(list(log_frequencies), object)
        self._scores = np.array(list(log_frequencies.values()), np.float32)
        self._lengths = np.array([len(form) for form in log_frequencies], int)

    def near(self, spellings: Iterable[str], least: float, count: int) -> Iterator[tuple[str, dict[str, float]]]:
        """Each spelling, with rough scores of the best words for it, among those of the `least` log-frequency or more.

        A longer spelling may be more edits away from its word.

        >>> list(WordIndex({"plot": -5.0, "slot": -9.0, "music": -5.0}).near(["plat"], least=-20, count=1))
        [('plat', {'plot': -9.5})]
        """
        by_length = collections.defaultdict(list)
        for spelling in spellings:
            by_length[len(spelling)].append(spelling)
        for length, queries in by_length.items():
            most_edits = min((length + 4) // 3, 4)
            words = np.flatnonzero((np.abs(self._lengths - length) <= min(most_edits, 2)) & (self._scores >= least))
            forms = self._forms[words].tolist()
            step = max(_DISTANCES_AT_ONCE // max(len(words), 1), 1)
            for first in work.giving_way(range(0, len(queries), step)):
                some = queries[first : first + step]
                table = process.cdist(some, forms, scorer=OSA.distance, dtype=np.uint8)
                for spelling, distances in zip(some, table, strict=True):
                    near = np.flatnonzero(distances <= most_edits)
                    scores = self._scores[words[near]] - _EDIT_COST * distances[near]
                    best = np.argsort(-scores, kind="stable")[:count]
                    yield spelling, {forms[near[at]]: float(scores[at]) for at in best}
