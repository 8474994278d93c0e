"""The probability of a word that the vocabulary does not list. All of this is graph code.

In a cloze such a word is `<unk>`. The classes here give what to add to the cloze's score, so that it becomes the score
of that very word, on the same scale as those of listed words.
"""

import abc
import math

import tensorflow as tf

from maskgan_tf.inference.graph.clozes import ClozeReader, Clozes
from maskgan_tf.text.blanks import EMPTY
from maskgan_tf.text.letter_model import LetterModel
from maskgan_tf.text.strings import any_in_group

_UNREADABLE_LETTER = math.log(1 / 1_000)


class UnlistedWords(tf.Module, abc.ABC):
    @abc.abstractmethod
    def __call__(self, clozes: Clozes, words: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """[R]: what to add to the scores of the clozes, whose hidden `<unk>`s are the `words` [U] in the `rows` [U]."""


def unlisted_words(reader: ClozeReader) -> UnlistedWords:
    with tf.init_scope():
        return ByPieces(reader) if reader.vocabulary.has_spelling else ByLetters(reader)


class ByLetters(UnlistedWords):
    """P(word | context) = P(<unk> | context) P(its letters), with a model of the letters of the listed words."""

    def __init__(self, reader: ClozeReader) -> None:
        super().__init__()
        self._letters = LetterModel(word for word in reader.vocabulary.word_ids() if word[:1].isalnum())
        self._most = -math.log(reader.vocabulary.output_size)  # An unlisted word is rarer than most listed ones.

    def __call__(self, clozes: Clozes, words: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(tf.minimum(self._letters(words), self._most), rows, tf.size(clozes.labels))


class ByPieces(UnlistedWords):
    """A pretrained model scores a word's pieces from left to right, with the later ones hidden.

    That is the method of Kauf and Ivanova (2023), and it takes the place of P(<unk> | context):

        P(croissant) = P(cro | a [MASK] [MASK] [MASK]) P(iss | a cro [MASK] [MASK]) P(ant | a cro iss [MASK])
    """

    def __init__(self, reader: ClozeReader) -> None:
        super().__init__()
        self._read = lambda: reader  # An export saves the generator's weights by themselves.
        self._vocabulary = reader.vocabulary

    def __call__(self, clozes: Clozes, words: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        reader = self._read()
        count = tf.size(clozes.labels)
        steps, pieces, row = self._one_cloze_for_each_piece(clozes)
        by_pieces = tf.math.unsorted_segment_sum(reader.piece_scores(steps, pieces), row, count)

        has_unlisted = any_in_group(rows >= 0, rows, count)
        with_unlisted = clozes._replace(is_hidden=clozes.is_hidden & has_unlisted[:, None])
        as_unknown = reader.scores(with_unlisted, only=self._vocabulary.unknown)

        # A word with a character that the published tokenizer lacks has no pieces.
        letters = tf.math.unsorted_segment_sum(tf.strings.length(words, unit="UTF8_CHAR") + 2, rows, count)
        unreadable = tf.cast(letters, tf.float32) * _UNREADABLE_LETTER
        return tf.where(any_in_group(row >= 0, row, count), by_pieces, unreadable) - as_unknown

    def _one_cloze_for_each_piece(self, clozes: Clozes) -> tuple[Clozes, tf.Tensor, tf.Tensor]:
        """For each piece of a hidden, unlisted word: a cloze whose first blank is that piece, its id, and its row."""
        vocabulary = self._vocabulary
        is_spelling = vocabulary.is_spelling(clozes.tokens)
        word = tf.cumsum(tf.cast(~is_spelling, tf.int32), axis=1)  # [R, L]
        word_start = tf.searchsorted(word, word)
        is_unlisted = tf.gather(clozes.tokens, word_start, batch_dims=1) == vocabulary.unknown
        places = tf.cast(tf.where(clozes.is_hidden & is_spelling & is_unlisted), tf.int32)  # [S, 2]
        row, slot = tf.unstack(places, 2, axis=1)

        at = tf.range(tf.shape(word)[1])
        is_waiting = at >= slot[:, None]  # [S, L]
        in_word = tf.gather(word, row) == tf.gather_nd(word, places)[:, None]
        tokens = tf.where(in_word & is_waiting, vocabulary.unknown, tf.gather(clozes.tokens, row))
        # The word's own id shows only once some of its pieces do, and is then read through those.
        is_first_piece = slot == tf.gather_nd(word_start, places) + 1
        tokens = tf.where(is_first_piece[:, None] & in_word & ~is_waiting, EMPTY, tokens)
        steps = Clozes(tokens, tf.gather(clozes.is_hidden, row) & is_waiting, tf.gather(clozes.labels, row))
        return steps, tf.gather_nd(clozes.tokens, places) - vocabulary.output_size, row
