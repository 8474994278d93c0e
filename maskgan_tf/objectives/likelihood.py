"""What `lm` and `mle` minimise."""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models import softmax
from maskgan_tf.models.interface import Generator, State
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions
from maskgan_tf.objectives import losses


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
    return tf.reduce_sum(losses.likelihood_loss(log_probs, batch.missing)), carry
