"""Which tokens may stand in a slot."""

import itertools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.patterns import Automata
from maskgan_tf.text.blanks import AFTER_LETTER, AFTER_SPACE, INSIDE, KINDS, LEFT_EDGES, TOKEN_OR_END, WORD
from maskgan_tf.text.tokenizer import Tokenizer

# The chance that someone types a space where the corpus would have none, as before a full stop.
STRAY_SPACE = 1e-3


class Rules(NamedTuple):
    """What the search may write. The probability of a fill rests on what fits, and not on what is `allowed`."""

    fits: tf.Tensor  # float [rules, V], by `rule_number`: 1, 0, or less than 1 for a stray space
    allowed: tf.Tensor  # float [V], 1 or 0
    automata: Automata | None
    unknown_id: int
    unknown_share: tf.Tensor  # float [1 + Q], the share of unknown words that match each pattern
    unknown_floor: tf.Tensor  # float [1 + Q], the chance of an unknown word, beyond what the model gives <unk>


def rule_number(kind: tf.Tensor, left_edge: tf.Tensor, before_space: tf.Tensor) -> tf.Tensor:
    """The row of `Rules.fits` for a token. `before_space` is 0 or 1."""
    return (kind * len(LEFT_EDGES) + left_edge) * 2 + before_space


class TokenClasses:
    """bool [V] for each class of the tokens that a generator can write."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        vocabulary = tokenizer.vocabulary
        size = vocabulary.outputs
        self.fill = tokenizer.is_fill.numpy()[:size]
        self.word = tokenizer.is_word.numpy()[:size]
        self.end = (np.arange(size) == vocabulary.end) & ~self.fill
        self._continues = tokenizer.continues.numpy()[:size]
        self._glued_left = tokenizer.glued_left.numpy()[:size]
        self._glued_right = tokenizer.glued_right.numpy()[:size]
        self.starts_word = self.word & ~self._continues
        self.continues_word = self.word | (self._continues & (tokenizer.spellings.numpy()[:size] == b"'"))
        if tokenizer.unit == "pieces":
            self.continues_word &= self._continues

    def fits(self) -> np.ndarray:
        """`Rules.fits`."""
        rules = itertools.product(KINDS, LEFT_EDGES, (False, True))
        return np.array([self._fits(*rule) for rule in rules], np.float32)

    def _fits(self, kind: int, left_edge: int, before_space: bool) -> np.ndarray:
        tokens = self.fill
        if kind == TOKEN_OR_END:
            tokens = self.fill | self.end
        elif kind == WORD:
            tokens = self.continues_word if left_edge == INSIDE else self.word
        if left_edge not in (AFTER_LETTER, INSIDE):
            tokens = tokens & ~self._continues
        has_stray_space = (self._glued_left & (left_edge == AFTER_SPACE)) | (self._glued_right & before_space)
        return tokens * np.where(has_stray_space, STRAY_SPACE, 1.0)
