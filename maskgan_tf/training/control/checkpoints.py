"""Where a stage's weights come from, and where they go: its checkpoints, and the model that it keeps."""

import dataclasses
import logging
from collections.abc import Callable, Iterable
from typing import Any, cast

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.models.family import Family
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.masked_lm.discriminator import PublishedDiscriminator, first_weights
from maskgan_tf.store import snapshots
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run
from maskgan_tf.store.snapshots import Header, Snapshot, StageState, has_discriminator
from maskgan_tf.training import resolver
from maskgan_tf.training.control.budget import Budget
from maskgan_tf.training.control.plan import StageStatus, command_plan, predecessor
from maskgan_tf.training.control.selection import selection_for
from maskgan_tf.training.runtime.cluster import Cluster
from maskgan_tf.training.trainers import Metrics, Trainer
from maskgan_tf.training.validation import Validator

log = logging.getLogger(__name__)

# Only one checkpoint of more bytes than this is kept, and its arrays are deleted when its stage ends.
LARGE_CHECKPOINT = 256 << 20


class Checkpointer:
    """Checks a stage on held-out text, and saves its model and its checkpoints.

    The model is replaced only by weights that beat it when both are measured in the same way.

    Args:
        identity: what every file of the stage records: its `stage`, `origin`, `causal_only` and `rule`.
        kept: the model that the stage has from an earlier command.
    """

    def __init__(
        self, run: Run, cluster: Cluster, budget: Budget, trainer: Trainer, identity: StageState, kept: Header | None
    ) -> None:
        self.selection = selection_for(trainer.stage, trainer.config)
        self.validator = Validator(trainer, budget.checked_tokens)
        self.has_model = kept is not None
        self._run = run
        self._cluster = cluster
        self._budget = budget
        self._trainer = trainer
        self._stage = trainer.stage
        self._identity = identity
        self._kept = kept
        self._kept_step = kept.state.step if kept else 0
        self._has_checkpoint = False
        self._copy_before_replacing = False
        self._eval_config: dict[str, Any] | None = None

    def resume(self, state: StageState) -> None:
        """Metrics that another reward function gave are left behind, so the stage measures its start afresh."""
        failures = int(state.selection.get("failures", 0))
        self._has_checkpoint = True
        if state.rule != self._identity.rule:
            self._copy_before_replacing = self.has_model and failures > 0
            return
        self.selection.failures = 0 if state.ended else failures
        if self.selection.measures_start:  # Any other selection compares with the kept model's own metrics.
            self.selection.restore_reference(state.selection)

    def needs_start(self) -> bool:
        """Whether the selection compares with the starting weights, and has not measured them."""
        return self.selection.measures_start and not self.selection.reference

    def measure_start(self, step: int) -> Metrics:
        """Takes the weights at hand as the reference, and keeps them as the model until others pass."""
        self._kept = None
        self._kept_step = step
        self._eval_config = self.validator.eval_config()
        measured = self._measure()
        self.selection.compare_with(measured | self.validator.references())
        self.save_model(step)
        return measured | self.selection.logged()

    def check(self, step: int) -> Metrics:
        """Measures the weights, and saves them as the stage's model if the selection keeps them."""
        if self._eval_config is None:
            self._eval_config = self.validator.eval_config()
            self._compare_with_kept_model()
        measured = self._measure()
        if self.selection.keeps(measured):
            self.save_model(step)
        elif not self.selection.reference:
            raise UserError(f"{self._stage} diverged: held-out perplexity is not finite. Lower the learning rate.")
        elif step <= self._kept_step:  # After a kill, training is on its way back to the kept model.
            self.selection.failures = 0
        return measured | self.selection.logged()

    def _measure(self) -> Metrics:
        measured = self.validator.measure()
        agreed, _ = self._cluster.agree(list(measured.values()))
        return dict(zip(measured, agreed, strict=True))

    def _compare_with_kept_model(self) -> None:
        if self._kept is None or not self._stage.trains_generator:
            return
        state = self._kept.state
        if state.eval_config in (None, self._eval_config) and state.rule == self._identity.rule:
            self.selection.restore_reference(state.selection)
            return
        log.debug("Measuring the kept model again, as held-out text is now measured in another way.")
        family = self._trainer.family
        current = family.arrays()
        family.load_matching(self._run.model(self._stage.name).arrays)
        self.selection.compare_with(self._measure() | self.validator.references())
        self.selection.failures = 0
        family.load_matching(current)
        self._copy_before_replacing = _task(self._kept.config) != _task(self._trainer.config)

    def save_model(self, step: int) -> None:
        self.has_model = True
        if not self._cluster.is_chief:
            return
        if self._copy_before_replacing:
            copy = self._run.keep_copy(self._stage.name)
            log.info("The earlier model, which was chosen for other settings, is now %s.", copy)
            self._copy_before_replacing = False
        arrays = self._trainer.family.arrays()
        state = self._state(
            step,
            digest=snapshots.digest(arrays),
            eval_config=self._eval_config,
            precedes_checkpoints=not self._has_checkpoint,
        )
        self._run.save_model(self._snapshot(arrays, state))

    def save_checkpoint(self, step: int, progress: float, ended: str | None) -> None:
        """A large stage that has ended keeps no arrays. To train further, it goes on from its model."""
        self._has_checkpoint = True
        if not self._cluster.is_chief:
            return
        is_large = self._trainer.state_bytes() > LARGE_CHECKPOINT
        arrays = {} if ended and is_large else self._trainer.arrays()
        state = self._trainer.with_own_state(self._state(step, ended=ended, progress=progress))
        self._run.save_checkpoint(self._snapshot(arrays, state), keep=1 if ended or is_large else 2)

    def _state(self, step: int, **fields: Any) -> StageState:
        budget = self._budget
        selection = self.selection.to_json()
        return dataclasses.replace(
            self._identity, step=step, selection=selection, plan=budget.plan, clock=budget.clock(), **fields
        )

    def _snapshot(self, arrays: Weights, state: StageState) -> Snapshot:
        return Snapshot(arrays, self._trainer.config, state.to_json(), self._trainer.frozen())


def _task(config: Config) -> tuple[object, ...]:
    """The settings that make a model good for one use and not another."""
    training = config.training
    return training.mask_strategy, training.sequence_length, training.carry_state


def restore(trainer: Trainer, run: Run, status: StageStatus) -> StageState | None:
    """Loads the stage's checkpoint, or else its model, and returns its state. None means that the stage must begin."""
    name = trainer.stage.name
    checkpoint = run.checkpoint(name)
    if checkpoint and checkpoint.arrays:
        trainer.restore(checkpoint.arrays, checkpoint.state)
        return checkpoint.state
    if status.model is None:
        return None
    state = (checkpoint or status.model).state
    if state.precedes_checkpoints and state.plan == command_plan(trainer.config):
        return None  # It was killed before its first checkpoint. Beginning again gives the weights of an unbroken run.
    trainer.restore(run.model(name).arrays, state)
    return state


def initialize(trainer: Trainer, run: Run, open_start: Callable[[], Model | None]) -> dict[str, str] | None:
    """Gives a stage its first weights. Returns the `stage` and `digest` of the run's model that they came from."""
    family = trainer.family
    stage = trainer.stage.name
    family.initialize(trainer.config.training.seed, trainer.corpus)
    origin = None
    taken: list[str] = []
    if earlier := predecessor(run, trainer.stage):
        state = earlier.state
        origin = {"stage": state.stage, "digest": str(state.digest)}
        taken = _warm_start(
            family, run.model(state.stage).arrays, state.causal_only, earlier.config, stage, state.stage
        )
    elif start := open_start():
        taken = _warm_start(family, start.weights, start.causal_only, start.config, stage, start.name)
    else:
        log.debug("%s starts fresh.", stage)
    if not has_discriminator(taken):
        load_published_discriminator(family)
    trainer.begin()
    return origin


def load_published_discriminator(family: Family) -> None:
    """Gives the family's discriminator its published weights, if it is of that kind."""
    if family.adversarial and family.settings.has_published_discriminator:
        name = family.settings.discriminator
        published = resolver.open_published_discriminator(name)
        taken = family.load_matching(first_weights(published.vocabulary, published.weights))
        discriminator = cast(PublishedDiscriminator, family.discriminator)
        if set(family.names_of([discriminator.vocabulary_json, *discriminator.encoder.weights])) - set(taken):
            raise UserError(f"{name} has changed since this run began. Train again in a new --base_directory.")


def _warm_start(
    family: Family, weights: Weights, causal_only: bool, config: Config, stage: str, source: str
) -> list[str]:
    """Returns the names of the weights that were taken."""
    both = (config.model, family.settings)
    if both[0].discriminator != both[1].discriminator and not all(each.has_builtin_discriminator for each in both):
        weights = {name: value for name, value in weights.items() if name.startswith("generator.")}
    taken, copied = family.warm_start(weights, causal_only)
    variables = family.named_weights()
    was = config.model.shape(with_discriminator=False)
    now = family.settings.shape(with_discriminator=False)
    changes = [f"--{name}={was[name]}" for name in now if name in was and was[name] not in (None, now[name])]
    if not any(len(variables[name].shape) > 1 for name in taken):
        remedy = f"Use {' '.join(changes)}." if changes else "It is another kind of model."
        raise UserError(f"The weights of {source} do not fit these settings. {remedy}")
    not_fresh = {*taken, *copied, *family.frozen()}
    fresh = [name for name in variables if name not in not_fresh]
    clauses = [f"takes over from {source}: {_parts(taken)}"]
    if copied:
        clauses.append(f"copies from the generator: {_parts(copied)}")
    if fresh:
        clauses.append(f"starts fresh: {_parts(fresh)}")
    # Someone who has changed the architecture should hear what was lost.
    log.log(logging.INFO if changes and fresh else logging.DEBUG, "%s %s.", stage, "; ".join(clauses))
    return taken


def _parts(names: Iterable[str]) -> str:
    """Such as "generator (embedding, decoder), critic (head)"."""
    networks: dict[str, dict[str, None]] = {}
    for name in names:
        network, part, *_ = name.replace(".trunk.", ".").split(".")
        networks.setdefault(network, {})[part.replace("_", " ")] = None
    return ", ".join(f"{network} ({', '.join(parts)})" for network, parts in networks.items())
