"""From a graph's arrays to `Result`s."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from maskgan_tf.inference.graph import Filled
from maskgan_tf.inference.results import Alternative, Fill, Result
from maskgan_tf.inference.tensors import to_text

MOST_ALTERNATIVES = 8


class Found(NamedTuple):
    """A fill before it has its spans and alternatives."""

    blanks: list[str]
    score: float
    probability: float
    unknown: tuple[str, ...]


def as_lists(filled: Filled) -> Filled:
    """With lists, which are quicker to index, in place of the arrays that `read` uses."""
    unused = ("texts", "tokens", "is_blank")
    return filled._replace(**{name: part.tolist() for name, part in filled._asdict().items() if name not in unused})


def read(text: str, row: int, filled: Filled, most: int, is_sampled: bool, is_blind: bool) -> Result:
    """The `most` best fills in one row of `filled`, which comes from `as_lists`."""
    unknown = tuple(map(to_text, dict.fromkeys(filter(None, filled.unknown[row]))))
    if filled.problem[row]:
        return Result(text, [], unknown, to_text(filled.problem[row]))
    start, stop = filled.splits[row : row + 2]
    markers = range(start + 1, stop, 2)
    if not markers:
        return Result(text, [Fill(text, [], 0.0, 1.0, [], [], unknown)], unknown)

    ranked = zip(filled.blanks[row], filled.scores[row], filled.probabilities[row], strict=True)
    found = [
        Found([to_text(blank) for blank in blanks[: len(markers)]], score, probability, unknown)
        for blanks, score, probability in ranked
        if score > -math.inf
    ]
    found.sort(key=lambda each: -each.score)
    sizes = filled.sizes[start + 1 : stop : 2]
    alternatives = []
    for number, piece in enumerate(markers):
        if sizes[number] == 1 and not is_blind:
            texts = [to_text(blanks[number]) for blanks in filled.alternatives[row]]
            alternatives.append(_ranked(zip(texts, filled.alternative_probabilities[piece], strict=True)))
        else:
            alternatives.append(among(found, number, sizes[number] / sum(sizes)))

    between = [to_text(piece) for piece in filled.pieces[start:stop:2]]
    fills: list[Fill] = []
    seen = set()
    for each in found:
        fill = complete(each, between, alternatives)
        if is_sampled or fill.text not in seen:  # Different tokens can spell the same text.
            seen.add(fill.text)
            fills.append(fill)
        if len(fills) == most:
            break
    return Result(text, fills, unknown)


def among(fills: Sequence[Found], blank: int, share_of_tokens: float) -> list[Alternative]:
    """A blank's alternatives, from the fills in hand, which are best first.

    These fills hold only part of the probability. Each blank is taken to lose the rest by its share of the tokens,
    which is exact where there is one blank.
    """
    distinct = {tuple(fill.blanks): fill.probability for fill in reversed(fills)}
    total = sum(distinct.values())
    scale = min(total, 1) ** share_of_tokens / total if total > 0 else 0
    return _ranked((blanks[blank], probability * scale) for blanks, probability in distinct.items())


def _ranked(weighted: Iterable[tuple[str, float]]) -> list[Alternative]:
    totals: dict[str, float] = {}
    for text, probability in weighted:
        if probability > 0:
            totals[text] = totals.get(text, 0.0) + probability
    best = sorted(totals, key=totals.__getitem__, reverse=True)[:MOST_ALTERNATIVES]
    return [Alternative(text, min(totals[text], 1.0)) for text in best]


def complete(found: Found, between: list[str], alternatives: list[list[Alternative]]) -> Fill:
    """`between` is the given text around the markers. A fill's own blanks are always among its alternatives."""
    pieces = [between[0]]
    listed = []
    for blank, after, ranked in zip(found.blanks, between[1:], alternatives, strict=True):
        pieces += [blank, after]
        if blank not in [each.text for each in ranked]:
            least = ranked[-1].probability if ranked else 1.0
            listed.append([*ranked, Alternative(blank, min(found.probability, least))])
        else:
            listed.append(ranked)
    ends = list(itertools.accumulate(map(len, pieces)))
    spans = list(zip(ends[:-1:2], ends[1::2], strict=True))
    return Fill("".join(pieces), found.blanks, found.score, found.probability, spans, listed, found.unknown)
