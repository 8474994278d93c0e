"""New texts of a class, from a model that writes. One is kept only if the model would give it that class.

By Bayes' rule, with equal priors, the model's class for a text is the one under which the text is likeliest. Reading
each text under every class would take too long, so it is read under its own and a few rivals: the classes whose names
and sample texts share most words with it.
"""

import dataclasses
import functools
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.filtering import text_key
from maskgan_tf.inference.options import Sampling, Writing
from maskgan_tf.inference.writing import prose
from maskgan_tf.inference.writing.drafts import Drafter
from maskgan_tf.inference.writing.writer import Writer

_RIVALS = 2
_SAMPLES_A_CLASS = 6
_NAME_WEIGHT = 3  # A word of a class's name counts as if so many of its samples had it.
_ROUNDS = 4


class RowWriter:
    def __init__(self, writer: Writer, drafter: Drafter) -> None:
        self._writer = writer
        self._drafter = drafter
        self._labels = drafter.graph.vocabulary.labels

    def __call__(self, label: str, count: int, given: Collection[str], sampling: Sampling, seed: int) -> list[str]:
        """Up to `count` texts of the class that differ from the `given` ones and from each other."""
        seen = {text_key(text, folds_case=True) for text in given}
        kept: list[str] = []
        tried = 0
        for turn in range(_ROUNDS):
            if len(kept) >= count:
                break
            its_seed = zlib.crc32(repr([seed, turn, *given]).encode()) >> 1
            options = Writing(**dataclasses.asdict(sampling) | {"label": label, "seed": its_seed})
            wanted = (count - len(kept)) * min((tried + 1) / (len(kept) + 1), 3)
            texts = []
            for text in self._writer(math.ceil(wanted), None, "", options, lambda notice: None):
                tried += 1
                if (key := text_key(text, folds_case=True)) not in seen:
                    seen.add(key)
                    texts.append(text)
            kept += [text for text, agrees in zip(texts, self.has_class(texts, label), strict=True) if agrees]
        return kept[:count]

    def has_class(self, texts: Sequence[str], label: str) -> list[bool]:
        if not texts:
            return []
        drafter = self._drafter
        rows = [[*ids, drafter.graph.vocabulary.end] for ids in drafter.ids(texts)]
        classes = [[label, *self._rivals(text, label)] for text in texts]
        pairs = [(row, self._labels[name]) for row, names in zip(rows, classes, strict=True) for name in names]
        work.charge(sum(len(row) for row, _ in pairs) * (work.GUESS + 1), f"check {work.counted(len(texts), 'text')}")
        tables = drafter.log_probs([[]] * len(pairs), [[row] for row, _ in pairs], [its for _, its in pairs])
        scores = np.reshape([table[:, 0].sum() for (table,) in tables], [len(texts), -1])
        return (scores.argmax(axis=1) == 0).tolist()

    def _rivals(self, text: str, label: str) -> list[str]:
        others = [name for name in self._labels if name != label]
        if len(others) <= _RIVALS:
            return others
        words = set(prose.words(text))
        return sorted(others, key=lambda name: -sum(self._profiles[name].get(word, 0) for word in words))[:_RIVALS]

    @functools.cached_property
    def _profiles(self) -> dict[str, dict[str, float]]:
        """For each class, the TF-IDF weights of its words, as a unit vector."""
        counts: dict[str, Counter[str]] = {}
        for label in self._labels:
            texts = self._writer(_SAMPLES_A_CLASS, None, "", Writing(label=label, seed=0), lambda notice: None)
            name = prose.words(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", label))
            counts[label] = Counter([word for text in texts for word in set(prose.words(text))] + name * _NAME_WEIGHT)
        classes_with = Counter(word for its in counts.values() for word in its)
        profiles = {}
        for label, its in counts.items():
            weights = {word: count * math.log(len(counts) / classes_with[word]) for word, count in its.items()}
            length = math.hypot(*weights.values()) or 1
            profiles[label] = {word: weight / length for word, weight in weights.items()}
        return profiles
