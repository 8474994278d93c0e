"""Encoders of the masked text. Neither ever reads a hidden token."""

from typing import Any

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import ops
from maskgan_tf.networks.embedding import Embedding
from maskgan_tf.networks.lstm import LSTM, State


class Encoder(ops.Part):
    def __init__(self, name: str, embedding: Embedding) -> None:
        super().__init__(name, embedding.engine)
        self.embedding = embedding
        self.missing = self.weight("missing", (1, embedding.size), ops.normal(0.05))

    def _masked(self, tokens: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        hidden = tf.convert_to_tensor(self.missing) * self.embedding.scale
        return tf.where(visible[..., None], self.embedding.read(tokens), hidden)

    def encode(self, batch: Batch, state: State, dropout: ops.Dropout) -> tuple[tf.Tensor, State]:
        """Outputs [B, T, H] and the decoder's first state, from the state after the earlier text."""
        raise NotImplementedError

    def hand_on(self, batch: Batch, state: State, decoded: State, dropout: ops.Dropout) -> State:
        """The state for the next window of a stream, given the decoder's after this one."""
        return decoded

    def decoder_reach(self, batch: Batch) -> Any:
        """How far the decoder must read for `hand_on`."""
        return ops.count_through_last(batch.missing | batch.given)


class OneWayEncoder(Encoder):
    """The paper's: left to right, and its last state starts the decoder."""

    def __init__(self, name: str, embedding: Embedding, layers: int, reads_inputs: bool) -> None:
        super().__init__(name, embedding)
        self.reads_inputs = reads_inputs
        self.lstm = LSTM(f"{name}.lstm", self.engine, embedding.size, embedding.size, layers)

    def encode(self, batch: Batch, state: State, dropout: ops.Dropout) -> tuple[tf.Tensor, State]:
        tokens, visible = batch.targets, batch.given
        if self.reads_inputs:
            tokens, visible = batch.inputs, tf.pad(visible[:, :-1], [[0, 0], [1, 0]], constant_values=True)
        masks = self.lstm.draw_masks(dropout, ops.dimension(tokens, 0))
        return self.lstm.read(self._masked(tokens, visible), batch.extent, state, masks, alike=~visible)

    def hand_on(self, batch: Batch, state: State, decoded: State, dropout: ops.Dropout) -> State:
        """A second pass over the unmasked text. A language model has no encoder, so its decoder serves."""
        _, reread = self.encode(batch._replace(given=batch.given | batch.missing), state, dropout)
        return tf.nest.map_structure(lambda e, d: tf.where(batch.extent[:, None] > 0, e, d), reread, decoded)

    def decoder_reach(self, batch: Batch) -> Any:
        return tf.where(batch.extent > 0, 0, super().decoder_reach(batch))


class TwoWayEncoder(Encoder):
    """Both directions side by side, up to the last given token.

    Most of the width looks ahead, because the decoder already reads what lies behind. Past the last
    given token the output is zero: there the model is a plain language model, blind to the length.
    """

    def __init__(self, name: str, embedding: Embedding, layers: int) -> None:
        super().__init__(name, embedding)
        size, narrow = embedding.size, max(embedding.size // 8, 1)
        self.rightwards = LSTM(f"{name}.rightwards", self.engine, size, narrow, layers)
        self.leftwards = LSTM(f"{name}.leftwards", self.engine, size, size - narrow, layers)

    def encode(self, batch: Batch, state: State, dropout: ops.Dropout) -> tuple[tf.Tensor, State]:
        x = self._masked(batch.targets, batch.given)
        lengths = tf.minimum(batch.extent, ops.count_through_last(batch.given))
        outputs = [
            lstm.read(x, lengths, None, lstm.draw_masks(dropout, ops.dimension(x, 0)), backwards)[0]
            for lstm, backwards in ((self.rightwards, False), (self.leftwards, True))
        ]
        return tf.concat(outputs, axis=2), state
