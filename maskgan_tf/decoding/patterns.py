"""`PatternMatcher`: which words, tokens or pieces fit a pattern of letters. All of this is graph code.

A pattern is run as a Shift-And automaton (Baeza-Yates and Gonnet, 1992), for the whole vocabulary at once. Its state is
a set of bits, where bit i says that the letters so far can match the first i elements. Every choice of a pattern starts
with a bar, which reads no letter, and bit 0 stands for the starts of all choices. For `|th*t`:

    read      nothing   t   th   tha    that
    bits      0         2   3    3, 4   3, 4, 5      bit 5 is a match

Where a word takes several tokens, a token is permitted only if the tokens left can still complete a match.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from maskgan_tf.text import word_patterns
from maskgan_tf.text.folding import LetterFolding
from maskgan_tf.text.markers import MAX_CHOICE_CHARACTERS
from maskgan_tf.text.strings import matches, select

START = 1  # The state before any letter.

_LONGEST_TOKEN = 40  # In letters. A longer token matches nothing.
# A wildcard matches the apostrophe of can't, but not that of 's or l'. Those are marked by this other spelling.
_OUTER_APOSTROPHE = "’"
_ONE = np.int64(1)


class Automata(NamedTuple):
    """Q patterns over V tokens, after a pattern 0 that permits everything. States are int64."""

    ends: tf.Tensor  # [1 + Q, bits, V], the state after a token, from each bit
    entries: tf.Tensor  # [1 + Q, R, V], the bits from which a token leaves a match that is r tokens away
    begins: tf.Tensor  # bool [1 + Q, V], the tokens that can begin a match

    def permits(self, pattern: tf.Tensor, tokens_left: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """bool [N, V], from three tensors [N]."""
        row = tf.stack([pattern, tf.where(pattern > 0, tokens_left, 0)], axis=1)
        return bitwise.bitwise_and(tf.gather_nd(self.entries, row), state[:, None]) != 0

    def read(self, pattern: tf.Tensor, state: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """The states [M, K] after the tokens [M, K], for the patterns [M]."""
        bits = tf.range(tf.shape(self.ends)[1])
        row = pattern[:, None, None] * tf.size(bits) + bits
        ends = tf.gather(tf.reshape(self.ends, [-1]), row * tf.shape(self.ends)[2] + tokens[..., None])
        reached = _unpack(state, bits)[..., None] & _unpack(ends, bits)  # [M, K, from, to]
        return _pack(tf.reduce_any(reached, axis=2), axis=2)


class Transitions(NamedTuple):
    """The N tokens that can be read from one state of one pattern."""

    tokens: tf.Tensor  # int32 [N]
    states: tf.Tensor  # int64 [N], after each
    is_match: tf.Tensor  # bool [N]
    may_go_on: tf.Tensor  # bool [N], whether the pattern has a place for another letter


class _Elements(NamedTuple):
    """Q patterns as int64 sets of bits, with a bit for each element."""

    accepts: tf.Tensor  # [Q, alphabet], the elements that take each letter
    stars: tf.Tensor  # [Q]
    starts: tf.Tensor  # [Q], the first element of each choice
    matched: tf.Tensor  # [Q], the bits that are a match
    readable: tf.Tensor  # [Q], the elements that are no bar
    count: tf.Tensor  # int32, of the longest pattern's elements


class PatternMatcher(tf.Module):
    """The letters of V tokens, ready to be matched against patterns."""

    def __init__(
        self,
        folding: LetterFolding,
        spellings: Sequence[str],
        starts_word: np.ndarray,
        continues_word: np.ndarray,
        word_tokens: int,
        longest: int = _LONGEST_TOKEN,
    ) -> None:
        """The two arrays are bool [V]. A word has at most `word_tokens` tokens, and a token `longest` letters."""
        super().__init__()
        self.folding = folding
        self._word_tokens = word_tokens
        self._starts_word = tf.constant(starts_word)
        self._continues_word = tf.constant(continues_word)

        # A token such as straße gets a second spelling, strasse, so that it matches both stra?e and STRASSE.
        forms = folding.words(spellings, expands=False)
        second_form = np.arange(len(forms), dtype=np.int32)
        for token, expanded in enumerate(folding.words(spellings)):
            if expanded != forms[token]:
                second_form[token] = len(forms)
                forms.append(expanded)
        if word_tokens == 1:
            forms = [re.sub("^'|'$", _OUTER_APOSTROPHE, form) if "'" in form else form for form in forms]

        # The forms are sorted by length, so that those that have been read to their end are the first ones.
        lengths = np.array([len(form) for form in forms], np.int32)
        by_length = np.argsort(lengths, kind="stable")
        place = np.argsort(by_length).astype(np.int32)
        self._first_form = tf.constant(place[: len(second_form)])
        self._second_form = tf.constant(place[second_form])
        self._ended = tf.constant(np.cumsum(np.bincount(lengths, minlength=longest + 1)), tf.int32)  # By letters read.

        codes, _ = _code_points(tf.constant([forms[form] for form in by_length], tf.string), longest)
        alphabet, letters = tf.unique(tf.reshape(codes, [-1]))
        self._letters = tf.transpose(tf.reshape(letters, tf.shape(codes)))  # [longest, forms], places in the alphabet
        self._is_letter = matches(tf.constant([chr(code) for code in alphabet.numpy()], tf.string), r"[\pL\pM\pN']")
        self._alphabet = tf.where(alphabet == ord(_OUTER_APOSTROPHE), ord("'"), alphabet)

    def __call__(self, patterns: tf.Tensor) -> Automata:
        """For string [Q]."""
        elements = self._elements(patterns)
        # A token of a later place in a word may start from any bit.
        bits = tf.range(elements.count + 1 if self._word_tokens > 1 else 1)
        ends = self._run(elements, tf.where(bits == 0, elements.starts[:, None], _bit(bits)))
        entries = self._entries(ends, elements.matched)
        begins = tf.reduce_any(bitwise.bitwise_and(entries, START) != 0, axis=1) & self._starts_word
        one_before = [[1, 0], [0, 0], [0, 0]]
        return Automata(
            ends=tf.pad(ends, one_before, constant_values=START),
            entries=tf.pad(entries, one_before, constant_values=START),
            begins=tf.concat([self._starts_word[None], begins], 0),
        )

    def transitions(self, pattern: tf.Tensor, state: tf.Tensor) -> Transitions:
        """From one state of one pattern, for a search that would not repay working out all of its `Automata`."""
        elements = self._elements(pattern[None])
        states = self._run(elements, tf.where(state == START, elements.starts, state)[:, None])[0, 0]  # [V]
        tokens = select(tf.range(tf.size(states)), states != 0)
        states = tf.gather(states, tokens)
        is_match = bitwise.bitwise_and(states, elements.matched) != 0
        return Transitions(tokens, states, is_match, bitwise.bitwise_and(states, elements.readable) != 0)

    def _elements(self, patterns: tf.Tensor) -> _Elements:
        patterns = tf.strings.regex_replace(word_patterns.with_wildcards(self.folding(patterns)), r"\*+", "*")
        codes, lengths = _code_points("|" + patterns, MAX_CHOICE_CHARACTERS + 1)  # [Q, elements]
        is_star = codes == ord("*")
        is_bar = codes == ord("|")
        is_wild = is_star | (codes == ord("?"))
        takes_letter = tf.where(is_wild[..., None], self._is_letter, codes[..., None] == self._alphabet)
        takes_letter &= ~is_bar[..., None]
        stars = _pack(is_star, axis=1)
        bars = _pack(is_bar, axis=1)
        past_last = _bit(tf.minimum(lengths, MAX_CHOICE_CHARACTERS + 1))
        choice_ends = bars - START + past_last
        return _Elements(
            accepts=_pack(takes_letter, axis=1),
            stars=stars,
            starts=bars * 2,
            matched=choice_ends + bitwise.bitwise_and(stars, choice_ends // 2),  # A last star may stand for nothing.
            readable=past_last - 1 - bars,
            count=tf.shape(codes)[1],
        )

    def _run(self, elements: _Elements, starts: tf.Tensor) -> tf.Tensor:
        """[Q, S, V]: the state after each token, from each of the states [Q, S]."""
        accepts = tf.transpose(elements.accepts)[:, None]  # [alphabet, 1, Q]

        def read_letter(at: tf.Tensor, ends: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            """`ends` is [forms that have ended, S, Q], and `state` is [the other forms, S, Q]."""
            ending = self._ended[at] - tf.shape(ends)[0]
            ends = tf.concat([ends, state[:ending]], 0)
            state = state[ending:]
            past_stars = bitwise.bitwise_or(state, _next_bits(bitwise.bitwise_and(state, elements.stars)))
            taken = bitwise.bitwise_and(past_stars, tf.gather(accepts, self._letters[at, self._ended[at] :]))
            return at + 1, ends, bitwise.bitwise_or(_next_bits(taken), bitwise.bitwise_and(taken, elements.stars))

        state = tf.tile(tf.transpose(starts)[None], [tf.shape(self._letters)[1], 1, 1])
        steps = tf.where(tf.size(starts) > 0, tf.shape(self._letters)[0], 0)
        shapes = (tf.TensorShape([]), tf.TensorShape([None] * 3), tf.TensorShape([None] * 3))
        _, ends, state = tf.while_loop(lambda at, *_: at < steps, read_letter, (0, state[:0], state), shapes)
        is_read = tf.range(tf.shape(ends)[0], tf.shape(self._letters)[1]) < self._ended[steps]  # Or else too long.
        ends = tf.concat([ends, tf.where(is_read[:, None, None], state, 0)], 0)
        return tf.transpose(bitwise.bitwise_or(tf.gather(ends, self._first_form), tf.gather(ends, self._second_form)))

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


def _bit(numbers: tf.Tensor) -> tf.Tensor:
    return bitwise.left_shift(_ONE, tf.cast(numbers, tf.int64))


def _next_bits(states: tf.Tensor) -> tf.Tensor:
    return states + states  # Far quicker than multiplying int64 by 2.


def _unpack(states: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
    return bitwise.bitwise_and(states[..., None], _bit(bits)) != 0


def _pack(flags: tf.Tensor, axis: int) -> tf.Tensor:
    """The state that has a bit for each True along `axis`."""
    shape = [-1] + [1] * (len(flags.shape) - axis - 1)
    values = tf.reshape(_bit(tf.range(tf.shape(flags)[axis])), shape)
    return tf.reduce_sum(tf.where(flags, values, 0), axis=axis)


def _code_points(strings: tf.Tensor, most: int) -> tuple[tf.Tensor, tf.Tensor]:
    """int32 [N, at most `most`], padded with 0, and the lengths [N] before any cut."""
    splits, values = tf.raw_ops.UnicodeDecode(input=strings, input_encoding="UTF-8", Tsplits=tf.int32)
    lengths = splits[1:] - splits[:-1]
    at = tf.range(tf.clip_by_value(tf.reduce_max(lengths), 0, most))
    index = tf.where(at < lengths[:, None], splits[:-1, None] + at + 1, 0)
    return tf.gather(tf.pad(values, [[1, 0]]), index), lengths
