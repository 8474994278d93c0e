"""Picking positions out of a batch, so that work is done only where it counts."""

import functools
import operator
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.models.compute import Compute, Size, dimension, dimensions


def count_through_last(mask: tf.Tensor) -> tf.Tensor:
    """bool [..., T] to int32 [...]: one more than the index of the last True, or 0."""
    numbered = tf.cast(mask, tf.int32) * tf.range(1, dimension(mask, -1) + 1)
    return tf.maximum(tf.reduce_max(numbered, axis=-1), 0)


def after_last(mask: tf.Tensor) -> tf.Tensor:
    """bool [B, T]: the positions after the last True of each row."""
    return tf.range(dimension(mask, 1)) >= count_through_last(mask)[:, None]


def for_each_fill(x: tf.Tensor, num_samples: Size) -> tf.Tensor:
    """[B, T] to [B, K, T]."""
    return tf.broadcast_to(x[:, None], [dimension(x, 0), num_samples, dimension(x, 1)])


class Positions:
    """The True places of a mask [B, ..., T], as a flat list of N, in reading order.

    Unless `compute` is packed, the list has every place, and `put` zeroes the False ones.
    """

    def __init__(self, mask: tf.Tensor, compute: Compute) -> None:
        self.mask = mask
        self._compute = compute
        self._shape = dimensions(mask)
        self._places_a_text = functools.reduce(operator.mul, self._shape[1:])
        self._size = self._shape[0] * self._places_a_text
        if compute.packed:
            self._indices = tf.cast(tf.where(tf.reshape(mask, [-1])), tf.int32)  # [N, 1]
            self.flat = self._indices[:, 0]
        else:
            self.flat = tf.range(self._size)

    @property
    def rows(self) -> tf.Tensor:
        """[N]: each place's index along the first axis."""
        return self.flat // self._places_a_text

    @property
    def columns(self) -> tf.Tensor:
        """[N]: each place's index along the last axis."""
        return self.flat % self._shape[-1]

    def take(self, x: tf.Tensor) -> tf.Tensor:
        """[B, ..., T, *rest] to [N, *rest]."""
        flat = tf.reshape(x, [self._size, *dimensions(x)[len(self._shape) :]])
        return self._compute.take(flat, self.flat) if self._compute.packed else flat

    def put(self, values: tf.Tensor) -> tf.Tensor:
        """[N, *rest] to [B, ..., T, *rest], with zeros elsewhere."""
        rest = dimensions(values)[1:]
        if self._compute.packed:
            spread = tf.scatter_nd(self._indices, values, [self._size, *rest])
            return tf.reshape(spread, [*self._shape, *rest])
        mask = tf.reshape(self.mask, [*self._shape, *[1] * len(rest)])
        return tf.where(mask, tf.reshape(values, [*self._shape, *rest]), tf.zeros([], values.dtype))


class Path(NamedTuple):
    """The positions of each text that a left-to-right pass visits, moved to the steps 0, 1, ... S - 1.

    For the mask `. x . x x .`, `through` visits the positions 1, 2, 3, 4 and `only` visits 1, 3, 4.
    """

    at: tf.Tensor  # int32 [B, S], the position of each step
    inside: tf.Tensor  # bool [B, S], False once a text's path has ended
    step_of: tf.Tensor  # int32 [B, T], the step of each visited position

    @classmethod
    def through(cls, mask: tf.Tensor, compute: Compute) -> "Path":
        """Every position from the first True of mask [B, T] to the last."""
        width = dimension(mask, 1)
        stop = count_through_last(mask)
        if compute.packed:
            first = tf.minimum(tf.reduce_min(tf.where(mask, tf.range(width), width), axis=1), stop)
            steps = tf.maximum(tf.reduce_max(stop - first), 1)
        else:
            first = tf.zeros_like(stop)
            steps = width
        at = first[:, None] + tf.range(steps)
        step_of = tf.clip_by_value(tf.range(width) - first[:, None], 0, steps - 1)
        return cls(tf.minimum(at, width - 1), at < stop[:, None], step_of)

    @classmethod
    def only(cls, mask: tf.Tensor, compute: Compute) -> "Path":
        """The True positions of mask [B, T] alone."""
        width = dimension(mask, 1)
        numbered = tf.cumsum(tf.cast(mask, tf.int32), axis=1)
        counts = numbered[:, -1]
        steps = tf.maximum(tf.reduce_max(counts), 1) if compute.packed else width
        inside = tf.range(steps) < counts[:, None]
        at = tf.searchsorted(numbered, tf.cumsum(tf.ones_like(inside, tf.int32), axis=1))
        return cls(tf.minimum(at, width - 1), inside, tf.maximum(numbered - 1, 0))

    @property
    def steps(self) -> Size:
        return dimension(self.at, 1)

    def cut(self, x: tf.Tensor, axis: int = 1) -> tf.Tensor:
        """The values along the path: T on that axis becomes S."""
        return tf.gather(x, self.at, axis=axis, batch_dims=1)

    def spread(self, x: tf.Tensor) -> tf.Tensor:
        """[B, K, S] to [B, K, T]. Only the values at visited positions mean anything."""
        return tf.gather(x, self.step_of, axis=2, batch_dims=1)
