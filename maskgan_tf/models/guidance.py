"""Decoding under the discriminator's guidance: its logit of each word is added to the generator's."""

from typing import Any, Self

import keras
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.errors import UserError
from maskgan_tf.models.compute import Size
from maskgan_tf.models.family import Family
from maskgan_tf.models.interface import Context, Decoder, Generator, State
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Positions


class Guided(Generator):
    """Its contexts and states are pairs: the generator's and the guide's."""

    def __init__(self, family: Family, strength: float) -> None:
        super().__init__(family.compute, family.generator.vocab_size)
        guide = family.discriminator.guide()
        if guide is None:
            raise UserError("--guidance needs a discriminator that scores every word, as the default model's does.")
        self.generator = family.generator
        self.guide = guide
        self.strength = strength
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return self.generator.get_config() | {"adversarial": True, "strength": self.strength}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.saving.get_registered_object(config["family"]).from_config(config), config["strength"])

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Context:
        return self.generator.encode(batch), self.guide.encode(batch)

    def call(self, context: Context, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        return self.generator(context[0], tokens, where) + self.strength * self.guide(context[1], tokens, where)

    def decoder(self, context: Context, batch: Batch, blanks: tf.Tensor, copies: Size) -> Decoder:
        ours = self.generator.decoder(context[0], batch, blanks, copies)
        return _Sum(ours, self.guide.decoder(context[1], batch, blanks, copies), self.strength)

    def first_carry(self, rows: int) -> State:
        return self.generator.first_carry(rows)

    def word_vectors(self) -> tf.Tensor | None:
        return self.generator.word_vectors()

    def piece_log_probs(self, batch: Batch) -> tf.Tensor | None:
        return self.generator.piece_log_probs(batch)

    def read_window(
        self, batch: Batch, dropout: Dropout = NO_DROPOUT, carry: State = (), shortlist: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        # The guide carries nothing, as the discriminator has only ever read a window from its start.
        logits, carry = self.generator.read_window(batch, dropout, carry, shortlist)
        return logits + self.strength * self.guide.read_window(batch, shortlist=shortlist)[0], carry


class _Sum(Decoder):
    """Two decoders on the same path."""

    def __init__(self, ours: Decoder, guide: Decoder, strength: float) -> None:
        self.path = ours.path
        self._ours = ours
        self._guide = guide
        self._strength = strength

    def start(self) -> State:
        return self._ours.start(), self._guide.start()

    def logits(self, state: State, step: tf.Tensor, live: Positions) -> tf.Tensor:
        return self._ours.logits(state[0], step, live) + self._strength * self._guide.logits(state[1], step, live)

    def advance(self, state: State, step: tf.Tensor, tokens: tf.Tensor) -> State:
        return self._ours.advance(state[0], step, tokens), self._guide.advance(state[1], step, tokens)
