"""MaskGAN's encoder and decoder inside one pretrained Transformer, in the manner of UniLMv2 (Bao et al., 2020).

The *context* is the masked text. It attends only to itself, so one reading of it serves all fills.
Each blank then adds up to two rows at its own position: a *query*, which is [MASK], and its *fill*. Each sees

- the context, without the masks of the blanks up to its own;
- the fills of the blanks before its own;
- itself.

So a query knows the earlier fills and not its own, and one pass gives the exact distribution at every blank. The first
blank's query sees just what its [MASK] in the context does: with one blank, this is the published model.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import dimensions
from maskgan_tf.models.layers import Part
from maskgan_tf.models.masked_lm.blocks import Block, Embedding
from maskgan_tf.models.masked_lm.layout import Layout, lay_out
from maskgan_tf.models.masked_lm.settings import Sizes
from maskgan_tf.models.positions import Positions, RoundPositions
from maskgan_tf.text.vocabulary import Vocabulary

_UNSEEN = -1e9


class Cache(NamedTuple):
    """One layer's keys and values of some rows, each [B, K, heads, rows, H / heads]. In the context, K is 1."""

    keys: tf.Tensor
    values: tf.Tensor


class Memory(NamedTuple):
    """The context, once read."""

    layout: Layout
    caches: tuple[Cache, ...]
    label: tf.Tensor | None  # [B, H]
    first_query: tf.Tensor  # [B, H], the output at the first [MASK]


class Rows(NamedTuple):
    """R queries and fills, for each of K fills of B texts."""

    steps: tf.Tensor  # int32 [R], the number of each row's blank
    is_fill: tf.Tensor  # bool [R]
    at: tf.Tensor  # int32 [B, R], that blank's place in the window
    tokens: tf.Tensor  # int32 [B, K, R], read where is_fill
    live: tf.Tensor  # bool [B, K, R], the rows that exist
    outputs: tf.Tensor  # bool [B, K, R], those of them whose output is needed


Attend = Callable[[int, tf.Tensor, Cache], tf.Tensor]  # A layer's number, queries and own cache, to what they find.


class Transformer(Part):
    """`blocks` starts with frozen ones, which networks may share."""

    def __init__(self, sizes: Sizes, vocabulary: Vocabulary, embedding: Embedding, blocks: Sequence[Block]) -> None:
        super().__init__(embedding.compute)
        self.sizes = sizes
        self.vocabulary = vocabulary
        self.embedding = embedding
        self.blocks = list(blocks)
        self.frozen_layers = sum(not block.trainable for block in blocks)
        self.labels = self.weight((len(vocabulary.labels) + 1, sizes.width)) if vocabulary.labels else None

    def read_context(self, batch: Batch) -> Memory:
        layout = lay_out(batch, self.embedding.pieces_of, self.vocabulary, self.compute)
        rows = RoundPositions(layout.exists[:, None], self.compute)
        first_mask = layout.masks == tf.reduce_min(layout.masks, axis=1, keepdims=True)
        first_mask &= tf.cumsum(tf.cast(first_mask, tf.int32), axis=1) == 1  # A text with no blank gives [CLS].
        outputs = RoundPositions(first_mask[:, None], self.compute)
        bias = _bias(layout.exists[:, None, None, None])

        def attend(layer: int, queries: tf.Tensor, own: Cache) -> tf.Tensor:
            return tf.matmul(tf.nn.softmax(tf.matmul(queries, own.keys, transpose_b=True) + bias), own.values)

        vectors = self.embedding.pieces(rows.take(layout.pieces[:, None]))
        x = self.embedding.placed(vectors, rows.take(layout.positions[:, None]))
        label = self._label(batch)
        x, caches = self._run(x, rows, outputs, label, attend)
        return Memory(layout, caches, label, tf.reduce_sum(outputs.put(x), axis=[1, 2]))

    def read_rows(self, memory: Memory, rows: Rows, past: Sequence[Cache] = ()) -> tuple[tf.Tensor, tuple[Cache, ...]]:
        """The outputs [B, K, R, H], zero where none is needed, and the rows' own keys and values.

        `past` has those of the fills at the steps 0, 1, ..., of which a row sees the ones before its own.
        """
        layout = memory.layout
        live = RoundPositions(rows.live, self.compute)
        outputs = RoundPositions(rows.outputs, self.compute)
        sees_context = layout.exists[:, None] & (layout.masks[:, None] > rows.at[..., None])  # [B, R, C]
        sees_own = rows.is_fill & (rows.steps < rows.steps[:, None])  # [R, R]
        sees_own |= tf.eye(dimensions(rows.steps)[0], dtype=tf.bool)
        biases = [_bias(sees_context[:, None, None]), _bias(sees_own)]
        if past:
            biases.append(_bias(tf.range(dimensions(past[0].keys)[3]) < tf.reduce_min(rows.steps)))

        def attend(layer: int, queries: tf.Tensor, own: Cache) -> tf.Tensor:
            sources = [memory.caches[layer], own, *past[layer : layer + 1]]
            scores = [
                tf.matmul(queries, source.keys, transpose_b=True) + bias
                for source, bias in zip(sources, biases, strict=True)
            ]
            weights = tf.nn.softmax(tf.concat(scores, axis=4))
            shares = tf.split(weights, [dimensions(part)[4] for part in scores], axis=4)
            return tf.add_n([tf.matmul(share, source.values) for share, source in zip(shares, sources, strict=True)])

        assert self.vocabulary.published
        is_fill = tf.gather(rows.is_fill, live.columns)[:, None]
        fills = self.embedding.words(live.take(rows.tokens))
        vectors = tf.where(is_fill, fills, self.embedding.pieces(self.vocabulary.published.mask))
        positions = tf.gather(layout.token_positions, rows.at, batch_dims=1)
        x = self.embedding.placed(vectors, tf.gather_nd(positions, tf.stack([live.rows, live.columns], axis=1)))
        x, caches = self._run(x, live, outputs, memory.label, attend)
        return outputs.put(x), caches

    def _run(
        self, x: tf.Tensor, rows: Positions, outputs: Positions, label: tf.Tensor | None, attend: Attend
    ) -> tuple[tf.Tensor, tuple[Cache, ...]]:
        """Takes x [N, H] at `rows` [B, K, R] through the layers. The last computes only the `outputs`."""
        caches = []
        for layer, block in enumerate(self.blocks):
            if label is not None and layer == self.frozen_layers:  # As low as a gradient reaches.
                x += self.compute.take(label, rows.rows)
            keys, values = tf.split(block.key_value.apply(x), 2, axis=1)
            caches.append(Cache(self._by_head(rows.put(keys)), self._by_head(rows.put(values))))
            if layer == len(self.blocks) - 1:
                x = outputs.take(rows.put(x))
                rows = outputs
            queries = block.query.apply(x) * (self.sizes.width // self.sizes.heads) ** -0.5
            attended = attend(layer, self._by_head(rows.put(queries)), caches[-1])
            side_by_side = tf.reshape(
                tf.transpose(attended, [0, 1, 3, 2, 4]), [*dimensions(rows.mask), self.sizes.width]
            )
            x = block.finish(x, rows.take(side_by_side))
        return x, tuple(caches)

    def _by_head(self, x: tf.Tensor) -> tf.Tensor:
        """[B, K, R, H] to [B, K, heads, R, H / heads]."""
        heads = self.sizes.heads
        return tf.transpose(tf.reshape(x, [*dimensions(x)[:3], heads, self.sizes.width // heads]), [0, 1, 3, 2, 4])

    def _label(self, batch: Batch) -> tf.Tensor | None:
        if self.labels is None:
            return None
        first = min(self.vocabulary.labels.values())
        return self.compute.take(tf.convert_to_tensor(self.labels), tf.maximum(batch.labels - first + 1, 0))


def _bias(sees: tf.Tensor) -> tf.Tensor:
    return tf.where(sees, 0.0, _UNSEEN)
