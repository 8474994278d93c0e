"""Hiding each token of a text in turn, so that a network can judge it. Graph code."""

from collections.abc import Callable

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding.windows import Texts, frame
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.positions import Path, count_through_last
from maskgan_tf.text.blanks import EMPTY, Slots
from maskgan_tf.text.vocabulary import Vocabulary

_WINDOWS_AT_ONCE = 64

# From N windows, and the one judged position in each (bool [N, T]), to a number for each [N].
Score = Callable[[Batch, tf.Tensor], tf.Tensor]


def score_each(
    score: Score, vocabulary: Vocabulary, length: int, tokens: tf.Tensor, groups: tf.Tensor, labels: tf.Tensor
) -> tf.Tensor:
    """[B, L]: the score of each judged token, in a window of `length` around it, and 0 elsewhere.

    Args:
        tokens: int32 [B, L], ids from the left, and at least one EMPTY after them.
        groups: int32 [B, L], 0 for a token that is not judged. Those with one number are hidden together.
    """
    texts = frame(vocabulary, Slots.of_tokens(tokens, tf.zeros_like(tokens, tf.bool)), labels)
    is_word = (texts.slots.tokens != EMPTY) & (texts.slots.tokens < vocabulary.outputs)
    judged = tf.cast(tf.where((groups > 0) & is_word), tf.int32)  # [N, 2]

    def score_more(scores: tf.Tensor) -> tuple[tf.Tensor]:
        chunk = judged[tf.size(scores) : tf.size(scores) + _WINDOWS_AT_ONCE]
        return (tf.concat([scores, score(*_windows(texts, groups, chunk, length, vocabulary.outputs))], 0),)

    (scores,) = tf.while_loop(
        lambda scores: tf.size(scores) < tf.shape(judged)[0],
        score_more,
        (tf.zeros([0]),),
        (tf.TensorShape([None]),),
        parallel_iterations=1,
    )
    return tf.scatter_nd(judged, scores, tf.shape(tokens))


def _windows(texts: Texts, groups: tf.Tensor, judged: tf.Tensor, length: int, outputs: int) -> tuple[Batch, tf.Tensor]:
    """A window around each of the places `judged` [N, 2], and where that place is in it."""
    tokens = texts.slots.tokens
    row, position = tf.unstack(judged, 2, axis=1)
    first = tf.gather(tf.cast(tokens[:, 0] == EMPTY, tf.int32), row)  # The first word may have become the opener.
    stop = tf.gather(count_through_last(tokens != EMPTY), row)
    begin = tf.maximum(tf.minimum(position - length // 2, stop - length), first)
    at = begin[:, None] + tf.range(length)  # [N, T]
    places = row[:, None] * tf.shape(tokens)[1] + tf.minimum(at, stop[:, None] - 1)
    targets = tf.gather(tf.reshape(tokens, [-1]), places)
    is_hidden = tf.gather(tf.reshape(groups, [-1]), places) == tf.gather_nd(groups, judged)[:, None]
    token_before = tf.gather_nd(tokens, tf.stack([row, tf.maximum(begin - 1, 0)], axis=1))
    opener = tf.where(begin > first, token_before, tf.gather(texts.openers, row))

    # A hidden word loses the pieces that spell it for a pretrained model.
    path = Path.only((at < stop[:, None]) & ~(is_hidden & (targets >= outputs)), Compute())
    targets = tf.where(path.inside, path.cut(targets), 0)
    missing = path.cut(is_hidden) & path.inside
    batch = Batch(
        inputs=tf.concat([opener[:, None], targets[:, :-1]], axis=1),
        targets=targets,
        missing=missing,
        given=path.inside & ~missing,
        extent=count_through_last(path.inside),
        labels=tf.gather(texts.labels, row),
    )
    return batch, path.inside & (path.cut(at) == position[:, None])
