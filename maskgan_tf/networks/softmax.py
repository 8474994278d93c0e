"""Reading from and drawing from distributions over the vocabulary."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.networks import ops


def log_prob_of(logits: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """log softmax(logits [N, V]) at ids [N]. One exponential serves the value and the gradient."""
    places = tf.stack([tf.range(ops.dimension(ids, 0)), ids], axis=1)

    @tf.custom_gradient
    def log_prob(logits: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        probs = tf.nn.softmax(logits)
        # Measured from the likeliest word, whose probability cannot underflow.
        value = tf.gather_nd(logits, places) - tf.reduce_max(logits, 1) + tf.math.log(tf.reduce_max(probs, 1))
        return value, lambda grad: tf.tensor_scatter_nd_add(probs * -grad[:, None], places, grad)

    return log_prob(logits)


class Shortlist(NamedTuple):
    """The words of a sampled softmax, whose weighted sum is unbiased for the whole vocabulary's."""

    ids: tf.Tensor
    log_weights: tf.Tensor
    places: tf.Tensor  # int32 [V], where each listed word stands among the ids


def shortlist(targets: tf.Tensor, vocab_size: int, samples: tf.Tensor, uniform: tf.Tensor) -> Shortlist:
    """The first `samples` ids (the commonest words), the targets, and as many others, evenly spaced."""
    ids = tf.range(vocab_size)
    stride = tf.maximum(vocab_size // samples - 1, 1)
    exact = (ids < samples) | (tf.math.bincount(targets, minlength=vocab_size) > 0)
    listed = exact | (ids % stride == tf.cast(uniform * tf.cast(stride, tf.float32), tf.int32))
    log_weights = tf.where(exact, 0.0, tf.math.log(tf.cast(stride, tf.float32)))
    places = tf.cumsum(tf.cast(listed, tf.int32), exclusive=True)
    return Shortlist(ids[listed], log_weights[listed], places)


def draw(logits: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Draws int32 [N] from logits [N, V] with the uniform numbers [N, 2].

    The first number picks a block of about sqrt(V) words and the second a word in it, which spares a
    cumulative sum over the whole vocabulary.
    """
    size = logits.shape[1]
    block = math.isqrt(size - 1) + 1
    blocks = -(-size // block)
    probs = tf.reshape(tf.pad(tf.nn.softmax(logits), [[0, 0], [0, blocks * block - size]]), [-1, blocks, block])
    outer = _inverse_cdf(tf.reduce_sum(probs, axis=2), uniform[:, :1])
    inner = _inverse_cdf(tf.gather(probs, outer, batch_dims=1), uniform[:, 1:])
    return tf.minimum(outer * block + inner, size - 1)


def _inverse_cdf(weights: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    cdf = tf.cumsum(weights, axis=1)
    total = cdf[:, -1:]
    # The second test keeps rounding from running past the last entry that has any weight.
    return tf.reduce_sum(tf.cast((cdf <= uniform * total) & (cdf < total), tf.int32), axis=1)
