"""The discriminators. A trunk turns a filled text into features, and heads turn those into the logit of "real"."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import dimension, dimensions
from maskgan_tf.models.interface import Discriminator, DiscriminatorOutput, Generator
from maskgan_tf.models.layers import Layer, Score, constant, glorot
from maskgan_tf.models.lstm.generator import Head, Seq2SeqGenerator
from maskgan_tf.models.lstm.seq2seq import Embedding, Seq2Seq
from maskgan_tf.models.lstm.stack import LSTM
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Path, Positions, count_through_last
from maskgan_tf.models.settings import LstmSettings


class Features(NamedTuple):
    before: tf.Tensor  # [N, H], blind to the token at that position and to the later fills
    after: tf.Tensor | None  # [N, H], having read it; None unless the trunk `reads_token`


class Trunk(Layer):
    """Unless it `reads_token`, it only predicts, and leaves the judging to the word head."""

    reads_token = True

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout) -> Features:
        """Features at `where` [B, K, T], for the fills `tokens` [B, K, T] of the batch."""
        raise NotImplementedError


class Seq2SeqTrunk(Seq2Seq, Trunk):
    """Sees the masked text. All fills share one pass over it, and over the text before the blanks."""

    def __init__(self, settings: LstmSettings, layers: int, embedding: Embedding, labelled: bool) -> None:
        super().__init__(settings, layers, embedding, embedding, labelled)
        self.reads_token = not settings.scores_words

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout) -> Features:
        context = self.encode(batch, dropout)
        if not self.reads_token:  # Like the generator: step t has read up to the token before t.
            tokens = context.preceding(tokens)
        path = Path.through(tf.reduce_any(where, axis=1), self.compute)
        if self.compute.packed:  # Otherwise the path starts at position 0.
            _, state = self.decode(context, tokens[:, :1], path.at[:, :1])
            context = context._replace(state=state)
        judged = Positions(path.cut(where, axis=2) & path.inside[:, None], self.compute)
        outputs, _ = self.decode(context, path.cut(tokens, axis=2), count_through_last(judged.mask), path.at)
        at = tf.gather_nd(path.at, tf.stack([judged.rows, judged.columns], axis=1))
        features = self.features(context, judged.take(outputs), judged, at)
        if not self.reads_token:
            return Features(features, None)
        first = self.compute.repeat(context.state[-1].h, dimension(tokens, 1))
        before = _delayed(_rows(outputs), first)
        return Features(judged.take(tf.reshape(before, dimensions(outputs))), features)


class RnnTrunk(Trunk):
    """Left to right over the filled text alone."""

    def __init__(self, settings: LstmSettings, layers: int, embedding: Embedding, labelled: bool) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.reads_token = not settings.scores_words
        self.decoder = LSTM(self.compute, embedding.size, embedding.size, layers, settings.recurrent_dropout)

    def _run(
        self, lstm: LSTM, tokens: tf.Tensor, lengths: tf.Tensor, dropout: Dropout, backwards: bool = False
    ) -> tf.Tensor:
        """[B * K, T, H], from tokens [B, K, T] and their lengths [B, K]."""
        texts, num_samples, _ = dimensions(tokens)

        def per_fill(mask: tf.Tensor | None) -> tf.Tensor | None:
            return None if mask is None else self.compute.repeat(mask, num_samples)

        masks = tf.nest.map_structure(per_fill, lstm.draw_masks(dropout, texts))
        outputs, _ = lstm.read(self.embedding.read(_rows(tokens)), _rows(lengths), None, masks, backwards)
        return dropped(outputs, per_fill(dropout.mask(texts, lstm.size)))

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout) -> Features:
        judged = Positions(_rows(where), self.compute)
        outputs = self._run(self.decoder, tokens, count_through_last(where), dropout)
        return Features(judged.take(_delayed(outputs)), judged.take(outputs) if self.reads_token else None)


class BidirectionalTrunk(RnnTrunk):
    """Both ways over the filled text alone."""

    def __init__(self, settings: LstmSettings, layers: int, embedding: Embedding, labelled: bool) -> None:
        super().__init__(settings, layers, embedding, labelled)
        self.leftwards = LSTM(self.compute, embedding.size, embedding.size, layers, settings.recurrent_dropout)

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout) -> Features:
        judged = Positions(_rows(where), self.compute)
        lengths = count_through_last(where | batch.given[:, None])
        behind = self._run(self.decoder, tokens, lengths, dropout)
        ahead = self._run(self.leftwards, tokens, lengths, dropout, backwards=True)
        return Features(judged.take(_delayed(behind)), judged.take(behind + ahead))


class CnnTrunk(Trunk):
    """Filters of several widths over the filled text alone, read where they are centred."""

    WIDTHS = (2, 3, 4, 5)

    def __init__(self, settings: LstmSettings, layers: int, embedding: Embedding, labelled: bool) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        size = embedding.size
        counts = [len(range(n, max(size, 4), 4)) for n in range(4)]  # `size` filters, shared out among the widths.
        shapes = [(width * size, count) for width, count in zip(self.WIDTHS, counts, strict=True)]
        self.filters = [self.weight(shape, glorot) for shape in shapes]
        self.mix = self.weight((sum(counts), size), glorot)

    def _around(self, maps: list[tf.Tensor], exists: tf.Tensor) -> tf.Tensor:
        """[B * K, T, filters]: the responses that are centred on each position."""
        centred = []
        for width, responses in zip(self.WIDTHS, maps, strict=True):
            centred.append(tf.pad(responses, [[0, 0], [0, width // 2], [0, 0]])[:, width // 2 :])
        return tf.concat(centred, axis=2)

    def read(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout) -> Features:
        texts, num_samples, length = dimensions(tokens)
        exists = _rows(where | batch.given[:, None])[..., None]
        x = tf.where(exists, self.embedding.read(_rows(tokens)), 0.0)
        if (mask := dropout.mask(texts, self.embedding.size)) is not None:
            x = dropped(x, self.compute.repeat(mask, num_samples))
        maps = []  # Each response ends at its own position.
        for width, filters in zip(self.WIDTHS, self.filters, strict=True):
            padded = tf.pad(x, [[0, 0], [width - 1, 0], [0, 0]])
            grams = tf.concat([padded[:, n : n + length] for n in range(width)], axis=2)
            responses = self.compute.matmul(tf.reshape(grams, [-1, filters.shape[0]]), filters)
            maps.append(tf.nn.relu(tf.reshape(responses, [texts * num_samples, length, filters.shape[1]])))
        judged = Positions(_rows(where), self.compute)
        before = judged.take(_delayed(tf.concat(maps, axis=2)))
        after = judged.take(self._around(maps, exists))
        return Features(tf.tanh(self.compute.matmul(before, self.mix)), tf.tanh(self.compute.matmul(after, self.mix)))


class PooledCnnTrunk(CnnTrunk):
    """SeqGAN's: each filter's strongest response anywhere, so every position gets the same verdict."""

    def _around(self, maps: list[tf.Tensor], exists: tf.Tensor) -> tf.Tensor:
        responses = tf.where(exists, tf.concat(maps, axis=2), 0.0)
        return tf.reduce_max(responses, axis=1, keepdims=True) + tf.zeros_like(responses)


def _rows(x: tf.Tensor) -> tf.Tensor:
    """[B, K, ...] to [B * K, ...]."""
    texts, num_samples, *rest = dimensions(x)
    return tf.reshape(x, [texts * num_samples, *rest])


def _delayed(outputs: tf.Tensor, first: tf.Tensor | None = None) -> tf.Tensor:
    """Outputs [B, T, H] moved one position later."""
    start = tf.zeros_like(outputs[:, :1]) if first is None else first[:, None]
    return tf.concat([start, outputs[:, :-1]], axis=1)


DISCRIMINATORS: dict[str, Callable[[LstmSettings, int, Embedding, bool], Trunk]] = {
    "seq2seq": Seq2SeqTrunk,
    "rnn": RnnTrunk,
    "bidirectional": BidirectionalTrunk,
    "cnn": CnnTrunk,
    "pooled_cnn": PooledCnnTrunk,
}


class DiscriminatorWordHead(Layer):
    """Scores a word by its embedding, from the features before it: all words cost one softmax."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.scale = self.weight((1,), constant(0.01))
        self.kernel = self.weight((embedding.size, embedding.size))
        self.offset = Score(self.compute, embedding.size)
        self.word_bias = self.weight((embedding.vocab_size,))

    def _query(self, before: tf.Tensor) -> tf.Tensor:
        # A trunk that starts from the generator already predicts the word: `scale` reads that off.
        return before * self.scale + self.compute.matmul(before, self.kernel) / self.embedding.size**0.5

    def call(self, before: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """[N]: the logit of each of the tokens [N]."""
        match = tf.reduce_sum(self._query(before) * self.embedding.rows(tokens), axis=1)
        return match + self.compute.take(self.word_bias * self.scale, tokens) + self.offset(before)

    def score_words(self, before: tf.Tensor) -> tf.Tensor:
        """[N, V]: the logit of every word."""
        matches = self.compute.matmul_rows(self._query(before), self.embedding.table)
        return matches + self.word_bias * self.scale + self.offset(before)[:, None]


class LstmDiscriminator(Discriminator):
    def __init__(self, embedding: Embedding, trunk: Trunk, scores_words: bool) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.trunk = trunk
        self.word_head = DiscriminatorWordHead(embedding) if scores_words else None
        self.head = Score(self.compute, embedding.size) if trunk.reads_token else None
        self.built = True

    def call(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> DiscriminatorOutput:
        judged = Positions(where, self.compute)
        before, after = self.trunk.read(batch, tokens, where, dropout)
        scores = []
        if self.head:
            scores.append(self.head(after))
        if self.word_head:
            scores.append(self.word_head(before, judged.take(tokens)))
        return DiscriminatorOutput(tokens, where, judged.put(tf.add_n(scores)), before)

    def score_words(self, before: tf.Tensor) -> tf.Tensor | None:
        return self.word_head.score_words(before) if self.word_head else None

    def guide(self) -> Generator | None:
        if self.word_head and isinstance(self.trunk, Seq2SeqTrunk):
            return Guide(self.trunk, self.word_head)
        return None


class Guide(Seq2SeqGenerator):
    """A discriminator that predicts each word, in the form of a generator."""

    def __init__(self, trunk: Seq2SeqTrunk, word_head: DiscriminatorWordHead) -> None:
        super().__init__(trunk)
        self.word_head = word_head

    def head(self) -> Head:
        return self.word_head.score_words
