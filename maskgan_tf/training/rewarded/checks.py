"""Checks during training towards a reward: what the model's texts score, and how varied and how new they are."""

import collections
import functools

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.evaluation import metrics, samples
from maskgan_tf.evaluation.quality import baseline
from maskgan_tf.models.noise import Noise
from maskgan_tf.objectives.adversarial import Signal
from maskgan_tf.objectives.outcomes import shared, standardized
from maskgan_tf.objectives.rewards import REWARDS
from maskgan_tf.settings import settled
from maskgan_tf.training.rewarded.texts import Prompts
from maskgan_tf.training.rewarded.trainer import RewardTrainer
from maskgan_tf.training.trainers import Figures
from maskgan_tf.training.validation import Examples, Validator

TEMPERATURES = (0.5, 0.75, 1.0, 1.25)

_STEPS_OF_TEXTS = 3  # A check scores, of each kind, as many texts as so many steps do,
_TEXTS = (64, 256)  # within these limits.
_VARIETY_TOKENS = 1_000  # The share of unique 4-grams falls with more text, and a rule may ask for longer texts.
_SEED = np.zeros(2, np.int64)


class RewardValidator(Validator):
    """Measures whole `samples`, `fills` of held-out text, or both: whichever the stage trains.

    A figure's name begins with its kind, as in `samples_reward`. Shares are in percent.
    """

    _trainer: RewardTrainer

    def __init__(self, trainer: RewardTrainer, tokens: int) -> None:
        super().__init__(trainer, tokens)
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

    def measure(self) -> Figures:
        measured = self._likelihood()
        for kind in self._batches:
            figures, _, _ = self._judge(kind, 1.0)
            measured |= {f"{kind}_{name}": value for name, value in figures.items()}
        return measured

    def references(self) -> Figures:
        """The figures at the temperature that earns most, where a repeated sample earns nothing more."""
        found = {}
        for kind in self._batches:
            tried = {temperature: self._judge(kind, temperature) for temperature in TEMPERATURES}
            lowest = min(scores.min() for _, scores, _ in tried.values())
            earned = {each: shared(scores, copies, lowest).mean() for each, (_, scores, copies) in tried.items()}
            best = max(TEMPERATURES, key=lambda each: (earned[each], each == 1))
            found[f"{kind}_best_temperature"] = best
            found |= {f"{kind}_{name}_at_best_temperature": value for name, value in tried[best][0].items()}
        return found

    def _judge(self, kind: str, temperature: float) -> tuple[Figures, np.ndarray, np.ndarray]:
        """The figures, each text's score, and among how many copies training would share it."""
        batch = self._batches[kind]
        fake, texts, scores = self._trainer.fill(batch, _SEED, temperature)
        width = batch.targets.shape[1]
        rows = zip(fake.tokens.reshape(-1, width), fake.chosen.reshape(-1, width), strict=True)
        written = [tokens[chosen].tolist() for tokens, chosen in rows]
        if kind == "samples":
            counts = collections.Counter(texts)
            copies = np.array([counts[text] for text in texts])
            copied = samples.copied_share(written, self._training_text, self._trainer.corpus.vocabulary.end)
        else:
            copies = np.ones(len(texts))
            copied = np.all((fake.tokens == batch.targets[:, None]) | ~fake.chosen, axis=2).mean()
        figures = {
            "reward": float(scores.mean()),
            "distinct": 100 * len(set(map(tuple, written))) / len(written),
            "new": 100 * float(1 - copied),
            "unique_4grams": metrics.unique_ngrams(_first_tokens(written))["unique_4grams"],
            "count": len(texts),
        }
        return figures, scores, copies

    @functools.cached_property
    def _training_text(self) -> np.ndarray:
        corpus = self._trainer.corpus
        return baseline.running_text(corpus.splits["train"], corpus.vocabulary)

    def examples(self) -> Examples:
        trainer = self._trainer
        game = trainer.game
        shown = Batch(
            *(np.concatenate([rows[:3] for rows in part]) for part in zip(*self._batches.values(), strict=True))
        )
        drawn, _, scores = trainer.fill(shown, _SEED)
        batch = shown.as_tensors()
        fake = Rollout(*map(tf.constant, drawn))
        outcomes = tf.constant(standardized(scores).reshape(len(shown.targets), -1), tf.float32)
        context = trainer.family.generator.encode(batch)
        feedback = game.feedback(batch, context, fake, Noise(tf.constant(_SEED)), REWARDS["sampled"])
        feedback = feedback._replace(outcomes=trainer.config.gan.reward_weight * outcomes)
        signal = game.signal(batch, fake, feedback, tf.constant(trainer.average_reward, tf.float32))
        return Examples(shown, Rollout(*(x[:, 0] for x in drawn)), Signal(*(x.numpy()[:, 0] for x in signal)))


def _first_tokens(texts: list[list[int]]) -> list[list[int]]:
    count = np.searchsorted(np.cumsum([len(text) for text in texts]), _VARIETY_TOKENS)
    return texts[: count + 1]
