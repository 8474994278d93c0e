"""A published masked model's embedding and layers, which read pieces. `transformer.py` makes a generator of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.models.blocks import Block, Norm, PaddedPositions, Rotation
from maskgan_tf.models.compute import Compute, dimensions
from maskgan_tf.models.layers import Layer
from maskgan_tf.models.positions import Positions
from maskgan_tf.models.settings import Sizes

_UNSEEN = -1e9


class PieceEmbedding(Layer):
    """The published embedding of pieces, which no network trains."""

    def __init__(self, compute: Compute, sizes: Sizes) -> None:
        super().__init__(compute)
        self.table = self.weight((sizes.pieces, sizes.width))
        self.positions = None if sizes.rotary_base else self.weight((sizes.positions, sizes.width))
        self.norm = Norm(compute, sizes)
        self.trainable = False

    def pieces(self, ids: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make TensorFlow copy it at every later dense read.
        return tf.gather(tf.convert_to_tensor(self.table), ids)

    def placed(self, vectors: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """The first layer's input [N, H]. Whatever lies past the model's last position shares it."""
        if self.positions is None:
            return self.norm(vectors)
        positions = tf.minimum(positions, self.positions.shape[0] - 1)
        return self.norm(vectors + tf.gather(tf.convert_to_tensor(self.positions), positions))


class Cache(NamedTuple):
    """One layer's keys and values of some rows, each [B, K, heads, rows, H / heads]. In the context, K is 1."""

    keys: tf.Tensor
    values: tf.Tensor


Attend = Callable[[int, tf.Tensor, Cache], tf.Tensor]  # A layer's number, queries and own cache, to what they find.


class PieceEncoder(Layer):
    """A label, if there is one, is added to the input of the layer after the `shared_layers`."""

    def __init__(
        self, sizes: Sizes, embedding: PieceEmbedding, blocks: Sequence[Block], shared_layers: int = 0
    ) -> None:
        super().__init__(embedding.compute)
        self.sizes = sizes
        self.embedding = embedding
        self.blocks = list(blocks)
        self.shared_layers = shared_layers
        self.final_norm = Norm(self.compute, sizes) if sizes.norm_first else None

    def read(self, pieces: tf.Tensor) -> tf.Tensor:
        """Published ids [B, C], padded with -1, to the last layer's output [B, C, H]."""
        exists = (pieces >= 0)[:, None]
        rows = PaddedPositions(exists, self.compute)
        positions = tf.broadcast_to(tf.range(dimensions(pieces)[1]), tf.shape(pieces))
        attend = among_themselves(self._biases(exists, positions, positions))
        vectors = self.embedding.pieces(rows.take(tf.maximum(pieces, 0)[:, None]))
        x, _ = self._run(vectors, positions[:, None], rows, rows, None, attend)
        return rows.put(x)[:, 0]

    def _biases(self, sees: tf.Tensor, positions: tf.Tensor, key_positions: tf.Tensor) -> list[tf.Tensor]:
        """For each layer, what to add to the scores [B, K, heads, R, C] of R rows for C keys.

        Args:
            sees: bool, which broadcasts to [B, R, C].
            positions, key_positions: int32 [B, R] and [B, C].
        """
        sizes = self.sizes
        everywhere = tf.where(sees, 0.0, _UNSEEN)[:, None, None]
        if not sizes.local_layers:
            return [everywhere] * sizes.layers
        is_near = tf.abs(positions[..., None] - key_positions[:, None]) <= sizes.local_reach
        nearby = tf.where(sees & is_near, 0.0, _UNSEEN)[:, None, None]
        return [nearby if layer in sizes.local_layers else everywhere for layer in range(sizes.layers)]

    def _rotations(self, positions: tf.Tensor) -> list[Rotation | None]:
        """For each layer, that of the rows at these positions [N]."""
        sizes = self.sizes
        bases = [sizes.local_rotary_base if n in sizes.local_layers else sizes.rotary_base for n in range(sizes.layers)]
        by_base = {base: Rotation.at(positions, sizes.head_width, base) for base in dict.fromkeys(bases) if base}
        return [by_base.get(base) for base in bases]

    def _run(
        self,
        vectors: tf.Tensor,
        positions: tf.Tensor,
        rows: Positions,
        outputs: Positions,
        label: tf.Tensor | None,
        attend: Attend,
    ) -> tuple[tf.Tensor, tuple[Cache, ...]]:
        """Takes vectors [N, H] at `rows` [B, K, R] through the layers. The last computes only the `outputs`.

        `positions` is int32 [B, K, R].
        """
        x = self.embedding.placed(vectors, rows.take(positions))
        caches = []
        for layer, (block, rotation) in enumerate(zip(self.blocks, self._rotations(rows.take(positions)), strict=True)):
            if label is not None and layer == self.shared_layers:
                x += self.compute.take(label, rows.rows)
            source = block.attention_input(x)
            keys, values = block.keys_and_values(source, rotation)
            caches.append(Cache(self._by_head(rows.put(keys)), self._by_head(rows.put(values))))
            if layer == len(self.blocks) - 1 and outputs is not rows:
                x = outputs.take(rows.put(x))
                source = block.attention_input(x)
                rotation = self._rotations(outputs.take(positions))[layer]
                rows = outputs
            attended = attend(layer, self._by_head(rows.put(block.queries(source, rotation))), caches[-1])
            side_by_side = tf.reshape(
                tf.transpose(attended, [0, 1, 3, 2, 4]), [*dimensions(rows.mask), self.sizes.width]
            )
            x = block(x, rows.take(side_by_side))
        return x if self.final_norm is None else self.final_norm(x), tuple(caches)

    def _by_head(self, x: tf.Tensor) -> tf.Tensor:
        """[B, K, R, H] to [B, K, heads, R, H / heads]."""
        heads = self.sizes.heads
        return tf.transpose(tf.reshape(x, [*dimensions(x)[:3], heads, self.sizes.width // heads]), [0, 1, 3, 2, 4])


def among_themselves(biases: Sequence[tf.Tensor]) -> Attend:
    """Attention of rows to each other alone, with each layer's bias."""

    def attend(layer: int, queries: tf.Tensor, own: Cache) -> tf.Tensor:
        return tf.matmul(tf.nn.softmax(tf.matmul(queries, own.keys, transpose_b=True) + biases[layer]), own.values)

    return attend
