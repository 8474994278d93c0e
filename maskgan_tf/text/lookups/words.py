"""What a lookup is, and the plainest one."""

import abc
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text.folding import Composer, fold
from maskgan_tf.text.strings import table_of
from maskgan_tf.text.vocabulary import Vocabulary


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
        return words if self._composer is None else self._composer(words)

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
