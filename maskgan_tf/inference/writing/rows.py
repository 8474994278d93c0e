"""`RowWriter`: new texts of each class, for a labelled table. One is kept only if the model would give it that class.

By Bayes' rule, the model's class for a text is the one under which the text is likeliest. Reading each text under
every class would take too long, so it is read under its own and under the few whose examples share most words with it.
A class's examples are the real rows that the caller gives, or else the model's own draws.
"""

import dataclasses
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from maskgan_tf import progress
from maskgan_tf.data import fingerprints
from maskgan_tf.inference.filtering import text_key
from maskgan_tf.inference.options import Writing
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.writing.writer import Writer
from maskgan_tf.text import prose

_DRAWS_A_ROW = 4  # To choose among. With two, a classifier that learns from the rows loses about two points.
_MARGIN = 1.5  # In log-probability, by which a text's own class must lead.
_MOST_RIVALS = 4
# A class is a rival if it shares at least this much of what the text's own class does. The nearest always is.
_CLOSE = 0.6
_LEAST_OWN_SHARE = 0.8  # Of what the nearest other class shares with a text, its own class must share this much.
_FEWEST_DRAWS = 6  # Of each class, to learn its words from.
_MOST_ROUNDS = 5
_CHOICES_AT_ONCE = 250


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
        writer = Writer(self._runtime, originals, options.temperature)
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
        examples = {**pools, **(given or {})}
        profiles = _Profiles({label: examples.get(label) or self._examples_of(label) for label in self._labels})
        rows: dict[str, list[str]] = {}
        for label in progress.bar(counts, desc="Checking", unit=" labels"):
            pool = profiles.plausible(pools[label], label)
            kept = rows[label] = []
            for turn in range(1, _MOST_ROUNDS + 1):
                lacking = counts[label] - len(kept)
                tries = lacking * turn  # A class that loses many gets more.
                if turn > 1 and tries > len(pool):
                    pool += profiles.plausible(draw(label, min(_DRAWS_A_ROW * lacking, 2 * counts[label]), turn), label)
                chosen = {text: profiles.rivals(text, label) for text in most_varied(pool, kept, tries)}
                pool = [text for text in pool if text not in chosen]
                kept += self.of_class(label, chosen)[:lacking]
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


class _Profiles:
    """Which classes a text could be taken for, by the TF-IDF of the words of each class's name and examples."""

    def __init__(self, examples: Mapping[str, Sequence[str]]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer  # It takes a second to import.

        self._labels = list(examples)
        self._vectorizer = TfidfVectorizer(analyzer=lambda text: prose.words(text) or [text], sublinear_tf=True)
        texts = [" ".join([label.replace("_", " "), *its]) for label, its in examples.items()]
        self._profiles = self._vectorizer.fit_transform(texts)  # [classes, words]

    def plausible(self, texts: Sequence[str], label: str) -> list[str]:
        """Those that do not plainly have the words of another class."""
        if not texts:
            return []
        shared = self._shared(texts)
        return list(itertools.compress(texts, shared[:, self._labels.index(label)] >= _LEAST_OWN_SHARE * shared.max(1)))

    def rivals(self, text: str, label: str) -> list[str]:
        (shared,) = self._shared([text])
        own = self._labels.index(label)
        nearest = [each for each in np.argsort(-shared, kind="stable") if each != own][:_MOST_RIVALS]
        return [self._labels[each] for each in nearest if each == nearest[0] or shared[each] >= _CLOSE * shared[own]]

    def _shared(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, classes]: a cosine."""
        return (self._vectorizer.transform(texts) @ self._profiles.T).toarray()


def most_varied(pool: Sequence[str], kept: Sequence[str], count: int) -> list[str]:
    """Greedily, the texts of the pool whose words are common in it, and still rare among those that are kept.

    >>> most_varied(["my card", "my card is lost", "a lost phone"], kept=["my card is here"], count=1)
    ['a lost phone']
    """
    words = {text: set(prose.words(text)) for text in pool}
    commonness = Counter(word for its in words.values() for word in its)
    used = Counter(word for text in kept for word in set(prose.words(text)))

    def worth(text: str) -> float:
        its = sorted(words[text])  # In order, so that the sum is the same in every process.
        return sum(commonness[word] ** 0.5 / (1 + used[word]) for word in its) / max(len(its), 1) ** 0.7

    chosen: list[str] = []
    while words and len(chosen) < count:
        chosen.append(max(itertools.islice(words, _CHOICES_AT_ONCE), key=worth))
        used.update(words.pop(chosen[-1]))
    return chosen


def _shortfall(labels: list[str], written: int, asked: int) -> str:
    names = ", ".join(labels[:5]) + (f" and {len(labels) - 5:,} more" if len(labels) > 5 else "")
    return (
        f"Wrote {written:,} of the {asked:,} rows asked for. For {names}, too many draws were near copies, or could be "
        "taken for another class. Train on more rows of those."
    )
