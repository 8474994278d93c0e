"""The generator and the discriminator on a masked language model, and the head that scores whole words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.blocks import Dense, Norm, first_rows, padded_rows
from maskgan_tf.models.compute import Size, dimension, dimensions
from maskgan_tf.models.interface import Decoder, Discriminator, DiscriminatorOutput, Generator, State
from maskgan_tf.models.layers import Layer, Score
from maskgan_tf.models.masked_lm.encoder import Cache
from maskgan_tf.models.masked_lm.neighbours import Around, Neighbours
from maskgan_tf.models.masked_lm.transformer import EarlierFills, Memory, Rows, Transformer, WordEmbedding
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Path, Positions, count_through_last, for_each_fill
from maskgan_tf.models.settings import Sizes
from maskgan_tf.text import pretrained
from maskgan_tf.text.lookups.words import word_pieces
from maskgan_tf.text.vocabulary import Vocabulary


def new_word_ids(vocabulary: Vocabulary) -> np.ndarray:
    """What the published model never predicts: words of several pieces, the unknown word and the end of a text."""
    is_new = word_pieces(vocabulary)[:, 1] >= 0
    is_new[[vocabulary.end, vocabulary.unknown]] = True
    return np.flatnonzero(is_new)


class WordHead(Layer):
    """The published head, which scores pieces. A word's logit is the mean of its pieces', plus what it has learnt.

    Each of `new_word_ids` also learns an output vector of its own.

    Where a piece owns the space before it, a word has two: `Thank` opens a text or follows a quote, and ` Thank` stands
    after a space. In the places where the first may stand, the word gets the probability of both.
    """

    def __init__(self, sizes: Sizes, vocabulary: Vocabulary, embedding: WordEmbedding) -> None:
        super().__init__(embedding.compute)
        self.embedding = embedding
        self.transform = Dense(self.compute, sizes.width, sizes.width, sizes.biases)
        self.norm = Norm(self.compute, sizes)
        self.piece_bias = self.weight((sizes.pieces,))
        self.piece_bias.trainable = False
        self.word_bias = self.weight((vocabulary.output_size,), rate_factor=25)

        pieces = word_pieces(vocabulary)
        counts = (pieces >= 0).sum(axis=1)
        new_words = new_word_ids(vocabulary)
        self.new_words = self.weight((len(new_words), sizes.width), rate_factor=8)
        # A word's logit is a weighted sum of terms: each of its pieces, and its own vector if it has one.
        words, columns = np.nonzero(pieces >= 0)
        self._pieces = tf.constant(pieces[words, columns])
        self._shares = tf.constant(1 / counts[words, None], tf.float32)
        self._words = tf.constant(np.concatenate([words, new_words]), tf.int32)

        twins = pretrained.unspaced_pieces(vocabulary)[pieces[:, 0]]
        self._first_pieces = tf.constant(pieces[:, 0])
        self._twins = tf.constant(np.maximum(twins, 0))
        self._twin_shares = tf.constant(((twins >= 0) / counts)[:, None], tf.float32)
        self._may_join = tf.constant(pretrained.may_be_followed_directly(vocabulary)) if twins.max() >= 0 else None

    def _score_pieces(self, x: tf.Tensor) -> tf.Tensor:
        """[H, N] to [pieces, N]. The gradient does not transpose the large table."""
        table = self.compute.operand(self.embedding.table)

        def with_gradient(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            return self.compute.matmul(table, x), lambda dy: tf.transpose(self.compute.matmul(tf.transpose(dy), table))

        return tf.custom_gradient(with_gradient)(x) if self.compute.trains else with_gradient(x)[0]

    def _transformed(self, features: tf.Tensor) -> tf.Tensor:
        """[N, H] to [H, N]."""
        return tf.transpose(self.norm(tf.nn.gelu(self.transform(features))))

    def piece_logits(self, features: tf.Tensor) -> tf.Tensor:
        """[N, H] to [N, pieces], as the published head gives them."""
        return tf.nn.bias_add(tf.transpose(self._score_pieces(self._transformed(features))), self.piece_bias)

    def call(self, features: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
        """[N, H] to [N, V], after the ids `previous` [N].

        Words run down the rows until the end, so that whole rows are gathered.
        """
        compute = self.compute
        x = self._transformed(padded_rows(features, compute))
        by_piece = self._score_pieces(x) + tf.expand_dims(self.piece_bias, 1)
        terms = tf.concat([compute.take(by_piece, self._pieces) * self._shares, compute.matmul(self.new_words, x)], 0)
        by_word = tf.math.unsorted_segment_sum(terms, self._words, self.word_bias.shape[0])
        logits = tf.nn.bias_add(first_rows(tf.transpose(by_word), dimension(features, 0)), self.word_bias)
        return logits if self._may_join is None else logits + self._unspaced_gains(by_piece, previous)

    def _unspaced_gains(self, by_piece: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
        """[N, V]: what turns the logit a of a word's first piece into log(exp(a) + exp(b)), with b its twin's."""
        compute = self.compute
        joined = Positions(tf.gather(self._may_join, previous)[:, None], compute)
        by_piece = tf.transpose(compute.take(tf.transpose(by_piece), joined.flat))
        lead = compute.take(by_piece, self._twins) - compute.take(by_piece, self._first_pieces)
        return joined.put(tf.transpose(tf.nn.softplus(lead) * self._twin_shares))[:, 0]


class Surroundings(NamedTuple):
    """What the head needs of B masked texts, beside the Transformer's outputs."""

    opener: tf.Tensor  # int32 [B], the id before the window
    around: Around
    output_mask: tf.Tensor | None  # [B, H], dropout


class MaskedContext(NamedTuple):
    memory: Memory
    given: tf.Tensor  # bool [B, T]
    surroundings: Surroundings


def blanks_up_to(given: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    """bool [B, T]: the blanks that any of the positions `where` [B, K, T] depend on."""
    last = count_through_last(tf.reduce_any(where, axis=1))
    return ~given & (tf.range(dimension(given, 1)) < last[:, None])


def _later_queries(path: Path, tokens: tf.Tensor, where: tf.Tensor) -> Rows:
    """The context gives the first blank's query. Each later one comes with the fill before it, which it needs."""
    asked = path.cut(where, axis=2) & path.inside[:, None]  # [B, K, S]
    later = tf.range(1, path.steps)
    fills_live = later < count_through_last(asked)[..., None]
    steps = tf.concat([later - 1, later], 0)
    return Rows(
        steps=steps,
        is_fill=tf.concat([later > 0, later < 0], 0),
        at=tf.gather(path.at, steps, axis=1),
        tokens=tf.gather(path.cut(tokens, axis=2), steps, axis=2),
        live=tf.concat([fills_live, asked[:, :, 1:]], axis=2),
        outputs=tf.concat([tf.zeros_like(fills_live), asked[:, :, 1:]], axis=2),
    )


class MaskedLmGenerator(Generator):
    """The queries' outputs under the word head, corrected by the corpus's counts."""

    def __init__(self, transformer: Transformer, neighbour_counts: int) -> None:
        vocabulary = transformer.vocabulary
        super().__init__(transformer.compute, vocabulary.output_size)
        self.embedding = transformer.embedding
        self.transformer = transformer
        self.head = WordHead(transformer.sizes, vocabulary, self.embedding)
        self.neighbours = Neighbours(self.compute, neighbour_counts, self.vocab_size) if neighbour_counts else None
        self.built = True

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> MaskedContext:
        return MaskedContext(self.transformer.read_context(batch), batch.given, self._surroundings(batch, dropout))

    def _surroundings(self, batch: Batch, dropout: Dropout) -> Surroundings:
        output_mask = dropout.mask(dimension(batch.given, 0), self.transformer.sizes.width)
        return Surroundings(
            batch.inputs[:, 0], Around.of(batch, self.transformer.vocabulary, self.compute), output_mask
        )

    def call(self, context: MaskedContext, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        path = Path.only(blanks_up_to(context.given, where), self.compute)
        outputs, _ = self.transformer.read_rows(context.memory, _later_queries(path, tokens, where))
        return self._logits_at(where, tokens, path, context.memory.first_query, outputs, context.surroundings)

    def _logits_at(
        self,
        where: tf.Tensor,
        tokens: tf.Tensor,
        path: Path,
        first_query: tf.Tensor,
        outputs: tf.Tensor,
        surroundings: Surroundings,
        was_counted: bool = False,
    ) -> tf.Tensor:
        """`outputs` are those of `_later_queries`. `was_counted` says that `tokens` is training text."""
        texts, num_samples, width = dimensions(tokens)
        size = self.transformer.sizes.width
        first = tf.broadcast_to(first_query[:, None, None], [texts, num_samples, 1, size])
        queries = tf.concat([first, outputs[:, :, path.steps - 1 :]], axis=2)  # [B, K, S, H]

        chosen = Positions(where, self.compute)
        fills = chosen.flat // width
        step = tf.gather_nd(path.step_of, tf.stack([chosen.rows, chosen.columns], axis=1))
        features = self.compute.take(tf.reshape(queries, [-1, size]), fills * path.steps + step)
        left_out = tf.minimum(chosen.take(tokens), self.vocab_size - 1) if was_counted else None
        return self.logits(surroundings, features, tokens, fills, chosen.columns, left_out)

    def logits(
        self,
        surroundings: Surroundings,
        features: tf.Tensor,
        tokens: tf.Tensor,
        fills: tf.Tensor,
        at: tf.Tensor,
        left_out: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """[N, V], from the queries' outputs [N, H] at the positions `at` [N] of the `fills` [N] of tokens [B, K, T]."""
        texts = fills // dimension(tokens, 1)
        in_window = tf.gather(tf.reshape(tokens, [-1]), fills * dimension(tokens, 2) + tf.maximum(at - 1, 0))
        previous = tf.where(at > 0, in_window, tf.gather(surroundings.opener, texts))
        logits = self.head(dropped(features, surroundings.output_mask, texts), tf.maximum(previous, 0))
        if self.neighbours is None:
            return logits
        return self.neighbours(logits, surroundings.around.words(tokens, fills, at), left_out=left_out)

    def decoder(self, context: MaskedContext, batch: Batch, blanks: tf.Tensor, num_samples: Size) -> Decoder:
        return _CachedDecoder(self, context, batch, blanks, num_samples)

    def read_window(
        self, batch: Batch, dropout: Dropout = NO_DROPOUT, carry: State = (), shortlist: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        tokens = batch.targets[:, None]
        where = batch.missing[:, None]
        path = Path.only(blanks_up_to(batch.given, where), self.compute)
        first_query, outputs = self.transformer.read_at_once(batch, _later_queries(path, tokens, where))
        is_training = dropout.noise is not None
        surroundings = self._surroundings(batch, dropout)
        logits = self._logits_at(where, tokens, path, first_query, outputs, surroundings, was_counted=is_training)
        return self._shortlisted(logits, batch, shortlist), carry

    def text_score(self, batch: Batch, tokens: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        """A masked model cannot score a whole text. This is the score of the fills, and of the word after each."""
        vocabulary = self.transformer.vocabulary
        is_piece = vocabulary.is_spelling(batch.targets)
        is_plain_word = (batch.targets != vocabulary.end) & ~is_piece & ~tf.pad(is_piece[:, 1:], [[0, 0], [0, 1]])
        after_blank = batch.given & is_plain_word & tf.pad(batch.missing[:, :-1], [[0, 0], [1, 0]])
        context = self.encode(batch._replace(given=batch.given & ~after_blank))
        scored = (batch.missing | after_blank) & tf.reduce_any(counted, axis=1, keepdims=True)
        return tf.reduce_sum(self.log_probs(context, tokens, for_each_fill(scored, dimension(tokens, 1))), axis=2)

    def freeze(self) -> None:
        for block in self.transformer.blocks:
            block.merge_adapters()

    def word_vectors(self) -> tf.Tensor:
        pieces = word_pieces(self.transformer.vocabulary)
        words, columns = np.nonzero(pieces >= 0)
        return tf.math.segment_mean(self.embedding.pieces(pieces[words, columns]), words)

    def piece_log_probs(self, batch: Batch) -> tf.Tensor:
        published = self.transformer.vocabulary.published
        assert published
        logits = self.head.piece_logits(self.transformer.read_context(batch).first_query)
        return tf.nn.log_softmax(logits[:, : len(published.pieces)])


class _Written(NamedTuple):
    """The state of decoding. Every tensor has a row for each of the B * K fills."""

    query: tf.Tensor  # [B * K, H], the output of the next blank's query
    tokens: tf.Tensor  # int32 [B * K, T]
    caches: tuple[Cache, ...]  # [B * K, heads, S, H / heads], of the fills so far


class _CachedDecoder(Decoder):
    """Goes from blank to blank. A step reads two rows: the fill just written, and the next blank's query."""

    def __init__(
        self, generator: MaskedLmGenerator, context: MaskedContext, batch: Batch, blanks: tf.Tensor, num_samples: Size
    ) -> None:
        self.path = Path.only(blanks, generator.compute)
        self._generator = generator
        self._context = context
        self._targets = batch.targets
        self._fills = [dimension(blanks, 0), num_samples]

    def _by_text(self, x: tf.Tensor) -> tf.Tensor:
        """[B * K, ...] to [B, K, ...]."""
        return tf.reshape(x, [*self._fills, *dimensions(x)[1:]])

    def start(self) -> _Written:
        texts, num_samples = self._fills
        sizes = self._generator.transformer.sizes
        repeat = self._generator.compute.repeat
        empty = tf.zeros([texts * num_samples, sizes.heads, self.path.steps, sizes.width // sizes.heads])
        caches = (Cache(empty, empty),) * sizes.layers
        return _Written(
            repeat(self._context.memory.first_query, num_samples), repeat(self._targets, num_samples), caches
        )

    def logits(self, state: _Written, step: tf.Tensor, live: Positions) -> tf.Tensor:
        at = tf.gather(tf.gather(self.path.at, step, axis=1), live.rows)
        features = tf.gather(state.query, live.flat)
        tokens = self._by_text(state.tokens)
        return self._generator.logits(self._context.surroundings, features, tokens, live.flat, at)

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
        outputs, own = self._generator.transformer.read_rows(self._context.memory, rows, EarlierFills(past, path.at))

        is_step = (tf.range(path.steps) == step)[:, None]
        caches = tf.nest.map_structure(lambda new, old: tf.where(is_step, new[:, :, :, :1], old), own, past)
        here = tf.range(dimension(self._targets, 1)) == at[:, None, :1]
        texts = tf.where(here & live[..., :1], tokens[..., None], self._by_text(state.tokens))
        written = _Written(outputs[:, :, 1], texts, caches)
        return tf.nest.map_structure(lambda new, old: tf.reshape(new, dimensions(old)), written, state)


class MaskedLmDiscriminator(Discriminator):
    """A head on the fills' outputs. The queries' outputs, which have not seen the fills, go to the critic."""

    def __init__(self, transformer: Transformer) -> None:
        super().__init__(transformer.compute)
        self.embedding = transformer.embedding
        self.transformer = transformer
        self.head = Score(self.compute, transformer.sizes.width)
        self.built = True

    def call(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> DiscriminatorOutput:
        path = Path.only(blanks_up_to(batch.given, where), self.compute)
        asked = path.cut(where, axis=2) & path.inside[:, None]  # [B, K, S]
        each = tf.range(path.steps)
        steps = tf.concat([each, each], 0)
        rows = Rows(
            steps=steps,
            is_fill=tf.concat([each >= 0, each < 0], 0),
            at=tf.gather(path.at, steps, axis=1),
            tokens=tf.gather(path.cut(tokens, axis=2), steps, axis=2),
            live=tf.concat([each < count_through_last(asked)[..., None], asked], axis=2),
            outputs=tf.concat([asked, asked], axis=2),
        )
        outputs, _ = self.transformer.read_rows(self.transformer.read_context(batch), rows)

        judged = Positions(where, self.compute)
        step = tf.gather_nd(path.step_of, tf.stack([judged.rows, judged.columns], axis=1))
        fill_rows = judged.flat // dimension(where, 2) * 2 * path.steps + step
        flat = tf.reshape(outputs, [-1, outputs.shape[3]])
        mask = dropout.mask(dimension(where, 0), outputs.shape[3])
        after = dropped(self.compute.take(flat, fill_rows), mask, judged.rows)
        return DiscriminatorOutput(
            tokens, where, judged.put(self.head(after)), self.compute.take(flat, fill_rows + path.steps)
        )
