"""`--discriminator=hf://NAME`: a published masked model as the discriminator, for a generator of any family.

It reads the filled text as it would be printed, in its own pieces. A head gives each piece a logit, and their sum is
the logit that the text is real. A piece's logit goes to the fill in which its word ends, or to the nearest one before:

    tokens     my   card   ___→was   swall   ___→owed   .
    pieces     [CLS] my card was   swallowed . [SEP]
    goes to    └───── was ─────┘   └───── owed ─────┘

Shapes: R filled texts, T positions, C pieces of a text, W words, P pieces of all texts.
"""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.errors import UserError
from maskgan_tf.models.blocks import Block
from maskgan_tf.models.compute import Compute, dimensions
from maskgan_tf.models.interface import Discriminator, DiscriminatorOutput
from maskgan_tf.models.layers import Score, Weights
from maskgan_tf.models.masked_lm.encoder import PieceEmbedding, PieceEncoder
from maskgan_tf.models.masked_lm.transformer import piece_table
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Path, Positions
from maskgan_tf.models.settings import FamilySettings, Sizes
from maskgan_tf.settings import settled
from maskgan_tf.text.strings import stable_order
from maskgan_tf.text.tokenizer import Tokenizer, tokenizer_for
from maskgan_tf.text.vocabulary import Vocabulary

_HEAD_RATE_FACTOR = 16
_LOGIT_SCALE = 0.25


class _Reading(NamedTuple):
    """What turns the generator's tokens into published pieces."""

    generator_tokenizer: Tokenizer
    tokenizer: Tokenizer
    pieces_of: tf.Tensor  # int32 [its own ids, most]
    first_pieces: tf.Tensor  # int32 [V], of each of the generator's tokens when it stands alone


def recorded_settings(sizes: Sizes, vocabulary: Vocabulary) -> dict[str, object]:
    """The settings of a discriminator that is made from a published model with these sizes and this vocabulary."""
    return {"dis_sizes": sizes.to_json(), "dis_vocabulary_bytes": len(_as_array(vocabulary))}


def _as_array(vocabulary: Vocabulary) -> np.ndarray:
    """uint8: a published model's vocabulary, in the form in which it is stored among the weights."""
    return np.frombuffer(vocabulary.to_json().encode(), np.uint8)


def first_weights(vocabulary: Vocabulary, weights: Weights) -> dict[str, np.ndarray]:
    """A published model's vocabulary and weights, under the names that they have in a discriminator."""
    prefixes = {"generator.embedding.": "embedding.", "generator.transformer.": ""}
    renamed = {
        f"discriminator.encoder.{new}{name.removeprefix(old)}": value
        for old, new in prefixes.items()
        for name, value in weights.items()
        if name.startswith(old)
    }
    return renamed | {"discriminator.vocabulary_json": _as_array(vocabulary)}


class PublishedDiscriminator(Discriminator):
    """Its vocabulary is one of its weights, so that whatever stores the weights is complete."""

    judges_whole_texts = True

    def __init__(self, compute: Compute, settings: FamilySettings, generator_vocabulary: Vocabulary) -> None:
        super().__init__(compute)
        sizes = settings.published_discriminator_sizes
        blocks = [Block(compute, sizes, layer > 0 or not sizes.norm_first) for layer in range(sizes.layers)]
        for block in blocks[: max(sizes.layers - settings.dis_trained_layers, 0)]:
            block.trainable = False
        self.encoder = PieceEncoder(sizes, PieceEmbedding(compute, sizes), blocks)
        self.head = Score(compute, sizes.width)
        self.head.kernel.initial = None  # It starts at zero, and so at even odds.
        for weight in self.head.weights:
            weight.rate_factor = _HEAD_RATE_FACTOR
        shape = (settled(settings.dis_vocabulary_bytes),)
        self.vocabulary_json = self.add_weight(shape=shape, dtype="uint8", initializer="zeros", trainable=False)
        self._generator_vocabulary = generator_vocabulary
        self.built = True

    def call(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> DiscriminatorOutput:
        texts = Positions(tf.reduce_any(where, axis=2), self.compute)  # A fill with nothing to judge is not read.
        shown = texts.take(tf.where(batch.given[:, None] | where, tokens, -1))  # [R, T]
        pieces, owners = self._pieces(self._reading.generator_tokenizer.spell(shown))
        features = self.encoder.read(pieces)  # [R, C, H]
        piece_logits = tf.reshape(self.head(tf.reshape(features, [-1, features.shape[2]])), tf.shape(pieces))
        piece_logits = tf.where(pieces >= 0, _LOGIT_SCALE * piece_logits, 0.0)

        judged = Path.only(texts.take(where), self.compute)
        nearest_fill = tf.gather(judged.at, tf.gather(judged.step_of, owners, batch_dims=1), batch_dims=1)  # [R, C]
        count, width = dimensions(shown)
        places = nearest_fill + width * tf.range(count)[:, None]
        logits = tf.reshape(tf.math.unsorted_segment_sum(piece_logits, places, count * width), [count, width])
        logits = tf.ensure_shape(texts.put(logits), where.shape)
        return DiscriminatorOutput(tokens, where, logits, self._before(batch, tokens, where))

    def _pieces(self, spelt: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """From string [R, T] to published ids [R, C], padded with -1, and the position of each one's token."""
        reading = self._reading
        vocabulary = reading.tokenizer.vocabulary
        published = settled(vocabulary.published)
        count, width = dimensions(spelt)
        words = reading.tokenizer.encode(tf.strings.reduce_join(spelt, axis=1))

        sizes = tf.strings.length(spelt)
        text_starts = tf.cumsum(tf.reduce_sum(sizes, axis=1), exclusive=True)
        token_ends = tf.cumsum(tf.reshape(sizes, [-1]))
        owners = tf.searchsorted(token_ends, tf.gather(text_starts, words.row) + words.ends) % width  # [W]

        is_spelling = vocabulary.is_spelling(words.ids)
        is_respelt = ~is_spelling & tf.pad(is_spelling, [[0, 1]])[1:]  # Then it is read by the pieces after it.
        table = tf.where(is_respelt[:, None], -1, tf.gather(reading.pieces_of, words.ids))  # [W, most]
        places = tf.where(table >= 0)  # [P, 2]

        rows = tf.concat([tf.range(count), tf.gather(words.row, places[:, 0]), tf.range(count)], axis=0)
        order = stable_order(rows)

        def framed(first: int, middle: tf.Tensor, last: tf.Tensor | int, padding: int) -> tf.Tensor:
            values = tf.gather(tf.concat([tf.fill([count], first), middle, tf.fill([count], last)], axis=0), order)
            return tf.RaggedTensor.from_value_rowids(values, tf.gather(rows, order), count, validate=False).to_tensor(
                padding
            )

        pieces = framed(published.start, tf.gather_nd(table, places), published.end, -1)
        return pieces, framed(0, tf.gather(owners, places[:, 0]), width - 1, 0)

    def _before(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        """[N, H]: the embedding of the token before, with its position. Every layer has seen the later tokens."""
        judged = Positions(where, self.compute)
        first = tf.broadcast_to(batch.inputs[:, None, :1], tf.shape(tokens[..., :1]))
        previous = judged.take(tf.concat([first, tokens[..., :-1]], axis=2))
        embedding = self.encoder.embedding
        return embedding.placed(embedding.pieces(tf.gather(self._reading.first_pieces, previous)), judged.columns)

    @functools.cached_property
    def _reading(self) -> _Reading:
        """It is made at the first call, when the weights have been loaded."""
        with tf.init_scope():
            try:
                vocabulary = Vocabulary.from_json(self.vocabulary_json.numpy().tobytes().decode())
            except (TypeError, ValueError, KeyError):
                raise UserError("The discriminator's vocabulary is damaged. Restore the model from a copy.") from None
            tokenizer = tokenizer_for(vocabulary)
            generator_tokenizer = tokenizer_for(self._generator_vocabulary)
            pieces_of = piece_table(vocabulary)
            words = tokenizer.encode(generator_tokenizer.decode(tf.range(len(self._generator_vocabulary))[:, None]))
            rows, firsts = np.unique(words.row, return_index=True)
            first_pieces = np.full(len(self._generator_vocabulary), settled(vocabulary.published).start, np.int32)
            first_pieces[rows] = np.maximum(pieces_of.numpy()[words.ids.numpy()[firsts], 0], 0)
            return _Reading(generator_tokenizer, tokenizer, pieces_of, tf.constant(first_pieces))
