"""A pretrained left-to-right Transformer, which reads K fills of B texts.

A text is a row of C *columns*: the name of its class, if it has one; the token before the window; and its T tokens. The
output at a column predicts the token in the next. A model's start token takes the place of the first <eos>.

    columns   <eos> card arrival :   Where is my card ? <eos>       with the label card_arrival
    columns   -     -    -     <eos> Where is my card ? <eos>       with no label

What comes before the first blank is the same in every fill. It is read once, as a `Past` for all of them.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.blocks import Block, Rotation
from maskgan_tf.models.compute import Compute, dimension, dimensions
from maskgan_tf.models.layers import Layer
from maskgan_tf.models.positions import Positions, count_through_last, for_each_fill
from maskgan_tf.models.settings import Sizes
from maskgan_tf.text.vocabulary import Vocabulary

_NAME_WORD = re.compile(r"[^\W\d_][^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+")  # Of card_arrival, CardArrival or ATM fee.
_MOST_NAME_WORDS = 6
_UNSEEN = -1e9


class TiedEmbedding(Layer):
    """The published embedding, which all three networks share and none trains. It is also the output layer."""

    def __init__(self, compute: Compute, sizes: Sizes, vocab_size: int) -> None:
        super().__init__(compute)
        self.table = self.weight((vocab_size, sizes.width))
        self.positions = None if sizes.rotary_base else self.weight((sizes.positions, sizes.width))
        self.trainable = False

    def call(self, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """[N] to [N, H]. Whatever lies past the model's last position shares it."""
        # Gathering from the variable itself would make TensorFlow copy it at every later dense read.
        vectors = tf.gather(tf.convert_to_tensor(self.table), ids)
        if self.positions is None:
            return vectors
        positions = tf.clip_by_value(positions, 0, self.positions.shape[0] - 1)
        return vectors + tf.gather(tf.convert_to_tensor(self.positions), positions)


class KeysAndValues(NamedTuple):
    """Of one layer, each [B, K, key heads, columns, head width]. K is 1 where the fills share them."""

    keys: tf.Tensor
    values: tf.Tensor


class Past(NamedTuple):
    """Earlier columns that have been read."""

    layers: tuple[KeysAndValues, ...]
    is_seen: tf.Tensor  # bool [B, columns]


class TextColumns(NamedTuple):
    """R consecutive columns of K fills of B texts."""

    ids: tf.Tensor  # int32 [B, K, R]
    is_read: tf.Tensor  # bool [B, K, R]
    positions: tf.Tensor  # int32 [B, R]
    is_fill: tf.Tensor  # bool [B, R]

    def between(self, start: tf.Tensor | int, stop: tf.Tensor | int) -> "TextColumns":
        return TextColumns(*(field[..., start:stop] for field in self))


def _class_names(vocabulary: Vocabulary) -> np.ndarray:
    """int32 [1 + labels, most]: the end marker and the listed words of each name, after padding of -1."""
    listed = vocabulary.word_ids() if vocabulary.labels else {}
    rows: list[list[int]] = [[]]
    for label in sorted(vocabulary.labels, key=vocabulary.labels.__getitem__):
        words = [word if word.isupper() else word.lower() for word in _NAME_WORD.findall(label)]
        rows.append([vocabulary.end, *[listed[word] for word in words if word in listed][:_MOST_NAME_WORDS]])
    most = max(map(len, rows))
    return np.array([[-1] * (most - len(row)) + row for row in rows], np.int32)


class CausalTransformer(Layer):
    """`blocks` starts with frozen ones, which networks may share.

    Attributes:
        opening: how many columns stand before a text's first token.
    """

    def __init__(self, sizes: Sizes, vocabulary: Vocabulary, embedding: TiedEmbedding, blocks: Sequence[Block]) -> None:
        super().__init__(embedding.compute)
        self.sizes = sizes
        self.vocabulary = vocabulary
        self.embedding = embedding
        self.blocks = list(blocks)
        self.frozen_layers = sum(not block.trainable for block in blocks)
        self._names = _class_names(vocabulary)
        self._after_name = vocabulary.tokens.index(":") if ":" in vocabulary.tokens else vocabulary.end
        self.opening = self._names.shape[1] + 1
        # A name tells the pretrained model something at once. The vector learns the rest, and classes that have none.
        self.labels = self.weight((len(self._names), sizes.width), rate_factor=50) if vocabulary.labels else None

    def columns(self, batch: Batch, tokens: tf.Tensor) -> TextColumns:
        """All C columns of the fills `tokens` [B, K, T]."""
        names = tf.gather(self._names, self._class_numbers(batch.labels))
        before = batch.inputs[:, :1]
        before = tf.where(self._class_numbers(before) > 0, self._after_name, before)
        opening = tf.concat([names, before], axis=1)
        if self.vocabulary.start is not None:
            opening = tf.where(opening == self.vocabulary.end, self.vocabulary.start, opening)
        exists = tf.concat([opening >= 0, tf.ones_like(batch.given)], axis=1)
        num_samples = dimension(tokens, 1)
        return TextColumns(
            ids=tf.concat([for_each_fill(tf.maximum(opening, 0), num_samples), tokens], axis=2),
            is_read=for_each_fill(exists, num_samples),
            positions=tf.cumsum(tf.cast(exists, tf.int32), axis=1, exclusive=True),
            is_fill=tf.pad(~batch.given, [[0, 0], [self.opening, 0]]),
        )

    def read_start(self, batch: Batch, stop: tf.Tensor) -> tuple[tf.Tensor, Past]:
        """Reads the true text's columns before `stop` [B]. Returns their outputs [B, 1, R, H], and them as a past."""
        columns = self.columns(batch, batch.targets[:, None])
        columns = columns._replace(is_read=columns.is_read & (_numbers(columns) < stop[:, None, None]))
        if self.compute.packed:
            columns = columns.between(0, tf.maximum(tf.reduce_max(stop), 1))
        outputs, layers = self.read(columns, batch.labels)
        return outputs, Past(layers, columns.is_read[:, 0])

    def read_fills(
        self, batch: Batch, tokens: tf.Tensor, needed: tf.Tensor, fill_vector: tf.Tensor | None = None
    ) -> tf.Tensor:
        """[B, K, C, H]: the outputs at the columns that are `needed` [B, K, C]. The others mean nothing."""
        columns = self.columns(batch, tokens)
        at = _numbers(columns)
        width = dimension(needed, 2)
        stops = count_through_last(needed)
        is_read = columns.is_read & (at < stops[..., None])
        past = []
        start: tf.Tensor | int = 0
        if tokens.shape[1] != 1:
            is_own = columns.is_fill | tf.reduce_any(needed, axis=1)
            first_own = tf.reduce_min(tf.where(is_own, at, width), axis=1)  # [B]
            past.append(self.read_start(batch, tf.where(tf.reduce_any(needed, axis=[1, 2]), first_own, 0))[1])
            is_read &= at >= first_own[:, None, None]
            start = tf.reduce_min(first_own)
        columns = columns._replace(is_read=is_read)
        if not self.compute.packed:
            return self.read(columns, batch.labels, past, fill_vector)[0]
        stop = tf.maximum(tf.reduce_max(stops), 1)
        start = tf.minimum(start, stop - 1)
        outputs, _ = self.read(columns.between(start, stop), batch.labels, past, fill_vector)
        outputs = tf.pad(outputs, [[0, 0], [0, 0], [start, width - stop], [0, 0]])
        return tf.ensure_shape(outputs, [None, None, None, self.sizes.width])

    def read(
        self, columns: TextColumns, labels: tf.Tensor, past: Sequence[Past] = (), fill_vector: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tuple[KeysAndValues, ...]]:
        """The outputs [B, K, R, H] before the last norm, zero where nothing is read, and each layer's keys and values.

        `fill_vector` [H] is added at the blanks, to tell them from given text.
        """
        sizes = self.sizes
        rows = Positions(columns.is_read, self.compute)
        places = tf.stack([rows.rows, rows.columns], axis=1)
        positions = tf.gather_nd(columns.positions, places)
        rotation = Rotation.at(positions, sizes.head_width, sizes.rotary_base) if sizes.rotary_base else None

        # The queries that share a key head lie one after another, so that one product serves them all.
        at = _numbers(columns)
        group = sizes.width // sizes.key_width
        sees_own = (at <= tf.tile(at, [group])[:, None]) & columns.is_read[:, :, None, None]
        sees = [each.is_seen[:, None, None, None] for each in past] + [sees_own]
        biases = [tf.where(each, 0.0, _UNSEEN) for each in sees]

        x = self.embedding(rows.take(columns.ids), positions)
        layers = []
        for number, block in enumerate(self.blocks):
            if number == self.frozen_layers and self.labels is not None:  # As low as a gradient reaches.
                vectors = tf.convert_to_tensor(self.labels)
                x += self.compute.take(vectors, tf.gather(self._class_numbers(labels), rows.rows))
            if number == self.frozen_layers and fill_vector is not None:
                x += tf.cast(tf.gather_nd(columns.is_fill, places), tf.float32)[:, None] * fill_vector
            source = block.attention_input(x)
            keys, values = block.keys_and_values(source, rotation)
            layers.append(KeysAndValues(self._by_head(rows.put(keys)), self._by_head(rows.put(values))))
            queries = self._by_head(rows.put(block.queries(source, rotation)))
            attended = _attend(queries, [each.layers[number] for each in past] + layers[-1:], biases)
            attended = tf.reshape(tf.transpose(attended, [0, 1, 3, 2, 4]), [*dimensions(rows.mask), sizes.width])
            x = block(x, rows.take(attended))
        return rows.put(x), tuple(layers)

    def _by_head(self, x: tf.Tensor) -> tf.Tensor:
        """[B, K, R, heads * head width] to [B, K, heads, R, head width]."""
        head_width = self.sizes.head_width
        return tf.transpose(tf.reshape(x, [*dimensions(x)[:3], x.shape[3] // head_width, head_width]), [0, 1, 3, 2, 4])

    def _class_numbers(self, ids: tf.Tensor) -> tf.Tensor:
        """From 1 for the id of a label, and 0 for any other."""
        first = min(self.vocabulary.labels.values(), default=len(self.vocabulary))
        return tf.maximum(ids - first + 1, 0)


def _numbers(columns: TextColumns) -> tf.Tensor:
    return tf.range(dimension(columns.positions, 1))


def _attend(queries: tf.Tensor, sources: Sequence[KeysAndValues], biases: Sequence[tf.Tensor]) -> tf.Tensor:
    """What the queries [B, K, heads, R, head width] find in all the sources, in the same shape."""
    texts, num_samples, heads, count, head_width = dimensions(queries)
    key_heads = sources[-1].keys.shape[2]
    grouped = tf.reshape(queries, [texts, num_samples, key_heads, heads // key_heads * count, head_width])
    scores = [
        tf.matmul(grouped, each.keys, transpose_b=True) + bias for each, bias in zip(sources, biases, strict=True)
    ]
    weights = tf.nn.softmax(tf.concat(scores, axis=4))
    shares = tf.split(weights, [dimension(part, 4) for part in scores], axis=4) if len(scores) > 1 else [weights]
    found = tf.add_n([tf.matmul(share, each.values) for share, each in zip(shares, sources, strict=True)])
    return tf.reshape(found, [texts, num_samples, heads, count, head_width])
