"""From a text's candidates to its edited texts. NumPy only."""

import bisect
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference.augmentation.candidates import FIT_WEIGHT, LIKENESS_WEIGHT, Original, Place
from maskgan_tf.inference.augmentation.lexicon import is_same_word
from maskgan_tf.inference.options import Sampling
from maskgan_tf.text import prose

# A logistic regression's, for whether an edit leaves a good sentence. docs/augmenting.md says how it was fitted.
_BIAS = 0.6
_SAME_STEM = -0.85  # As in work for working, which seldom keeps the grammar.
_STEM_LETTERS = 4
_IN_NAME = -1.0  # This one is not fitted. Such a word may carry the label.

_PART_CHARACTERS = 200
_WORDS_APART = 2  # The fewest between two edits, since each was weighed with its neighbours as they stand.


class WordEdit(NamedTuple):
    """A new word for a place, with the log-odds that it leaves a good sentence."""

    start: int
    end: int
    word: str
    log_odds: float


class Part(NamedTuple):
    """Some sentences of a text, from `start` to `end`, that are judged together."""

    original: Original
    start: int
    end: int
    places: list[Place]

    def edited(self, edits: Sequence[WordEdit] = ()) -> str:
        """The edits are in order."""
        text = self.original.text
        kept = zip([self.start, *(edit.end for edit in edits)], edits, strict=False)
        done = edits[-1].end if edits else self.start
        return "".join(text[start : edit.start] + edit.word for start, edit in kept) + text[done : self.end]


def parts(original: Original) -> Iterator[Part]:
    """A short text is one. A long one is cut at the ends of sentences, or before a word if there are none."""
    text = original.text
    sentence_ends = [match.end() for match in prose.SENTENCE_END.finditer(text)]
    starts = [place.start for place in original.places]
    start = 0
    while start < len(text):
        end = len(text)
        if end - start > 1.5 * _PART_CHARACTERS:
            sentence_end = _first_from(sentence_ends, start + _PART_CHARACTERS // 2, end)
            end = min(sentence_end, _first_from(starts, start + 2 * _PART_CHARACTERS, end))
        inside = slice(bisect.bisect_left(starts, start), bisect.bisect_left(starts, end))
        yield Part(original, start, end, original.places[inside])
        start = end


def _first_from(offsets: list[int], least: int, otherwise: int) -> int:
    index = bisect.bisect_left(offsets, least)
    return offsets[index] if index < len(offsets) else otherwise


def likeliest(part: Part, count: int, sampling: Sampling) -> list[WordEdit]:
    """The edits of one word that are most worth judging, by how well it fits and how like the old word it is."""
    edits = []
    for place in part.places:
        old = part.original.text[place.start : place.end].casefold()
        scores = FIT_WEIGHT * place.fits + LIKENESS_WEIGHT * place.likeness
        for index in range(_considered(scores, sampling)):
            new = place.candidates[index]
            has_stem = is_same_word(old, new) or len(os.path.commonprefix([old, new.casefold()])) >= _STEM_LETTERS
            log_odds = _BIAS + float(scores[index]) + _SAME_STEM * has_stem + _IN_NAME * place.in_name
            edits.append(WordEdit(place.start, place.end, _cased(part.original, place, new), log_odds))
    distinct = {edit[:3]: edit for edit in sorted(edits, key=lambda edit: edit.log_odds)}
    return sorted(distinct.values(), key=lambda edit: -edit.log_odds)[:count]


def _considered(scores: np.ndarray, sampling: Sampling) -> int:
    """How many of a place's candidates, which are best first, `top_k` and `top_p` leave."""
    chances = np.exp((scores - scores.max(initial=-np.inf)) / FIT_WEIGHT)[: sampling.top_k or None]
    return int(np.sum(np.cumsum(chances) - chances < sampling.top_p * chances.sum()))


def combinations(
    part: Part, log_probs: Mapping[WordEdit, float], share: float, least: float, count: int
) -> dict[tuple[WordEdit, ...], float]:
    """The `count` likeliest sets of several edits, each with the sum of their `log_probs`, which is at `least` that."""
    found: dict[tuple[WordEdit, ...], float] = {}
    latest: dict[tuple[WordEdit, ...], float] = {(edit,): log_prob for edit, log_prob in log_probs.items()}
    for _ in range(round(share * len(part.places)) - 1):
        longer = [
            ((*edits, edit), total + log_prob)
            for (edits, total), (edit, log_prob) in itertools.product(latest.items(), log_probs.items())
            if total + log_prob >= least and _are_apart(part, edits[-1], edit)
        ]
        latest = dict(sorted(longer, key=lambda pair: -pair[1])[:count])
        found |= latest
    return dict(sorted(found.items(), key=lambda pair: -pair[1])[:count])


def _are_apart(part: Part, first: WordEdit, second: WordEdit) -> bool:
    return len(prose.words(part.original.text[first.end : second.start])) >= _WORDS_APART


def _cased(original: Original, place: Place, new: str) -> str:
    """The new word, with the capitals of the one that it replaces."""
    if original.is_in_capitals:
        return new.upper()
    return new[0].upper() + new[1:] if original.text[place.start].isupper() else new
