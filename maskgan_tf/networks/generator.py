"""The generator: an encoder-decoder under a softmax that is tied to the embedding."""

from typing import Any

import tensorflow as tf

from maskgan_tf.config import ModelConfig
from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import ops, softmax
from maskgan_tf.networks.embedding import Embedding
from maskgan_tf.networks.lstm import State
from maskgan_tf.networks.ops import Dropout, Positions
from maskgan_tf.networks.seq2seq import Context, Seq2Seq


class Generator(Seq2Seq):
    def __init__(self, name: str, config: ModelConfig, embedding: Embedding, labelled: bool) -> None:
        encoder_embedding = embedding
        if config.encoder_embedding == "separate":
            encoder_embedding = Embedding(
                f"{name}.encoder.embedding", embedding.engine, embedding.vocab_size, embedding.size, embedding.scale
            )
        super().__init__(name, config, config.num_layers, embedding, encoder_embedding, labelled)
        self.bias = self.weight("softmax_bias", (embedding.vocab_size,))

    def logits(self, features: tf.Tensor, table: Any = None) -> tf.Tensor:
        """[N, V]. A loop passes the `table` that it has read and cast beforehand."""
        product = self.engine.matmul_rows(features, self.embedding.table if table is None else table)
        return tf.nn.bias_add(product, self.bias)

    def teacher_forced(self, context: Context, inputs: tf.Tensor, where: tf.Tensor) -> tuple[tf.Tensor, Positions]:
        """Features [N, H] at the True places of `where` [B, T], with the decoder reading `inputs`."""
        wanted = Positions(where, self.engine)
        outputs, _ = self.decode(context, inputs, ops.count_through_last(where))
        return self.features(context, outputs, wanted), wanted

    def read_window(
        self, batch: Batch, dropout: Dropout = ops.NO_DROPOUT, state: State | None = None
    ) -> tuple[tf.Tensor, Positions, State | None]:
        """Features at the blanks of the true text; and, given a state, the one for the next window."""
        context = self.encode(batch, dropout, state)
        if state is None:
            return *self.teacher_forced(context, batch.inputs, batch.missing), None
        wanted = Positions(batch.missing, self.engine)
        lengths = tf.maximum(ops.count_through_last(batch.missing), self.encoder.decoder_reach(batch))
        outputs, decoded = self.decode(context, batch.inputs, lengths)
        return (self.features(context, outputs, wanted), wanted, self.encoder.hand_on(batch, state, decoded, dropout))

    def log_probs(self, features: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """[N]: the log-probability of each of the tokens [N]."""
        return softmax.log_prob_of(self.logits(features), tokens)

    def sampled_log_probs(self, features: tf.Tensor, tokens: tf.Tensor, words: softmax.Shortlist) -> tf.Tensor:
        """An estimate of `log_probs` from part of the vocabulary."""
        bias = self.engine.take(tf.convert_to_tensor(self.bias), words.ids) + words.log_weights
        logits = self.engine.matmul(features, tf.transpose(self.embedding.rows(words.ids)))
        return softmax.log_prob_of(tf.nn.bias_add(logits, bias), tf.gather(words.places, tokens))
