"""`train`: runs the stages in order, each from the one before, in a folder that it can resume."""

import contextlib
import dataclasses
import gc
import logging
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from maskgan_tf.config import Config
from maskgan_tf.data.preparation import Loader, load_corpus
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import summary
from maskgan_tf.objectives.function import Function, TextFunction
from maskgan_tf.store.model import Model
from maskgan_tf.store.snapshots import Facts
from maskgan_tf.training import reading, recipe, resolver
from maskgan_tf.training.control import handover
from maskgan_tf.training.control.budget import Budget
from maskgan_tf.training.control.keeper import Keeper
from maskgan_tf.training.control.standing import Standing, check_architecture
from maskgan_tf.training.job import Job, Listener
from maskgan_tf.training.loop import StageLoop
from maskgan_tf.training.rewarded import report
from maskgan_tf.training.rewarded import settings as reward_settings
from maskgan_tf.training.runtime import hardware
from maskgan_tf.training.runtime.cluster import Cluster
from maskgan_tf.training.runtime.progress import ProgressBar
from maskgan_tf.training.stages import Stage, chosen_stages
from maskgan_tf.training.trainers import Trainer

log = logging.getLogger(__name__)

_AMPLE_SUMMARY_SECONDS = 60  # Only a large model needs more, and gets it after long training.
_SUMMARY_SHARE = 0.8  # Of the time left. The summary ends the batch in hand.


def train(
    config: Config,
    *,
    reward_function: Function | str | None = None,
    listener: Listener | None = None,
    summarize: bool = True,
    load: Loader = load_corpus,
    defaults: Mapping[str, Any] | None = None,
    started: float | None = None,
) -> Path:
    """Trains, or resumes, the stages that `config` names, and returns the run folder.

    Args:
        config: the settings. Those that are not given keep the run's values, or follow the model to start from.
        reward_function: a rule for the gan stage to train towards, or its "FILE.py:NAME". It takes a list of texts
            and returns a number for each, higher for better. It is not stored, so pass it again to resume.
        listener: called after each check on held-out text with the stage, its progress and the figures.
        summarize: end by measuring the model, for its card and the closing lines.
        load: reads the corpus.
        defaults: settings that take the place of the program's defaults and of the run's own values.
        started: when `max_minutes` began to count, by `time.monotonic`. By default, now.

    Raises:
        UserError: for bad data or settings, before anything is changed; and, after saving, if `reward_function` fails.
        KeyboardInterrupt: after saving, on Ctrl-C or SIGTERM.
    """
    started = time.monotonic() if started is None else started
    function = None if reward_function is None else TextFunction.of(reward_function, "--reward_function")
    if function:
        config = reward_settings.for_command(config, function.name)
    run = resolver.folder_for(config, defaults or {})
    cluster = Cluster(config.training.strategy, config.training.worker_timeout)
    with cluster.watched(), run.locked() if cluster.is_chief else contextlib.nullcontext():
        asked = frozenset(config.given_values())
        if function:  # Against the clock, a stage that was asked for gets its share.
            asked |= {"gan_steps"}
        config, start = resolver.resolve(config, defaults or {}, rewarded=function is not None)
        corpus = reading.read_corpus(config, run, start, load)
        config = dataclasses.replace(recipe.settle(config, corpus), given=asked)
        reading.describe(corpus, is_borrowed=start is not None or run.borrows_vocabulary())
        budget = Budget(config, chosen_stages(config, function), started, summarize)
        job = Job(config, corpus, run, cluster, budget, ProgressBar(cluster.is_chief), threading.Event(), listener)
        pipeline = _Pipeline(job, start)
        del start  # Its weights are freed once a stage has taken them.
        with _signals_set(job.stop), contextlib.closing(job.bar):
            pipeline.run()
        if summarize and cluster.is_chief:
            _summarize(job)
        if function:
            for line in report.closing_lines(run):
                log.info("%s", line)
        cluster.wait()
    return run.path


def _summarize(job: Job) -> None:
    """Measures the last model, unless that is done. A run of format 1 has no card until it has trained further."""
    card = job.run.card(job.run.model_header().facts)
    if "data" in card and "quality" not in card:
        unhurried = max(_AMPLE_SUMMARY_SECONDS, job.budget.clock() / 10)
        seconds = min(unhurried, max(job.budget.time_left(), 0.0) * _SUMMARY_SHARE)
        log.info("Measuring the model on held-out text.")
        for line in summary.summarize(job.run, job.corpus, seconds).lines():
            log.info("%s", line)


class _Pipeline:
    """Nothing in the folder changes until a stage has its networks and is about to train."""

    def __init__(self, job: Job, start: Model | None) -> None:
        self._job = job
        self._start = start
        self._has_recorded = False

    def run(self) -> None:
        self._check()
        for stage in self._job.budget.stages:
            self._job.cluster.wait()
            standing = Standing.of(stage, self._job.run)
            if self._should_train(standing):
                self._build_and_train(standing)
                gc.collect()  # Traced graphs refer to each other in cycles.

    def _check(self) -> None:
        job = self._job
        if not job.budget.stages:
            raise UserError("Every chosen stage has 0 steps, so there is nothing to train.")
        replicas = job.cluster.strategy.num_replicas_in_sync
        for size in (job.config.training.batch_size, job.config.gan.gan_batch_size):
            if size and size % replicas:
                raise UserError(f"{replicas} replicas cannot share a batch of {size} equally. Change --batch_size.")
        standings = [Standing.of(stage, job.run) for stage in job.budget.stages]
        check_architecture(job.run, job.config, standings)
        job.budget.carry_on(each.checkpoint.facts for each in standings if each.checkpoint)

    def _should_train(self, standing: Standing) -> bool:
        job = self._job
        stage = standing.stage
        if not standing.begins:
            has_work = standing.model is None or standing.has_more_steps(job.config, job.budget)
            if not has_work:
                log.info("%s is already finished. Raise --%s_steps to train it further.", stage, stage.name)
            return has_work
        prepared = job.budget.after(stage)[:1] if stage.is_warm_up else []
        if any(not Standing.of(each, job.run).begins for each in prepared):
            log.info("%s is left out, as the stage that it prepares has begun without it.", stage)
            return False
        [is_admitted], _ = job.cluster.agree([job.budget.admits(stage)])
        if not is_admitted:
            log.info("%s is skipped: within --max_minutes it would not repay its start-up.", stage)
        return bool(is_admitted)

    def _build_and_train(self, standing: Standing) -> None:
        job = self._job
        stage = standing.stage
        began = job.budget.clock()
        job.bar.begin(stage.title)
        with job.cluster.strategy.scope():
            trainer = stage.build(job.config, job.corpus)
        try:
            self._train(trainer, standing, began)
        finally:
            hardware.free(trainer.variables().values(), job.cluster.strategy)

    def _train(self, trainer: Trainer, standing: Standing, began: float) -> None:
        job = self._job
        stage = standing.stage
        resumed = None if standing.begins else handover.resume(trainer, job, standing)
        origin = resumed["origin"] if resumed else handover.begin(trainer, job, self._opened_start)
        job.cluster.wait()  # All have read before the chief writes.
        self._record()
        self._start = None

        kept = None if standing.begins else standing.model
        if kept is None and job.cluster.is_chief:
            self._set_aside(standing)
        keeper = Keeper(job, trainer, kept, origin)
        if resumed:
            keeper.resume(resumed)
        if resumed and kept is None and not standing.has_more_steps(job.config, job.budget):
            self._restore_model(keeper, stage, resumed)
            return
        log.info("%s: %s.", stage, f"resumes at step {resumed['step']}" if resumed else "begins")
        StageLoop(job, trainer, keeper, resumed, began).run()

    def _opened_start(self) -> Model | None:
        """Only a stage with no model before it needs the start, so a run that has begun hardly ever does."""
        if self._start is None and self._job.run.has_trained():
            self._start = resolver.reopen_start(self._job.config, self._job.run)
        return self._start

    def _record(self) -> None:
        job = self._job
        if job.cluster.is_chief and not self._has_recorded:
            is_new = not job.run.has_trained()
            reading.record_corpus(job.config, job.corpus, job.run, self._start)
            job.run.update(config=job.config.values())
            if is_new:
                job.run.update(start=resolver.start_name(job.config))
            hardware.report(job.config, job.cluster.strategy.num_replicas_in_sync)
        self._has_recorded = True

    def _set_aside(self, standing: Standing) -> None:
        """Clears away what the stage cannot use. No model is deleted, not even a damaged one."""
        run = self._job.run
        stage = standing.stage
        if standing.is_outdated:
            log.info("%s begins again, because the stage before it has been trained further.", stage)
        if standing.begins:
            run.drop_checkpoints(stage.name, keep=0)
        if copy := run.set_aside(stage.name):
            log.info("Its earlier model is now %s.", copy)

    def _restore_model(self, keeper: Keeper, stage: Stage, facts: Facts) -> None:
        keeper.check(facts["step"])
        if keeper.has_model:
            log.info("%s had lost its model, which is now made from its checkpoint.", stage)
        elif self._job.cluster.is_chief:
            self._job.run.drop_checkpoints(stage.name, keep=0)
            log.warning("%s has lost its model. Repeat the command to train it again.", stage)


@contextlib.contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM ask for a save at the end of the step."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
