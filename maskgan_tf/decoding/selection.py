"""The two ways in which a search chooses what to keep after a round: the best fills, or a random draw for each.

Shapes: B texts, K hypotheses of each, P trials, M windows, W fills of each window.
"""

import abc
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.decoding import sampling
from maskgan_tf.decoding.sampling import NEVER, Draws, Sampler
from maskgan_tf.decoding.windows import Round

_SPARE_FILLS = 8  # A round with one layout works out this many times K fills. With more, it has K for each.


class Trials(NamedTuple):
    """The P trials of a round. A trial is one hypothesis of one text, with one layout of the round's blanks."""

    text: tf.Tensor  # int32 [P]
    hypothesis: tf.Tensor  # int32 [P]
    layout: tf.Tensor  # int32 [P]
    grid: tf.Tensor  # int32 [3], the number of texts, hypotheses and layouts
    widths: tf.Tensor  # int32 [B], how many fills each of a text's windows may have

    @classmethod
    def of(cls, is_tried: tf.Tensor, plan: Round, widths: tf.Tensor) -> "Trials":
        """Every layout of the round, after each hypothesis that `is_tried` [B, K]."""
        layouts = tf.range(tf.reduce_max(plan.layouts))
        exists = is_tried[..., None] & (layouts < plan.layouts[:, None, None])
        text, hypothesis, layout = tf.unstack(tf.cast(tf.where(exists), tf.int32), 3, axis=1)
        return cls(text, hypothesis, layout, tf.shape(exists), widths)

    def take(self, indices: tf.Tensor) -> "Trials":
        text, hypothesis, layout = (tf.gather(part, indices) for part in (self.text, self.hypothesis, self.layout))
        return self._replace(text=text, hypothesis=hypothesis, layout=layout)

    def of_hypothesis(self, values: tf.Tensor) -> tf.Tensor:
        """[B, K, ...] to [P, ...]."""
        return tf.gather_nd(values, tf.stack([self.text, self.hypothesis], axis=1))

    def in_grid(self, values: tf.Tensor, filler: float) -> tf.Tensor:
        """[P, ...] to [B, hypotheses, layouts, ...]."""
        empty = tf.fill(tf.concat([self.grid, tf.shape(values)[1:]], 0), filler)
        return tf.tensor_scatter_nd_update(empty, tf.stack([self.text, self.hypothesis, self.layout], axis=1), values)

    def by_text(self, values: tf.Tensor, filler: float) -> tf.Tensor:
        """[P, ...] to [B, all of a text's values]."""
        return tf.reshape(self.in_grid(values, filler), [self.grid[0], -1])


class Winners(NamedTuple):
    """The hypotheses that a round keeps. Each field is [B, K]."""

    trial: tf.Tensor
    fill: tf.Tensor  # which of the W fills of that trial's window
    scores: tf.Tensor  # NEVER where there is no such hypothesis


@dataclass(frozen=True)
class SearchStrategy(abc.ABC):
    widths: tf.Tensor  # int32 [B], how many fills of each text to find; K is the largest

    @abc.abstractmethod
    def first_hypotheses(self) -> tf.Tensor:
        """int32 [B]: how many copies of each unfilled text the search starts with."""

    @abc.abstractmethod
    def trials(self, plan: Round, scores: tf.Tensor) -> Trials:
        """What to try in a round, given the `scores` [B, K] of the hypotheses so far."""

    @abc.abstractmethod
    def window_groups(self, plan: Round, trials: Trials) -> tf.Tensor:
        """int32 [P]: trials share the work on an equal window only if they have the same number here."""

    @abc.abstractmethod
    def draws(self, plan: Round, trials: Trials, width: tf.Tensor) -> Draws | None:
        """The random numbers for `width` fills of each trial's window, or None to find its best fills."""

    @abc.abstractmethod
    def winners(self, plan: Round, trials: Trials, scores: tf.Tensor, log_totals: tf.Tensor) -> Winners:
        """Chooses among the fills, by their `scores` [P, W] and the log-probability [P] of all that fits each trial."""


@dataclass(frozen=True)
class KeepBest(SearchStrategy):
    """Beam search over the rounds."""

    choices: tf.Tensor  # int32 [B], at least how many tokens each of a text's blanks can choose from

    def first_hypotheses(self) -> tf.Tensor:
        return tf.ones_like(self.widths)

    def trials(self, plan: Round, scores: tf.Tensor) -> Trials:
        """It extends about the square root of K hypotheses, so that a round's work grows with K and not its square."""
        budget = tf.where(plan.layouts > 1, self.widths, self.widths * _SPARE_FILLS)
        side = tf.cast(tf.math.ceil(tf.sqrt(tf.cast(budget, tf.float32))), tf.int32)
        # Where a blank has few tokens to choose from, it takes more hypotheses to make K fills.
        most_tried = tf.maximum(side, _divide_up(self.widths, tf.minimum(self.choices, side)))
        is_tried = (scores > NEVER) & (tf.range(tf.shape(scores)[1]) < most_tried[:, None])
        tried = tf.maximum(tf.reduce_sum(tf.cast(is_tried, tf.int32), axis=1), 1)
        widths = tf.minimum(tf.maximum(side, _divide_up(budget, tried)), self.widths)
        return Trials.of(is_tried[:, : tf.reduce_max(tried)], plan, widths)

    def window_groups(self, plan: Round, trials: Trials) -> tf.Tensor:
        return tf.zeros_like(trials.text)

    def draws(self, plan: Round, trials: Trials, width: tf.Tensor) -> None:
        return None

    def winners(self, plan: Round, trials: Trials, scores: tf.Tensor, log_totals: tf.Tensor) -> Winners:
        kept = tf.reduce_max(self.widths)
        count, width = tf.unstack(tf.shape(scores), 2)
        candidates = tf.pad(trials.by_text(scores, NEVER), [[0, 0], [0, kept]], constant_values=NEVER)
        best, choice = tf.math.top_k(candidates, kept)
        choice = tf.where(best > NEVER, choice, 0)
        trial = tf.gather(trials.by_text(tf.range(count), 0), choice // width, batch_dims=1)
        return Winners(trial, choice % width, tf.where(tf.range(kept) < self.widths[:, None], best, NEVER))


@dataclass(frozen=True)
class KeepDraws(SearchStrategy):
    """Independent samples. The draws of a text share a window in the first round, and then each has its own."""

    sampler: Sampler
    keys: tf.Tensor  # int64 [B], from `Sampler.keys`

    def first_hypotheses(self) -> tf.Tensor:
        return self.widths

    def trials(self, plan: Round, scores: tf.Tensor) -> Trials:
        return Trials.of(scores > NEVER, plan, tf.where(plan.start == 0, self.widths, 1))

    def window_groups(self, plan: Round, trials: Trials) -> tf.Tensor:
        return tf.where(tf.gather(plan.start, trials.text) == 0, 0, trials.hypothesis)

    def draws(self, plan: Round, trials: Trials, width: tf.Tensor) -> Draws:
        keys = self._keys(plan, trials, trials.hypothesis[:, None] + tf.range(width))
        return Draws(self.sampler, sampling.fork(keys, trials.layout[:, None] + 1))

    def winners(self, plan: Round, trials: Trials, scores: tf.Tensor, log_totals: tf.Tensor) -> Winners:
        """Each draw picks a layout in proportion to the text's probability with it, by the Gumbel trick."""
        fill = trials.hypothesis - self.window_groups(plan, trials)
        scores = tf.gather(scores, fill, batch_dims=1)  # [P]
        keys = self._keys(plan, trials, trials.hypothesis[:, None])[:, 0]
        noisy = log_totals + sampling.gumbel(sampling.fork(keys, -1 - trials.layout))
        layout = tf.argmax(trials.in_grid(tf.where(scores > NEVER, noisy, NEVER), NEVER), axis=2)
        trial = tf.gather(trials.in_grid(tf.range(tf.size(fill)), 0), layout, batch_dims=2)
        return Winners(trial, tf.gather(fill, trial), tf.gather(trials.in_grid(scores, NEVER), layout, batch_dims=2))

    def _keys(self, plan: Round, trials: Trials, draw: tf.Tensor) -> tf.Tensor:
        """int64 [P, W]: this round's keys for the draws that are numbered `draw` [P, W]."""
        by_draw = sampling.fork(tf.gather(self.keys, trials.text)[:, None], draw)
        return sampling.fork(by_draw, tf.gather(plan.start, trials.text)[:, None])


def _divide_up(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return -(-a // b)
