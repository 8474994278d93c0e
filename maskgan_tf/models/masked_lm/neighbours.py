"""What the corpus alone teaches: counts of neighbouring words, which correct the Transformer's logits.

In a few minutes a Transformer sees each word of a corpus hidden less than once. Counting sees them all.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Compute, dimension, dimensions
from maskgan_tf.models.layers import Part, normal
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.models.masked_lm.counting import OFFSETS, PATTERNS, WORDS_A_KEY
from maskgan_tf.models.masked_lm.layout import is_spelling
from maskgan_tf.models.positions import Path, Positions
from maskgan_tf.text.vocabulary import Vocabulary

_HIDDEN_UNITS = 32


class Around(NamedTuple):
    """Where the neighbours of each position of B windows are."""

    opener: tf.Tensor  # int32 [B], the word before the window, or -1
    columns: tf.Tensor  # int32 [B, T, offsets], in the window with its opener put first; -1 where none can be seen

    @classmethod
    def of(cls, batch: Batch, vocabulary: Vocabulary, compute: Compute) -> "Around":
        """Spelling pieces are passed over. To the left everything can be seen, once filled; to the right, the given."""
        opener = batch.inputs[:, 0]
        opener = tf.where(is_spelling(opener, vocabulary), -1, opener)
        opener = tf.where(opener >= vocabulary.outputs, vocabulary.end, opener)  # A label opens a record.
        given = tf.pad(batch.given, [[0, 0], [1, 0]], constant_values=True)
        is_word = tf.pad(
            ~(batch.given & is_spelling(batch.targets, vocabulary)), [[0, 0], [1, 0]], constant_values=True
        )
        words = Path.only(is_word, compute)
        steps = words.step_of[:, 1:, None] + tf.constant(OFFSETS)
        inside = (steps >= 0) & (steps <= words.step_of[:, -1:, None])
        columns = tf.gather(words.at, tf.where(inside, steps, 0), batch_dims=1)
        is_seen = inside & ((tf.constant(OFFSETS) < 0) | tf.gather(given, columns, batch_dims=1))
        return cls(opener, tf.where(is_seen, columns, -1))

    def words(self, tokens: tf.Tensor, fills: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
        """int32 [N, offsets]: the neighbours, or -1, of the positions `at` [N] in the `fills` [N] of tokens [B, K, T].

        `fills` numbers all B * K of them.
        """
        _, copies, width = dimensions(tokens)
        texts = fills // copies
        columns = tf.gather_nd(self.columns, tf.stack([texts, at], axis=1))
        in_window = tf.gather(tf.reshape(tokens, [-1]), fills[:, None] * width + tf.maximum(columns - 1, 0))
        found = tf.where(columns == 0, tf.gather(self.opener, texts)[:, None], in_window)
        return tf.where(columns < 0, -1, found)


class Neighbours(Part):
    """The counts, and a small network that learns how far to trust each pattern."""

    def __init__(self, compute: Compute, size: int, vocab_size: int) -> None:
        super().__init__(compute)
        self.keys = self._table(size, "int64")
        self.words = self._table(size, "int64")
        self.counts = self._table(size, "float32")
        self.totals = self._table(size, "float32")
        self.word_counts = self._table(vocab_size, "float32")
        self.least = self._table(1, "float32")

        patterns = len(PATTERNS)
        self.overall = self.weight((3,))  # of the Transformer's logit, of being in the corpus, and of a word's count
        self.direct = self.weight((patterns, 3))
        self.from_entries = self.weight((patterns * 3, _HIDDEN_UNITS), normal(0.3))
        self.from_totals = self.weight((patterns * 2, _HIDDEN_UNITS), normal(0.1))
        self.from_word = self.weight((3, _HIDDEN_UNITS), normal(0.3))
        self.output_weights = self.weight((_HIDDEN_UNITS,))

    def _table(self, size: int, dtype: str) -> tf.Variable:
        return self.add_weight(shape=(size,), dtype=dtype, initializer="zeros", trainable=False)

    def learn(self, counts: counting.Counts) -> None:
        for name, column in counts.fitted(self.keys.shape[0])._asdict().items():
            table = getattr(self, name)
            table.assign(np.reshape(column, table.shape).astype(table.dtype))

    def apply(self, logits: tf.Tensor, neighbours: tf.Tensor, left_out: tf.Tensor | None = None) -> tf.Tensor:
        """The corrected logits [N, V] of blanks with these neighbours [N, offsets].

        `left_out` [N] is the true word, when the text is one that was counted. Its own occurrence is then taken
        off the counts, or training would learn to trust them far more than new text deserves.
        """
        logits = self._with_frequencies(logits, left_out)
        words, counts, totals = self._look_up(neighbours, left_out)
        entries = Positions(counts > 0, self.compute)  # [N, patterns, words a key], to E entries
        blank = entries.rows
        word = entries.take(words)
        pattern = entries.flat // WORDS_A_KEY % len(PATTERNS)
        count = tf.maximum(entries.take(counts), 1.0)
        total = tf.maximum(tf.gather(tf.reshape(totals, [-1]), entries.flat // WORDS_A_KEY), 1.0)
        exists = tf.cast(entries.take(entries.mask), tf.float32)
        evidence = exists[:, None] * tf.stack(
            [tf.ones_like(count), tf.math.log(count) / 2, tf.math.log(count / total) / 2], 1
        )

        # Several patterns may speak for one word. Their evidence is pooled in the last entry that does.
        cell = blank * logits.shape[1] + word
        number = tf.range(dimension(cell, 0))
        pool = tf.gather(tf.math.unsorted_segment_max(number, cell, tf.size(logits)), cell)
        pooled = tf.math.unsorted_segment_sum(evidence, pool * len(PATTERNS) + pattern, tf.size(cell) * len(PATTERNS))
        pooled = tf.reshape(pooled, [dimension(cell, 0), len(PATTERNS) * 3])  # [E, patterns * 3]

        of_totals = tf.reshape(tf.stack([tf.sign(totals), tf.math.log1p(totals) / 4], 2), [-1, len(PATTERNS) * 2])
        log_prob = tf.gather(tf.reshape(tf.nn.log_softmax(tf.stop_gradient(logits)), [-1]), cell)
        frequency = tf.gather(self.word_counts, word)
        if left_out is not None:
            frequency -= tf.cast(word == tf.gather(left_out, blank), tf.float32)
        of_word = tf.stack([tf.ones_like(count), log_prob / 4 + 1, tf.math.log1p(tf.nn.relu(frequency)) / 4 - 1], 1)
        hidden = tf.matmul(pooled, self.from_entries) + tf.matmul(of_word, self.from_word)
        hidden += self.compute.take(tf.matmul(of_totals, self.from_totals), blank)
        gains = tf.reduce_sum(tf.nn.relu(hidden) * self.output_weights, axis=1)
        gains += tf.reduce_sum(pooled * tf.reshape(self.direct, [-1]), axis=1)
        gains = tf.where(tf.reduce_any(pooled != 0, axis=1), gains, 0.0)
        return tf.tensor_scatter_nd_add(logits, tf.stack([blank, word], axis=1), gains)

    def _common(self, counts: tf.Tensor) -> tf.Tensor:
        return tf.where(counts >= self.least[0], counts, 0.0)

    def _with_frequencies(self, logits: tf.Tensor, left_out: tf.Tensor | None) -> tf.Tensor:
        sharpness, of_presence, of_count = tf.unstack(tf.convert_to_tensor(self.overall))

        def gain(counts: tf.Tensor) -> tf.Tensor:
            return 3 * of_presence * tf.sign(counts) + of_count * tf.math.log1p(counts)

        logits = tf.nn.bias_add(logits * (1 + 0.3 * sharpness), gain(tf.convert_to_tensor(self.word_counts)))
        if left_out is None:
            return logits
        own = tf.gather(self.word_counts, left_out)
        places = tf.stack([tf.range(dimension(left_out, 0)), left_out], axis=1)
        return tf.tensor_scatter_nd_add(logits, places, gain(self._common(own - 1)) - gain(own))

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
            counts = self._common(counts - tf.cast(words == left_out[:, None, None], tf.float32))
            totals = self._common(totals - 1)
        return words, counts, totals
