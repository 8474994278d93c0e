"""Text to ids and back inside a graph, from core ops alone, so an export needs only TensorFlow."""

import tensorflow as tf

from maskgan_tf.data import tokenizers
from maskgan_tf.data.vocabulary import CONTINUATION, Vocabulary

_FENCE = b"\xff\xfe\xfd"  # Not valid UTF-8, so no text holds it.


def cut_around(texts: tf.Tensor, pattern: str | tf.Tensor) -> tf.RaggedTensor:
    """[B] to [B, 2n + 1]: the text before the first match, that match, the text after it, and so on."""
    fenced = tf.strings.regex_replace(texts, pattern, _FENCE + b"\\0" + _FENCE)
    # An extra fence at the end keeps an empty text from splitting into nothing.
    pieces = tf.strings.split(fenced + _FENCE, _FENCE)
    last = tf.scatter_nd(
        pieces.row_limits()[:, None] - 1, tf.ones_like(pieces.row_limits()), tf.shape(pieces.values, tf.int64)
    )
    return tf.RaggedTensor.from_row_lengths(pieces.values[last == 0], pieces.row_lengths() - 1, validate=False)


def places_in_row(rows: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row and the column of each value, as int32."""
    row = rows.value_rowids()
    column = tf.range(tf.size(row, tf.int64)) - tf.gather(rows.row_starts(), row)
    return tf.cast(row, tf.int32), tf.cast(column, tf.int32)


class Codec(tf.Module):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._pattern = tokenizers.token_pattern(vocabulary.tokenizer, vocabulary.token_pattern)
        self._lowercase, self._unknown, self._spaced = (vocabulary.lowercase, vocabulary.unknown, vocabulary.spaced)
        self._pieces = vocabulary.tokenizer == "wordpiece"
        self._pairs_quotes = vocabulary.spaced and vocabulary.tokenizer != "whitespace"
        self._capitalises = vocabulary.lowercase and vocabulary.spaced
        ids = vocabulary.word_ids()
        self._table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values())), -1)
        self._longest = max(len(token.encode()) for token in ids)
        continues = [self._pieces and token.startswith(CONTINUATION) for token in vocabulary.tokens]
        left, right = set(vocabulary.glued_left), set(vocabulary.glued_right)
        self.continues = tf.constant(continues)
        self._glued_left = tf.constant([token in left for token in vocabulary.tokens]) | self.continues
        self._glued_right = tf.constant([token in right for token in vocabulary.tokens])
        self.spellings = tf.constant(
            [
                token.removeprefix(CONTINUATION) if inner else vocabulary.spellings.get(token, token)
                for token, inner in zip(vocabulary.tokens, continues, strict=True)
            ]
        )

    def pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Each text cut so that its words stand at the odd places."""
        return cut_around(texts, self._pattern)

    def encode(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For every token of texts [B], in order: its text's index, its id or -1, and its word as written."""
        pieces = self.pieces(texts)
        row, column = places_in_row(pieces)
        words, row = pieces.values[column % 2 == 1], row[column % 2 == 1]
        folded = tokenizers.fold(words)
        first_choice = folded if self._lowercase else words
        if self._pieces:
            word, ids = self._wordpieces(first_choice)
            return tf.gather(row, word), ids, tf.gather(words, word)
        ids = self._table.lookup(first_choice)
        return row, tf.where(ids < 0, self._table.lookup(folded), ids), words

    def known(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.where(ids < 0, self._unknown, ids)

    def _wordpieces(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Greedy longest match, for all words at once. Returns each piece's word and id."""
        sizes, tries = tf.strings.length(words), tf.range(1, self._longest + 1)

        def match(start: tf.Tensor, failed: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, ...]:
            grid = tf.zeros_like(start)[:, None] + tf.zeros_like(tries)
            spans = tf.strings.substr(
                tf.broadcast_to(words[:, None], tf.shape(grid)), grid + start[:, None], grid + tries
            )
            ids = self._table.lookup(tf.where(start > 0, CONTINUATION, "")[:, None] + spans)
            length = tf.reduce_max(tf.where((ids >= 0) & (start[:, None] + tries <= sizes[:, None]), tries, 0), axis=1)
            piece = tf.where(length > 0, tf.gather(ids, tf.maximum(length - 1, 0), batch_dims=1), -2)
            failed |= (length == 0) & (start < sizes)
            return (tf.where(failed, sizes, start + length), failed, tf.concat([found, piece[:, None]], axis=1))

        too_long = sizes > tokenizers.MAX_WORD_BYTES
        _, failed, found = tf.while_loop(
            lambda start, *_: tf.reduce_any(start < sizes),
            match,
            (tf.where(too_long, sizes, 0), too_long, tf.zeros([tf.size(words), 0], tf.int32)),
            (tf.TensorShape([None]), tf.TensorShape([None]), tf.TensorShape([None, None])),
        )
        found = tf.concat([tf.where(failed, -1, -2)[:, None], tf.where(failed[:, None], -2, found)], axis=1)
        places = tf.where(found > -2)
        return tf.cast(places[:, 0], tf.int32), tf.gather_nd(found, places)

    def space_between(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """A space or nothing, for each pair of neighbouring ids."""
        glued = tf.gather(self._glued_right, left) | tf.gather(self._glued_left, right)
        return tf.where(glued, "", " " if self._spaced else "")

    def tidied(self, texts: tf.Tensor) -> tf.Tensor:
        """Closes up the spaces inside a pair of straight quotes, which could face either way."""
        return tf.strings.regex_replace(texts, r'(^| )" ([^"]*[^" ]) "', r'\1"\2"') if self._pairs_quotes else texts

    def spelt(self, ids: tf.Tensor, opens_sentence: tf.Tensor) -> tf.Tensor:
        """How ids are written. A model that folds case gets its capitals back where a sentence opens."""
        words = tf.gather(self.spellings, ids)
        if not self._capitalises:
            return words
        first = tf.strings.upper(tf.strings.regex_replace(words, r"(?s)^(.).*", r"\1"), encoding="utf-8")
        return tf.where(opens_sentence, first + tf.strings.regex_replace(words, r"(?s)^.(.*)", r"\1"), words)
