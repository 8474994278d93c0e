"""The critic: a head on the discriminator that predicts the return, blind to the token it is for."""

import math

import tensorflow as tf

from maskgan_tf.networks import ops
from maskgan_tf.networks.discriminator import Discriminator, Linear, Verdict
from maskgan_tf.networks.trunks import Seq2SeqTrunk


class Critic(ops.Part):
    """Predicts the mean reward of the blanks to come, and multiplies it by how many there are."""

    def __init__(self, name: str, discriminator: Discriminator) -> None:
        super().__init__(name, discriminator.engine)
        self.head = Linear(f"{name}.head", self.engine, discriminator.embedding.size)

    def values(self, verdict: Verdict, tokens: tf.Tensor, horizon: tf.Tensor, dropout: ops.Dropout) -> tf.Tensor:
        """float [B, T]. Gradients stop at the head.

        Args:
            verdict: the discriminator's pass over `tokens` [B, T].
            horizon: [B, T], the discounted number of blanks from each position on.
        """
        per_blank = self.head.score(tf.stop_gradient(verdict.before)) / self.head.kernel.shape[0] ** 0.5 + math.log(0.5)
        return verdict.wanted.put(per_blank) * horizon


class BlindCritic(Critic):
    """Runs the discriminator's decoder again from zero, with no context and no knowledge of the mask."""

    def __init__(self, name: str, discriminator: Discriminator) -> None:
        super().__init__(name, discriminator)
        assert isinstance(discriminator.trunk, Seq2SeqTrunk)
        self.embedding, self.lstm = discriminator.embedding, discriminator.trunk.network.decoder

    def values(self, verdict: Verdict, tokens: tf.Tensor, horizon: tf.Tensor, dropout: ops.Dropout) -> tf.Tensor:
        rows, wanted = ops.dimension(tokens, 0), verdict.wanted
        x = tf.pad(self.embedding.read(tokens[:, :-1]), [[0, 0], [1, 0], [0, 0]])
        outputs, _ = self.lstm.read(x, ops.count_through_last(wanted.mask), None, self.lstm.draw_masks(dropout, rows))
        features = ops.dropped(wanted.take(outputs), dropout.mask(rows, self.lstm.size), wanted.rows)
        return wanted.put(self.head.score(tf.stop_gradient(features)))
