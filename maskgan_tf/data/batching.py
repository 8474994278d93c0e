"""Windows of a split, and the masked `Batch` that the networks read."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from maskgan_tf.data.corpus import Split
from maskgan_tf.data.masking import draw_mask
from maskgan_tf.text.vocabulary import Vocabulary

Array: TypeAlias = np.ndarray | tf.Tensor


class Batch(NamedTuple):
    """NumPy arrays on the way into a step, tensors inside it. Padding is neither missing nor given."""

    inputs: Array  # int32 [B, T], the token before each target
    targets: Array  # int32 [B, T]
    missing: Array  # bool [B, T], True = fill this in
    given: Array  # bool [B, T], True = the encoder may see this target
    encoder_length: Array  # int32 [B], how many positions the encoder reads; 0 makes a language model
    labels: Array  # int32 [B], id of the row's class token, or of the end marker for none

    def without_context(self) -> "Batch":
        """The same blanks with no context for the encoder."""
        return self._replace(encoder_length=self.encoder_length * 0)

    def as_tensors(self) -> "Batch":
        """For a network that is called eagerly."""
        return Batch(*map(tf.constant, self))


BATCH_SPEC = Batch(
    *(tf.TensorSpec([None, None], dtype) for dtype in (tf.int32, tf.int32, tf.bool, tf.bool)),
    *(tf.TensorSpec([None], tf.int32) for _ in range(2)),
)


class Windows(NamedTuple):
    """Unmasked text."""

    tokens: np.ndarray  # int32 [B, T + 1], the token before the window, then the window
    lengths: np.ndarray  # [B]
    labels: np.ndarray  # int32 [B]
    spelling: np.ndarray | None = None  # bool [B, T], where the window has `Vocabulary.is_spelling` ids
    private: np.ndarray | None = None  # bool [B, T], the tokens that are never a blank, and so never a target

    def masked(self, strategy: str, is_present_rate: float, rng: np.random.Generator) -> Batch:
        width = self.tokens.shape[1] - 1
        if self.spelling is None or not self.spelling.any():
            return self.hiding(draw_mask(strategy, rng, self.lengths, width, is_present_rate))
        is_word = (np.arange(width) < self.lengths[:, None]) & ~self.spelling
        by_word = draw_mask(strategy, rng, is_word.sum(axis=1), width, is_present_rate)
        word_number = np.maximum(np.cumsum(is_word, axis=1) - 1, 0)
        return self.hiding(is_word & np.take_along_axis(by_word, word_number, axis=1))

    def hiding(self, missing: np.ndarray) -> Batch:
        """The batch with blanks at `missing` [B, T]."""
        if self.private is not None:
            missing = missing & ~self.private
        if self.spelling is not None and self.spelling.any():
            return self._hiding_whole_words(missing, self.spelling)
        width = missing.shape[1]
        given = (np.arange(width) < self.lengths[:, None]) & ~missing
        # Where the last token is hidden the padding looks hidden too. Otherwise it would betray the end.
        open_ended = missing[np.arange(len(missing)), self.lengths - 1]
        encoder_length = np.where(open_ended, width, self.lengths).astype(np.int32)
        return Batch(self.tokens[:, :-1], self.tokens[:, 1:], missing, given, encoder_length, self.labels)

    def _hiding_whole_words(self, missing: np.ndarray, spelling: np.ndarray) -> Batch:
        """A hidden word loses its spelling pieces, and the text closes up, so that nothing tells its length."""
        at = np.arange(missing.shape[1])
        missing = missing & ~spelling
        its_word = np.maximum.accumulate(np.where(spelling, 0, at), axis=1)
        dropped = spelling & np.take_along_axis(missing, its_word, axis=1)
        return self._without(dropped).hiding(_closed_up(missing, dropped))

    def without_private(self) -> "Windows":
        """For rows in which nothing may be given."""
        if self.private is None or self.spelling is None or not self.private.any():
            return self
        return self._without(self.private)._replace(spelling=_closed_up(self.spelling, self.private))

    def _without(self, dropped: np.ndarray) -> "Windows":
        """The text closed up around the tokens that are `dropped` [B, T]."""
        lengths = self.lengths - dropped.sum(axis=1)
        window = np.where(np.arange(dropped.shape[1]) < lengths[:, None], _closed_up(self.tokens[:, 1:], dropped), 0)
        return Windows(np.column_stack([self.tokens[:, 0], window]), lengths, self.labels)


def _closed_up(values: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """[B, T]: each row's values that are not `dropped`, and then zeros."""
    order = np.argsort(dropped, axis=1, kind="stable")
    return np.take_along_axis(np.where(dropped, np.zeros_like(values), values), order, axis=1)


def cut(split: Split, rows: np.ndarray, offsets: np.ndarray, width: int, vocabulary: Vocabulary) -> Windows:
    """The window that starts `offsets` tokens into each of the records `rows`, padded with the end marker."""
    begins = split.starts[rows] + offsets
    lengths = np.clip(split.ends[rows] - begins, 0, width)
    at = np.arange(-1, width)
    tokens = split.ids[np.clip(begins[:, None] + at, 0, len(split.ids) - 1)].astype(np.int32)
    tokens[at >= lengths[:, None]] = vocabulary.end
    bos_ids = split.bos_ids[rows].astype(np.int32)
    tokens[:, 0] = np.where(offsets == 0, bos_ids, tokens[:, 0])
    private = split.is_private(begins[:, None] + at[1:]) & (at[1:] < lengths[:, None])
    return Windows(tokens, lengths, bos_ids, vocabulary.is_spelling(tokens[:, 1:]), private)


def _tiling(split: Split, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Record and offset of each of the consecutive windows that cover a split."""
    counts = -(-split.lengths // width)
    rows = np.repeat(np.arange(len(split)), counts)
    return rows, (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]) * width


def consecutive_windows(split: Split, vocabulary: Vocabulary, width: int, batch_size: int) -> Iterator[Windows]:
    """Every token once. Each row goes on in the next batch where it stopped in this one."""
    rows, offsets = _tiling(split, width)
    steps = -(-len(rows) // batch_size)
    if vocabulary.layout == "stream":
        steps = max(steps, min(len(rows), 16))  # Few lanes for a short text, since each starts cold.
    for step in range(steps):
        index = np.arange(step, step + -(-len(rows) // steps) * steps, steps)
        inside = index < len(rows)
        index = np.where(inside, index, 0)
        windows = cut(split, rows[index], np.where(inside, offsets[index], split.lengths[0]), width, vocabulary)
        yield windows._replace(private=None)  # They are for scoring, which teaches nothing.


class TrainingWindows:
    """The windows of any step, computed from its number alone so that a resume repeats them."""

    UNLABELLED_SHARE = 0.1  # Teaches a labelled model to work without a label too.

    def __init__(self, split: Split, vocabulary: Vocabulary, seed: list[int], in_order: bool) -> None:
        """With `in_order`, each row of a stream goes on where it stopped at the step before."""
        self._split = split
        self._seed = seed
        self._in_order = in_order
        self._vocabulary = vocabulary
        self._tiling = functools.lru_cache(1)(functools.partial(_tiling, split))
        self._order = functools.lru_cache(2)(self._shuffled)

    def epochs(self, step: int, batch_size: int, width: int) -> float:
        return step * batch_size / len(self._tiling(width)[0])

    def at(self, step: int, batch_size: int, width: int) -> Windows:
        if self._in_order:
            size = self._split.num_tokens
            offsets = (np.arange(batch_size) * size // batch_size + step * width) % size
            return cut(self._split, np.zeros(batch_size, int), offsets, width, self._vocabulary)
        rng = np.random.default_rng([*self._seed, 1, step])
        all_rows, all_offsets = self._tiling(width)
        epochs, places = np.divmod(step * batch_size + np.arange(batch_size), len(all_rows))
        index = np.concatenate([self._order(e, len(all_rows))[places[epochs == e]] for e in np.unique(epochs)])
        rows = all_rows[index]
        offsets = all_offsets[index]
        # Later windows of a long record shift, so that each epoch cuts it differently.
        shifted = offsets + rng.integers(-(width // 2), width // 2 + 1, batch_size)
        last_start = self._split.ends[rows] - self._split.starts[rows] - width
        offsets = np.where(offsets > 0, np.minimum(shifted, last_start), 0)
        windows = cut(self._split, rows, offsets, width, self._vocabulary)
        if self._vocabulary.labels:
            unlabelled = rng.random(batch_size) < self.UNLABELLED_SHARE
            windows.labels[unlabelled] = self._vocabulary.end
            windows.tokens[unlabelled & (offsets == 0), 0] = self._vocabulary.end
        return windows

    def _shuffled(self, epoch: int, count: int) -> np.ndarray:
        return np.random.default_rng([*self._seed, 0, epoch]).permutation(count)
