"""`RowWriter`: new texts of each class, for a labelled table. One is kept only if the model would give it that class.

By Bayes' rule, the model's class for a text is the one under which the text is likeliest. Reading each text under
every class would take too long, so it is read under its own and under the few that a classifier of words suggests.

That classifier, the teacher, learns from all the draws, and from any real rows that the caller gives. A student learns
from the rows that are kept so far. The next rows are those on which it lags furthest behind the teacher.
"""

import dataclasses
import heapq
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from maskgan_tf import progress
from maskgan_tf.data import fingerprints
from maskgan_tf.inference.filtering import text_key
from maskgan_tf.inference.options import Writing
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.writing.choosing import temperature_to_choose_at
from maskgan_tf.inference.writing.writer import Writer
from maskgan_tf.text.classifier import fitted_classifier

_DRAWS_A_ROW = 8  # To choose among. With four, a classifier that learns from the rows loses nearly two points.
_WARMER_BY = 0.1
_MARGIN = 1.5  # In log-probability, by which a text's own class must lead.
_MOST_RIVALS = 4
_CLOSE = math.log(0.3)  # A class is a rival if it is this likely, beside the text's own. The likeliest always is.
_FEWEST_DRAWS = 6  # Of each class, to learn its words from.
_REAL_WEIGHT = 16  # To the teacher, a real row counts as so many draws.
_SURE_SHARE_BESIDE_REAL = 0.5  # Choosing among all draws gives a wrong label to half of the rows, and not a third.
_MOST_EXAMPLES = 400  # Of each class. This and the next bound a classifier's time and memory.
_MOST_WORDS = 5_000
_CHOOSING_ROUNDS = 5  # Each adds an equal share of the rows.
_SPARE_ROUNDS = 3  # They make up for the rows that were dropped.


class RowWriter:
    """`records` has the packed fingerprints of the model's own text."""

    def __init__(self, runtime: Runtime, records: bytes) -> None:
        self._runtime = runtime
        self._records = records
        self._labels = runtime.vocabulary.labels
        self._examples: dict[str, list[str]] = {}

    def __call__(
        self,
        counts: Mapping[str, int],
        length: int | None,
        prompt: str,
        options: Writing,
        excluded: Iterable[str],
        notify: Callable[[str], None],
        given: Mapping[str, Sequence[str]] | None = None,
    ) -> dict[str, list[str]]:
        """Up to so many texts of each class. None is a near copy of a training record, or of an `excluded` text.

        `given` has real rows of some classes. A model that has learnt from few knows less of a class than those tell.

        >>> rows = RowWriter(runtime, b"")({"pos": 1}, None, "The plot was very", Writing(ban=("good",)), [], print)
        >>> rows["pos"][0].split()[4].strip(".")
        'great'
        """
        originals = fingerprints.Originals(self._records, fingerprints.packed(excluded))
        # A model that has learnt from a few given rows often strays from their class, so it is held more tightly.
        sure_share = _SURE_SHARE_BESIDE_REAL if given else 1
        usual = temperature_to_choose_at(self._runtime.temperature, 0 if given else _WARMER_BY)
        writer = Writer(self._runtime, originals, options.temperature or usual)
        seed = options.some_seed()
        seen: set[str] = set()

        def draw(label: str, count: int, turn: int) -> list[str]:
            its_seed = zlib.crc32(repr([seed, label, turn]).encode()) >> 1
            its_options = dataclasses.replace(options, label=label, seed=its_seed, temperature=None)
            texts = writer(count, length, prompt, its_options, lambda notice: None)
            new = {key: text for text in texts if (key := text_key(text, folds_case=True)) not in seen}
            seen.update(new)
            return list(new.values())

        labels = progress.bar(counts, desc="Writing", unit=" labels")
        pools = {label: draw(label, max(_DRAWS_A_ROW * counts[label], _FEWEST_DRAWS), 0) for label in labels}
        real = given or {}
        others = {label: self._examples_of(label) for label in self._labels if label not in counts}
        teacher = _Classifier(pools | others, real, _REAL_WEIGHT)
        candidates = {label: teacher.candidates(pool, label, sure_share) for label, pool in pools.items()}
        rows: dict[str, list[str]] = {label: [] for label in counts}
        for turn in progress.bar(range(1, _CHOOSING_ROUNDS + _SPARE_ROUNDS + 1), desc="Checking", unit=" rounds"):
            share = min(turn / _CHOOSING_ROUNDS, 1)
            due = {label: math.ceil(share * count) for label, count in counts.items()}
            lacking = {label: due[label] - len(its) for label, its in rows.items() if len(its) < due[label]}
            if not lacking:
                continue
            student = _Classifier(rows | others, real)
            for label, count in lacking.items():
                pool = candidates[label]
                tries = count * 2 ** max(turn - _CHOOSING_ROUNDS, 0)  # A class that loses many gets more.
                if tries > len(pool):
                    more = draw(label, min(_DRAWS_A_ROW * count, 2 * counts[label]), turn)
                    pool |= teacher.candidates(more, label, sure_share)
                chosen = student.least_known(pool, label)[:tries]
                rows[label] += self.of_class(label, {text: pool.pop(text).rivals for text in chosen})[:count]
        if short := [label for label in counts if len(rows[label]) < counts[label]]:
            notify(_shortfall(short, sum(map(len, rows.values())), sum(counts.values())))
        return rows

    def of_class(self, label: str, rivals: Mapping[str, Sequence[str]]) -> list[str]:
        """The texts that are clearly likelier under the `label` than under any of their rivals.

        >>> RowWriter(runtime, b"").of_class("pos", {"The plot was good.": ["neg"], "The plot was bad.": ["neg"]})
        ['The plot was good.']
        """
        if not rivals:
            return []
        runtime = self._runtime
        ids = dict(zip(rivals, runtime.ids(list(rivals)), strict=True))
        pairs = sorted(
            ((text, name) for text in rivals for name in (label, *rivals[text])), key=lambda p: len(ids[p[0]])
        )
        texts = [[[*ids[text], runtime.vocabulary.end]] for text, _ in pairs]
        tables = runtime.continuation_scores([[]] * len(pairs), texts, [self._labels[name] for _, name in pairs])
        scores = {pair: table[:, 0].sum() for pair, (table,) in zip(pairs, tables, strict=True)}
        return [
            text for text in rivals if all(scores[text, label] - scores[text, its] > _MARGIN for its in rivals[text])
        ]

    def _examples_of(self, label: str) -> list[str]:
        """They stand for a class of which no rows are wanted."""
        if label not in self._examples:
            options = Writing(label=label, seed=0, best_of=1)
            self._examples[label] = list(Writer(self._runtime)(_FEWEST_DRAWS, None, "", options, lambda notice: None))
        return self._examples[label]


@dataclasses.dataclass(frozen=True)
class _Opinion:
    """What the teacher says of a draw."""

    log_prob: float  # Of its own class.
    rivals: list[str]


class _Classifier:
    """A classifier of words that has learnt from each class's name, and from its `drawn` and its `real` texts."""

    def __init__(
        self, drawn: Mapping[str, Sequence[str]], real: Mapping[str, Sequence[str]], real_weight: float = 1
    ) -> None:
        self._labels = list(drawn)
        examples = []
        for number, label in enumerate(self._labels):
            sure = [label.replace("_", " "), *real.get(label, ())[:_MOST_EXAMPLES]]
            examples += [(text, number, real_weight) for text in sure]
            examples += [(text, number, 1) for text in drawn[label][-_MOST_EXAMPLES:]]
        texts, classes, weights = zip(*examples, strict=True)
        self._pipeline = None
        if len(self._labels) > 1:
            # Without an intercept, a text of unknown words is as likely in every class.
            self._pipeline = fitted_classifier(
                texts, classes, weights, _MOST_WORDS, fit_intercept=False, class_weight="balanced"
            )

    def candidates(self, texts: Sequence[str], label: str, share: float = 1) -> dict[str, _Opinion]:
        """The texts for which no other class is likelier, or the `share` of them of which it is surest."""
        own = self._labels.index(label)
        found = {}
        for text, log_probs in zip(texts, self._log_probs(texts), strict=True):
            if log_probs[own] == log_probs.max():
                nearest = [each for each in np.argsort(-log_probs, kind="stable") if each != own][:_MOST_RIVALS]
                close = [each for each in nearest[1:] if log_probs[each] - log_probs[own] >= _CLOSE]
                found[text] = _Opinion(log_probs[own], [self._labels[each] for each in nearest[:1] + close])
        surest = set(heapq.nlargest(math.ceil(share * len(found)), found, key=lambda text: found[text].log_prob))
        return {text: opinion for text, opinion in found.items() if text in surest}

    def least_known(self, candidates: Mapping[str, _Opinion], label: str) -> list[str]:
        """The texts, in order of how far this classifier's belief in their class lags behind the teacher's."""
        texts = list(candidates)
        own = self._log_probs(texts)[:, self._labels.index(label)]
        lags = own - [candidates[text].log_prob for text in texts]
        return [texts[index] for index in np.argsort(lags, kind="stable")]

    def _log_probs(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, classes]"""
        if not texts or self._pipeline is None:
            return np.zeros((len(texts), len(self._labels)))
        return self._pipeline.predict_log_proba(texts)


def _shortfall(labels: list[str], written: int, asked: int) -> str:
    names = ", ".join(labels[:5]) + (f" and {len(labels) - 5:,} more" if len(labels) > 5 else "")
    return (
        f"Wrote {written:,} of the {asked:,} rows asked for. For {names}, too many draws were near copies, or could be "
        "taken for another class. Train on more rows of those."
    )
