"""Where a stage's weights come from: its own checkpoint, the stage before it, or the model that the run starts from."""

import logging
from collections.abc import Callable, Iterable

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.models.family import Family
from maskgan_tf.models.layers import Weights
from maskgan_tf.store.model import Model
from maskgan_tf.store.snapshots import Facts
from maskgan_tf.training.control.standing import Standing, predecessor
from maskgan_tf.training.job import Job
from maskgan_tf.training.trainers import Trainer

log = logging.getLogger(__name__)


def resume(trainer: Trainer, job: Job, standing: Standing) -> Facts | None:
    """Restores the stage's checkpoint, or else its model. Returns their facts, or None if the stage is to begin."""
    name = standing.stage.name
    checkpoint = job.run.checkpoint(name)
    if checkpoint and checkpoint.arrays:
        trainer.restore(checkpoint.arrays, checkpoint.facts)
        return checkpoint.facts
    if standing.model is None:
        return None
    facts = checkpoint.facts if checkpoint else standing.model.facts
    if facts.get("precedes_checkpoints") and job.budget.same_plan(facts):
        return None  # Killed before its first checkpoint. Beginning again gives the weights of an unbroken run.
    trainer.restore(job.run.model(name).arrays, facts)
    return facts


def begin(trainer: Trainer, job: Job, open_start: Callable[[], Model | None]) -> Facts | None:
    """Gives a stage its first weights. Returns the `stage` and `digest` of the run's model that they came from."""
    family = trainer.family
    stage = trainer.stage.name
    family.initialize(job.config.training.seed, job.corpus)
    origin = None
    if earlier := predecessor(job.run, trainer.stage):
        origin = {key: earlier.facts[key] for key in ("stage", "digest")}
        weights = job.run.model(origin["stage"]).arrays
        _warm_start(family, weights, bool(earlier.facts.get("blind")), earlier.config, stage, origin["stage"])
    elif start := open_start():
        _warm_start(family, start.weights, start.blind, start.config, stage, start.name)
    else:
        log.debug("%s starts fresh.", stage)
    trainer.begin()
    return origin


def _warm_start(family: Family, weights: Weights, blind: bool, config: Config, stage: str, source: str) -> None:
    taken, copied = family.warm_start(weights, blind)
    variables = family.named_weights()
    was = config.model.shape(with_discriminator=False)
    now = family.settings.shape(with_discriminator=False)
    changes = [f"--{name}={was[name]}" for name in now if name in was and was[name] not in (None, now[name])]
    if not any(len(variables[name].shape) > 1 for name in taken):
        cure = f"Use {' '.join(changes)}." if changes else "It is another kind of model."
        raise UserError(f"The weights of {source} do not fit these settings. {cure}")
    not_fresh = {*taken, *copied, *family.frozen()}
    fresh = [name for name in variables if name not in not_fresh]
    clauses = [f"takes over from {source}: {_parts(taken)}"]
    if copied:
        clauses.append(f"copies from the generator: {_parts(copied)}")
    if fresh:
        clauses.append(f"starts fresh: {_parts(fresh)}")
    # Someone who has changed the architecture should hear what was lost.
    log.log(logging.INFO if changes and fresh else logging.DEBUG, "%s %s.", stage, "; ".join(clauses))


def _parts(names: Iterable[str]) -> str:
    """Such as "generator (embedding, decoder), critic (head)"."""
    networks: dict[str, dict[str, None]] = {}
    for name in names:
        network, part, *_ = name.replace(".trunk.", ".").split(".")
        networks.setdefault(network, {})[part.replace("_", " ")] = None
    return ", ".join(f"{network} ({', '.join(parts)})" for network, parts in networks.items())
