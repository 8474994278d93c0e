"""Which tokens can spell a word that matches a pattern, worked out for the whole vocabulary at once.

A pattern is run as a Shift-And automaton (Baeza-Yates and Gonnet, 1992). Its state is a set of bits, where bit i
says that the letters so far can match the pattern's first i elements. For `th*t`:

    read      nothing   t   th   tha    that
    bits      0         1   2    2, 3   2, 3, 4      bit 4 is a match

Where a word takes several tokens, a token is permitted only if the tokens left can still complete a match.
"""

from typing import NamedTuple

import tensorflow as tf
from tensorflow import bitwise

from maskgan_tf.text import blanks
from maskgan_tf.text.folding import Composer, fold
from maskgan_tf.text.markers import MAX_PATTERN_LETTERS
from maskgan_tf.text.strings import matches
from maskgan_tf.text.tokenizer import Tokenizer

START = 1  # The state before any letter.
_LONGEST_TOKEN = 40  # In letters. A longer token matches nothing.


class Automata(NamedTuple):
    """Q patterns over V tokens, after a pattern 0 that permits everything."""

    ends: tf.Tensor  # int32 [1 + Q, bits, V], the state after a token, from each bit
    entries: tf.Tensor  # int32 [1 + Q, R, V], the bits from which a token leaves a match that is r tokens away
    first_tokens: tf.Tensor  # int32 [1 + Q], how many tokens can begin a match

    def permits(self, pattern: tf.Tensor, tokens_left: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """bool [N, V], from three of int32 [N]."""
        row = tf.stack([pattern, tf.where(pattern > 0, tokens_left, 0)], axis=1)
        return bitwise.bitwise_and(tf.gather_nd(self.entries, row), state[:, None]) != 0

    def read(self, pattern: tf.Tensor, state: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """The states [M, K] after the tokens [M, K], for the patterns [M]."""
        bits = tf.range(tf.shape(self.ends)[1])
        row = pattern[:, None, None] * tf.size(bits) + bits
        ends = tf.gather(tf.reshape(self.ends, [-1]), row * tf.shape(self.ends)[2] + tokens[..., None])
        reached = _unpack(state, bits)[..., None] & _unpack(ends, bits)  # [M, K, from, to]
        return _pack(tf.reduce_any(reached, axis=2), axis=2)


def _unpack(states: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    return bitwise.bitwise_and(states[..., None], bitwise.left_shift(1, bits)) != 0


def _pack(flags: tf.Tensor, axis: int) -> tf.Tensor:
    """The state that has a bit for each True along `axis`."""
    shape = [-1] + [1] * (len(flags.shape) - axis - 1)
    values = tf.reshape(bitwise.left_shift(1, tf.range(tf.shape(flags)[axis])), shape)
    return tf.reduce_sum(tf.where(flags, values, 0), axis=axis)


def _code_points(strings: tf.Tensor, most: int) -> tuple[tf.Tensor, tf.Tensor]:
    """int32 [N, at most `most`], padded with 0, and the lengths [N] before any cut."""
    splits, values = tf.raw_ops.UnicodeDecode(input=strings, input_encoding="UTF-8", Tsplits=tf.int32)
    lengths = splits[1:] - splits[:-1]
    at = tf.range(tf.clip_by_value(tf.reduce_max(lengths), 0, most))
    index = tf.where(at < lengths[:, None], splits[:-1, None] + at + 1, 0)
    return tf.gather(tf.pad(values, [[1, 0]]), index), lengths


class Matcher(tf.Module):
    """The letters of a vocabulary, ready for patterns."""

    def __init__(self, tokenizer: Tokenizer, starts_word: tf.Tensor, continues_word: tf.Tensor) -> None:
        """The last two are bool [V]: the tokens that may be the first of a word, and a later one."""
        super().__init__()
        vocabulary = tokenizer.vocabulary
        self._folding = vocabulary.folding
        self._word_tokens = blanks.most_word_tokens(tokenizer)
        self._starts_word = starts_word
        self._continues_word = continues_word

        spellings = fold(tokenizer.tokens[: vocabulary.outputs], self._folding)
        spellings = tf.where(tokenizer.continues[: vocabulary.outputs], _without_hashes(spellings), spellings)
        self._composer = Composer(spelling.decode() for spelling in spellings.numpy())
        codes, self._lengths = _code_points(spellings, _LONGEST_TOKEN)
        self._alphabet, letters = tf.unique(tf.reshape(codes, [-1]))
        self._letters = tf.transpose(tf.reshape(letters, tf.shape(codes)))  # [longest, V], places in the alphabet
        characters = tf.constant([chr(code) for code in self._alphabet.numpy()], tf.string)
        self._is_letter = matches(characters, r"[\pL\pM]")

    def normalised(self, patterns: tf.Tensor) -> tf.Tensor:
        """The patterns with their letters as the vocabulary has them, in lower case."""
        return self._composer(tf.strings.regex_replace(fold(patterns, self._folding), "’", "'"))

    def __call__(self, patterns: tf.Tensor) -> Automata:
        """For string [Q]."""
        patterns = tf.strings.regex_replace(self.normalised(patterns), blanks.GAP, "?*")
        elements, lengths = _code_points(tf.strings.regex_replace(patterns, r"\*+", "*"), MAX_PATTERN_LETTERS)
        lengths = tf.minimum(lengths, MAX_PATTERN_LETTERS)
        is_star = elements == ord("*")  # [Q, elements]
        is_wild = is_star | (elements == ord("?"))
        fits = tf.where(is_wild[..., None], self._is_letter, elements[..., None] == self._alphabet)
        stars = _pack(is_star, axis=1)
        bits = tf.range(tf.shape(elements)[1] + 1 if self._word_tokens > 1 else 1)
        ends = self._run(_pack(fits, axis=1), stars, bits)

        last = bitwise.left_shift(1, lengths)
        matched = last + bitwise.bitwise_and(stars, last // 2)  # A star at the end may stand for nothing.
        entries = self._entries(ends, matched)
        can_begin = tf.reduce_any(bitwise.bitwise_and(entries, START) != 0, axis=1) & self._starts_word
        one_before = [[1, 0], [0, 0], [0, 0]]
        return Automata(
            ends=tf.pad(ends, one_before, constant_values=START),
            entries=tf.pad(entries, one_before, constant_values=START),
            first_tokens=tf.pad(tf.math.count_nonzero(can_begin, 1, dtype=tf.int32), [[1, 0]]),
        )

    def _run(self, accepts: tf.Tensor, stars: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
        """[Q, bits, V]: the state after each token. `accepts` [Q, alphabet] has the elements that take each letter."""
        stars = stars[:, None, None]

        def read_letter(at: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            past_stars = bitwise.bitwise_or(state, bitwise.bitwise_and(state, stars) * 2)
            taken = bitwise.bitwise_and(past_stars, tf.gather(accepts, tf.gather(self._letters, at), axis=1)[:, None])
            moved = bitwise.bitwise_or(taken * 2, bitwise.bitwise_and(taken, stars))
            return at + 1, tf.where(at < self._lengths, moved, state)

        count = tf.shape(accepts)[0]
        start = tf.broadcast_to(bitwise.left_shift(1, bits)[:, None], [count, tf.size(bits), tf.size(self._lengths)])
        steps = tf.where(count > 0, tf.shape(self._letters)[0], 0)
        shapes = (tf.TensorShape([]), tf.TensorShape([None] * 3))
        _, ends = tf.while_loop(lambda at, _: at < steps, read_letter, (0, start), shapes)
        return tf.where(self._lengths <= _LONGEST_TOKEN, ends, 0)

    def _entries(self, ends: tf.Tensor, matched: tf.Tensor) -> tf.Tensor:
        """`Automata.entries`, worked out backwards from the bits [Q] that are a match."""

        def leads_to(goal: tf.Tensor) -> tf.Tensor:
            return bitwise.bitwise_and(ends, goal[:, None, None]) != 0  # [Q, bits, V]

        def one_token_earlier(later: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
            return leads_to(_pack(tf.reduce_any(later & self._continues_word, axis=2), axis=1))

        leads = leads_to(matched)[None]
        if self._word_tokens > 1:
            leads = tf.concat([leads, tf.scan(one_token_earlier, tf.range(self._word_tokens - 1), leads[0])], 0)
        return tf.transpose(_pack(leads, axis=2), [1, 0, 2])


def _without_hashes(pieces: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(pieces, "^##", "")
