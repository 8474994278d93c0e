"""The model reads each text, and lists what could stand in the place of each word that may change.

Every fourth word is hidden at once, so a text is read four times however long it is:

    ___ card was stolen ___ night      My ___ was stolen last ___      ...
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Windows
from maskgan_tf.data.labels import as_known
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.augmentation.lexicon import Lexicon, is_plain_word
from maskgan_tf.inference.options import Sampling

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

LIKENESS_WEIGHT = 25.0  # Against the log-probability in context.

_READINGS = 4
_CANDIDATES = 40
_TOKENS_A_BATCH = 2_000
_LOGITS_A_BATCH = 1 << 24
_RELATED = 0.4  # The likeness from which a word of a text and one of its class's name are about the same thing.
_NAME_WORD = re.compile(r"[^\W\d_][^\W\dA-Z_]+|[A-Z]+(?![a-z])")  # Of card_arrival, CardArrival or ATM fee.


@dataclass
class Place:
    """A word that may change, and its K candidates, best first.

    Attributes:
        start, end: in characters.
        own_fit: the log-probability of the word itself in its place.
        fits, likeness: [K], each candidate's log-probability there, and its likeness to the word.
        name_fits: the log-probability there of each of the proposal's `name_words`.
        in_name: the name of the text's class has this word, or one like it.
    """

    start: int
    end: int
    token: int
    in_name: bool = False
    own_fit: float = 0.0
    candidates: list[str] = field(default_factory=list)
    fits: np.ndarray = field(default_factory=lambda: np.zeros(0))
    likeness: np.ndarray = field(default_factory=lambda: np.zeros(0))
    name_fits: np.ndarray = field(default_factory=lambda: np.zeros(0))


@dataclass
class Proposal:
    """All that `drawing` needs to know of one text.

    Attributes:
        name_words: those of its class's name that it lacks, by id, if that name describes it.
        can_insert: its script puts spaces between words.
    """

    text: str
    places: list[Place]
    name_words: dict[int, str]
    can_insert: bool

    @property
    def has_name(self) -> bool:
        """Whether its class has a name that describes it."""
        return bool(self.name_words) or any(place.in_name for place in self.places)


class _Word(NamedTuple):
    ids: list[int]
    place: Place | None  # None if it stays


class _Window(NamedTuple):
    """One reading of a part of a text."""

    tokens: list[int]  # the token before it comes first
    blanks: dict[int, Place]  # by position
    label: int
    proposal: Proposal


class Proposer:
    def __init__(self, infiller: "Infiller", sampling: Sampling, keep: re.Pattern[str] | None) -> None:
        self._infiller = infiller
        self._vocabulary = infiller.model.vocabulary
        self._lexicon = Lexicon.of(infiller)
        self._allowed = self._lexicon.allowed(sampling)
        self._keep = keep
        self._is_prose = infiller.tokenizer.unit != "other"

    def propose(self, texts: Sequence[str], labels: Sequence[str | None]) -> list[Proposal]:
        proposals = []
        windows: list[_Window] = []
        for text, label, words in zip(texts, labels, self._words(texts), strict=True):
            places = [word.place for word in words if word.place]
            can_insert = self._is_prose and self._vocabulary.spaced
            proposal = Proposal(text, places, self._name_words(label, words) if can_insert else {}, can_insert)
            proposals.append(proposal)
            windows += self._windows(words, self._label_id(label), proposal)
        for batch in self._batches(windows):
            self._read(batch)
        return proposals

    def _label_id(self, label: str | None) -> int:
        return self._vocabulary.label_id(as_known(label, self._vocabulary.labels) if self._vocabulary.labels else None)

    def _words(self, texts: Sequence[str]) -> Iterator[list[_Word]]:
        """Each text's words and marks."""
        data = [text.encode("utf-8", "replace") for text in texts]
        encoded = self._infiller.tokenizer.encode(tf.constant(data, tf.string))
        columns = (encoded.ids, encoded.starts_word, encoded.starts, encoded.ends)
        tokens = np.stack([column.numpy() for column in columns], axis=1)
        tokens_by_text = np.split(tokens, np.searchsorted(encoded.row.numpy(), np.arange(1, len(texts))))
        for text, its_bytes, its_tokens in zip(texts, data, tokens_by_text, strict=True):
            opens_character = np.frombuffer(its_bytes, np.uint8) & 0xC0 != 0x80
            character_at = np.append(0, np.cumsum(opens_character)).tolist()
            protected = protection.protected(text, self._keep, self._is_prose)
            words: list[_Word] = []
            for token, starts_word, first_byte, end_byte in its_tokens.tolist():
                start = character_at[first_byte]
                end = character_at[end_byte]
                if not starts_word:
                    words[-1].ids.append(token)
                elif is_plain_word(text[start:end]) and not protected[start:end].any():
                    words.append(_Word([token], Place(start, end, token)))
                else:
                    words.append(_Word([token], None))
            for word in words:
                if word.place and len(word.ids) > 1 and not self._vocabulary.hides_whole_words:
                    word.place.token = self._vocabulary.unknown  # Its first piece says little of its meaning.
            yield words

    def _name_words(self, label: str | None, words: list[_Word]) -> dict[int, str]:
        """Marks the words that the class's name has too, and returns the rest of the name.

        A name of one word, such as `spam`, or one that shares nothing with the text would only give the class away.
        """
        known = (self._lexicon.ids_of(word) for word in _NAME_WORD.findall(label or ""))
        name = np.array([ids[0] for ids in known if ids], int)
        if len(name) < 2 or not words:
            return {}
        present = np.array([word.ids[0] for word in words])
        is_related = (self._lexicon.likeness(present, name) >= _RELATED) | (present[:, None] == name)
        for word, in_name in zip(words, is_related.any(axis=1), strict=True):
            if word.place:
                word.place.in_name = bool(in_name)
        if not is_related.any():
            return {}
        lacking = name[self._allowed[name] & ~np.isin(name, present)]
        return {index: self._lexicon.spellings[index] for index in lacking.tolist()}

    def _windows(self, words: list[_Word], label: int, proposal: Proposal) -> Iterator[_Window]:
        """A hidden word is one blank, whatever its pieces."""
        length = self._infiller.length
        for reading in range(_READINGS):
            tokens = [label]
            places: list[Place | None] = []
            for number, word in enumerate(words):
                is_hidden = word.place and number % _READINGS == reading
                tokens += word.ids[:1] if is_hidden else word.ids
                places += [word.place] if is_hidden else [None] * len(word.ids)
            if self._vocabulary.whole_records:
                tokens.append(self._vocabulary.end)
            for first in range(0, len(places), length):
                if blanks := {at: place for at, place in enumerate(places[first : first + length]) if place}:
                    yield _Window(tokens[first : first + length + 1], blanks, label, proposal)

    def _batches(self, windows: list[_Window]) -> Iterator[list[_Window]]:
        """Windows of like length go together, so that little is padding."""
        most_tokens = min(_TOKENS_A_BATCH, _READINGS * _LOGITS_A_BATCH // self._vocabulary.outputs)
        batch: list[_Window] = []
        for window in sorted(windows, key=lambda window: len(window.tokens)):
            if batch and (len(batch) + 1) * len(window.tokens) > most_tokens:
                yield batch
                batch = []
            batch.append(window)
        if batch:
            yield batch

    def _log_probs(self, windows: list[_Window]) -> np.ndarray:
        """[N, V], for the windows' blanks in order."""
        lengths = np.array([len(window.tokens) - 1 for window in windows])
        width = lengths.max()
        tokens = np.full((len(windows), width + 1), self._vocabulary.end, np.int32)
        missing = np.zeros((len(windows), width), bool)
        for row, window in enumerate(windows):
            tokens[row, : len(window.tokens)] = window.tokens
            missing[row, list(window.blanks)] = True
        batch = Windows(tokens, lengths, np.array([window.label for window in windows], np.int32)).hiding(missing)
        batch = batch._replace(extent=lengths.astype(np.int32))  # Its own length, whatever else is in the batch.
        batch = (batch.blind() if self._infiller.model.blind else batch).as_tensors()
        return tf.nn.log_softmax(self._infiller.generator.read_window(batch)[0]).numpy()

    def _read(self, windows: list[_Window]) -> None:
        """Completes the places that these windows hide."""
        hidden = [(place, window.proposal) for window in windows for place in window.blanks.values()]
        fits = self._log_probs(windows)
        distinct, index = np.unique([place.token for place, _ in hidden], return_inverse=True)
        likeness = self._lexicon.likeness(distinct)[index]  # [N, V]
        scores = np.where(self._allowed, fits + LIKENESS_WEIGHT * likeness, -np.inf)
        for row, (place, proposal) in enumerate(hidden):
            scores[row, self._lexicon.itself_and_opposites(proposal.text[place.start : place.end])] = -np.inf
        best = tf.math.top_k(scores, min(_CANDIDATES, scores.shape[1])).indices.numpy()
        for row, (place, proposal) in enumerate(hidden):
            ids = best[row, np.isfinite(scores[row, best[row]])]
            place.candidates = [self._lexicon.spellings[index] for index in ids]
            place.fits = fits[row, ids]
            place.likeness = likeness[row, ids]
            place.own_fit = float(fits[row, place.token])
            place.name_fits = fits[row, list(proposal.name_words)]
