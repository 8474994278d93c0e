"""Ways to join the decoder's output with the encoder's, computed only at the chosen positions.

All K fills of a text read the one `memory` [B, T, H] that the encoder made of it.
"""

import numpy as np
import tensorflow as tf

from maskgan_tf.models.compute import Compute, dimension, dimensions
from maskgan_tf.models.layers import Layer, constant, glorot
from maskgan_tf.models.positions import Positions


class Readout(Layer):
    """No attention: the encoder reaches the decoder only through its first state."""

    def __init__(self, compute: Compute, size: int) -> None:
        super().__init__(compute)

    def feed(self, x: tf.Tensor, memory: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        """The decoder's input, from embedded tokens x [B, K, S, H] at the positions `at` [B, S], or at all."""
        return x

    def features(
        self, outputs: tf.Tensor, memory: tf.Tensor, encoder_length: tf.Tensor, chosen: Positions, at: tf.Tensor
    ) -> tf.Tensor:
        """[N, H] for a head to read.

        Args:
            outputs: [N, H], the decoder's.
            extent: [B], how many positions of the memory exist.
            chosen, at: the places of the N outputs, and their positions [N] in the window.
        """
        return outputs


class Luong(Readout):
    """Attention with the unscaled score (e Wk) . q, and the result [q; context] Wc."""

    def __init__(self, compute: Compute, size: int) -> None:
        super().__init__(compute, size)
        self.keys = self.weight((size, size), glorot)
        # Starts by passing q through, so that adding attention to a trained model changes nothing.
        self.mix = self.weight((2 * size, size), lambda rng, shape: np.eye(2 * size, size))

    def _scores(self, queries: tf.Tensor, memory: tf.Tensor, chosen: Positions) -> tf.Tensor:
        """[B, Q, T], where Q runs over all of a text's places in `chosen`."""
        # (e Wk) . q = e . (q Wk'), which projects the blanks alone and not every position.
        projected = _by_text(chosen.put(self.compute.matmul_rows(queries, self.keys)))
        return tf.matmul(projected, memory, transpose_b=True)

    def features(
        self, outputs: tf.Tensor, memory: tf.Tensor, encoder_length: tf.Tensor, chosen: Positions, at: tf.Tensor
    ) -> tf.Tensor:
        exists = tf.sequence_mask(encoder_length, dimension(memory, 1))[:, None]
        weights = tf.nn.softmax(tf.where(exists, self._scores(outputs, memory, chosen), -1e9))
        attended = tf.reshape(tf.matmul(weights, memory), [*dimensions(chosen.mask), memory.shape[2]])
        return self.compute.matmul(tf.concat([outputs, chosen.take(attended)], axis=1), self.mix)


class Bahdanau(Luong):
    """The same with the score v . tanh(e Wk + q Wq)."""

    def __init__(self, compute: Compute, size: int) -> None:
        super().__init__(compute, size)
        self.query = self.weight((size, size), glorot)
        self.score = self.weight((size,), glorot)

    def _scores(self, queries: tf.Tensor, memory: tf.Tensor, chosen: Positions) -> tf.Tensor:
        keys = self.compute.matmul(tf.reshape(memory, [-1, memory.shape[2]]), self.keys)
        keys = self.compute.take(tf.reshape(keys, tf.shape(memory)), chosen.rows)  # [N, T, H]
        joined = tf.tanh(keys + self.compute.matmul(queries, self.query)[:, None])
        return _by_text(chosen.put(tf.reduce_sum(joined * self.score, axis=2)))


class Aligned(Readout):
    """The encoder's output at t goes into decoder step t, and with that step's output into a small MLP."""

    def __init__(self, compute: Compute, size: int) -> None:
        super().__init__(compute, size)
        self.gate = self.weight((size,), constant(0.5))
        self.inner = self.weight((2 * size, 2 * size), glorot)
        self.inner_bias = self.weight((2 * size,))
        self.outer = self.weight((size, size), glorot)
        self.gain = self.weight((size,), constant(1.0))

    def _look_up(self, memory: tf.Tensor, rows: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
        return self.compute.take(tf.reshape(memory, [-1, memory.shape[2]]), rows * dimension(memory, 1) + at)

    def feed(self, x: tf.Tensor, memory: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        if at is not None:
            memory = self._look_up(memory, tf.range(dimension(memory, 0))[:, None], at)
        return x + tf.expand_dims(memory * self.gate, 1)

    def features(
        self, outputs: tf.Tensor, memory: tf.Tensor, encoder_length: tf.Tensor, chosen: Positions, at: tf.Tensor
    ) -> tf.Tensor:
        ahead = self._look_up(memory, chosen.rows, at)
        inner = self.compute.matmul(tf.concat([outputs, ahead], axis=1), self.inner)
        value, gate = tf.split(tf.nn.bias_add(inner, self.inner_bias), 2, axis=1)
        joined = outputs + ahead + self.compute.matmul(value * tf.nn.relu(gate), self.outer)
        mean_square = tf.reduce_mean(tf.square(joined), axis=1, keepdims=True)
        return joined * tf.math.rsqrt(mean_square + 1e-5) * self.gain


def _by_text(x: tf.Tensor) -> tf.Tensor:
    """[B, ..., D] to [B, Q, D]."""
    return tf.reshape(x, [dimension(x, 0), -1, dimension(x, -1)])


ATTENTIONS: dict[str, type[Readout]] = {"none": Readout, "luong": Luong, "bahdanau": Bahdanau}
