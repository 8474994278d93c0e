"""The bodies of the discriminators: from a judged sequence to features at its blanks."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.config import ModelConfig
from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import ops, sampling
from maskgan_tf.networks.embedding import Embedding
from maskgan_tf.networks.lstm import LSTM
from maskgan_tf.networks.ops import Dropout, Positions
from maskgan_tf.networks.seq2seq import Seq2Seq, Span


class Features(NamedTuple):
    before: tf.Tensor  # [N, H], blind to the token at that position and to the later fills
    after: tf.Tensor | None  # [N, H], having read it; None leaves the judging to the word head


class Shape(NamedTuple):
    config: ModelConfig
    layers: int
    embedding: Embedding
    labelled: bool
    scores_words: bool


class Trunk(ops.Part):
    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, copies: int, dropout: Dropout) -> Features:
        """Features at `where`. It and `tokens` are [copies * B, T]: that many fills of the batch."""
        raise NotImplementedError


class Seq2SeqTrunk(Trunk):
    """Sees the masked context. All fills share one pass over it and over the text before the blanks."""

    def __init__(self, name: str, shape: Shape) -> None:
        super().__init__(name, shape.embedding.engine)
        self.predicts = shape.scores_words
        self.network = Seq2Seq(name, shape.config, shape.layers, shape.embedding, shape.embedding, shape.labelled)

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, copies: int, dropout: Dropout) -> Features:
        network, rows = self.network, ops.dimension(batch.targets, 0)
        if self.predicts:  # Like the generator: step t has read up to the token before t.
            tokens = sampling.preceding(ops.tile(batch, copies), tokens)
        span = Span.of(tf.reduce_any(tf.reshape(where, [copies, rows, -1]), axis=0), self.engine)
        context = network.after_prefix(network.encode(batch, dropout), tokens[:rows], span)
        context, span = ops.tile((context, span), copies)
        blanks = span.cut(where) & span.inside
        wanted = Positions(blanks, self.engine)
        outputs, _ = network.decode(context, span.cut(tokens), ops.count_through_last(blanks), span.at)
        features = network.features(context, outputs, wanted, span.at)
        if self.predicts:
            return Features(features, None)
        return Features(wanted.take(_delayed(outputs, context.state[-1].h)), features)


class RnnTrunk(Trunk):
    """Left to right over the filled sequence alone."""

    def __init__(self, name: str, shape: Shape) -> None:
        super().__init__(name, shape.embedding.engine)
        self.embedding, self.predicts = shape.embedding, shape.scores_words
        self.lstm = LSTM(f"{name}.decoder.lstm", self.engine, shape.embedding.size, shape.embedding.size, shape.layers)

    def _run(
        self, lstm: LSTM, tokens: tf.Tensor, lengths: tf.Tensor, dropout: Dropout, backwards: bool = False
    ) -> tf.Tensor:
        rows = ops.dimension(tokens, 0)
        outputs, _ = lstm.read(self.embedding.read(tokens), lengths, None, lstm.draw_masks(dropout, rows), backwards)
        return ops.dropped(outputs, dropout.mask(rows, lstm.size))

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, copies: int, dropout: Dropout) -> Features:
        wanted = Positions(where, self.engine)
        outputs = self._run(self.lstm, tokens, ops.count_through_last(where), dropout)
        return Features(wanted.take(_delayed(outputs)), None if self.predicts else wanted.take(outputs))


class BidirectionalTrunk(RnnTrunk):
    """Both ways over the filled sequence alone."""

    def __init__(self, name: str, shape: Shape) -> None:
        super().__init__(name, shape)
        self.leftwards = LSTM(f"{name}.leftwards", self.engine, self.lstm.size, self.lstm.size, shape.layers)

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, copies: int, dropout: Dropout) -> Features:
        wanted = Positions(where, self.engine)
        lengths = ops.count_through_last(where | ops.tile(batch.given, copies))
        behind = self._run(self.lstm, tokens, lengths, dropout)
        ahead = self._run(self.leftwards, tokens, lengths, dropout, backwards=True)
        return Features(wanted.take(_delayed(behind)), wanted.take(behind + ahead))


class CnnTrunk(Trunk):
    """Filters of several widths over the filled sequence alone, read where they are centred."""

    WIDTHS = (2, 3, 4, 5)

    def __init__(self, name: str, shape: Shape) -> None:
        super().__init__(name, shape.embedding.engine)
        self.embedding, size = shape.embedding, shape.embedding.size
        self.counts = [len(range(n, max(size, 4), 4)) for n in range(4)]
        self.filters = [
            self.weight(f"filters.{width}", (width * size, count), ops.glorot)
            for width, count in zip(self.WIDTHS, self.counts, strict=True)
        ]
        self.mix = self.weight("mix", (sum(self.counts), size), ops.glorot)

    def _around(self, maps: list[tf.Tensor], exists: tf.Tensor) -> tf.Tensor:
        shifts = (width // 2 for width in self.WIDTHS)
        return tf.concat([tf.pad(m, [[0, 0], [0, s], [0, 0]])[:, s:] for m, s in zip(maps, shifts, strict=True)], 2)

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, copies: int, dropout: Dropout) -> Features:
        rows, length = ops.dimension(tokens, 0), ops.dimension(tokens, 1)
        exists = (where | ops.tile(batch.given, copies))[..., None]
        x = ops.dropped(tf.where(exists, self.embedding.read(tokens), 0.0), dropout.mask(rows, self.embedding.size))
        maps = []  # Each ends at its own position.
        for width, filters in zip(self.WIDTHS, self.filters, strict=True):
            padded = tf.pad(x, [[0, 0], [width - 1, 0], [0, 0]])
            grams = tf.concat([padded[:, n : n + length] for n in range(width)], axis=2)
            responses = self.engine.matmul(tf.reshape(grams, [-1, filters.shape[0]]), filters)
            maps.append(tf.nn.relu(tf.reshape(responses, [rows, length, filters.shape[1]])))
        wanted = Positions(where, self.engine)
        pair = (_delayed(tf.concat(maps, 2)), self._around(maps, exists))
        return Features(*(tf.tanh(self.engine.matmul(wanted.take(part), self.mix)) for part in pair))


class PooledCnnTrunk(CnnTrunk):
    """SeqGAN's: each filter's strongest response anywhere, so every position gets the same verdict."""

    def _around(self, maps: list[tf.Tensor], exists: tf.Tensor) -> tf.Tensor:
        joined = tf.where(exists, tf.concat(maps, 2), 0.0)
        return tf.reduce_max(joined, axis=1, keepdims=True) + tf.zeros_like(joined)


def _delayed(outputs: tf.Tensor, first: tf.Tensor | None = None) -> tf.Tensor:
    """Outputs [B, T, H] moved one position later."""
    return tf.concat([tf.zeros_like(outputs[:, :1]) if first is None else first[:, None], outputs[:, :-1]], axis=1)


DISCRIMINATORS: dict[str, Callable[[str, Shape], Trunk]] = {
    "seq2seq": Seq2SeqTrunk,
    "rnn": RnnTrunk,
    "bidirectional": BidirectionalTrunk,
    "cnn": CnnTrunk,
    "pooled_cnn": PooledCnnTrunk,
}
