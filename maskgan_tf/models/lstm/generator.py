"""The generator: an encoder-decoder under a softmax that is tied to the embedding."""

from collections.abc import Callable

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Size
from maskgan_tf.models.interface import Decoder, Generator
from maskgan_tf.models.lstm.seq2seq import EncoderOutput, Seq2Seq, Seq2SeqDecoder
from maskgan_tf.models.lstm.stack import LstmState
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions, count_through_last

Head = Callable[[tf.Tensor], tf.Tensor]  # Features [N, H] to logits [N, V].


class Seq2SeqGenerator(Generator):
    """An encoder-decoder under some head."""

    def __init__(self, trunk: Seq2Seq) -> None:
        super().__init__(trunk.compute, trunk.embedding.vocab_size)
        self.embedding = trunk.embedding
        self.trunk = trunk
        self.built = True

    def head(self) -> Head:
        """The head, with its weights already read, so that a loop reads them only once."""
        raise NotImplementedError

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> EncoderOutput:
        return self.trunk.encode(batch, dropout)

    def call(self, context: EncoderOutput, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        outputs, _ = self.trunk.decode(context, context.preceding(tokens), count_through_last(where))
        return self.head()(self._features(context, outputs, where))

    def decoder(self, context: EncoderOutput, batch: Batch, blanks: tf.Tensor, num_samples: Size) -> Decoder:
        return Seq2SeqDecoder(self.trunk, self.head(), context, batch, blanks, num_samples)

    def _features(self, context: EncoderOutput, outputs: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        chosen = Positions(where, self.compute)
        return self.trunk.features(context, chosen.take(outputs), chosen, chosen.columns)


class LstmGenerator(Seq2SeqGenerator):
    def __init__(self, trunk: Seq2Seq) -> None:
        super().__init__(trunk)
        self.softmax_bias = self.add_weight(shape=(self.vocab_size,), initializer="zeros")
        self._columns: tf.Tensor | None = None

    def freeze(self) -> None:
        self._columns = tf.transpose(self.embedding.table)  # Multiplies a few rows twice as fast.

    def head(self) -> Head:
        bias = tf.convert_to_tensor(self.softmax_bias)
        if self._columns is not None:
            return lambda features: tf.nn.bias_add(tf.matmul(features, self._columns), bias)
        table = self.compute.operand(self.embedding.table)
        return lambda features: tf.nn.bias_add(self.compute.matmul_rows(features, table), bias)

    def word_vectors(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.embedding.table)

    def first_carry(self, rows: int) -> LstmState:
        return self.trunk.decoder.zero_state(rows)

    def read_window(
        self, batch: Batch, dropout: Dropout = NO_DROPOUT, carry: LstmState = (), shortlist: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, LstmState]:
        encoder = self.trunk.encoder
        context = self.trunk.encode(batch, dropout, carry)
        lengths = count_through_last(batch.missing)
        if carry:
            lengths = tf.maximum(lengths, encoder.decoder_reach(batch))
        outputs, decoded = self.trunk.decode(context, batch.inputs[:, None], lengths[:, None])
        if carry:
            carry = encoder.next_carry(batch, carry, decoded, dropout)
        features = self._features(context, outputs, batch.missing[:, None])
        if shortlist is None:
            return self.head()(features), carry
        targets = Positions(batch.missing, self.compute).take(batch.targets)
        bias = tf.convert_to_tensor(self.softmax_bias)
        of_targets = tf.reduce_sum(features * self.embedding.rows(targets), axis=1) + self.compute.take(bias, targets)
        of_listed = self.compute.matmul(features, tf.transpose(self.embedding.rows(shortlist)))
        of_listed = tf.nn.bias_add(of_listed, self.compute.take(bias, shortlist))
        return tf.concat([of_targets[:, None], of_listed], axis=1), carry
