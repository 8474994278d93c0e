"""The embedding, the encoders and the decoder that the generator and the default discriminator are built on."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Compute, Size, dimension, dimensions
from maskgan_tf.models.interface import Decoder
from maskgan_tf.models.layers import Layer, normal
from maskgan_tf.models.lstm import readouts
from maskgan_tf.models.lstm.stack import LSTM, LstmState, Masks
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Path, Positions, count_through_last
from maskgan_tf.models.settings import LstmSettings


class Embedding(Layer):
    """The word embedding, which also serves as the softmax's matrix."""

    def __init__(self, compute: Compute, vocab_size: int, size: int, scale: float) -> None:
        """`scale` multiplies what the LSTMs read, since rows that suit a softmax are too small for them."""
        super().__init__(compute)
        self.vocab_size = vocab_size
        self.size = size
        self.scale = scale
        self.table = self.weight((vocab_size, size), normal(0.05))

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        # Gathering from the variable itself would make TensorFlow copy it at every later dense read.
        return tf.gather(tf.convert_to_tensor(self.table), ids)

    def read(self, ids: tf.Tensor) -> tf.Tensor:
        """[...] to [..., H], as an LSTM's input."""
        return self.rows(ids) if self.scale == 1 else self.rows(ids) * self.scale

    def another(self, size: int) -> "Embedding":
        """A separate embedding of the same words."""
        return Embedding(self.compute, self.vocab_size, size, self.scale)


class Encoder(Layer):
    """Reads the masked text, and never a hidden token."""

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
        return self.lstm.read(x, batch.encoder_length, state, masks, alike=~batch.given)

    def next_carry(self, batch: Batch, state: LstmState, decoded: LstmState, dropout: Dropout) -> LstmState:
        """A second pass over the unmasked text. A language model has no encoder, so its decoder serves."""
        _, reread = self.encode(batch._replace(given=batch.given | batch.missing), state, dropout)
        has_encoder = batch.encoder_length[:, None] > 0
        return tf.nest.map_structure(lambda ours, theirs: tf.where(has_encoder, ours, theirs), reread, decoded)

    def decoder_reach(self, batch: Batch) -> tf.Tensor:
        return tf.where(batch.encoder_length > 0, 0, super().decoder_reach(batch))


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
        lengths = tf.minimum(batch.encoder_length, count_through_last(batch.given))
        behind, _ = self.rightwards.read(x, lengths, None, self.rightwards.draw_masks(dropout, rows))
        ahead, _ = self.leftwards.read(x, lengths, None, self.leftwards.draw_masks(dropout, rows), backwards=True)
        return tf.concat([behind, ahead], axis=2), state


class EncoderOutput(NamedTuple):
    """All that the decoder needs besides its tokens, dropout masks included. Every tensor has B rows."""

    bos_id: tf.Tensor  # int32 [B], the token before the window
    memory: tf.Tensor  # [B, T, H]
    encoder_length: tf.Tensor  # int32 [B]
    state: LstmState
    label: tf.Tensor | None  # [B, H], added to every input
    masks: Masks
    output_mask: tf.Tensor | None

    def preceding(self, tokens: tf.Tensor) -> tf.Tensor:
        """[B, K, T]: the token before each of the `tokens`, which is the decoder's input there."""
        bos_id = tf.zeros_like(tokens[:, :, :1]) + self.bos_id[:, None, None]
        return tf.concat([bos_id, tokens[:, :, :-1]], axis=2)


class Seq2Seq(Layer):
    def __init__(
        self, settings: LstmSettings, layers: int, embedding: Embedding, encoder_embedding: Embedding, labelled: bool
    ) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.size = embedding.size
        self.adds_label = labelled
        self.encoder = self.make_encoder(settings, encoder_embedding, layers)
        self.decoder = LSTM(self.compute, self.size, self.size, layers, settings.recurrent_dropout)
        aligned = settings.architecture == "aligned"
        readout = readouts.Aligned if aligned else readouts.ATTENTIONS[settings.attention]
        self.readout = readout(self.compute, self.size)

    def make_encoder(self, settings: LstmSettings, embedding: Embedding, layers: int) -> Encoder:
        encoder = TwoWayEncoder if settings.architecture == "aligned" else OneWayEncoder
        return encoder(embedding, layers, settings.recurrent_dropout)

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT, state: LstmState = ()) -> EncoderOutput:
        """Reads the masked text. `state` is what the earlier text of a stream left."""
        rows = dimension(batch.targets, 0)
        memory, state = self.encoder.encode(batch, state or self.decoder.zero_state(rows), dropout)
        return EncoderOutput(
            bos_id=batch.inputs[:, 0],
            memory=dropped(memory, dropout.mask(rows, self.size)),
            encoder_length=batch.encoder_length,
            state=state,
            label=self.embedding.read(batch.labels) if self.adds_label else None,
            masks=self.decoder.draw_masks(dropout, rows),
            output_mask=dropout.mask(rows, self.size),
        )

    def feed(self, context: EncoderOutput, tokens: tf.Tensor, at: tf.Tensor | None) -> tf.Tensor:
        """The decoder's inputs [B, K, S, H] for tokens [B, K, S] at the positions `at` [B, S], or at all."""
        x = self.embedding.read(tokens)
        if context.label is not None:
            x += tf.reshape(context.label, [-1, 1, 1, self.size])
        return self.readout.feed(x, context.memory, at)

    def per_fill(self, nest: LstmState | Masks, num_samples: Size) -> tuple:
        """A state or masks with B rows, repeated for each fill."""
        return tf.nest.map_structure(lambda x: None if x is None else self.compute.repeat(x, num_samples), nest)

    def decode(
        self, context: EncoderOutput, tokens: tf.Tensor, lengths: tf.Tensor, at: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, LstmState]:
        """The outputs [B, K, S, H] on the first `lengths` [B, K] of tokens [B, K, S], and the last state."""
        rows, num_samples, steps = dimensions(tokens)
        x = tf.reshape(self.feed(context, tokens, at), [rows * num_samples, steps, self.size])
        state = self.per_fill(context.state, num_samples)
        masks = self.per_fill(context.masks, num_samples)
        outputs, state = self.decoder.read(x, tf.reshape(lengths, [rows * num_samples]), state, masks)
        return tf.reshape(outputs, [rows, num_samples, steps, self.size]), state

    def features(self, context: EncoderOutput, outputs: tf.Tensor, chosen: Positions, at: tf.Tensor) -> tf.Tensor:
        """[N, H] for a head to read, from the decoder's outputs [N, H] at the positions `at` [N]."""
        features = self.readout.features(outputs, context.memory, context.encoder_length, chosen, at)
        return dropped(features, context.output_mask, chosen.rows)


class Seq2SeqDecoder(Decoder):
    """Reads the text up to the first blank in bulk, once for all fills, and then goes a token at a time."""

    def __init__(
        self,
        network: Seq2Seq,
        head: Callable[[tf.Tensor], tf.Tensor],
        context: EncoderOutput,
        batch: Batch,
        blanks: tf.Tensor,
        num_samples: Size,
    ) -> None:
        """`head` maps features [N, H] to logits [N, V]."""
        self.path = Path.through(blanks, network.compute)
        self._network = network
        self._head = head
        self._context = context
        self._inputs = batch.inputs
        self._copies = num_samples
        self._masks = network.per_fill(context.masks, num_samples)
        self._operands = network.decoder.operands()
        self._next_at = tf.roll(self.path.at, -1, axis=1)

    def start(self) -> LstmState:
        _, state = self._network.decode(self._context, self._inputs[:, None], self.path.at[:, :1] + 1)
        return self._network.per_fill(state, self._copies)

    def logits(self, state: LstmState, step: tf.Tensor, live: Positions) -> tf.Tensor:
        at = tf.gather(tf.gather(self.path.at, step, axis=1), live.rows)
        return self._head(self._network.features(self._context, tf.gather(state[-1].h, live.flat), live, at))

    def advance(self, state: LstmState, step: tf.Tensor, tokens: tf.Tensor) -> LstmState:
        network = self._network
        at = tf.gather(self._next_at, [step], axis=1)
        x = network.feed(self._context, tf.expand_dims(tokens, 2), at)
        return network.decoder.step(tf.reshape(x, [-1, network.size]), state, self._masks, self._operands)
