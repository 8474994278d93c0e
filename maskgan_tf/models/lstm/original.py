"""The LSTM family with the defects of the TF1 original, so that its checkpoints compute what they did there."""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import dimensions
from maskgan_tf.models.interface import Critic, Discriminator, DiscriminatorOutput
from maskgan_tf.models.lstm.discriminator import Seq2SeqTrunk, Trunk
from maskgan_tf.models.lstm.family import LstmFamily
from maskgan_tf.models.lstm.seq2seq import Embedding, Encoder, OneWayEncoder, Seq2Seq
from maskgan_tf.models.lstm.stack import LstmState
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Positions, count_through_last
from maskgan_tf.models.settings import LstmSettings, OriginalSettings


class LaggingEncoder(OneWayEncoder):
    """Reads the window one token earlier, so it never sees the last."""

    def encode(self, batch: Batch, state: LstmState, dropout: Dropout) -> tuple[tf.Tensor, LstmState]:
        given = tf.pad(batch.given[:, :-1], [[0, 0], [1, 0]], constant_values=True)
        return super().encode(batch._replace(targets=batch.inputs, given=given), state, dropout)


class OriginalSeq2Seq(Seq2Seq):
    def make_encoder(self, settings: LstmSettings, embedding: Embedding, layers: int) -> Encoder:
        assert isinstance(settings, OriginalSettings)
        if settings.architecture == "paper" and settings.encoder_reads == "inputs":
            return LaggingEncoder(embedding, layers, settings.recurrent_dropout)
        return super().make_encoder(settings, embedding, layers)


class OriginalTrunk(Seq2SeqTrunk, OriginalSeq2Seq):
    """The discriminator has the same encoder as the generator."""


class ContextFreeCritic(Critic):
    """Runs the discriminator's decoder again from zero, with no context and no knowledge of the mask."""

    def __init__(self, trunk: Seq2SeqTrunk) -> None:
        super().__init__(trunk.compute, trunk.size)
        self.trunk = trunk

    def call(self, dis_output: DiscriminatorOutput, horizon: tf.Tensor, dropout: Dropout = NO_DROPOUT) -> tf.Tensor:
        lstm = self.trunk.decoder
        texts, num_samples, width = dimensions(dis_output.tokens)
        rows = texts * num_samples
        tokens = tf.reshape(dis_output.tokens, [rows, width])
        judged = Positions(tf.reshape(dis_output.where, [rows, width]), self.compute)
        x = tf.pad(self.trunk.embedding.read(tokens[:, :-1]), [[0, 0], [1, 0], [0, 0]])
        outputs, _ = lstm.read(x, count_through_last(judged.mask), None, lstm.draw_masks(dropout, rows))
        features = dropped(judged.take(outputs), dropout.mask(rows, lstm.size), judged.rows)
        return tf.reshape(judged.put(self.head(tf.stop_gradient(features))), [texts, num_samples, width])


class OriginalFamily(LstmFamily):
    settings_class = OriginalSettings
    settings: OriginalSettings

    def _adds_label(self) -> bool:
        return bool(self.vocabulary.labels) and self.settings.label_every_step

    def make_seq2seq(self, embedding: Embedding, encoder_embedding: Embedding) -> Seq2Seq:
        layers = self.settings.num_layers
        return OriginalSeq2Seq(self.settings, layers, embedding, encoder_embedding, self._adds_label())

    def make_trunk(self, layers: int, embedding: Embedding) -> Trunk:
        if self.settings.discriminator == "seq2seq":
            return OriginalTrunk(self.settings, layers, embedding, self._adds_label())
        return super().make_trunk(layers, embedding)

    def make_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        discriminator, critic = super().make_discriminator_and_critic()
        if not self.settings.critic_context and isinstance(discriminator.trunk, Seq2SeqTrunk):
            critic = ContextFreeCritic(discriminator.trunk)
        return discriminator, critic
