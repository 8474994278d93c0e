"""Making a fill's probability mean what it says: of the fills that get 40%, four in ten are right.

The search already counts the chance that the true word is unknown to the model. What it needs for that, and a curve
that takes out the overconfidence that is left, are fitted here on held-out text.
"""

import dataclasses
import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.inference.scoring.scorer import Row
from maskgan_tf.settings import Settings, setting
from maskgan_tf.text.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

log = logging.getLogger(__name__)

_FEWEST_WORDS = 50
_WORDS_AT_ONCE = 64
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

    def apply(self, probabilities: tf.Tensor, has_pattern: tf.Tensor) -> tf.Tensor:
        """Calibrates float64 `probabilities`, which keep their order. `has_pattern` broadcasts to them."""
        slope = tf.where(has_pattern, np.float64(self.pattern_slope), np.float64(self.slope))
        scale = tf.where(has_pattern, np.exp(self.pattern_shift), np.exp(self.shift))
        probabilities = tf.minimum(probabilities, 1)
        return tf.minimum(probabilities, _curve(probabilities, slope, scale))


def _curve(p: np.ndarray, slope: float, scale: float) -> np.ndarray:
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


def fit(
    infiller: "Infiller", held_out_texts: Sequence[str], words: int = 1_500, deadline: float = math.inf
) -> dict[str, float]:
    """The numbers for `card["quality"]["calibration"]`, or none if there is too little text.

    It hides up to `words` words, one at a time; fewer if `time.monotonic()` passes the `deadline`.
    """
    plain, patterned = _cases(infiller, held_out_texts, words, deadline)
    if len(plain) < _FEWEST_WORDS:
        return {}
    fitted = Calibration()
    unknown = 0.0
    if infiller.tokenizer.unit == "words":
        # One more unknown word than was seen, as the next text may well bring one.
        rate = (sum(case.is_unknown for case in plain) + 1) / (len(plain) + 1)
        expected = float(np.mean([case.unknown / (case.fitting + case.unknown) for case in plain]))
        unknown = min(max((rate - expected) / max(1 - rate, 1e-3), 1 / len(plain)), 1.0)
        fitted = dataclasses.replace(fitted, unknown=unknown)
    slope, shift = _fit_curve(*_guesses(plain, unknown, 0))
    fitted = dataclasses.replace(fitted, slope=slope, shift=shift)
    if len(patterned) >= _FEWEST_WORDS:
        exponent = min(np.arange(0.5, 2.01, 0.05), key=lambda each: _log_loss(*_guesses(patterned, unknown, each)))
        slope, shift = _fit_curve(*_guesses(patterned, unknown, exponent))
        fitted = dataclasses.replace(fitted, exponent=float(exponent), pattern_slope=slope, pattern_shift=shift)
    return {name: round(value, 4) for name, value in dataclasses.asdict(fitted).items()}


def _cases(infiller: "Infiller", texts: Sequence[str], most: int, deadline: float) -> tuple[list[_Case], list[_Case]]:
    """What the model makes of hidden words: without a pattern, and with each of the `_CLUES`."""
    has_words = infiller.tokenizer.unit == "words"
    classes = infiller.graph.classes
    can_fill = np.flatnonzero(classes.word if has_words else classes.fill)
    spellings = [token.lower() for token in infiller.model.vocabulary.tokens]
    fitting: dict[str | None, list[int]] = defaultdict(list)
    for index, clue in itertools.product(can_fill.tolist(), _CLUES if has_words else ()):
        fitting[clue.pattern(spellings[index])].append(index)
    rng = np.random.default_rng(0)

    def matches(word: str) -> Iterator[np.ndarray]:
        """The known words that fit each clue. If a word's letters are lost too, a rare word stands in, as unknown."""
        stand_in = rng.choice(can_fill[len(can_fill) // 2 :]) if word == UNKNOWN else None
        spelling = word.lower() if stand_in is None else spellings[stand_in]
        for pattern in filter(None, (clue.pattern(spelling) for clue in _CLUES)):
            ids = np.array(fitting[pattern], int)
            if np.any(ids != stand_in):
                yield ids[ids != stand_in]

    def case(probabilities: np.ndarray, ids: np.ndarray, answer: int) -> _Case:
        ours = probabilities[ids]
        best = np.argpartition(-ours, min(_GUESSES, len(ids)) - 1)[:_GUESSES]
        unknown = float(probabilities[infiller.tokenizer.unknown])
        is_unknown = answer == infiller.tokenizer.unknown
        is_right = (ids[best] == answer).tolist()
        return _Case(ours[best].tolist(), is_right, float(ours.sum()), unknown, len(ids) / len(can_fill), is_unknown)

    plain, patterned = [], []
    hidden = itertools.islice(_hidden_words(infiller, texts, most, set(can_fill.tolist())), most)
    while can_fill.size and time.monotonic() < deadline and (batch := list(itertools.islice(hidden, _WORDS_AT_ONCE))):
        distributions = np.exp(infiller.scorer.first_blank_log_probs([row for row, _ in batch]))
        for (row, word), probabilities in zip(batch, distributions, strict=True):
            answer = row.tokens[row.is_blank.index(True)]
            plain.append(case(probabilities, can_fill, answer))
            patterned += [case(probabilities, ids, answer) for ids in matches(word)]
    return plain, patterned


def _hidden_words(
    infiller: "Infiller", texts: Sequence[str], most_texts: int, can_fill: set[int]
) -> Iterator[tuple[Row, str]]:
    """In a random order that is the same every time: a row that hides one token, and the word as it was written."""
    rng = np.random.default_rng(0)
    encoded = infiller.scorer.encode([texts[index] for index in rng.permutation(len(texts))[:most_texts]])
    can_hide = can_fill | {infiller.tokenizer.unknown}
    places = [(text, at) for text in encoded for at, token in enumerate(text.ids) if token in can_hide]
    for index in rng.permutation(len(places)):
        text, at = places[index]
        yield infiller.scorer.hiding(text.ids, at, at + 1, infiller.tokenizer.end), text.words[at]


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
