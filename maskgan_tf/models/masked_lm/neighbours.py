"""Counts of neighbouring words in the corpus, which correct the Transformer's logits.

In a few minutes a Transformer sees each word of a corpus hidden less than once, whereas counting sees them all. This
is a log-linear mix of a neural model with n-gram features, in the manner of Mikolov et al. (2011), "Strategies for
training large scale neural network language models". The n-grams here lie on both sides of the blank, and a small
network weighs them. For a word w with the Transformer's logit z(w), held by n(w) records:

    u(w)     = (1 + 0.3 a) z(w) + 3 b [n(w) > 0] + c log(1 + n(w))
    e_p(w)   = (1, log(n_p(w)) / 2, log(n_p(w) / t_p) / 2), or zeros if n_p(w) = 0
    logit(w) = u(w) + d . e(w) + v . relu(A e(w) + B f(t) + C g(w)), or just u(w) if e(w) is all zeros

Here n_p(w) counts w beside the blank's neighbours in pattern p (see `counting.py`), t_p is the sum of those counts over
all words, and e joins the e_p of all patterns. f(t) holds [t_p > 0] and log(1 + t_p) / 4 for each pattern, and g(w) is
(1, log softmax(u)(w) / 4 + 1, log(1 + n(w)) / 4 - 1). The constants inside e, f and g bring each input near the range
from -1 to 1, and 0.3 and 3 set how fast a and b move. Stored weights depend on all of them. a, b, c, d and v start at
zero, so an untrained correction changes nothing.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Compute, dimension, dimensions
from maskgan_tf.models.layers import Layer, normal
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.models.masked_lm.counting import OFFSETS, PATTERNS, WORDS_A_KEY
from maskgan_tf.models.positions import Path, Positions
from maskgan_tf.text.vocabulary import Vocabulary

_HIDDEN_UNITS = 32
_RATE_FACTOR = 110


class Around(NamedTuple):
    """Where the neighbours of each position of B windows are."""

    bos_id: tf.Tensor  # int32 [B], the word before the window, or -1
    columns: tf.Tensor  # int32 [B, T, offsets], in the window with its opener put first; -1 where none can be seen

    @classmethod
    def of(cls, batch: Batch, vocabulary: Vocabulary, compute: Compute) -> "Around":
        """Spelling pieces are passed over. To the left everything can be seen, once filled; to the right, the given."""
        bos_id = batch.inputs[:, 0]
        bos_id = tf.where(vocabulary.is_spelling(bos_id), -1, bos_id)
        bos_id = tf.where(bos_id >= vocabulary.output_size, vocabulary.end, bos_id)  # A label opens a record.
        given = tf.pad(batch.given, [[0, 0], [1, 0]], constant_values=True)
        is_word = tf.pad(~(batch.given & vocabulary.is_spelling(batch.targets)), [[0, 0], [1, 0]], constant_values=True)
        words = Path.only(is_word, compute)
        steps = words.step_of[:, 1:, None] + tf.constant(OFFSETS)
        inside = (steps >= 0) & (steps <= words.step_of[:, -1:, None])
        columns = tf.gather(words.at, tf.where(inside, steps, 0), batch_dims=1)
        is_seen = inside & ((tf.constant(OFFSETS) < 0) | tf.gather(given, columns, batch_dims=1))
        return cls(bos_id, tf.where(is_seen, columns, -1))

    def words(self, tokens: tf.Tensor, fills: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
        """int32 [N, offsets]: the neighbours, or -1, of the positions `at` [N] in the `fills` [N] of tokens [B, K, T].

        `fills` numbers all B * K of them.
        """
        _, num_samples, width = dimensions(tokens)
        texts = fills // num_samples
        columns = tf.gather_nd(self.columns, tf.stack([texts, at], axis=1))
        in_window = tf.gather(tf.reshape(tokens, [-1]), fills[:, None] * width + tf.maximum(columns - 1, 0))
        found = tf.where(columns == 0, tf.gather(self.bos_id, texts)[:, None], in_window)
        return tf.where(columns < 0, -1, found)


class _Matches(NamedTuple):
    """The E stored counts that match the neighbours of N blanks."""

    blank: tf.Tensor  # int32 [E]
    word: tf.Tensor  # int32 [E]
    pattern: tf.Tensor  # int32 [E]
    evidence: tf.Tensor  # [E, 3], e_p(w)


class Neighbours(Layer):
    """The counts, and a small network that learns how far to trust each pattern."""

    def __init__(self, compute: Compute, size: int, vocab_size: int) -> None:
        super().__init__(compute)
        # The fields of `counting.Counts`.
        self.keys = self._table(size, "int64")
        self.words = self._table(size, "int64")
        self.counts = self._table(size, "float32")
        self.totals = self._table(size, "float32")
        self.word_counts = self._table(vocab_size, "float32")
        self.least = self._table(1, "float32")

        patterns = len(PATTERNS)
        self.overall = self.weight((3,), None, _RATE_FACTOR)  # a, b, c
        self.direct = self.weight((patterns, 3), None, _RATE_FACTOR)  # d
        self.from_entries = self.weight((patterns * 3, _HIDDEN_UNITS), normal(0.3), _RATE_FACTOR)  # A
        self.from_totals = self.weight((patterns * 2, _HIDDEN_UNITS), normal(0.1), _RATE_FACTOR)  # B
        self.from_word = self.weight((3, _HIDDEN_UNITS), normal(0.3), _RATE_FACTOR)  # C
        self.output_weights = self.weight((_HIDDEN_UNITS,), None, _RATE_FACTOR)  # v

    def _table(self, size: int, dtype: str) -> tf.Variable:
        return self.add_weight(shape=(size,), dtype=dtype, initializer="zeros", trainable=False)

    def learn(self, counts: counting.Counts) -> None:
        for name, column in counts.fitted(self.keys.shape[0])._asdict().items():
            table = getattr(self, name)
            table.assign(np.reshape(column, table.shape).astype(table.dtype))

    def call(self, logits: tf.Tensor, neighbours: tf.Tensor, left_out: tf.Tensor | None = None) -> tf.Tensor:
        """The corrected logits [N, V] of blanks with these neighbours [N, offsets].

        `left_out` [N] is the true word, when the text is one that was counted. Its own occurrence is then taken
        off the counts, or training would learn to trust them far more than new text deserves.
        """
        logits = self._with_frequencies(logits, left_out)
        words, counts, totals = self._look_up(neighbours, left_out)
        matches = self._matches(words, counts, totals)
        evidence = _pooled_by_word(matches, logits, self.compute)

        hidden = tf.matmul(evidence, self.from_entries)
        hidden += tf.matmul(self._word_features(matches, logits, left_out), self.from_word)
        hidden += self.compute.take(tf.matmul(_total_features(totals), self.from_totals), matches.blank)
        gains = tf.reduce_sum(tf.nn.relu(hidden) * self.output_weights, axis=1)
        gains += tf.reduce_sum(evidence * tf.reshape(self.direct, [-1]), axis=1)
        gains = tf.where(tf.reduce_any(evidence != 0, axis=1), gains, 0.0)
        return tf.tensor_scatter_nd_add(logits, tf.stack([matches.blank, matches.word], axis=1), gains)

    def _with_frequencies(self, logits: tf.Tensor, left_out: tf.Tensor | None) -> tf.Tensor:
        """u, [N, V]."""
        sharpness, of_presence, of_count = tf.unstack(tf.convert_to_tensor(self.overall))
        word_counts = tf.convert_to_tensor(self.word_counts)

        def gain(counts: tf.Tensor) -> tf.Tensor:
            return 3 * of_presence * tf.sign(counts) + of_count * tf.math.log1p(counts)

        logits = tf.nn.bias_add(logits * (1 + 0.3 * sharpness), gain(word_counts))
        if left_out is None:
            return logits
        own = tf.gather(word_counts, left_out)
        smallest_stored = tf.reduce_min(tf.where(word_counts > 0, word_counts, np.inf))
        places = tf.stack([tf.range(dimension(left_out, 0)), left_out], axis=1)
        return tf.tensor_scatter_nd_add(logits, places, gain(_at_least(own - 1, smallest_stored)) - gain(own))

    def _matches(self, words: tf.Tensor, counts: tf.Tensor, totals: tf.Tensor) -> _Matches:
        """The results of `_look_up` as a flat list. With fixed shapes the empty places stay in it, with no evidence."""
        entries = Positions(counts > 0, self.compute)
        key = entries.flat // WORDS_A_KEY  # [E], an index into the flattened totals
        count = tf.maximum(entries.take(counts), 1.0)
        total = tf.maximum(tf.gather(tf.reshape(totals, [-1]), key), 1.0)
        evidence = tf.stack([tf.ones_like(count), tf.math.log(count) / 2, tf.math.log(count / total) / 2], axis=1)
        exists = tf.cast(entries.take(entries.mask), tf.float32)
        return _Matches(entries.rows, entries.take(words), key % len(PATTERNS), evidence * exists[:, None])

    def _word_features(self, matches: _Matches, logits: tf.Tensor, left_out: tf.Tensor | None) -> tf.Tensor:
        """g, [E, 3]."""
        log_probs = tf.nn.log_softmax(tf.stop_gradient(logits))
        log_prob = tf.gather_nd(log_probs, tf.stack([matches.blank, matches.word], axis=1))
        frequency = tf.gather(self.word_counts, matches.word)
        if left_out is not None:
            frequency -= tf.cast(matches.word == tf.gather(left_out, matches.blank), tf.float32)
        log_frequency = tf.math.log1p(tf.nn.relu(frequency))
        return tf.stack([tf.ones_like(log_prob), log_prob / 4 + 1, log_frequency / 4 - 1], axis=1)

    def _look_up(self, neighbours: tf.Tensor, left_out: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Words and their counts [N, patterns, words a key], and each key's total [N, patterns]; 0 where none."""
        ids = tf.cast(neighbours, tf.int64)[:, None]
        keys = counting.FIRST_KEYS + tf.reduce_sum(ids * counting.PLACE_VALUES, axis=2)
        keys = tf.where(tf.reduce_any((ids < 0) & (counting.PLACE_VALUES > 0), axis=2), tf.constant(-1, tf.int64), keys)
        stored = tf.convert_to_tensor(self.keys)
        first = tf.reshape(tf.searchsorted(stored, tf.reshape(keys, [-1])), [-1, len(PATTERNS), 1])
        index = first + tf.range(WORDS_A_KEY)
        in_table = index < stored.shape[0]
        index = tf.where(in_table, index, 0)
        found = in_table & (tf.gather(stored, index) == keys[..., None])
        words = tf.cast(tf.gather(self.words, index), tf.int32)
        counts = tf.where(found, tf.gather(self.counts, index), 0.0)
        totals = tf.where(found[..., 0], tf.gather(self.totals, index[..., 0]), 0.0)
        if left_out is not None:
            counts = _at_least(counts - tf.cast(words == left_out[:, None, None], tf.float32), self.least[0])
            totals = _at_least(totals - 1, self.least[0])
        return words, counts, totals


def _pooled_by_word(matches: _Matches, logits: tf.Tensor, compute: Compute) -> tf.Tensor:
    """e, [E, patterns * 3]. Of the matches for one word in one blank, the last gets it and the others get zeros."""
    size = dimension(matches.word, 0)
    cell = matches.blank * logits.shape[1] + matches.word
    cells = tf.size(logits)
    if compute.packed:  # Few cells have a match, and numbering only those is quicker.
        cell = tf.unique(cell).idx
        cells = size
    last = tf.gather(tf.math.unsorted_segment_max(tf.range(size), cell, cells), cell)
    pooled = tf.math.unsorted_segment_sum(
        matches.evidence, last * len(PATTERNS) + matches.pattern, size * len(PATTERNS)
    )
    return tf.reshape(pooled, [size, len(PATTERNS) * 3])


def _total_features(totals: tf.Tensor) -> tf.Tensor:
    """f, [N, patterns * 2], from the totals [N, patterns]."""
    features = tf.stack([tf.sign(totals), tf.math.log1p(totals) / 4], axis=2)
    return tf.reshape(features, [-1, len(PATTERNS) * 2])


def _at_least(counts: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
    """Zeroes the counts that would have been too small to be stored."""
    return tf.where(counts >= least, counts, 0.0)
