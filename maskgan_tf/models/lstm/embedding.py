"""The word embedding, which also serves as the softmax's matrix."""

import tensorflow as tf

from maskgan_tf.models.compute import Compute
from maskgan_tf.models.layers import Part, normal


class Embedding(Part):
    def __init__(self, compute: Compute, vocab_size: int, size: int, scale: float) -> None:
        """`scale` multiplies what the LSTMs read, since rows that suit a softmax are too small for them."""
        super().__init__(compute)
        self.vocab_size = vocab_size
        self.size = size
        self.scale = scale
        self.table = self.weight((vocab_size, size), normal(0.05))

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make TensorFlow copy it at every later dense read.
        return tf.gather(tf.convert_to_tensor(self.table), ids)

    def read(self, ids: tf.Tensor) -> tf.Tensor:
        """[...] to [..., H], as an LSTM's input."""
        return self.rows(ids) if self.scale == 1 else self.rows(ids) * self.scale

    def another(self, size: int) -> "Embedding":
        """A separate embedding of the same words."""
        return Embedding(self.compute, self.vocab_size, size, self.scale)
