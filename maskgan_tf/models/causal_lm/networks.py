"""The generator and the discriminator on a left-to-right language model.

The generator predicts a blank from the text before it alone. The text after a blank counts in `text_score`, by which
the search ranks the fills. Once a fill has ended a record, nothing more of it is read.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models import blocks
from maskgan_tf.models.causal_lm.transformer import CausalTransformer, KeysAndValues, Past, TextColumns
from maskgan_tf.models.compute import Size, dimension, dimensions
from maskgan_tf.models.interface import Decoder, Discriminator, DiscriminatorOutput, Generator
from maskgan_tf.models.layers import Layer, Score
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Path, Positions, after_last, for_each_fill

LOOKAHEAD = 8  # So many tokens after a blank count towards a fill's score. Later ones cost as much, and tell little.


class TokenHead(Layer):
    """The published output layer, and a bias with which each token learns how common it is in the corpus."""

    def __init__(self, transformer: CausalTransformer) -> None:
        super().__init__(transformer.compute)
        self.embedding = transformer.embedding
        self.norm = blocks.Norm(self.compute, transformer.sizes)
        self.bias = self.weight((transformer.vocabulary.output_size,), rate_factor=20)

    def call(self, outputs: tf.Tensor, is_read: tf.Tensor, mask: tf.Tensor | None, rows: tf.Tensor) -> tf.Tensor:
        """[N, H] to [N, V]. The bias alone stands where nothing `is_read` [N]. `mask` [B, H] is dropout by `rows`."""
        features = dropped(self.norm(outputs), mask, rows)
        features = tf.where(is_read[:, None], features, 0.0)
        return tf.nn.bias_add(blocks.matmul(features, self.embedding.table, self.compute, by_rows=True), self.bias)


class CausalContext(NamedTuple):
    batch: Batch
    output_mask: tf.Tensor | None  # [B, H], dropout


class CausalLmGenerator(Generator):
    causal_only = True

    def __init__(self, transformer: CausalTransformer) -> None:
        super().__init__(transformer.compute, transformer.vocabulary.output_size)
        self.embedding = transformer.embedding
        self.transformer = transformer
        self.head = TokenHead(transformer)
        self.built = True

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> CausalContext:
        return CausalContext(batch, dropout.mask(dimension(batch.given, 0), self.transformer.sizes.width))

    def call(self, context: CausalContext, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        ends = self.ends_record(tokens, after_last(context.batch.given)[:, None])
        is_read = where & (tf.cumsum(tf.cast(ends, tf.int32), axis=2, exclusive=True) == 0)
        before = self.transformer.opening - 1
        outputs = self.transformer.read_fills(context.batch, tokens, tf.pad(is_read, [[0, 0], [0, 0], [before, 1]]))
        chosen = Positions(where, self.compute)
        return self.head(chosen.take(outputs[:, :, before:-1]), chosen.take(is_read), context.output_mask, chosen.rows)

    def ends_record(self, tokens: tf.Tensor, are_trailing: tf.Tensor) -> tf.Tensor:
        end = self.transformer.vocabulary.record_end
        return are_trailing & (tokens == (-1 if end is None else end))

    def decoder(self, context: CausalContext, batch: Batch, blanks: tf.Tensor, num_samples: Size) -> Decoder:
        return _Continuer(self, context, blanks, num_samples)

    def text_score(self, batch: Batch, tokens: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        """The score of the fills and of the `LOOKAHEAD` tokens after each, given the text before."""
        blanks = tf.cumsum(tf.cast(batch.missing, tf.int32), axis=1)
        is_near = blanks > tf.pad(blanks, [[0, 0], [LOOKAHEAD + 1, 0]])[:, : -LOOKAHEAD - 1]
        where = for_each_fill(counted & is_near, dimension(tokens, 1))
        return tf.reduce_sum(self.log_probs(self.encode(batch), tokens, where), axis=2)

    def word_vectors(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.embedding.table)


class _Continued(NamedTuple):
    """The state of decoding. Every tensor has a row for each of the B * K fills."""

    output: tf.Tensor  # [B * K, H], which predicts the next token
    has_ended: tf.Tensor  # bool [B * K]
    layers: tuple[KeysAndValues, ...]  # [B * K, key heads, steps, head width]; they grow, unless shapes must be fixed


class _Continuer(Decoder):
    """Reads the text before the first blank once, and then one token of each fill at a time."""

    def __init__(
        self, generator: CausalLmGenerator, context: CausalContext, blanks: tf.Tensor, num_samples: Size
    ) -> None:
        self.path = Path.through(blanks, generator.compute)
        self._generator = generator
        self._transformer = generator.transformer
        self._context = context
        self._fills = [dimension(blanks, 0), num_samples]
        self._is_trailing = self.path.cut(after_last(context.batch.given))

        stop = self._transformer.opening + self.path.at[:, 0]
        outputs, self._start = self._transformer.read_start(context.batch, stop)
        self._first_output = tf.gather(outputs[:, 0], stop - 1, batch_dims=1)
        self._first_position = tf.reduce_sum(tf.cast(self._start.is_seen, tf.int32), axis=1, keepdims=True)

    def start(self) -> _Continued:
        texts, num_samples = self._fills
        sizes = self._transformer.sizes
        compute = self._generator.compute
        steps = 0 if compute.packed else self.path.steps
        empty = tf.zeros([texts * num_samples, sizes.key_width // sizes.head_width, steps, sizes.head_width])
        return _Continued(
            compute.repeat(self._first_output, num_samples),
            tf.zeros([texts * num_samples], tf.bool),
            (KeysAndValues(empty, empty),) * sizes.layers,
        )

    def logits(self, state: _Continued, step: tf.Tensor, live: Positions) -> tf.Tensor:
        outputs = tf.gather(state.output, live.flat)
        is_read = ~tf.gather(state.has_ended, live.flat)
        return self._generator.head(outputs, is_read, self._context.output_mask, live.rows)

    def advance(self, state: _Continued, step: tf.Tensor, tokens: tf.Tensor) -> _Continued:
        ends = self._generator.ends_record(tokens, tf.gather(self._is_trailing, step, axis=1)[:, None])
        has_ended = tf.reshape(state.has_ended, self._fills) | ends
        state = state._replace(has_ended=tf.reshape(has_ended, [-1]))
        has_next = tf.reduce_sum(tf.cast(self.path.inside, tf.int32), axis=1) > step + 1
        is_read = ~has_ended & has_next[:, None]
        if not self._generator.compute.packed:
            return self._read(state, step, tokens, is_read)
        return tf.cond(tf.reduce_any(is_read), lambda: self._read(state, step, tokens, is_read), lambda: state)

    def _read(self, state: _Continued, step: tf.Tensor, tokens: tf.Tensor, is_read: tf.Tensor) -> _Continued:
        """`tokens` and `is_read` are [B, K]."""
        earlier = tf.nest.map_structure(lambda x: tf.reshape(x, [*self._fills, *dimensions(x)[1:]]), state.layers)
        steps = tf.range(dimension(earlier[0].keys, 3))
        position = self._first_position + step
        column = TextColumns(tokens[..., None], is_read[..., None], position, tf.ones_like(position, tf.bool))
        past = [self._start, Past(earlier, (steps < step)[None])]
        outputs, own = self._transformer.read(column, self._context.batch.labels, past)

        def with_own(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
            new = tf.reshape(new, [dimension(old, 0), *new.shape[2:3], 1, new.shape[4]])
            if self._generator.compute.packed:
                return tf.concat([old, new], axis=2)
            return tf.where((steps == step)[:, None], new, old)

        layers = tf.nest.map_structure(with_own, state.layers, own)
        return _Continued(tf.reshape(outputs, dimensions(state.output)), state.has_ended, layers)


class CausalLmDiscriminator(Discriminator):
    """A head on each fill's output. The output before it, which has not seen the fill, goes to the critic."""

    def __init__(self, transformer: CausalTransformer) -> None:
        super().__init__(transformer.compute)
        self.embedding = transformer.embedding
        self.transformer = transformer
        self.blanks = BlankMark(transformer)
        self.head = Score(self.compute, transformer.sizes.width)
        self.built = True

    def call(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> DiscriminatorOutput:
        opening = self.transformer.opening
        width = self.transformer.sizes.width
        needed = tf.pad(where, [[0, 0], [0, 0], [opening, 0]]) | tf.pad(where, [[0, 0], [0, 0], [opening - 1, 1]])
        outputs = self.transformer.read_fills(batch, tokens, needed, tf.convert_to_tensor(self.blanks.vector))
        judged = Positions(where, self.compute)
        # Not the published last norm, whose gains make a few features a hundred times the rest.
        after, before = (
            tf.math.l2_normalize(judged.take(part), axis=1) * width**0.5
            for part in (outputs[:, :, opening:], outputs[:, :, opening - 1 : -1])
        )
        after = dropped(after, dropout.mask(dimension(where, 0), width), judged.rows)
        return DiscriminatorOutput(tokens, where, judged.put(self.head(after)), before)


class BlankMark(Layer):
    """What tells the discriminator that a token stands in a blank."""

    def __init__(self, transformer: CausalTransformer) -> None:
        super().__init__(transformer.compute)
        self.vector = self.weight((transformer.sizes.width,), rate_factor=50)
