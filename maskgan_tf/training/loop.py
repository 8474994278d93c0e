"""The loop of one stage: step, log, check, keep the best, checkpoint."""

import logging
import math
import time

import tensorflow as tf

from maskgan_tf.errors import FunctionError, UserError
from maskgan_tf.store.snapshots import Facts
from maskgan_tf.training.control.budget import Pace
from maskgan_tf.training.control.keeper import Keeper
from maskgan_tf.training.job import Job
from maskgan_tf.training.runtime.progress import Recent
from maskgan_tf.training.runtime.summaries import Summaries
from maskgan_tf.training.trainers import Trainer

log = logging.getLogger(__name__)

_FEWEST_STEPS_BETWEEN_CHECKS = 10
_MOST_SECONDS_UNSAVED = 300
_MOST_SKIPPED = 25
_PROFILED_STEPS = range(2, 7)
_SECONDS_BETWEEN_EXAMPLES = 60
_TRAINING_TO_EXAMPLES = 50
_EXAMPLES_TO_CHECK = 2  # Their cost in checks, until it is measured.
_ENDINGS = {
    "steps": "done after {:,} steps",
    "time": "out of time after {:,} steps",
    "validation": "stopped early after {:,} steps, as more did not help",
}


class StageLoop:
    """Trains a stage to its end.

    Args:
        resumed: the facts of the checkpoint or model whose weights the trainer has, if the stage goes on from one.
        began: when building the trainer began, by the budget's clock.
    """

    def __init__(self, job: Job, trainer: Trainer, keeper: Keeper, resumed: Facts | None, began: float) -> None:
        self._job = job
        self._trainer = trainer
        self._keeper = keeper
        self._stage = trainer.stage
        self._began = began
        self._training = job.config.training
        self._steps = self._stage.steps(job.config)
        self._resumed_at: int | None = resumed["step"] if resumed else None
        self._step = self._resumed_at or 0
        self._progress = self._step / self._steps
        if resumed and not resumed.get("ended", True) and job.budget.same_plan(resumed):
            self._progress = resumed["progress"]
        self._summaries: Summaries | None = None
        self._recent = Recent()
        self._skipped_in_a_row = 0
        self._is_profiling = False
        self._examples_due_at = 0.0
        self._examples_seconds = 0.0

    def run(self) -> None:
        """After a signal it saves, and raises KeyboardInterrupt."""
        job = self._job
        if job.cluster.is_chief:
            self._summaries = Summaries(job.run, self._stage.name, job.config, job.corpus.vocabulary, self._resumed_at)
        try:
            selection = self._keeper.selection
            if selection.measures_start and self._step == 0 and not selection.bar:
                self._log(self._keeper.measure_start())
            ended = self._train() if self._step < self._steps else self._end_at_once()
        except FunctionError:  # It is called between updates, so the state is that of a finished step.
            self._save_unfinished()
            raise
        finally:
            self._profile(False)
            if self._summaries:
                self._summaries.close()
        if job.stop.is_set() or ended is None:
            log.info("%s: saved at step %d. Repeat the command to resume.", self._stage, self._step)
            raise KeyboardInterrupt
        log.info("%s: %s.", self._stage, _ENDINGS[ended].format(self._step))

    def _save_unfinished(self) -> None:
        if not self._keeper.has_model:
            self._keeper.save_model(self._step)
        self._keeper.save_checkpoint(self._step, self._progress, None)
        log.info("%s: saved at step %d. Mend the function, then repeat the command.", self._stage, self._step)

    def _end_at_once(self) -> str:
        """For a budget that was lowered below what is already done."""
        self._keeper.check(self._step)
        self._keeper.save_checkpoint(self._step, 1.0, "steps")
        return "steps"

    def _train(self) -> str | None:
        """Returns why the stage ended, or None if a signal stopped it. Every decision is the chief's."""
        job = self._job
        clock = job.budget.clock
        pace = Pace(job.budget, self._stage, self._steps, self._step, self._progress)
        first_step = self._step
        step_began = self._began
        saved_at = clock()
        while True:
            self._take_step(profiled=self._step - first_step in _PROFILED_STEPS)
            pace.stepped(clock() - step_began)
            before = self._progress
            (self._progress, may_check), stop = job.cluster.agree([pace.progress, pace.may_check()], job.stop.is_set())
            ended = self._ending()

            measured = None
            if ended or self._check_is_due(before, bool(may_check)):
                measured = self._check(pace, is_last=ended is not None)
                if not ended and self._keeper.selection.gives_up():
                    ended = "validation"
            if measured is not None or self._step % self._training.log_every == 0:
                self._log(self._recent.take() | (measured or {}))
            if self._step > first_step + 1:
                job.bar.advance(self._step, pace.seconds_to_the_end())

            if stop and not self._keeper.has_model:
                self._keeper.save_model(self._step)  # Something to use meanwhile; the first check replaces it.
            is_due = self._step % self._training.checkpoint_every == 0 or clock() - saved_at > _MOST_SECONDS_UNSAVED
            if ended or stop or is_due:
                self._keeper.save_checkpoint(self._step, self._progress, ended)
                saved_at = clock()
            if ended or stop:
                return None if stop else ended
            step_began = clock()

    def _ending(self) -> str | None:
        if self._step >= self._steps:
            return "steps"
        return "time" if self._progress >= 1 else None

    def _take_step(self, profiled: bool) -> None:
        self._profile(profiled and self._training.profile and self._job.cluster.is_chief)
        began = time.perf_counter()
        with tf.profiler.experimental.Trace("train", step_num=self._step, _r=1):
            values = self._trainer.step(self._step, self._progress)
        self._recent.add(values, time.perf_counter() - began)
        self._step += 1
        self._check_finite(values)

    def _check_finite(self, values: dict[str, float]) -> None:
        is_finite = all(math.isfinite(value) for name, value in values.items() if name.endswith("gradient_norm"))
        self._skipped_in_a_row = 0 if is_finite else self._skipped_in_a_row + 1
        if self._skipped_in_a_row == 1:
            log.warning("Step %d had a gradient that is not finite, and that update was skipped.", self._step)
        if self._skipped_in_a_row >= _MOST_SKIPPED:
            raise UserError(
                f"{self._stage} diverged: {_MOST_SKIPPED} gradients in a row were not finite. Lower the learning rate."
            )

    def _profile(self, on: bool) -> None:
        if on and not self._is_profiling:
            tf.profiler.experimental.start(str(self._job.run.path / "tensorboard" / self._stage.name))
        elif self._is_profiling and not on:
            tf.profiler.experimental.stop()
        self._is_profiling = on

    def _check_is_due(self, progress_before: float, may_check: bool) -> bool:
        if self._training.validate_every:
            return self._step % self._training.validate_every == 0
        count = min(self._stage.checks, self._steps // _FEWEST_STEPS_BETWEEN_CHECKS)
        return may_check and int(self._progress * count + 1e-9) > int(progress_before * count + 1e-9)

    def _check(self, pace: Pace, is_last: bool) -> dict[str, float]:
        began = self._job.budget.clock()
        measured = self._keeper.check(self._step)
        pace.checked(self._job.budget.clock() - began)
        log.debug("%s, step %d: %s", self._stage.name, self._step, {k: round(v, 3) for k, v in measured.items()})
        self._write_examples(is_last)
        if self._job.listener:
            self._job.listener(self._stage.name, self._progress, measured)
        return measured

    def _write_examples(self, is_last: bool) -> None:
        """Fills for TensorBoard. They are drawn eagerly, which is slow for a large model, so their time is rationed."""
        budget = self._job.budget
        began = budget.clock()
        expected = self._examples_seconds or _EXAMPLES_TO_CHECK * budget.check_seconds()
        is_due = is_last or began >= self._examples_due_at
        if self._summaries and is_due and budget.is_negligible(expected):
            self._summaries.examples(self._step, self._keeper.validator.examples())
            self._examples_seconds = budget.clock() - began
            pause = max(_SECONDS_BETWEEN_EXAMPLES, _TRAINING_TO_EXAMPLES * self._examples_seconds)
            self._examples_due_at = began + pause

    def _log(self, values: dict[str, float]) -> None:
        if self._summaries:
            self._summaries.scalars(self._step, values)
