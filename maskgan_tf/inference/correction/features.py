"""What counts for and against a reading, and by how much.

A reading's score is the sum of its `Features` times the `WEIGHTS`. With weights of 1 on `context` and `slips` alone,
that is the plain noisy channel. The rest makes the probabilities true: it protects names and numbers, and allows for
slips that come in bursts. `benchmarks/correction.py --fit` finds the weights, by maximum likelihood.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference.correction.context import Edge
from maskgan_tf.inference.correction.lattice import Document
from maskgan_tf.inference.correction.passages import Passage, folded

_USUAL_SHARE_UNLISTED = 0.1


class Features(NamedTuple):
    context: float = 0  # the log-probability of the words in their place
    frequency: float = 0  # their log-frequency
    words: float = 0

    # For a token that stays as it is.
    unlisted: float = 0
    unlisted_letters: float = 0
    unlisted_frequency: float = 0
    odd_shape: float = 0  # digits among letters, or a capital after a small letter
    lone_letter: float = 0

    # For a change.
    change: float = 0
    slips: float = 0  # the log-probability of its slips
    edits: float = 0
    edits_a_letter: float = 0
    noise: float = 0  # the log of how many of the passage's other tokens are unlisted, against the usual share
    of_listed: float = 0  # every token that it changes is a listed word
    of_name: float = 0  # it changes a letter of a token with a capital
    of_digit: float = 0
    of_ending: float = 0  # it changes only the last letters, as between two forms of one word
    speck: float = 0
    speck_letters: float = 0
    only_spaces: float = 0  # it changes no letter
    joins: float = 0
    joins_listed: float = 0
    splits: float = 0
    brings_unlisted: float = 0


WEIGHTS = Features(
    context=0.69,
    frequency=0.13,
    words=-1.22,
    unlisted=-3.11,
    unlisted_letters=0.24,
    unlisted_frequency=-0.12,
    odd_shape=2.27,
    lone_letter=0.55,
    change=-3.32,
    slips=0.58,
    edits=-0.69,
    edits_a_letter=1.76,
    noise=2.55,
    of_listed=1.55,
    of_name=-1.16,
    of_digit=-0.61,
    of_ending=-0.61,
    speck=-0.14,
    speck_letters=-2.01,
    only_spaces=1.63,
    joins=1.35,
    joins_listed=-1.19,
    splits=-0.01,
    brings_unlisted=-0.8,
)


def features(document: Document, passage: Passage, edges: Sequence[Edge]) -> np.ndarray:
    """[edges, fields of `Features`]."""
    is_listed = [document.lexicon.is_listed(folded(token.text)) for token in passage.tokens]
    looks_wrong = [
        not listed and token.text[0].islower() for listed, token in zip(is_listed, passage.tokens, strict=True)
    ]
    rows = []
    for edge in edges:
        first, stop, spelling, _ = edge.stretch
        common = {"context": edge.log_prob, "frequency": edge.log_frequency, "words": len(edge.reading.words)}
        if edge.reading.slips:
            others_wrong = sum(looks_wrong) - sum(looks_wrong[first:stop])
            share = (others_wrong + 5 * _USUAL_SHARE_UNLISTED) / (len(is_listed) + 5)
            fields = _of_change(document, passage, edge, all(is_listed[first:stop]))
            rows.append(Features(**common, **fields, noise=math.log(share / _USUAL_SHARE_UNLISTED)))
        else:
            rows.append(Features(**common, **_of_token(passage.tokens[first].text, is_listed[first], edge)))
    return np.array(rows, np.float64)


def _of_token(text: str, is_listed: bool, edge: Edge) -> dict[str, float]:
    has_inner_capital = text[1:] != text[1:].lower() and not text.isupper()
    has_inner_digit = text[0].isalpha() and any(map(str.isdigit, text))
    fields = {"odd_shape": has_inner_capital or has_inner_digit, "lone_letter": len(text) == 1 and text.isalpha()}
    if is_listed:
        return dict(fields)
    return fields | {"unlisted": 1, "unlisted_letters": len(text), "unlisted_frequency": edge.log_frequency}


def _of_change(document: Document, passage: Passage, edge: Edge, all_listed: bool) -> dict[str, float]:
    first, stop, spelling, letters = edge.stretch
    words, slips = edge.reading
    text = passage.tokens[first].text
    only_spaces = "".join(words) == letters
    edits = sum(max(map(len, slip)) for slip in slips)
    shared = min(len(letters), len(words[0])) - 1 if len(words) == 1 else 0
    return {
        "change": 1,
        "slips": document.slips.log_prob(slips),
        "edits": edits,
        "edits_a_letter": edits / len(spelling),
        "of_listed": all_listed,
        "of_name": text[0].isupper() and first > 0 and len(text) > 3 and not only_spaces,
        "of_digit": text[0].isdigit() and len(letters) <= 3,
        "of_ending": shared >= 4 and not only_spaces and letters[:shared] == words[0][:shared],
        "speck": not words,
        "speck_letters": 0 if words else len(letters),
        "only_spaces": only_spaces,
        "joins": stop - first - 1,
        "joins_listed": all_listed and stop - first > 1,
        "splits": max(len(words) - 1, 0),
        "brings_unlisted": sum(not document.lexicon.is_listed(word) for word in words),
    }
