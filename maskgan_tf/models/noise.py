"""Randomness that follows from a seed alone, so that a resumed run repeats it."""

from dataclasses import dataclass

import tensorflow as tf

from maskgan_tf.models.compute import Size


class Noise:
    """Stateless random numbers for one step.

    Each draw is made for the global batch, of which a replica keeps its own rows. So replicas differ
    from each other, and together they match a single device exactly.
    """

    def __init__(self, seed: tf.Tensor, replica: Size = 0, replicas: int = 1) -> None:
        """`seed` is int64 [2]."""
        self._seed = seed
        self._replica = replica
        self._replicas = replicas
        self._draws = 0

    def _next_seed(self) -> tf.Tensor:
        self._draws += 1
        return self._seed + tf.constant([self._draws * 1_000_003, 0], tf.int64)

    def uniform(self, rows: Size, *rest: Size) -> tf.Tensor:
        drawn = tf.random.stateless_uniform([rows, self._replicas, *rest], self._next_seed(), alg="philox")
        return tf.gather(drawn, self._replica, axis=1)

    def fork(self, index: tf.Tensor) -> "Noise":
        """Fresh numbers for each turn of a compiled loop."""
        offset = tf.stack([tf.constant(0, tf.int64), tf.cast(index + 1, tf.int64) * 2**32])
        return Noise(self._next_seed() + offset, self._replica, self._replicas)


@dataclass(frozen=True)
class Dropout:
    """Variational dropout: a mask for each text, the same at every position. It has `noise` only in training."""

    noise: Noise | None = None
    keep: float = 1.0

    def mask(self, rows: Size, width: int) -> tf.Tensor | None:
        """[rows, width], or None where nothing is dropped."""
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
