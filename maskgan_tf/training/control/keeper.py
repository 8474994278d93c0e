"""Checking a stage on held-out text, and saving its model and its checkpoints."""

import functools
import logging

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.store import snapshots
from maskgan_tf.store.snapshots import Facts, Header, Snapshot
from maskgan_tf.training.control.selection import Selection
from maskgan_tf.training.job import Job
from maskgan_tf.training.trainers import Trainer
from maskgan_tf.training.validation import Validator

log = logging.getLogger(__name__)

# A checkpoint of more bytes than this has no spare, and none of its arrays outlive the stage.
LARGE_CHECKPOINT = 256 << 20


class Keeper:
    """The stage's model is replaced only by weights that beat it when both are measured in the same way.

    Args:
        kept: the model that the stage has from an earlier command.
        origin: the `stage` and `digest` of the model that the stage started from.
    """

    def __init__(self, job: Job, trainer: Trainer, kept: Header | None, origin: Facts | None) -> None:
        self.selection = trainer.stage.selection(job.config)
        self.has_model = kept is not None
        self._job = job
        self._trainer = trainer
        self._stage = trainer.stage
        self._origin = origin
        self._kept = kept
        self._kept_step = kept.facts["step"] if kept else 0
        self._has_checkpoint = False
        self._copy_before_replacing = False
        self._yardstick: Facts | None = None

    def resume(self, facts: Facts) -> None:
        stored = facts.get("selection", {})
        self._has_checkpoint = True
        self.selection.failures = 0 if facts.get("ended") else stored.get("failures", 0)
        if self.selection.measures_start:  # Any other bar is the kept model's own figure.
            self.selection.bar = Selection.bar_in(stored)

    @functools.cached_property
    def validator(self) -> Validator:
        """Made late, when the speed of a step says how much text a check can afford."""
        [tokens], _ = self._job.cluster.agree([self._job.budget.checked_tokens()])
        return self._stage.validator(self._trainer, int(tokens))

    def measure_start(self) -> dict[str, float]:
        """Sets the bar by the weights that the stage begins with, and keeps them until others pass it."""
        self._kept = None
        self._yardstick = self.validator.yardstick()
        measured = self._measure()
        self.selection.compare_with(measured | self.validator.references())
        self.save_model(0)
        return measured | self.selection.beside()

    def check(self, step: int) -> dict[str, float]:
        """Measures the weights, and saves them as the stage's model if they earn it."""
        if self._yardstick is None:
            self._yardstick = self.validator.yardstick()
            self._take_bar_from_kept_model()
        measured = self._measure()
        if self.selection.keeps(measured):
            self.save_model(step)
        elif not self.selection.bar:
            raise UserError(f"{self._stage} diverged: held-out perplexity is not finite. Lower the learning rate.")
        elif step <= self._kept_step:  # After a kill, training is on its way back to the kept model.
            self.selection.failures = 0
        return measured | self.selection.beside()

    def _measure(self) -> dict[str, float]:
        measured = self.validator.measure()
        agreed, _ = self._job.cluster.agree(list(measured.values()))
        return dict(zip(measured, agreed, strict=True))

    def _take_bar_from_kept_model(self) -> None:
        if self._kept is None or not self._stage.trains_generator:
            return
        facts = self._kept.facts
        if "yardstick" in facts and facts["yardstick"] in (None, self._yardstick):  # None: it was never measured.
            self.selection.bar = Selection.bar_in(facts["selection"])
            return
        log.debug("Measuring the kept model again, as held-out text is now measured in another way.")
        family = self._trainer.family
        current = family.arrays()
        family.take_over(self._job.run.model(self._stage.name).arrays)
        self.selection.compare_with(self._measure() | self.validator.references())
        self.selection.failures = 0
        family.take_over(current)
        self._copy_before_replacing = _task(self._kept.config) != _task(self._job.config)

    def save_model(self, step: int) -> None:
        self.has_model = True
        if not self._job.cluster.is_chief:
            return
        if self._copy_before_replacing:
            copy = self._job.run.keep_copy(self._stage.name)
            log.info("The earlier model, which was chosen for other settings, is now %s.", copy)
            self._copy_before_replacing = False
        arrays = self._trainer.family.arrays()
        facts = self._facts(step) | {
            "digest": snapshots.digest(arrays),
            "yardstick": self._yardstick,
            "precedes_checkpoints": not self._has_checkpoint,
        }
        self._job.run.save_model(Snapshot(arrays, self._job.config, facts, self._trainer.frozen()))

    def save_checkpoint(self, step: int, progress: float, ended: str | None) -> None:
        """A large stage that has ended keeps its facts alone. To train further, it goes on from its model."""
        self._has_checkpoint = True
        if not self._job.cluster.is_chief:
            return
        is_large = self._trainer.state_bytes() > LARGE_CHECKPOINT
        arrays = {} if ended and is_large else self._trainer.state()
        facts = self._facts(step) | self._trainer.facts() | {"ended": ended, "progress": progress}
        snapshot = Snapshot(arrays, self._job.config, facts, self._trainer.frozen())
        self._job.run.save_checkpoint(snapshot, keep=1 if ended or is_large else 2)

    def _facts(self, step: int) -> Facts:
        own = {"stage": self._stage.name, "step": step, "origin": self._origin, "blind": self._stage.blind}
        return own | {"selection": self.selection.facts()} | self._job.budget.facts()


def _task(config: Config) -> tuple[object, ...]:
    """The settings that make a model good for one use and not another."""
    training = config.training
    return training.mask_strategy, training.sequence_length, training.carry_state
