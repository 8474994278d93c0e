"""What REINFORCE subtracts from a return.

To leave the gradient unbiased, a row's value at t must ignore that row's samples from t on.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf import losses
from maskgan_tf.networks import ops


class Evidence(NamedTuple):
    """Tensors are [copies * B, T]: that many fills of each text, block after block."""

    rewards: tf.Tensor
    returns: tf.Tensor
    blanks: tf.Tensor  # float, 1 where the mask asks for a token; known before any sampling
    critic: tf.Tensor | None
    average_reward: tf.Tensor  # scalar, a moving average over earlier steps
    discount: float
    copies: int


def _critic(evidence: Evidence) -> tf.Tensor:
    return evidence.critic


def _ema(evidence: Evidence) -> tf.Tensor:
    return losses.discounted_returns(evidence.blanks * evidence.average_reward, evidence.discount)


def _dis_batch(evidence: Evidence) -> tf.Tensor:
    """Each half of the batch expects, at each position, the mean reward of the other half."""
    rows = ops.dimension(evidence.rewards, 0)
    half = tf.cast(tf.range(rows) < rows // 2, tf.int32)
    totals, counts = (tf.math.unsorted_segment_sum(x, half, 2) for x in (evidence.rewards, evidence.blanks))
    overall = tf.math.divide_no_nan(tf.reduce_sum(totals, 1, keepdims=True), tf.reduce_sum(counts, 1, keepdims=True))
    means = tf.where(counts > 0, tf.math.divide_no_nan(totals, counts), overall)
    return losses.discounted_returns(evidence.blanks * tf.gather(means, 1 - half), evidence.discount)


def _leave_one_out(evidence: Evidence) -> tf.Tensor:
    """The mean return of the other fills of the same text."""
    total = tf.add_n(tf.split(evidence.returns, evidence.copies))
    return (ops.tile(total, evidence.copies) - evidence.returns) / (evidence.copies - 1)


BASELINES: dict[str, Callable[[Evidence], tf.Tensor]] = {
    "critic": _critic,
    "ema": _ema,
    "dis_batch": _dis_batch,
    "leave_one_out": _leave_one_out,
    "none": lambda evidence: tf.zeros_like(evidence.returns),
}
