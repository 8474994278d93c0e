"""A masked text as the published model reads it: pieces, with one [MASK] for each hidden word.

tokens     how  do  i  ___     <unk> top ##up  ?  <eos>
pieces     [CLS] how do i [MASK] top ##up ? [SEP]
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Compute, dimensions
from maskgan_tf.models.positions import Path, count_through_last
from maskgan_tf.text.vocabulary import Vocabulary

# Where the end of a text is hidden, the whole rest of the window is. More masks than these would tell nothing new.
_TRAILING_MASKS = 4
_NOT_A_MASK = 2**30


class Layout(NamedTuple):
    """B texts of T tokens, as C pieces."""

    pieces: tf.Tensor  # int32 [B, C], published ids
    positions: tf.Tensor  # int32 [B, C]
    exists: tf.Tensor  # bool [B, C]
    masks: tf.Tensor  # int32 [B, C], for a [MASK] the token that it hides, and elsewhere a larger number
    token_positions: tf.Tensor  # int32 [B, T], the position of each token's first piece


def is_spelling(ids: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    assert vocabulary.published
    return (ids >= vocabulary.outputs) & (ids < vocabulary.outputs + len(vocabulary.published.pieces))


def lay_out(batch: Batch, pieces_of: tf.Tensor, vocabulary: Vocabulary, compute: Compute) -> Layout:
    """`pieces_of` [V, most] spells each token, and is padded with -1."""
    published = vocabulary.published
    assert published
    texts, width = dimensions(batch.targets)
    most = pieces_of.shape[1]
    at = tf.range(width)
    inside = at < tf.where(batch.extent > 0, batch.extent, width)[:, None]
    given = batch.given & inside
    hidden = inside & ~given

    # Each token's pieces, [B, T, most]. A word that spelling pieces follow is read by those alone.
    is_piece = given & is_spelling(batch.targets, vocabulary)
    is_respelt = ~is_piece & tf.pad(is_piece[:, 1:], [[0, 0], [0, 1]])
    pieces = tf.where((given & ~is_respelt)[..., None], tf.gather(pieces_of, batch.targets), -1)
    pieces = tf.where(hidden[..., None] & (tf.range(most) == 0), published.mask, pieces)
    sizes = tf.reduce_sum(tf.cast(pieces >= 0, tf.int32), axis=2)
    token_positions = 1 + tf.cumsum(sizes, axis=1, exclusive=True)
    is_kept = at < count_through_last(given)[:, None] + _TRAILING_MASKS

    # [CLS] opens every text. [SEP] closes it, unless its last token is the end marker, which is [SEP] itself.
    is_last = inside & ~tf.pad(inside[:, 1:], [[0, 0], [0, 1]])
    is_closed = tf.reduce_any(is_last & given & (batch.targets == vocabulary.end), axis=1)

    def framed(first: int, middle: tf.Tensor, last: tf.Tensor | int) -> tf.Tensor:
        column = tf.zeros([texts, 1], tf.int32)
        middle = tf.reshape(tf.broadcast_to(middle, [texts, width, most]), [texts, width * most])
        return tf.concat([column + first, middle, column + last], axis=1)

    closer = tf.where(is_closed, -1, published.end)[:, None]
    all_pieces = framed(published.start, tf.where(is_kept[..., None], pieces, -1), closer)
    positions = framed(0, token_positions[..., None] + tf.range(most), 1 + tf.reduce_sum(sizes, 1, keepdims=True))
    masks = framed(_NOT_A_MASK, tf.where(hidden, at, _NOT_A_MASK)[..., None], _NOT_A_MASK)

    path = Path.only(all_pieces >= 0, compute)
    if not compute.packed:  # Fixed shapes: room for two pieces a token, and the rest is cut off.
        path = path._replace(at=path.at[:, : 2 * width + 2], inside=path.inside[:, : 2 * width + 2])
    return Layout(
        tf.maximum(path.cut(all_pieces), 0), path.cut(positions), path.inside, path.cut(masks), token_positions
    )
