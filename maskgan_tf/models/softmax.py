"""Reading from and drawing from distributions over the vocabulary."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.models.compute import dimension

_NEVER = -1e9


def log_prob_of(logits: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """log softmax(logits [N, V]) at ids [N]. One exponential serves the value and the gradient."""
    places = tf.stack([tf.range(dimension(ids, 0)), ids], axis=1)

    @tf.custom_gradient
    def log_prob(logits: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        probs = tf.nn.softmax(logits)
        # Measured from the likeliest word, whose probability cannot underflow.
        value = tf.gather_nd(logits, places) - tf.reduce_max(logits, 1) + tf.math.log(tf.reduce_max(probs, 1))
        return value, lambda grad: tf.tensor_scatter_nd_add(probs * -grad[:, None], places, grad)

    return log_prob(logits)


class Shortlist(NamedTuple):
    """The W words of a sampled softmax, whose weighted sum is unbiased for the whole vocabulary's."""

    ids: tf.Tensor  # int32 [W]
    log_weights: tf.Tensor  # [W]
    places: tf.Tensor  # int32 [V], where each word stands among the ids, or -1

    def log_prob(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """[N]: the estimated log-probability of the targets [N], from logits [N, 1 + W] that have theirs first."""
        logits = tf.nn.bias_add(logits, tf.pad(self.log_weights, [[1, 0]]))
        place = tf.gather(self.places, targets)
        # A target that is on the list too must not count twice.
        twins = tf.stack([tf.range(dimension(targets, 0)), place + 1], axis=1)
        logits = tf.tensor_scatter_nd_add(logits, twins, tf.where(place >= 0, _NEVER, 0.0))
        return log_prob_of(logits, tf.zeros_like(targets))


def shortlist(vocab_size: int, samples: tf.Tensor, uniform: tf.Tensor) -> Shortlist:
    """The first `samples` ids, which are the commonest words, and about as many others, by Zipf's law."""
    ids = tf.range(vocab_size)
    ranks = tf.cast(ids + 1, tf.float64)
    count = tf.cast(samples, tf.float64)
    scale = count / tf.math.log(tf.maximum(vocab_size / count, 2))
    chances = tf.where(ids < samples, tf.ones_like(ranks), tf.minimum(scale / ranks, 1))
    # Systematic sampling: a word is listed where the running sum of the chances passes a whole number.
    passed = tf.floor(tf.cumsum(chances) + tf.cast(uniform, tf.float64))
    listed = passed > tf.pad(passed[:-1], [[1, 0]])
    places = tf.where(listed, tf.cumsum(tf.cast(listed, tf.int32), exclusive=True), -1)
    return Shortlist(ids[listed], -tf.math.log(tf.cast(chances[listed], tf.float32)), places)


def shortlisted(logits: tf.Tensor, targets: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """[N, V] to [N, 1 + W]: the logit of each row's target [N], and then those of the ids [W]."""
    return tf.concat([tf.gather(logits, targets[:, None], batch_dims=1), tf.gather(logits, ids, axis=1)], axis=1)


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
