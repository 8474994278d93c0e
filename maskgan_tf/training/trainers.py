"""One step of each stage, input pipeline included, and the state that a checkpoint must hold."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.config import STAGES, Config
from maskgan_tf.data.batching import Batch, TrainingWindows
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.families import family_of
from maskgan_tf.models.family import Family
from maskgan_tf.models.layers import Variables, Weights, values_of
from maskgan_tf.models.wrappers import CausalOnly
from maskgan_tf.objectives.adversarial import Adversarial
from maskgan_tf.settings import settled
from maskgan_tf.store.snapshots import StageState
from maskgan_tf.training.prompts import Prompts
from maskgan_tf.training.runtime import hardware
from maskgan_tf.training.stages import Stage
from maskgan_tf.training.steps import AdversarialSteps, LikelihoodSteps
from maskgan_tf.training.user_reward import UserReward

Metrics = dict[str, float]

_WARM_UP_STEPS = 50
_WARM_UP_SHARE = 0.1  # Of the stage, if that ends sooner.
_DECAY_FROM = 0.3
_EXACT_SOFTMAX_FROM = 0.95
_COLD_START_SHARE = 0.1  # Rows of a stream that forget the earlier text, as a user's sentence has none.
_ANCHOR = "anchor."
_CARRIED = "carried_state"

# The learning rate with a user's reward.
_REWARD_WARM_UP_STEPS = 5
_REWARD_DECAY_FROM = 0.4  # Share of the stage after which the rate falls,
_REWARD_LAST_RATE = 0.1  # to this share of its peak.

# The curriculum.
_CONVERGED = 0.02  # Gain in the mean loss, as a share, below which a length has converged.
_GROWTH = 1.5
_FULL_LENGTH_BY = 0.6  # Share of the stage after which the full length is used, converged or not.


@dataclasses.dataclass
class Curriculum:
    """Lengthens the windows when the mean loss of one block of steps is hardly below that of the block before."""

    length: int
    block: list[float] = dataclasses.field(default_factory=list)
    previous: float | None = None

    def observe(self, loss: float, progress: float, window: int, full_length: int) -> None:
        if self.length >= full_length or progress >= _FULL_LENGTH_BY:
            self.length = full_length
            return
        if math.isfinite(loss):
            self.block.append(loss)
        if len(self.block) < window:
            return
        mean = sum(self.block) / len(self.block)
        self.block = []
        if self.previous is not None and self.previous - mean < _CONVERGED * abs(self.previous):
            self.length = min(math.ceil(self.length * _GROWTH), full_length)
            self.previous = None
        else:
            self.previous = mean


class Drawn(NamedTuple):
    """A batch, the source of whatever else is random in its step, and metrics to log."""

    batch: Batch
    rng: np.random.Generator
    metrics: Metrics


class Trainer:
    """Everything random in a step follows from the seed, the stage and the step's number."""

    steps: LikelihoodSteps | AdversarialSteps

    def __init__(self, stage: Stage, config: Config, corpus: Corpus) -> None:
        self.stage = stage
        self.config = config
        self.corpus = corpus
        self.family = build_family(config, corpus, stage.adversarial)
        self.generator = CausalOnly(self.family.generator) if stage.causal_only else self.family.generator
        self.batch_size = settled(config.training.batch_size)
        self._seed = [config.training.seed, STAGES.index(stage.name)]
        self._windows = TrainingWindows(corpus.splits["train"], corpus.vocabulary, self._seed, self._reads_in_order())
        self._rare = corpus.rare_words()
        self._full_length = settled(config.training.sequence_length)
        first_length = config.training.curriculum_start if stage.follows_curriculum else None
        self._curriculum = Curriculum(first_length or self._full_length)
        self._moments_from = 0  # The step at which the optimizers' moments were zero.

    def step(self, step: int, progress: float) -> Metrics:
        """Takes the step with this number, from 0, when the share `progress` of the stage is done."""
        raise NotImplementedError

    def begin(self) -> None:
        """Called once the family has its first weights, unless the stage resumes."""

    def variables(self) -> Variables:
        variables = dict(self.family.named_weights())
        for optimizer in self.steps.optimizers.values():
            variables |= optimizer.state()
        return variables

    def frozen(self) -> list[str]:
        """The variables that never change."""
        return self.family.frozen()

    def state_bytes(self) -> int:
        return sum(4 * math.prod(variable.shape) for variable in self.variables().values())

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint holds."""
        return values_of(self.variables())

    def with_own_state(self, state: StageState) -> StageState:
        """Adds what `restore` needs beside the arrays."""
        curriculum = dataclasses.asdict(self._curriculum)
        return dataclasses.replace(state, curriculum=curriculum, moments_from=self._moments_from)

    def restore(self, arrays: Weights, state: StageState) -> None:
        """Goes on from a checkpoint; or from a model, with optimizers that start afresh."""
        for name, variable in self.variables().items():
            if name in arrays:  # An option that was switched on since has no state yet.
                variable.assign(arrays[name])
        has_moments = any(name.startswith("optimizer.") for name in arrays)
        needs_moments = any(optimizer.state() for optimizer in self.steps.optimizers.values())
        self._moments_from = state.step if needs_moments and not has_moments else state.moments_from
        if self.config.training.curriculum_start:
            self._curriculum = Curriculum(**state.curriculum or {"length": self._full_length})

    def draw(self, index: int, step: int) -> Drawn:
        """The stage's batch with this index, masked as suits the `step`."""
        training = self.config.training
        length = min(self._curriculum.length, self._full_length)
        rng = np.random.default_rng([*self._seed, 2, index])
        windows = self._windows.at(index, self.batch_size, length)
        if self._rare is not None:  # New text has about as many unknown words as this text has words seen once.
            is_forgotten = self._rare[windows.tokens] & (rng.random(windows.tokens.shape) < 0.5)
            windows.tokens[is_forgotten] = self.corpus.vocabulary.unknown
        if self.stage.causal_only:
            batch = windows.masked("all", 0, rng)
        else:
            batch = windows.masked(training.mask_strategy, self._present_rate(step), rng)
        return Drawn(batch, rng, _batch_metrics(batch, int(windows.lengths.sum()), length))

    def _present_rate(self, step: int) -> float:
        training = self.config.training
        epochs = self._windows.epochs(step, self.batch_size, self._full_length)
        return training.is_present_rate * (1 - training.is_present_rate_decay) ** epochs

    def _reads_in_order(self) -> bool:
        """Whether each row of a batch continues the same row of the batch before."""
        return False

    def _decayed(self, peak: float, step: int) -> float:
        training = self.config.training
        return peak * training.learning_rate_decay ** max(step + 1 - training.learning_rate_decay_start, 0)

    def _scheduled(self, step: int, progress: float) -> float:
        """The share of its peak that a learning rate has: it rises, holds, and falls to zero."""
        rising = max((step + 1) / _WARM_UP_STEPS, progress / _WARM_UP_SHARE)
        if self._moments_from:  # Fresh moments need their warm-up wherever the stage stands.
            rising = (step - self._moments_from + 1) / _WARM_UP_STEPS
        falling = (1 - progress) / (1 - _DECAY_FROM)
        return min(1.0, rising, falling)

    def _observe(self, loss: float, progress: float) -> None:
        self._curriculum.observe(loss, progress, self.config.training.curriculum_window, self._full_length)


class LikelihoodTrainer(Trainer):
    """Maximum likelihood at the blanks. In a stream, the generator carries what it has read to the next window."""

    steps: LikelihoodSteps

    def __init__(self, stage: Stage, config: Config, corpus: Corpus) -> None:
        super().__init__(stage, config, corpus)
        self._carried = self.family.generator.first_carry(self.batch_size) if self._reads_in_order() else ()
        self.steps = LikelihoodSteps(self.family, self.generator, config, self._carried)

    def _reads_in_order(self) -> bool:
        return self.config.training.carry_state and self.corpus.vocabulary.layout == "stream"

    def step(self, step: int, progress: float) -> Metrics:
        batch, rng, metrics = self.draw(step, step)
        rate = self._rate(step, progress)
        is_exact = progress >= _EXACT_SOFTMAX_FROM
        softmax_words = self.family.generator.vocab_size if is_exact else self.config.training.sampled_softmax or 0
        is_warm = rng.random(self.batch_size) >= _COLD_START_SHARE
        carry = tf.nest.map_structure(lambda rows: (np.nan_to_num(rows).T * is_warm).T, self._carried)
        count = step - self._moments_from + 1.0
        means, self._carried = self.steps.update(batch, seed_from(rng), carry, rate, count, softmax_words)
        metrics |= floats(means)
        self._observe(metrics["loss"], progress)
        return metrics | {"perplexity": math.exp(min(metrics["loss"], 80)), "learning_rate": rate}

    def _rate(self, step: int, progress: float) -> float:
        training = self.config.training
        rate = self._decayed(settled(training.learning_rate), step)
        if training.schedule == "constant":
            return rate
        return rate * self._scheduled(step, progress)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = [np.ravel(part) for part in tf.nest.flatten(self._carried)]
        return super().arrays() | {_CARRIED: np.concatenate([np.zeros(0, np.float32), *parts])}

    def restore(self, arrays: Weights, state: StageState) -> None:
        super().restore(arrays, state)
        parts = tf.nest.flatten(self._carried)
        ends = np.cumsum([np.size(part) for part in parts])
        if parts and _CARRIED in arrays and arrays[_CARRIED].size == ends[-1]:  # Another batch size starts cold.
            stored = np.split(arrays[_CARRIED].ravel(), ends[:-1])
            shaped = [flat.reshape(part.shape) for flat, part in zip(stored, parts, strict=True)]
            self._carried = tf.nest.pack_sequence_as(self._carried, shaped)


class AdversarialTrainer(Trainer):
    """Updates the discriminator and the critic and then, if the stage trains it, the generator."""

    steps: AdversarialSteps

    def __init__(self, stage: Stage, config: Config, corpus: Corpus) -> None:
        super().__init__(stage, config, corpus)
        function = stage.reward_function
        self.batch_size = config.gan.gan_batch_size or self.batch_size
        self._prompts = Prompts(corpus.splits["train"], corpus.vocabulary, self._full_length, self._seed)
        self.user_reward = UserReward(function, config, corpus, self._prompts) if function else None
        is_anchored = stage.trains_generator and config.gan.kl_weight
        self._anchor = build_family(config, corpus, adversarial=False) if is_anchored else None
        anchor = self._anchor.generator if self._anchor else None
        self.objective = Adversarial(self.family, config.gan, anchor, has_user_reward=function is not None)
        self.average_reward = 0.0 if function else self.objective.chance_reward
        self.steps = AdversarialSteps(self.objective, config, stage.trains_generator)

    def _draw_to_judge(self, index: int, step: int) -> Drawn:
        """A discriminator of whole texts gets texts that the generator writes whole."""
        if not self.family.discriminator.judges_whole_texts:
            return self.draw(index, step)
        rng = np.random.default_rng([*self._seed, 3, index])
        batch = self._prompts.whole(self.batch_size, rng)
        return Drawn(batch, rng, _batch_metrics(batch, int(batch.missing.sum()), self._full_length))

    def begin(self) -> None:
        if self._anchor:
            self._anchor.load_matching(self.family.arrays())

    def step(self, step: int, progress: float) -> Metrics:
        if self.user_reward:
            return self._step_with_user_reward(self.user_reward, step, progress)
        updates = self.config.gan.dis_train_iterations if self.stage.trains_generator else 1
        batches_a_step = updates + self.stage.trains_generator
        drawn = [self._draw_to_judge(step * batches_a_step + n, step) for n in range(batches_a_step)]
        steps_before = step - self._moments_from
        metrics = drawn[-1].metrics | {"tokens": sum(each.metrics["tokens"] for each in drawn)}
        share = self._scheduled(step, progress) if self.config.model.has_published_discriminator else 1.0
        for n in range(updates):
            rate = share * self.config.gan.dis_learning_rate
            metrics |= self._update_discriminator(drawn[n], rate, steps_before * updates + n + 1)
        if self.stage.trains_generator:
            rate = share * self._decayed(self.config.gan.gan_learning_rate, step)
            metrics |= self._update_generator(drawn[-1], rate, steps_before + 1)
            self._observe(-metrics["reward"], progress)
        return metrics

    def _update_discriminator(self, drawn: Drawn, rate: float, count: int) -> Metrics:
        means = floats(self.steps.update_discriminator(drawn.batch, seed_from(drawn.rng), rate, float(count)))
        variance = means.pop("return_squared") - means["return"] ** 2
        return means | {"critic_explained_variance": 1 - means["critic_loss"] / max(variance, 1e-8)}

    def _update_generator(self, drawn: Drawn, rate: float, count: int) -> Metrics:
        seed = seed_from(drawn.rng)
        means = floats(self.steps.update_generator(drawn.batch, seed, rate, float(count), self.average_reward))
        self._track_reward(means["reward"], drawn.batch)
        return _with_advantage_variance(means) | {"learning_rate": rate}

    def _step_with_user_reward(self, user_reward: UserReward, step: int, progress: float) -> Metrics:
        """Nothing changes until the function has answered, so its failure leaves the state of the step before."""
        gan = self.config.gan
        rng = np.random.default_rng([*self._seed, 2, step])
        batch = user_reward.batch(step, self.batch_size, self._present_rate(step), rng)
        seed = seed_from(rng)
        fake, texts, scores = self.scored_fills(batch, seed)
        outcomes = user_reward.outcomes(batch, texts, scores)
        if gan.shuffle_rewards:
            outcomes = rng.permutation(outcomes)
        outcomes = outcomes.reshape(self.batch_size, -1).astype(np.float32)

        count = step - self._moments_from + 1.0
        falling = float(np.interp(progress, [_REWARD_DECAY_FROM, 1], [1, _REWARD_LAST_RATE]))
        rate = self._decayed(gan.gan_learning_rate, step) * min(count / _REWARD_WARM_UP_STEPS, falling)
        means = floats(self.steps.update_all(batch, seed, fake, outcomes, rate, count, self.average_reward))
        self._track_reward(means["reward"], batch)
        metrics = _batch_metrics(batch, int((batch.given | batch.missing).sum()), self._full_length)
        return (
            metrics | _with_advantage_variance(means) | {"function_reward": float(scores.mean()), "learning_rate": rate}
        )

    def scored_fills(
        self, batch: Batch, seed: np.ndarray, temperature: float = 1.0
    ) -> tuple[Rollout, list[str], np.ndarray]:
        """K fills of each text, the B * K texts that they make, and the scores [B * K] of the user's function."""
        user_reward = settled(self.user_reward)
        fake = Rollout(*(part.numpy() for part in self.steps.draw(batch, seed, temperature)))
        texts = user_reward.texts(batch, fake)
        return fake, texts, user_reward.function(texts)

    def _track_reward(self, reward: float, batch: Batch) -> None:
        if math.isfinite(reward) and batch.missing.any():
            self.average_reward += (1 - self.config.gan.baseline_decay) * (reward - self.average_reward)

    def _anchor_variables(self) -> Variables:
        weights = self._anchor.named_weights() if self._anchor else {}
        return {_ANCHOR + name: variable for name, variable in weights.items()}

    def variables(self) -> Variables:
        return super().variables() | self._anchor_variables()

    def frozen(self) -> list[str]:
        return super().frozen() + [_ANCHOR + name for name in (self._anchor.frozen() if self._anchor else [])]

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | (self.user_reward.arrays() if self.user_reward else {})

    def with_own_state(self, state: StageState) -> StageState:
        return dataclasses.replace(super().with_own_state(state), average_reward=self.average_reward)

    def restore(self, arrays: Weights, state: StageState) -> None:
        if self._anchor:  # If none is stored, the generator anchors itself from here on.
            self._anchor.load_matching(arrays)
        super().restore(arrays, state)
        if state.average_reward is not None:
            self.average_reward = state.average_reward
        if self.user_reward:
            self.user_reward.restore(arrays, state.rule)


def build_trainer(stage: Stage, config: Config, corpus: Corpus) -> Trainer:
    kind = AdversarialTrainer if stage.adversarial else LikelihoodTrainer
    return kind(stage, config, corpus)


def build_family(config: Config, corpus: Corpus, adversarial: bool) -> Family:
    compute = hardware.compute_for(config)
    return family_of(config.model)(config.model, corpus.vocabulary, compute, adversarial, config.training.seed)


def _with_advantage_variance(means: Metrics) -> Metrics:
    chosen = means.pop("chosen") or 1.0  # For each blank. A fill may end sooner or later than the real text.
    variance = means.pop("advantage_squared") / chosen - (means["advantage"] / chosen) ** 2
    return means | {"advantage_variance": variance}


def _batch_metrics(batch: Batch, tokens: int, length: int) -> Metrics:
    return {"tokens": tokens, "sequence_length": length, "is_present_rate": batch.given.sum() / tokens}


def seed_from(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(0, 2**62, 2)


def floats(means: dict[str, tf.Tensor]) -> Metrics:
    return {name: float(value) for name, value in means.items()}
