"""The one place where settings are resolved, for `maskgan_tf.train` and the command alike. It loads no TensorFlow.

From the weakest to the strongest:
1. the program's defaults, and for automatic settings the family's, which `recipe.settle` fills in from the corpus;
2. the run's own settings, once it has trained;
3. the caller's `defaults`, such as those of the TF1 original;
4. the family's settings of the model to start from;
5. what the user gave.
"""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.store.model import Model, open_model
from maskgan_tf.store.run import IMPORTED, Run
from maskgan_tf.training.rewarded import settings as reward_settings

log = logging.getLogger(__name__)

Values = dict[str, Any]

# What one command asks for. The next command in the same folder does not inherit it.
_PER_COMMAND = ("base_directory", "stages", "max_minutes", "init_from", "init_stage", "profile", "strategy")
_PATHS = ("data_path", "valid_path", "test_path")
_NAMING_THE_FOLDER = ("base_directory", "data_set", "data_path")


def folder_for(config: Config, defaults: Mapping[str, Any]) -> Run:
    values = {**defaults, **given_values(config)}
    return Run(
        Config().replace(**{name: values[name] for name in _NAMING_THE_FOLDER if name in values}).run_directory()
    )


def given_values(config: Config) -> Values:
    """What the user set, with absolute paths, so that a run can go on from another working folder."""
    values = config.given_values()
    for name in values.keys() & _PATHS:
        values[name] = str(Path(values[name]).expanduser().absolute())
    return values


def resolve(config: Config, defaults: Mapping[str, Any], rewarded: bool = False) -> tuple[Config, Model | None]:
    """The settings to train with, and the model to start from if the run has not begun and there is one.

    `rewarded` says that the command names a reward function.
    """
    run = folder_for(config, defaults)
    given = given_values(config)
    start = None
    if run.has_trained():
        stored = {name: value for name, value in run.config().values().items() if name not in _PER_COMMAND}
        _check_same_kind(config, run)
        layers = stored | dict(defaults) | _from_earlier_start(config, run)
    else:
        start = open_start(config)
        layers = dict(defaults) | (_inherited(start, defaults) if start else {})
    if rewarded:
        layers = reward_settings.with_function(layers, given, run, start)
    else:
        reward_settings.check_needs_no_function(layers, given, run)
    # The family that the user chose stays, even if all of its settings are at their defaults.
    blank = Config(model=type(config.model)())
    return blank.replace(**layers | given | {"base_directory": str(run.path)}), start


def check_has_text(config: Config, defaults: Mapping[str, Any]) -> None:
    values = {**defaults, **config.given_values()}
    names_text = values.get("data_set", "text") != "text" or values.get("data_path")
    if not names_text and not folder_for(config, defaults).has_trained():
        raise UserError("There is no text to train on. Give --data_path=FILE, or try --flagfile=demo.flags.")


def start_name(config: Config) -> str | None:
    """The model that a new run begins with, as `open_model` takes it."""
    name = config.training.init_from or config.model.starts_from()
    if name and Path(name).expanduser().exists():
        return str(Path(name).expanduser().resolve())
    return name


def open_start(config: Config) -> Model | None:
    name = start_name(config)
    return open_model(name, config.training.init_stage) if name else None


def reopen_start(config: Config, run: Run) -> Model | None:
    """The start of a run that has begun, for a stage that has no earlier one to take over from."""
    name = start_name(config) if config.training.init_from else run.manifest().get("start")
    if not name:
        return None
    start = open_model(name, config.training.init_stage)
    if not start.vocabulary.grows and start.vocabulary.tokens != run.vocabulary().tokens:
        raise UserError(
            f"{name} has another vocabulary than {run.path}. To start from it, name a new --base_directory."
        )
    return start


def _inherited(start: Model, defaults: Mapping[str, Any]) -> Values:
    values = _family_values(start.config, start.has_discriminator)
    is_trained = start.stage in (IMPORTED, *STAGES)  # A pretrained model as it comes has no window of its own.
    if is_trained and "sequence_length" not in defaults:
        values["sequence_length"] = start.config.training.sequence_length
    return values


def _family_values(config: Config, with_discriminator: bool) -> Values:
    """The settings of a model's family. Those of a discriminator that it lacks stay open."""
    fields = dataclasses.fields(config.model)
    kept = [field.name for field in fields if with_discriminator or field.metadata["shapes"] != "discriminator"]
    return {name: getattr(config.model, name) for name in kept}


def _from_earlier_start(config: Config, run: Run) -> Values:
    """A run that has begun stands in for its start, which may be gone by now."""
    if not config.training.init_from:
        return {}
    name = start_name(config)
    if name not in (run.manifest().get("start", name), str(run.path.resolve())) and Path(str(name)).exists():
        log.warning(
            "%s has begun already, so --init_from is not used. To use it, name a new --base_directory.", run.path
        )
    return _family_values(run.config(), with_discriminator=run.has_begun("dis") or run.has_begun("gan"))


def _check_same_kind(config: Config, run: Run) -> None:
    stored = run.config().model
    foreign = config.given_values().keys() & (vars(config.model).keys() - vars(stored).keys())
    if foreign and not isinstance(config.model, type(stored)):
        raise UserError(
            f"{run.path} holds another kind of model, which has no --{min(foreign)}. "
            "Leave that out to go on with it, or name a new --base_directory."
        )
