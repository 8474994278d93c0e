"""What all layers share: named weights, matrix products, picking positions, and randomness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Initializer = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


@dataclass(frozen=True)
class Engine:
    """How to compute; never what.

    Attributes:
        dtype: of the operands of matrix products. Weights, states and losses are always float32.
        packed: skip padding and other dead positions. That makes shapes depend on the data, which
            XLA cannot compile; without it every position is computed and the dead ones are zeroed.
        trains: False leaves out what only gradients need, which makes tracing quicker.
    """

    dtype: str = "float32"
    packed: bool = True
    trains: bool = True

    def operand(self, x: Any) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(x), self.dtype)

    def product(self, a: Any, b: Any) -> tf.Tensor:
        """a [N, K] times b [K, M], left in `dtype`."""
        return tf.matmul(self.operand(a), self.operand(b))

    def matmul(self, a: Any, b: Any) -> tf.Tensor:
        """The `product`, as float32."""
        return tf.cast(self.product(a, b), tf.float32)

    def take(self, x: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """`tf.gather` along the first axis, with an ordinary dense gradient."""
        if not self.trains:
            return tf.gather(x, rows)

        @tf.custom_gradient
        def gather(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            count = dimension(values, 0)
            return tf.gather(values, rows), lambda grad: tf.math.unsorted_segment_sum(grad, rows, count)

        return gather(x)

    def matmul_rows(self, a: Any, table: Any) -> tf.Tensor:
        """a [N, K] times each row of table [M, K], without transposing the large table."""
        return tf.transpose(self.matmul(table, tf.transpose(a)))


class Part(keras.layers.Layer):
    """A Keras layer whose weights have stable, unique names, under which a run stores them."""

    def __init__(self, name: str, engine: Engine) -> None:
        super().__init__(name=name, dtype="float32")
        self.engine = engine
        self.built = True

    def weight(self, name: str, shape: Sequence[int], initial: Initializer | None = None) -> Any:
        """Adds a weight of zeros; `MaskGAN.initialize` draws its first value from `initial`."""
        variable = self.add_weight(name=f"{self.name}.{name}", shape=tuple(shape), initializer="zeros")
        variable.initial = initial
        return variable


def glorot(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    limit = np.sqrt(6 / (np.prod(shape[:-1]) + shape[-1]))
    return rng.uniform(-limit, limit, shape)


def normal(deviation: float) -> Initializer:
    return lambda rng, shape: rng.normal(0, deviation, shape)


def constant(value: Any) -> Initializer:
    return lambda rng, shape: np.broadcast_to(value, shape)


def dimension(x: tf.Tensor, axis: int) -> Any:
    """A size: a Python number where it is known, which XLA needs, and a tensor elsewhere."""
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def tile(x: Any, copies: int) -> Any:
    """Every tensor of a nested structure repeated along its first axis, block after block."""
    if copies == 1:
        return x
    return tf.nest.map_structure(lambda t: None if t is None else tf.concat([t] * copies, 0), x)


def count_through_last(mask: tf.Tensor) -> tf.Tensor:
    """int32 [B]: one more than the index of each row's last True, or 0."""
    numbered = tf.cast(mask, tf.int32) * tf.range(1, dimension(mask, 1) + 1)
    return tf.maximum(tf.reduce_max(numbered, axis=1), 0)


class Positions:
    """The True places of a mask [B, T], as a flat list of N, in reading order."""

    def __init__(self, mask: tf.Tensor, engine: Engine) -> None:
        self.mask, self._packed, self._engine = mask, engine.packed, engine
        self._shape = (dimension(mask, 0), dimension(mask, 1))
        self._size = self._shape[0] * self._shape[1]
        self._flat = (
            tf.cast(tf.where(tf.reshape(mask, [-1]))[:, 0], tf.int32) if engine.packed else tf.range(self._size)
        )
        self.rows = self._flat // self._shape[1]

    def take(self, x: tf.Tensor) -> tf.Tensor:
        """[B, T, ...] to [N, ...]."""
        flat = tf.reshape(x, [self._size, *x.shape[2:]])
        if not self._packed:
            return flat
        return self._engine.take(flat, self._flat) if x.dtype.is_floating else tf.gather(flat, self._flat)

    def put(self, values: tf.Tensor) -> tf.Tensor:
        """[N, ...] to [B, T, ...], with zeros elsewhere."""
        rest = [dimension(values, axis) for axis in range(1, values.shape.rank)]
        if self._packed:
            spread = tf.scatter_nd(self._flat[:, None], values, [self._size, *rest])
            return tf.reshape(spread, [*self._shape, *rest])
        mask = tf.reshape(self.mask, [*self._shape, *[1] * len(rest)])
        return tf.where(mask, tf.reshape(values, [*self._shape, *rest]), tf.zeros([], values.dtype))


class Noise:
    """Stateless random numbers for one step.

    Each draw is made for the global batch, of which a replica keeps its own rows. So replicas differ
    from each other, and together they match a single device exactly.
    """

    def __init__(self, seed: tf.Tensor, replica: Any = 0, replicas: int = 1) -> None:
        """`seed` is int64 [2]."""
        self._seed, self._replica, self._replicas = seed, replica, replicas
        self._draws = 0

    def _next_seed(self) -> tf.Tensor:
        self._draws += 1
        return self._seed + tf.constant([self._draws * 1_000_003, 0], tf.int64)

    def uniform(self, rows: Any, *rest: Any) -> tf.Tensor:
        drawn = tf.random.stateless_uniform([rows, self._replicas, *rest], self._next_seed(), alg="philox")
        return tf.gather(drawn, self._replica, axis=1)

    def fork(self, index: tf.Tensor) -> "Noise":
        """Fresh numbers for each turn of a compiled loop."""
        offset = tf.stack([tf.constant(0, tf.int64), tf.cast(index + 1, tf.int64) * 2**32])
        return Noise(self._next_seed() + offset, self._replica, self._replicas)


@dataclass(frozen=True)
class Dropout:
    """Variational dropout: a mask for each row, the same at every time step."""

    noise: Noise | None = None
    keep: float = 1.0
    recurrent: bool = False

    def mask(self, rows: Any, width: int) -> tf.Tensor | None:
        if self.noise is None or self.keep == 1:
            return None
        return tf.cast(self.noise.uniform(rows, width) < self.keep, tf.float32) / self.keep


NO_DROPOUT = Dropout()


def dropped(x: tf.Tensor, mask: tf.Tensor | None, rows: tf.Tensor | None = None) -> tf.Tensor:
    """x [B, H], [B, T, H], or [N, H] with the row of each, times a mask [B, H]."""
    if mask is None:
        return x
    if rows is not None:
        return x * tf.gather(mask, rows)
    return x * (mask if x.shape.rank == 2 else mask[:, None])
