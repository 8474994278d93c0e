"""Which tokens may stand in a slot: by the kind of its blank, and by the pattern that its word must match."""

import itertools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.patterns import Automata
from maskgan_tf.text.blanks import AFTER_OPENING, AFTER_SPACE, INSIDE, KINDS, LEFT_EDGES, TOKEN_OR_END, WORD, WORD_EDGE
from maskgan_tf.text.lookups.byte_pairs import piece_bytes
from maskgan_tf.text.tokenizer import Tokenizer


class TokenClasses:
    """bool [V] for each class of the tokens that a generator can write.

    Attributes:
        pieces: for byte pairs, what each token writes.
        as_word: for byte pairs, int32 [V]: the token that writes the same after a space, or else the token itself.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        vocabulary = tokenizer.vocabulary
        size = vocabulary.output_size
        self.fill = tokenizer.is_fill.numpy()[:size]
        self.word = tokenizer.is_word.numpy()[:size]
        self.end = (np.arange(size) == vocabulary.end) & ~self.fill
        self._continues = tokenizer.continues.numpy()[:size]
        self._glued_left = tokenizer.glued_left.numpy()[:size]
        self._is_ending = self.word & self._glued_left  # 's
        self._is_elided = self.word & tokenizer.glued_right.numpy()[:size]  # l'
        self.starts_word = self.word & ~self._continues
        self.continues_word = self.word | (self._continues & (tokenizer.spellings.numpy()[:size] == b"'"))
        if tokenizer.unit == "pieces":
            self.continues_word &= self._continues
        self.pieces = piece_bytes(vocabulary.byte_pairs.pieces) if vocabulary.byte_pairs else []
        self._has_space = np.array([piece.startswith(b" ") for piece in self.pieces] or False)
        ids = {piece: index for index, piece in enumerate(self.pieces)}
        self.as_word = np.array([ids.get(b" " + piece, index) for index, piece in enumerate(self.pieces)], np.int32)

    def fits(self) -> np.ndarray:
        """`Constraints.fits`."""
        rules = itertools.product(KINDS, LEFT_EDGES, (False, True))
        return np.array([self._fits(*rule) for rule in rules], np.float32)

    def _fits(self, kind: int, left_edge: int, before_space: bool) -> np.ndarray:
        """Part of a word may not stand apart from the rest. A mark may: people set any marker off with spaces."""
        tokens = self.fill
        if kind == TOKEN_OR_END:
            tokens = self.fill | self.end
        elif kind == WORD:
            tokens = self.continues_word if left_edge == INSIDE else self.word
        if left_edge == WORD_EDGE:
            tokens = tokens & ~self._continues & ~self._is_ending
        elif left_edge == AFTER_SPACE:
            tokens = tokens & ~self._glued_left
        elif left_edge == AFTER_OPENING:
            tokens = tokens & ~self._has_space
        return tokens & ~self._is_elided if before_space else tokens


def rule_number(kind: tf.Tensor, left_edge: tf.Tensor, before_space: tf.Tensor) -> tf.Tensor:
    """The row of `Constraints.fits` for a token. An edge past `LEFT_EDGES` names a row that was added to the rules."""
    rule = (kind * len(LEFT_EDGES) + left_edge) * 2 + tf.cast(before_space, tf.int32)
    added = left_edge - len(LEFT_EDGES)
    return tf.where(added < 0, rule, len(KINDS) * len(LEFT_EDGES) * 2 + added)


class Stops(NamedTuple):
    """A draw that writes one of these tokens is finished, and nothing more is worked out for it."""

    tokens: tf.Tensor  # bool [V]
    padding: int  # the token that then fills its other blanks


class Constraints(NamedTuple):
    """What the search may write. The probability of a fill rests on what fits, and not on what is `allowed`."""

    fits: tf.Tensor  # float [rules, V], by `rule_number`: 1 or 0
    allowed: tf.Tensor  # float [V], 1 or 0
    automata: Automata | None
    unknown_id: int
    unknown_share: tf.Tensor  # float [1 + Q], the share of unknown words that match each pattern
    unknown_floor: tf.Tensor  # float [1 + Q], the chance of an unknown word, beyond what the model gives <unk>
    allowed_first: tf.Tensor | None = None  # float [V], in place of `allowed` for the first token of a blank
    stops: Stops | None = None
