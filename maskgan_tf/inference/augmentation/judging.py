"""`VariantJudge`: the model reads each variant beside its source, and keeps those that read about as well.

The total score of a text says little here, since a rare word costs as much as a broken one. What tells them apart is
the largest drop in the log-probability of any word after the edit, as that of `top` after `an`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference.augmentation import edits
from maskgan_tf.inference.augmentation.edits import Part, WordEdit
from maskgan_tf.inference.options import Sampling, judged_edits
from maskgan_tf.inference.rank import Proposal, rank
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze

_LEAST = math.log(0.38)  # The log-probability of being a good sentence, below which a variant is dropped.
_DROP_WEIGHT = 0.55  # These four belong to the logistic regression of edits.py.
_LOSS_WEIGHT = 0.07
_REALNESS_WEIGHT = 1.2
_REALNESS_BIAS = 0.25
_CLASH_WEIGHT = 0.3  # For what edits lose together beyond what each loses alone.
_SHUFFLING = 0.05  # At temperature 1, so that another seed gives another choice among variants that are about as good.


class _ScoreChange(NamedTuple):
    """In log-probability, from a source to a variant."""

    total: float
    worst: float  # of any one token after the last edit; at most 0


class VariantJudge:
    def __init__(self, runtime: Runtime, sampling: Sampling, share: float) -> None:
        self._runtime = runtime
        self._sampling = sampling
        self._share = share
        self._asks_discriminator = runtime.best_of(sampling) > 1

    def __call__(self, part: Part, label: int, count: int, rng: np.random.Generator) -> list[str]:
        """Up to `count` variants of the part, best first."""
        tried = edits.likeliest(part, judged_edits(count), self._sampling)
        tried = [edit for edit in tried if _log_sigmoid(edit.log_odds) >= _LEAST]
        alone = dict(zip(tried, self._changes(part, [(edit,) for edit in tried], label), strict=True))
        log_probs = {}
        for (edit, change), opinion in zip(alone.items(), self._opinions(part, tried, label), strict=True):
            loss = _DROP_WEIGHT * change.worst + _LOSS_WEIGHT * min(change.total, 0)
            log_probs[edit] = _log_sigmoid(edit.log_odds + loss + opinion)
        good: dict[tuple[WordEdit, ...], float] = {(edit,): log_prob for edit, log_prob in log_probs.items()}
        combined = edits.combinations(part, log_probs, self._share, _LEAST, count)
        for (its, log_prob), change in zip(combined.items(), self._changes(part, list(combined), label), strict=True):
            clash = min(change.total - sum(alone[edit].total for edit in its), 0)
            good[its] = log_prob + _CLASH_WEIGHT * clash
        shuffling = _SHUFFLING * (self._sampling.temperature or 1)
        proposals = [
            Proposal([part.edited(its)], log_prob + shuffling * rng.gumbel(), log_prob)
            for its, log_prob in good.items()
            if log_prob >= _LEAST
        ]
        return [fill.blanks[0] for fill in rank(proposals, log_total=0.0)[:count]]

    def _opinions(self, part: Part, tried: Sequence[WordEdit], label: int) -> list[float]:
        """What the discriminator adds to the log-odds of each edit, if it has a say."""
        if not (tried and self._asks_discriminator):
            return [0.0] * len(tried)
        texts = [part.edited(), *(part.edited([edit]) for edit in tried)]
        realness = self._runtime.realness([_readable(text).strip() for text in texts], label)
        return (_REALNESS_BIAS + _REALNESS_WEIGHT * (realness[1:] - realness[0])).tolist()

    def _changes(self, part: Part, variants: Sequence[Sequence[WordEdit]], label: int) -> list[_ScoreChange]:
        if not variants:
            return []
        runtime = self._runtime
        if not runtime.has_learnt_to_write:
            return self._changes_nearby(part, variants, label)
        source, *rows = runtime.ids([_readable(part.edited(its)).strip() for its in [(), *variants]])
        texts = [[[*ids, runtime.vocabulary.end]] for ids in (source, *rows)]
        tables = runtime.continuation_scores([[]] * len(texts), texts, [label] * len(texts))
        before, *afters = (table[:, 0] for (table,) in tables)
        changes = []
        for ids, after in zip(rows, afters, strict=True):
            shared = 1 + _shared_ending(source, ids)
            worst = (after[-shared:] - before[-shared:]).min(initial=0)
            changes.append(_ScoreChange(float(after.sum() - before.sum()), float(worst)))
        return changes

    def _changes_nearby(self, part: Part, variants: Sequence[Sequence[WordEdit]], label: int) -> list[_ScoreChange]:
        """A masked model cannot read from left to right. It scores the two words after each edit, which are hidden."""
        text = part.original.text
        pieces = []
        for its in variants:
            ends = [*(edit.start for edit in its[1:]), part.end]
            for words in ([edit.word for edit in its], [text[edit.start : edit.end] for edit in its]):
                pieces.append([text[part.start : its[0].start] + words[0]])
                for edit, end, next_word in zip(its, ends, [*words[1:], ""], strict=True):
                    pieces[-1].append(text[edit.end : end] + next_word)
        encoded = iter(self._runtime.ids([_readable(piece) for its in pieces for piece in its]))
        clozes = []
        for its_pieces in pieces:
            runs = [(next(encoded), False)]
            for ids in (next(encoded) for _ in its_pieces[1:]):
                runs += [(ids[:2], bool(ids)), (ids[2:], False)]
            clozes.append(Cloze.of(runs, label))
        after, before = self._runtime.scores(clozes).reshape(-1, 2).T
        return [_ScoreChange(change, min(change, 0)) for change in (after - before).tolist()]


def _shared_ending(one: list[int], other: list[int]) -> int:
    """How many tokens both end in."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((count for count, (left, right) in enumerate(pairs) if left != right), min(len(one), len(other)))


def _readable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def _log_sigmoid(log_odds: float) -> float:
    return -float(np.logaddexp(0, -log_odds))
