"""The one path from hidden words to log-probabilities.

A *cloze* is a text in which some tokens are hidden, but known. `ClozeReader` cuts clozes into the windows that the
search would use, and reads them with the generator. It is graph code, so an export can hold it, and `Scorer` calls it
from Python. Candidates, word probabilities, `looks_real`, variants, calibration and word accuracy all come this way.

Shapes: R clozes of L slots, M windows of T positions, K fills of each window, N hidden tokens, V tokens.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding import windows
from maskgan_tf.decoding.search import LOGITS_AT_ONCE
from maskgan_tf.inference import work
from maskgan_tf.inference.tensors import IDS, MASKS, ROWS, TEXTS, GraphFunction, to_tensor, to_text
from maskgan_tf.models.interface import Discriminator, Generator
from maskgan_tf.text.blanks import EMPTY, Slots
from maskgan_tf.text.strings import select, stable_order
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 1 << 11
_SLOTS_AT_ONCE = 1 << 20


class Clozes(NamedTuple):
    """R clozes, as arrays or tensors."""

    tokens: tf.Tensor  # int32 [R, L], with at least one EMPTY at the end of each row
    is_hidden: tf.Tensor  # bool [R, L]
    labels: tf.Tensor  # int32 [R]

    @classmethod
    def of(
        cls, tokens: Sequence[Sequence[int]], is_hidden: Sequence[Sequence[bool]], labels: Sequence[int]
    ) -> "Clozes":
        """From rows of unequal length."""
        lengths = np.array([len(row) for row in tokens], int)
        exists = np.arange(lengths.max(initial=0) + 1) < lengths[:, None]
        padded = cls(np.full(exists.shape, EMPTY, np.int32), np.zeros(exists.shape, bool), np.array(labels, np.int32))
        padded.tokens[exists] = [token for row in tokens for token in row]
        padded.is_hidden[exists] = [flag for row in is_hidden for flag in row]
        return padded


CLOZES_SPEC = Clozes(ROWS, MASKS, IDS)


class Spans(NamedTuple):
    """R stretches of ids to hide, in texts that lie end to end. Each field is int32 [R], and a stop is exclusive."""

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


class _Fills(NamedTuple):
    """Some distinct fills, laid out so that those of one window share one encoding of it."""

    batch: Batch  # M windows
    counted: tf.Tensor  # bool [M, T]
    tokens: tf.Tensor  # int32 [M, K, T]
    where: tf.Tensor  # bool [M, K, T], False for given text and where a window has fewer than K fills
    places: tf.Tensor  # int32 [fills, 2], each fill's window and its number in that window


class ClozeReader:
    """Reads clozes with a generator, in windows of `window` tokens. All of this is graph code."""

    def __init__(self, generator: Generator, vocabulary: Vocabulary, window: int) -> None:
        self.generator = generator
        self.vocabulary = vocabulary
        self.window = window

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
        plan = windows.plan_round(texts.slots, done, self.window, with_ranges=False)
        cut, _ = windows.cut(texts, plan, tf.range(tf.size(done)), texts.slots.tokens)
        return cut.batch, cut.counted, plan.stop

    def log_probs(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        """[N, V] at `where` [M, K, T], where each hidden token follows the earlier `tokens` [M, K, T] of its fill."""
        return tf.nn.log_softmax(self.generator(self.generator.encode(batch), tokens, where))

    def scores(self, clozes: Clozes) -> tf.Tensor:
        """[R]: the log-probability of each cloze's hidden tokens."""
        return self._sum_over_windows(clozes, self._hidden_tokens, reads_last_token=False)

    def text_scores(self, clozes: Clozes) -> tf.Tensor:
        """[R]: the score of each whole text, on which fills of different lengths compete."""

        def whole_text(fills: _Fills, places: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
            return tf.gather_nd(self.generator.text_score(fills.batch, fills.tokens, fills.counted), places)

        return self._sum_over_windows(clozes, whole_text, reads_last_token=True)

    def discriminator_scores(self, discriminator: Discriminator, clozes: Clozes) -> tf.Tensor:
        """[R]: the sum of the discriminator's logits that the hidden tokens are real."""

        def logits(fills: _Fills, places: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
            judged = discriminator(fills.batch, fills.tokens, fills.where).logits
            return tf.gather_nd(tf.reduce_sum(judged, axis=2), places)

        return self._sum_over_windows(clozes, logits, reads_last_token=True)

    def _hidden_tokens(self, fills: _Fills, places: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        log_probs = self.log_probs(fills.batch, fills.tokens, fills.where)  # [N, V]
        numbered = tf.cumsum(tf.cast(tf.reshape(fills.where, [-1]), tf.int32), exclusive=True)
        row = tf.gather_nd(tf.reshape(numbered, tf.shape(fills.where)), places)  # Of `log_probs`, for each position.
        is_hidden = tf.gather_nd(fills.where, places)
        index = tf.where(is_hidden[..., None], tf.stack([row, targets], axis=2), 0)
        return tf.reduce_sum(tf.where(is_hidden, tf.gather_nd(log_probs, index), 0.0), axis=1)

    def _sum_over_windows(self, clozes: Clozes, score: Callable, reads_last_token: bool) -> tf.Tensor:
        """[R]: the sum of `score` over the windows of each cloze.

        Args:
            score: takes `_Fills`, and for n clozes the place of each one's fill in them [n, 2] and its own tokens
                [n, T]. It returns [n].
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
        chunk_size = tf.maximum(tf.minimum(LOGITS_AT_ONCE // logits_each, _TOKENS_AT_ONCE // tf.shape(tokens)[1]), 1)

        def add_chunk(start: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            fills = _share_windows(batch, counted, tokens, window, first_cloze[start : start + chunk_size])
            in_chunk = (fill >= start) & (fill < start + chunk_size)
            members = select(active, in_chunk)
            places = tf.gather(fills.places, select(fill, in_chunk) - start)
            found = score(fills, places, tf.gather(batch.targets, members))
            return start + chunk_size, tf.tensor_scatter_nd_update(scores, members[:, None], found)

        start = (tf.constant(0), tf.zeros(tf.shape(window)))
        shapes = (tf.TensorShape([]), tf.TensorShape([None]))
        return tf.while_loop(lambda at, _: at < count, add_chunk, start, shapes, parallel_iterations=1)[1]


def _number_distinct(rows: tf.Tensor) -> tf.Tensor:
    """int32 [R]: equal rows get equal numbers, in the order in which they first appear."""
    return tf.unique(tf.bitcast(tf.fingerprint(rows), tf.int64)).idx


def _share_windows(batch: Batch, counted: tf.Tensor, tokens: tf.Tensor, window: tf.Tensor, clozes: tf.Tensor) -> _Fills:
    """The fills of these `clozes`, which are in the order of their `window` [R]."""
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
    return _Fills(batch_of_windows, counted, spread(tokens), spread(batch.missing) > 0, places)


class EncodedText(NamedTuple):
    """The tokens of one text, as lists with the fields of `Encoded`."""

    ids: list[int]
    known: list[bool]
    words: list[str]
    starts_word: list[bool]
    starts: list[int]
    ends: list[int]


class Scorer:
    """A `ClozeReader` for Python. It takes and returns NumPy arrays, and charges for its work."""

    def __init__(self, reader: ClozeReader, tokenizer: Tokenizer, eager_calls: int = 0) -> None:
        self.reader = reader
        self.tokenizer = tokenizer
        self._eager_calls = eager_calls
        self._encode = GraphFunction(tokenizer.encode, [TEXTS], eager_calls)
        self._scores = GraphFunction(reader.scores, [CLOZES_SPEC], eager_calls)
        self._text_scores = GraphFunction(reader.text_scores, [CLOZES_SPEC], eager_calls)
        self._next_distributions = GraphFunction(self._read_on, [CLOZES_SPEC, IDS], eager_calls)

    def encode(self, texts: Sequence[str]) -> list[EncodedText]:
        encoded = self._encode(to_tensor(texts))
        splits = np.searchsorted(encoded.row, np.arange(len(texts) + 1)).tolist()
        whole = EncodedText(*(getattr(encoded, name).tolist() for name in EncodedText._fields))
        whole = whole._replace(words=list(map(to_text, encoded.words)))
        return [EncodedText._make(field[part] for field in whole) for part in map(slice, splits, splits[1:])]

    def hide(self, ids: np.ndarray, spans: Spans) -> Clozes:
        """A cloze for each of the spans of `ids`."""
        ids, *fields = (tf.constant(np.asarray(part), tf.int32) for part in (ids, *spans))
        return Clozes(*(part.numpy() for part in hide(ids, Spans(*fields), self.reader.window)))

    def scores(self, clozes: Clozes, whole_text: bool = False) -> np.ndarray:
        """[R]: the log-probability of each cloze's hidden tokens, or else the score of its `whole_text`."""
        return self._in_parts(self._text_scores if whole_text else self._scores, clozes)

    def discriminator_scorer(self, discriminator: Discriminator) -> Callable[[Clozes], np.ndarray]:
        """A function like `scores` that gives the discriminator's logits."""
        function = functools.partial(self.reader.discriminator_scores, discriminator)
        return functools.partial(self._in_parts, GraphFunction(function, [CLOZES_SPEC], self._eager_calls))

    def distributions(self, clozes: Clozes) -> np.ndarray:
        """[blanks, V]: the log-probability of every token in each blank, in reading order.

        A run of hidden tokens is one blank, so that a word is hidden in the same way whatever its pieces. The result is
        large, so give a few hundred blanks at a time.
        """
        continues_blank = clozes.is_hidden & np.pad(clozes.is_hidden[:, :-1], [(0, 0), (1, 0)])
        tokens = np.where(continues_blank, EMPTY, clozes.tokens)
        clozes = Clozes(tokens, clozes.is_hidden & ~continues_blank, clozes.labels)
        self._charge(clozes)
        row, slot = np.nonzero(clozes.is_hidden)
        found = np.zeros([len(row), self.reader.generator.vocab_size], np.float32)
        done = np.zeros(len(tokens), np.int32)
        rows_at_once = max(_TOKENS_AT_ONCE // min(tokens.shape[1], self.reader.window), 1)
        while np.any(is_waiting := slot >= done[row]):
            rows = np.unique(row[is_waiting])[:rows_at_once]
            log_probs, done[rows] = self._next_distributions(Clozes(*(part[rows] for part in clozes)), done[rows])
            found[is_waiting & (slot < done[row])] = log_probs
        return found

    def _read_on(self, clozes: Clozes, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        batch, _, done = self.reader.next_windows(clozes, done)
        return self.reader.log_probs(batch, batch.targets[:, None], batch.missing[:, None]), done

    def _in_parts(self, function: GraphFunction, clozes: Clozes) -> np.ndarray:
        self._charge(clozes)
        count, size = clozes.tokens.shape
        step = max(_SLOTS_AT_ONCE // size, 1)
        parts = [Clozes(*(field[first : first + step] for field in clozes)) for first in range(0, count, step)]
        return np.concatenate([np.zeros(0), *map(function, parts)])

    def _charge(self, clozes: Clozes) -> None:
        lengths = np.sum(clozes.tokens != EMPTY, axis=1)
        hidden = np.sum(clozes.is_hidden, axis=1)
        window = self.reader.window
        readings = np.where(lengths <= window, 1, np.minimum(hidden, 4 * lengths // window))
        units = np.sum(readings * np.minimum(lengths, window) + hidden * work.GUESS)
        work.charge(int(units), f"weigh {work.counted(int(hidden.sum()), 'word')}")
