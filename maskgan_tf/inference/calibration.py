"""Making a fill's probability mean what it says: of the fills that get 40%, four in ten are right.

The search already counts the chance that the true word is unknown to the model. What it needs for that, and a curve
that takes out the overconfidence that is left, are fitted here on held-out text.
"""

import dataclasses
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.constraints import TokenClasses
from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings, setting
from maskgan_tf.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

FEWEST_WORDS_TO_FIT = 50
_GUESSES = 3


class _Clue(NamedTuple):
    """What someone may know of a lost word: how many of its first and last letters, and whether its length."""

    first: int
    last: int
    length: bool

    def pattern(self, word: str) -> str | None:
        """None if the clue would give the whole word away."""
        lost = len(word) - self.first - self.last
        if lost < (1 if self.length else 0):
            return None
        return word[: self.first] + ("?" * lost if self.length else "*") + word[self.first + lost :]


_CLUES = (_Clue(2, 1, True), _Clue(1, 0, True), _Clue(2, 1, False), _Clue(1, 0, False))


@dataclass(frozen=True, kw_only=True)
class Calibration(Settings):
    """The defaults serve a model that has not been calibrated."""

    unknown: float = setting(0.05, "The chance of an unknown word, beyond what the model gives <unk>.", low=0, high=1)
    exponent: float = setting(
        1.0, "If a pattern fits a share s of known words, it fits s to this power of the rest.", low=0.1, high=4
    )
    slope: float = setting(1.0, "Multiplies the log-odds of a fill.", low=0.1, high=1)
    shift: float = setting(0.0, "Is added to them.", low=-10, high=10)
    pattern_slope: float = setting(1.0, "The slope under a pattern.", low=0.1, high=1)
    pattern_shift: float = setting(0.0, "The shift under a pattern.", low=-10, high=10)

    @classmethod
    def of(cls, card: Mapping[str, Any]) -> "Calibration":
        quality = card.get("quality")
        stored = quality.get("calibration") if isinstance(quality, Mapping) else None
        try:
            return cls(**stored or {})
        except (TypeError, UserError):
            log.warning("The calibration in the model's card is damaged, so probabilities may be too high.")
            return cls()

    def lowered(self, probability: float, has_pattern: bool) -> float:
        """The chance that a fill is right, from its share of all that could fill the blanks. Fills keep their order."""
        slope, shift = (self.pattern_slope, self.pattern_shift) if has_pattern else (self.slope, self.shift)
        probability = min(probability, 1.0)
        return min(probability, _curve(probability, slope, math.exp(shift)))

    def apply(self, probabilities: tf.Tensor, has_pattern: tf.Tensor) -> tf.Tensor:
        """`lowered`, in a graph, for float64 `probabilities`. `has_pattern` broadcasts to them."""
        slope = tf.where(has_pattern, np.float64(self.pattern_slope), np.float64(self.slope))
        scale = tf.where(has_pattern, np.exp(self.pattern_shift), np.exp(self.shift))
        probabilities = tf.minimum(probabilities, 1)
        return tf.minimum(probabilities, _curve(probabilities, slope, scale))


def _curve(p: Any, slope: float, scale: float) -> Any:
    """Platt scaling of the log-odds. It is used only to lower a probability, so that no set sums to more than 1."""
    odds = scale * p**slope
    return odds / (odds + (1 - p) ** slope)


class _Case(NamedTuple):
    """One hidden word, with or without a pattern."""

    best: list[float]  # the model's probabilities of its best guesses that fit
    is_right: list[bool]
    fitting: float  # the probability of all known tokens that fit
    unknown: float  # that of <unk>
    share: float  # of the vocabulary, that fits
    is_unknown: bool


class CalibrationFit:
    """Collects what a model made of hidden words, without a pattern and with each of the `_CLUES`, and fits to that."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._unknown_id = tokenizer.unknown
        self._has_words = tokenizer.unit == "words"
        classes = TokenClasses(tokenizer)
        self._fitting = np.flatnonzero(classes.word if self._has_words else classes.fill)
        self._spellings = [token.lower() for token in tokenizer.vocabulary.tokens]
        self._by_pattern: dict[str | None, list[int]] = defaultdict(list)
        for index, clue in itertools.product(self._fitting.tolist(), _CLUES if self._has_words else ()):
            self._by_pattern[clue.pattern(self._spellings[index])].append(index)
        self._rng = np.random.default_rng(0)
        self._plain: list[_Case] = []
        self._patterned: list[_Case] = []

    def add(self, log_probs: np.ndarray, answers: np.ndarray) -> None:
        """`log_probs` [N, V] is from `Runtime.distributions`. `answers` [N] has the true ids, or that of `<unk>`."""
        for probabilities, answer in zip(np.exp(log_probs), answers.tolist(), strict=True):
            if self._fitting.size:
                self._plain.append(self._case(probabilities, self._fitting, answer))
            if self._fitting.size and self._has_words:
                self._patterned += [self._case(probabilities, ids, answer) for ids in self._matches(answer)]

    def numbers(self) -> dict[str, float]:
        """The numbers for `card["quality"]["calibration"]`, or none if there were too few words."""
        plain = self._plain
        patterned = self._patterned
        if len(plain) < FEWEST_WORDS_TO_FIT:
            return {}
        fitted = Calibration()
        unknown = 0.0
        if self._has_words:
            # One more unknown word than was seen, as the next text may well bring one.
            rate = (sum(case.is_unknown for case in plain) + 1) / (len(plain) + 1)
            expected = float(np.mean([case.unknown / (case.fitting + case.unknown) for case in plain]))
            unknown = min(max((rate - expected) / max(1 - rate, 1e-3), 1 / len(plain)), 1.0)
            fitted = dataclasses.replace(fitted, unknown=unknown)
        slope, shift = _fit_curve(*_guesses(plain, unknown, 0))
        fitted = dataclasses.replace(fitted, slope=slope, shift=shift)
        if len(patterned) >= FEWEST_WORDS_TO_FIT:
            exponent = min(np.arange(0.5, 2.01, 0.05), key=lambda each: _log_loss(*_guesses(patterned, unknown, each)))
            slope, shift = _fit_curve(*_guesses(patterned, unknown, exponent))
            fitted = dataclasses.replace(fitted, exponent=float(exponent), pattern_slope=slope, pattern_shift=shift)
        return {name: round(value, 4) for name, value in dataclasses.asdict(fitted).items()}

    def _matches(self, answer: int) -> Iterator[np.ndarray]:
        """The known words that fit each clue. The letters of an unknown word are lost, so a rare word stands in."""
        is_unknown = answer == self._unknown_id
        word = int(self._rng.choice(self._fitting[len(self._fitting) // 2 :])) if is_unknown else answer
        for pattern in filter(None, (clue.pattern(self._spellings[word]) for clue in _CLUES)):
            ids = np.array(self._by_pattern[pattern], int)
            ids = ids[ids != word] if is_unknown else ids
            if ids.size:
                yield ids

    def _case(self, probabilities: np.ndarray, ids: np.ndarray, answer: int) -> _Case:
        ours = probabilities[ids]
        best = np.argpartition(-ours, min(_GUESSES, len(ids)) - 1)[:_GUESSES]
        return _Case(
            best=ours[best].tolist(),
            is_right=(ids[best] == answer).tolist(),
            fitting=float(ours.sum()),
            unknown=float(probabilities[self._unknown_id]),
            share=len(ids) / len(self._fitting),
            is_unknown=answer == self._unknown_id,
        )


def _guesses(cases: list[_Case], floor: float, exponent: float) -> tuple[np.ndarray, np.ndarray]:
    """The probability of every guess, as the search works it out, and whether it is right."""
    totals = [case.fitting + (case.unknown + floor) * case.share**exponent for case in cases]
    probabilities = [best / total for case, total in zip(cases, totals, strict=True) for best in case.best]
    return np.minimum(probabilities, 1), np.array([right for case in cases for right in case.is_right])


def _log_loss(probabilities: np.ndarray, is_right: np.ndarray) -> float:
    return -float(np.sum(np.log(np.maximum(np.where(is_right, probabilities, 1 - probabilities), 1e-6))))


def _fit_curve(probabilities: np.ndarray, is_right: np.ndarray) -> tuple[float, float]:
    """The likeliest slope and shift, with a weak pull towards no change."""

    def loss(slope: float, shift: float) -> float:
        lowered = np.minimum(probabilities, _curve(probabilities, slope, math.exp(shift)))
        return _log_loss(lowered, is_right) + (slope - 1) ** 2 + shift**2 / 2

    grid = itertools.product(np.linspace(0.3, 1, 15).tolist(), np.linspace(-2.5, 1, 36).tolist())
    return min(grid, key=lambda pair: loss(*pair))
