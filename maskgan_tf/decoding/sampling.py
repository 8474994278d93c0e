"""Random choices for the search.

Each choice takes its random numbers from a hash of the seed, the text, the number of the draw and the place in the
text. So a draw does not depend on what else is in the batch.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.models import softmax

NEVER = float("-inf")  # The score of what cannot be.
_RANDOM_BITS = 23


class Sampler(NamedTuple):
    temperature: tf.Tensor
    top_k: tf.Tensor  # 0 keeps every token
    top_p: tf.Tensor
    seed: tf.Tensor  # int32
    first_draw: tf.Tensor  # int32 [B], the number of each text's first draw; equal texts differ by it alone

    def keys(self, texts: tf.Tensor) -> tf.Tensor:
        """int64 [B]: add k to get the key of a text's kth draw."""
        return fork(tf.bitcast(tf.fingerprint(texts), tf.int64), self.seed) + tf.cast(self.first_draw, tf.int64)


class Draws(NamedTuple):
    """How to draw W fills of each of M windows."""

    sampler: Sampler
    keys: tf.Tensor  # int64 [M, W]


def fork(keys: tf.Tensor, number: tf.Tensor | int) -> tf.Tensor:
    """Keys, int64, that are unrelated for different numbers. The arguments broadcast."""
    sums = keys + tf.cast(number, tf.int64)
    return tf.reshape(tf.bitcast(tf.fingerprint(tf.reshape(sums, [-1, 1])), tf.int64), tf.shape(sums))


def uniforms(keys: tf.Tensor) -> tf.Tensor:
    """[..., 2]: two numbers between 0 and 1 from each key that `fork` gave."""
    steps = 1 << _RANDOM_BITS
    # Not by a bitcast, which TensorFlow's optimizer may merge with that of `fork` into one that fails.
    halves = tf.stack([keys, tf.bitwise.right_shift(keys, 32)], axis=-1)
    return (tf.cast(halves % steps, tf.float32) + 0.5) / steps


def gumbel(keys: tf.Tensor) -> tf.Tensor:
    """Noise that makes the largest of some log-weights a draw in proportion to the weights."""
    return -tf.math.log(-tf.math.log(uniforms(keys)[..., 0]))


def draw(logits: tf.Tensor, sampler: Sampler, keys: tf.Tensor) -> tf.Tensor:
    """int32 [N] from logits [N, V], with keys [N]."""
    logits = (logits - tf.reduce_max(logits, axis=1, keepdims=True)) / sampler.temperature

    def truncated() -> tf.Tensor:
        size = tf.shape(logits)[1]
        ranked = tf.math.top_k(logits, tf.where(sampler.top_k > 0, tf.minimum(sampler.top_k, size), size)).values
        kept = tf.cumsum(tf.nn.softmax(ranked), axis=1, exclusive=True) < sampler.top_p
        floor = tf.reduce_min(tf.where(kept, ranked, 0.0), axis=1, keepdims=True)
        return tf.where(logits >= floor, logits, NEVER)

    kept = tf.cond((sampler.top_k > 0) | (sampler.top_p < 1), truncated, lambda: logits)
    return softmax.draw(tf.ensure_shape(kept, logits.shape), uniforms(keys))
