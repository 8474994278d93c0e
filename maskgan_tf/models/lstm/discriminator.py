"""The discriminator: a trunk, and heads that turn its features into the logit of "real"."""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.interface import Discriminator, Generator, Verdict
from maskgan_tf.models.layers import Part, Score, constant
from maskgan_tf.models.lstm.embedding import Embedding
from maskgan_tf.models.lstm.generator import Head, Seq2SeqGenerator
from maskgan_tf.models.lstm.trunks import Seq2SeqTrunk, Trunk
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions


class WordHead(Part):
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
        self.word_head = WordHead(embedding) if scores_words else None
        self.head = Score(self.compute, embedding.size) if trunk.reads_token else None
        self.built = True

    def call(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT) -> Verdict:
        judged = Positions(where, self.compute)
        before, after = self.trunk.read(batch, tokens, where, dropout)
        scores = []
        if self.head:
            scores.append(self.head(after))
        if self.word_head:
            scores.append(self.word_head(before, judged.take(tokens)))
        return Verdict(tokens, where, judged.put(tf.add_n(scores)), before)

    def score_words(self, before: tf.Tensor) -> tf.Tensor | None:
        return self.word_head.score_words(before) if self.word_head else None

    def guide(self) -> Generator | None:
        if self.word_head and isinstance(self.trunk, Seq2SeqTrunk):
            return Guide(self.trunk, self.word_head)
        return None


class Guide(Seq2SeqGenerator):
    """A discriminator that predicts each word, in the form of a generator."""

    def __init__(self, trunk: Seq2SeqTrunk, word_head: WordHead) -> None:
        super().__init__(trunk)
        self.word_head = word_head

    def head(self) -> Head:
        return self.word_head.score_words
