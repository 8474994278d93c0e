"""Cutting words into listed pieces."""

from collections.abc import Mapping

import tensorflow as tf

from maskgan_tf.text.lookups.words import Found, Lookup
from maskgan_tf.text.strings import select, stable_order, table_of
from maskgan_tf.text.vocabulary import CONTINUATION, Vocabulary

MAX_WORD_BYTES = 100  # A longer word is unknown.


class WordPieces(Lookup):
    """The ids of each word's pieces."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._longest_match = LongestMatch(vocabulary.word_ids())

    def __call__(self, words: tf.Tensor) -> Found:
        forms = self._form(words, self._vocabulary.lowercase)
        return self._found(*self._longest_match(forms, too_long=tf.strings.length(forms) > MAX_WORD_BYTES))


class LongestMatch(tf.Module):
    """WordPiece (Wu et al., 2016): takes the longest listed piece off the front of a word until nothing is left."""

    def __init__(self, pieces: Mapping[str, int]) -> None:
        super().__init__()
        self._ids = table_of(pieces, -1)
        self._longest = max(len(piece.encode()) for piece in pieces)

    def __call__(self, words: tf.Tensor, too_long: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The word and the id of each piece, both int32 [N]. A word that cannot be spelt gets a single -1."""

        def take_piece(
            active: tf.Tensor, rest: tf.Tensor, prefix: tf.Tensor, word: tf.Tensor, ids: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            size = tf.strings.length(rest)  # [A], in bytes
            lengths = tf.range(1, tf.minimum(tf.reduce_max(size), self._longest) + 1)  # [M]
            fits = lengths <= size[:, None]  # [A, M]
            zeros = tf.zeros_like(fits, tf.int32)
            fronts = tf.strings.substr(tf.broadcast_to(rest[:, None], tf.shape(fits)), zeros, zeros + lengths)
            listed = self._ids.lookup(prefix + fronts) >= 0
            length = tf.reduce_max(tf.where(listed & fits, lengths, 0), axis=1)  # [A], 0 if no piece fits
            piece = self._ids.lookup(prefix + tf.strings.substr(rest, tf.zeros_like(length), length))
            goes_on = (length > 0) & (length < size)
            return (
                select(active, goes_on),
                select(tf.strings.substr(rest, length, size), goes_on),
                tf.constant(CONTINUATION),
                tf.concat([word, active], 0),
                tf.concat([ids, tf.where(length > 0, piece, -1)], 0),
            )

        index = tf.range(tf.size(words))
        usable = ~too_long & (words != "")
        refused = select(index, ~usable)
        vector = tf.TensorShape([None])
        *_, word, ids = tf.while_loop(
            lambda active, *_: tf.size(active) > 0,
            take_piece,
            (select(index, usable), select(words, usable), tf.constant(""), refused, -tf.ones_like(refused)),
            shape_invariants=(vector, vector, tf.TensorShape([]), vector, vector),
        )
        # Of a word that ended in -1, keep only that.
        failed = tf.math.unsorted_segment_min(ids, word, tf.size(words)) < 0
        kept = (ids < 0) | ~tf.gather(failed, word)
        word = select(word, kept)
        order = stable_order(word)
        return tf.gather(word, order), tf.gather(select(ids, kept), order)
