"""How a model computes: the type of its matrix products, and whether shapes may depend on the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import tensorflow as tf

Size: TypeAlias = int | tf.Tensor


def dimension(x: tf.Tensor, axis: int) -> Size:
    """A size: a Python number where it is known, which XLA needs, and a tensor elsewhere."""
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def dimensions(x: tf.Tensor) -> list[Size]:
    return [dimension(x, axis) for axis in range(len(x.shape))]


@dataclass(frozen=True)
class Compute:
    """Choices that change the speed of a model and, but for rounding, not its results.

    Attributes:
        dtype: of the operands of matrix products. Weights, states and losses are always float32.
        packed: skip padding and other dead positions. That makes shapes depend on the data, which
            XLA cannot compile; without it every position is computed and the dead ones are zeroed.
        trains: False leaves out what only gradients need, which makes tracing quicker.
    """

    dtype: str = "float32"
    packed: bool = True
    trains: bool = True

    def operand(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(x), self.dtype)

    def product(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        """a [N, K] times b [K, M], left in `dtype`."""
        return tf.matmul(self.operand(a), self.operand(b))

    def matmul(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        """The `product`, as float32."""
        return tf.cast(self.product(a, b), tf.float32)

    def matmul_rows(self, a: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        """a [N, K] times each row of table [M, K], without transposing the large table.

        Only oneDNN, which bfloat16 needs anyway, is quick with a large operand that is flagged as transposed.
        """
        if self.dtype == "bfloat16":
            return tf.cast(tf.matmul(self.operand(a), self.operand(table), transpose_b=True), tf.float32)
        if not self.trains:
            return tf.transpose(tf.matmul(table, a, transpose_b=True))
        return tf.transpose(self.matmul(table, tf.transpose(a)))

    def take(self, x: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """`tf.gather` along the first axis, with an ordinary dense gradient."""
        if not self.trains or not x.dtype.is_floating:
            return tf.gather(x, rows)

        @tf.custom_gradient
        def gather(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            count = dimension(values, 0)
            return tf.gather(values, rows), lambda grad: tf.math.unsorted_segment_sum(grad, rows, count)

        return gather(x)

    def repeat(self, x: tf.Tensor, num_samples: Size) -> tf.Tensor:
        """[B, ...] to [B * copies, ...], with each row's copies side by side."""
        if isinstance(num_samples, int) and num_samples == 1:
            return x
        return self.take(x, tf.range(dimension(x, 0) * num_samples) // num_samples)
