"""The discriminator: a trunk, and heads that turn its features into the logit of "real"."""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import ops
from maskgan_tf.networks.trunks import DISCRIMINATORS, Shape


class Verdict(NamedTuple):
    logits: tf.Tensor  # [B, T], zero where none was asked for
    before: tf.Tensor  # [N, H], the trunk's features that have not seen the judged token
    wanted: ops.Positions

    def first_fill(self, where: tf.Tensor, engine: ops.Engine) -> "Verdict":
        """The part that concerns the first of several fills, whose places are `where`."""
        wanted = ops.Positions(where, engine)
        return Verdict(self.logits[: ops.dimension(where, 0)], self.before[: ops.dimension(wanted.rows, 0)], wanted)


class Linear(ops.Part):
    """[N, H] to [N]."""

    def __init__(self, name: str, engine: ops.Engine, size: int) -> None:
        super().__init__(name, engine)
        self.kernel, self.bias = (self.weight("kernel", (size, 1), ops.normal(0.01)), self.weight("bias", (1,)))

    def score(self, features: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(features * tf.transpose(self.kernel), axis=1) + self.bias


class WordHead(ops.Part):
    """Scores a word by its embedding, from the state before it: all words cost one softmax."""

    def __init__(self, name: str, shape: Shape) -> None:
        super().__init__(name, shape.embedding.engine)
        self.embedding, size = shape.embedding, shape.embedding.size
        self.scale = self.weight("scale", (1,), ops.constant(0.01))
        self.kernel = self.weight("kernel", (size, size))
        self.offset = Linear(f"{name}.offset", self.engine, size)
        self.word_bias = self.weight("word_bias", (shape.embedding.vocab_size,))

    def query(self, before: tf.Tensor) -> tf.Tensor:
        # A trunk that starts from the generator already predicts the word: `scale` reads that off.
        return before * self.scale + self.engine.matmul(before, self.kernel) / self.embedding.size**0.5

    def bias(self) -> tf.Tensor:
        return self.word_bias * self.scale

    def score(self, before: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        match = tf.reduce_sum(self.query(before) * self.embedding.rows(tokens), axis=1)
        return match + self.engine.take(self.bias(), tokens) + self.offset.score(before)

    def score_vocabulary(self, before: tf.Tensor) -> tf.Tensor:
        """[N, V]."""
        matches = self.engine.matmul_rows(self.query(before), self.embedding.table)
        return matches + self.bias() + self.offset.score(before)[:, None]


class Discriminator(ops.Part):
    def __init__(self, name: str, shape: Shape) -> None:
        super().__init__(name, shape.embedding.engine)
        self.embedding = shape.embedding
        self.trunk = DISCRIMINATORS[shape.config.discriminator](name, shape)
        self.word_head = WordHead(f"{name}.word_head", shape) if shape.scores_words else None
        reads_token = not getattr(self.trunk, "predicts", False)
        self.head = Linear(f"{name}.head", self.engine, shape.embedding.size) if reads_token else None

    def judge(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, copies: int = 1, dropout: ops.Dropout = ops.NO_DROPOUT
    ) -> Verdict:
        """Judges `tokens` at `where`, both [copies * B, T]: that many fills of the same masked batch."""
        wanted = ops.Positions(where, self.engine)
        before, after = self.trunk.read(batch, tokens, where, copies, dropout)
        scores = []
        if self.head:
            scores.append(self.head.score(after))
        if self.word_head:
            scores.append(self.word_head.score(before, wanted.take(tokens)))
        return Verdict(wanted.put(tf.add_n(scores)), before, wanted)
