"""MaskGAN's encoder and decoder inside one pretrained Transformer, in the manner of UniLMv2 (Bao et al., 2020).

The *context* is the masked text. It attends only to itself, so one reading of it serves all fills.
Each blank then adds up to two rows at its own position: a *query*, which is [MASK], and its *fill*. Each sees

- the context, without the masks of the blanks up to its own;
- the fills of the blanks before its own;
- itself.

So a query knows the earlier fills and not its own, and one pass gives the exact distribution at every blank. The first
blank's query sees just what its [MASK] in the context does: with one blank, this is the published model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.blocks import Block, PaddedPositions
from maskgan_tf.models.compute import Compute, dimensions
from maskgan_tf.models.masked_lm.encoder import Cache, PieceEmbedding, PieceEncoder, among_themselves
from maskgan_tf.models.positions import Path, Positions, count_through_last, for_each_fill
from maskgan_tf.models.settings import Sizes
from maskgan_tf.text.lookups.words import word_pieces
from maskgan_tf.text.vocabulary import Vocabulary

# Where the end of a text is hidden, the whole rest of the window is. More masks than these would tell nothing new.
_TRAILING_MASKS = 4
_NOT_A_MASK = 2**30


class Layout(NamedTuple):
    """B masked texts of T tokens as the published model reads them: C pieces, with one [MASK] for each hidden word.

    tokens     how  do  i  ___     <unk> top ##up  ?  <eos>
    pieces     [CLS] how do i [MASK] top ##up ? [SEP]
    """

    pieces: tf.Tensor  # int32 [B, C], published ids
    positions: tf.Tensor  # int32 [B, C]
    exists: tf.Tensor  # bool [B, C]
    masks: tf.Tensor  # int32 [B, C], for a [MASK] the token that it hides, and elsewhere a larger number
    token_positions: tf.Tensor  # int32 [B, T], the position of each token's first piece

    def first_mask(self) -> tf.Tensor:
        """bool [B, C]: each text's first [MASK], or its [CLS] if it has none."""
        is_least = self.masks == tf.reduce_min(self.masks, axis=1, keepdims=True)
        return is_least & (tf.cumsum(tf.cast(is_least, tf.int32), axis=1) == 1)

    def positions_of(self, at: tf.Tensor) -> tf.Tensor:
        """int32 [B, R]: the positions of the tokens at these places [B, R] in the window."""
        return tf.gather(self.token_positions, at, batch_dims=1)


def lay_out(batch: Batch, pieces_of: tf.Tensor, vocabulary: Vocabulary, compute: Compute) -> Layout:
    """`pieces_of` [V, most] spells each token, and is padded with -1."""
    published = vocabulary.published
    assert published
    texts, width = dimensions(batch.targets)
    most = pieces_of.shape[1]
    at = tf.range(width)
    inside = at < tf.where(batch.encoder_length > 0, batch.encoder_length, width)[:, None]
    given = batch.given & inside
    hidden = inside & ~given

    # Each token's pieces, [B, T, most]. A word that spelling pieces follow is read by those alone.
    is_piece = given & vocabulary.is_spelling(batch.targets)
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


def piece_table(vocabulary: Vocabulary) -> tf.Tensor:
    """int32 [V, most]: the published pieces that spell each token, padded with -1."""
    assert vocabulary.published
    words = word_pieces(vocabulary)
    pieces_of = np.full((len(vocabulary), words.shape[1]), -1, np.int32)
    pieces_of[: len(words)] = words
    pieces_of[vocabulary.is_spelling(np.arange(len(vocabulary))), 0] = np.arange(len(vocabulary.published.pieces))
    return tf.constant(pieces_of)


class WordEmbedding(PieceEmbedding):
    """It also reads a vocabulary's tokens, through their `pieces_of`. All three networks share it."""

    def __init__(self, compute: Compute, sizes: Sizes, vocabulary: Vocabulary) -> None:
        super().__init__(compute, sizes)
        self.pieces_of = piece_table(vocabulary)

    def words(self, ids: tf.Tensor) -> tf.Tensor:
        """[N] to [N, H]: a word as one vector, the mean of its pieces."""
        pieces = tf.gather(self.pieces_of, ids)
        weights = tf.cast(pieces >= 0, tf.float32)
        weights /= tf.maximum(tf.reduce_sum(weights, axis=1, keepdims=True), 1.0)
        return tf.reduce_sum(self.pieces(tf.maximum(pieces, 0)) * weights[..., None], axis=1)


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

    def sees_context(self, layout: Layout) -> tf.Tensor:
        """bool [B, R, C]."""
        return layout.exists[:, None] & (layout.masks[:, None] > self.at[..., None])

    def sees_own(self) -> tf.Tensor:
        """bool [R, R]: which rows see which."""
        is_earlier_fill = self.is_fill & (self.steps < self.steps[:, None])
        return is_earlier_fill | tf.eye(dimensions(self.steps)[0], dtype=tf.bool)


class EarlierFills(NamedTuple):
    """The fills at the steps 0, 1, ... S - 1, of which a row sees the ones before its own."""

    caches: Sequence[Cache]
    at: tf.Tensor  # int32 [B, S], their places in the window


class Transformer(PieceEncoder):
    """`blocks` starts with `shared_layers` that all networks share."""

    embedding: WordEmbedding

    def __init__(
        self,
        sizes: Sizes,
        vocabulary: Vocabulary,
        embedding: WordEmbedding,
        blocks: Sequence[Block],
        shared_layers: int,
    ) -> None:
        super().__init__(sizes, embedding, blocks, shared_layers)
        self.vocabulary = vocabulary
        self.labels = None
        if vocabulary.labels:
            self.labels = self.weight((len(vocabulary.labels) + 1, sizes.width), rate_factor=75)

    def read_context(self, batch: Batch) -> Memory:
        layout = lay_out(batch, self.embedding.pieces_of, self.vocabulary, self.compute)
        pieces = PaddedPositions(layout.exists[:, None], self.compute)
        outputs = PaddedPositions(layout.first_mask()[:, None], self.compute)
        attend = among_themselves(self._biases(layout.exists[:, None], layout.positions, layout.positions))
        vectors = self.embedding.pieces(pieces.take(layout.pieces[:, None]))
        label = self._label(batch)
        x, caches = self._run(vectors, layout.positions[:, None], pieces, outputs, label, attend)
        return Memory(layout, caches, label, tf.reduce_sum(outputs.put(x), axis=[1, 2]))

    def read_at_once(self, batch: Batch, rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
        """`Memory.first_query` and the outputs of `read_rows`, for one fill of each text.

        The context and the rows go through each layer together, which halves the graph of a training step.
        """
        layout = lay_out(batch, self.embedding.pieces_of, self.vocabulary, self.compute)
        texts, size = dimensions(layout.exists)
        count = dimensions(rows.at)[1]
        context_sees = tf.broadcast_to(
            tf.pad(layout.exists, [[0, 0], [0, count]])[:, None], [texts, size, size + count]
        )
        rows_see = tf.concat(
            [rows.sees_context(layout), tf.broadcast_to(rows.sees_own(), [texts, count, count])], axis=2
        )
        positions = tf.concat([layout.positions, layout.positions_of(rows.at)], axis=1)  # [B, C + R]
        attend = among_themselves(self._biases(tf.concat([context_sees, rows_see], axis=1), positions, positions))

        live = PaddedPositions(tf.concat([layout.exists[:, None], rows.live], axis=2), self.compute)
        outputs = PaddedPositions(tf.concat([layout.first_mask()[:, None], rows.outputs], axis=2), self.compute)
        of_rows = PaddedPositions(rows.live, self.compute)
        vectors = [self.embedding.pieces(layout.pieces[:, None]), of_rows.put(self._row_vectors(rows, of_rows))]
        x, _ = self._run(
            live.take(tf.concat(vectors, axis=2)), positions[:, None], live, outputs, self._label(batch), attend
        )
        x = outputs.put(x)
        return tf.reduce_sum(x[:, :, :size], axis=[1, 2]), x[:, :, size:]

    def read_rows(
        self, memory: Memory, rows: Rows, past: EarlierFills | None = None
    ) -> tuple[tf.Tensor, tuple[Cache, ...]]:
        """The outputs [B, K, R, H], zero where none is needed, and the rows' own keys and values."""
        layout = memory.layout
        live = PaddedPositions(rows.live, self.compute)
        outputs = PaddedPositions(rows.outputs, self.compute)
        positions = layout.positions_of(rows.at)  # [B, R]
        biases = [
            self._biases(rows.sees_context(layout), positions, layout.positions),
            self._biases(rows.sees_own()[None], positions, positions),
        ]
        if past:
            sees_past = tf.range(dimensions(past.at)[1]) < tf.reduce_min(rows.steps)
            biases.append(self._biases(sees_past[None, None], positions, layout.positions_of(past.at)))

        def attend(layer: int, queries: tf.Tensor, own: Cache) -> tf.Tensor:
            sources = [memory.caches[layer], own, *([past.caches[layer]] if past else [])]
            scores = [
                tf.matmul(queries, source.keys, transpose_b=True) + bias[layer]
                for source, bias in zip(sources, biases, strict=True)
            ]
            weights = tf.nn.softmax(tf.concat(scores, axis=4))
            shares = tf.split(weights, [dimensions(part)[4] for part in scores], axis=4)
            return tf.add_n([tf.matmul(share, source.values) for share, source in zip(shares, sources, strict=True)])

        for_each = for_each_fill(positions, dimensions(rows.live)[1])
        x, caches = self._run(self._row_vectors(rows, live), for_each, live, outputs, memory.label, attend)
        return outputs.put(x), caches

    def _row_vectors(self, rows: Rows, live: Positions) -> tf.Tensor:
        """[N, H]: a fill is its word, and a query is [MASK]."""
        assert self.vocabulary.published
        is_fill = tf.gather(rows.is_fill, live.columns)[:, None]
        fills = self.embedding.words(live.take(rows.tokens))
        return tf.where(is_fill, fills, self.embedding.pieces(self.vocabulary.published.mask))

    def _label(self, batch: Batch) -> tf.Tensor | None:
        if self.labels is None:
            return None
        first = min(self.vocabulary.labels.values())
        return self.compute.take(tf.convert_to_tensor(self.labels), tf.maximum(batch.labels - first + 1, 0))
