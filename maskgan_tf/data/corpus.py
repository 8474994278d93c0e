"""Tokenized text in memory or mapped from disk."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from maskgan_tf.text.vocabulary import Vocabulary

_BLOCK_TOKENS = 1 << 22


@dataclass(frozen=True)
class Split:
    """Records as ranges of one array of ids. A stream is a single long record.

    Attributes:
        ids: integer [tokens]; may hold other splits' records too. A record ends with the end marker.
        starts, ends: int64 [records], each record's range.
        bos_ids: integer [records], the token that comes before it: its label, or the end marker.
        private: int64, the places in `ids`, in order, of the tokens that are read but are never a training target.
    """

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    bos_ids: np.ndarray
    private: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def num_tokens(self) -> int:
        return int(self.lengths.sum())

    def records(self) -> Iterator[np.ndarray]:
        return (self.ids[start:end] for start, end in zip(self.starts, self.ends, strict=True))

    def select(self, rows: np.ndarray) -> "Split":
        return Split(self.ids, self.starts[rows], self.ends[rows], self.bos_ids[rows], self.private)

    def head(self, tokens: int) -> "Split":
        """The first `tokens` tokens."""
        room = tokens - (np.cumsum(self.lengths) - self.lengths)
        cut = Split(self.ids, self.starts, np.minimum(self.ends, self.starts + room), self.bos_ids, self.private)
        return cut.select(room > 0)

    def counts(self, size: int) -> np.ndarray:
        """How often each id below `size` occurs. Works in blocks, so a mapped array stays on disk."""
        counts = np.zeros(size, np.int64)
        starts = np.sort(self.starts)
        ends = np.sort(self.ends)
        for begin in range(int(starts[0]), int(ends[-1]), _BLOCK_TOKENS):
            block = self.ids[begin : begin + _BLOCK_TOKENS]
            at = np.arange(begin, begin + len(block))
            inside = at < ends[np.searchsorted(starts, at, "right") - 1]
            counts += np.bincount(block[inside], minlength=size)
        return counts

    def is_private(self, places: np.ndarray) -> np.ndarray:
        """bool, for each of some places in `ids`."""
        return np.searchsorted(self.private, places, "right") > np.searchsorted(self.private, places)

    def redacted(self, unknown: int) -> "Split":
        """The same records, with the id `unknown` for each private token."""
        ids = np.array(self.ids)
        ids[self.private] = unknown
        return Split(ids, self.starts, self.ends, self.bos_ids)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that held-out text consists of."""
        return {"ids": self.ids, "starts": self.starts, "ends": self.ends, "bos_ids": self.bos_ids}

    def compact(self) -> "Split":
        """The same records in an array of their own."""
        return Split.of(list(self.records()), self.bos_ids)

    @classmethod
    def of(cls, records: Sequence[np.ndarray], bos_ids: np.ndarray) -> "Split":
        ends = np.cumsum([len(record) for record in records], dtype=np.int64)
        return cls(np.concatenate(records), np.append(0, ends[:-1]), ends, np.asarray(bos_ids))


@dataclass(frozen=True)
class Corpus:
    """Tokenized text, ready to train on.

    Attributes:
        splits: `train` and `valid`, and `test` if there is one.
        description: the `kind` of data, the `records` read and the training `tokens`. It holds no path and no text.
        text_digest: equal for the same records' text, whatever the tokenizer, the cut and the way of saving.
        min_count: how many distinct records must hold a word or a phrase for a model to store it. In a stream,
            how often it must occur.
        first_copies: the training rows that repeat no earlier one; None if none is known to.
        people: int [training rows], a number for who wrote each, if people are counted in place of records.
        fingerprints: of the records of each split, if they have labels or were anonymized.
    """

    vocabulary: Vocabulary
    splits: dict[str, Split]
    description: dict[str, str | int] = field(default_factory=dict)
    text_digest: str | None = None
    min_count: int = 1
    first_copies: np.ndarray | None = None
    people: np.ndarray | None = None
    fingerprints: dict[str, bytes] = field(default_factory=dict)

    def distinct_records(self) -> tuple[Split, np.ndarray]:
        """The training text with one copy of each record; and who holds each, which is a person or the record itself.

        The records are in the order of their holders.
        """
        train = self.splits["train"]
        rows = np.arange(len(train)) if self.first_copies is None else self.first_copies
        holders = rows if self.people is None else self.people[rows]
        return train.select(rows[np.argsort(holders, kind="stable")]), np.sort(holders)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How often each id occurs in the training text."""
        return self.splits["train"].counts(len(self.vocabulary))

    def rare_words(self) -> np.ndarray | None:
        """bool [V], the words seen once, if training has too few unknown words to learn how common they are.

        A vocabulary learnt with a `min_count` above 1 has none: they are the unknown words already.
        """
        unknown = self.vocabulary.unknown
        rare = self.counts == 1
        rare[self.vocabulary.special_ids()] = False
        rare &= ~self.vocabulary.known_without_corpus()
        return rare if unknown != self.vocabulary.end and self.counts[unknown] < rare.sum() / 2 else None

    def fingerprint(self) -> str:
        """Equal for the same training and validation tokens, however their files were saved."""
        digest = hashlib.sha256("\n".join(self.vocabulary.tokens).encode())
        for split in (self.splits["train"], self.splits["valid"]):
            digest.update(split.bos_ids.astype(np.int64).tobytes())
            for record in split.records():
                digest.update(np.ascontiguousarray(record).data)
        return digest.hexdigest()
