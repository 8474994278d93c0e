"""Whether a stage begins, resumes or is done. `read_status` looks at the run folder, and `plan` decides."""

import enum
from dataclasses import dataclass
from typing import Any

from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.store.run import IMPORTED, Run
from maskgan_tf.store.snapshots import DamageError, Header, StageState
from maskgan_tf.training.stages import Stage, chosen_stages


class Action(enum.Enum):
    BEGIN = enum.auto()
    RESUME = enum.auto()
    REMAKE_MODEL = enum.auto()  # The stage has ended, and its model is lost. The checkpoint can give another.
    DONE = enum.auto()


@dataclass(frozen=True)
class StageStatus:
    """A stage's model and its newest checkpoint, where they can be read.

    Attributes:
        is_outdated: the model that the stage started from has changed since.
        is_passed: a later stage has begun.
    """

    model: Header | None = None
    checkpoint: Header | None = None
    is_outdated: bool = False
    is_passed: bool = False

    @property
    def latest(self) -> Header | None:
        return self.checkpoint or self.model


def plan(stage: Stage, status: StageStatus, config: Config) -> Action:
    """What a command with these settings should do with a stage."""
    has_weights = status.model is not None or bool(status.checkpoint and status.checkpoint.names)
    if status.latest is None or status.is_outdated or not has_weights:
        return Action.BEGIN
    state = status.latest.state
    steps = stage.steps(config)
    if status.checkpoint and not state.ended:  # It was interrupted.
        has_more_to_do = True
    elif state.step >= steps:
        has_more_to_do = False
    elif steps > stage.steps(status.latest.config):  # It ended early, but now has more steps than it had then.
        has_more_to_do = True
    elif status.checkpoint is None:  # With the checkpoints gone, only a later stage shows that this one ended.
        has_more_to_do = not status.is_passed
    else:
        minutes = config.training.max_minutes
        has_more_time = state.ended == "time" and (minutes is None or minutes > state.plan["minutes"])
        has_more_to_do = has_more_time and not (stage.is_warm_up and status.is_passed)
    if has_more_to_do:
        return Action.RESUME
    return Action.DONE if status.model else Action.REMAKE_MODEL


def command_plan(config: Config) -> dict[str, Any]:
    """The time and the steps of a command. One with the same plan as an interrupted one carries on its clock."""
    steps = {stage.name: stage.steps(config) for stage in chosen_stages(config) if stage.steps(config)}
    return {"minutes": config.training.max_minutes, "steps": steps}


def read_status(run: Run, stage: Stage) -> StageStatus:
    model = run.model_header(stage.name) if run.has_intact_model(stage.name) else None
    checkpoint = run.checkpoint_header(stage.name)
    latest = checkpoint or model
    is_outdated = latest is not None and _is_outdated(run, latest.state)
    is_passed = any(run.has_begun(name) for name in STAGES[STAGES.index(stage.name) + 1 :])
    return StageStatus(model, checkpoint, is_outdated, is_passed)


def predecessor(run: Run, stage: Stage) -> Header | None:
    """The run's latest up-to-date model from before this stage."""
    for name in reversed((IMPORTED, *STAGES[: STAGES.index(stage.name)])):
        if run.has_begun(name):
            header = run.model_header(name)
            if not _is_outdated(run, header.state):
                return header
    return None


def _is_outdated(run: Run, state: StageState) -> bool:
    if not state.origin or state.origin["stage"] not in run.stages():
        return False
    try:
        current = run.model_header(state.origin["stage"]).state
    except DamageError:
        return False
    return current.digest != state.origin["digest"] or _is_outdated(run, current)


def check_architecture(run: Run, config: Config, stages: list[Stage]) -> None:
    """Refuses settings that the stored weights do not fit. With `--init_from`, a new stage keeps whatever does."""
    statuses = [read_status(run, stage) for stage in stages]
    for stage, status in zip(stages, statuses, strict=True):
        if status.latest:
            _check_shape(run, config, status.latest, stage.adversarial)
    takes_over = plan(stages[0], statuses[0], config) is Action.BEGIN and not config.training.init_from
    if takes_over and (earlier := predecessor(run, stages[0])):
        _check_shape(run, config, earlier, with_discriminator=False)


def _check_shape(run: Run, config: Config, stored: Header, with_discriminator: bool) -> None:
    was = stored.config.model.shape(with_discriminator)
    now = config.model.shape(with_discriminator)
    changes = [f"--{name}={was[name]}, not {now[name]}" for name in now if name in was and was[name] != now[name]]
    if changes:
        raise UserError(
            f"The {stored.state.stage} stage in {run.path} has another architecture: {'; '.join(changes)}. "
            f"Use those values, or a new --base_directory (with --init_from={run.path} to keep what fits)."
        )
