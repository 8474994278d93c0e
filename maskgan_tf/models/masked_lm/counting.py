"""Counting which words stand beside which in a corpus. NumPy only.

A *pattern* names some neighbours by their offsets: (-1, 1) is the word before and the word after. A *key* is a pattern
with the words that stand there, packed into one number.

The counts are stored with the weights, and their keys can be chained into passages. So a sequence of words is kept only
if at least `MIN_RECORDS_A_PHRASE` different records hold it.
"""

import weakref
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from maskgan_tf.data.corpus import Corpus
from maskgan_tf.text.vocabulary import MIN_RECORDS_A_PHRASE

# Those with a gap serve runs of blanks, where the nearest neighbours are hidden too.
PATTERNS = (
    *((-1,), (-2, -1), (-3, -2, -1), (1,), (1, 2), (1, 2, 3), (-1, 1), (-2, -1, 1), (-1, 1, 2)),
    *((-2,), (2,), (2, 3), (3,), (3, 4), (-1, 2), (-1, 3), (-2, -1, 2), (-1, 2, 3), (-3, -2), (-2, -1, 3)),
)
OFFSETS = (-3, -2, -1, 1, 2, 3, 4)
WORDS_A_KEY = 32  # The commonest are kept.
UNUSED_KEY = np.iinfo(np.int64).max
_ID_BITS = 19
_MOST_TOKENS = 1_000_000
_STORED_AS = "generator.neighbours.{}"

# A pattern's key is its FIRST_KEYS entry plus the ids at OFFSETS times its row of PLACE_VALUES.
FIRST_KEYS = np.arange(len(PATTERNS), dtype=np.int64) << 3 * _ID_BITS
PLACE_VALUES = np.array(
    [[1 << _ID_BITS * pattern.index(offset) if offset in pattern else 0 for offset in OFFSETS] for pattern in PATTERNS],
    np.int64,
)


class Counts(NamedTuple):
    """Entries sorted by key. Only what `least` distinct records hold is kept."""

    keys: np.ndarray  # int64 [E]
    words: np.ndarray  # int64 [E]
    counts: np.ndarray  # [E], the records that have this word with this key; 0 if no word is common enough
    totals: np.ndarray  # [E], the same for all words together
    word_counts: np.ndarray  # [V], the records that have each word; 0 below the corpus's `min_count`, or below 2
    least: int

    def fitted(self, size: int) -> "Counts":
        """With exactly `size` entries: the commonest, or all and some unused ones."""
        kept = np.sort(np.argsort(-self.counts, kind="stable")[:size])
        padding = (0, size - len(kept))
        keys = np.pad(self.keys[kept], padding, constant_values=UNUSED_KEY)
        words, counts, totals = (np.pad(column[kept], padding) for column in (self.words, self.counts, self.totals))
        return Counts(keys, words, counts, totals, self.word_counts, self.least)


def pruned(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Replacements for stored counts that hold rare phrases, as those of earlier versions do. Empty if there are none.

    An entry's count is of different records, so it can be trusted. A key's total is not, since one record may have the
    key with several words. So only the entries whose own count is large enough stay.
    """
    names = [_STORED_AS.format(field) for field in Counts._fields]
    if not all(name in weights for name in names) or weights[names[-1]][0] >= MIN_RECORDS_A_PHRASE:
        return {}
    keys, words, counts, totals, word_counts, _ = (weights[name] for name in names)
    kept = counts >= MIN_RECORDS_A_PHRASE
    common = Counts(keys[kept], words[kept], counts[kept], totals[kept], word_counts, MIN_RECORDS_A_PHRASE)
    columns = zip(names, common.fitted(len(keys)), strict=True)
    return {name: np.asarray(column, weights[name].dtype).reshape(weights[name].shape) for name, column in columns}


_COUNTED: dict[int, Counts] = {}


def count(corpus: Corpus) -> Counts:
    """Of the first million training tokens. Each stage asks, so the answer is kept as long as the corpus is."""
    if id(corpus) not in _COUNTED:
        _COUNTED[id(corpus)] = _count(corpus)
        weakref.finalize(corpus, _COUNTED.pop, id(corpus))
    return _COUNTED[id(corpus)]


def _count(corpus: Corpus) -> Counts:
    vocabulary = corpus.vocabulary
    least = max(corpus.min_count, MIN_RECORDS_A_PHRASE)
    split, record_holders = corpus.distinct_records()
    split = split.head(_MOST_TOKENS).redacted(vocabulary.unknown)
    # Each record stands between two end markers, and a run of -1 keeps the next one out of reach.
    gap = np.full(max(OFFSETS), -1)
    records = [np.concatenate([gap, [vocabulary.end], ids[ids < vocabulary.output_size]]) for ids in split.records()]
    text = np.concatenate([*records, gap]).astype(np.int64)
    holder_of = np.repeat(record_holders[: len(records)], [len(record) for record in records])
    at = np.flatnonzero((text >= 0) & (np.roll(text, 1) >= 0))
    words = text[at]
    holders = at if vocabulary.layout == "stream" else holder_of[at]  # In a stream every occurrence counts.
    neighbours = text[at[:, None] + np.array(OFFSETS)]

    tables = []
    for first_key, place_values in zip(FIRST_KEYS, PLACE_VALUES, strict=True):
        seen = (neighbours[:, place_values > 0] >= 0).all(axis=1)
        tables.append(_entries(first_key + neighbours[seen] @ place_values, words[seen], holders[seen], least))
    keys, entry_words, counts, totals = (np.concatenate(column) for column in zip(*tables, strict=True))
    _, of_word, holder_counts = _holders(np.zeros_like(words), words, holders)
    is_common = holder_counts >= max(corpus.min_count, 2)
    word_counts = np.bincount(of_word, holder_counts * is_common, vocabulary.output_size)
    return Counts(keys, entry_words, counts, totals, word_counts, least)


def _holders(keys: np.ndarray, words: np.ndarray, holders: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct (key, word), in order, and how many distinct holders it has."""
    order = np.lexsort((words, keys))  # It is stable, so the holders stay in order too.
    keys, words, holders = keys[order], words[order], holders[order]
    is_new_pair = (np.diff(keys, prepend=-1) != 0) | (np.diff(words, prepend=-1) != 0)
    is_new_holder = is_new_pair | (np.diff(holders, prepend=-1) != 0)
    return keys[is_new_pair], words[is_new_pair], np.bincount(np.cumsum(is_new_pair)[is_new_holder] - 1)


def _entries(keys: np.ndarray, words: np.ndarray, holders: np.ndarray, least: int) -> tuple[np.ndarray, ...]:
    """The columns of `Counts` for one pattern."""
    distinct_keys, _, key_holders = _holders(keys, np.zeros_like(words), holders)
    keys, words, counts = _holders(keys, words, holders)
    key_number = np.searchsorted(distinct_keys, keys)
    totals = np.bincount(key_number, counts)[key_number]
    order = np.lexsort((-counts, keys))  # Within a key, the commonest word first. The keys stay where they are.
    words, counts = words[order], counts[order]
    rank = np.arange(len(keys)) - np.searchsorted(keys, keys)
    is_common = counts >= least
    # A common key with no common word keeps an empty entry: that its words vary is worth knowing.
    kept = (key_holders[key_number] >= least) & (rank < WORDS_A_KEY) & (is_common | (rank == 0))
    return keys[kept], (words * is_common)[kept], (counts * is_common)[kept], totals[kept]
