"""Text before there is a vocabulary: a file of provisional ids, one for each distinct spelling."""

import array
import collections
import dataclasses
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import tensorflow as tf

from maskgan_tf import progress
from maskgan_tf.data import labels
from maskgan_tf.data.corpus import Split
from maskgan_tf.data.tables import Record
from maskgan_tf.errors import UserError
from maskgan_tf.text import learning
from maskgan_tf.text.lookups.causal import TEXT_MARKERS
from maskgan_tf.text.strings import split_corpus
from maskgan_tf.text.tokenizer import KINDS, tokenizer_for
from maskgan_tf.text.vocabulary import RESERVED, UNKNOWN, Vocabulary

_END = 0  # The provisional id that ends a record.
_CHUNK_CHARS = 1 << 22
_CHUNK_TOKENS = 1 << 21
_SAMPLE_TEXTS = 2_000
_SAMPLE_CHARS = 20_000
_LINE_BREAK = re.compile(r"[\r\n]")


class PretokenizedCorpus:
    """Tokenizes records into `file`, so that memory does not grow with the text.

    With a `text_file`, it keeps the texts there too.

    Attributes:
        sample: texts from all through the sampled records, to learn spacing from.
    """

    def __init__(self, pattern: str, file: BinaryIO, tokenizer: str, text_file: BinaryIO | None = None) -> None:
        self.sample: list[str] = []
        self._sample_stride = 1
        self._sampled_records = 0
        self._pattern = pattern
        self._opening = " " if KINDS[tokenizer].opening_space else ""
        self._file = file
        self._text_file = text_file
        self._word_ids: dict[bytes, int] = {b"": _END}
        self._label_ids: dict[str | None, int] = {None: 0}
        self._classes: set[str] = set()
        self._record_lengths = array.array("q")
        self._record_labels = array.array("q")
        self._person_ids: dict[str, int] = {"": 0}
        self._record_people = array.array("q")
        self._digest = hashlib.sha256()
        self._line_break = "\n" if KINDS[tokenizer].keeps_lines else " "

    def read(self, records: Iterable[Record], sampled: bool = False) -> np.ndarray:
        """Adds the records that hold a token, and returns their row numbers."""
        first = len(self._record_lengths)
        if TEXT_MARKERS in self._pattern:
            records = (each._replace(text=text) for each in records for text in re.split(TEXT_MARKERS, each.text))
        for chunk in _chunks(progress.bar(records, desc="Reading", unit=" records"), self._line_break):
            self._add(chunk)
            if sampled:
                self._add_to_sample(chunk)
        return np.arange(first, len(self._record_lengths))

    def digest(self) -> str:
        """Of the text read so far, whatever its tokens and spacing."""
        return self._digest.hexdigest()

    def words(self) -> list[str]:
        """The spelling of each provisional id. The end of a record is ""."""
        return [word.decode() for word in self._word_ids]

    def forms(self, tokenizer: str, lowercase: bool) -> np.ndarray:
        """int [spellings], a number that the spellings of one word share."""
        return tf.unique(learning.word_forms(self.words(), tokenizer=tokenizer, lowercase=lowercase)).idx.numpy()

    def class_names(self) -> list[str]:
        uses = collections.Counter(self._record_labels)
        return labels.class_names({label: uses[index] for label, index in self._label_ids.items() if label})

    def people(self) -> np.ndarray:
        """int [records], a number for who wrote each. It is 0 where nobody is named."""
        return np.array(self._record_people)

    def provisional(self) -> Split:
        """Every record, in provisional ids."""
        self._file.flush()
        ids = np.memmap(self._file, np.int32, "r").view(np.ndarray)
        ends = np.cumsum(self._record_lengths)
        return Split(ids, ends - self._record_lengths, ends, np.array(self._record_labels))

    def texts(self, rows: np.ndarray) -> Iterator[str]:
        """The text of each of these rows, which are in order, as it was cut into tokens."""
        assert self._text_file
        self._text_file.seek(0)
        is_wanted = np.isin(np.arange(len(self._record_lengths)), rows)
        for line in itertools.compress(self._text_file, is_wanted):
            yield line[:-1].decode().replace("\0", "\n")

    def places_of(self, rows: np.ndarray, spans_in: Callable[[str], list[tuple[int, int]]]) -> np.ndarray:
        """int64: the places, among the provisional ids, of these rows' tokens that overlap a span of their text."""
        words = self.words()
        provisional = self.provisional().select(rows)
        places = [np.zeros(0, np.int64)]
        for text, first, ids in zip(self.texts(rows), provisional.starts, provisional.records(), strict=True):
            if spans := spans_in(text):
                places.append(first + _overlapping(text, [words[each] for each in ids[:-1].tolist()], spans))
        return np.concatenate(places)

    def encode(self, vocabulary: Vocabulary, file: BinaryIO, private: np.ndarray | None = None) -> Split:
        """Every record in the vocabulary's ids, which are written to `file`. `private` is from `places_of`."""
        provisional = self.provisional()
        if private is not None:
            provisional = dataclasses.replace(provisional, private=private)
        words = [UNKNOWN if word.lower() in RESERVED else word for word in self.words()[1:]]
        end = tf.ragged.constant([[vocabulary.end]], tf.int64)
        ids_of_spelling = tf.concat([end, tokenizer_for(vocabulary).lookup(words)], axis=0)  # [spellings, (pieces)]
        record_ends = []
        private_places = []
        written = 0
        for begin in range(0, len(provisional.ids), _CHUNK_TOKENS):
            block = np.array(provisional.ids[begin : begin + _CHUNK_TOKENS])
            ids = tf.gather(ids_of_spelling, block)
            file.write(ids.flat_values.numpy().astype(id_type(vocabulary)).tobytes())
            record_ends.append(written + ids.row_limits().numpy()[block == _END])
            is_private = provisional.is_private(begin + np.arange(len(block)))[ids.value_rowids().numpy()]
            private_places.append(
                written + np.flatnonzero(is_private & _may_reveal(ids.flat_values.numpy(), vocabulary))
            )
            written += len(ids.flat_values)
        file.flush()
        ends = np.concatenate(record_ends)
        label_ids = [vocabulary.label_id(labels.as_known(label, vocabulary.labels)) for label in self._label_ids]
        bos_ids = np.array(label_ids)[provisional.bos_ids]
        mapped = np.memmap(file, id_type(vocabulary), "r").view(np.ndarray)
        return Split(mapped, np.append(0, ends[:-1]), ends, bos_ids, np.concatenate(private_places))

    def _add(self, chunk: list[Record]) -> None:
        texts = [record.text for record in chunk]
        for text in texts:
            plain = unicodedata.normalize("NFC", " ".join(text.split()))
            self._digest.update(plain.encode("utf-8", "replace") + b"\n")

        tokens = split_corpus([self._opening + text for text in texts], self._pattern)
        spellings, index = tf.unique(tokens.flat_values)
        ids = np.array([self._word_ids.setdefault(word, len(self._word_ids)) for word in spellings.numpy()], np.int32)
        lengths = tokens.row_lengths().numpy()
        self._file.write(np.insert(ids[index.numpy()], np.cumsum(lengths[lengths > 0]), _END).tobytes())
        for record, length in zip(chunk, lengths.tolist(), strict=True):
            if length:
                self._record_lengths.append(length + 1)
                self._record_labels.append(self._label_id(record.label))
                person = " ".join((record.person or "").casefold().split())
                self._record_people.append(self._person_ids.setdefault(person, len(self._person_ids)))
                self._keep(self._opening + record.text)

    def _keep(self, text: str) -> None:
        """Each text takes a line. The tokens read a NUL as a space, so it is free to stand for a line break."""
        if self._text_file:
            self._text_file.write(text.replace("\0", " ").replace("\n", "\0").encode("utf-8", "replace") + b"\n")

    def _add_to_sample(self, chunk: list[Record]) -> None:
        """Keeps every record at a stride, which doubles whenever the sample reaches twice its size."""
        for record in chunk:
            if self._sampled_records % self._sample_stride == 0:
                self.sample.append(record.text[:_SAMPLE_CHARS])
            self._sampled_records += 1
            if len(self.sample) == 2 * _SAMPLE_TEXTS:
                self.sample = self.sample[::2]
                self._sample_stride *= 2

    def _label_id(self, label: str | None) -> int:
        if label is not None and label not in self._label_ids:
            self._label_ids[label] = len(self._label_ids)
            self._classes.add(labels.class_key(label))
            if len(self._classes) > labels.MAX_LABELS:
                raise UserError(f"--label_field has more than the limit of {labels.MAX_LABELS:,} classes.")
        return self._label_ids[label]


def _overlapping(text: str, tokens: list[str], spans: list[tuple[int, int]]) -> np.ndarray:
    """The numbers of the text's tokens that overlap one of the spans."""
    bounds = []
    end = 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        bounds.append((start, end))
    starts, ends = np.transpose(bounds)
    span_starts, span_ends = np.sort(np.transpose(spans))
    return np.flatnonzero(np.searchsorted(span_starts, ends) > np.searchsorted(span_ends, starts, "right"))


def _may_reveal(ids: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """The unknown word says nothing of itself, and a spelling piece is never a target."""
    return (ids != vocabulary.unknown) & ~vocabulary.is_spelling(ids)


def id_type(vocabulary: Vocabulary) -> type:
    return np.uint16 if len(vocabulary) <= 1 << 16 else np.int32


def _chunks(records: Iterable[Record], line_break: str) -> Iterator[list[Record]]:
    """The records that are not empty, with `line_break` between their lines and without the space around those."""
    chunk: list[Record] = []
    size = 0
    for record in records:
        lines = (line.strip() for line in _LINE_BREAK.split(record.text))
        text = line_break.join(filter(None, lines))
        if text:
            chunk.append(record._replace(text=text))
            size += len(text)
        if size > _CHUNK_CHARS:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk
