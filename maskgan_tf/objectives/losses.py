"""Returns, advantages and every loss. Most are pure functions of tensors [..., T].

Each loss is summed over time. The caller divides by the blanks of the global batch.
"""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models import softmax
from maskgan_tf.models.interface import Generator, State
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions


def _summed(per_token: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    per_token.shape.assert_is_compatible_with(where.shape)  # Broadcasting here would hide a mistake.
    return tf.reduce_sum(tf.where(where, per_token, 0.0), axis=-1)


def negative_log_likelihood(log_probs: tf.Tensor, missing: tf.Tensor) -> tf.Tensor:
    """Negative log-likelihood of the true tokens at the blanks."""
    return _summed(-log_probs, missing)


def logistic_loss(logits: tf.Tensor, where: tf.Tensor, real: bool) -> tf.Tensor:
    """The discriminator's loss on tokens that are all real, or all filled in."""
    return _summed(tf.nn.softplus(-logits if real else logits), where)


def log_realness(logits: tf.Tensor) -> tf.Tensor:
    """log D, of any shape, with a floor that keeps a sure discriminator's reward finite."""
    return tf.math.log(tf.sigmoid(logits) + 1e-7)


def discounted_returns(rewards: tf.Tensor, discount: float) -> tf.Tensor:
    """R_t = sum over s >= t of discount^(s - t) r_s. Given positions count in the exponent."""
    at = tf.range(tf.shape(rewards)[-1], dtype=tf.float32)
    delay = at[:, None] - at  # [s, t]
    weights = tf.where(delay > 0, discount ** tf.maximum(delay, 1.0), tf.cast(delay == 0, tf.float32))
    return tf.ensure_shape(tf.matmul(rewards, weights), rewards.shape)


def advantages(returns: tf.Tensor, baselines: tf.Tensor, chosen: tf.Tensor, limit: float) -> tf.Tensor:
    """Return minus baseline, clipped to the limit; zero where the generator did not choose."""
    return tf.where(chosen, tf.clip_by_value(returns - baselines, -limit, limit), 0.0)


def critic_loss(values: tf.Tensor, returns: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """Squared error of the critic. The returns are held constant."""
    return _summed(tf.square(values - tf.stop_gradient(returns)), chosen)


def reinforce_loss(log_probs: tf.Tensor, advantages: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """Surrogate loss whose gradient is minus the REINFORCE estimate (Williams, 1992). Advantages are held constant."""
    return _summed(-log_probs * tf.stop_gradient(advantages), chosen)


def expectation(log_probs: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """[N]: the mean of values [N, V] under the distributions log_probs [N, V]. Gradients flow to both."""
    return tf.reduce_sum(tf.exp(log_probs) * values, axis=1)


def likelihood_loss(
    generator: Generator,
    batch: Batch,
    dropout: Dropout = NO_DROPOUT,
    carry: State = (),
    words: softmax.Shortlist | None = None,
) -> tuple[tf.Tensor, State]:
    """The summed negative log-likelihood of the true tokens at the blanks, and the carry for the next window.

    With `words`, the softmax is estimated from that part of the vocabulary.
    """
    blanks = Positions(batch.missing, generator.compute)
    targets = blanks.take(batch.targets)
    logits, carry = generator.read_window(batch, dropout, carry, words.ids if words else None)
    log_probs = blanks.put(words.log_prob(logits, targets) if words else softmax.log_prob_of(logits, targets))
    return tf.reduce_sum(negative_log_likelihood(log_probs, batch.missing)), carry
