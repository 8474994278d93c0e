"""The word embedding, which also serves as the softmax's matrix."""

import tensorflow as tf

from maskgan_tf.networks import ops


class Embedding(ops.Part):
    def __init__(self, name: str, engine: ops.Engine, vocab_size: int, size: int, scale: float) -> None:
        """`scale` multiplies what the LSTMs read, since rows that suit a softmax are too small for them."""
        super().__init__(name, engine)
        self.size, self.vocab_size, self.scale = size, vocab_size, scale
        self.table = self.weight("table", (vocab_size, size), ops.normal(0.05))

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make TensorFlow copy it at every later dense read.
        return tf.gather(tf.convert_to_tensor(self.table), ids)

    def read(self, ids: tf.Tensor) -> tf.Tensor:
        return self.rows(ids) if self.scale == 1 else self.rows(ids) * self.scale
