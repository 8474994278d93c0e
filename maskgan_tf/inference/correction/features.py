"""What counts for and against a candidate, and by how much.

A candidate's score is the sum of its `CandidateFeatures` times the `WEIGHTS`. With weights of 1 on `context` and
`channel` alone, that is the plain noisy channel. The rest protects names and numbers, and allows for edits that come in
bursts.

The scores rank candidates well, but they assume that the true one is among them, which in a badly damaged excerpt it
often is not. `CONFIDENCE` allows for that. `benchmarks/correction.py --fit` finds both, by maximum likelihood.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference.correction.context import Edge
from maskgan_tf.inference.correction.excerpts import Excerpt, folded
from maskgan_tf.inference.correction.lattice import Document

_USUAL_SHARE_UNLISTED = 0.1
_LEAST_DOUBT = 0.01


class CandidateFeatures(NamedTuple):
    context: float = 0  # the log-probability of the words in their place
    frequency: float = 0  # their log-frequency
    words: float = 0

    # For a token that stays as it is.
    unlisted: float = 0
    unlisted_letters: float = 0
    unlisted_frequency: float = 0
    has_relative: float = 0  # it is unlisted, and differs from a listed word by a usual ending
    odd_shape: float = 0  # digits among letters, or a capital after a small letter
    lone_letter: float = 0

    # For a change.
    change: float = 0
    channel: float = 0  # the log-probability of its edits
    distance: float = 0
    distance_a_letter: float = 0
    noise: float = 0  # the log of how many of the excerpt's other tokens are unlisted, against the usual share
    of_listed: float = 0  # every token that it changes is a listed word
    of_name: float = 0  # it changes a letter of a token with a capital
    of_digit: float = 0
    of_ending: float = 0  # it changes only the last letters, as between two forms of one word
    of_listed_ending: float = 0
    of_accent: float = 0  # it changes an accented letter, or a word that ends in an apostrophe and a letter
    of_unlisted_name: float = 0
    speck: float = 0
    speck_letters: float = 0
    only_spaces: float = 0  # it changes no letter
    joins: float = 0
    joins_listed: float = 0
    splits: float = 0
    brings_unlisted: float = 0

    # For a change in a file from an OCR engine.
    doubt: float = 0  # the log of how much less sure the engine was of these tokens than it usually is
    is_suggested: float = 0  # the engine gave this word as an alternative


WEIGHTS = CandidateFeatures(
    context=0.69,
    frequency=0.14,
    words=-1.25,
    unlisted=-4.14,
    unlisted_letters=0.24,
    unlisted_frequency=-0.14,
    has_relative=3.22,
    odd_shape=2.04,
    lone_letter=0.29,
    change=-3.66,
    channel=0.56,
    distance=-0.59,
    distance_a_letter=0.95,
    noise=2.34,
    of_listed=2.18,
    of_name=-0.8,
    of_digit=1.11,
    of_ending=0.71,
    of_listed_ending=-1.56,
    of_accent=-0.66,
    of_unlisted_name=-0.76,
    speck=0.83,
    speck_letters=-2.93,
    only_spaces=0.82,
    joins=0.5,
    joins_listed=-0.64,
    splits=0.08,
    brings_unlisted=-0.35,
    doubt=1.0,
    is_suggested=1.0,
)


class Confidence(NamedTuple):
    """A logistic regression from some of a change's `CandidateFeatures` to the probability that it is right."""

    change: float
    distance: float
    noise: float
    channel: float
    context: float
    log_odds: float  # of the change, among the candidates that were weighed
    has_pieces: float  # such a model lists more words, so the true one is missing less often

    @classmethod
    def inputs(cls, evidence: np.ndarray, shares: np.ndarray, has_pieces: bool) -> np.ndarray:
        """[edges, its fields], from the edges' features and their probabilities among the candidates."""
        columns = [CandidateFeatures._fields.index(name) for name in cls._fields[:-2]]
        log_odds = np.log((shares + 1e-30) / (1.001 - shares))
        return np.column_stack([evidence[:, columns], log_odds, np.full(len(shares), has_pieces)])

    def probabilities(self, evidence: np.ndarray, shares: np.ndarray, has_pieces: bool) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -self.inputs(evidence, shares, has_pieces) @ np.array(self)))


CONFIDENCE = Confidence(
    change=0.46, distance=0.37, noise=-0.54, channel=0.1, context=0.12, log_odds=0.67, has_pieces=0.4
)


def features(document: Document, excerpt: Excerpt, edges: Sequence[Edge]) -> np.ndarray:
    """[edges, fields of `CandidateFeatures`]."""
    is_listed = [document.lexicon.is_listed(folded(token.text)) for token in excerpt.tokens]
    looks_wrong = [
        not listed and token.text[0].islower() for listed, token in zip(is_listed, excerpt.tokens, strict=True)
    ]
    rows = []
    for edge in edges:
        first, stop, spelling, _ = edge.span
        common = {"context": edge.log_prob, "frequency": edge.log_frequency, "words": len(edge.candidate.words)}
        if edge.candidate.edits:
            others_wrong = sum(looks_wrong) - sum(looks_wrong[first:stop])
            share = (others_wrong + 5 * _USUAL_SHARE_UNLISTED) / (len(is_listed) + 5)
            fields = _of_change(document, excerpt, edge, all(is_listed[first:stop]))
            rows.append(CandidateFeatures(**common, **fields, noise=math.log(share / _USUAL_SHARE_UNLISTED)))
        else:
            rows.append(
                CandidateFeatures(**common, **_of_token(document, excerpt.tokens[first].text, is_listed[first], edge))
            )
    return np.array(rows, np.float64)


def _of_token(document: Document, text: str, is_listed: bool, edge: Edge) -> dict[str, float]:
    has_inner_capital = text[1:] != text[1:].lower() and not text.isupper()
    has_inner_digit = text[0].isalpha() and any(map(str.isdigit, text))
    fields = {"odd_shape": has_inner_capital or has_inner_digit, "lone_letter": len(text) == 1 and text.isalpha()}
    if is_listed:
        return dict(fields)
    has_relative = document.lexicon.listed.has_relative(edge.span.spelling)
    return fields | {
        "has_relative": has_relative,
        "unlisted": 1,
        "unlisted_letters": len(text),
        "unlisted_frequency": edge.log_frequency,
    }


def _of_change(document: Document, excerpt: Excerpt, edge: Edge, all_listed: bool) -> dict[str, float]:
    first, stop, spelling, letters = edge.span
    words, edits = edge.candidate
    text = excerpt.tokens[first].text
    only_spaces = "".join(words) == letters
    distance = sum(1 if right == wrong[::-1] else max(len(right), len(wrong)) for right, wrong in edits)
    shared = min(len(letters), len(words[0])) - 1 if len(words) == 1 else 0
    is_ending = shared >= 4 and not only_spaces and letters[:shared] == words[0][:shared]
    is_name = text[0].isupper() and first > 0 and len(text) > 3 and not only_spaces
    doubts = [1 - token.confidence for token in excerpt.tokens[first:stop] if token.confidence is not None]
    return {
        "doubt": math.log((max([*doubts, 0]) + _LEAST_DOUBT) / (document.usual_doubt + _LEAST_DOUBT)) if doubts else 0,
        "is_suggested": stop == first + 1 and " ".join(words) in excerpt.tokens[first].alternatives,
        "change": 1,
        "channel": document.channel.log_prob(edits),
        "distance": distance,
        "distance_a_letter": distance / len(spelling),
        "of_listed": all_listed,
        "of_name": is_name,
        "of_unlisted_name": is_name and not all_listed and text.istitle() and stop == first + 1,
        "of_digit": text[0].isdigit() and len(letters) <= 3,
        "of_ending": is_ending,
        "of_listed_ending": is_ending and all_listed,
        "of_accent": any(not wrong.isascii() and wrong.isalpha() for _, wrong in edits) or letters[-2:-1] == "'",
        "speck": not words,
        "speck_letters": 0 if words else len(letters),
        "only_spaces": only_spaces,
        "joins": stop - first - 1,
        "joins_listed": all_listed and stop - first > 1,
        "splits": max(len(words) - 1, 0),
        "brings_unlisted": sum(not document.lexicon.is_listed(word) for word in words),
    }
