"""The MaskGAN objective (Fedus, Goodfellow and Dai, 2018), for one replica's batch.

The generator draws a token x_t at each blank t, and the discriminator gives it the reward r_t = log D(x_t). With the
return R_t = sum over s >= t of discount^(s - t) r_s, and the critic's estimate b_t of that return, the generator
follows the REINFORCE gradient: sum over t of (R_t - b_t) grad log G(x_t).

Losses and statistics are sums. The step divides them by the blanks of the global batch.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.config import GanConfig
from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding import rollout
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models import softmax
from maskgan_tf.models.compute import dimension
from maskgan_tf.models.family import Family
from maskgan_tf.models.interface import CHANCE_REWARD, Context, DiscriminatorOutput, Generator
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, Noise
from maskgan_tf.models.positions import Positions, for_each_fill
from maskgan_tf.objectives import losses, rewards
from maskgan_tf.objectives.baselines import BASELINES, Evidence
from maskgan_tf.objectives.rewards import Episode, Reward, Rewards
from maskgan_tf.objectives.user_reward import RestrictedGenerator, where_text_may_end

Sums = dict[str, tf.Tensor]


class Feedback(NamedTuple):
    """What the other networks say of some fills. No gradient flows through it."""

    dis_output: DiscriminatorOutput
    rewards: Rewards
    values: tf.Tensor  # [B, K, T], the critic's
    anchor_log_probs: tf.Tensor | None  # [N, V], the starting model's
    outcomes: tf.Tensor | None = None  # [B, K], the user's reward for each text, which each of its blanks earns in full


class Signal(NamedTuple):
    """What the generator learns from, each [B, K, T]."""

    logits: tf.Tensor
    rewards: tf.Tensor
    returns: tf.Tensor
    baselines: tf.Tensor
    advantages: tf.Tensor


class Verdicts(NamedTuple):
    """What the discriminator decides on: each token, [B, T], or each whole text, [B, 1]."""

    logits: tf.Tensor
    where: tf.Tensor


def _total(x: tf.Tensor | int, where: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(where, tf.cast(x, tf.float32), 0.0))


class Adversarial:
    """The losses of the generator, the discriminator and the critic.

    Args:
        anchor: a frozen copy of the generator as the stage began, for `kl_weight`.
        has_user_reward: each finished text also earns a reward from a user's function. That function must see what a
            user would get, so the generator then writes no marker.
    """

    def __init__(
        self, family: Family, settings: GanConfig, anchor: Generator | None = None, has_user_reward: bool = False
    ) -> None:
        self.family = family
        self.settings = settings
        self.anchor = anchor
        self.has_user_reward = has_user_reward
        self.reward = rewards.reward_named(settings.reward)
        self.discount = 0.0 if self.reward.is_return else settings.rl_discount_rate
        self.chance_reward = 0.0 if family.discriminator.judges_whole_texts else CHANCE_REWARD
        self.end = family.vocabulary.record_end
        self._restricted = RestrictedGenerator(family.generator, family.vocabulary) if has_user_reward else None

    def encode(self, batch: Batch, noise: Noise) -> Context:
        return self.family.generator.encode(batch, Dropout(noise, self.settings.gan_keep_prob))

    def sample(
        self, batch: Batch, context: Context, noise: Noise, num_samples: int = 1, temperature: tf.Tensor | None = None
    ) -> Rollout:
        generator = self.family.generator if self._restricted is None else self._restricted
        return rollout.sample(generator, context, batch, noise, self.end, temperature, num_samples)

    def horizon(self, batch: Batch) -> tf.Tensor:
        """[B, 1, T]: the discounted number of blanks from each position on, and at least 1."""
        blanks = rollout.fillable(batch) if self.family.discriminator.judges_whole_texts else batch.missing
        blanks = tf.cast(blanks[:, None], tf.float32)
        return tf.maximum(losses.discounted_returns(blanks, self.discount), 1.0)

    def values(self, batch: Batch, dis_output: DiscriminatorOutput, dropout: Dropout = NO_DROPOUT) -> tf.Tensor:
        """[B, K, T]: the return that the critic expects of each blank."""
        if not self.has_user_reward:
            horizon = self.horizon(batch)
            values = self.family.critic(dis_output, horizon, dropout=dropout)
            return values + tf.where(dis_output.where, (self.chance_reward - CHANCE_REWARD) * horizon, 0.0)
        # The user's reward is most of a return. It is near 0, however many blanks are to come.
        values = self.family.critic(dis_output, tf.ones_like(dis_output.logits), dropout=dropout)
        return tf.where(dis_output.where, values - CHANCE_REWARD, 0.0)

    def policy_logits(self, generator: Generator, batch: Batch, context: Context, fake: Rollout) -> tf.Tensor:
        """[N, V]: the logits that `sample` would draw from with this generator, at the chosen positions."""
        logits = generator(context, fake.tokens, fake.chosen)
        if self._restricted is None:
            return logits
        may_end = for_each_fill(where_text_may_end(batch), dimension(fake.tokens, 1))
        return self._restricted.restricted(logits, Positions(fake.chosen, generator.compute).take(may_end))

    def judge(self, batch: Batch, fake: Rollout, dropout: Dropout = NO_DROPOUT) -> DiscriminatorOutput:
        """The discriminator's pass over one fill of each text, and then the real text as a second fill."""
        tokens = tf.concat([fake.tokens, batch.targets[:, None]], axis=1)
        where = tf.concat([fake.chosen, batch.missing[:, None]], axis=1)
        return self.family.discriminator(batch, tokens, where, dropout=dropout)

    def verdicts(self, judged: DiscriminatorOutput) -> tuple[Verdicts, Verdicts]:
        """From the result of `judge`, the verdicts on the filled texts and those on the real ones."""
        logits = judged.logits
        where = judged.where
        if self.family.discriminator.judges_whole_texts:
            logits = tf.reduce_sum(logits, axis=2, keepdims=True)
            where = tf.reduce_any(where, axis=2, keepdims=True)
        return Verdicts(logits[:, 0], where[:, 0]), Verdicts(logits[:, 1], where[:, 1])

    def discriminator_losses(
        self, batch: Batch, fake: Rollout, noise: Noise | None
    ) -> tuple[tf.Tensor, tf.Tensor, Sums]:
        """The discriminator's loss and the critic's, from one pass over one fill of each text and the real text."""
        dropout = Dropout(noise, self.settings.dis_keep_prob)
        dis_output = self.judge(batch, fake, dropout)
        filled = dis_output.logits[:, 0]
        chosen = fake.chosen[:, 0]
        fake_verdicts, real_verdicts = self.verdicts(dis_output)
        # The step divides by the blanks, so a verdict on a whole text counts as often as a text has blanks.
        weight = tf.math.divide_no_nan(_total(1, batch.missing), _total(1, real_verdicts.where))
        fake_loss = weight * tf.reduce_sum(losses.logistic_loss(*fake_verdicts, real=False))
        real_loss = weight * tf.reduce_sum(losses.logistic_loss(*real_verdicts, real=True))
        right = _total(fake_verdicts.logits < 0, fake_verdicts.where)
        right += _total(real_verdicts.logits >= 0, real_verdicts.where)

        earned = rewards.token_rewards(self.family.discriminator, filled)
        returns = losses.discounted_returns(tf.where(chosen, earned, 0.0), self.discount)
        values = self.values(batch, dis_output, dropout)[:, 0]
        critic_loss = tf.reduce_sum(losses.critic_loss(values, returns, chosen))
        sums = {
            "dis_loss_fake": fake_loss,
            "dis_loss_real": real_loss,
            "dis_loss": (fake_loss + real_loss) / 2,
            "dis_accuracy": weight * right / 2,
            "critic_loss": critic_loss,
            "return": _total(returns, chosen),
            "return_squared": _total(tf.square(returns), chosen),
        }
        return sums["dis_loss"], critic_loss, sums

    def feedback(
        self, batch: Batch, context: Context, fake: Rollout, noise: Noise, reward: Reward | None = None
    ) -> Feedback:
        """Scores fills that were drawn with this context. Call it outside the gradient tape."""
        dis_output = self.family.discriminator(batch, fake.tokens, fake.chosen)
        episode = Episode(self.family, self.settings, self.end, batch, context, fake, dis_output, noise)
        earned = (reward or self.reward).of(episode)
        if self.settings.shuffle_rewards:
            earned = rewards.shuffled(earned, episode)
        if self.has_user_reward:  # Rewards count from chance: if all were negative, the shortest text would win.
            weight = self.settings.dis_reward_weight
            each_word = None if earned.each_word is None else weight * earned.each_word
            earned = Rewards(weight * (earned.sampled - self.chance_reward), each_word)
        anchor_log_probs = None
        if self.anchor is not None:
            anchor_log_probs = tf.nn.log_softmax(
                self.policy_logits(self.anchor, batch, self.anchor.encode(batch), fake)
            )
        return Feedback(dis_output, earned, self.values(batch, dis_output), anchor_log_probs)

    def signal(
        self,
        batch: Batch,
        fake: Rollout,
        feedback: Feedback,
        average_reward: tf.Tensor,
        expected: tf.Tensor | None = None,
    ) -> Signal:
        """Returns, baselines and advantages.

        `expected` [B, K, T] is a further reward of each blank, which is known before its token is drawn.
        """
        earned = feedback.rewards.sampled if expected is None else feedback.rewards.sampled + expected
        earned = tf.where(fake.chosen, earned, 0.0)
        returns = losses.discounted_returns(earned, self.discount)
        if feedback.outcomes is not None:
            returns += feedback.outcomes[..., None]
        blanks = tf.cast(for_each_fill(batch.missing, dimension(earned, 1)), tf.float32)
        evidence = Evidence(earned, returns, blanks, fake.chosen, feedback.values, average_reward, self.discount)
        baselines = BASELINES[self.settings.baseline_method](evidence)
        if expected is not None:  # The baseline need only guess the later rewards.
            baselines += expected - baselines / self.horizon(batch)
        advantages = losses.advantages(returns, baselines, fake.chosen, self.settings.advantage_clipping)
        return Signal(feedback.dis_output.logits, earned, returns, baselines, advantages)

    def generator_loss(
        self, batch: Batch, context: Context, fake: Rollout, feedback: Feedback, average_reward: tf.Tensor
    ) -> tuple[tf.Tensor, Signal, Sums]:
        """The loss of K fills of each text, averaged over them."""
        generator = self.family.generator
        chosen = Positions(fake.chosen, generator.compute)
        logits = self.policy_logits(generator, batch, context, fake)
        log_probs = chosen.put(softmax.log_prob_of(logits, chosen.take(fake.tokens)))
        distributions = tf.nn.log_softmax(logits)  # Pruned from the graph unless something below reads it.

        # What is known for every word needs no sampling: the gradient goes through its expectation.
        loss = tf.reduce_sum(chosen.put(self._penalties(distributions, feedback)))
        expected = None
        if feedback.rewards.each_word is not None:
            expected = chosen.put(losses.expectation(distributions, feedback.rewards.each_word))
            loss -= tf.reduce_sum(expected)
            expected = tf.stop_gradient(expected)

        signal = self.signal(batch, fake, feedback, average_reward, expected)
        loss += tf.reduce_sum(losses.reinforce_loss(log_probs, signal.advantages, fake.chosen))
        totals = {
            "gen_loss": loss,
            "reward": tf.reduce_sum(signal.rewards),
            "baseline": _total(signal.baselines, fake.chosen),
            "advantage": tf.reduce_sum(signal.advantages),
            "advantage_size": tf.reduce_sum(tf.abs(signal.advantages)),
            "advantage_squared": tf.reduce_sum(tf.square(signal.advantages)),
            "chosen": _total(1, fake.chosen),
            "entropy": -tf.reduce_sum(log_probs),
        }
        num_samples = tf.cast(dimension(fake.tokens, 1), tf.float32)
        sums = {name: total / num_samples for name, total in totals.items()}
        loss = sums["gen_loss"]
        if self.settings.likelihood_weight:
            real_log_probs = generator.log_probs(context, batch.targets[:, None], batch.missing[:, None])
            sums["likelihood_loss"] = -tf.reduce_sum(real_log_probs)
            loss += self.settings.likelihood_weight * sums["likelihood_loss"]
        return loss, signal, sums

    def _penalties(self, log_probs: tf.Tensor, feedback: Feedback) -> tf.Tensor:
        """[N]: the negative entropy of the distributions [N, V] and their KL divergence from the anchor, weighted."""
        total = tf.zeros([dimension(log_probs, 0)])
        if self.settings.entropy_weight:
            total += self.settings.entropy_weight * losses.expectation(log_probs, log_probs)
        if self.settings.kl_weight:
            total += self.settings.kl_weight * losses.expectation(log_probs, log_probs - feedback.anchor_log_probs)
        return total
