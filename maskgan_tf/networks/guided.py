"""Decoding under the discriminator's guidance: its logit of each word is added to the generator's."""

from typing import Any

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.errors import UserError
from maskgan_tf.networks import ops
from maskgan_tf.networks.encoders import TwoWayEncoder
from maskgan_tf.networks.generator import Generator
from maskgan_tf.networks.lstm import LSTM, State
from maskgan_tf.networks.maskgan import MaskGAN
from maskgan_tf.networks.seq2seq import Context
from maskgan_tf.networks.trunks import Seq2SeqTrunk


def _joined(ours: Any, theirs: Any) -> Any:
    return tf.nest.map_structure(lambda *pair: tf.concat(pair, -1), ours, theirs)


def _half(both: Any, n: int) -> Any:
    return tf.nest.map_structure(lambda x: tf.split(x, 2, -1)[n], both)


def _own(context: Context, n: int) -> Context:
    return context._replace(memory=_half(context.memory, n), state=_half(context.state, n))


class _Decoders(LSTM):
    """What a decoding loop needs to know of two stacks side by side."""

    def __init__(self, ours: LSTM, theirs: LSTM) -> None:
        ops.Part.__init__(self, "guided.decoders", ours.engine)
        self.pair, self.size, self.kernels = (ours, theirs), 2 * ours.size, ours.kernels

    def operands(self) -> list[Any]:
        return [lstm.operands() for lstm in self.pair]


class Guided(Generator):
    """Stands in for the generator of a trained model. Memories and states hold both networks' side by side.

    Both score words by the one embedding, so their features add up and a single softmax serves.
    """

    def __init__(self, model: MaskGAN, weight: float) -> None:
        ours, trunk, head = model.generator, model.discriminator.trunk, model.discriminator.word_head
        if not (
            isinstance(ours.encoder, TwoWayEncoder)
            and isinstance(trunk, Seq2SeqTrunk)
            and head is not None
            and head.embedding is ours.embedding
            and len(trunk.network.decoder.kernels) == len(ours.decoder.kernels)
        ):
            raise UserError("--guidance needs the aligned architecture, with the default discriminator and its sizes.")
        ops.Part.__init__(self, "guided", ours.engine)
        self.pair, self.head, self.guidance = (ours, trunk.network), head, weight
        self.embedding, self.encoder = ours.embedding, ours.encoder
        self.decoder = _Decoders(ours.decoder, trunk.network.decoder)
        self.bias = ours.bias + weight * head.bias()

    def encode(self, batch: Batch, dropout: ops.Dropout = ops.NO_DROPOUT, state: State | None = None) -> Context:
        # The discriminator has only ever read a window from its start.
        ours, theirs = self.pair[0].encode(batch, state=state and _half(state, 0)), self.pair[1].encode(batch)
        return ours._replace(memory=_joined(ours.memory, theirs.memory), state=_joined(ours.state, theirs.state))

    def decode(
        self, context: Context, tokens: tf.Tensor, lengths: tf.Tensor, at: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        return _joined(*(each.decode(_own(context, n), tokens, lengths, at) for n, each in enumerate(self.pair)))

    def step(self, context: Context, token: tf.Tensor, at: tf.Tensor, state: State, operands: Any) -> State:
        return _joined(
            *(each.step(_own(context, n), token, at, _half(state, n), operands[n]) for n, each in enumerate(self.pair))
        )

    def features(
        self, context: Context, outputs: tf.Tensor, wanted: ops.Positions, at: tf.Tensor | None = None
    ) -> tf.Tensor:
        ours, theirs = (
            each.features(_own(context, n), _half(outputs, n), wanted, at) for n, each in enumerate(self.pair)
        )
        return ours + self.guidance * self.head.query(theirs)
