"""Filling the blanks of single windows: beam search, of which greedy is width 1, or sampling.

Shapes: M windows, W fills of each, T positions, S steps of the decoder's path, N live fills, V tokens,
A alternatives.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.decoding import sampling
from maskgan_tf.decoding.constraints import Constraints
from maskgan_tf.decoding.patterns import START
from maskgan_tf.decoding.rollout import state_shapes
from maskgan_tf.decoding.sampling import NEVER, Draws
from maskgan_tf.decoding.windows import SearchWindows
from maskgan_tf.models.interface import Generator, State
from maskgan_tf.models.positions import Positions, for_each_fill

_LEAST_PROBABILITY = 1e-30  # Keeps a token that is allowed from becoming impossible by rounding.


class Alternatives(NamedTuple):
    """The likeliest tokens at each place, on average over the fills before it. Both are [..., A]."""

    tokens: tf.Tensor
    probabilities: tf.Tensor

    @classmethod
    def zeros(cls, shape: list) -> "Alternatives":
        return cls(tf.zeros(shape, tf.int32), tf.zeros(shape))


class WindowFills(NamedTuple):
    tokens: tf.Tensor  # int32 [M, W, T]
    scores: tf.Tensor  # [M, W], log-probabilities; NEVER where there is no such fill
    log_total: tf.Tensor  # [M], the log-probability of all that fits the blanks, unknown words included
    alternatives: Alternatives  # [M, T, A]


class _Beam(NamedTuple):
    state: State
    matched: tf.Tensor  # int64 [M, W], the state of the pattern's automaton
    fills: WindowFills  # With S in place of T.


class _Extensions(NamedTuple):
    """The tokens that may follow each fill so far."""

    tokens: tf.Tensor  # int32 [M, W, branches], best first
    probabilities: tf.Tensor  # [M, W, branches]
    total: tf.Tensor  # [M, W], the probability of all that fits
    drawn: tf.Tensor | None  # int32 [M, W], when sampling
    drawn_probability: tf.Tensor | None


def loose_shapes(nest: State) -> State:
    """Shape invariants for a loop, which fix only the ranks."""
    return tf.nest.map_structure(lambda x: tf.TensorShape([None] * len(x.shape)), nest)


class BeamSearch:
    """One pass over M windows. Each is encoded once, for all of its fills."""

    def __init__(
        self,
        generator: Generator,
        windows: SearchWindows,
        constraints: Constraints,
        is_wanted: tf.Tensor,
        alternatives: tf.Tensor,
        draws: Draws | None,
    ) -> None:
        """`is_wanted` is bool [M, W], True for as many fills as each window may have. `alternatives` is A."""
        batch = windows.batch
        self._generator = generator
        self._batch = batch
        self._constraints = constraints
        self._is_wanted = is_wanted
        self._alternatives = alternatives
        self._draws = draws
        self._count, self._width = tf.unstack(tf.shape(is_wanted), 2)
        branches = tf.maximum(1 if draws else self._width, alternatives)
        self._branches = tf.minimum(branches, generator.vocab_size)

        self._decoder = generator.decoder(generator.encode(batch), batch, batch.missing, self._width)
        path = self._decoder.path
        self._is_blank = path.cut(batch.missing) & path.inside  # [M, S]
        details = [windows.rule, windows.pattern, tf.cast(windows.opens_blank, tf.int32), windows.tokens_left]
        self._details = path.cut(tf.stack(details, axis=2))  # [M, S, 4]

    def run(self) -> WindowFills:
        """The fills of each window: best first, or in the order of their draws."""
        path = self._decoder.path
        steps = tf.range(path.steps)
        has_blank = tf.reduce_any(self._is_blank, axis=0)

        def fill_one_step(step: tf.Tensor, beam: _Beam) -> tuple[tf.Tensor, _Beam]:
            beam = self._extend(step, beam)
            next_step = tf.reduce_min(tf.where(has_blank & (steps > step), steps, path.steps))
            if self._constraints.stops:
                goes_on = tf.reduce_any((beam.fills.scores > NEVER) & ~self._has_stopped(beam.fills, step + 1))
                next_step = tf.where(goes_on, next_step, path.steps)
            stop = tf.where(next_step < path.steps, next_step, step)
            return next_step, beam._replace(state=self._read_on(beam, step, stop))

        start = self._start()
        shapes = (tf.TensorShape([]), loose_shapes(start)._replace(state=state_shapes(start.state, self._generator)))
        _, beam = tf.while_loop(
            lambda step, _: step < path.steps, fill_one_step, (0, start), shapes, parallel_iterations=1
        )
        fills = beam.fills
        return fills._replace(
            tokens=tf.where(self._batch.missing[:, None], path.spread(fills.tokens), self._batch.targets[:, None]),
            alternatives=Alternatives(*(tf.gather(part, path.step_of, batch_dims=1) for part in fills.alternatives)),
        )

    def _start(self) -> _Beam:
        path = self._decoder.path
        is_live = self._is_wanted if self._draws else self._is_wanted & (tf.range(self._width) == 0)
        fills = WindowFills(
            tokens=for_each_fill(path.cut(self._batch.targets), self._width),
            scores=tf.where(is_live, 0.0, NEVER),
            log_total=tf.zeros([self._count]),
            alternatives=Alternatives.zeros([self._count, path.steps, self._alternatives]),
        )
        return _Beam(self._decoder.start(), tf.fill([self._count, self._width], tf.constant(START, tf.int64)), fills)

    def _has_stopped(self, fills: WindowFills, step: tf.Tensor) -> tf.Tensor:
        """bool [M, W]: the fills that have written one of the `stops` before this step."""
        assert self._constraints.stops
        is_written = self._is_blank & (tf.range(self._decoder.path.steps) < step)
        tokens = tf.where(is_written[:, None], fills.tokens, 0)
        return tf.reduce_any(is_written[:, None] & tf.gather(self._constraints.stops.tokens, tokens), axis=2)

    def _read_on(self, beam: _Beam, start: tf.Tensor, stop: tf.Tensor) -> State:
        """The decoder's state after the steps from `start` to before `stop`."""

        def read(step: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            return step + 1, self._decoder.advance(state, step, tf.gather(beam.fills.tokens, step, axis=2))

        shapes = (tf.TensorShape([]), state_shapes(beam.state, self._generator))
        return tf.while_loop(lambda step, _: step < stop, read, (start, beam.state), shapes, parallel_iterations=1)[1]

    def _extend(self, step: tf.Tensor, beam: _Beam) -> _Beam:
        """Adds a token to the fills of each window that has a blank at this step."""
        fills = beam.fills
        is_blank = tf.gather(self._is_blank, step, axis=1)[:, None]  # [M, 1]
        stops = self._constraints.stops
        is_live = is_blank & (fills.scores > NEVER)
        live = Positions(is_live & ~self._has_stopped(fills, step) if stops else is_live, self._generator.compute)
        rule, pattern, opens_blank, tokens_left = tf.unstack(tf.gather(self._details, step, axis=1), 4, axis=1)
        automata = self._constraints.automata

        fits = tf.gather(self._constraints.fits, tf.gather(rule, live.rows))  # [N, V]
        matched = beam.matched
        if automata:
            matched = tf.where(
                (opens_blank[:, None] > 0) | (pattern[:, None] == 0), tf.ones_like(matched) * START, matched
            )
            where_in_word = tf.gather(pattern, live.rows), tf.gather(tokens_left, live.rows), live.take(matched)
            fits = tf.where(automata.permits(*where_in_word), fits, 0.0)
        allowed = self._constraints.allowed
        if self._constraints.allowed_first is not None:
            allowed = tf.gather(tf.stack([allowed, self._constraints.allowed_first]), tf.gather(opens_blank, live.rows))
        extensions = self._extensions(step, beam.state, live, fits, allowed, tf.gather(pattern, live.rows))

        shares = tf.where(live.mask, tf.nn.softmax(fills.scores), 0.0)  # Of the beam's probability.
        total = tf.reduce_sum(shares * extensions.total, axis=1)
        total = tf.where(total > 0, total, 1.0)
        listed = self._likeliest(extensions, shares / total[:, None])

        state = beam.state
        tokens = fills.tokens
        if extensions.drawn is not None:
            token = extensions.drawn
            scores = fills.scores + tf.math.log(extensions.drawn_probability)
            if stops:
                token = tf.where(live.mask, token, stops.padding)
                scores = tf.where(live.mask, scores, fills.scores)
        else:
            parents, token, scores = self._best(extensions, fills.scores)
            parents = tf.where(is_blank, parents, tf.range(self._width))
            rows = parents + tf.range(self._count)[:, None] * self._width
            state = tf.nest.map_structure(lambda x: tf.gather(x, tf.reshape(rows, [-1])), state)
            tokens = tf.gather(tokens, parents, batch_dims=1)
            if automata:
                matched = tf.gather(matched, parents, batch_dims=1)
        if automata:
            matched = automata.read(pattern, matched, token)

        here = is_blank & (tf.range(self._decoder.path.steps) == step)  # [M, S]
        alternatives = tf.nest.map_structure(
            lambda new, old: tf.where(here[..., None], new[:, None], old), listed, fills.alternatives
        )
        fills = WindowFills(
            tokens=tf.where(here[:, None], token[..., None], tokens),
            scores=tf.where(is_blank, scores, fills.scores),
            log_total=fills.log_total + tf.math.log(total),
            alternatives=alternatives,
        )
        return _Beam(state, matched, fills)

    def _extensions(
        self, step: tf.Tensor, state: State, live: Positions, fits: tf.Tensor, allowed: tf.Tensor, pattern: tf.Tensor
    ) -> _Extensions:
        """`fits` is [N, V], `allowed` that or [V], and `pattern` [N]."""
        constraints = self._constraints
        logits = self._decoder.logits(state, step, live)
        probabilities = tf.nn.softmax(logits)
        unknown = tf.gather(probabilities, constraints.unknown_id, axis=1) + tf.gather(
            constraints.unknown_floor, pattern
        )
        fitting = tf.maximum(probabilities, _LEAST_PROBABILITY) * fits
        total = tf.reduce_sum(fitting, axis=1) + unknown * tf.gather(constraints.unknown_share, pattern)
        permitted = fitting * allowed
        best, tokens = tf.math.top_k(permitted, self._branches)
        extensions = _Extensions(live.put(tokens), live.put(best), live.put(total), None, None)
        if not self._draws:
            return extensions
        position = tf.gather(self._decoder.path.at, [step], axis=1)
        keys = live.take(sampling.fork(self._draws.keys, position))
        logits = tf.ensure_shape(tf.where(permitted > 0, logits, NEVER), [None, self._generator.vocab_size])
        drawn = sampling.draw(logits, self._draws.sampler, keys)
        probability = tf.gather(permitted, drawn, batch_dims=1)
        return extensions._replace(drawn=live.put(drawn), drawn_probability=live.put(probability))

    def _best(self, extensions: _Extensions, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The W best extensions in each window: which fill each extends, its token and its score, all [M, W]."""
        totals = scores[..., None] + tf.math.log(extensions.probabilities)
        best, choice = tf.math.top_k(tf.reshape(totals, [self._count, -1]), self._width)
        token = tf.gather(tf.reshape(extensions.tokens, [self._count, -1]), choice, batch_dims=1)
        return choice // self._branches, token, tf.where(self._is_wanted, best, NEVER)

    def _likeliest(self, extensions: _Extensions, weights: tf.Tensor) -> Alternatives:
        """[M, A]: the best extensions of the best fills, weighted by `weights` [M, W], with equal tokens merged."""
        most = self._alternatives

        def listed(x: tf.Tensor) -> tf.Tensor:
            """The A by A best, in a row that is long enough however small the vocabulary."""
            return tf.pad(tf.reshape(x[:, :most, :most], [self._count, -1]), [[0, 0], [0, most]])

        tokens = listed(extensions.tokens)
        probabilities = listed(extensions.probabilities * weights[..., None])
        same = tf.cast(tf.expand_dims(tokens, 2) == tf.expand_dims(tokens, 1), tf.float32)
        merged = tf.reduce_sum(same * tf.expand_dims(probabilities, 1), axis=2)
        is_first = tf.reduce_sum(tf.linalg.band_part(same, -1, 0), axis=2) == 1
        best, choice = tf.math.top_k(tf.where(is_first, merged, 0.0), most)
        return Alternatives(tf.gather(tokens, choice, batch_dims=1), best)
