"""From a query's output to the logits of whole words."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from maskgan_tf.models.compute import dimension
from maskgan_tf.models.layers import Part
from maskgan_tf.models.masked_lm.blocks import Dense, Embedding, LayerNorm, gelu
from maskgan_tf.models.masked_lm.settings import Sizes
from maskgan_tf.models.positions import to_round_length
from maskgan_tf.text import pretrained
from maskgan_tf.text.vocabulary import Vocabulary


def new_word_ids(vocabulary: Vocabulary) -> np.ndarray:
    """What the published model never predicts: words of several pieces, the unknown word and the end of a text."""
    is_new = pretrained.word_pieces(vocabulary)[:, 1] >= 0
    is_new[[vocabulary.end, vocabulary.unknown]] = True
    return np.flatnonzero(is_new)


class WordHead(Part):
    """The published head, which scores pieces. A word's logit is the mean of its pieces', plus what it has learnt.

    Each of `new_word_ids` also learns an output vector of its own.
    """

    def __init__(self, sizes: Sizes, vocabulary: Vocabulary, embedding: Embedding) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.transform = Dense(self.compute, sizes.width, sizes.width)
        self.norm = LayerNorm(self.compute, sizes)
        self.piece_bias = self.weight((sizes.pieces,))
        self.piece_bias.trainable = False
        self.word_bias = self.weight((vocabulary.outputs,))

        pieces = pretrained.word_pieces(vocabulary)
        counts = (pieces >= 0).sum(axis=1)
        new_words = new_word_ids(vocabulary)
        self.new_words = self.weight((len(new_words), sizes.width))
        # A word's logit is a weighted sum of terms: each of its pieces, and its own vector if it has one.
        words, columns = np.nonzero(pieces >= 0)
        self._pieces = tf.constant(pieces[words, columns])
        self._shares = tf.constant(1 / counts[words, None], tf.float32)
        self._words = tf.constant(np.concatenate([words, new_words]), tf.int32)

    def _score_pieces(self, x: tf.Tensor) -> tf.Tensor:
        """[H, N] to [pieces, N]. The gradient does not transpose the large table."""
        table = self.compute.operand(self.embedding.table)

        def with_gradient(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            return self.compute.matmul(table, x), lambda dy: tf.transpose(self.compute.matmul(tf.transpose(dy), table))

        return tf.custom_gradient(with_gradient)(x) if self.compute.trains else with_gradient(x)[0]

    def apply(self, features: tf.Tensor) -> tf.Tensor:
        """[N, H] to [N, V]. Words run down the rows until the end, so that whole rows are gathered."""
        compute = self.compute
        transformed = self.transform.apply(to_round_length(features, compute))
        x = tf.transpose(self.norm.apply(gelu(transformed, compute)))  # [H, N]
        by_piece = self._score_pieces(x) + tf.expand_dims(self.piece_bias, 1)
        terms = tf.concat([compute.take(by_piece, self._pieces) * self._shares, compute.matmul(self.new_words, x)], 0)
        by_word = tf.math.unsorted_segment_sum(terms, self._words, self.word_bias.shape[0])
        logits = tf.nn.bias_add(tf.transpose(by_word), self.word_bias)
        return logits[: dimension(features, 0)] if compute.prefers_few_shapes else logits
