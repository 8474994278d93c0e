"""Checks during training: held-out perplexity, diversity, and examples to read."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch, TrainingWindows
from maskgan_tf.decoding import rollout
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.evaluation import metrics
from maskgan_tf.evaluation.likelihood import Scorer
from maskgan_tf.models.interface import Context
from maskgan_tf.models.noise import Noise
from maskgan_tf.objectives.adversarial import Signal
from maskgan_tf.objectives.rewards import REWARDS
from maskgan_tf.settings import settled
from maskgan_tf.store import snapshots
from maskgan_tf.store.snapshots import Facts
from maskgan_tf.training.trainers import AdversarialTrainer, Figures, Trainer

_EXAMPLES = 6
_DIVERSITY_TOKENS = (1_000, 5_000)  # The fewest and the most that a check samples.
_FEWEST_FOR_RANDOM_MASKS = 20  # In fewer tokens, a random mask might hide none.


class Examples(NamedTuple):
    batch: Batch
    fake: Rollout
    signal: Signal | None


class Validator:
    """Reads the first `tokens` of the held-out text.

    Masks are the same at every check and, for comparison between runs, hide half at random.
    """

    def __init__(self, trainer: Trainer, tokens: int) -> None:
        training = trainer.config.training
        corpus = trainer.corpus
        vocabulary = corpus.vocabulary
        blind = trainer.stage.blind
        length = settled(training.sequence_length)
        self._trainer = trainer
        self._end = vocabulary.record_end
        self._split = corpus.splits["valid"].head(tokens)
        hides_all = blind or training.mask_strategy == "all" or self._split.num_tokens < _FEWEST_FOR_RANDOM_MASKS
        self._strategy = "all" if hides_all else "random"
        self._scorer = Scorer(trainer.family.generator, vocabulary, length, training.carry_state, blind)

        rng = np.random.default_rng(0)
        shown = TrainingWindows(self._split, vocabulary, [0], False).at(0, _EXAMPLES, length)
        if blind:
            self._shown = shown.masked("all", 0, rng).blind()
        else:
            self._shown = shown.masked(training.mask_strategy, training.is_present_rate, rng)
        real = TrainingWindows(corpus.splits["train"], vocabulary, [0], False)
        sampled_tokens = np.clip(tokens, *_DIVERSITY_TOKENS)
        self._hidden = real.at(0, sampled_tokens // length, length).masked("all", 0, rng)

    def yardstick(self) -> Facts:
        """How `measure` measures. Figures from different yardsticks cannot be compared."""
        training = self._trainer.config.training
        return {
            "text": snapshots.digest(vars(self._split.compact())),
            "masks": self._strategy,
            "sequence_length": training.sequence_length,
            "carry_state": training.carry_state,
        }

    def measure(self) -> Figures:
        """A stage that leaves the generator alone has nothing to measure."""
        stage = self._trainer.stage
        if not stage.trains_generator:
            return {}
        measured = self._likelihood()
        if stage.adversarial:
            _, samples = self._sample(self._hidden.as_tensors())
            measured["unique_4grams"] = _unique_4grams(*_first_fill(samples))
        return measured

    def _likelihood(self) -> Figures:
        scores = self._scorer.score(self._split, self._strategy, 0.5).summary()
        return {"valid_perplexity": scores["infill_perplexity"], "valid_top1_accuracy": scores["top1_accuracy"]}

    def references(self) -> Figures:
        """Figures that set the bar, beside those of the weights at hand."""
        return {"real_unique_4grams": _unique_4grams(self._hidden.targets, self._hidden.missing)}

    def examples(self) -> Examples:
        trainer = self._trainer
        batch = self._shown.as_tensors()
        if not isinstance(trainer, AdversarialTrainer):
            _, fake = self._sample(batch)
            return Examples(self._shown, Rollout(*_first_fill(fake)), None)
        context, fake = self._sample(batch, copies=2)  # As leave_one_out needs.
        feedback = trainer.game.feedback(batch, context, fake, _noise(), reward=REWARDS["sampled"])
        signal = trainer.game.signal(batch, fake, feedback, tf.constant(trainer.average_reward, tf.float32))
        return Examples(self._shown, Rollout(*_first_fill(fake)), Signal(*_first_fill(signal)))

    def _sample(self, batch: Batch, copies: int = 1) -> tuple[Context, Rollout]:
        """Runs eagerly: for a few calls, that is quicker than compiling."""
        generator = self._trainer.family.generator
        context = generator.encode(batch)
        return context, rollout.sample(generator, context, batch, _noise(), self._end, copies=copies)


def _noise() -> Noise:
    return Noise(tf.constant([0, 0], tf.int64))


def _first_fill(tensors: tuple[tf.Tensor, ...]) -> list[np.ndarray]:
    """[B, K, T] to [B, T]."""
    return [x.numpy()[:, 0] for x in tensors]


def _unique_4grams(tokens: np.ndarray, where: np.ndarray) -> float:
    return metrics.unique_ngrams([row[kept].tolist() for row, kept in zip(tokens, where, strict=True)])["unique_4grams"]
