"""The loop of one stage: step, log, validate, keep the best, checkpoint."""

import dataclasses
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.errors import UserError
from maskgan_tf.run import Run, Snapshot
from maskgan_tf.training import handover
from maskgan_tf.training.budget import Budget
from maskgan_tf.training.cluster import Cluster
from maskgan_tf.training.progress import ProgressBar, Recent
from maskgan_tf.training.selection import Selection
from maskgan_tf.training.summaries import Summaries
from maskgan_tf.training.trainers import Trainer
from maskgan_tf.training.validation import Validator

log = logging.getLogger(__name__)

Listener = Callable[[str, float, dict[str, float]], None]

_VALIDATIONS = {"lm": 2, "mle": 10, "dis": 1, "gan": 5}  # In a stage, unless `validate_every` is set.
_FEWEST_STEPS_BETWEEN = 10
_MOST_SECONDS_UNSAVED = 300
_MOST_SKIPPED = 25
_PROFILED_STEPS = range(2, 7)
_SECONDS_BETWEEN_EXAMPLES = 60
_TRAINING_TO_VALIDATING = 8  # Against the clock, train at least this many times as long as validating takes.
_ENDINGS = {"steps": "done", "time": "out of time", "validation": "stopped early"}


@dataclass(frozen=True)
class Job:
    """What all the stages of one command share."""

    config: Config
    corpus: Corpus
    run: Run
    cluster: Cluster
    budget: Budget
    stop: threading.Event
    listener: Listener | None = None


class StageLoop:
    """`origin` names the model that the stage started from. `deadline` is on the budget's clock."""

    def __init__(self, job: Job, trainer: Trainer, origin: dict[str, str] | None, deadline: float | None) -> None:
        self._job, self._trainer, self._origin, self._deadline = job, trainer, origin, deadline
        self._stage, self._training = trainer.stage, job.config.training
        self._validator = Validator(trainer, job.corpus)
        self._selection = Selection()
        self._step, self._progress, self._resumed = 0, 0.0, False
        self._timed_from: float | None = None
        self._summaries: Summaries | None = None
        self._profiling, self._validate_after, self._examples_after = False, 0.0, 0.0

    def resume(self, checkpoint: Snapshot) -> None:
        facts = checkpoint.facts
        self._trainer.restore(checkpoint.arrays, facts)
        self._step, self._origin, self._resumed = facts["step"], facts["origin"], True
        self._selection = Selection(**facts["selection"])
        self._progress = self._step / self._job.budget.steps[self._stage]
        if facts["ended"]:
            self._selection.failures = 0
        elif self._job.budget.same_plan(facts):
            self._progress, self._timed_from, self._deadline = (
                facts["progress"],
                facts["timed_from"],
                facts["deadline"],
            )
        log.info("%s resumes at step %d.", self._stage, self._step)

    def run(self) -> None:
        """Trains to the stage's end. After a signal it saves and raises KeyboardInterrupt."""
        job = self._job
        if job.cluster.is_chief:
            self._summaries = Summaries(
                job.run, self._stage, job.config, job.corpus.vocabulary, self._step if self._resumed else None
            )
        bar = ProgressBar(self._stage, self._progress, job.cluster.is_chief)
        try:
            if self._stage == "gan" and not self._resumed:
                self._set_guard()
            ended = self._train(bar)
        finally:
            self._profile(False)
            bar.close()
            if self._summaries:
                self._summaries.close()
        if ended is None:
            log.info("%s saved at step %d. Repeat the command to resume.", self._stage, self._step)
            raise KeyboardInterrupt
        best = self._selection.perplexity if self._stage in ("lm", "mle") else None
        log.info(
            "%s %s at step %d%s.",
            self._stage,
            _ENDINGS[ended],
            self._step,
            f"; best validation perplexity {best:.1f}" if best else "",
        )

    def _train(self, bar: ProgressBar) -> str | None:
        job, training, steps = self._job, self._training, self._job.budget.steps[self._stage]
        recent, first, skipped, saved_at = Recent(), self._step, 0, None
        if self._step >= steps:  # The budget was lowered below what is already done.
            self._validate()
            self._save_checkpoint("steps")
            return "steps"
        while True:
            values = self._take_step(recent, profiled=self._step - first in _PROFILED_STEPS)
            self._step += 1
            finite = all(math.isfinite(value) for name, value in values.items() if name.endswith("gradient_norm"))
            skipped = 0 if finite else skipped + 1
            self._check_finite(skipped)

            [now], stop = job.cluster.agree([job.budget.clock()], job.stop.is_set())
            before, self._progress = (self._progress, max(self._step / steps, self._share_of_time(now)))
            ended = None if self._progress < 1 else "steps" if self._step >= steps else "time"
            measured = None
            if ended or self._validation_is_due(before, now):
                measured = self._validate()
                [after], _ = job.cluster.agree([job.budget.clock()])
                self._validate_after = after + _TRAINING_TO_VALIDATING * (after - now)
                ended = ended or ("validation" if self._selection.gives_up(self._stage, job.config) else None)
            if measured is not None or self._step % training.log_every == 0:
                self._log(recent.take() | (measured or {}), bar)
            bar.advance(self._progress)
            saved_at = saved_at or now
            if ended or stop or self._step % training.checkpoint_every == 0 or now - saved_at > _MOST_SECONDS_UNSAVED:
                if stop and self._stage not in job.run.stages():
                    self._save_model()  # Something to use meanwhile; the first validation replaces it.
                self._save_checkpoint(ended)
                saved_at = now
            if ended or stop:
                return None if stop else ended

    def _take_step(self, recent: Recent, profiled: bool) -> dict[str, float]:
        self._profile(profiled and self._training.profile and self._job.cluster.is_chief)
        began = time.perf_counter()
        with tf.profiler.experimental.Trace("train", step_num=self._step, _r=1):
            values = self._trainer.step(self._step, self._progress)
        recent.add(values, time.perf_counter() - began)
        return values

    def _profile(self, on: bool) -> None:
        if on and not self._profiling:
            tf.profiler.experimental.start(str(self._job.run.path / "tensorboard" / self._stage))
        elif self._profiling and not on:
            tf.profiler.experimental.stop()
        self._profiling = on

    def _share_of_time(self, now: float) -> float:
        if self._deadline is None:
            return 0.0
        if self._timed_from is None:  # From after the first step, which includes compiling.
            self._timed_from = now
        return 1.0 if now >= self._deadline else (now - self._timed_from) / (self._deadline - self._timed_from)

    def _validation_is_due(self, before: float, now: float) -> bool:
        if self._training.validate_every:
            return self._step % self._training.validate_every == 0
        if now < self._validate_after and self._share_of_time(now) > self._step / self._job.budget.steps[self._stage]:
            return False
        count = min(_VALIDATIONS[self._stage], self._job.budget.steps[self._stage] // _FEWEST_STEPS_BETWEEN)
        return int(self._progress * count + 1e-9) > int(before * count + 1e-9)

    def _check_finite(self, skipped: int) -> None:
        if skipped == 1:
            log.warning("Step %d had a gradient that is not finite, and that update was skipped.", self._step)
        if skipped >= _MOST_SKIPPED:
            raise UserError(
                f"{self._stage} diverged: {skipped} gradients in a row were not finite. Lower the learning rate."
            )

    def _measure(self) -> dict[str, float]:
        measured = self._validator.measure()
        return dict(zip(measured, self._job.cluster.agree(list(measured.values()))[0], strict=True))

    def _set_guard(self) -> None:
        measured = self._measure()
        self._selection = Selection(
            measured["valid_perplexity"], min(measured["unique_4grams"], self._validator.real_diversity())
        )
        self._save_model()
        if self._summaries:
            self._summaries.scalars(0, measured)

    def _validate(self) -> dict[str, float]:
        measured = self._measure()
        if self._selection.keeps(self._stage, measured, self._job.config):
            self._save_model()
        elif self._selection.perplexity is None:
            raise UserError(
                f"{self._stage} diverged: its validation perplexity is not finite. Lower the learning rate."
            )
        if self._summaries and (self._progress >= 1 or time.monotonic() > self._examples_after):
            self._summaries.examples(self._step, self._validator.examples())
            self._examples_after = time.monotonic() + _SECONDS_BETWEEN_EXAMPLES
        if self._job.listener:
            self._job.listener(self._stage, self._progress, measured)
        return measured

    def _log(self, values: dict[str, float], bar: ProgressBar) -> None:
        if self._summaries:
            self._summaries.scalars(self._step, values)
        bar.show(self._step, values)

    def _facts(self) -> dict[str, Any]:
        return {"stage": self._stage, "step": self._step, "origin": self._origin, "blind": self._stage == "lm"}

    def _save_model(self) -> None:
        if self._job.cluster.is_chief:
            arrays = self._trainer.model.arrays()
            self._job.run.save_model(
                Snapshot(arrays, self._job.config, self._facts() | {"digest": handover.digest(arrays)})
            )

    def _save_checkpoint(self, ended: str | None) -> None:
        if self._job.cluster.is_chief:
            arrays, facts = self._trainer.state()
            facts |= self._facts() | self._job.budget.facts()
            facts |= {"ended": ended, "selection": dataclasses.asdict(self._selection), "progress": self._progress}
            facts |= {"timed_from": self._timed_from, "deadline": self._deadline}
            self._job.run.save_checkpoint(Snapshot(arrays, self._job.config, facts))
