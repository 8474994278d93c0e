"""How likely a spelling is, by a small model of letters that is learnt from a list of words."""

import collections
from collections.abc import Iterable

import tensorflow as tf

from maskgan_tf.text.strings import places_between, splits_of, table_of

_ORDER = 4  # Each letter is predicted from the three before it.
_START = "\x02"
_END = "\x03"
_UNSEEN = 1 / 200  # The probability of a character before any word has been seen.
_LONGEST = 60  # The rest of a longer word is not looked at.
_MOST_WORDS = 30_000


class LetterModel(tf.Module):
    """An n-gram model of letters with Witten-Bell smoothing (Witten and Bell, 1991).

    For a history h that was seen n(h) times, before t(h) different letters, and h' without its first letter:

        P(c | h) = (n(hc) + t(h) P(c | h')) / (n(h) + t(h))

    Case is ignored, and all digits are alike.
    """

    def __init__(self, words: Iterable[str]) -> None:
        super().__init__()
        grams: collections.Counter[str] = collections.Counter()
        for padded in _padded(tf.constant(list(words)[:_MOST_WORDS], tf.string)).numpy():
            word = padded.decode()
            ends = range(_ORDER, len(word) + 1)
            grams.update(word[end - order : end] for end in ends for order in range(1, _ORDER + 1))
        totals: collections.Counter[str] = collections.Counter()
        for gram, count in grams.items():
            totals[gram[:-1]] += count
        self._grams = table_of(grams, 0)
        self._totals = table_of(totals, 0)
        self._types = table_of(collections.Counter(gram[:-1] for gram in grams), 0)

    def __call__(self, words: tf.Tensor) -> tf.Tensor:
        """[W]: the log-probability of each of string [W], its end included. This is graph code."""
        padded = _padded(words)
        word, letter = places_between(splits_of(tf.strings.length(padded, unit="UTF8_CHAR") - _ORDER + 1))
        padded = tf.gather(padded, word)
        probabilities = tf.fill(tf.shape(word), _UNSEEN)
        for order in range(1, _ORDER + 1):
            start = letter + _ORDER - order
            gram = tf.strings.substr(padded, start, tf.fill(tf.shape(start), order), unit="UTF8_CHAR")
            history = tf.strings.substr(padded, start, tf.fill(tf.shape(start), order - 1), unit="UTF8_CHAR")
            count = tf.cast(self._grams.lookup(gram), tf.float32)
            total = tf.cast(self._totals.lookup(history), tf.float32)
            types = tf.maximum(tf.cast(self._types.lookup(history), tf.float32), 1)
            probabilities = (count + types * probabilities) / (total + types)
        return tf.math.unsorted_segment_sum(tf.math.log(probabilities), word, tf.size(words))


def _padded(words: tf.Tensor) -> tf.Tensor:
    words = tf.strings.lower(tf.strings.substr(words, 0, _LONGEST, unit="UTF8_CHAR"), "utf-8")
    return _START * (_ORDER - 1) + tf.strings.regex_replace(words, r"\pN", "0") + _END
