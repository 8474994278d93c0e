"""Encoders of the masked text. Neither ever reads a hidden token."""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import dimension
from maskgan_tf.models.layers import Part, normal
from maskgan_tf.models.lstm.embedding import Embedding
from maskgan_tf.models.lstm.stack import LSTM, LstmState
from maskgan_tf.models.noise import Dropout
from maskgan_tf.models.positions import count_through_last


class Encoder(Part):
    def __init__(self, embedding: Embedding) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.missing = self.weight((1, embedding.size), normal(0.05))

    def _masked(self, tokens: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
        """[B, T, H]: the embedded tokens, with one learnt vector in place of those that are hidden."""
        hidden = tf.convert_to_tensor(self.missing) * self.embedding.scale
        return tf.where(visible[..., None], self.embedding.read(tokens), hidden)

    def encode(self, batch: Batch, state: LstmState, dropout: Dropout) -> tuple[tf.Tensor, LstmState]:
        """Outputs [B, T, H] and the decoder's first state, from the state after the earlier text."""
        raise NotImplementedError

    def next_carry(self, batch: Batch, state: LstmState, decoded: LstmState, dropout: Dropout) -> LstmState:
        """The state for the next window of a stream, given the decoder's after this one."""
        return decoded

    def decoder_reach(self, batch: Batch) -> tf.Tensor:
        """[B]: how far the decoder must read for `next_carry`."""
        return count_through_last(batch.missing | batch.given)


class OneWayEncoder(Encoder):
    """The paper's: left to right, and its last state starts the decoder."""

    def __init__(self, embedding: Embedding, layers: int, drops_state: bool) -> None:
        super().__init__(embedding)
        self.lstm = LSTM(self.compute, embedding.size, embedding.size, layers, drops_state)

    def encode(self, batch: Batch, state: LstmState, dropout: Dropout) -> tuple[tf.Tensor, LstmState]:
        x = self._masked(batch.targets, batch.given)
        masks = self.lstm.draw_masks(dropout, dimension(x, 0))
        return self.lstm.read(x, batch.extent, state, masks, alike=~batch.given)

    def next_carry(self, batch: Batch, state: LstmState, decoded: LstmState, dropout: Dropout) -> LstmState:
        """A second pass over the unmasked text. A language model has no encoder, so its decoder serves."""
        _, reread = self.encode(batch._replace(given=batch.given | batch.missing), state, dropout)
        has_encoder = batch.extent[:, None] > 0
        return tf.nest.map_structure(lambda ours, theirs: tf.where(has_encoder, ours, theirs), reread, decoded)

    def decoder_reach(self, batch: Batch) -> tf.Tensor:
        return tf.where(batch.extent > 0, 0, super().decoder_reach(batch))


class TwoWayEncoder(Encoder):
    """Both directions side by side, up to the last given token.

    Most of the width looks ahead, because the decoder already reads what lies behind. Past the last
    given token the output is zero: there the model is a plain language model, blind to the length.
    """

    def __init__(self, embedding: Embedding, layers: int, drops_state: bool) -> None:
        super().__init__(embedding)
        size = embedding.size
        narrow = max(size // 8, 1)
        self.rightwards = LSTM(self.compute, size, narrow, layers, drops_state)
        self.leftwards = LSTM(self.compute, size, size - narrow, layers, drops_state)

    def encode(self, batch: Batch, state: LstmState, dropout: Dropout) -> tuple[tf.Tensor, LstmState]:
        x = self._masked(batch.targets, batch.given)
        rows = dimension(x, 0)
        lengths = tf.minimum(batch.extent, count_through_last(batch.given))
        behind, _ = self.rightwards.read(x, lengths, None, self.rightwards.draw_masks(dropout, rows))
        ahead, _ = self.leftwards.read(x, lengths, None, self.leftwards.draw_masks(dropout, rows), backwards=True)
        return tf.concat([behind, ahead], axis=2), state
