"""The model reads each text, and lists what could stand in the place of each word that may change.

Every fourth word is hidden at once, so a text is read four times however long it is:

    ___ card was stolen ___ night      My ___ was stolen last ___      ...
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import regex

from maskgan_tf.data.labels import as_known
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.augmentation.lexicon import Lexicon, is_plain_word, is_same_word
from maskgan_tf.inference.options import Sampling
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze
from maskgan_tf.text import prose

FIT_WEIGHT = 0.4  # These two belong to the logistic regression of edits.py.
LIKENESS_WEIGHT = 2.9

_PASSES = 4
_CANDIDATES = 20
_MOST_LOST_EVIDENCE = 1.5  # For the label, in log-probability.
_SHORTEST_TOPIC = 4  # In letters. A shorter word of a name, such as `to`, says little.
_NEAR = 40  # In characters, how far to look for the words beside a place.
_WORDS_A_PART = 200
_RELATED = 0.4  # The likeness from which a word of a text and one of its class's name are about the same thing.
_NAME_WORD = re.compile(r"[^\W\d_][^\W\dA-Z_]+|[A-Z]+(?![a-z])")  # Of card_arrival, CardArrival or ATM fee.


@dataclass
class Place:
    """A word that may change, and its K candidates, best first.

    Attributes:
        start, end: in characters.
        fits, likeness: [K], each candidate's log-probability there, and its likeness to the word.
        in_name: the name of some class has this word, or that of the text's own class has one like it.
    """

    start: int
    end: int
    token: int
    in_name: bool = False
    candidates: list[str] = field(default_factory=list)
    fits: np.ndarray = field(default_factory=lambda: np.zeros(0))
    likeness: np.ndarray = field(default_factory=lambda: np.zeros(0))


@dataclass
class Original:
    """A text to make variants of, with all that `edits` needs to know of it."""

    text: str
    places: list[Place]

    @functools.cached_property
    def is_in_capitals(self) -> bool:
        return self.text.isupper()


class _EncodedWord(NamedTuple):
    ids: list[int]
    place: Place | None  # None if it stays


class _MaskedText(NamedTuple):
    """A text with some of its words hidden."""

    cloze: Cloze
    places: list[Place]
    original: Original


class CandidateFinder:
    def __init__(self, runtime: Runtime, lexicon: Lexicon, sampling: Sampling, keep: regex.Pattern | None) -> None:
        self._runtime = runtime
        self._vocabulary = runtime.vocabulary
        self._lexicon = lexicon
        self._allowed = self._lexicon.allowed(sampling)
        self._keep = keep
        # A word that names one class would mislead in a text of another.
        names = [word for label in self._vocabulary.labels for word in _NAME_WORD.findall(label)]
        topics = [index for word in names if len(word) >= _SHORTEST_TOPIC for index in lexicon.ids_of(word)]
        self._is_topic = np.isin(np.arange(len(self._allowed)), topics)
        if not sampling.allow:
            self._allowed &= ~self._is_topic
        self._is_prose = runtime.tokenizer.unit != "other"

    def find(self, texts: Sequence[str], labels: Sequence[str | None]) -> list[Original]:
        originals = []
        masked: list[_MaskedText] = []
        for text, label, words in zip(texts, labels, self._words(texts), strict=True):
            places = [word.place for word in words if word.place]
            self._mark_name_words(label, places)
            original = Original(text, places)
            originals.append(original)
            masked += self._masked_texts(words, self.label_id(label), original)
        for numbers, fits in self._runtime.distributions([each.cloze for each in masked]):
            some = [masked[number] for number in numbers]
            self._complete(some, fits, self._keep_the_label(some, fits))
        return originals

    def label_id(self, label: str | None) -> int:
        """A class that the model lacks counts as none."""
        return self._vocabulary.labels.get(as_known(label, self._vocabulary.labels) or "", self._vocabulary.end)

    def _words(self, texts: Sequence[str]) -> Iterator[list[_EncodedWord]]:
        """Each text's words and marks."""
        readable = [text.encode("utf-8", "replace").decode() for text in texts]
        for text, its_text, encoded in zip(texts, readable, self._runtime.encode(readable), strict=True):
            its_bytes = its_text.encode()
            tokens = zip(encoded.ids, encoded.starts_word, encoded.starts, encoded.ends, strict=True)
            opens_character = np.frombuffer(its_bytes, np.uint8) & 0xC0 != 0x80
            character_at = np.append(0, np.cumsum(opens_character)).tolist()
            protected = protection.protected(text, self._keep, self._is_prose)
            words: list[_EncodedWord] = []
            for token, starts_word, first_byte, end_byte in tokens:
                start = character_at[first_byte]
                end = character_at[end_byte]
                if not starts_word:
                    words[-1].ids.append(token)
                elif is_plain_word(text[start:end]) and not protected[start:end].any():
                    words.append(_EncodedWord([token], Place(start, end, token)))
                else:
                    words.append(_EncodedWord([token], None))
            yield [word if self._is_listed(word.ids) else word._replace(place=None) for word in words]

    def _is_listed(self, ids: list[int]) -> bool:
        """Only then does the model know what the word means, and so what could take its place."""
        return ids[0] != self._vocabulary.unknown and len(self._vocabulary.without_spelling(ids)) == 1

    def _mark_name_words(self, label: str | None, places: list[Place]) -> None:
        """Sets `in_name`."""
        known = (self._lexicon.ids_of(word) for word in _NAME_WORD.findall(label or ""))
        name = np.array([index for ids in known for index in ids], int)
        present = np.array([place.token for place in places], int)
        is_related = (self._lexicon.likeness(present, name) >= _RELATED) | (present[:, None] == name)
        for place, in_name in zip(places, is_related.any(axis=1) | self._is_topic[present], strict=True):
            place.in_name = bool(in_name)

    def _masked_texts(self, words: list[_EncodedWord], label: int, original: Original) -> Iterator[_MaskedText]:
        """A long text is read in parts, so that the distributions of one pass fit in memory."""
        for first, offset in itertools.product(range(0, len(words), _WORDS_A_PART), range(_PASSES)):
            part = words[first : first + _WORDS_A_PART]
            places = [word.place if number % _PASSES == offset else None for number, word in enumerate(part)]
            if any(places):
                cloze = Cloze.of(((word.ids, bool(place)) for word, place in zip(part, places, strict=True)), label)
                yield _MaskedText(cloze, list(filter(None, places)), original)

    def _keep_the_label(self, masked: list[_MaskedText], fits: np.ndarray) -> np.ndarray:
        """bool [N, V]: the words that speak for the text's label about as much as the word in their place does.

        By Bayes' rule, a word's evidence for a label is how much likelier the label makes it.
        """
        no_label = self._vocabulary.end
        evidence = np.zeros_like(fits)
        firsts = np.cumsum([0, *(len(each.places) for each in masked)])
        labelled = [number for number, each in enumerate(masked) if each.cloze.label != no_label]
        for some, plain in self._runtime.distributions([masked[n].cloze._replace(label=no_label) for n in labelled]):
            rows = np.concatenate([np.arange(*firsts[labelled[each] : labelled[each] + 2]) for each in some])
            evidence[rows] = fits[rows] - plain
        own = evidence[np.arange(len(fits)), [place.token for each in masked for place in each.places]]
        return evidence >= own[:, None] - _MOST_LOST_EVIDENCE

    def _complete(self, masked: list[_MaskedText], fits: np.ndarray, keeps_label: np.ndarray) -> None:
        """Completes the N places that these texts hide, from their log-probabilities [N, V]."""
        hidden = [(place, each.original) for each in masked for place in each.places]
        distinct, index = np.unique([place.token for place, _ in hidden], return_inverse=True)
        likeness = self._lexicon.likeness(distinct)[index]  # [N, V]
        scores = np.where(self._allowed & keeps_label, FIT_WEIGHT * fits + LIKENESS_WEIGHT * likeness, -np.inf)
        for row, (place, original) in enumerate(hidden):
            scores[row, self._lexicon.itself_and_opposites(original.text[place.start : place.end])] = -np.inf
        spellings = self._lexicon.spellings
        count = min(_CANDIDATES, scores.shape[1])
        for row, (place, original) in enumerate(hidden):
            best = np.sort(np.argpartition(scores[row], -count)[-count:])
            best = best[np.argsort(-scores[row, best], kind="stable")]
            ids = best[np.isfinite(scores[row, best])]
            before = prose.words(original.text[max(place.start - _NEAR, 0) : place.start])[-1:]
            neighbours = before + prose.words(original.text[place.end : place.end + _NEAR])[:1]
            ids = ids[[not any(is_same_word(spellings[index], each) for each in neighbours) for index in ids]]
            place.candidates = [spellings[index] for index in ids]
            place.fits = fits[row, ids]
            place.likeness = likeness[row, ids]
