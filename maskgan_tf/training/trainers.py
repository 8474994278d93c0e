"""One step of each stage, input pipeline included, and the state that a checkpoint must hold."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from maskgan_tf.config import STAGES, Config, settled
from maskgan_tf.data.batching import Batch, TrainingWindows
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.networks.maskgan import MaskGAN, Weights
from maskgan_tf.training import hardware
from maskgan_tf.training.curriculum import Curriculum
from maskgan_tf.training.objectives import Adversarial
from maskgan_tf.training.steps import AdversarialSteps, LikelihoodSteps

_WARM_UP_STEPS = 50
_DECAY_FROM = 0.3
_EXACT_SOFTMAX_FROM = 0.95
_COLD_START_SHARE = 0.1  # Rows of a stream that forget the earlier text, as a user's sentence has none.


class Trainer:
    """Everything random in a step follows from the seed, the stage and the step's number."""

    steps: LikelihoodSteps | AdversarialSteps

    def __init__(
        self, stage: str, config: Config, corpus: Corpus, adversarial: bool, in_order: bool, batch_size: int
    ) -> None:
        self.stage, self.config, self.batch_size = stage, config, batch_size
        self.model = MaskGAN(config, corpus.vocabulary, adversarial, hardware.engine_for(config))
        self._seed = [config.training.seed, STAGES.index(stage)]
        self._windows = TrainingWindows(corpus.splits["train"], corpus.vocabulary, self._seed, in_order)
        self._rare, self._unknown = corpus.rare_words(), corpus.vocabulary.unknown
        self._full_length = settled(config.training.sequence_length)
        start = config.training.curriculum_start if stage in ("mle", "gan") else None
        self._curriculum = Curriculum(start or self._full_length)

    def step(self, step: int, progress: float) -> dict[str, float]:
        """Takes the step with this number, from 0, when the share `progress` of the stage is done."""
        raise NotImplementedError

    def begin(self) -> None:
        """Called once the model has its first weights, unless the stage resumes."""

    def variables(self) -> dict[str, Any]:
        moments = {k: v for optimizer in self.steps.optimizers.values() for k, v in optimizer.state().items()}
        return self.model.named() | moments

    def state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {name: variable.numpy() for name, variable in self.variables().items()}
        return arrays, {"curriculum": dataclasses.asdict(self._curriculum)}

    def restore(self, arrays: Weights, facts: dict[str, Any]) -> None:
        for name, variable in self.variables().items():
            if name in arrays:  # An option that was switched on since has no state yet.
                variable.assign(arrays[name])
        if self.config.training.curriculum_start:
            self._curriculum = Curriculum(**facts["curriculum"])

    def draw(self, index: int, epochs_at: int) -> tuple[Batch, np.random.Generator, dict[str, float]]:
        training, length = self.config.training, min(self._curriculum.length, self._full_length)
        rng = np.random.default_rng([*self._seed, 2, index])
        epochs = self._windows.epochs(epochs_at, self.batch_size, self._full_length)
        rate = training.is_present_rate * (1 - training.is_present_rate_decay) ** epochs
        windows = self._windows.at(index, self.batch_size, length)
        if self._rare is not None:  # New text has about as many unknown words as this text has words seen once.
            windows.tokens[self._rare[windows.tokens] & (rng.random(windows.tokens.shape) < 0.5)] = self._unknown
        batch = (
            windows.masked("all", 0, rng).blind()
            if self.stage == "lm"
            else windows.masked(training.mask_strategy, rate, rng)
        )
        tokens = int(windows.lengths.sum())
        return (
            batch,
            rng,
            {"tokens": tokens, "sequence_length": length, "is_present_rate": batch.given.sum() / tokens},
        )

    def _rate(self, peak: float, step: int) -> float:
        training = self.config.training
        return peak * training.learning_rate_decay ** max(step + 1 - training.learning_rate_decay_start, 0)

    def _observe(self, loss: float, progress: float) -> None:
        self._curriculum.observe(loss, progress, self.config.training.curriculum_window, self._full_length)


def _seed(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(0, 2**62, 2)


def _floats(means: dict[str, tf.Tensor]) -> dict[str, float]:
    return {name: float(value) for name, value in means.items()}


class LikelihoodTrainer(Trainer):
    steps: LikelihoodSteps

    def __init__(self, stage: str, config: Config, corpus: Corpus) -> None:
        self._carry = config.training.carry_state and corpus.vocabulary.layout == "stream"
        super().__init__(stage, config, corpus, False, self._carry, settled(config.training.batch_size))
        self.steps = LikelihoodSteps(self.model, config, self._carry)
        decoder = self.model.generator.decoder
        self._carried = np.zeros((2 * config.model.num_layers, self.batch_size, decoder.size), np.float32)

    def step(self, step: int, progress: float) -> dict[str, float]:
        training, generator = self.config.training, self.model.generator
        batch, rng, facts = self.draw(step, step)
        rate = self._rate(settled(training.learning_rate), step)
        if training.schedule == "linear":
            warmth = max((step + 1) / _WARM_UP_STEPS, 10 * progress)
            rate *= min(1.0, warmth, (1 - progress) / (1 - _DECAY_FROM))
        samples = (training.sampled_softmax or 0) if progress < _EXACT_SOFTMAX_FROM else generator.embedding.vocab_size
        warm = rng.random((self.batch_size, 1)) >= _COLD_START_SHARE
        state = tf.nest.pack_sequence_as(generator.decoder.state_spec(), list(self._carried * warm))
        means, state = self.steps.update(batch, _seed(rng), state, rate, step + 1.0, samples)
        if self._carry:
            self._carried = np.nan_to_num(np.stack(tf.nest.flatten(state)))
        means = _floats(means)
        self._observe(means["loss"], progress)
        return facts | means | {"perplexity": math.exp(min(means["loss"], 80)), "learning_rate": rate}

    def state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, facts = super().state()
        return arrays | {"carried_state": self._carried}, facts

    def restore(self, arrays: Weights, facts: dict[str, Any]) -> None:
        super().restore(arrays, facts)
        if arrays["carried_state"].shape == self._carried.shape:
            self._carried = arrays["carried_state"]


class AdversarialTrainer(Trainer):
    steps: AdversarialSteps

    def __init__(self, stage: str, config: Config, corpus: Corpus) -> None:
        super().__init__(
            stage, config, corpus, True, False, config.gan.gan_batch_size or settled(config.training.batch_size)
        )
        anchored = stage == "gan" and config.gan.kl_weight > 0
        self._anchor = MaskGAN(config, corpus.vocabulary, False, self.model.generator.engine) if anchored else None
        self.game = Adversarial(self.model, config, corpus.vocabulary, self._anchor.generator if self._anchor else None)
        self.steps = AdversarialSteps(self.game, config, trains_generator=stage == "gan")
        self.average_reward = math.log(0.5)

    def begin(self) -> None:
        if self._anchor:
            self._anchor.take_over(self.model.arrays())

    def step(self, step: int, progress: float) -> dict[str, float]:
        gan = self.config.gan
        updates = gan.dis_train_iterations if self.stage == "gan" else 1
        first, tokens = step * (updates + (self.stage == "gan")), 0.0
        means: dict[str, float] = {}
        for n in range(updates):
            batch, rng, facts = self.draw(first + n, step)
            means = _floats(self.steps.update_discriminator(batch, _seed(rng), step * updates + n + 1.0))
            tokens += facts["tokens"]
            spread = means.pop("return_squared") - means["return"] ** 2
            means["critic_explained_variance"] = 1 - means["critic_loss"] / max(spread, 1e-8)
        if self.stage == "gan":
            batch, rng, facts = self.draw(first + updates, step)
            tokens += facts["tokens"]
            means["learning_rate"] = rate = self._rate(gan.gan_learning_rate, step)
            means |= _floats(self.steps.update_generator(batch, _seed(rng), rate, step + 1.0, self.average_reward))
            if math.isfinite(means["reward"]) and batch.missing.any():
                self.average_reward += (1 - gan.baseline_decay) * (means["reward"] - self.average_reward)
            self._observe(-means["reward"], progress)
        return facts | means | {"tokens": tokens}

    def variables(self) -> dict[str, Any]:
        anchor = self._anchor.named() if self._anchor else {}
        return super().variables() | {f"anchor.{name}": variable for name, variable in anchor.items()}

    def state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, facts = super().state()
        return arrays, facts | {"average_reward": self.average_reward}

    def restore(self, arrays: Weights, facts: dict[str, Any]) -> None:
        if self._anchor:
            self._anchor.take_over(arrays)
        super().restore(arrays, facts)
        self.average_reward = facts["average_reward"]


def trainer_for(stage: str, config: Config, corpus: Corpus) -> Trainer:
    return (LikelihoodTrainer if stage in ("lm", "mle") else AdversarialTrainer)(stage, config, corpus)
