"""A step towards a user's reward: draw fills in one graph, score them in Python, and learn from them in another."""

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.batching import BATCH_SPEC, Batch
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.interface import Generator
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.noise import Noise
from maskgan_tf.objectives import losses
from maskgan_tf.objectives.adversarial import Sums
from maskgan_tf.objectives.outcomes import RecentTexts, ranked, standardized
from maskgan_tf.objectives.rewarded import Rewarded
from maskgan_tf.settings import settled
from maskgan_tf.store.snapshots import Facts
from maskgan_tf.training.rewarded.texts import Prompts, Speller, joined
from maskgan_tf.training.steps import NUMBER, SEED, AdversarialSteps, Gradients
from maskgan_tf.training.trainers import AdversarialTrainer, Drawn, Figures, floats, seed_from

if TYPE_CHECKING:
    from maskgan_tf.training.stages import Stage

_WARM_UP_STEPS = 5
_DECAY_FROM = 0.4  # Share of the stage after which the rate falls,
_LAST_RATE = 0.1  # to this share of its peak.
_RECENT_HASHES = "recent_texts.hashes"
_RECENT_SCORES = "recent_texts.scores"


class RewardSteps(AdversarialSteps):
    """All three networks learn from the same fills, as each one costs a call of the function."""

    game: Rewarded

    def __init__(self, game: Rewarded, config: Config) -> None:
        super().__init__(game, config, trains_generator=True)
        shape = [None, config.gan.num_rollouts, None]
        fake = Rollout(tf.TensorSpec(shape, tf.int32), tf.TensorSpec(shape, tf.bool))
        self.draw = tf.function(self._draw, input_signature=[BATCH_SPEC, SEED, NUMBER], autograph=False)
        self.update = self._compiled(self._step, fake, tf.TensorSpec(shape[:2]), NUMBER, NUMBER, NUMBER)

    def _draw(self, batch: Batch, seed: tf.Tensor, temperature: tf.Tensor) -> Rollout:
        """For the global batch, on one device. With the same seed, `update` has the same dropout."""
        noise = Noise(seed)
        return self.game.sample(batch, self.game.encode(batch, noise), noise, self.config.gan.num_rollouts, temperature)

    def gradients(
        self, noise: Noise, blanks: tf.Tensor, rows: tuple[Batch, Rollout, tf.Tensor], average_reward: tf.Tensor
    ) -> tuple[Gradients, Sums]:
        game = self.game
        batch, fake, outcomes = rows
        tape = self._tape("generator")
        with tape:
            context = game.encode(batch, noise)
        feedback = game.feedback(batch, context, fake, noise)._replace(outcomes=outcomes)
        with tape:
            loss, signal, sums = game.generator_loss(batch, context, fake, feedback, average_reward)
        gradients = self._gradients(tape, loss, blanks, "generator")

        copies = self.config.gan.num_rollouts
        with self._tape("critic") as tape:
            values = game.values(batch, feedback.verdict)
            sums["critic_loss"] = tf.reduce_sum(losses.critic_loss(values, signal.returns, fake.chosen)) / copies
        gradients |= self._gradients(tape, sums["critic_loss"], blanks, "critic")

        if self.config.gan.dis_train_iterations:
            first_fill = Rollout(fake.tokens[:, :1], fake.chosen[:, :1])
            with self._tape("discriminator") as tape:
                loss, _, judged = game.discriminator_losses(batch, first_fill, noise)
            gradients |= self._gradients(tape, loss, blanks, "discriminator")
            sums |= {name: value for name, value in judged.items() if name.startswith("dis_")}
        return gradients, sums

    def _step(
        self,
        batch: Batch,
        seed: tf.Tensor,
        fake: Rollout,
        outcomes: tf.Tensor,
        rate: tf.Tensor,
        step: tf.Tensor,
        average_reward: tf.Tensor,
    ) -> Sums:
        gradients, sums = self._local(self.gradients, seed, batch, (batch, fake, outcomes), average_reward)
        # A weight that two optimizers share must not change while a gradient is still being taken.
        with tf.control_dependencies(tf.nest.flatten(gradients)):
            return self._update(batch, gradients, sums, self._judges_rates() | {"generator": rate}, step)


class RewardTrainer(AdversarialTrainer):
    """Nothing changes until the function has answered, so its failure leaves the state of the step before."""

    game: Rewarded
    steps: RewardSteps

    def __init__(self, stage: "Stage", config: Config, corpus: Corpus) -> None:
        super().__init__(stage, config, corpus)
        self.function = settled(stage.reward_function)
        self.function.seconds = config.gan.reward_timeout
        self.function.limit_flag = "--reward_timeout"
        self.speller = Speller(corpus.vocabulary)
        self.average_reward = 0.0
        self._prompts = Prompts(corpus.splits["train"], corpus.vocabulary, self._full_length, self._seed)
        self._recent = RecentTexts()

    def _set_up(self, anchor: Generator | None) -> None:
        self.game = Rewarded(self.family, self.config.gan, anchor)
        self.steps = RewardSteps(self.game, self.config)

    def draw(self, index: int, step: int) -> Drawn:
        training = self.config.training
        rng = np.random.default_rng([*self._seed, 2, index])
        whole = int(settled(self.config.gan.whole_text_share) * self.batch_size + rng.random())
        present = self._present_rate(step)
        with_blanks = self._prompts.with_blanks(index, self.batch_size, training.mask_strategy, present, rng)
        parts = [self._prompts.whole(self.batch_size, rng), with_blanks]
        is_kept = np.arange(self.batch_size) < whole
        batch = Batch(*(rows[np.append(is_kept, ~is_kept)] for rows in joined(parts)))
        tokens = int((batch.given | batch.missing).sum())
        figures = {
            "tokens": tokens,
            "sequence_length": self._full_length,
            "is_present_rate": batch.given.sum() / tokens,
        }
        return Drawn(batch, rng, figures)

    def fill(self, batch: Batch, seed: np.ndarray, temperature: float = 1.0) -> tuple[Rollout, list[str], np.ndarray]:
        """K fills of each text, the B * K texts that they make, and the function's scores [B * K]."""
        fake = Rollout(*(part.numpy() for part in self.steps.draw(batch, seed, temperature)))
        texts = self.speller.texts(batch, fake)
        return fake, texts, self.function(texts)

    def step(self, step: int, progress: float) -> Figures:
        batch, rng, figures = self.draw(step, step)
        seed = seed_from(rng)
        fake, texts, scores = self.fill(batch, seed)
        outcomes = self._outcomes(batch, texts, scores)
        if self.config.gan.shuffle_rewards:
            outcomes = rng.permutation(outcomes)
        outcomes = outcomes.reshape(self.batch_size, -1).astype(np.float32)

        count = step - self._moments_from + 1.0
        falling = np.interp(progress, [_DECAY_FROM, 1], [1, _LAST_RATE])
        rate = self._decayed(self.config.gan.gan_learning_rate, step) * min(count / _WARM_UP_STEPS, float(falling))
        means = floats(self.steps.update(batch, seed, fake, outcomes, rate, count, self.average_reward))
        self._track_reward(means["reward"], batch)
        return figures | means | {"function_reward": float(scores.mean()), "learning_rate": rate}

    def _outcomes(self, batch: Batch, texts: list[str], scores: np.ndarray) -> np.ndarray:
        """[B * K]. Whole texts and fills are scaled apart. Fills may repeat, as a blank may have one answer."""
        is_whole = np.repeat(~batch.given.any(axis=1), self.config.gan.num_rollouts)
        whole_texts = [texts[index] for index in np.flatnonzero(is_whole)]
        outcomes = np.zeros(len(texts))
        outcomes[is_whole] = standardized(self._recent.share(whole_texts, scores[is_whole]))
        outcomes[~is_whole] = standardized(ranked(scores[~is_whole]))
        return settled(self.config.gan.reward_weight) * outcomes

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {_RECENT_HASHES: self._recent.hashes, _RECENT_SCORES: self._recent.scores}

    def restore(self, arrays: Weights, facts: Facts) -> None:
        super().restore(arrays, facts)
        if _RECENT_HASHES in arrays:
            self._recent.hashes = arrays[_RECENT_HASHES]
            self._recent.scores = arrays[_RECENT_SCORES]
