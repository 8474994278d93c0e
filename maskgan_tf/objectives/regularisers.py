"""Penalties on the generator's distribution at each blank, which the gradient reaches with no sampling.

Each maps the generator's log-probabilities [N, V], and the starting model's, to a penalty [N].
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.objectives import losses


class Regulariser(NamedTuple):
    penalty: Callable[[tf.Tensor, tf.Tensor | None], tf.Tensor]
    needs_anchor: bool  # Whether it reads the starting model, which is then kept in memory.


def negative_entropy(log_probs: tf.Tensor, anchor_log_probs: tf.Tensor | None) -> tf.Tensor:
    return losses.expectation(log_probs, log_probs)


def kl_divergence(log_probs: tf.Tensor, anchor_log_probs: tf.Tensor | None) -> tf.Tensor:
    return losses.expectation(log_probs, log_probs - anchor_log_probs)


# By the setting that holds the weight.
REGULARISERS = {
    "entropy_weight": Regulariser(negative_entropy, needs_anchor=False),
    "kl_weight": Regulariser(kl_divergence, needs_anchor=True),
}
