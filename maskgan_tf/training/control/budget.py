"""How long each stage may run: its steps and, with `--max_minutes`, the time that is left for it.

Costs are measured as training goes, so a busy or slow machine needs no allowance. The main stage comes first: another
one runs only if the time that it gets repays its start-up.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from maskgan_tf.config import Config
from maskgan_tf.settings import settled
from maskgan_tf.store.snapshots import Facts
from maskgan_tf.training.stages import Stage

# Shares of the time limit.
_NEGLIGIBLE = 0.03  # A start-up this short needs no repaying.
_FOR_THE_SUMMARY = 0.05
_FOR_ONE_CHECK = 0.01
_SPARE = 0.015

_SUMMARY_TO_START_UP = 3
_ROOM_FOR_ERROR = 1.5  # On the predicted overhead of a stage that follows the main one.
_SETTLED_BY = 0.2  # Share of a stage after which the time set aside for later ones stays as it is.
_TRAINING_TO_CHECKING = 15  # Against the clock, train this many times as long as a check takes.
_CHECKING_SPEED = 2  # Tokens that a check reads in the time that training takes for one.
_FEWEST_CHECKED_TOKENS = 2_000
_STEPS_AVERAGED = 20


@dataclass
class Costs:
    """Seconds, as they would be in `mle`. Zero until measured."""

    start_up: float = 0.0
    step: float = 0.0
    check: float = 0.0


class Budget:
    """The clock of one training command. Repeating the command carries its clock on.

    Args:
        started: when the command began, by `timer`.
        summarizes: a closing summary follows the stages.
    """

    def __init__(
        self,
        config: Config,
        stages: Sequence[Stage],
        started: float,
        summarizes: bool = True,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self.stages = [stage for stage in stages if stage.steps(config)]
        self.minutes = config.training.max_minutes
        self._config = config
        self._timer = timer
        self._started = started
        self._summarizes = summarizes
        self._limit = 60 * self.minutes if self.minutes else math.inf
        self._plan = {"minutes": self.minutes, "steps": {stage.name: stage.steps(config) for stage in self.stages}}
        self._costs = Costs()
        # Until a stage has started up, the program's own start tells how fast the machine is.
        self._first_guess = self.clock()
        self._checked_tokens: int | None = None
        self._skipped: list[Stage] = []

    def clock(self) -> float:
        return self._timer() - self._started

    def time_left(self) -> float:
        """Seconds until the command should end. Infinite without a limit."""
        return self._limit * (1 - _SPARE) - self.clock()

    # What checkpoints hold.

    def facts(self) -> dict[str, Any]:
        costs = dataclasses.asdict(self._costs)
        return {"plan": self._plan, "clock": self.clock(), "costs": costs, "checked_tokens": self._checked_tokens}

    def same_plan(self, facts: Facts) -> bool:
        return facts.get("plan") == self._plan

    def carry_on(self, checkpoints: Iterable[Facts]) -> None:
        latest = max(filter(self.same_plan, checkpoints), key=lambda facts: facts["clock"], default=None)
        if latest:
            self._started -= latest["clock"]
            self._costs = Costs(**latest.get("costs", {}))
            self._checked_tokens = latest.get("checked_tokens")

    def has_more_time_than(self, facts: Facts) -> bool:
        return self.minutes is None or self.minutes > facts["plan"]["minutes"]

    # Measuring.

    def record_start_up(self, stage: Stage, seconds: float) -> None:
        self._costs.start_up = seconds / stage.start_up_cost

    def record_step(self, stage: Stage, seconds: float, count: int) -> None:
        """`count` is how many steps of this stage have been recorded, with this one."""
        unit = seconds / stage.step_cost(self._config)
        self._costs.step += (unit - self._costs.step) / min(count, _STEPS_AVERAGED)

    def record_check(self, stage: Stage, seconds: float) -> None:
        if stage.trains_generator:  # Any other stage's check measures nothing.
            self._costs.check = seconds

    # Predicting.

    def work(self, stage: Stage, steps: float | None = None) -> float:
        """Seconds for so many of a stage's steps, by default all. Before one is measured, only ratios mean anything."""
        count = stage.steps(self._config) if steps is None else steps
        return (self._costs.step or 1.0) * stage.step_cost(self._config) * count

    def check_seconds(self) -> float:
        """A first check is traced, which takes about half of what a step's tracing does."""
        return self._costs.check or self._start_up() / 2

    def overhead(self, stages: Iterable[Stage]) -> float:
        return sum(self._start_up() * each.start_up_cost + self.check_seconds() * each.check_cost for each in stages)

    def summary_seconds(self) -> float:
        if not self._summarizes:
            return 0.0
        unhurried = _SUMMARY_TO_START_UP * self._start_up()
        return min(unhurried, self._limit * _FOR_THE_SUMMARY + self._start_up() / 4)

    def after(self, stage: Stage) -> list[Stage]:
        return [each for each in self.stages[self.stages.index(stage) + 1 :] if each not in self._skipped]

    def _start_up(self) -> float:
        return self._costs.start_up or self._first_guess

    # Deciding.

    def checked_tokens(self) -> int:
        """How much held-out text a check reads. Against the clock, a slow model reads less."""
        training = self._config.training
        if not self.minutes or not self._costs.step or "validation_tokens" in self._config.given:
            return training.validation_tokens
        if self._checked_tokens is None:
            a_second = settled(training.batch_size) * settled(training.sequence_length) / self._costs.step
            affordable = int(self._limit * _FOR_ONE_CHECK * a_second * _CHECKING_SPEED)
            self._checked_tokens = max(affordable, _FEWEST_CHECKED_TOKENS)
        return min(self._checked_tokens, training.validation_tokens)

    def is_negligible(self, seconds: float) -> bool:
        return seconds <= self._limit * _NEGLIGIBLE

    def admits(self, stage: Stage) -> bool:
        """Whether a stage that has not begun is worth its start-up. One that is not takes those that need it along."""
        main = self._main()
        if stage in self._skipped:
            return False
        if not self.minutes or stage is main:
            return True
        rest = [stage, *self.after(stage)]
        left = self.time_left() - self.summary_seconds()
        if main in rest:
            is_worth_it = self._repay([stage], sum(map(self.work, rest)), left)
            self._skipped += [] if is_worth_it else [stage]
        else:
            is_worth_it = left >= _ROOM_FOR_ERROR * self.overhead(rest)
            self._skipped += [] if is_worth_it else rest
        return is_worth_it

    def set_aside_for_later(self, stage: Stage, own_work: float, left: float) -> float:
        """Seconds for the stages after this one, if all share `left` in proportion to their work."""
        later = self.after(stage)
        main = self._main()
        if self.stages.index(stage) <= self.stages.index(main):
            extras = self.after(main)
            all_work = own_work + sum(map(self.work, later))
            everything_fits = all_work + self.overhead(later) <= left
            if not everything_fits and not self._repay(extras, all_work, left):
                later = [each for each in later if each not in extras]
        later_work = sum(map(self.work, later))
        scale = min(max(left - self.overhead(later), 0) / (own_work + later_work), 1)
        return self.overhead(later) + scale * later_work

    def _main(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.priority)

    def _repay(self, stages: Sequence[Stage], all_work: float, left: float) -> bool:
        """Whether lesser stages may take time from the main one. For more than a trifle, the user must have asked."""
        overhead = self.overhead(stages)
        were_asked_for = any(f"{stage.name}_steps" in self._config.given for stage in stages)
        their_time = (left - overhead) * sum(map(self.work, stages)) / all_work
        return self.is_negligible(overhead) or (were_asked_for and their_time >= overhead)


class Pace:
    """One stage's way through its budget, from 0 to 1: by its steps or by the clock, whichever is further."""

    def __init__(self, budget: Budget, stage: Stage, steps: int, first_step: int, progress: float) -> None:
        self.progress = progress
        self._budget = budget
        self._stage = stage
        self._steps = steps
        self._first_step = first_step
        self._step = first_step
        self._by_time = progress
        self._settled_at = progress + _SETTLED_BY * (1 - progress)
        self._left_before = self._left_at_start = budget.time_left()
        self._for_later = 0.0
        self._next_check_at = 0.0

    @property
    def is_pressed(self) -> bool:
        return self._by_time > self._step / self._steps

    def stepped(self, seconds: float) -> None:
        """Counts a step. The first one's `seconds` are the whole start-up, and use none of the schedule."""
        budget = self._budget
        self._step += 1
        taken = self._step - self._first_step
        if taken == 1:
            budget.record_start_up(self._stage, seconds)
            self._left_before = self._left_at_start = budget.time_left()
        else:
            budget.record_step(self._stage, seconds, taken - 1)
            if budget.minutes:
                self._advance_by_time()
        self.progress = max(self._step / self._steps, self._by_time)

    def checked(self, seconds: float) -> None:
        self._budget.record_check(self._stage, seconds)
        self._next_check_at = self._budget.clock() + _TRAINING_TO_CHECKING * seconds

    def may_check(self) -> bool:
        return not self.is_pressed or self._budget.clock() >= self._next_check_at

    def seconds_to_the_end(self) -> float:
        """Of the whole command, unless a stage stops early."""
        budget = self._budget
        later = budget.after(self._stage)
        own_checks = self._stage.checks * (1 - self.progress) * budget.check_seconds()
        own = budget.work(self._stage, self._steps - self._step) + own_checks
        everything = own + sum(map(budget.work, later)) + budget.overhead(later) + budget.summary_seconds()
        return max(min(everything, budget.time_left()), 0.0)

    def _advance_by_time(self) -> None:
        """Spreads what remains of the schedule over the time that remains, so a moved deadline causes no jump."""
        budget = self._budget
        closing = budget.check_seconds() + budget.summary_seconds()
        if self.progress <= self._settled_at:
            own_work = budget.work(self._stage, self._steps - self._first_step)
            self._for_later = budget.set_aside_for_later(self._stage, own_work, self._left_at_start - closing)
        left = budget.time_left()
        spent = self._left_before - left
        usable = left - closing - self._for_later
        self._left_before = left
        if usable < budget.work(self._stage, 1):
            self._by_time = 1.0
        else:
            self._by_time += (1 - self._by_time) * spent / (spent + usable)
