"""Word accuracy: hide one word of held-out text, and see whether the model's first guesses restore it.

Only words are hidden, and only what may fill a `___` is guessed. A word that has no id of its own, being unknown or
made of several pieces, is hidden like any other and is always a miss. The baseline that a model has to beat
guesses from how often each word stood beside the same two neighbours in training.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.corpus import Split
from maskgan_tf.inference.calibration import CalibrationFit
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

HIDDEN_WORDS = 1_000
ENOUGH_WORDS = 500
GUESSES = 5
NO_ID = -1

_MOST_RECORDS = 20_000
_MOST_TOKENS = 2_000_000
_SHOWN_EACH_SIDE = 9
_SMOOTHING = 10.0  # Each word is taken to have had this many more neighbours, as common as they are overall.
_GAPS_AT_ONCE = 64
_LEFT_TO_RIGHT_GAPS_AT_ONCE = 8  # Such a model reads the text again for each word that it tries.


class HiddenWord(NamedTuple):
    """A hidden word and the ids on either side of it, as far as its record goes."""

    before: np.ndarray
    after: np.ndarray
    answer: int  # or NO_ID


class Example(NamedTuple):
    text: str  # with ___ for the word
    guess: str
    answer: str


@dataclass(frozen=True)
class Guesses:
    """int [N] and [N, GUESSES]: the answer to each of N gaps, and the ids that were guessed, best first."""

    answers: np.ndarray
    guessed: np.ndarray

    def __len__(self) -> int:
        return len(self.answers)

    def hits(self, tries: int) -> np.ndarray:
        """bool [N]."""
        return np.any(self.guessed[:, :tries] == self.answers[:, None], axis=1)

    def accuracy(self, tries: int) -> float | None:
        return float(self.hits(tries).mean()) if len(self) else None


def draw_gaps(split: Split, tokenizer: Tokenizer, count: int = HIDDEN_WORDS) -> list[HiddenWord]:
    """Up to `count` of the split's words, in a random order that is the same every time."""
    vocabulary = tokenizer.vocabulary
    rng = np.random.default_rng(0)
    split = split.select(rng.permutation(len(split))[:_MOST_RECORDS]).head(_MOST_TOKENS).compact()
    can_hide = tokenizer.is_word.numpy() & ~tokenizer.continues.numpy()
    if vocabulary.unknown != vocabulary.end:
        can_hide[vocabulary.unknown] = True
    is_tail = tokenizer.continues.numpy() | vocabulary.is_spelling(np.arange(len(vocabulary)))

    gaps = []
    for start in rng.permutation(np.flatnonzero(can_hide[split.ids]))[:count]:
        row = np.searchsorted(split.ends, start, "right")
        stop = start + 1
        while stop < split.ends[row] and is_tail[split.ids[stop]]:
            stop += 1
        word = int(split.ids[start])
        has_id = word != vocabulary.unknown and len(vocabulary.without_spelling(split.ids[start:stop])) == 1
        before = split.ids[split.starts[row] : start]
        if vocabulary.first_word_given and not vocabulary.labels:
            before = np.append(split.bos_ids[row], before)
        after = split.ids[stop : split.ends[row]]
        gaps.append(HiddenWord(before, after, word if has_id else NO_ID))
    return gaps


def guessable(tokenizer: Tokenizer) -> np.ndarray:
    """bool [output_size]: the tokens that may fill a `___` on their own."""
    allowed = tokenizer.is_fill if tokenizer.unit == "other" else tokenizer.is_word & ~tokenizer.continues
    return allowed.numpy()[: tokenizer.vocabulary.output_size]


def best_ids(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """[N, V] to int [N, GUESSES]: the allowed ids that score highest. The last repeats if there are too few."""
    count = int(np.clip(allowed.sum(), 1, GUESSES))
    best = tf.math.top_k(np.where(allowed, scores, -np.inf), count).indices.numpy()
    return np.pad(best, [(0, 0), (0, GUESSES - count)], mode="edge")


def guess(
    infiller: Infiller,
    gaps: list[HiddenWord],
    deadlines: Sequence[tuple[int, float]] = (),
    calibration: CalibrationFit | None = None,
) -> Guesses:
    """The model's guesses for the gaps, or for the first of them if time is short.

    Each of the `deadlines` is a number of words, and the `time.monotonic()` at which to stop once it has so many.
    A `calibration` is fed the same predictions.
    """
    runtime = infiller.runtime
    allowed = guessable(infiller.tokenizer)
    answers = np.array([gap.answer for gap in gaps], int)
    true_ids = np.where(answers == NO_ID, infiller.tokenizer.unknown, answers)
    guessed = np.zeros((0, GUESSES), int)
    size = _GAPS_AT_ONCE if runtime.reads_ahead else _LEFT_TO_RIGHT_GAPS_AT_ONCE
    for first in range(0, len(gaps), size):
        rows = slice(first, first + size)
        clozes = [_cloze(gap, runtime.vocabulary) for gap in gaps[rows]]
        log_probs = np.zeros((len(clozes), len(allowed)), np.float32)
        for numbers, table in runtime.distributions(clozes):
            log_probs[numbers] = table
        if not runtime.reads_ahead:
            log_probs = _with_text_after(runtime, clozes, log_probs, allowed)
        guessed = np.concatenate([guessed, best_ids(log_probs, allowed)])
        if calibration:
            calibration.add(log_probs, true_ids[rows])
        if any(len(guessed) >= words and time.monotonic() >= deadline for words, deadline in deadlines):
            break
    return Guesses(answers[: len(guessed)], guessed)


def _with_text_after(runtime: Runtime, clozes: list[Cloze], log_probs: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """As in the search, the best words by the text before divide their probability by the score of the whole text."""
    count = int(np.clip(allowed.sum(), 1, Decoding().beam_size))
    best = tf.math.top_k(np.where(allowed, log_probs, -np.inf), count).indices.numpy()  # [N, count]
    tried = (cloze._replace(hidden=[[token]]) for cloze, tokens in zip(clozes, best, strict=True) for token in tokens)
    scores = runtime.scores(tried, whole_text=True).reshape(best.shape)
    total = np.logaddexp.reduce(np.take_along_axis(log_probs, best, axis=1), axis=1, keepdims=True)
    ranked = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True) + total
    # No word that the search would not have tried can outrank one that it would.
    log_probs = np.where(allowed, np.minimum(log_probs, ranked.min(axis=1, keepdims=True) - 1e-3), log_probs)
    np.put_along_axis(log_probs, best, ranked, axis=1)
    return log_probs


def _cloze(gap: HiddenWord, vocabulary: Vocabulary) -> Cloze:
    """It has no label, which would be a hint that the baseline lacks."""
    after = gap.after[gap.after != vocabulary.end] if vocabulary.whole_records else gap.after  # A cloze ends itself.
    return Cloze([gap.before, after], [[vocabulary.unknown]], vocabulary.end)


class _PairCounts:
    """How often each word stood on one side of each other word."""

    def __init__(self, words: np.ndarray, neighbours: np.ndarray, size: int) -> None:
        self._size = size
        self._pairs, self._counts = np.unique(words.astype(np.int64) * size + neighbours, return_counts=True)

    def of(self, word: int) -> np.ndarray:
        """[V]."""
        first, stop = np.searchsorted(self._pairs, [word * self._size, (word + 1) * self._size])
        return np.bincount(self._pairs[first:stop] % self._size, self._counts[first:stop], self._size)


def guess_by_counting(text: np.ndarray, tokenizer: Tokenizer, gaps: list[HiddenWord]) -> Guesses:
    """Ranks the words by P(word | left) P(word | right) / P(word), as counted in the `running_text`."""
    vocabulary = tokenizer.vocabulary
    size = vocabulary.output_size
    following = _PairCounts(text[:-1], text[1:], size)
    preceding = _PairCounts(text[1:], text[:-1], size)
    overall = (np.bincount(text, minlength=size) + 1e-3) / len(text)

    def nearest(ids: np.ndarray) -> int:
        return next((int(token) for token in ids if token < size), vocabulary.end)

    def scores(gap: HiddenWord) -> np.ndarray:
        from_left = following.of(nearest(gap.before[::-1])) + _SMOOTHING * overall
        from_right = preceding.of(nearest(gap.after)) + _SMOOTHING * overall
        return from_left * from_right / overall

    allowed = guessable(tokenizer)
    guessed = np.zeros((len(gaps), GUESSES), int)
    for first in range(0, len(gaps), _GAPS_AT_ONCE):
        rows = slice(first, first + _GAPS_AT_ONCE)
        guessed[rows] = best_ids(np.stack([scores(gap) for gap in gaps[rows]]), allowed)
    return Guesses(np.array([gap.answer for gap in gaps], int), guessed)


def examples(tokenizer: Tokenizer, gaps: list[HiddenWord], guesses: Guesses, count: int = 3) -> list[Example]:
    """The first gaps that can be shown with no unknown word, whether or not the guess was right."""
    found = []
    for gap, guessed in zip(gaps, guesses.guessed, strict=False):
        if gap.answer != NO_ID:
            before, after = _in_sight(gap, tokenizer)
            has_unknown = tokenizer.unknown in before or tokenizer.unknown in after
            found.append((has_unknown, before, after, [guessed[0], gap.answer]))
    found.sort(key=lambda each: each[0])
    return [_example(tokenizer, *each[1:]) for each in found[:count]]


def _in_sight(gap: HiddenWord, tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The ids on the gap's own line, and one more on each side than is shown, if the line has that many."""
    before = gap.before[-_SHOWN_EACH_SIDE - 1 :].tolist()
    after = gap.after[: _SHOWN_EACH_SIDE + 1].tolist()
    while tokenizer.end in before:
        before.pop(0)
    while tokenizer.end in after:
        after.pop()
    return before, after


def _example(tokenizer: Tokenizer, before: list[int], after: list[int], fills: list[int]) -> Example:
    """`fills` is the guess and the answer."""
    rows = tokenizer.spell(tf.constant([[*before, fill, *after] for fill in fills], tf.int32)).numpy()
    guessed, true = ([word.decode() for word in row] for row in rows)
    answer = true[len(before)]
    true[len(before)] = " ___" if answer.startswith(" ") else "___"
    if len(before) > _SHOWN_EACH_SIDE:
        true[0] = "..."
    if len(after) > _SHOWN_EACH_SIDE:
        true[-1] = " ..."
    return Example("".join(true).strip(), guessed[len(before)].strip(), answer.strip())
