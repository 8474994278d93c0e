"""The encoder-decoder that both the generator and the default discriminator are built on."""

from typing import Any, NamedTuple

import tensorflow as tf

from maskgan_tf.config import ModelConfig
from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import encoders, ops, readouts
from maskgan_tf.networks.embedding import Embedding
from maskgan_tf.networks.lstm import LSTM, Masks, State
from maskgan_tf.networks.ops import Dropout, Positions


class Context(NamedTuple):
    """All that the decoder needs besides its tokens, dropout masks included. Every tensor has B rows."""

    memory: tf.Tensor  # [B, T, H]
    extent: tf.Tensor
    state: State
    label: tf.Tensor | None  # [B, H], added to every input
    masks: Masks
    output_mask: tf.Tensor | None

    def rows(self, index: tf.Tensor) -> "Context":
        return tf.nest.map_structure(lambda x: None if x is None else tf.gather(x, index), self)


class Span(NamedTuple):
    """The stretch of each row from its first blank to its last, moved to column 0."""

    first: tf.Tensor  # int32 [B]
    at: tf.Tensor  # int32 [B, S], positions in the window
    inside: tf.Tensor  # bool [B, S]

    @classmethod
    def of(cls, mask: tf.Tensor, engine: ops.Engine) -> "Span":
        width, stop = ops.dimension(mask, 1), ops.count_through_last(mask)
        if engine.packed:
            first = tf.argmax(tf.cast(mask, tf.int32), axis=1, output_type=tf.int32)
            at = first[:, None] + tf.range(tf.maximum(tf.reduce_max(stop - first), 1))
        else:
            first = tf.zeros_like(stop)
            at = first[:, None] + tf.range(width)
        return cls(first, tf.minimum(at, width - 1), at < stop[:, None])

    def cut(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self.at, batch_dims=1)


class Seq2Seq(ops.Part):
    def __init__(
        self,
        name: str,
        config: ModelConfig,
        layers: int,
        embedding: Embedding,
        encoder_embedding: Embedding,
        labelled: bool,
    ) -> None:
        super().__init__(name, embedding.engine)
        self.embedding, self.size = embedding, embedding.size
        self.adds_label = labelled and config.label_every_step
        self.encoder: encoders.Encoder
        if config.architecture == "aligned":
            self.encoder = encoders.TwoWayEncoder(f"{name}.encoder", encoder_embedding, layers)
            readout: type[readouts.Readout] = readouts.Aligned
        else:
            self.encoder = encoders.OneWayEncoder(
                f"{name}.encoder", encoder_embedding, layers, config.encoder_reads == "inputs"
            )
            readout = readouts.ATTENTIONS[config.attention]
        self.decoder = LSTM(f"{name}.decoder.lstm", self.engine, self.size, self.size, layers)
        self.readout = readout(f"{name}.readout", self.engine, self.size)

    def encode(self, batch: Batch, dropout: Dropout = ops.NO_DROPOUT, state: State | None = None) -> Context:
        """Reads the masked text. `state` is what the earlier text of a stream left."""
        rows = ops.dimension(batch.targets, 0)
        memory, state = self.encoder.encode(batch, state or self.decoder.zero_state(rows), dropout)
        return Context(
            ops.dropped(memory, dropout.mask(rows, self.size)),
            batch.extent,
            state,
            self.embedding.read(batch.labels) if self.adds_label else None,
            self.decoder.draw_masks(dropout, rows),
            dropout.mask(rows, self.size),
        )

    def _feed(self, context: Context, tokens: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        x = self.embedding.read(tokens)
        return self.readout.feed(x if context.label is None else x + context.label[:, None], context.memory, at)

    def decode(
        self, context: Context, tokens: tf.Tensor, lengths: tf.Tensor, at: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        """The decoder's outputs [B, S, H] on the first `lengths` of `tokens` [B, S], and its last state."""
        return self.decoder.read(self._feed(context, tokens, at), lengths, context.state, context.masks)

    def after_prefix(self, context: Context, tokens: tf.Tensor, span: Span) -> Context:
        """The context at each row's first blank. The text before it is the same for every fill."""
        if not self.engine.packed:
            return context
        return context._replace(state=self.decode(context, tokens, span.first)[1])

    def step(self, context: Context, token: tf.Tensor, at: tf.Tensor, state: State, operands: Any) -> State:
        """Reads one token [B] at the positions `at` [B]."""
        x = tf.squeeze(self._feed(context, token[:, None], at[:, None]), 1)
        return self.decoder.step(x, state, context.masks, operands)

    def features(
        self, context: Context, outputs: tf.Tensor, wanted: Positions, at: tf.Tensor | None = None
    ) -> tf.Tensor:
        """[N, H] for the head to read, from the decoder's outputs."""
        features = self.readout.features(outputs, context.memory, context.extent, at, wanted)
        return ops.dropped(features, context.output_mask, wanted.rows)
