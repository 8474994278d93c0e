"""Word accuracy: hide one word of held-out text, and see whether the model's first guesses restore it.

Only words are hidden, and only what may fill a `___` is guessed. A word that has no id of its own, being unknown or
made of several pieces, is hidden like any other and is always a miss.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.text.tokenizer import Tokenizer

HIDDEN_WORDS = 1_000
GUESSES = 5
NO_ID = -1

_FIRST_BATCH = 32  # Small, so that a slow model overruns a deadline by little.
_TOKENS_A_BATCH = 2_000
_MOST_RECORDS = 20_000
_MOST_TOKENS = 2_000_000
_SHOWN_EACH_SIDE = 9


class Gap(NamedTuple):
    """A hidden word and the ids on either side of it, as far as its record goes."""

    opener: int  # the id before the record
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


def draw_gaps(split: Split, tokenizer: Tokenizer, count: int = HIDDEN_WORDS) -> list[Gap]:
    """Up to `count` of the split's words, in a random order that is the same every time."""
    vocabulary = tokenizer.vocabulary
    rng = np.random.default_rng(0)
    split = split.select(rng.permutation(len(split))[:_MOST_RECORDS]).head(_MOST_TOKENS).compact()
    can_hide = tokenizer.is_word.numpy() & ~tokenizer.continues.numpy()
    if vocabulary.unknown != vocabulary.end:
        can_hide[vocabulary.unknown] = True
    is_tail = tokenizer.continues.numpy() | vocabulary.spelling_pieces
    is_label = np.isin(split.openers, list(vocabulary.labels.values()))
    openers = np.where(is_label, vocabulary.end, split.openers)  # A label would be a hint that the baseline lacks.

    gaps = []
    for start in rng.permutation(np.flatnonzero(can_hide[split.ids]))[:count]:
        row = np.searchsorted(split.ends, start, "right")
        stop = start + 1
        while stop < split.ends[row] and is_tail[split.ids[stop]]:
            stop += 1
        word = int(split.ids[start])
        has_id = word != vocabulary.unknown and (stop == start + 1 or vocabulary.hides_whole_words)
        before = split.ids[split.starts[row] : start]
        after = split.ids[stop : split.ends[row]]
        gaps.append(Gap(int(openers[row]), before, after, word if has_id else NO_ID))
    return gaps


def guessable(tokenizer: Tokenizer) -> np.ndarray:
    """bool [outputs]: the tokens that may fill a `___` on their own."""
    allowed = tokenizer.is_fill if tokenizer.unit == "other" else tokenizer.is_word & ~tokenizer.continues
    return allowed.numpy()[: tokenizer.vocabulary.outputs]


def best_ids(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """[N, V] to int [N, GUESSES]: the allowed ids that score highest. The last repeats if there are too few."""
    count = int(np.clip(allowed.sum(), 1, GUESSES))
    best = tf.math.top_k(np.where(allowed, scores, -np.inf), count).indices.numpy()
    return np.pad(best, [(0, 0), (0, GUESSES - count)], mode="edge")


def guess(infiller: Infiller, gaps: list[Gap], deadline: float = math.inf) -> Guesses:
    """The model's guesses for the gaps; for the first of them only, if `time.monotonic()` nears the deadline."""
    allowed = guessable(infiller.tokenizer)
    largest_batch = max(_TOKENS_A_BATCH // infiller.length, 1)
    guessed = np.zeros((0, GUESSES), int)
    size = min(_FIRST_BATCH, largest_batch)
    while size > 0 and len(guessed) < len(gaps):
        started = time.monotonic()
        batch = _batch(gaps[len(guessed) :][:size], infiller)
        logits, _ = infiller.generator.read_window(batch)  # Eagerly: for a few calls, that is quicker than tracing.
        guessed = np.concatenate([guessed, best_ids(logits.numpy(), allowed)])
        size = rows_in_time(size, started, deadline, largest_batch)
    return Guesses(np.array([gap.answer for gap in gaps[: len(guessed)]], int), guessed)


def rows_in_time(rows: int, started: float, deadline: float, most: int) -> int:
    """How many rows the next batch has time for, given that `rows` took from `started` until now."""
    now = time.monotonic()
    return int(np.clip(rows * (deadline - now) / max(now - started, 1e-6), 0, most))


def _batch(gaps: list[Gap], infiller: Infiller) -> Batch:
    """A window for each gap, with the blank as near its middle as the record allows."""
    length = infiller.length
    tokens = np.full((len(gaps), length + 1), infiller.tokenizer.end, np.int32)
    missing = np.zeros((len(gaps), length), bool)
    lengths = np.zeros(len(gaps), int)
    for row, gap in enumerate(gaps):
        left = min(len(gap.before), max(length // 2, length - 1 - len(gap.after)))
        after = gap.after[: length - 1 - left]
        tokens[row, : left + 1] = np.append(gap.opener, gap.before[-left - 1 :])[-left - 1 :]
        tokens[row, left + 2 :][: len(after)] = after
        missing[row, left] = True
        lengths[row] = left + 1 + len(after)
    width = lengths.max()
    labels = np.array([gap.opener for gap in gaps], np.int32)
    batch = Windows(tokens[:, : width + 1], lengths, labels).hiding(missing[:, :width])
    return (batch.blind() if infiller.model.blind else batch).as_tensors()


def examples(tokenizer: Tokenizer, gaps: list[Gap], guesses: Guesses, count: int = 3) -> list[Example]:
    """The first gaps that can be shown with no unknown word, whether or not the guess was right."""
    found = []
    for gap, guessed in zip(gaps, guesses.guessed, strict=False):
        if gap.answer != NO_ID:
            before, after = _in_sight(gap, tokenizer)
            has_unknown = tokenizer.unknown in before or tokenizer.unknown in after
            found.append((has_unknown, before, after, [guessed[0], gap.answer]))
    found.sort(key=lambda each: each[0])
    return [_spelt(tokenizer, *each[1:]) for each in found[:count]]


def _in_sight(gap: Gap, tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The ids on the gap's own line, and one more on each side than is shown, if the line has that many."""
    before = gap.before[-_SHOWN_EACH_SIDE - 1 :].tolist()
    after = gap.after[: _SHOWN_EACH_SIDE + 1].tolist()
    while tokenizer.end in before:
        before.pop(0)
    while tokenizer.end in after:
        after.pop()
    return before, after


def _spelt(tokenizer: Tokenizer, before: list[int], after: list[int], fills: list[int]) -> Example:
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
