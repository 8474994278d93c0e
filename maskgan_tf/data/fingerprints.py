"""Recognising copies of training records without keeping their text. Loads no TensorFlow.

A fingerprint has one byte for each word: a hash that 1 in 255 of all words share. That tells a copy from a new text,
but it is too little to read a name or a number back from.
"""

import zlib
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from maskgan_tf.text import prose

NEAR = 0.8  # The share of a text's words that a near copy has in the same places.
RUN = 8  # A text that has so many words of a record in a row is a near copy too.
_SEPARATOR = b"\0"


def fingerprint(text: str) -> bytes:
    """Letter case, marks and spacing do not count.

    >>> fingerprint("Where is my card?") == fingerprint("where is my  card")
    True
    """
    return bytes(1 + zlib.crc32(word.encode("utf-8", "replace")) % 255 for word in prose.words(text))


def packed(texts: Iterable[str]) -> bytes:
    """The fingerprints of some records, as they are stored."""
    return b"".join(fingerprint(text) + _SEPARATOR for text in texts)


def unpacked(fingerprints: bytes) -> list[bytes]:
    """Those of the records that have a word."""
    return list(filter(None, fingerprints.split(_SEPARATOR)))


class Originals:
    """The records that a text may have been copied from, each group of them as `packed` gives it.

    >>> originals = Originals(packed(["My new card has not come"]))
    >>> [originals.has_near(fingerprint(text)) for text in ("My old card has not come.", "Has my card come?")]
    [True, False]
    """

    def __init__(self, *fingerprints: bytes) -> None:
        self._packed = b"".join(fingerprints)
        self._records = list(set(unpacked(self._packed)))

    def similarity(self, words: bytes) -> float:
        """Of a fingerprint to the nearest record: 1 less the share of words that must be changed, added or dropped."""
        nearest = process.extractOne(words, self._records, scorer=Levenshtein.normalized_similarity)
        return round(nearest[1], 6) if nearest else 0.0

    def has_near(self, words: bytes) -> bool:
        """Whether a fingerprint is that of a copy or a near copy."""
        runs = (words[start : start + RUN] for start in range(len(words) - RUN + 1))
        return any(run in self._packed for run in runs) or self.similarity(words) >= NEAR
