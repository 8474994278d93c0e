"""The loop of one stage: step, log, check, keep the best, checkpoint."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.errors import FunctionError, UserError
from maskgan_tf.store.run import Run
from maskgan_tf.store.snapshots import StageState
from maskgan_tf.training.control.budget import Budget, progress_by_time
from maskgan_tf.training.control.checkpoints import Checkpointer
from maskgan_tf.training.runtime.cluster import Cluster
from maskgan_tf.training.runtime.logs import MetricsWriter, ProgressBar, RunningMeans
from maskgan_tf.training.trainers import Metrics, Trainer

log = logging.getLogger(__name__)

# Takes the stage's name, the share of it that is done, and the metrics of a check.
Listener = Callable[[str, float, Metrics], None]

_FEWEST_STEPS_BETWEEN_CHECKS = 10
_TRAINING_TO_CHECKING = 15  # A stage that is short of time trains this many times as long as a check takes.
_MOST_SHARE_FOR_A_CHECK = 0.25  # Of a stage's time, for one that has not been timed.
_MOST_SECONDS_UNSAVED = 300
_MOST_SKIPPED = 25
_POINTS = 50  # The fewest entries in the log of an adversarial stage that has as many steps.
_STEPS_A_CHECKED_BATCH = 4
_MOST_CHECKED_BATCHES = 32
_PROFILED_STEPS = range(2, 7)
_SECONDS_BETWEEN_EXAMPLES = 120
_ENDINGS = {
    "steps": "done after {:,} steps",
    "time": "out of time after {:,} steps",
    "validation": "stopped early after {:,} steps, as more did not help",
}


@dataclass(frozen=True)
class TrainContext:
    """What all the stages of one command share. `stop` is set when a signal asks training to save and end."""

    config: Config
    corpus: Corpus
    run: Run
    cluster: Cluster
    budget: Budget
    stop: threading.Event
    listener: Listener | None = None


class StageLoop:
    """Trains a stage to its end. Its progress runs from 0 to 1, by its steps or by the clock, whichever is further.

    Args:
        resumed: the state of the checkpoint or model whose weights the trainer has, if the stage goes on from one.
        began: when building the trainer began, by the budget's clock.
    """

    def __init__(
        self,
        context: TrainContext,
        trainer: Trainer,
        checkpointer: Checkpointer,
        resumed: StageState | None,
        began: float,
    ) -> None:
        self._context = context
        self._trainer = trainer
        self._checkpointer = checkpointer
        self._stage = trainer.stage
        self._began = began
        self._clock = context.budget.clock
        self._training = context.config.training
        self._steps = self._stage.steps(context.config)
        self._resumed_at = resumed.step if resumed else None
        self._step = self._resumed_at or 0
        self._progress = self._step / self._steps
        if resumed and resumed.progress and not resumed.ended and resumed.plan == context.budget.plan:
            self._progress = resumed.progress
        self._bar = ProgressBar(self._stage.title, context.cluster.is_chief)
        self._writer: MetricsWriter | None = None
        self._means = RunningMeans()
        self._skipped_in_a_row = 0
        self._is_profiling = False
        self._check_seconds = 0.0
        self._next_check_at = 0.0
        self._next_examples_at = began + _SECONDS_BETWEEN_EXAMPLES

    def run(self) -> None:
        """After a signal it saves, and raises KeyboardInterrupt."""
        context = self._context
        if context.cluster.is_chief:
            vocabulary = context.corpus.vocabulary
            self._writer = MetricsWriter(context.run, self._stage.name, context.config, vocabulary, self._resumed_at)
        try:
            if self._checkpointer.needs_start():
                measured = self._checkpointer.measure_start(self._step)
                if self._step == 0:
                    self._log(measured)
            ended = self._train() if self._step < self._steps else self._end_at_once()
        except FunctionError:  # It is called between updates, so the state is that of a finished step.
            self._save(ended=None, needs_model=True)
            log.info("%s: saved at step %d. Mend the function, then repeat the command.", self._stage, self._step)
            raise
        finally:
            self._profile(False)
            self._bar.close()
            if self._writer:
                self._writer.close()
        if context.stop.is_set() or ended is None:
            log.info("%s: saved at step %d. Repeat the command to resume.", self._stage, self._step)
            raise KeyboardInterrupt
        log.info("%s: %s.", self._stage, _ENDINGS[ended].format(self._step))

    def _end_at_once(self) -> str:
        """For a number of steps that was lowered below what is already done."""
        self._checkpointer.check(self._step)
        self._checkpointer.save_checkpoint(self._step, 1.0, "steps")
        return "steps"

    def _train(self) -> str | None:
        """Returns why the stage ended, or None if a signal stopped it. Every decision is the chief's."""
        context = self._context
        first_step = self._step
        first_progress = self._progress
        self._take_step(profiled=False)  # It compiles the graphs, so the schedule starts after it.
        stepping_from = saved_at = self._clock()
        start_up = stepping_from - self._began
        context.budget.record_start_up(start_up)
        deadline = context.budget.deadline(self._stage)
        if self._training.validate_every:  # Time may run out before a check was timed, so the last one's is a guess.
            self._check_seconds = min(start_up, _MOST_SHARE_FOR_A_CHECK * max(deadline - stepping_from, 0))
        while True:
            before = self._progress
            by_time = progress_by_time(self._clock(), stepping_from, deadline - self._check_seconds, first_progress)
            by_steps = self._step / self._steps
            may_check = by_time <= by_steps or self._clock() >= self._next_check_at
            agreed, stop = context.cluster.agree([max(before, by_steps, by_time), may_check], context.stop.is_set())
            self._progress = agreed[0]
            ended = self._ending()

            measured = None
            if ended or self._check_is_due(before, may_check=bool(agreed[1])):
                measured = self._check(is_last=ended is not None, is_short_of_time=by_time > by_steps)
                if not ended and self._checkpointer.selection.gives_up():
                    ended = "validation"
            if measured is not None or self._log_is_due(before):
                self._log(self._means.take() | (measured or {}), ended is not None)
            self._bar.advance(self._step, self._progress)

            is_overdue = self._clock() - saved_at > _MOST_SECONDS_UNSAVED
            if ended or stop or is_overdue or self._step % self._training.checkpoint_every == 0:
                self._save(ended, needs_model=stop)
                saved_at = self._clock()
            if ended or stop:
                return None if stop else ended
            self._take_step(profiled=self._step - first_step in _PROFILED_STEPS)

    def _save(self, ended: str | None, needs_model: bool) -> None:
        if needs_model and not self._checkpointer.has_model:
            self._checkpointer.save_model(self._step)  # Something to use meanwhile; the first check replaces it.
        self._checkpointer.save_checkpoint(self._step, self._progress, ended)

    def _ending(self) -> str | None:
        if self._step >= self._steps:
            return "steps"
        return "time" if self._progress >= 1 else None

    def _take_step(self, profiled: bool) -> None:
        self._profile(profiled and self._training.profile and self._context.cluster.is_chief)
        began = time.perf_counter()
        with tf.profiler.experimental.Trace("train", step_num=self._step, _r=1):
            metrics = self._trainer.step(self._step, self._progress)
        self._means.add(metrics, time.perf_counter() - began)
        self._step += 1
        self._check_finite(metrics)

    def _check_finite(self, metrics: Metrics) -> None:
        is_finite = all(math.isfinite(value) for name, value in metrics.items() if name.endswith("gradient_norm"))
        self._skipped_in_a_row = 0 if is_finite else self._skipped_in_a_row + 1
        if self._skipped_in_a_row == 1:
            log.warning("Step %d had a gradient that is not finite, and that update was skipped.", self._step)
        if self._skipped_in_a_row >= _MOST_SKIPPED:
            raise UserError(
                f"{self._stage} diverged: {_MOST_SKIPPED} gradients in a row were not finite. Lower the learning rate."
            )

    def _profile(self, on: bool) -> None:
        if on and not self._is_profiling:
            tf.profiler.experimental.start(str(self._context.run.path / "tensorboard" / self._stage.name))
        elif self._is_profiling and not on:
            tf.profiler.experimental.stop()
        self._is_profiling = on

    def _check_is_due(self, progress_before: float, may_check: bool) -> bool:
        if self._training.validate_every:
            return self._step % self._training.validate_every == 0
        count = min(self._stage.checks, self._steps // _FEWEST_STEPS_BETWEEN_CHECKS)
        return may_check and self._has_finished_a_part(progress_before, count)

    def _has_finished_a_part(self, progress_before: float, parts: int) -> bool:
        """Whether the last step ended one of so many equal parts of the stage."""
        return int(self._progress * parts + 1e-9) > int(progress_before * parts + 1e-9)

    def _check(self, is_last: bool, is_short_of_time: bool) -> Metrics:
        began = self._clock()
        measured = self._checkpointer.check(self._step)
        self._check_seconds = self._clock() - began
        self._next_check_at = self._clock() + _TRAINING_TO_CHECKING * self._check_seconds
        log.debug("%s, step %d: %s", self._stage.name, self._step, {k: round(v, 3) for k, v in measured.items()})
        # The examples for TensorBoard are drawn eagerly, which is slow for a large model.
        if self._writer and not is_short_of_time and (is_last or began >= self._next_examples_at):
            self._writer.examples(self._step, self._checkpointer.validator.examples())
            self._next_examples_at = self._clock() + _SECONDS_BETWEEN_EXAMPLES
        if self._context.listener:
            self._context.listener(self._stage.name, self._progress, measured)
        return measured

    def _log_is_due(self, progress_before: float) -> bool:
        has_new_point = self._stage.adversarial and self._has_finished_a_part(progress_before, _POINTS)
        return has_new_point or self._step % self._training.log_every == 0

    def _log(self, metrics: Metrics, is_last: bool = False) -> None:
        if not self._writer:
            return
        if self._step and (checks := self._checkpointer.validator.discriminator):
            # The last check of a long stage is large, because the closing lines rest on it.
            batches = min(max(self._step // _STEPS_A_CHECKED_BATCH, 1), _MOST_CHECKED_BATCHES) if is_last else 1
            measured, texts = checks.measure(self._step, batches)
            metrics = metrics | measured
            self._writer.judged_texts(self._step, texts)
        self._writer.scalars(self._step, metrics)
