"""Whether each word belongs where it stands, by the generator's own surprise. Graph code.

A word is either the real one, with the generator's probability p for that place, or was swapped in at random, with its
overall frequency q. At even odds, Bayes' rule says that it is real with probability p / (p + q). So a rare word is not
suspect just for being rare.
"""

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding.search import Search
from maskgan_tf.inference.scoring.hiding import score_each
from maskgan_tf.text.blanks import EMPTY
from maskgan_tf.text.strings import select
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

_ZIPF_OFFSET = 3


def looks_real(
    search: Search, tokenizer: Tokenizer, texts: tf.Tensor, labels: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text's words [B, L], padded with "", and the probability that each is real, judged with it alone hidden."""
    vocabulary = tokenizer.vocabulary
    generator = search.generator
    log_frequencies = tf.constant(_log_frequencies(vocabulary), tf.float32)

    def log_odds(batch: Batch, is_judged: tf.Tensor) -> tf.Tensor:
        context = generator.encode(batch.blind() if search.blind else batch)
        log_probs = generator.log_probs(context, batch.targets[:, None], is_judged[:, None])
        word = tf.reduce_sum(tf.where(is_judged, batch.targets, 0), axis=1)
        return tf.reduce_sum(log_probs, axis=[1, 2]) - tf.gather(log_frequencies, word)

    def in_rows(values: tf.Tensor, row: tf.Tensor) -> tf.RaggedTensor:
        return tf.RaggedTensor.from_value_rowids(values, row, tf.size(texts), validate=False)

    encoded = tokenizer.encode(texts)
    is_word = encoded.ids < vocabulary.outputs
    by_text = in_rows(encoded.ids, encoded.row)
    tokens = tf.pad(by_text.to_tensor(EMPTY), [[0, 0], [0, 1]], constant_values=EMPTY)
    groups = tf.pad(by_text.with_values(tf.cumsum(tf.cast(is_word, tf.int32))).to_tensor(0), [[0, 0], [0, 1]])
    logits = score_each(log_odds, vocabulary, search.length, tokens, groups, labels)
    probabilities = tf.sigmoid(select(logits, tokens != EMPTY))
    words = in_rows(select(encoded.words, is_word), select(encoded.row, is_word))
    return words.to_tensor(""), words.with_values(select(probabilities, is_word)).to_tensor(0.0)


def _log_frequencies(vocabulary: Vocabulary) -> np.ndarray:
    """[V]. A model stores no frequencies, but its ids run from common to rare, so Zipf's law estimates them."""
    ranks = np.arange(vocabulary.outputs)
    if vocabulary.published:  # It lists single characters first, however rare.
        ranks = np.cumsum([len(token) > 1 for token in vocabulary.tokens[: vocabulary.outputs]])
    return -np.log((ranks + _ZIPF_OFFSET) * np.log1p(vocabulary.outputs / _ZIPF_OFFSET))
