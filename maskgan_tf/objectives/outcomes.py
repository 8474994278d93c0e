"""From a user's scores, of any scale, to what each text earns."""

import collections
import hashlib
from collections.abc import Sequence

import numpy as np

REMEMBERED_TEXTS = 4_000
_LOWEST = -2.0


def standardized(scores: np.ndarray) -> np.ndarray:
    """With mean 0 and deviation 1, or less if that would put a score below -2. All are 0 if they are equal.

    Without that bound, the last few failures would weigh ever more, and their noise would undo the model.
    """
    if scores.size == 0 or scores.min() == scores.max():
        return np.zeros_like(scores)
    scaled = scores / np.abs(scores).max()  # So that no square overflows or vanishes.
    centred = scaled - scaled.mean()
    return centred / max(centred.std(), centred.min() / _LOWEST)


def ranked(scores: np.ndarray) -> np.ndarray:
    """Each score's place in the order. Equal scores share the mean of their places.

    A classifier's probabilities crowd at 0 and 1, where a fill that comes nearer would otherwise earn nothing.
    """
    in_order = np.sort(scores)
    return (np.searchsorted(in_order, scores, "left") + np.searchsorted(in_order, scores, "right") - 1) / 2


def shared(scores: np.ndarray, copies: np.ndarray, lowest: float) -> np.ndarray:
    """The copies of a text share whatever it scores above the `lowest`, so together they earn what one would."""
    return scores / copies + lowest * (1 - 1 / copies)


class RecentTexts:
    """The latest whole texts, as hashes, and their scores. A checkpoint holds both arrays."""

    def __init__(self) -> None:
        self.hashes = np.zeros(0, np.int64)
        self.scores = np.zeros(0, np.float64)

    def share(self, texts: Sequence[str], scores: np.ndarray) -> np.ndarray:
        """Remembers the texts, and returns their scores [N], shared with their recent copies."""
        if not texts:
            return scores
        hashes = [_hash(text) for text in texts]
        self.hashes = np.append(self.hashes[-REMEMBERED_TEXTS:], hashes)
        self.scores = np.append(self.scores[-REMEMBERED_TEXTS:], scores)
        counts = collections.Counter(self.hashes.tolist())
        return shared(scores, np.array([counts[each] for each in hashes]), self.scores.min())


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)
