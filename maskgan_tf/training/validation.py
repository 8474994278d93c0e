"""Checks during training: held-out perplexity, diversity, and examples to read."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf import losses
from maskgan_tf.config import settled
from maskgan_tf.data.batching import Batch, TrainingWindows
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.evaluation import metrics
from maskgan_tf.evaluation.likelihood import Scorer
from maskgan_tf.networks import sampling
from maskgan_tf.networks.ops import Noise
from maskgan_tf.networks.sampling import Rollout
from maskgan_tf.training.objectives import Signal
from maskgan_tf.training.trainers import AdversarialTrainer, Trainer

_EXAMPLES = 6
_DIVERSITY_TOKENS = 5_000


class Examples(NamedTuple):
    batch: Batch
    fake: Rollout
    signal: Signal | None


class Validator:
    """Masks are the same at every check and, for comparison between runs, hide half at random."""

    def __init__(self, trainer: Trainer, corpus: Corpus) -> None:
        training, vocabulary = trainer.config.training, corpus.vocabulary
        self._trainer, blind = trainer, trainer.stage == "lm"
        self._end = vocabulary.end if vocabulary.layout == "records" else None
        length = settled(training.sequence_length)
        self._split = corpus.splits["valid"].head(training.validation_tokens)
        self._strategy = "all" if blind or training.mask_strategy == "all" or self._split.num_tokens < 20 else "random"
        self._scorer = Scorer(trainer.model.generator, vocabulary, length, training.carry_state, blind)
        rng = np.random.default_rng(0)
        shown = TrainingWindows(self._split, vocabulary, [0], False).at(0, _EXAMPLES, length)
        self._shown = (
            shown.masked("all", 0, rng).blind()
            if blind
            else shown.masked(training.mask_strategy, training.is_present_rate, rng)
        )
        real = TrainingWindows(corpus.splits["train"], vocabulary, [0], False).at(
            0, _DIVERSITY_TOKENS // length, length
        )
        self._hidden = real.masked("all", 0, rng)

    def _sample(self, batch: Batch) -> Rollout:
        """Runs eagerly: for a few calls, that is quicker than compiling."""
        generator, batch = self._trainer.model.generator, Batch(*map(tf.constant, batch))
        return sampling.sample(
            generator, generator.encode(batch), batch, Noise(tf.constant([0, 0], tf.int64)), self._end
        )

    def _signal(self, batch: Batch, fake: Rollout, average_reward: tf.Tensor) -> Signal:
        assert isinstance(self._trainer, AdversarialTrainer)
        game = self._trainer.game
        verdict = game.model.discriminator.judge(batch, fake.tokens, fake.chosen)
        return game.signal(batch, fake, verdict, losses.reward(verdict.logits), average_reward, 2)

    def real_diversity(self) -> float:
        return _unique_4grams(self._hidden.targets, self._hidden.missing)

    def measure(self) -> dict[str, float]:
        """`dis` leaves the generator alone, so it has nothing to measure."""
        if self._trainer.stage == "dis":
            return {}
        scores = self._scorer.score(self._split, self._strategy, 0.5).summary()
        measured = {"valid_perplexity": scores["infill_perplexity"], "valid_top1_accuracy": scores["top1_accuracy"]}
        if self._trainer.stage == "gan":
            measured["unique_4grams"] = _unique_4grams(*(x.numpy() for x in self._sample(self._hidden)))
        return measured

    def examples(self) -> Examples:
        batch = Batch(*(tf.concat([x, x], 0) for x in self._shown))  # Two fills, as leave_one_out needs.
        fake, signal = self._sample(batch), None
        if isinstance(self._trainer, AdversarialTrainer):
            signal = self._signal(batch, fake, tf.constant(self._trainer.average_reward, tf.float32))
            signal = Signal(*(x.numpy()[:_EXAMPLES] for x in signal))
        return Examples(self._shown, Rollout(*(x.numpy()[:_EXAMPLES] for x in fake)), signal)


def _unique_4grams(tokens: np.ndarray, where: np.ndarray) -> float:
    return metrics.unique_ngrams([row[kept].tolist() for row, kept in zip(tokens, where, strict=True)])["unique_4grams"]
