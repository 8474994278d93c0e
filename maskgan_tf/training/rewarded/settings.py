"""What naming a reward function changes in a run's settings. It loads no TensorFlow."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run

Values = dict[str, Any]

# docs/rewards.md has the measurements behind these.
_RECIPE = {
    "dis_steps": 0,  # The discriminator learns along the way.
    "gan_steps": 150,
    "gan_batch_size": 16,
    "num_rollouts": 4,
    "gan_learning_rate": 8e-4,
    "critic_learning_rate": 0.02,
    "baseline_method": "corrected_critic",
    "kl_weight": 0.15,
    "guard_perplexity_ratio": 100.0,  # Text that keeps a rule is meant to differ from the held-out text.
}
# The given text decides much of a fill's score, so fills alone need a weaker anchor and larger steps.
_FILLS_RECIPE = {"gan_learning_rate": 3e-3, "kl_weight": 0.02}
# A wide network's steps are slow, and it needs fewer and smaller ones.
_WIDE = 384
_WIDE_RECIPE = {"gan_steps": 60, "gan_batch_size": 8, "gan_learning_rate": 1e-4}
_NAMING_THE_TEXT = ("data_set", "data_path")


def for_command(config: Config, function_name: str) -> Config:
    """The config of a command that names a function, before its folder is opened."""
    training = config.training
    if training.strategy == "multi_worker":
        raise UserError("--reward_function runs on one machine. Use --strategy=mirrored for all of its GPUs.")
    if training.base_directory or not training.init_from:
        return config
    # A folder that is named after the data would often be the start itself.
    name = f"{Path(training.init_from).expanduser().resolve().stem}-{function_name.strip('<>_')}"
    return config.replace(base_directory=Path("runs", re.sub(r"[^\w.-]", "_", name)))


def with_function(layers: Values, given: Values, run: Run, start: Model | None) -> Values:
    """The `layers` of settings under those that the user has `given`, for a command that names a function."""
    if layers.get("reward_weight"):
        return layers
    if run.has_begun("gan"):
        raise UserError(
            f"The gan stage in {run.path} was trained without a reward function. To train towards one, add "
            f"--init_from={shlex.quote(str(run.path))} and name a new --base_directory."
        )
    if run.has_trained():  # What it holds for its gan stage was chosen for one without a function.
        layers = {name: value for name, value in layers.items() if name not in _RECIPE}
    elif start and "init_from" in given:
        layers = _text_of(start, layers | given) | layers
    return layers | {"reward_weight": 1.0}


def _text_of(start: Model, values: Values) -> Values:
    """The start's data settings, unless the user names another text."""
    data = vars(start.config.data)
    named = {name: values[name] for name in _NAMING_THE_TEXT if name in values}
    if not named and data["data_set"] == "text" and not data["data_path"]:
        raise UserError(
            f"{start.name} does not say which text it was trained on, and real text keeps the model's own natural. "
            "Give --data_path=FILE."
        )
    return data if named.items() <= data.items() else {}


def check_needs_no_function(layers: Values, given: Values, run: Run) -> None:
    if layers.get("reward_weight"):
        raise UserError(
            f"{run.path} is trained towards a reward function, which a run never stores. To go on, name it again with "
            "--reward_function=FILE.py:NAME. To train without it, use --init_from with a new --base_directory."
        )
    if given.get("reward_weight"):
        raise UserError("--reward_weight needs --reward_function=FILE.py:NAME.")


def defaults(config: Config, width: int) -> Mapping[str, object]:
    """In place of the usual defaults, for a network whose matrix products are this wide."""
    given = config.given_values()
    blanks = given.get("mask_strategy", "mixed")
    values: dict[str, object] = {**_RECIPE, "whole_text_share": 0.5 if blanks == "mixed" else 0.0}
    if width >= _WIDE:
        values |= _WIDE_RECIPE
    elif blanks not in ("mixed", "all") and not given.get("whole_text_share"):
        values |= _FILLS_RECIPE
    if config.training.init_from and "stages" not in given:
        values["mle_steps"] = 0
    return values
