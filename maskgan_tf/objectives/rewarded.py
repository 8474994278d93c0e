"""The adversarial game with one more reward, which a user's function gives to each finished text."""

import math

import numpy as np
import tensorflow as tf

from maskgan_tf.config import GanConfig
from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding import rollout
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.compute import Size, dimension
from maskgan_tf.models.family import Family
from maskgan_tf.models.interface import Context, Decoder, Generator, State, Verdict
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, Noise
from maskgan_tf.models.positions import Positions, count_through_last, for_each_fill
from maskgan_tf.objectives.adversarial import Adversarial, Feedback
from maskgan_tf.objectives.rewards import Reward, Rewards
from maskgan_tf.text.vocabulary import Vocabulary

_UNDECIDED = math.log(0.5)  # The reward of a discriminator that cannot tell, and a new critic's guess.
_NEVER = -1e4  # Added to a logit. It is finite, so that a KL divergence stays so.


class Rewarded(Adversarial):
    """The function must judge what a user would get, so the generator writes no marker that decoding forbids."""

    def __init__(self, family: Family, settings: GanConfig, anchor: Generator | None = None) -> None:
        super().__init__(family, settings, anchor)
        self._writer = Writer(family.generator, family.vocabulary)

    def sample(
        self, batch: Batch, context: Context, noise: Noise, copies: int = 1, temperature: tf.Tensor | None = None
    ) -> Rollout:
        return rollout.sample(self._writer, context, batch, noise, self.end, temperature, copies)

    def policy_logits(self, generator: Generator, batch: Batch, context: Context, fake: Rollout) -> tf.Tensor:
        may_end = for_each_fill(_may_end(batch), dimension(fake.tokens, 1))
        logits = super().policy_logits(generator, batch, context, fake)
        return self._writer.restricted(logits, Positions(fake.chosen, generator.compute).take(may_end))

    def values(self, batch: Batch, verdict: Verdict, dropout: Dropout = NO_DROPOUT) -> tf.Tensor:
        """The text's outcome is most of a return. It is near 0, however many blanks are to come."""
        values = self.family.critic(verdict, tf.ones_like(verdict.logits), dropout=dropout)
        return tf.where(verdict.where, values - _UNDECIDED, 0.0)

    def feedback(
        self, batch: Batch, context: Context, fake: Rollout, noise: Noise, reward: Reward | None = None
    ) -> Feedback:
        """The discriminator's rewards count from `_UNDECIDED`. As they are all negative, a short text would win."""
        feedback = super().feedback(batch, context, fake, noise, reward)
        weight = self.settings.dis_reward_weight
        sampled, each_word = feedback.rewards
        weighted = Rewards(weight * (sampled - _UNDECIDED), None if each_word is None else weight * each_word)
        return feedback._replace(rewards=weighted)


def _may_end(batch: Batch) -> tf.Tensor:
    """bool [B, T]: after the last given token, and not before the first token."""
    first_place = tf.maximum(count_through_last(batch.given), 1)
    return ~tf.sequence_mask(first_place, dimension(batch.given, 1))


class Writer(Generator):
    """A generator whose decoder writes no unknown word and no label, and ends a text only where it may."""

    def __init__(self, generator: Generator, vocabulary: Vocabulary) -> None:
        super().__init__(generator.compute, generator.vocab_size)
        self._generator = generator
        ids = np.arange(generator.vocab_size)
        is_special = np.isin(ids, vocabulary.special_ids())
        is_end = ids == vocabulary.end
        # A row for where a text may not end, and one for where it may.
        self._biases = np.float32(_NEVER) * np.stack([is_special, is_special & ~is_end])

    def restricted(self, logits: tf.Tensor, may_end: tf.Tensor) -> tf.Tensor:
        """Takes logits [N, V] and bool [N]."""
        return logits + tf.gather(self._biases, tf.cast(may_end, tf.int32))

    def decoder(self, context: Context, batch: Batch, blanks: tf.Tensor, copies: Size) -> Decoder:
        return WriterDecoder(self, self._generator.decoder(context, batch, blanks, copies), _may_end(batch))


class WriterDecoder(Decoder):
    def __init__(self, writer: Writer, decoder: Decoder, may_end: tf.Tensor) -> None:
        self.path = decoder.path
        self._writer = writer
        self._decoder = decoder
        self._may_end = decoder.path.cut(may_end)  # [B, S]

    def start(self) -> State:
        return self._decoder.start()

    def logits(self, state: State, step: tf.Tensor, live: Positions) -> tf.Tensor:
        may_end = tf.gather(tf.gather(self._may_end, step, axis=1), live.rows)
        return self._writer.restricted(self._decoder.logits(state, step, live), may_end)

    def advance(self, state: State, step: tf.Tensor, tokens: tf.Tensor) -> State:
        return self._decoder.advance(state, step, tokens)
