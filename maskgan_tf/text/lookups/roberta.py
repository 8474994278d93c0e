"""Whole words through byte-level BPE, as RoBERTa and ModernBERT cut them."""

import tensorflow as tf

from maskgan_tf.text import regexes
from maskgan_tf.text.lookups.byte_pairs import CONTRACTION, MARKS, OTHER_SPACE, SPACE, BytePairs
from maskgan_tf.text.lookups.words import PublishedLookup, follows_directly
from maskgan_tf.text.vocabulary import Vocabulary

# A word must end where merges stop, so that it can be looked up by itself. That is why `."` is one token here.
_WORD = rf"<unk>|{regexes.NUMBER}|[\pL\pN][\pL\pN\pM]*(?:['’]\pL[\pL\pM]*)*|{MARKS}"
PATTERN = rf"(?:[{SPACE}]*[{OTHER_SPACE}])?{CONTRACTION}\pL*|[{SPACE}]*(?:{_WORD})"


class RobertaLookup(PublishedLookup):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._byte_pairs = BytePairs(self._published)

    def usual_spelling(self, word: str) -> str:
        return word if follows_directly(word) else f" {word}"

    def pieces(self, spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._byte_pairs(spellings)
