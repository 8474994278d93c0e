"""Training towards a user's reward function: what the generator may write, and what each text then earns."""

import collections
import hashlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Size, dimension
from maskgan_tf.models.interface import Context, Decoder, Generator, State
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions, count_through_last
from maskgan_tf.text.vocabulary import Vocabulary

REMEMBERED_TEXTS = 4_000
_LOWEST = -2.0
_NEVER = -1e4  # Added to a logit. It is finite, so that a KL divergence stays finite too.


def where_text_may_end(batch: Batch) -> tf.Tensor:
    """bool [B, T]: after the last given token, and not before the first token."""
    first_place = tf.maximum(count_through_last(batch.given), 1)
    return ~tf.sequence_mask(first_place, dimension(batch.given, 1))


class RestrictedGenerator(Generator):
    """Writes as users' samples are written: with no unknown word, no label, and no early end."""

    def __init__(self, generator: Generator, vocabulary: Vocabulary) -> None:
        super().__init__(generator.compute, generator.vocab_size)
        self._generator = generator
        ids = np.arange(generator.vocab_size)
        is_special = np.isin(ids, vocabulary.special_ids())
        is_end = ids == vocabulary.end
        # A row for where a text may not end, and one for where it may.
        self._biases = np.float32(_NEVER) * np.stack([is_special, is_special & ~is_end])

    def restricted(self, logits: tf.Tensor, may_end: tf.Tensor) -> tf.Tensor:
        """Takes logits [N, V] and bool [N]."""
        return logits + tf.gather(self._biases, tf.cast(may_end, tf.int32))

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Context:
        return self._generator.encode(batch, dropout)

    def decoder(self, context: Context, batch: Batch, blanks: tf.Tensor, copies: Size) -> Decoder:
        return _RestrictedDecoder(
            self, self._generator.decoder(context, batch, blanks, copies), where_text_may_end(batch)
        )


class _RestrictedDecoder(Decoder):
    def __init__(self, generator: RestrictedGenerator, decoder: Decoder, may_end: tf.Tensor) -> None:
        self.path = decoder.path
        self._generator = generator
        self._decoder = decoder
        self._may_end = decoder.path.cut(may_end)  # [B, S]

    def start(self) -> State:
        return self._decoder.start()

    def logits(self, state: State, step: tf.Tensor, live: Positions) -> tf.Tensor:
        may_end = tf.gather(tf.gather(self._may_end, step, axis=1), live.rows)
        return self._generator.restricted(self._decoder.logits(state, step, live), may_end)

    def advance(self, state: State, step: tf.Tensor, tokens: tf.Tensor) -> State:
        return self._decoder.advance(state, step, tokens)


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
