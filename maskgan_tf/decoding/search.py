"""The search over whole texts: any length, any number of blanks, blanks of open length.

It keeps the K best *hypotheses* of each text, and extends them round by round (see `windows.py`). In a round, each
of the best hypotheses is tried with each layout. A *trial* that shows the model the same window as another shares
its work. For `a <m:1-2> b ... c ___ d` and K = 3:

    round 1   hypothesis     layout   window       fills, by score
              the bare text  0        a ? b        x -1.0    y -2.5    z -4.0
              the bare text  1        a ? ? b      x y -2.0  y x -3.0  x x -3.5     keeps x, x y and y
    round 2   x              0        c ? d        u -0.1    v -3.0    w -4.0       one window for all three
              x y            0        the same
              y              0        the same                                      keeps x u, x y u and y u

Fills of different lengths compete on the score of the whole text, so that the words after a blank count.

The search also sums the probability of all that could fit the blanks, from the hypotheses that it keeps. A fill's
share of that sum is its probability, whichever kind of score it has.

Shapes: B texts, K hypotheses, L slots, P trials, M windows, W fills of each, T positions, A alternatives.
"""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.decoding import sampling, windows
from maskgan_tf.decoding.beam import Alternatives, BeamSearch, Draws, WindowFills, loose_shapes
from maskgan_tf.decoding.rules import Rules
from maskgan_tf.decoding.sampling import NEVER, Sampler
from maskgan_tf.decoding.windows import Round, Texts, Windows
from maskgan_tf.models.interface import Generator
from maskgan_tf.models.positions import Path, for_each_fill
from maskgan_tf.text.blanks import EMPTY

LOGITS_AT_ONCE = 1 << 23  # Bounds memory: windows are filled in chunks of about this many logits.
_SPARE_FILLS = 8  # A round with one layout works out this many times K fills. With more, it has K for each.


class Request(NamedTuple):
    texts: Texts
    rules: Rules
    widths: tf.Tensor  # int32 [B], how many fills of each text; K is the largest
    choices: tf.Tensor  # int32 [B], at least how many tokens each of a text's blanks can choose from
    alternatives: tf.Tensor  # A
    whole_text: tf.Tensor | None  # bool [B], the texts to rank by their own score; None if no length is open
    sampler: Sampler | None = None
    keys: tf.Tensor | None = None  # int64 [B], the sampler's


class Hypotheses(NamedTuple):
    tokens: tf.Tensor  # int32 [B, K, L]
    scores: tf.Tensor  # [B, K], NEVER where there is no such hypothesis
    log_total: tf.Tensor  # [B], the log of the sum of exp(score) over all that fits, unknown words included
    alternatives: Alternatives  # [B, L, A]


class _Trials(NamedTuple):
    """Each is one hypothesis with one layout."""

    index: tf.Tensor  # int32 [P, 3]: the text, the hypothesis and the layout
    grid: tf.Tensor  # int32 [3], the most of each
    widths: tf.Tensor  # int32 [B], how many fills each of a text's windows may have


@dataclass(frozen=True)
class Search:
    """`length` is the window that the model was trained on; a `blind` model has no encoder."""

    generator: Generator
    length: int
    blind: bool

    def run(self, request: Request) -> Hypotheses:
        """The fills of each text: best first, or in the order of their draws."""
        slots = request.texts.slots
        count, size = tf.unstack(tf.shape(slots.tokens), 2)
        width = tf.maximum(tf.reduce_max(request.widths), 1)
        at_first = request.widths if request.sampler else tf.ones_like(request.widths)
        shape = [count, size, request.alternatives]
        bare = Hypotheses(
            tokens=for_each_fill(slots.tokens, width),
            scores=tf.where(tf.range(width) < at_first[:, None], 0.0, NEVER),
            log_total=tf.zeros([count]),
            alternatives=Alternatives(tf.zeros(shape, tf.int32), tf.zeros(shape)),
        )
        last_blank = tf.reduce_max(tf.where(slots.is_blank, tf.range(size), -1), axis=1)
        start = (tf.zeros([count], tf.int32), bare)
        _, filled = tf.while_loop(
            lambda done, _: tf.reduce_any(done <= last_blank),
            lambda done, kept: self._round(request, done, kept),
            start,
            loose_shapes(start),
            parallel_iterations=1,
        )
        return filled

    def _round(self, request: Request, done: tf.Tensor, kept: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
        """Fills the next blanks after the slots that are `done` [B]."""
        slots = request.texts.slots
        now = windows.plan(slots, done, self.length, with_ranges=request.whole_text is not None)
        trials = _choose_trials(request, now, kept.scores)
        text, hypothesis, layout = tf.unstack(trials.index, 3, axis=1)
        earlier = trials.index[:, :2]
        laid_out = windows.lay_out(slots, now, text, tf.gather_nd(kept.tokens, earlier), layout)  # [P, L]
        cut, path = windows.cut(request.texts, now, text, laid_out, self.blind)

        # After the first round, the draws of a text go their own ways even if their windows are equal.
        has_own_window = (tf.gather(done, text) > 0) if request.sampler else False
        identity = tf.stack([text, layout, tf.where(has_own_window, hypothesis, 0)], axis=1)
        window, first_trial = _share_windows(identity, cut)
        fills = self._fill(request, now, trials, first_trial, cut)

        earlier_scores = tf.gather_nd(kept.scores, earlier)  # [P]
        totals = earlier_scores[:, None] + tf.gather(fills.scores, window)  # [P, W]
        if request.sampler:
            copy = tf.where(has_own_window, 0, hypothesis)
            winner, copy, scores = _draw_layouts(request, now, trials, tf.gather(fills.log_total, window), totals, copy)
        else:
            winner, copy, scores = _best_fills(request, trials, totals, tf.shape(kept.scores)[1])

        tokens, alternatives = _write_back(now, kept, laid_out, path, fills, window, winner, copy)
        is_active = now.layouts > 0
        extended = Hypotheses(
            tokens=tf.where(is_active[:, None, None], tokens, kept.tokens),
            scores=tf.where(is_active[:, None], scores, kept.scores),
            log_total=kept.log_total + _log_total(trials, earlier_scores, tf.gather(fills.log_total, window)),
            alternatives=alternatives,
        )
        # A text with no hypothesis left ends here.
        return tf.where(tf.reduce_any(scores > NEVER, axis=1), now.stop, tf.shape(tokens)[2]), extended

    def _fill(self, request: Request, now: Round, trials: _Trials, first_trial: tf.Tensor, cut: Windows) -> WindowFills:
        """Fills the windows of the trials `first_trial` [M], a chunk at a time."""
        width = tf.reduce_max(tf.gather(trials.widths, trials.index[:, 0]))
        length = tf.shape(cut.counted)[1]
        logits_each = width * self.generator.vocab_size
        if request.whole_text is not None:
            logits_each *= tf.maximum(length // 4, 1)
        chunk = tf.maximum(LOGITS_AT_ONCE // logits_each, 1)

        def fill_chunk(start: tf.Tensor, filled: WindowFills) -> tuple[tf.Tensor, WindowFills]:
            chosen = first_trial[start : start + chunk]
            part = tf.nest.map_structure(lambda x: tf.gather(x, chosen), cut)
            text, hypothesis, layout = tf.unstack(tf.gather(trials.index, chosen), 3, axis=1)
            is_wanted = tf.range(width) < tf.gather(trials.widths, text)[:, None]
            draws = None
            if request.sampler:
                keys = _keys(request, now, text, hypothesis[:, None] + tf.range(width))
                draws = Draws(request.sampler, sampling.fork(keys, layout[:, None] + 1))
            fills = BeamSearch(self.generator, part, request.rules, is_wanted, request.alternatives, draws).run()
            if request.whole_text is not None:
                fills = self._score_whole_text(request.rules, part, tf.gather(request.whole_text, text), fills)
            return start + chunk, tf.nest.map_structure(lambda old, new: tf.concat([old, new], 0), filled, fills)

        shape = [0, length, request.alternatives]
        none = WindowFills(
            tokens=tf.zeros([0, width, length], tf.int32),
            scores=tf.zeros([0, width]),
            log_total=tf.zeros([0]),
            alternatives=Alternatives(tf.zeros(shape, tf.int32), tf.zeros(shape)),
        )
        start = (tf.constant(0), none)
        return tf.while_loop(
            lambda at, _: at < tf.size(first_trial), fill_chunk, start, loose_shapes(start), parallel_iterations=1
        )[1]

    def _score_whole_text(self, rules: Rules, part: Windows, is_wanted: tf.Tensor, fills: WindowFills) -> WindowFills:
        """Gives the windows where `is_wanted` [M] the score of their whole text, and a total to match."""

        def rescored() -> tuple[tf.Tensor, tf.Tensor]:
            missing = part.batch.missing[:, None]
            places = part.rule[:, None] * self.generator.vocab_size + tf.where(missing, fills.tokens, 0)
            fits = tf.where(missing, tf.gather(tf.reshape(rules.fits, [-1]), places), 1.0)
            scores = self.generator.text_score(part.batch, fills.tokens, part.counted & is_wanted[:, None])
            scores = tf.where(fills.scores > NEVER, scores + tf.reduce_sum(tf.math.log(fits), axis=2), NEVER)
            # The fills in hand are a known share of all that fits, and are taken to be that share on either score.
            found = _log_sum(fills.scores)
            log_total = tf.where(found > NEVER, _log_sum(scores) - found + fills.log_total, NEVER)
            return tf.where(is_wanted[:, None], scores, fills.scores), tf.where(is_wanted, log_total, fills.log_total)

        scores, log_total = tf.cond(tf.reduce_any(is_wanted), rescored, lambda: (fills.scores, fills.log_total))
        return fills._replace(scores=scores, log_total=log_total)


def _log_sum(scores: tf.Tensor) -> tf.Tensor:
    """log(sum(exp(scores))) along axis 1."""
    best = tf.maximum(tf.reduce_max(scores, axis=1), tf.float32.min)
    return tf.math.log(tf.reduce_sum(tf.exp(scores - tf.expand_dims(best, 1)), axis=1)) + best


def _choose_trials(request: Request, now: Round, scores: tf.Tensor) -> _Trials:
    """Tries each layout after the best hypotheses, so that a round's work grows with K and not with its square."""
    is_tried = scores > NEVER
    if request.sampler:
        widths = tf.where(now.start == 0, request.widths, 1)
    else:
        budget = tf.where(now.layouts > 1, request.widths, request.widths * _SPARE_FILLS)
        side = tf.cast(tf.math.ceil(tf.sqrt(tf.cast(budget, tf.float32))), tf.int32)
        # Where a blank has few tokens to choose from, it takes more hypotheses to make K fills.
        most_tried = tf.maximum(side, _divide_up(request.widths, tf.minimum(request.choices, side)))
        is_tried &= tf.range(tf.shape(scores)[1]) < most_tried[:, None]
        tried = tf.maximum(tf.reduce_sum(tf.cast(is_tried, tf.int32), axis=1), 1)
        widths = tf.minimum(tf.maximum(side, _divide_up(budget, tried)), request.widths)
    layouts = tf.range(tf.reduce_max(now.layouts))
    index = tf.cast(tf.where(is_tried[..., None] & (layouts < now.layouts[:, None, None])), tf.int32)
    hypotheses = tf.shape(scores)[1] if request.sampler else tf.reduce_max(index[:, 1]) + 1
    return _Trials(index, tf.stack([tf.shape(scores)[0], hypotheses, tf.size(layouts)]), widths)


def _divide_up(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return -(-a // b)


def _share_windows(identity: tf.Tensor, cut: Windows) -> tuple[tf.Tensor, tf.Tensor]:
    """Numbers the windows that differ in their tokens or in `identity` [P, 3].

    Returns:
        Each trial's window [P], and each window's first trial [M].
    """
    batch = cut.batch
    contents = tf.concat([identity, batch.inputs[:, :1], tf.where(batch.given, batch.targets, EMPTY)], axis=1)
    distinct, window = tf.unique(tf.bitcast(tf.fingerprint(contents), tf.int64))
    return window, tf.math.unsorted_segment_min(tf.range(tf.size(window)), window, tf.size(distinct))


def _in_grid(trials: _Trials, values: tf.Tensor, filler: float) -> tf.Tensor:
    """[P, ...] to [B, hypotheses, layouts, ...]."""
    shape = tf.concat([trials.grid, tf.shape(values)[1:]], 0)
    return tf.tensor_scatter_nd_update(tf.fill(shape, filler), trials.index, values)


def _by_text(trials: _Trials, values: tf.Tensor, filler: float) -> tf.Tensor:
    """[P, ...] to [B, all of a text's values]."""
    return tf.reshape(_in_grid(trials, values, filler), [trials.grid[0], -1])


def _best_fills(request: Request, trials: _Trials, totals: tf.Tensor, most: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The `most` best of each text's `totals` [P, W]: their trial, their fill in it and their score, each [B, K]."""
    count, width = tf.unstack(tf.shape(totals), 2)
    candidates = tf.pad(_by_text(trials, totals, NEVER), [[0, 0], [0, most]], constant_values=NEVER)
    scores, choice = tf.math.top_k(candidates, most)
    choice = tf.where(scores > NEVER, choice, 0)
    winner = tf.gather(_by_text(trials, tf.range(count), 0), choice // width, batch_dims=1)
    return winner, choice % width, tf.where(tf.range(most) < request.widths[:, None], scores, NEVER)


def _keys(request: Request, now: Round, text: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
    """int64 [M, W]: this round's keys for the draws `draw` [M, W] of the texts `text` [M]."""
    by_draw = sampling.fork(tf.gather(request.keys, text)[:, None], draw)
    return sampling.fork(by_draw, tf.gather(now.start, text)[:, None])


def _draw_layouts(
    request: Request, now: Round, trials: _Trials, log_totals: tf.Tensor, totals: tf.Tensor, copy: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    """For each draw, picks a layout in proportion to the text's probability with it, `log_totals` [P].

    Returns:
        As `_best_fills`. A trial's own fill among its `totals` [P, W] is the one numbered `copy` [P].
    """
    text, draw, layout = tf.unstack(trials.index, 3, axis=1)
    scores = tf.gather(totals, copy, batch_dims=1)
    noise = sampling.gumbel(sampling.fork(_keys(request, now, text, draw[:, None])[:, 0], -1 - layout))
    chosen = tf.argmax(_in_grid(trials, tf.where(scores > NEVER, log_totals + noise, NEVER), NEVER), axis=2)
    winner = tf.gather(_in_grid(trials, tf.range(tf.size(text)), 0), chosen, batch_dims=2)
    return winner, tf.gather(copy, winner), tf.gather(_in_grid(trials, scores, NEVER), chosen, batch_dims=2)


def _log_total(trials: _Trials, earlier_scores: tf.Tensor, log_totals: tf.Tensor) -> tf.Tensor:
    """[B]: what a round adds to `Hypotheses.log_total`: the sum over layouts, on average over the hypotheses."""
    before = _log_sum(_in_grid(trials, earlier_scores, NEVER)[:, :, 0])
    after = _log_sum(_by_text(trials, earlier_scores + log_totals, NEVER))
    return tf.where(after > NEVER, after - before, 0.0)


def _write_back(
    now: Round,
    kept: Hypotheses,
    laid_out: tf.Tensor,
    path: Path,
    fills: WindowFills,
    window: tf.Tensor,
    winner: tf.Tensor,
    copy: tf.Tensor,
) -> tuple[tf.Tensor, Alternatives]:
    """Puts the fill `copy` [B, K] of each trial `winner` [B, K] in its slots. Alternatives come from the first."""
    won = tf.gather(window, winner)
    position = tf.gather(path.step_of, winner)  # [B, K, L], of each slot in the window
    filled = tf.gather(tf.gather_nd(fills.tokens, tf.stack([won, copy], axis=2)), position, batch_dims=2)
    tokens = tf.gather(laid_out, winner)
    tokens = tf.where(now.to_fill[:, None] & (tokens != EMPTY), filled, tokens)

    places = won[:, :1] * tf.shape(fills.tokens)[2] + position[:, 0]  # [B, L], among all windows' positions
    is_new = now.to_fill[..., None]
    shape = [tf.size(fills.log_total) * tf.shape(fills.tokens)[2], tf.shape(kept.alternatives.tokens)[2]]
    alternatives = tf.nest.map_structure(
        lambda new, old: tf.where(is_new, tf.gather(tf.reshape(new, shape), places), old),
        fills.alternatives,
        kept.alternatives,
    )
    return tokens, alternatives
