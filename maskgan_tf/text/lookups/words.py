"""What a lookup is, and the two that give each word one id: by our own list, or through a published tokenizer."""

import abc
import unicodedata
from typing import NamedTuple

import numpy as np
import regex
import tensorflow as tf

from maskgan_tf.text.composition import Composer
from maskgan_tf.text.folding import fold
from maskgan_tf.text.regexes import UNSPACED_SCRIPTS
from maskgan_tf.text.strings import places_between, select, split_off_space, splits_of, stable_order, table_of
from maskgan_tf.text.vocabulary import MAX_WORD_PIECES, UNKNOWN, Published, Vocabulary

_UNSPACED = regex.compile(f"[{UNSPACED_SCRIPTS}，。、！？：；]")


class Found(NamedTuple):
    """The N tokens of some words, in order."""

    word: tf.Tensor  # int32 [N], the index of the token's word
    ids: tf.Tensor  # int32 [N]
    known: tf.Tensor  # bool [N], False where the model cannot read the word


class Lookup(tf.Module, abc.ABC):
    """Maps string [W] to `Found`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._composer = Composer(vocabulary.tokens) if vocabulary.composes else None

    @abc.abstractmethod
    def __call__(self, words: tf.Tensor) -> Found: ...

    def _form(self, words: tf.Tensor, lowercase: bool) -> tf.Tensor:
        """The words as the vocabulary would list them."""
        if lowercase:
            words = fold(words, self._vocabulary.folding)
        return words if self._composer is None else self._composer.words(words)

    def _found(self, word: tf.Tensor, ids: tf.Tensor) -> Found:
        """From ids that are -1 for an unknown word."""
        return Found(word, tf.where(ids < 0, self._vocabulary.unknown, ids), ids >= 0)


class WholeWords(Lookup):
    """One id for each word. A word that is unknown as written is tried in lower case."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._ids = table_of(vocabulary.word_ids(), -1)

    def __call__(self, words: tf.Tensor) -> Found:
        ids = self._ids.lookup(self._form(words, lowercase=True))
        if not self._vocabulary.lowercase:
            as_written = self._ids.lookup(self._form(words, lowercase=False))
            ids = tf.where(as_written >= 0, as_written, ids)
        return self._found(tf.range(tf.size(words)), ids)


def follows_directly(word: str) -> bool:
    """Whether a token is usually written with no space before it."""
    return word[0] in ".,;:!?%…\"'-/" or unicodedata.category(word[0]) in ("Pe", "Pf") or is_unspaced(word)


def is_unspaced(word: str) -> bool:
    """Whether it is of a script that puts no space between words."""
    return _UNSPACED.match(word) is not None


def published_of(vocabulary: Vocabulary) -> Published:
    if vocabulary.published is None:
        raise ValueError(f"A {vocabulary.tokenizer} vocabulary has no published tokenizer.")
    return vocabulary.published


def word_pieces(vocabulary: Vocabulary) -> np.ndarray:
    """int32 [outputs, MAX_WORD_PIECES]: the published ids that each word id stands for, padded with -1."""
    rows = published_of(vocabulary).word_pieces
    lengths = np.array([len(row) for row in rows])
    table = np.full([len(rows), MAX_WORD_PIECES], -1, np.int32)
    table[np.arange(MAX_WORD_PIECES) < lengths[:, None]] = [piece for row in rows for piece in row]
    return table


class PublishedLookup(Lookup):
    """Reads whole words with a pretrained model that knows only pieces.

    Each word gets one id, which stands for the word's default pieces. Where the published tokenizer gives other
    pieces, they follow the id as spelling pieces. With BERT, and a vocabulary that lists "don't" but not "gloaming":

        text        the      gloaming                     don't
        ids         the      <unk> [g] [##lo] [##aming]   don't
        expanded    the      g ##lo ##aming               don ' t

    A word that the published tokenizer drops gets no id.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._published = published_of(vocabulary)
        self._ids = table_of(vocabulary.word_ids(), -1)
        self._default_pieces = tf.constant(word_pieces(vocabulary))
        word_of_piece = np.full(len(self._published.pieces), -1, np.int32)
        if self._published.merges_variants:
            for word in np.flatnonzero(vocabulary.known_without_corpus())[::-1]:  # The first such word stays.
                word_of_piece[vocabulary.public_id(word)] = word
            word_of_piece[[self._published.end, self._published.unknown]] = -1
        self._word_of_piece = tf.constant(word_of_piece)

    @abc.abstractmethod
    def pieces(self, spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What the published tokenizer makes of string [W]: each piece's word and published id, int32 [P], in order."""

    def usual_spelling(self, word: str) -> str:
        """The spelling that gives a word's default pieces."""
        return word

    def __call__(self, words: tf.Tensor) -> Found:
        count = tf.size(words)
        _, bare = split_off_space(words)
        word, pieces = self.pieces(words)
        lengths = tf.math.unsorted_segment_sum(tf.ones_like(word), word, count)
        listed = self._ids.lookup(self._form(bare, self._vocabulary.lowercase))  # [W], or -1
        by_piece = tf.math.unsorted_segment_max(tf.gather(self._word_of_piece, pieces), word, count)
        listed = tf.where((listed < 0) & (lengths == 1), by_piece, listed)
        ids = tf.where(listed < 0, self._vocabulary.unknown, listed)

        unreadable = _any_in_word(pieces == self._published.unknown, word, count)
        known = (listed >= 0) | ~unreadable
        overrides = ~self._are_default(ids, word, pieces, lengths) & (bare != UNKNOWN)

        present = lengths > 0
        is_spelling = tf.gather(overrides, word)  # [P]
        token_word = tf.concat([select(tf.range(count), present), select(word, is_spelling)], 0)
        token_ids = tf.concat([select(ids, present), select(pieces, is_spelling) + self._vocabulary.output_size], 0)
        token_known = tf.concat([select(known, present), select(is_spelling, is_spelling)], 0)
        order = stable_order(token_word)
        return Found(tf.gather(token_word, order), tf.gather(token_ids, order), tf.gather(token_known, order))

    def _are_default(self, ids: tf.Tensor, word: tf.Tensor, pieces: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """bool [W]: whether the words' pieces are those that their ids stand for."""
        default = tf.gather(self._default_pieces, ids)  # [W, MAX_WORD_PIECES]
        _, position = places_between(splits_of(lengths))
        expected = tf.gather_nd(default, tf.stack([word, tf.minimum(position, MAX_WORD_PIECES - 1)], axis=1))
        same_length = lengths == tf.reduce_sum(tf.cast(default >= 0, tf.int32), axis=1)
        return same_length & ~_any_in_word(pieces != expected, word, tf.size(ids))


def _any_in_word(flags: tf.Tensor, word: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(tf.cast(flags, tf.int32), word, count) > 0
