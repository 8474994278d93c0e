"""Where each stage of a run stands: what it has on disk, whether that still holds, and whether there is more to do."""

import logging
from dataclasses import dataclass

from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.store.run import IMPORTED, Run
from maskgan_tf.store.snapshots import DamageError, Facts, Header
from maskgan_tf.training.control.budget import Budget
from maskgan_tf.training.stages import Stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Standing:
    """A stage's model and newest checkpoint, where they can be read.

    Attributes:
        is_outdated: the model that the stage started from has changed since, so the stage must begin again.
        is_passed: a later stage has begun.
    """

    stage: Stage
    model: Header | None
    checkpoint: Header | None
    is_outdated: bool
    is_passed: bool

    @classmethod
    def of(cls, stage: Stage, run: Run) -> "Standing":
        model = run.model_header(stage.name) if run.has_intact_model(stage.name) else None
        checkpoint = run.checkpoint_header(stage.name)
        latest = checkpoint or model
        is_outdated = latest is not None and _is_outdated(run, latest.facts)
        is_passed = any(run.has_begun(name) for name in STAGES[STAGES.index(stage.name) + 1 :])
        return cls(stage, model, checkpoint, is_outdated, is_passed)

    @property
    def latest(self) -> Header | None:
        return self.checkpoint or self.model

    @property
    def begins(self) -> bool:
        """Whether the stage has nothing of its own to go on from."""
        has_weights = self.model is not None or bool(self.checkpoint and self.checkpoint.names)
        return self.is_outdated or not has_weights

    def has_more_steps(self, config: Config, budget: Budget) -> bool:
        if self.latest is None or self.begins:
            return True
        facts = self.latest.facts
        if self.checkpoint and not facts["ended"]:
            return True
        steps = self.stage.steps(config)
        if facts["step"] >= steps:
            return False
        if steps > self.stage.steps(self.latest.config):
            return True
        if self.checkpoint is None:  # Only a later stage can tell that this one ended.
            return not self.is_passed
        is_built_on = self.stage.is_warm_up and self.is_passed
        return facts["ended"] == "time" and budget.has_more_time_than(facts) and not is_built_on


def predecessor(run: Run, stage: Stage) -> Header | None:
    """The run's latest up-to-date model from before this stage."""
    for name in reversed((IMPORTED, *STAGES[: STAGES.index(stage.name)])):
        if run.has_begun(name):
            header = run.model_header(name)
            if not _is_outdated(run, header.facts):
                return header
    return None


def check_architecture(run: Run, config: Config, standings: list[Standing]) -> None:
    """Refuses settings that the stored weights do not fit. With `--init_from`, a new stage keeps whatever does."""
    for standing in standings:
        if standing.latest:
            _check_shape(run, config, standing.latest, standing.stage.adversarial)
    first = standings[0]
    if first.begins and not config.training.init_from and (earlier := predecessor(run, first.stage)):
        _check_shape(run, config, earlier, with_discriminator=False)


def _check_shape(run: Run, config: Config, stored: Header, with_discriminator: bool) -> None:
    was = stored.config.model.shape(with_discriminator)
    now = config.model.shape(with_discriminator)
    changes = [f"--{name}={was[name]}, not {now[name]}" for name in now if name in was and was[name] != now[name]]
    if changes:
        raise UserError(
            f"The {stored.facts['stage']} stage in {run.path} has another architecture: {'; '.join(changes)}. "
            f"Use those values, or a new --base_directory (with --init_from={run.path} to keep what fits)."
        )


def _is_outdated(run: Run, facts: Facts) -> bool:
    origin = facts.get("origin")
    if not origin or origin["stage"] not in run.stages():
        return False
    try:
        current = run.model_header(origin["stage"]).facts
    except DamageError:
        return False
    return current["digest"] != origin["digest"] or _is_outdated(run, current)
