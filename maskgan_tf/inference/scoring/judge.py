"""The discriminator's opinion of filled tokens, for reranking. Graph code."""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.inference.scoring.hiding import score_each
from maskgan_tf.models.interface import Discriminator
from maskgan_tf.text.vocabulary import Vocabulary


def discriminator_logits(
    discriminator: Discriminator,
    vocabulary: Vocabulary,
    length: int,
    tokens: tf.Tensor,
    groups: tf.Tensor,
    labels: tf.Tensor,
) -> tf.Tensor:
    """[B, L]: the logit that each judged token is real. The last arguments are those of `score_each`."""

    def logit(batch: Batch, is_judged: tf.Tensor) -> tf.Tensor:
        verdict = discriminator(batch, batch.targets[:, None], batch.missing[:, None])
        return tf.reduce_sum(tf.where(is_judged, verdict.logits[:, 0], 0.0), axis=1)

    return score_each(logit, vocabulary, length, tokens, groups, labels)
