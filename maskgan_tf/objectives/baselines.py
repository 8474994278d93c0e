"""What REINFORCE subtracts from a return.

To leave the gradient unbiased, a fill's value at t must ignore that fill's samples from t on.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.models.compute import dimension, dimensions
from maskgan_tf.objectives import losses


class Evidence(NamedTuple):
    """Tensors are [B, K, T]: K fills of each text."""

    rewards: tf.Tensor
    returns: tf.Tensor
    blanks: tf.Tensor  # float, 1 where the mask asks for a token; known before any sampling
    chosen: tf.Tensor  # bool, the blanks that come before the end of their fill
    critic: tf.Tensor  # its values, which are computed only for a baseline that reads them
    average_reward: tf.Tensor  # scalar, a moving average over earlier steps
    discount: float


def _critic(evidence: Evidence) -> tf.Tensor:
    return evidence.critic


def _corrected_critic(evidence: Evidence) -> tf.Tensor:
    """The critic's value, plus its mean error on the other fills of the same text."""
    counts = tf.cast(evidence.chosen, tf.float32)
    errors = counts * (evidence.returns - evidence.critic)
    return evidence.critic + tf.math.divide_no_nan(_of_other_fills(errors), _of_other_fills(counts))


def _of_other_fills(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(x, axis=1, keepdims=True) - x


def _ema(evidence: Evidence) -> tf.Tensor:
    return losses.discounted_returns(evidence.blanks * evidence.average_reward, evidence.discount)


def _dis_batch(evidence: Evidence) -> tf.Tensor:
    """Each half of the fills expects, at each position, the mean reward of the other half."""
    texts, copies, _ = dimensions(evidence.rewards)
    number = tf.reshape(tf.range(texts * copies), [texts, copies])
    half = tf.cast(number < texts * copies // 2, tf.int32)
    totals = tf.math.unsorted_segment_sum(evidence.rewards, half, 2)  # [2, T]
    counts = tf.math.unsorted_segment_sum(evidence.blanks, half, 2)
    overall = tf.math.divide_no_nan(tf.reduce_sum(totals, 1, keepdims=True), tf.reduce_sum(counts, 1, keepdims=True))
    means = tf.where(counts > 0, tf.math.divide_no_nan(totals, counts), overall)
    return losses.discounted_returns(evidence.blanks * tf.gather(means, 1 - half), evidence.discount)


def _leave_one_out(evidence: Evidence) -> tf.Tensor:
    """The mean return of the other fills of the same text."""
    others = tf.cast(dimension(evidence.returns, 1) - 1, tf.float32)
    return _of_other_fills(evidence.returns) / others


def _none(evidence: Evidence) -> tf.Tensor:
    return tf.zeros_like(evidence.returns)


BASELINES: dict[str, Callable[[Evidence], tf.Tensor]] = {
    "critic": _critic,
    "corrected_critic": _corrected_critic,
    "ema": _ema,
    "dis_batch": _dis_batch,
    "leave_one_out": _leave_one_out,
    "none": _none,
}
