"""The generator: the queries' outputs under the word head, corrected by the corpus's counts."""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import Size, dimension, dimensions
from maskgan_tf.models.interface import Decoder, Generator, State
from maskgan_tf.models.masked_lm.head import WordHead
from maskgan_tf.models.masked_lm.layout import is_spelling
from maskgan_tf.models.masked_lm.neighbours import Around, Neighbours
from maskgan_tf.models.masked_lm.transformer import Cache, Memory, Rows, Transformer
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Path, Positions, count_through_last, for_each_fill


class Encoded(NamedTuple):
    memory: Memory
    given: tf.Tensor  # bool [B, T]
    around: Around
    output_mask: tf.Tensor | None  # [B, H], dropout


def blanks_up_to(given: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    """bool [B, T]: the blanks that any of the positions `where` [B, K, T] depend on."""
    last = count_through_last(tf.reduce_any(where, axis=1))
    return ~given & (tf.range(dimension(given, 1)) < last[:, None])


class MaskedLmGenerator(Generator):
    def __init__(self, transformer: Transformer, neighbour_counts: int) -> None:
        vocabulary = transformer.vocabulary
        super().__init__(transformer.compute, vocabulary.outputs)
        self.embedding = transformer.embedding
        self.transformer = transformer
        self.head = WordHead(transformer.sizes, vocabulary, self.embedding)
        self.neighbours = Neighbours(self.compute, neighbour_counts, self.vocab_size) if neighbour_counts else None
        self.built = True

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoded:
        transformer = self.transformer
        output_mask = dropout.mask(dimension(batch.given, 0), transformer.sizes.width)
        around = Around.of(batch, transformer.vocabulary, self.compute)
        return Encoded(transformer.read_context(batch), batch.given, around, output_mask)

    def call(self, context: Encoded, tokens: tf.Tensor, where: tf.Tensor, was_counted: bool = False) -> tf.Tensor:
        """`was_counted` says that `tokens` is training text."""
        path = Path.only(blanks_up_to(context.given, where), self.compute)
        asked = path.cut(where, axis=2) & path.inside[:, None]  # [B, K, S]
        # The context gives the first query. Each later one comes with the fill before it, which it needs.
        later = tf.range(1, path.steps)
        fills_live = later < count_through_last(asked)[..., None]
        steps = tf.concat([later - 1, later], 0)
        rows = Rows(
            steps=steps,
            is_fill=tf.concat([later > 0, later < 0], 0),
            at=tf.gather(path.at, steps, axis=1),
            tokens=tf.gather(path.cut(tokens, axis=2), steps, axis=2),
            live=tf.concat([fills_live, asked[:, :, 1:]], axis=2),
            outputs=tf.concat([tf.zeros_like(fills_live), asked[:, :, 1:]], axis=2),
        )
        outputs, _ = self.transformer.read_rows(context.memory, rows)
        texts, copies, width = dimensions(tokens)
        first = tf.broadcast_to(context.memory.first_query[:, None, None], [texts, copies, 1, outputs.shape[3]])
        queries = tf.concat([first, outputs[:, :, path.steps - 1 :]], axis=2)  # [B, K, S, H]

        chosen = Positions(where, self.compute)
        fills = chosen.flat // width
        step = tf.gather_nd(path.step_of, tf.stack([chosen.rows, chosen.columns], axis=1))
        features = self.compute.take(tf.reshape(queries, [-1, outputs.shape[3]]), fills * path.steps + step)
        left_out = tf.minimum(chosen.take(tokens), self.vocab_size - 1) if was_counted else None
        return self.logits(context, features, tokens, fills, chosen.columns, left_out)

    def logits(
        self,
        context: Encoded,
        features: tf.Tensor,
        tokens: tf.Tensor,
        fills: tf.Tensor,
        at: tf.Tensor,
        left_out: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """[N, V], from the queries' outputs [N, H] at the positions `at` [N] of the `fills` [N] of tokens [B, K, T]."""
        logits = self.head.apply(dropped(features, context.output_mask, fills // dimension(tokens, 1)))
        if self.neighbours is None:
            return logits
        return self.neighbours.apply(logits, context.around.words(tokens, fills, at), left_out)

    def decoder(self, context: Encoded, batch: Batch, blanks: tf.Tensor, copies: Size) -> Decoder:
        return _Decoder(self, context, batch, blanks, copies)

    def read_window(
        self, batch: Batch, dropout: Dropout = NO_DROPOUT, carry: State = (), shortlist: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        is_training = dropout.noise is not None
        context = self.encode(batch, dropout)
        logits = self(context, batch.targets[:, None], batch.missing[:, None], was_counted=is_training)
        return self._shortlisted(logits, batch, shortlist), carry

    def text_score(self, batch: Batch, tokens: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        """A masked model cannot score a whole text. This is the score of the fills, and of the word after each."""
        vocabulary = self.transformer.vocabulary
        is_piece = is_spelling(batch.targets, vocabulary)
        is_plain_word = (batch.targets != vocabulary.end) & ~is_piece & ~tf.pad(is_piece[:, 1:], [[0, 0], [0, 1]])
        after_blank = batch.given & is_plain_word & tf.pad(batch.missing[:, :-1], [[0, 0], [1, 0]])
        context = self.encode(batch._replace(given=batch.given & ~after_blank))
        scored = (batch.missing | after_blank) & tf.reduce_any(counted, axis=1, keepdims=True)
        return tf.reduce_sum(self.log_probs(context, tokens, for_each_fill(scored, dimension(tokens, 1))), axis=2)

    def word_vectors(self) -> tf.Tensor:
        return self.embedding.words(tf.range(self.vocab_size))


class _Written(NamedTuple):
    """The state of decoding. Every tensor has a row for each of the B * K fills."""

    query: tf.Tensor  # [B * K, H], the output of the next blank's query
    tokens: tf.Tensor  # int32 [B * K, T]
    caches: tuple[Cache, ...]  # [B * K, heads, S, H / heads], of the fills so far


class _Decoder(Decoder):
    """Goes from blank to blank. A step reads two rows: the fill just written, and the next blank's query."""

    def __init__(
        self, generator: MaskedLmGenerator, context: Encoded, batch: Batch, blanks: tf.Tensor, copies: Size
    ) -> None:
        self.path = Path.only(blanks, generator.compute)
        self._generator = generator
        self._context = context
        self._targets = batch.targets
        self._fills = [dimension(blanks, 0), copies]

    def _by_text(self, x: tf.Tensor) -> tf.Tensor:
        """[B * K, ...] to [B, K, ...]."""
        return tf.reshape(x, [*self._fills, *dimensions(x)[1:]])

    def start(self) -> _Written:
        texts, copies = self._fills
        sizes = self._generator.transformer.sizes
        repeat = self._generator.compute.repeat
        empty = tf.zeros([texts * copies, sizes.heads, self.path.steps, sizes.width // sizes.heads])
        caches = (Cache(empty, empty),) * sizes.layers
        return _Written(repeat(self._context.memory.first_query, copies), repeat(self._targets, copies), caches)

    def logits(self, state: _Written, step: tf.Tensor, live: Positions) -> tf.Tensor:
        at = tf.gather(tf.gather(self.path.at, step, axis=1), live.rows)
        features = tf.gather(state.query, live.flat)
        return self._generator.logits(self._context, features, self._by_text(state.tokens), live.flat, at)

    def advance(self, state: _Written, step: tf.Tensor, tokens: tf.Tensor) -> _Written:
        if not self._generator.compute.packed:
            return self._read(state, step, tokens)
        return tf.cond(step + 1 < self.path.steps, lambda: self._read(state, step, tokens), lambda: state)

    def _read(self, state: _Written, step: tf.Tensor, tokens: tf.Tensor) -> _Written:
        path = self.path
        steps = step + tf.range(2)
        at = tf.gather(path.at, tf.minimum(steps, path.steps - 1), axis=1)  # [B, 2]
        goes_on = tf.reduce_sum(tf.cast(path.inside, tf.int32), axis=1) > step + 1
        live = tf.broadcast_to(goes_on[:, None, None], [*self._fills, 2])
        is_fill = tf.constant([True, False])
        rows = Rows(steps, is_fill, at, tf.stack([tokens, tokens], axis=2), live, live & ~is_fill)
        past = tf.nest.map_structure(self._by_text, state.caches)
        outputs, own = self._generator.transformer.read_rows(self._context.memory, rows, past)

        is_step = (tf.range(path.steps) == step)[:, None]
        caches = tf.nest.map_structure(lambda new, old: tf.where(is_step, new[:, :, :, :1], old), own, past)
        here = tf.range(dimension(self._targets, 1)) == at[:, None, :1]
        texts = tf.where(here & live[..., :1], tokens[..., None], self._by_text(state.tokens))
        written = _Written(outputs[:, :, 1], texts, caches)
        return tf.nest.map_structure(lambda new, old: tf.reshape(new, dimensions(old)), written, state)
