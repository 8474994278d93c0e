"""Checks during training: held-out perplexity, diversity, and examples to read."""

import collections
import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch, TrainingWindows
from maskgan_tf.decoding import rollout
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.evaluation import ngrams, samples
from maskgan_tf.evaluation.likelihood import LikelihoodScorer
from maskgan_tf.models.interface import Context
from maskgan_tf.models.noise import Noise
from maskgan_tf.objectives.adversarial import Signal
from maskgan_tf.objectives.rewards import REWARDS
from maskgan_tf.objectives.user_reward import shared, standardized
from maskgan_tf.settings import settled
from maskgan_tf.store import snapshots
from maskgan_tf.training.discriminator_checks import DiscriminatorChecks
from maskgan_tf.training.prompts import Prompts
from maskgan_tf.training.trainers import AdversarialTrainer, Metrics, Trainer

_EXAMPLES = 6
_DIVERSITY_TOKENS = (1_000, 5_000)  # The fewest and the most that a check samples.
_FEWEST_FOR_RANDOM_MASKS = 20  # In fewer tokens, a random mask might hide none.

# With a user's reward.
_TEMPERATURES = (0.5, 0.75, 1.0, 1.25)
_STEPS_OF_TEXTS = 3  # A check scores, of each kind, as many texts as so many steps do,
_TEXTS = (64, 256)  # within these limits.
_VARIETY_TOKENS = 1_000  # The share of unique 4-grams falls with more text, and a rule may ask for longer texts.
_SEED = np.zeros(2, np.int64)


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
        causal_only = trainer.stage.causal_only
        length = settled(training.sequence_length)
        self._trainer = trainer
        self._end = vocabulary.record_end
        self._split = corpus.splits["valid"].head(tokens)
        hides_all = causal_only or training.mask_strategy == "all" or self._split.num_tokens < _FEWEST_FOR_RANDOM_MASKS
        self._strategy = "all" if hides_all else "random"
        self._scorer = LikelihoodScorer(trainer.generator, vocabulary, length, training.carry_state)

        rng = np.random.default_rng(0)
        shown = TrainingWindows(self._split, vocabulary, [0], False).at(0, _EXAMPLES, length)
        self._shown = shown.masked("all" if causal_only else training.mask_strategy, training.is_present_rate, rng)
        real = TrainingWindows(corpus.splits["train"], vocabulary, [0], False)
        sampled_tokens = np.clip(tokens, *_DIVERSITY_TOKENS)
        self._hidden = real.at(0, sampled_tokens // length, length).without_private().masked("all", 0, rng)
        self.discriminator = DiscriminatorChecks(trainer) if isinstance(trainer, AdversarialTrainer) else None
        self._reward_checks = None
        if isinstance(trainer, AdversarialTrainer) and trainer.user_reward:
            self._reward_checks = _RewardChecks(trainer)

    def eval_config(self) -> dict[str, Any]:
        """How `measure` measures. Only metrics that were measured in the same way can be compared."""
        training = self._trainer.config.training
        return {
            "text": snapshots.digest(self._split.compact().arrays()),
            "masks": self._strategy,
            "sequence_length": training.sequence_length,
            "carry_state": training.carry_state,
        }

    def measure(self) -> Metrics:
        """A stage that leaves the generator alone has nothing to measure."""
        stage = self._trainer.stage
        if not stage.trains_generator:
            return {}
        measured = self._likelihood()
        if self._reward_checks:
            measured |= self._reward_checks.measure()
        elif stage.adversarial:
            _, drawn = self._sample(self._hidden.as_tensors())
            measured["unique_4grams"] = _unique_4grams(*_first_fill(drawn))
        return measured

    def _likelihood(self) -> Metrics:
        scores = self._scorer.score(self._split, self._strategy, 0.5).summary()
        return {"valid_perplexity": scores["infill_perplexity"], "valid_top1_accuracy": scores["top1_accuracy"]}

    def references(self) -> Metrics:
        """Further metrics for the collapse guard to compare with, beside those of the starting weights."""
        if self._reward_checks:
            return self._reward_checks.at_best_temperature()
        return {"real_unique_4grams": _unique_4grams(self._hidden.targets, self._hidden.missing)}

    def examples(self) -> Examples:
        if self._reward_checks:
            return self._reward_checks.examples()
        trainer = self._trainer
        batch = self._shown.as_tensors()
        if not isinstance(trainer, AdversarialTrainer):
            _, fake = self._sample(batch)
            return Examples(self._shown, Rollout(*_first_fill(fake)), None)
        context, fake = self._sample(batch, num_samples=2)  # As leave_one_out needs.
        feedback = trainer.objective.feedback(batch, context, fake, _noise(), reward=REWARDS["sampled"])
        signal = trainer.objective.signal(batch, fake, feedback, tf.constant(trainer.average_reward, tf.float32))
        return Examples(self._shown, Rollout(*_first_fill(fake)), Signal(*_first_fill(signal)))

    def _sample(self, batch: Batch, num_samples: int = 1) -> tuple[Context, Rollout]:
        """Runs eagerly: for a few calls, that is quicker than compiling."""
        generator = self._trainer.generator
        context = generator.encode(batch)
        return context, rollout.sample(generator, context, batch, _noise(), self._end, num_samples=num_samples)


class _RewardChecks:
    """Scores, with the user's function, whole `samples`, `fills` of held-out text, or both: as the stage trains.

    A metric's name begins with its kind, as in `samples_reward`. Shares are in percent.
    """

    def __init__(self, trainer: AdversarialTrainer) -> None:
        self._trainer = trainer
        training = trainer.config.training
        gan = trainer.config.gan
        corpus = trainer.corpus
        texts = int(np.clip(_STEPS_OF_TEXTS * trainer.batch_size * gan.num_rollouts, *_TEXTS))
        rows = max(texts // gan.num_rollouts, 1)
        prompts = Prompts(corpus.splits["valid"], corpus.vocabulary, settled(training.sequence_length), [0])
        rng = np.random.default_rng(0)
        whole_share = 1 if training.mask_strategy == "all" else settled(gan.whole_text_share)
        self._batches: dict[str, Batch] = {}
        if whole_share > 0:
            self._batches["samples"] = prompts.whole(rows, rng)
        if whole_share < 1:
            self._batches["fills"] = prompts.with_blanks(0, rows, training.mask_strategy, training.is_present_rate, rng)

    def measure(self) -> Metrics:
        measured: Metrics = {}
        for kind in self._batches:
            metrics, _, _ = self._score(kind, 1.0)
            measured |= {f"{kind}_{name}": value for name, value in metrics.items()}
        return measured

    def at_best_temperature(self) -> Metrics:
        """The metrics at the temperature that earns most, where a repeated sample earns nothing more."""
        found = {}
        for kind in self._batches:
            tried = {temperature: self._score(kind, temperature) for temperature in _TEMPERATURES}
            lowest = min(scores.min() for _, scores, _ in tried.values())
            earned = {each: shared(scores, copies, lowest).mean() for each, (_, scores, copies) in tried.items()}
            best = max(_TEMPERATURES, key=lambda each: (earned[each], each == 1))
            found[f"{kind}_best_temperature"] = best
            found |= {f"{kind}_{name}_at_best_temperature": value for name, value in tried[best][0].items()}
        return found

    def _score(self, kind: str, temperature: float) -> tuple[Metrics, np.ndarray, np.ndarray]:
        """The metrics, each text's score, and among how many copies training would share it."""
        batch = self._batches[kind]
        fake, texts, scores = self._trainer.scored_fills(batch, _SEED, temperature)
        width = batch.targets.shape[1]
        rows = zip(fake.tokens.reshape(-1, width), fake.chosen.reshape(-1, width), strict=True)
        written = [tokens[chosen].tolist() for tokens, chosen in rows]
        if kind == "samples":
            counts = collections.Counter(texts)
            copies = np.array([counts[text] for text in texts])
            copied = samples.are_copies(written, self._training_text, self._trainer.corpus.vocabulary.end).mean()
        else:
            copies = np.ones(len(texts))
            copied = np.all((fake.tokens == batch.targets[:, None]) | ~fake.chosen, axis=2).mean()
        metrics = {
            "reward": float(scores.mean()),
            "distinct": 100 * len(set(map(tuple, written))) / len(written),
            "new": 100 * float(1 - copied),
            "unique_4grams": ngrams.unique_ngrams(_first_tokens(written))["unique_4grams"],
            "count": len(texts),
        }
        return metrics, scores, copies

    @functools.cached_property
    def _training_text(self) -> np.ndarray:
        corpus = self._trainer.corpus
        return samples.running_text(corpus.splits["train"], corpus.vocabulary)

    def examples(self) -> Examples:
        trainer = self._trainer
        objective = trainer.objective
        shown = Batch(
            *(np.concatenate([rows[:3] for rows in part]) for part in zip(*self._batches.values(), strict=True))
        )
        drawn, _, scores = trainer.scored_fills(shown, _SEED)
        batch = shown.as_tensors()
        fake = Rollout(*map(tf.constant, drawn))
        outcomes = tf.constant(standardized(scores).reshape(len(shown.targets), -1), tf.float32)
        context = trainer.family.generator.encode(batch)
        feedback = objective.feedback(batch, context, fake, _noise(), REWARDS["sampled"])
        feedback = feedback._replace(outcomes=trainer.config.gan.reward_weight * outcomes)
        signal = objective.signal(batch, fake, feedback, tf.constant(trainer.average_reward, tf.float32))
        return Examples(shown, Rollout(*(x[:, 0] for x in drawn)), Signal(*(x.numpy()[:, 0] for x in signal)))


def _first_tokens(texts: list[list[int]]) -> list[list[int]]:
    count = np.searchsorted(np.cumsum([len(text) for text in texts]), _VARIETY_TOKENS)
    return texts[: count + 1]


def _noise() -> Noise:
    return Noise(tf.constant([0, 0], tf.int64))


def _first_fill(tensors: tuple[tf.Tensor, ...]) -> list[np.ndarray]:
    """[B, K, T] to [B, T]."""
    return [x.numpy()[:, 0] for x in tensors]


def _unique_4grams(tokens: np.ndarray, where: np.ndarray) -> float:
    return ngrams.unique_ngrams([row[kept].tolist() for row, kept in zip(tokens, where, strict=True)])["unique_4grams"]
