"""Where a stage's first weights come from, and whether stored ones fit."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.networks.maskgan import MaskGAN, Weights
from maskgan_tf.run import IMPORTED, Run, Snapshot

log = logging.getLogger(__name__)


def digest(arrays: Weights) -> str:
    """Identifies a model, so that a later stage notices when it has been trained further."""
    return hashlib.sha256(
        b"".join(hashlib.sha256(arrays[name].tobytes()).digest() for name in sorted(arrays))
    ).hexdigest()[:16]


def is_outdated(run: Run, facts: Mapping[str, Any]) -> bool:
    """Whether the model that a stage started from has changed since."""
    origin = facts.get("origin")
    if not origin or origin["stage"] not in run.stages():
        return False
    current = run.model(origin["stage"]).facts
    return current["digest"] != origin["digest"] or is_outdated(run, current)


def predecessor(run: Run, stage: str) -> Snapshot | None:
    """The run's latest up-to-date model from before this stage."""
    earlier = (IMPORTED, *STAGES[: STAGES.index(stage)])
    models = (run.model(name) for name in reversed(run.stages()) if name in earlier)
    return next((model for model in models if not is_outdated(run, model.facts)), None)


def check_architecture(stored: Snapshot, config: Config, with_discriminator: bool, run: Run) -> None:
    def shape(of: Config) -> dict[str, object]:
        values = vars(of.model) | {"reward": "full_vocabulary" if of.gan.reward == "full_vocabulary" else "sampled"}
        values["dis_rnn_size"] = of.model.dis_rnn_size or of.model.rnn_size
        values["dis_num_layers"] = of.model.dis_num_layers or of.model.num_layers
        return {k: v for k, v in values.items() if with_discriminator or not k.startswith(("dis", "critic", "reward"))}

    was, now = shape(stored.config), shape(config)
    if changes := [f"--{name}={was[name]}, not {now[name]}" for name in now if was[name] != now[name]]:
        raise UserError(
            f"The {stored.facts['stage']} stage in {run.path} has another architecture: {'; '.join(changes)}. "
            f"Use those values, or a new --base_directory (with --init_from={run.path} to keep what fits)."
        )


def start(model: MaskGAN, stage: str, config: Config, counts: np.ndarray, source: Snapshot | None, name: str) -> None:
    """Gives a stage its first weights, and says what it took over from the source called `name`."""
    model.initialize(config.training.seed, counts)
    taken: list[str] = []
    if source is not None:
        weights = dict(source.arrays)
        if source.facts.get("blind"):  # A language model has trained no encoder: its decoder starts both.
            weights |= _renamed(weights, "generator.decoder.", "generator.encoder.")
        weights.setdefault("generator.encoder.embedding.table", weights["generator.embedding.table"])
        taken = model.take_over(weights)
        if source.facts.get("blind") and config.model.architecture == "aligned":
            taken = [weight for weight in taken if not weight.startswith("generator.encoder.")]
    copied: list[str] = []
    if model.adversarial and source is not None:
        like_generator = _renamed(model.arrays(), "generator.", "discriminator.")
        like_generator["discriminator.word_head.word_bias"] = like_generator["discriminator.softmax_bias"]
        copied = model.take_over({key: value for key, value in like_generator.items() if key not in taken})
    fresh = [weight for weight in model.named() if weight not in taken + copied]
    clauses = [
        f"takes over from {name}: {_parts(taken)}" if taken else "",
        f"copies from the generator: {_parts(copied)}" if copied else "",
        f"starts fresh: {_parts(fresh) if taken else 'everything'}" if fresh else "",
    ]
    log.info("%s %s.", stage, "; ".join(filter(None, clauses)))


def _renamed(weights: Weights, old: str, new: str) -> dict[str, np.ndarray]:
    return {new + name.removeprefix(old): value for name, value in weights.items() if name.startswith(old)}


def _parts(names: Iterable[str]) -> str:
    """Such as "generator (embedding, decoder), critic (head)"."""
    networks: dict[str, dict[str, None]] = {}
    for name in names:
        network, part, *rest = name.split(".")
        attention = part == "readout" and rest[0] in ("keys", "mix", "query", "score")
        networks.setdefault(network, {})["attention" if attention else part.replace("_", " ")] = None
    return ", ".join(f"{network} ({', '.join(parts)})" for network, parts in networks.items())
