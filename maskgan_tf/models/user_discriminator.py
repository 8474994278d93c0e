"""`--discriminator=FILE.py:NAME`: the user's own Keras layer, as a discriminator."""

import keras
import tensorflow as tf

from maskgan_tf import user_code
from maskgan_tf.data.batching import Batch
from maskgan_tf.errors import UserError
from maskgan_tf.models.compute import Compute, dimension
from maskgan_tf.models.interface import Discriminator, DiscriminatorOutput
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions

_CONTRACT = (
    "It must take the vocabulary's size, and return a Keras layer that maps tokens [N, T] and is_filled [N, T] to a "
    "logit for each token, [N, T]."
)


class UserDiscriminator(Discriminator):
    """The layer shows no features, so the critic can learn only the mean reward."""

    def __init__(self, compute: Compute, named: str, vocab_size: int) -> None:
        super().__init__(compute)
        self._named = named
        with user_code.blamed(named):
            self.layer = user_code.provided(named, "discriminator")(vocab_size)
            example = (tf.zeros([2, 3], tf.int32), tf.ones([2, 3], tf.bool))
            if not isinstance(self.layer, keras.Layer) or getattr(self.layer(*example), "shape", None) != (2, 3):
                raise UserError(f"{named} is no discriminator. {_CONTRACT}")
        self.built = True

    def call(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> DiscriminatorOutput:
        rows = [-1, dimension(tokens, 2)]
        shown = tf.where(batch.given[:, None] | where, tokens, 0)  # Padding would tell real texts from filled ones.
        with user_code.blamed(self._named):
            logits = self.layer(tf.reshape(shown, rows), tf.reshape(where, rows))
        logits = tf.where(where, tf.reshape(logits, tf.shape(tokens)), 0.0)
        before = tf.zeros_like(Positions(where, self.compute).flat, tf.float32)[:, None]
        return DiscriminatorOutput(tokens, where, logits, before)
