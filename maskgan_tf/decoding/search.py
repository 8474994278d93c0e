"""The search over whole texts: any length, any number of blanks, blanks of open length.

It keeps the K best *hypotheses* of each text, and extends them round by round (see `windows.py`). In a round, each
of the best hypotheses is tried with each layout, and `selection.py` chooses what to keep. A *trial* that shows the
model the same window as another shares its work. For `a <m:1-2> b ... c ___ d` and K = 3:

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

import functools
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.decoding import windows
from maskgan_tf.decoding.beam import Alternatives, BeamSearch, WindowFills, loose_shapes
from maskgan_tf.decoding.constraints import Constraints
from maskgan_tf.decoding.sampling import NEVER
from maskgan_tf.decoding.selection import SearchStrategy, Trials, Winners
from maskgan_tf.decoding.windows import FramedTexts, Round, SearchWindows
from maskgan_tf.models.interface import Generator
from maskgan_tf.models.positions import Path, for_each_fill
from maskgan_tf.text.blanks import EMPTY

LOGITS_AT_ONCE = 1 << 23  # Bounds memory: windows are filled in chunks of about this many logits.
# Each chunk reads all the weights. So a large model's grows to this many tokens, if its logits stay few beside them.
_TOKENS_WORTH_A_PASS = 2_048
_WEIGHTS_A_LOGIT = 8


class Hypotheses(NamedTuple):
    tokens: tf.Tensor  # int32 [B, K, L]
    scores: tf.Tensor  # [B, K], NEVER where there is no such hypothesis
    log_total: tf.Tensor  # [B], the log of the sum of exp(score) over all that fits, unknown words included
    alternatives: Alternatives  # [B, L, A]


@dataclass(frozen=True)
class Search:
    """One search for the fills of B texts."""

    generator: Generator
    window: int  # the length that the generator was trained on
    texts: FramedTexts
    constraints: Constraints
    selection: SearchStrategy
    alternatives: tf.Tensor  # A
    whole_text: tf.Tensor | None  # bool [B], the texts to rank by their own score; None if no length is open

    def run(self) -> Hypotheses:
        """The fills of each text: best first, or in the order of their draws."""
        slots = self.texts.slots
        count, size = tf.unstack(tf.shape(slots.tokens), 2)
        width = tf.maximum(tf.reduce_max(self.selection.widths), 1)
        unfilled = Hypotheses(
            tokens=for_each_fill(slots.tokens, width),
            scores=tf.where(tf.range(width) < self.selection.first_hypotheses()[:, None], 0.0, NEVER),
            log_total=tf.zeros([count]),
            alternatives=Alternatives.zeros([count, size, self.alternatives]),
        )
        last_blank = tf.reduce_max(tf.where(slots.is_blank, tf.range(size), -1), axis=1)
        start = (tf.zeros([count], tf.int32), unfilled)
        _, filled = tf.while_loop(
            lambda done, _: tf.reduce_any(done <= last_blank),
            self._round,
            start,
            loose_shapes(start),
            parallel_iterations=1,
        )
        return filled

    def _round(self, done: tf.Tensor, kept: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
        """Fills the next blanks after the slots that are `done` [B]."""
        slots = self.texts.slots
        plan = windows.plan_round(slots, done, self.window, with_ranges=self.whole_text is not None)

        # Cut a window for each trial, and fill the distinct ones.
        trials = self.selection.trials(plan, kept.scores)
        laid_out = windows.lay_out(slots, plan, trials.text, trials.of_hypothesis(kept.tokens), trials.layout)  # [P, L]
        trial_windows, path = windows.cut(self.texts, plan, trials.text, laid_out)
        window, first_trial = _distinct_windows(trials, self.selection.window_groups(plan, trials), trial_windows)
        fills = self._fill(plan, trials, trial_windows, first_trial)

        # Add each fill's score to that of the hypothesis before it, and choose what to keep.
        earlier_scores = trials.of_hypothesis(kept.scores)  # [P]
        scores = earlier_scores[:, None] + tf.gather(fills.scores, window)  # [P, W]
        log_totals = tf.gather(fills.log_total, window)  # [P]
        winners = self.selection.winners(plan, trials, scores, log_totals)

        tokens = _winning_tokens(plan, winners, laid_out, path, fills, window)
        is_active = plan.layouts > 0
        extended = Hypotheses(
            tokens=tf.where(is_active[:, None, None], tokens, kept.tokens),
            scores=tf.where(is_active[:, None], winners.scores, kept.scores),
            log_total=kept.log_total + _round_log_total(trials, earlier_scores, log_totals),
            alternatives=_with_new_alternatives(kept.alternatives, plan, winners.trial[:, 0], path, fills, window),
        )
        has_hypothesis = tf.reduce_any(winners.scores > NEVER, axis=1)
        return tf.where(has_hypothesis, plan.stop, tf.shape(tokens)[2]), extended

    @functools.cached_property
    def _affordable_logits(self) -> int:
        return self.generator.count_params() // _WEIGHTS_A_LOGIT

    def _fill(self, plan: Round, trials: Trials, trial_windows: SearchWindows, chosen: tf.Tensor) -> WindowFills:
        """Fills the windows of the `chosen` [M] trials, a chunk at a time."""
        width = tf.reduce_max(tf.gather(trials.widths, trials.text))
        length = tf.shape(trial_windows.counted)[1]
        logits_each = width * self.generator.vocab_size
        if self.whole_text is not None:
            logits_each *= tf.maximum(length // 4, 1)
        affordable = self._affordable_logits // logits_each
        worthwhile = tf.minimum(_TOKENS_WORTH_A_PASS // length, affordable)
        chunk_size = tf.reduce_max([LOGITS_AT_ONCE // logits_each, worthwhile, 1])

        def fill_chunk(start: tf.Tensor, filled: WindowFills) -> tuple[tf.Tensor, WindowFills]:
            indices = chosen[start : start + chunk_size]
            chunk = tf.nest.map_structure(lambda x: tf.gather(x, indices), trial_windows)
            its_trials = trials.take(indices)
            is_wanted = tf.range(width) < tf.gather(trials.widths, its_trials.text)[:, None]
            draws = self.selection.draws(plan, its_trials, width)
            fills = BeamSearch(self.generator, chunk, self.constraints, is_wanted, self.alternatives, draws).run()
            if self.whole_text is not None:
                fills = self._score_whole_text(chunk, tf.gather(self.whole_text, its_trials.text), fills)
            return start + chunk_size, tf.nest.map_structure(lambda old, new: tf.concat([old, new], 0), filled, fills)

        none = WindowFills(
            tokens=tf.zeros([0, width, length], tf.int32),
            scores=tf.zeros([0, width]),
            log_total=tf.zeros([0]),
            alternatives=Alternatives.zeros([0, length, self.alternatives]),
        )
        start = (tf.constant(0), none)
        return tf.while_loop(
            lambda at, _: at < tf.size(chosen), fill_chunk, start, loose_shapes(start), parallel_iterations=1
        )[1]

    def _score_whole_text(self, chunk: SearchWindows, is_wanted: tf.Tensor, fills: WindowFills) -> WindowFills:
        """Gives the windows where `is_wanted` [M] the score of their whole text, and a total to match."""

        def rescored() -> tuple[tf.Tensor, tf.Tensor]:
            scores = self.generator.text_score(chunk.batch, fills.tokens, chunk.counted & is_wanted[:, None])
            scores = tf.where(fills.scores > NEVER, scores, NEVER)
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


def _distinct_windows(trials: Trials, groups: tf.Tensor, trial_windows: SearchWindows) -> tuple[tf.Tensor, tf.Tensor]:
    """Each trial's window [P] among those that differ in their text or group, and each window's first trial [M]."""
    batch = trial_windows.batch
    origin = tf.stack([trials.text, trials.layout, groups], axis=1)
    contents = tf.concat([origin, batch.inputs[:, :1], tf.where(batch.given, batch.targets, EMPTY)], axis=1)
    distinct, window = tf.unique(tf.bitcast(tf.fingerprint(contents), tf.int64))
    return window, tf.math.unsorted_segment_min(tf.range(tf.size(window)), window, tf.size(distinct))


def _round_log_total(trials: Trials, earlier_scores: tf.Tensor, log_totals: tf.Tensor) -> tf.Tensor:
    """[B]: what a round adds to `Hypotheses.log_total`.

    With s(h) the score of a hypothesis and Z(h, l) the probability of all that fits after it in layout l, that is

        log Σ_h Σ_l exp(s(h)) Z(h, l) - log Σ_h exp(s(h)).
    """
    before = _log_sum(trials.in_grid(earlier_scores, NEVER)[:, :, 0])
    after = _log_sum(trials.by_text(earlier_scores + log_totals, NEVER))
    return tf.where(after > NEVER, after - before, 0.0)


def _winning_tokens(
    plan: Round, winners: Winners, laid_out: tf.Tensor, path: Path, fills: WindowFills, window: tf.Tensor
) -> tf.Tensor:
    """int32 [B, K, L]: each winning trial's slots, with its fill in the blanks of this round."""
    fill = tf.stack([tf.gather(window, winners.trial), winners.fill], axis=2)  # [B, K, 2]
    position = tf.gather(path.step_of, winners.trial)  # [B, K, L], of each slot in the window
    filled = tf.gather(tf.gather_nd(fills.tokens, fill), position, batch_dims=2)
    tokens = tf.gather(laid_out, winners.trial)
    return tf.where(plan.to_fill[:, None] & (tokens != EMPTY), filled, tokens)


def _with_new_alternatives(
    earlier: Alternatives, plan: Round, trial: tf.Tensor, path: Path, fills: WindowFills, window: tf.Tensor
) -> Alternatives:
    """[B, L, A]: the blanks of this round get the alternatives that were found in each text's `trial` [B]."""

    def updated(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
        by_slot = tf.gather(tf.gather(new, tf.gather(window, trial)), tf.gather(path.step_of, trial), batch_dims=1)
        return tf.where(plan.to_fill[..., None], by_slot, old)

    return tf.nest.map_structure(updated, fills.alternatives, earlier)
