"""`train`: runs the stages in order, each from the one before, in a folder that it can resume."""

import contextlib
import gc
import logging
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import summary
from maskgan_tf.models.family import FOR_TRAINING
from maskgan_tf.models.user_discriminator import UserDiscriminator
from maskgan_tf.objectives.function import Function, TextFunction
from maskgan_tf.store.model import Model
from maskgan_tf.store.snapshots import StageState
from maskgan_tf.training import discriminator_checks, recipe, resolver, run_corpus, user_reward
from maskgan_tf.training.control import checkpoints
from maskgan_tf.training.control.budget import Budget
from maskgan_tf.training.control.checkpoints import Checkpointer
from maskgan_tf.training.control.plan import Action, StageStatus, check_architecture, plan, read_status
from maskgan_tf.training.loop import Listener, StageLoop, TrainContext
from maskgan_tf.training.runtime import hardware
from maskgan_tf.training.runtime.cluster import Cluster
from maskgan_tf.training.stages import GAN, Stage, chosen_stages
from maskgan_tf.training.trainers import Trainer, build_family, build_trainer

log = logging.getLogger(__name__)

_AMPLE_SUMMARY_SECONDS = 60  # Only a large model needs more, and gets it after long training.


def train(
    config: Config,
    *,
    reward_function: Function | str | None = None,
    listener: Listener | None = None,
    summarize: bool = True,
    defaults: Mapping[str, Any] | None = None,
    started: float | None = None,
) -> Path:
    """Trains, or resumes, the stages that `config` names, and returns the run folder.

    Args:
        config: the settings. Those that are not given keep the run's values, or follow the model to start from.
        reward_function: a rule for the gan stage to train towards, or its "FILE.py:NAME". It takes a list of texts
            and returns a number for each, higher for better. It is not stored, so pass it again to resume.
        listener: called after each check on held-out text with the stage, its progress and the metrics.
        summarize: end by measuring the model, for its card and the closing lines.
        defaults: settings that take the place of the program's defaults and of the run's own values.
        started: when `max_minutes` began to count, by `time.monotonic`. By default, now.

    Raises:
        UserError: for bad data or settings, before anything is changed; and, after saving, if `reward_function` fails.
        KeyboardInterrupt: after saving, on Ctrl-C.
        SystemExit: after saving, on SIGTERM.
    """
    started = time.monotonic() if started is None else started
    function = None if reward_function is None else TextFunction.of(reward_function, "--reward_function")
    function_name = function.name if function else None
    asked = config.given_values()
    code_digests = resolver.provide_user_code(config)
    run = resolver.folder_for(config, defaults or {}, function_name)
    resolver.check_strategy(config, function_name)
    cluster = Cluster(config.training.strategy, config.training.worker_timeout)
    with cluster.watched(), run.locked() if cluster.is_chief else contextlib.nullcontext():
        config, start = resolver.resolve(config, defaults or {}, function_name)
        corpus = run_corpus.read_corpus(config, run, start)
        config = recipe.settle(config, corpus, asked.get("stages", ()))
        run_corpus.describe(corpus, config, is_borrowed=start is not None or run.borrows_vocabulary())
        budget = Budget(config, chosen_stages(config, function), asked, started, summarize)
        context = TrainContext(config, corpus, run, cluster, budget, threading.Event(), listener)
        pipeline = _Pipeline(context, start, function, code_digests)
        del start  # Its weights are freed once a stage has taken them.
        with _signals_set(context.stop):
            pipeline.train()
        if summarize and cluster.is_chief:
            pipeline.summarize()
            pipeline.report_discriminator()
            pipeline.report_stages()
        pipeline.report_reward()
        cluster.wait()
    return run.path


class _Pipeline:
    """No setting or model in the folder changes until a stage has its networks and is about to train."""

    def __init__(
        self, context: TrainContext, start: Model | None, function: TextFunction | None, code_digests: dict[str, str]
    ) -> None:
        self._code_digests = code_digests
        self._context = context
        self._run = context.run
        self._config = context.config
        self._start = start
        self._has_recorded = False
        self._trained: list[str] = []
        self._rule = None
        if function:
            function.seconds = context.config.gan.reward_timeout
            function.limit_flag = "--reward_timeout"
            self._rule = user_reward.rule_digests(function, context.config, context.corpus)

    def train(self) -> None:
        context = self._context
        self._check_settings()
        self._check_rule()
        if context.cluster.is_chief and self._run.lost_frozen_weights():
            self._restore_frozen_weights()
        self._carry_on_clock()
        if self._run.has_trained():
            self._record_description()
        for stage in context.budget.stages:
            context.cluster.wait()
            status = read_status(self._run, stage)
            action = plan(stage, status, self._config)
            if action is Action.DONE:
                log.info("%s is already finished. Raise --%s_steps to train it further.", stage, stage.name)
            elif action is not Action.BEGIN or self._may_begin(stage):
                self._build_and_train(stage, status, action)
                gc.collect()  # Traced graphs refer to each other in cycles.
        if context.cluster.is_chief and self._config.model.has_published_discriminator:
            self._run.update_card(discriminator_accuracy=discriminator_checks.last_accuracy(self._run.metrics()))

    def summarize(self) -> None:
        """Measures the last model, unless that is done. A run of format 1 has no card until it has trained further."""
        budget = self._context.budget
        card = self._run.card(self._run.model_header().metadata)
        if "data" in card and "quality" not in card:
            seconds = min(max(_AMPLE_SUMMARY_SECONDS, budget.clock() / 10), budget.limit - budget.clock())
            log.info("Measuring the model on held-out text.")
            for line in summary.summarize(self._run, self._context.corpus, seconds, budget.most_seconds_left()).lines():
                log.info("%s", line)

    def report_discriminator(self) -> None:
        if "dis" in self._trained or "gan" in self._trained:
            for line in discriminator_checks.closing_lines(self._run.metrics(), self._config):
                log.info("%s", line)

    def report_stages(self) -> None:
        earlier = [name for name in STAGES if name in self._run.stages() and name not in self._trained]
        sentences = [f"Stages that ran: {', '.join(self._trained) or 'none'}."]
        if earlier:
            sentences.append(f"Trained earlier: {', '.join(earlier)}.")
        if "mle" in self._trained and not any(map(self._run.has_begun, ("dis", "gan"))):
            sentences.append("The adversarial stages did not run; --stages=dis,gan adds them.")
        log.info("%s", " ".join(sentences))

    def report_reward(self) -> None:
        if self._rule:
            model = self._run.model_header(GAN.name).state if GAN.name in self._run.stages() else None
            for line in user_reward.closing_lines(model, self._rule):
                log.info("%s", line)

    def _check_settings(self) -> None:
        stages = self._context.budget.stages
        if not stages:
            raise UserError("Every chosen stage has 0 steps, so there is nothing to train.")
        replicas = self._context.cluster.strategy.num_replicas_in_sync
        for size in (self._config.training.batch_size, self._config.gan.gan_batch_size):
            if size and size % replicas:
                raise UserError(f"{replicas} replicas cannot share a batch of {size} equally. Change --batch_size.")
        check_architecture(self._run, self._config, stages)
        if "discriminator" in self._code_digests:  # A fault in it should not wait for the mle stage to end.
            UserDiscriminator(FOR_TRAINING, self._config.model.discriminator, len(self._context.corpus.vocabulary))

    def _check_rule(self) -> None:
        """Refuses to go on with another reward function than the run's, and says so if the run's own has changed."""
        latest = read_status(self._run, GAN).latest if self._rule else None
        if self._rule is None or latest is None or latest.state.step == 0 or latest.state.rule == self._rule:
            return
        stored = latest.state.rule
        if stored and user_reward.is_another_rule(stored, self._rule):
            raise UserError(
                f"{self._run.path} was trained towards another reward function. Name that one again to go on, or "
                "give this one a new --base_directory."
            )
        log.warning(
            '%s. Any further training is measured afresh, with the model of step %d as its "before".',
            "The reward function has changed" if stored else "This run does not record which reward function it had",
            latest.state.step,
        )

    def _restore_frozen_weights(self) -> None:
        """Weights that never train are the same in a new model from the same start."""
        corpus = self._context.corpus
        folder = self._run.path / "frozen"
        problem = f"Weights in {folder} are missing or damaged, and cannot be made again from the run's first model."
        remedy = "Restore that folder from a copy, or train again in a new --base_directory."
        try:
            start = self._opened_start()
        except UserError as error:
            raise UserError(f"{problem} {error} {remedy}") from None
        if start or self._config.model.has_published_discriminator:
            family = build_family(self._config, corpus, adversarial=True)
            family.initialize(self._config.training.seed, corpus)
            if start:
                family.warm_start(start.weights, start.causal_only)
            checkpoints.load_published_discriminator(family)
            self._run.restore_frozen_weights(family.arrays().values())
            hardware.free(family.named_weights().values(), self._context.cluster.strategy)
        if self._run.lost_frozen_weights():
            raise UserError(f"{problem} {remedy}")
        log.info("The weights in %s were missing or damaged, and have been made again.", folder)

    def _carry_on_clock(self) -> None:
        budget = self._context.budget
        headers = filter(None, (self._run.checkpoint_header(stage.name) for stage in budget.stages))
        budget.carry_on(max((each.state.clock for each in headers if each.state.plan == budget.plan), default=0.0))

    def _may_begin(self, stage: Stage) -> bool:
        budget = self._context.budget
        following = budget.stages[budget.stages.index(stage) + 1 :]
        if stage.is_warm_up and following:
            prepared = following[0]
            if plan(prepared, read_status(self._run, prepared), self._config) is not Action.BEGIN:
                log.info("%s is left out, as the stage that it prepares has begun without it.", stage)
                return False
        [has_time], _ = self._context.cluster.agree([budget.admits(stage)])
        if not has_time:
            log.info("%s is skipped, as --max_minutes leaves too little time for it.", stage)
        return bool(has_time)

    def _build_and_train(self, stage: Stage, status: StageStatus, action: Action) -> None:
        strategy = self._context.cluster.strategy
        began = self._context.budget.clock()
        with strategy.scope():
            trainer = build_trainer(stage, self._config, self._context.corpus)
        try:
            with hardware.graph_options(self._config, stage.adversarial):
                self._train(trainer, status, action, began)
        finally:
            hardware.free(trainer.variables().values(), strategy)

    def _train(self, trainer: Trainer, status: StageStatus, action: Action, began: float) -> None:
        context = self._context
        stage = trainer.stage
        resumed = None if action is Action.BEGIN else checkpoints.restore(trainer, self._run, status)
        origin = resumed.origin if resumed else checkpoints.initialize(trainer, self._run, self._opened_start)
        context.cluster.wait()  # All have read before the chief writes.
        self._record()
        self._start = None

        kept = None if action is Action.BEGIN else status.model
        if kept is None and context.cluster.is_chief:
            self._set_aside(stage, status, action)
        rule = self._rule if stage.reward_function else None
        identity = StageState(stage=stage.name, origin=origin, causal_only=stage.causal_only, rule=rule)
        checkpointer = Checkpointer(self._run, context.cluster, context.budget, trainer, identity, kept)
        if resumed:
            checkpointer.resume(resumed)
        if resumed and action is Action.REMAKE_MODEL:
            self._remake_model(checkpointer, stage, resumed.step)
            return
        log.info("%s: %s.", stage, f"resumes at step {resumed.step}" if resumed else "begins")
        StageLoop(context, trainer, checkpointer, resumed, began).run()
        self._trained.append(stage.name)

    def _opened_start(self) -> Model | None:
        """Only a stage with no model before it needs the start, so a run that has begun hardly ever does."""
        if self._start is None and self._run.has_trained():
            self._start = resolver.reopen_start(self._config, self._run)
        return self._start

    def _record(self) -> None:
        cluster = self._context.cluster
        if cluster.is_chief and not self._has_recorded:
            is_new = not self._run.has_trained()
            run_corpus.record_corpus(self._config, self._context.corpus, self._run, self._start)
            self._run.update(config=self._config.values())
            if is_new:
                self._run.update(start=resolver.start_name(self._config))
            self._record_description()
            self._record_user_code()
            hardware.report(self._config, cluster.strategy.num_replicas_in_sync)
        self._has_recorded = True

    def _record_user_code(self) -> None:
        """`run.json` lists every version of the user's files that the run has trained with."""
        recorded = self._run.manifest().get("user_code", {})
        for setting, digest in self._code_digests.items():
            versions = recorded.setdefault(setting, [])
            if versions[-1:] != [digest]:
                if versions:
                    log.warning(
                        "The file of --%s has changed since this run last trained. It goes on with it.", setting
                    )
                versions.append(digest)
                self._run.update(user_code=recorded)

    def _record_description(self) -> None:
        if self._config.training.description and self._context.cluster.is_chief:
            self._run.update_card(description=self._config.training.description)

    def _set_aside(self, stage: Stage, status: StageStatus, action: Action) -> None:
        """Clears away what the stage cannot use. No model is deleted, not even a damaged one."""
        if status.is_outdated:
            log.info("%s begins again, because the stage before it has been trained further.", stage)
        if action is Action.BEGIN:
            self._run.drop_checkpoints(stage.name, keep=0)
        if copy := self._run.set_aside(stage.name):
            log.info("Its earlier model is now %s.", copy)

    def _remake_model(self, checkpointer: Checkpointer, stage: Stage, step: int) -> None:
        if checkpointer.needs_start():
            checkpointer.measure_start(step)
        else:
            checkpointer.check(step)
        if checkpointer.has_model:
            log.info("%s had lost its model, which is now made from its checkpoint.", stage)
        elif self._context.cluster.is_chief:
            self._run.drop_checkpoints(stage.name, keep=0)
            log.warning("%s has lost its model. Repeat the command to train it again.", stage)


@contextlib.contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM ask for a save at the end of the step. SIGTERM then goes on to end the process."""
    received = set()

    def ask_to_stop(number: int, _frame: object) -> None:
        received.add(number)
        stop.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, ask_to_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if signal.SIGTERM in received:
            if callable(callers_handler := previous[signal.SIGTERM]):
                callers_handler(signal.SIGTERM, None)
            raise SystemExit(128 + signal.SIGTERM)
