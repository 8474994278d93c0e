"""New texts of a class, from a model that writes. One is kept only if the model would give it that class.

By Bayes' rule, with equal priors, the model's class for a text is the one under which the text is likeliest. Reading
each text under every class would take too long, and a model that has seen few rows is easily wrong. So the classes are
first ranked by the words that a text shares with their names and rows. Its own class must come first
there, and the model then reads it under that class and the next few.
"""

import dataclasses
import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from maskgan_tf.inference.filtering import text_key
from maskgan_tf.inference.options import Sampling, Writing
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.writing.writer import Writer
from maskgan_tf.text import prose

_RIVALS = 2
_SAMPLES_A_CLASS = 6
_NAME_WEIGHT = 3  # A word of a class's name counts as if so many of its samples had it.
_ROUNDS = 4

_Profiles = dict[str, dict[str, float]]  # For each class, the TF-IDF weights of its words, as a unit vector.


class RowWriter:
    def __init__(self, writer: Writer, runtime: Runtime) -> None:
        self._writer = writer
        self._runtime = runtime
        self._labels = runtime.vocabulary.labels
        self._sampled: dict[str, list[str]] = {}

    def __call__(
        self, given: Mapping[str, Sequence[str]], each: int, sampling: Sampling, seed: int
    ) -> dict[str, list[str]]:
        """For each class, up to `each` new text for every one that is `given`."""
        profiles = self._profiles(given)
        return {
            label: self._write(label, each * len(texts), texts, profiles, sampling, seed)
            for label, texts in given.items()
        }

    def _write(
        self, label: str, count: int, given: Sequence[str], profiles: _Profiles, sampling: Sampling, seed: int
    ) -> list[str]:
        seen = {text_key(text, folds_case=True) for text in given}
        kept: list[str] = []
        tried = 0
        for turn in range(_ROUNDS):
            if len(kept) >= count:
                break
            its_seed = zlib.crc32(repr([seed, turn, *given]).encode()) >> 1
            options = dataclasses.replace(Writing(**dataclasses.asdict(sampling)), label=label, seed=its_seed)
            wanted = (count - len(kept)) * min((tried + 1) / (len(kept) + 1), 3)
            texts = []
            for text in self._writer(math.ceil(wanted), None, "", options, lambda notice: None):
                tried += 1
                if (key := text_key(text, folds_case=True)) not in seen:
                    seen.add(key)
                    texts.append(text)
            rivals = {text: _rivals(text, label, profiles) for text in texts}
            kept += self.of_class(label, {text: its for text, its in rivals.items() if its is not None})
        return kept[:count]

    def of_class(self, label: str, rivals: Mapping[str, Sequence[str]]) -> list[str]:
        """The texts that are likelier under the `label` than under their rivals, of which all have as many."""
        if not rivals:
            return []
        runtime = self._runtime
        rows = [[*ids, runtime.vocabulary.end] for ids in runtime.ids(list(rivals))]
        pairs = [(row, name) for row, its in zip(rows, rivals.values(), strict=True) for name in (label, *its)]
        labels = [self._labels[name] for _, name in pairs]
        tables = runtime.continuation_scores([[]] * len(pairs), [[row] for row, _ in pairs], labels)
        scores = np.reshape([table[:, 0].sum() for (table,) in tables], [len(rows), -1])
        return list(itertools.compress(rivals, scores.argmax(axis=1) == 0))

    def _profiles(self, given: Mapping[str, Sequence[str]]) -> _Profiles:
        counts: dict[str, Counter[str]] = {}
        for label in self._labels:
            texts = given.get(label) or self._samples(label)
            name = prose.words(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", label))
            counts[label] = Counter([word for text in texts for word in set(prose.words(text))] + name * _NAME_WEIGHT)
        classes_with = Counter(word for its in counts.values() for word in its)
        profiles = {}
        for label, its in counts.items():
            weights = {word: count * math.log(len(counts) / classes_with[word]) for word, count in its.items()}
            length = math.hypot(*weights.values()) or 1
            profiles[label] = {word: weight / length for word, weight in weights.items()}
        return profiles

    def _samples(self, label: str) -> list[str]:
        """They stand in for the rows of a class of which none are given."""
        if label not in self._sampled:
            texts = self._writer(_SAMPLES_A_CLASS, None, "", Writing(label=label, seed=0), lambda notice: None)
            self._sampled[label] = list(texts)
        return self._sampled[label]


def _rivals(text: str, label: str, profiles: _Profiles) -> list[str] | None:
    """The other classes that share most words with a text; None if one shares more than its own does."""
    words = set(prose.words(text))
    shares = {name: sum(weights.get(word, 0) for word in words) for name, weights in profiles.items()}
    if shares[label] < max(shares.values()):
        return None
    return sorted((name for name in shares if name != label), key=lambda name: -shares[name])[:_RIVALS]
