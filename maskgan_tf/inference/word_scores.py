"""How likely each word of a text is where it stands, and whether it looks real. All of this is graph code.

A word is either the real one, with the generator's probability p for that place, or was swapped in at random, with its
overall frequency q. At even odds, Bayes' rule says that it is real with probability p / (p + q). So a rare word is not
suspect just for being rare.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.inference.scoring import ClozeReader, Spans, hide
from maskgan_tf.text.strings import select
from maskgan_tf.text.tokenizer import Tokenizer

_ZIPF_OFFSET = 3
_SYMBOLS = 27  # The letters, and the end of a word.


class WordScores(NamedTuple):
    """The W words and marks of some texts, end to end. Each field is [W]."""

    row: tf.Tensor  # int32, the index of the word's text
    words: tf.Tensor  # string
    is_listed: tf.Tensor  # bool, False for a word that the vocabulary lacks
    log_probs: tf.Tensor  # of each word, when it alone is hidden
    looks_real: tf.Tensor  # the probability that the word belongs there


def unknown_word_penalty(words: tf.Tensor, vocabulary_size: int) -> tf.Tensor:
    """The log of each word's share of `<unk>`: the chance of its letters at random, and less than one in V."""
    letters = tf.cast(tf.strings.length(words, unit="UTF8_CHAR") + 1, tf.float32)
    return -tf.maximum(letters * math.log(_SYMBOLS), math.log(vocabulary_size))


def score_words(reader: ClozeReader, tokenizer: Tokenizer, texts: tf.Tensor, labels: tf.Tensor) -> WordScores:
    """Hides each word of string [B] in turn. `labels` is int32 [B]."""
    vocabulary = tokenizer.vocabulary
    encoded = tokenizer.encode(texts)
    starts = select(tf.range(tf.size(encoded.ids)), encoded.starts_word)
    row = tf.gather(encoded.row, starts)
    spans = Spans(
        starts=starts,
        stops=tf.concat([starts, [tf.size(encoded.ids)]], 0)[1:],
        text_starts=tf.searchsorted(encoded.row, row, side="left"),
        text_stops=tf.searchsorted(encoded.row, row, side="right"),
        labels=tf.gather(labels, row),
    )
    log_probs = reader.scores(hide(encoded.ids, spans, reader.window))

    # A model stores no frequencies, but its ids run from common to rare, so Zipf's law estimates them.
    ranks = vocabulary.frequency_ranks()
    zipf = -np.log((ranks + _ZIPF_OFFSET) * np.log1p(len(ranks) / _ZIPF_OFFSET), dtype=np.float32)
    by_token = tf.gather(np.pad(zipf, (0, len(vocabulary) - len(zipf))), encoded.ids)
    log_frequencies = tf.math.segment_sum(by_token, tf.cumsum(tf.cast(encoded.starts_word, tf.int32)) - 1)

    words = tf.gather(encoded.words, starts)
    is_listed = tf.gather(encoded.ids, starts) != tokenizer.unknown
    penalty = tf.where(is_listed, 0.0, unknown_word_penalty(words, len(ranks)))
    return WordScores(row, words, is_listed, log_probs + penalty, tf.sigmoid(log_probs - log_frequencies))
