"""The one path from hidden words to log-probabilities.

A *cloze* is a text in which some tokens are hidden, but known. `ClozeReader` cuts clozes into the windows that the
search would use, and reads them with the generator. It is graph code, so an export can hold it. Candidates, word
probabilities, `looks_real`, corrections, variants, calibration and word accuracy all come this way.

Shapes: R clozes of L slots, M windows of T positions, K fills of each window, N hidden tokens, V tokens.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding import windows
from maskgan_tf.decoding.search import LOGITS_AT_ONCE
from maskgan_tf.inference.graph.tensors import IDS, MASKS, ROWS
from maskgan_tf.models.interface import Discriminator, Generator
from maskgan_tf.models.positions import Positions
from maskgan_tf.text.blanks import EMPTY, Slots
from maskgan_tf.text.strings import select, stable_order
from maskgan_tf.text.vocabulary import Vocabulary

TOKENS_AT_ONCE = 1 << 11


class Clozes(NamedTuple):
    """R clozes, as arrays or tensors."""

    tokens: tf.Tensor  # int32 [R, L], with at least one EMPTY at the end of each row
    is_hidden: tf.Tensor  # bool [R, L]
    labels: tf.Tensor  # int32 [R]


CLOZES_SPEC = Clozes(ROWS, MASKS, IDS)


class Spans(NamedTuple):
    """R spans of ids to hide, in texts that lie end to end. Each field is int32 [R], and a stop is exclusive."""

    starts: tf.Tensor
    stops: tf.Tensor
    text_starts: tf.Tensor
    text_stops: tf.Tensor
    labels: tf.Tensor


def hide(ids: tf.Tensor, spans: Spans, window: int) -> Clozes:
    """A cloze for each span of int32 `ids`, with as much of its text as any window could show."""
    reach = window + 1
    first = tf.maximum(spans.starts - reach, spans.text_starts)
    stop = tf.minimum(spans.stops + reach, spans.text_stops)
    at = first[:, None] + tf.range(tf.maximum(tf.reduce_max(stop - first), 0) + 1)  # [R, L]
    exists = at < stop[:, None]
    tokens = tf.where(exists, tf.gather(ids, tf.where(exists, at, 0)), EMPTY)
    return Clozes(tokens, (at >= spans.starts[:, None]) & (at < spans.stops[:, None]), spans.labels)


class _Completions(NamedTuple):
    """Some distinct fills, laid out so that those of one window share one encoding of it."""

    batch: Batch  # M windows
    counted: tf.Tensor  # bool [M, T]
    tokens: tf.Tensor  # int32 [M, K, T]
    where: tf.Tensor  # bool [M, K, T], False for given text and where a window has fewer than K fills


class _Chunk(NamedTuple):
    """The n clozes that are scored in one pass."""

    fills: _Completions
    members: tf.Tensor  # int32 [n], their numbers
    places: tf.Tensor  # int32 [n, 2], each one's window, and its fill among those of that window
    targets: tf.Tensor  # int32 [n, T], each one's own tokens


class ClozeReader:
    """Reads clozes with a generator, in windows of `window` tokens. All of this is graph code."""

    def __init__(
        self, generator: Generator, vocabulary: Vocabulary, window: int, window_if_longer: int | None = None
    ) -> None:
        """A text that does not fit in one window is read in windows of `window_if_longer`, if that is given."""
        self.generator = generator
        self.vocabulary = vocabulary
        self.window = window
        self._window_if_longer = min(window_if_longer or window, window)

    def next_windows(self, clozes: Clozes, done: tf.Tensor) -> tuple[Batch, tf.Tensor, tf.Tensor]:
        """Each cloze's window around the next hidden tokens after the slots that are `done` [R].

        Returns:
            The windows; the positions in them that count towards a score of the whole text, bool [R, T]; and the slots
            that are then done, int32 [R].
        """
        # The ids that spell a hidden word vanish, so that a blank does not show the word's length.
        vanishes = clozes.is_hidden & self.vocabulary.is_spelling(clozes.tokens)
        slots = Slots.of_tokens(tf.where(vanishes, EMPTY, clozes.tokens), clozes.is_hidden & ~vanishes)
        texts = windows.frame(self.vocabulary, slots, clozes.labels)
        lengths = tf.math.count_nonzero(texts.slots.tokens != EMPTY, axis=1, keepdims=True, dtype=tf.int32)
        window = tf.where(lengths > self.window, self._window_if_longer, self.window)  # [R, 1]
        plan = windows.plan_round(texts.slots, done, window, with_ranges=False)
        cut, _ = windows.cut(texts, plan, tf.range(tf.size(done)), texts.slots.tokens)
        return cut.batch, cut.counted, plan.stop

    def log_probs(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        """[N, V] at `where` [M, K, T], where each hidden token follows the earlier `tokens` [M, K, T] of its fill."""
        return tf.nn.log_softmax(self.generator(self.generator.encode(batch), tokens, where))

    def next_distributions(self, clozes: Clozes, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[N, V] for the next hidden tokens after the slots that are `done` [R], and the slots that are then done."""
        batch, _, done = self.next_windows(clozes, done)
        return self.log_probs(batch, batch.targets[:, None], batch.missing[:, None]), done

    def piece_distributions(self, clozes: Clozes) -> tf.Tensor:
        """[R, pieces]: a pretrained model's log-probability of each of its pieces in each cloze's first blank."""
        batch, _, _ = self.next_windows(clozes, tf.zeros_like(clozes.labels))
        return self.generator.piece_log_probs(batch)

    def token_scores(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
        """[N, 1 + W]: `log_probs` of the token that stands in each place, and then of the `asked` [W] ones."""
        log_probs = self.log_probs(batch, tokens, where)
        own = Positions(where, self.generator.compute).take(tokens)
        return tf.concat([tf.gather(log_probs, own[:, None], batch_dims=1), tf.gather(log_probs, asked, axis=1)], 1)

    def scores(self, clozes: Clozes, only: int | None = None) -> tf.Tensor:
        """[R]: the log-probability of each cloze's hidden tokens, or `only` of those with one id."""

        def hidden_tokens(chunk: _Chunk) -> tf.Tensor:
            fills = chunk.fills
            log_probs = self.log_probs(fills.batch, fills.tokens, fills.where)  # [N, V]
            numbered = tf.cumsum(tf.cast(tf.reshape(fills.where, [-1]), tf.int32), exclusive=True)
            row = tf.gather_nd(tf.reshape(numbered, tf.shape(fills.where)), chunk.places)  # [n, T], of `log_probs`
            counts = tf.gather_nd(fills.where, chunk.places)
            if only is not None:
                counts &= chunk.targets == only
            index = tf.where(counts[..., None], tf.stack([row, chunk.targets], axis=2), 0)
            return tf.reduce_sum(tf.where(counts, tf.gather_nd(log_probs, index), 0.0), axis=1)

        return self._sum_over_windows(clozes, hidden_tokens, reads_last_token=False)

    def text_scores(self, clozes: Clozes) -> tf.Tensor:
        """[R]: the score of each whole text, on which fills of different lengths compete."""

        def whole_text(chunk: _Chunk) -> tf.Tensor:
            fills = chunk.fills
            return tf.gather_nd(self.generator.text_score(fills.batch, fills.tokens, fills.counted), chunk.places)

        return self._sum_over_windows(clozes, whole_text, reads_last_token=True)

    def discriminator_scores(self, discriminator: Discriminator, clozes: Clozes) -> tf.Tensor:
        """[R]: the sum of the discriminator's logits that the hidden tokens are real."""

        def logits(chunk: _Chunk) -> tf.Tensor:
            judged = discriminator(chunk.fills.batch, chunk.fills.tokens, chunk.fills.where).logits
            return tf.gather_nd(tf.reduce_sum(judged, axis=2), chunk.places)

        return self._sum_over_windows(clozes, logits, reads_last_token=True)

    def piece_scores(self, clozes: Clozes, pieces: tf.Tensor) -> tf.Tensor:
        """[R]: a pretrained model's log-probability of one of its `pieces` [R] in each cloze's first blank."""

        def first_blank(chunk: _Chunk) -> tf.Tensor:
            index = tf.stack([chunk.places[:, 0], tf.gather(pieces, chunk.members)], axis=1)
            return tf.gather_nd(self.generator.piece_log_probs(chunk.fills.batch), index)

        batch, counted, _ = self.next_windows(clozes, tf.zeros_like(pieces))
        return self._score_windows(batch, counted, first_blank, reads_last_token=False)

    def _sum_over_windows(self, clozes: Clozes, score: Callable, reads_last_token: bool) -> tf.Tensor:
        """[R]: the sum of `score` over the windows of each cloze.

        Args:
            score: from a `_Chunk` to [n].
            reads_last_token: False if clozes that differ only in their last hidden token may share one fill. Then a
                thousand candidates for a blank cost little more than one.
        """
        at = tf.range(tf.shape(clozes.tokens)[1])

        def add_round(done: tf.Tensor, totals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch, counted, done = self.next_windows(clozes, done)
            return done, totals + self._score_windows(batch, counted, score, reads_last_token)

        start = (tf.zeros_like(clozes.labels), tf.zeros(tf.shape(clozes.labels)))
        return tf.while_loop(
            lambda done, _: tf.reduce_any(clozes.is_hidden & (at >= done[:, None])),
            add_round,
            start,
            (tf.TensorShape([None]), tf.TensorShape([None])),
            parallel_iterations=1,
        )[1]

    def _score_windows(self, batch: Batch, counted: tf.Tensor, score: Callable, reads_last_token: bool) -> tf.Tensor:
        """[R], for one window of each cloze. A window with nothing hidden scores 0."""
        hidden = tf.cast(batch.missing, tf.int32)
        is_read = batch.missing & (reads_last_token | (tf.cumsum(hidden, axis=1, reverse=True) > 1))
        tokens = tf.where(batch.given | is_read, batch.targets, 0)
        shown = [batch.inputs[:, :1], batch.labels[:, None], tf.where(batch.given, tokens, EMPTY), hidden]
        window = _number_distinct(tf.concat([*shown, tf.cast(counted, tf.int32)], axis=1))

        # Number the distinct fills so that those of one window are consecutive.
        active = select(tf.range(tf.size(window)), tf.reduce_any(batch.missing, axis=1))
        active = tf.gather(active, stable_order(tf.gather(window, active)))
        fill = _number_distinct(tf.gather(tf.concat([window[:, None], tokens], axis=1), active))
        count = tf.maximum(tf.reduce_max(fill) + 1, 0)
        first_cloze = tf.gather(active, tf.math.unsorted_segment_min(tf.range(tf.size(fill)), fill, count))

        logits_each = tf.reduce_max(tf.reduce_sum(tf.cast(counted, tf.int32) if reads_last_token else hidden, axis=1))
        logits_each = tf.maximum(logits_each, 1) * self.generator.vocab_size
        chunk_size = tf.maximum(tf.minimum(LOGITS_AT_ONCE // logits_each, TOKENS_AT_ONCE // tf.shape(tokens)[1]), 1)

        def add_chunk(start: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            fills, places = _share_windows(batch, counted, tokens, window, first_cloze[start : start + chunk_size])
            in_chunk = (fill >= start) & (fill < start + chunk_size)
            members = select(active, in_chunk)
            places = tf.gather(places, select(fill, in_chunk) - start)
            found = score(_Chunk(fills, members, places, tf.gather(batch.targets, members)))
            return start + chunk_size, tf.tensor_scatter_nd_update(scores, members[:, None], found)

        start = (tf.constant(0), tf.zeros(tf.shape(window)))
        shapes = (tf.TensorShape([]), tf.TensorShape([None]))
        return tf.while_loop(lambda at, _: at < count, add_chunk, start, shapes, parallel_iterations=1)[1]


def _number_distinct(rows: tf.Tensor) -> tf.Tensor:
    """int32 [R]: equal rows get equal numbers, in the order in which they first appear."""
    return tf.unique(tf.bitcast(tf.fingerprint(rows), tf.int64)).idx


def _share_windows(
    batch: Batch, counted: tf.Tensor, tokens: tf.Tensor, window: tf.Tensor, clozes: tf.Tensor
) -> tuple[_Completions, tf.Tensor]:
    """The fills of these `clozes`, which are in the order of their `window` [R]; and each one's place in them."""
    shared = tf.unique(tf.gather(window, clozes)).idx
    index = tf.range(tf.size(clozes))
    first = tf.math.segment_min(index, shared)  # [M]
    places = tf.stack([shared, index - tf.gather(first, shared)], axis=1)
    shape = [tf.size(first), tf.reduce_max(places[:, 1]) + 1, tf.shape(tokens)[1]]

    def spread(values: tf.Tensor) -> tf.Tensor:
        return tf.scatter_nd(places, tf.cast(tf.gather(values, clozes), tf.int32), shape)

    batch_of_windows, counted = tf.nest.map_structure(
        lambda x: tf.gather(x, tf.gather(clozes, first)), (batch, counted)
    )
    return _Completions(batch_of_windows, counted, spread(tokens), spread(batch.missing) > 0), places
