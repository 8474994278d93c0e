"""`rank`: from proposed fills to their order and their probabilities. This module loads no TensorFlow."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from maskgan_tf.inference.results import Alternative, Fill, ranked_alternatives


class Proposal(NamedTuple):
    """One way to fill the blanks of a text.

    Attributes:
        blanks: what stands in each marker's place.
        score: what it is ranked by.
        log_prob: what its probability rests on. That is its score, unless something besides the generator has a say.
        is_new: whether the search's total lacks it, as it lacks any word that the vocabulary does not list.
        unknown: those of its words that the model does not know.
    """

    blanks: list[str]
    score: float
    log_prob: float
    is_new: bool = False
    unknown: tuple[str, ...] = ()


class RankedFill(NamedTuple):
    """A fill before it has its text, spans and alternatives."""

    blanks: list[str]
    score: float
    probability: float
    unknown: tuple[str, ...] = ()

    def as_fill(self, between: list[str], alternatives: list[list[Alternative]], unknown: tuple[str, ...]) -> Fill:
        """`between` is the given text around the markers, and has the `unknown` words.

        A fill's own blanks are always among its alternatives.
        """
        segments = [between[0]]
        listed = []
        for blank, after, ranked in zip(self.blanks, between[1:], alternatives, strict=True):
            segments += [blank, after]
            if blank not in [each.text for each in ranked]:
                least = ranked[-1].probability if ranked else 1.0
                listed.append([*ranked, Alternative(blank, min(self.probability, least))])
            else:
                listed.append(ranked)
        ends = list(itertools.accumulate(map(len, segments)))
        spans = list(zip(ends[:-1:2], ends[1::2], strict=True))
        unknown = tuple(dict.fromkeys(unknown + self.unknown))
        return Fill("".join(segments), self.blanks, self.score, self.probability, spans, listed, unknown)


def rank(
    proposals: Sequence[Proposal], log_total: float, calibrated: Callable[[float], float] = float
) -> list[RankedFill]:
    """The proposals, best first. Each one's probability is its share of all that could fill the blanks.

    Args:
        log_total: the log-probability of all that could, without the proposals that are new. It may be an estimate, so
            it is raised if the proposals together exceed it.
        calibrated: from a share to the chance that the fill is right.

    >>> listed = Proposal(["good"], math.log(0.3), math.log(0.3))
    >>> unlisted = Proposal(["splendid"], math.log(0.5), math.log(0.5), is_new=True)
    >>> [(fill.blanks, round(fill.probability, 2)) for fill in rank([listed, unlisted], math.log(0.5))]
    [(['splendid'], 0.5), (['good'], 0.3)]
    """
    with_new = log_sum([log_total, *(each.log_prob for each in proposals if each.is_new)])
    distinct = {tuple(each.blanks): each.log_prob for each in proposals}  # Draws may repeat.
    total = max(with_new, log_sum(distinct.values()))
    return [
        RankedFill(each.blanks, each.score, calibrated(math.exp(each.log_prob - total)), each.unknown)
        for each in sorted(proposals, key=lambda each: -each.score)
    ]


def log_sum(log_probs: Iterable[float]) -> float:
    """log(sum(exp(log_probs))). For a few numbers it is quicker than NumPy.

    >>> round(math.exp(log_sum([math.log(0.25), math.log(0.5), -math.inf])), 2)
    0.75
    """
    values = list(log_probs)
    best = max(values, default=-math.inf)
    return best if best == -math.inf else best + math.log(sum(math.exp(value - best) for value in values))


def alternatives_among(fills: Sequence[RankedFill], sizes: Sequence[int]) -> list[list[Alternative]]:
    """Each blank's alternatives, from the fills in hand, which are best first. `sizes` counts each blank's tokens.

    These fills hold only part of the probability. Each blank is taken to lose the rest by its share of the tokens,
    which is exact where there is one blank.

    >>> alternatives_among([RankedFill(["a", "b"], -1, 0.75), RankedFill(["a", "c"], -2, 0.25)], [1, 1])[0]
    [Alternative(text='a', probability=1.0)]
    """
    distinct = {tuple(fill.blanks): fill.probability for fill in reversed(fills)}
    total = sum(distinct.values())
    tokens = sum(sizes)
    scales = [min(total, 1) ** (size / tokens) / total if total > 0 else 0 for size in sizes]
    return [
        ranked_alternatives((blanks[blank], probability * scale) for blanks, probability in distinct.items())
        for blank, scale in enumerate(scales)
    ]
