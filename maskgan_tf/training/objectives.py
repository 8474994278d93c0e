"""What the adversarial stages minimise, for one replica's batch.

Losses and statistics are sums. The step divides them by the blanks of the global batch.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf import losses
from maskgan_tf.config import Config
from maskgan_tf.data.batching import Batch
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.networks import ops, sampling, softmax
from maskgan_tf.networks.discriminator import Verdict
from maskgan_tf.networks.generator import Generator
from maskgan_tf.networks.maskgan import MaskGAN
from maskgan_tf.networks.ops import NO_DROPOUT, Dropout, Noise
from maskgan_tf.networks.sampling import Rollout
from maskgan_tf.networks.seq2seq import Context
from maskgan_tf.training.baselines import BASELINES, Evidence

Sums = dict[str, tf.Tensor]


class Signal(NamedTuple):
    """What the generator learns from, each [B, T]."""

    logits: tf.Tensor
    rewards: tf.Tensor
    returns: tf.Tensor
    baselines: tf.Tensor
    advantages: tf.Tensor


def likelihood(generator: Generator, batch: Batch, features: tf.Tensor, wanted: ops.Positions) -> tf.Tensor:
    """The summed negative log-likelihood of the true tokens at the blanks."""
    log_probs = wanted.put(generator.log_probs(features, wanted.take(batch.targets)))
    return tf.reduce_sum(losses.likelihood_loss(log_probs, batch.missing))


def _total(x: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(where, tf.cast(x, tf.float32), 0.0))


def _shuffled(
    rewards: tf.Tensor, each_word: tf.Tensor | None, wanted: ops.Positions, noise: Noise
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """The control: a blank gets its rewards from half a batch away, and a word that of a random word."""
    half = tf.size(wanted.rows) // 2
    if each_word is not None:
        each_word = tf.roll(each_word, [half, tf.cast(noise.uniform(1)[0] * each_word.shape[1], tf.int32)], [0, 1])
    return wanted.put(tf.roll(wanted.take(rewards), half, 0)), each_word


class Adversarial:
    """`anchor` is the frozen generator that `kl_weight` pulls towards."""

    def __init__(self, model: MaskGAN, config: Config, vocabulary: Vocabulary, anchor: Generator | None = None) -> None:
        self.model, self.anchor, self.gan = model, anchor, config.gan
        self._recurrent = config.training.recurrent_dropout
        self._end = vocabulary.end if vocabulary.layout == "records" else None
        # A roll-out's reward already speaks for the rest of the sequence.
        self.discount = 0.0 if self.gan.reward == "monte_carlo" else self.gan.rl_discount_rate

    def encode(self, batch: Batch, noise: Noise) -> Context:
        return self.model.generator.encode(batch, Dropout(noise, self.gan.gan_keep_prob, self._recurrent))

    def sample(self, batch: Batch, context: Context, noise: Noise) -> Rollout:
        return sampling.sample(self.model.generator, context, batch, noise, self._end)

    def _values(self, batch: Batch, verdict: Verdict, tokens: tf.Tensor, dropout: Dropout) -> tf.Tensor:
        return self.model.critic.values(verdict, tokens, self._horizon(batch), dropout)

    def _horizon(self, batch: Batch) -> tf.Tensor:
        """[B, T]: the discounted number of blanks from each position on, and at least 1."""
        return tf.maximum(losses.discounted_returns(tf.cast(batch.missing, tf.float32), self.discount), 1.0)

    def discriminator_losses(
        self, batch: Batch, fake: Rollout, noise: Noise | None
    ) -> tuple[tf.Tensor, tf.Tensor, Sums]:
        """The discriminator's loss and the critic's, from one pass over real and filled text."""
        dropout = Dropout(noise, self.gan.dis_keep_prob, self._recurrent)
        tokens, where = (tf.concat([fake.tokens, batch.targets], 0), tf.concat([fake.chosen, batch.missing], 0))
        verdict = self.model.discriminator.judge(batch, tokens, where, 2, dropout)
        filled, real = tf.split(verdict.logits, 2)
        fake_loss = tf.reduce_sum(losses.logistic_loss(filled, fake.chosen, real=False))
        real_loss = tf.reduce_sum(losses.logistic_loss(real, batch.missing, real=True))
        returns = losses.discounted_returns(tf.where(fake.chosen, losses.reward(filled), 0.0), self.discount)
        values = self._values(batch, verdict.first_fill(fake.chosen, self.model.generator.engine), fake.tokens, dropout)
        critic_loss = tf.reduce_sum(losses.critic_loss(values, returns, fake.chosen))
        sums = {
            "dis_loss_fake": fake_loss,
            "dis_loss_real": real_loss,
            "dis_loss": (fake_loss + real_loss) / 2,
            "dis_accuracy": (_total(filled < 0, fake.chosen) + _total(real >= 0, batch.missing)) / 2,
            "critic_loss": critic_loss,
            "return": _total(returns, fake.chosen),
            "return_squared": _total(tf.square(returns), fake.chosen),
        }
        return sums["dis_loss"], critic_loss, sums

    def signal(
        self,
        batch: Batch,
        fake: Rollout,
        verdict: Verdict,
        rewards: tf.Tensor,
        average_reward: tf.Tensor,
        copies: int,
        expected: tf.Tensor | None = None,
    ) -> Signal:
        """Returns, baselines and advantages. `batch` is already repeated for the `copies` fills.

        `expected` is each blank's expected reward, where that is known before its token is drawn.
        """
        rewards = tf.where(fake.chosen, rewards, 0.0)
        returns = losses.discounted_returns(rewards, self.discount)
        critic = self._values(batch, verdict, fake.tokens, NO_DROPOUT) if self.gan.baseline_method == "critic" else None
        evidence = Evidence(
            rewards, returns, tf.cast(batch.missing, tf.float32), critic, average_reward, self.discount, copies
        )
        baselines = BASELINES[self.gan.baseline_method](evidence)
        if expected is not None:  # The baseline need only guess the later rewards.
            baselines += expected - baselines / self._horizon(batch)
        advantages = losses.advantages(returns, baselines, fake.chosen, self.gan.advantage_clipping)
        return Signal(verdict.logits, rewards, returns, baselines, advantages)

    def generator_loss(
        self,
        tape: tf.GradientTape,
        batch: Batch,
        context: Context,
        fake: Rollout,
        noise: Noise,
        average_reward: tf.Tensor,
    ) -> tuple[tf.Tensor, Signal, Sums]:
        """The loss of `num_rollouts` fills of each text, averaged over them.

        Args:
            tape: the one that is recording; the discriminator's passes stay off it.
            batch, context: of the B texts.
            fake: [num_rollouts * B, T], drawn with that context.
        """
        gan, generator, discriminator = self.gan, self.model.generator, self.model.discriminator
        copies = gan.num_rollouts
        texts, contexts = ops.tile((batch, context), copies)
        inputs = sampling.preceding(texts, fake.tokens)
        features, wanted = generator.teacher_forced(contexts, inputs, fake.chosen)
        logits, tokens = generator.logits(features), wanted.take(fake.tokens)
        log_probs = wanted.put(softmax.log_prob_of(logits, tokens))
        distribution = tf.nn.log_softmax(logits)  # Pruned from the graph unless an option needs it.
        bonus = tf.zeros_like(log_probs)  # What the gradient reaches directly, with no sampling.
        with tape.stop_recording():
            verdict = discriminator.judge(batch, fake.tokens, fake.chosen, copies)
            rewards = losses.reward(verdict.logits)
            if gan.reward == "monte_carlo":
                rewards = self._rolled_out(texts, contexts, fake, noise)
            each_word = expected = None
            if gan.reward == "full_vocabulary":
                assert discriminator.word_head is not None
                each_word = losses.reward(discriminator.word_head.score_vocabulary(verdict.before))
                # The word head's reward gives way to its expectation. What another head adds stays sampled.
                rewards -= wanted.put(tf.gather(each_word, tokens, batch_dims=1))
            if gan.shuffle_rewards:
                rewards, each_word = _shuffled(rewards, each_word, wanted, noise)
        if each_word is not None:
            expected = wanted.put(losses.expectation(distribution, each_word))
            rewards += tf.stop_gradient(expected)
            bonus += expected
        if gan.entropy_weight:
            bonus -= gan.entropy_weight * wanted.put(losses.expectation(distribution, distribution))
        if self.anchor is not None:
            with tape.stop_recording():
                theirs, _ = self.anchor.teacher_forced(ops.tile(self.anchor.encode(batch), copies), inputs, fake.chosen)
                anchored = tf.nn.log_softmax(self.anchor.logits(theirs))
            bonus -= gan.kl_weight * wanted.put(losses.expectation(distribution, distribution - anchored))
        with tape.stop_recording():
            signal = self.signal(texts, fake, verdict, rewards, average_reward, copies, expected)
        loss = tf.reduce_sum(losses.reinforce_loss(log_probs, signal.advantages, fake.chosen)) - tf.reduce_sum(bonus)
        sums = {
            "gen_loss": loss,
            "reward": tf.reduce_sum(signal.rewards),
            "baseline": _total(signal.baselines, fake.chosen),
            "advantage": tf.reduce_sum(signal.advantages),
            "advantage_size": tf.reduce_sum(tf.abs(signal.advantages)),
            "entropy": -tf.reduce_sum(log_probs),
        }
        sums = {name: value / copies for name, value in sums.items()}
        loss /= copies
        if gan.likelihood_weight:
            sums["likelihood_loss"] = likelihood(
                generator, batch, *generator.teacher_forced(context, batch.inputs, batch.missing)
            )
            loss += gan.likelihood_weight * sums["likelihood_loss"]
        return loss, signal, sums

    def _rolled_out(self, batch: Batch, context: Context, fake: Rollout, noise: Noise) -> tf.Tensor:
        """[B, T]: at each t, the mean reward of whole sequences that keep the fill up to t (SeqGAN)."""
        copies, width = self.gan.monte_carlo_rollouts, ops.dimension(fake.tokens, 1)
        texts, contexts, tokens = ops.tile((batch, context, fake.tokens), copies)
        open_slots = sampling.fillable(texts)

        def roll(t: tf.Tensor, rewards: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            later = open_slots & (tf.range(width) > t)
            whole = sampling.redraw(self.model.generator, contexts, texts, tokens, later, noise.fork(t))
            chosen = open_slots & ~sampling.after_end(texts, whole, self._end)
            each = tf.where(
                chosen, losses.reward(self.model.discriminator.judge(batch, whole, chosen, copies).logits), 0.0
            )
            mean = tf.math.divide_no_nan(tf.reduce_sum(each, 1), tf.reduce_sum(tf.cast(chosen, tf.float32), 1))
            column = tf.add_n(tf.split(mean, copies))[:, None] / copies
            return t + 1, tf.ensure_shape(rewards + column * tf.one_hot(t, width), rewards.shape)

        start = (0, tf.zeros_like(fake.tokens, tf.float32))
        return tf.while_loop(lambda t, _: t < width, roll, start, parallel_iterations=1)[1]
