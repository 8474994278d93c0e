"""How likely each word of a text is where it stands, and whether it looks real. All of this is graph code.

A word is either the real one, with the generator's probability p for that place, or was swapped in at random, with its
overall frequency q. At even odds, Bayes' rule says that it is real with probability p / (p + q). So a rare word is not
suspect just for being rare. For a word that the vocabulary does not list, q is the chance that an error of typing or
of scanning makes just that spelling.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.inference.graph.clozes import ClozeReader, Clozes, Spans, hide
from maskgan_tf.inference.graph.unlisted import UnlistedWords
from maskgan_tf.text.strings import select
from maskgan_tf.text.tokenizer import Tokenizer

_WINDOW_IN_A_LONG_TEXT = 48  # Each word has a window of its own, and further words would add little to it.
# The log-probability that an error makes a given word that is not listed: for the word, and for each of its letters.
_MISSPELLING = -8.0
_MISSPELLING_A_LETTER = -1.0


class WordScores(NamedTuple):
    """The W words and marks of some texts, end to end. Each field is [W]."""

    row: tf.Tensor  # int32, the index of the word's text
    words: tf.Tensor  # string
    is_listed: tf.Tensor  # bool, False for a word that the vocabulary lacks
    log_probs: tf.Tensor  # of each word, when it alone is hidden
    looks_real: tf.Tensor  # the probability that the word belongs there


def score_words(
    reader: ClozeReader, tokenizer: Tokenizer, unlisted: UnlistedWords, texts: tf.Tensor, labels: tf.Tensor
) -> WordScores:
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
    reader = ClozeReader(reader.generator, vocabulary, reader.window, _WINDOW_IN_A_LONG_TEXT)
    clozes = hide(encoded.ids, spans, reader.window)
    words = tf.gather(encoded.words, starts)
    is_listed = tf.gather(encoded.ids, starts) != tokenizer.unknown
    others = select(tf.range(tf.size(starts)), ~is_listed)
    their_clozes = Clozes(*(tf.gather(field, others) for field in clozes))
    shares = unlisted(their_clozes, tf.gather(words, others), tf.range(tf.size(others)))
    log_probs = tf.tensor_scatter_nd_add(reader.scores(clozes), others[:, None], shares)

    zipf = np.log(vocabulary.frequencies(), dtype=np.float32)
    by_token = tf.gather(np.pad(zipf, (0, len(vocabulary) - len(zipf))), encoded.ids)
    log_frequencies = tf.math.segment_sum(by_token, tf.cumsum(tf.cast(encoded.starts_word, tf.int32)) - 1)

    as_misspelling = _MISSPELLING + _MISSPELLING_A_LETTER * tf.cast(
        tf.strings.length(words, unit="UTF8_CHAR"), tf.float32
    )
    log_odds = log_probs - tf.where(is_listed, log_frequencies, as_misspelling)
    return WordScores(row, words, is_listed, log_probs, tf.sigmoid(log_odds))
