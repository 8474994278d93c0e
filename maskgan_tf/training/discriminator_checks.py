"""Whether the discriminator can tell the generator's text from held-out text, and the closing lines on that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.batching import BATCH_SPEC, Batch, TrainingWindows
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.inference.options import USEFUL_ACCURACY
from maskgan_tf.models.noise import Noise
from maskgan_tf.models.settings import BETTER_DISCRIMINATOR, HUB_PREFIX
from maskgan_tf.objectives.adversarial import Verdicts
from maskgan_tf.settings import settled
from maskgan_tf.training.prompts import Prompts
from maskgan_tf.training.steps import SEED
from maskgan_tf.training.trainers import AdversarialTrainer, Metrics, seed_from

ACCURACY = "dis_valid_accuracy"

_TEXTS = 16  # In a batch.
_FEWEST_STEPS_TO_TRACE = 20  # Tracing takes longer than the few eager calls of a shorter stage.


class JudgedTexts(NamedTuple):
    """B filled texts, as NumPy arrays."""

    batch: Batch
    fake: Rollout  # [B, T]
    looks_real: np.ndarray  # [B], the probability of each text, or the mean of its fills'


class DiscriminatorChecks:
    """Each step has batches of its own, so that a curve of many small checks is an honest one."""

    def __init__(self, trainer: AdversarialTrainer) -> None:
        self._objective = trainer.objective
        self._training = trainer.config.training
        self._length = settled(self._training.sequence_length)
        held_out = (trainer.corpus.splits["valid"], trainer.corpus.vocabulary)
        self._prompts = Prompts(*held_out, self._length, [0])
        self._windows = TrainingWindows(*held_out, [0], in_order=False)
        self._judged = self._judge
        if trainer.stage.steps(trainer.config) >= _FEWEST_STEPS_TO_TRACE:
            self._judged = trainer.steps.traced(self._judge, [BATCH_SPEC, SEED])

    def measure(self, step: int, batches: int) -> tuple[Metrics, JudgedTexts]:
        """The metrics, in which real and filled text count equally, and the last batch's texts."""
        fake_logits = []
        real_logits = []
        for number in range(batches):
            rng = np.random.default_rng([step, number])
            batch = self._batch(step * batches + number, rng)
            found = self._judged(batch.as_tensors(), tf.constant(seed_from(rng)))
            fake, of_fake, of_real = tf.nest.map_structure(np.asarray, found)
            fake_logits += of_fake.logits[of_fake.where].tolist()
            real_logits += of_real.logits[of_real.where].tolist()
        chances = np.where(of_fake.where, tf.sigmoid(of_fake.logits), 0)
        looks_real = chances.sum(axis=1) / np.maximum(of_fake.where.sum(axis=1), 1)
        texts = JudgedTexts(batch, Rollout(fake.tokens[:, 0], fake.chosen[:, 0]), looks_real)
        if not (fake_logits and real_logits):
            return {}, texts
        accuracy = (np.mean(np.less(fake_logits, 0)) + np.mean(np.greater_equal(real_logits, 0))) / 2
        return {ACCURACY: float(accuracy), "dis_valid_realness": float(np.mean(tf.sigmoid(fake_logits)))}, texts

    def _batch(self, index: int, rng: np.random.Generator) -> Batch:
        if self._objective.family.discriminator.judges_whole_texts:
            return self._prompts.whole(_TEXTS, rng)
        windows = self._windows.at(index, _TEXTS, self._length)
        return windows.masked(self._training.mask_strategy, self._training.is_present_rate, rng)

    def _judge(self, batch: Batch, seed: tf.Tensor) -> tuple[Rollout, Verdicts, Verdicts]:
        objective = self._objective
        fake = objective.sample(batch, objective.family.generator.encode(batch), Noise(seed))
        return fake, *objective.verdicts(objective.judge(batch, fake))


def last_accuracy(history: Sequence[Mapping[str, Any]]) -> float | None:
    """From `metrics.jsonl`. The dis stage's last check counts, since the gan stage works to lower the accuracy."""
    last_checks = {entry["stage"]: entry[ACCURACY] for entry in history if ACCURACY in entry}
    return last_checks.get("dis", last_checks.get("gan"))


def closing_lines(history: Sequence[Mapping[str, Any]], config: Config) -> list[str]:
    accuracy = last_accuracy(history)
    if accuracy is None:
        return []
    is_published = config.model.has_published_discriminator
    judged = "lines" if is_published else "tokens"
    lines = [f"The discriminator is right on {accuracy:.0%} of held-out {judged}, where chance is 50%."]
    if accuracy < USEFUL_ACCURACY and not config.gan.reward_weight:
        remedy = f"One that knows more can improve the samples: --discriminator={HUB_PREFIX}{BETTER_DISCRIMINATOR}"
        if is_published and config.model.is_pretrained:
            remedy = "Unless you give --best_of, it does not choose the samples. Raise --dis_steps to train it further."
        elif is_published:
            remedy = "Raise --dis_steps, or name a --discriminator that knows this kind of text."
        lines.append(f"That is hardly better than chance, so its rewards are mostly noise. {remedy}")
    return lines
