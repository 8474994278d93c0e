"""Ways to join the decoder's output with the encoder's, computed only where a result is wanted.

Each maps `outputs` [B, S, H], which stand at the positions `at` [B, S] of the window, and the
encoder's `memory` [B, T, H], of which `extent` [B] positions exist, to features [N, H] at `wanted`.
"""

import numpy as np
import tensorflow as tf

from maskgan_tf.networks import ops
from maskgan_tf.networks.ops import Engine, Positions


class Readout(ops.Part):
    """No attention: the encoder reaches the decoder only through its first state."""

    def __init__(self, name: str, engine: Engine, size: int) -> None:
        super().__init__(name, engine)

    def feed(self, x: tf.Tensor, memory: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        """The decoder's input, from the embedded tokens x [B, S, H]. `at` None is the whole window."""
        return x

    def features(
        self, outputs: tf.Tensor, memory: tf.Tensor, extent: tf.Tensor, at: tf.Tensor | None, wanted: Positions
    ) -> tf.Tensor:
        return wanted.take(outputs)


class Luong(Readout):
    """Attention with the unscaled score (e Wk) . q, and the result [q; context] Wc."""

    def __init__(self, name: str, engine: Engine, size: int) -> None:
        super().__init__(name, engine, size)
        self.keys = self.weight("keys", (size, size), ops.glorot)
        # Starts by passing q through, so that adding attention to a trained model changes nothing.
        self.mix = self.weight("mix", (2 * size, size), lambda rng, shape: np.eye(2 * size, size))

    def _scores(self, queries: tf.Tensor, memory: tf.Tensor, wanted: Positions) -> tf.Tensor:
        # (e Wk) . q = e . (q Wk'), which projects the blanks alone and not every position.
        projected = wanted.put(self.engine.matmul_rows(queries, self.keys))
        return tf.matmul(projected, memory, transpose_b=True)

    def features(
        self, outputs: tf.Tensor, memory: tf.Tensor, extent: tf.Tensor, at: tf.Tensor | None, wanted: Positions
    ) -> tf.Tensor:
        queries = wanted.take(outputs)
        exists = tf.sequence_mask(extent, ops.dimension(memory, 1))[:, None]
        weights = tf.nn.softmax(tf.where(exists, self._scores(queries, memory, wanted), -1e9))
        context = wanted.take(tf.matmul(weights, memory))
        return self.engine.matmul(tf.concat([queries, context], axis=1), self.mix)


class Bahdanau(Luong):
    """The same with the score v . tanh(e Wk + q Wq)."""

    def __init__(self, name: str, engine: Engine, size: int) -> None:
        super().__init__(name, engine, size)
        self.query = self.weight("query", (size, size), ops.glorot)
        self.score = self.weight("score", (size,), ops.glorot)

    def _scores(self, queries: tf.Tensor, memory: tf.Tensor, wanted: Positions) -> tf.Tensor:
        keys = self.engine.matmul(tf.reshape(memory, [-1, memory.shape[2]]), self.keys)
        keys = self.engine.take(tf.reshape(keys, tf.shape(memory)), wanted.rows)
        joined = tf.tanh(keys + self.engine.matmul(queries, self.query)[:, None])
        return wanted.put(tf.reduce_sum(joined * self.score, axis=2))


class Aligned(Readout):
    """The encoder's output at t goes into decoder step t, and with that step's output into a small MLP."""

    def __init__(self, name: str, engine: Engine, size: int) -> None:
        super().__init__(name, engine, size)
        self.gate = self.weight("gate", (size,), ops.constant(0.5))
        self.inner = self.weight("inner", (2 * size, 2 * size), ops.glorot)
        self.inner_bias = self.weight("inner_bias", (2 * size,))
        self.outer = self.weight("outer", (size, size), ops.glorot)
        self.gain = self.weight("gain", (size,), ops.constant(1.0))

    def _at(self, memory: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        if at is None:
            return memory
        starts = tf.range(ops.dimension(memory, 0))[:, None] * ops.dimension(memory, 1)
        return self.engine.take(tf.reshape(memory, [-1, memory.shape[2]]), starts + at)

    def feed(self, x: tf.Tensor, memory: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        return x + self._at(memory, at) * self.gate

    def features(
        self, outputs: tf.Tensor, memory: tf.Tensor, extent: tf.Tensor, at: tf.Tensor | None, wanted: Positions
    ) -> tf.Tensor:
        behind, ahead = wanted.take(outputs), wanted.take(self._at(memory, at))
        inner = tf.nn.bias_add(self.engine.matmul(tf.concat([behind, ahead], axis=1), self.inner), self.inner_bias)
        value, gate = tf.split(inner, 2, axis=1)
        joined = behind + ahead + self.engine.matmul(value * tf.nn.relu(gate), self.outer)
        return joined * tf.math.rsqrt(tf.reduce_mean(tf.square(joined), 1, keepdims=True) + 1e-5) * self.gain


ATTENTIONS: dict[str, type[Readout]] = {"none": Readout, "luong": Luong, "bahdanau": Bahdanau}
