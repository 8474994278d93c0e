"""Generators that wrap another: one under the discriminator's guidance, and one that reads no given text."""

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
    """Adds the discriminator's logit of each word to the generator's. Its contexts and states are pairs."""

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

    def decoder(self, context: Context, batch: Batch, blanks: tf.Tensor, num_samples: Size) -> Decoder:
        ours = self.generator.decoder(context[0], batch, blanks, num_samples)
        return _Sum(ours, self.guide.decoder(context[1], batch, blanks, num_samples), self.strength)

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


class CausalOnly(Generator):
    """A generator used as a plain language model: whatever the batch gives, its encoder reads nothing."""

    causal_only = True

    def __init__(self, generator: Generator) -> None:
        super().__init__(generator.compute, generator.vocab_size)
        self.generator = generator
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {"generator": keras.saving.serialize_keras_object(self.generator)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.saving.deserialize_keras_object(config["generator"]))

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Context:
        return self.generator.encode(batch.without_context(), dropout)

    def call(self, context: Context, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        return self.generator(context, tokens, where)

    def decoder(self, context: Context, batch: Batch, blanks: tf.Tensor, num_samples: Size) -> Decoder:
        return self.generator.decoder(context, batch.without_context(), blanks, num_samples)

    def first_carry(self, rows: int) -> State:
        return self.generator.first_carry(rows)

    def read_window(
        self, batch: Batch, dropout: Dropout = NO_DROPOUT, carry: State = (), shortlist: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        return self.generator.read_window(batch.without_context(), dropout, carry, shortlist)

    def text_score(self, batch: Batch, tokens: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        return self.generator.text_score(batch.without_context(), tokens, counted)

    def word_vectors(self) -> tf.Tensor | None:
        return self.generator.word_vectors()

    def piece_log_probs(self, batch: Batch) -> tf.Tensor | None:
        return self.generator.piece_log_probs(batch.without_context())
