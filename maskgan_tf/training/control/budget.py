"""`--max_minutes`: a reserve for the closing summary, and a share of the rest and a deadline for each stage."""

import math
import time
from collections.abc import Callable, Collection, Sequence

from maskgan_tf.config import Config
from maskgan_tf.training.control.plan import command_plan
from maskgan_tf.training.stages import Stage

_SUMMARY_SHARE = 0.1  # Of the limit,
_MOST_SUMMARY_SECONDS = 120  # up to this.
_OVERRUN = 0.03  # The share of the limit by which the summary may pass it, to measure enough words.
_START_UPS_A_STAGE = 4  # A later stage spends about this many of the first one's start-ups on compiling and checks.
_CHECKED_TOKENS_A_MINUTE = 1_000
_FEWEST_CHECKED_TOKENS = 2_000


class Budget:
    """The clock of one training command, in seconds.

    A stage is required if the user named it or set its steps, or if it has the largest share. Any other is
    optional: no time is set aside for it, and it runs only if enough is left. What one stage leaves goes to those
    after it.

    Args:
        asked: the names of the settings that the user gave.
        started: when the command began, by `timer`.
        summarizes: a closing summary follows the stages.
    """

    def __init__(
        self,
        config: Config,
        stages: Sequence[Stage],
        asked: Collection[str],
        started: float,
        summarizes: bool = True,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        minutes = config.training.max_minutes
        self.stages = [stage for stage in stages if stage.steps(config)]
        self.plan = command_plan(config)
        self.limit = 60 * minutes if minutes else math.inf
        self.checked_tokens = config.training.validation_tokens
        if minutes and "validation_tokens" not in asked:
            affordable = max(int(minutes * _CHECKED_TOKENS_A_MINUTE), _FEWEST_CHECKED_TOKENS)
            self.checked_tokens = min(self.checked_tokens, affordable)

        self._main = max(self.stages, key=lambda stage: (not stage.is_warm_up, stage.time_share), default=None)
        self._are_named = "stages" in asked
        self._required = [
            stage
            for stage in self.stages
            if stage is self._main or self._are_named or stage.is_required or f"{stage.name}_steps" in asked
        ]
        self._skipped: list[Stage] = []
        self._timer = timer
        self._started = started
        self._stages_end = self.limit - (min(self.limit * _SUMMARY_SHARE, _MOST_SUMMARY_SECONDS) if summarizes else 0)
        self._loading = self.clock()  # Stands in for a stage's start-up until one has been timed.
        self._start_up: float | None = None

    def clock(self) -> float:
        return self._timer() - self._started

    def most_seconds_left(self) -> float:
        return self.limit * (1 + _OVERRUN) - self.clock()

    def carry_on(self, seconds: float) -> None:
        """Counts the time that an interrupted command had used."""
        self._started -= seconds

    def record_start_up(self, seconds: float) -> None:
        self._start_up = self._start_up or seconds

    def admits(self, stage: Stage) -> bool:
        """Whether there is time for a stage to begin."""
        if self.limit == math.inf or stage is self._main or self._are_named:
            return True
        if stage in self._required:
            return self.clock() < self.limit
        follows_skipped = any(each.adversarial for each in self._skipped)  # gan needs a trained discriminator.
        if follows_skipped or self._seconds_for(stage, self._after(stage)) < self._overhead():
            self._skipped.append(stage)
        return stage not in self._skipped

    def deadline(self, stage: Stage) -> float:
        """When, by `clock`, a stage that is starting now should end."""
        later = self._after(stage)
        if stage is self._main:
            later = [each for each in later if each in self._required]
        return self.clock() + self._seconds_for(stage, later)

    def _seconds_for(self, stage: Stage, later: Sequence[Stage]) -> float:
        left = self._stages_end - self.clock()
        for_steps = max(left - len(later) * self._overhead(), left / 4)
        return for_steps * stage.time_share / sum(each.time_share for each in (stage, *later))

    def _after(self, stage: Stage) -> list[Stage]:
        return self.stages[self.stages.index(stage) + 1 :]

    def _overhead(self) -> float:
        return _START_UPS_A_STAGE * (self._start_up or self._loading)


def progress_by_time(now: float, began: float, deadline: float, progress_then: float) -> float:
    """The share of a stage that is done, if what remained when it `began` is spread evenly up to the deadline."""
    if now >= deadline:
        return 1.0
    return progress_then + (1 - progress_then) * (now - began) / (deadline - began)
