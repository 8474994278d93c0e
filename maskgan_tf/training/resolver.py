"""The one place where settings are resolved, for `maskgan_tf.train` and the command alike. It loads no TensorFlow.

From the weakest to the strongest:
1. the program's defaults, and for automatic settings the family's, which `recipe.settle` fills in from the corpus;
2. the run's own settings, once it has trained;
3. the caller's `defaults`, such as those of the TF1 original;
4. the family's settings of the model to start from;
5. what the user gave.

A setting that could have no effect is refused or named, and is never recorded as if it had been used.
"""

import dataclasses
import logging
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from maskgan_tf import user_code
from maskgan_tf.config import STAGES, Config
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.models.settings import BETTER_DISCRIMINATOR, HUB_PREFIX, MaskedLmSettings
from maskgan_tf.settings import FROM_FILE, PUBLISHED, form_of
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import IMPORTED, Run
from maskgan_tf.text.vocabulary import Vocabulary
from maskgan_tf.training.recipe import PUBLISHED_DISCRIMINATOR_RECIPE, REWARD_RECIPE

log = logging.getLogger(__name__)

Values = dict[str, Any]

# What one command asks for. The next command in the same folder does not inherit it.
_PER_COMMAND = ("base_directory", "stages", "max_minutes", "init_from", "init_stage", "profile", "strategy")
_PATHS = ("data_path", "valid_path", "test_path")
_NAMING_THE_TEXT = ("data_set", "data_path")
_NAMING_THE_FOLDER = ("base_directory", *_NAMING_THE_TEXT)
_SHAPING_THE_SPLITS = ("valid_fraction", "split_seed", "anonymize", "person_field")
_FOR_A_USER_REWARD = ("reward_weight", "dis_reward_weight", "whole_text_share", "reward_timeout", "guard_variety_share")


def folder_for(config: Config, defaults: Mapping[str, Any], function_name: str | None = None) -> Run:
    """The run that a command means. `function_name` is that of its reward function, if it has one."""
    values = {**defaults, **given_values(config)}
    if "init_from" in values and "base_directory" not in values and (function_name or not _names_text(values)):
        # A folder that is named after the data would often be the start itself.
        purpose = function_name.strip("<>_") if function_name else values.get("stages", ["tuned"])[-1]
        name = f"{Path(values['init_from']).expanduser().resolve().stem}-{purpose}"
        return Run(Path("runs", re.sub(r"[^\w.-]", "_", name)))
    naming = {name: values[name] for name in _NAMING_THE_FOLDER if name in values}
    return Run(Config().replace(**naming).run_directory())


def given_values(config: Config) -> Values:
    """What the user set, with absolute paths, so that a run can go on from another working folder."""
    values = config.given_values()
    for name in values.keys() & _PATHS:
        values[name] = str(Path(values[name]).expanduser().absolute())
    for name in user_code.SETTINGS:
        if form_of(values.get(name)) == FROM_FILE:
            values[name] = user_code.absolute(values[name])
    return values


def resolve(
    config: Config, defaults: Mapping[str, Any], function_name: str | None = None
) -> tuple[Config, Model | None]:
    """The settings to train with, and the model to start from if the run has not begun and there is one."""
    run = folder_for(config, defaults, function_name)
    given = given_values(config)
    start = None
    if run.has_trained():
        stored = {name: value for name, value in run.config().values().items() if name not in _PER_COMMAND}
        _check_same_kind(config, run)
        layers = stored | dict(defaults) | _from_earlier_start(config, run)
        given |= _fixed_by_run(given, run)
    else:
        start = open_start(config)
        layers = dict(defaults) | (_inherited(start, defaults) if start else {})
        given |= _fixed_by_start(given, start) if start else {}
        if start and "init_from" in given and (function_name or not _names_text(layers | given)):
            layers = _text_of(start, layers | given) | layers
        if start and "init_from" in given:
            layers = _as_anonymous_as(start, layers, given)
    if function_name:
        layers = _with_user_reward(layers, run)
    else:
        _check_needs_no_function(layers, given, run)
        if _leaves_out_adversarial_stages(start.config if start else config, {**defaults, **given}, run):
            layers["stages"] = ("lm", "mle")
    for stage in given.get("stages", ()):  # A stage that had no steps before gets some once it is named.
        if layers.get(f"{stage}_steps") == 0:
            del layers[f"{stage}_steps"]
    layers = _with_discriminator(layers, given, run)
    # The family that the user chose stays, even if all of its settings are at their defaults.
    blank = Config(model=type(config.model)())
    return blank.replace(**layers | given | {"base_directory": str(run.path)}), start


def _with_discriminator(layers: Values, given: Values, run: Run) -> Values:
    """The `layers` of settings under those that the user has given, with what follows from the discriminator."""
    for name in user_code.SETTINGS:
        if form_of(layers.get(name)) == FROM_FILE and name not in given:
            raise UserError(
                f"The {name} that this goes on from is code of your own, which runs only when a command names it. "
                f"Give --{name}={shlex.quote(layers[name])}."
            )
    name = given.get("discriminator", "")
    earlier = layers.get("discriminator")
    if not name or name == earlier or not (form_of(name) or form_of(earlier)):
        return layers
    if run.has_trained() and (run.has_begun("dis") or run.has_begun("gan")):
        raise UserError(
            f"{run.path} has another architecture: --discriminator={earlier}, not {name}. To train "
            f"with this one, add --init_from={shlex.quote(str(run.path))} and name a new --base_directory."
        )
    layers = layers | {"dis_sizes": None, "dis_vocabulary_bytes": None}
    if form_of(name) != PUBLISHED:
        return layers
    from maskgan_tf.models.masked_lm.discriminator import recorded_settings

    published = open_published_discriminator(name)
    layers = {key: value for key, value in layers.items() if key not in PUBLISHED_DISCRIMINATOR_RECIPE}
    return layers | recorded_settings(cast(MaskedLmSettings, published.settings).sizes, published.vocabulary)


def open_published_discriminator(name: str) -> Model:
    published = open_model(name)
    if not isinstance(published.settings, MaskedLmSettings):
        raise UserError(
            f"{name} reads from left to right, and a discriminator must be a masked model. "
            f"Try --discriminator={HUB_PREFIX}{BETTER_DISCRIMINATOR}."
        )
    return published


def provide_user_code(config: Config) -> dict[str, str]:
    """Runs the files that the user's own settings name. Returns the SHA-256 of each, by its setting."""
    given = given_values(config)
    named = [name for name in user_code.SETTINGS if form_of(given.get(name)) == FROM_FILE]
    return {name: user_code.provide(given[name], name) for name in named}


def check_strategy(config: Config, function_name: str | None) -> None:
    if function_name and config.training.strategy == "multi_worker":
        raise UserError("--reward_function runs on one machine. Use --strategy=mirrored for all of its GPUs.")


def check_has_text(config: Config, defaults: Mapping[str, Any]) -> None:
    values = {**defaults, **config.given_values()}
    if not (_names_text(values) or values.get("init_from") or folder_for(config, defaults).has_trained()):
        raise UserError("There is no text to train on. Give --data_path=FILE, or try --flagfile=demo.flags.")


def _names_text(values: Mapping[str, Any]) -> bool:
    return values.get("data_set", "text") != "text" or bool(values.get("data_path"))


def _leaves_out_adversarial_stages(config: Config, asked: Values, run: Run) -> bool:
    """They take much of a published model's time, and gain it nothing, so it gets them only if they are asked for."""
    settings = run.config().model if run.has_trained() else config.model
    their_settings = {"stages", "dis_steps", "gan_steps", "discriminator", *vars(config.gan)}
    has_begun = run.has_begun("dis") or run.has_begun("gan")
    return settings.is_pretrained and not has_begun and their_settings.isdisjoint(asked)


def start_name(config: Config) -> str | None:
    """The model that a new run begins with, as `open_model` takes it."""
    name = config.training.init_from or config.model.starts_from()
    if name and Path(name).expanduser().exists():
        return str(Path(name).expanduser().resolve())
    return name


def open_start(config: Config) -> Model | None:
    name = start_name(config)
    if config.training.init_stage and not name:
        raise UserError("--init_stage chooses a stage of the run that --init_from names. Give --init_from too.")
    return open_model(name, config.training.init_stage) if name else None


def reopen_start(config: Config, run: Run) -> Model | None:
    """The start of a run that has begun, for a stage that has no earlier one to take over from."""
    name = start_name(config) if config.training.init_from else run.manifest().get("start")
    if not name:
        return None
    start = open_model(name, config.training.init_stage)
    if start.vocabulary.is_final and start.vocabulary.tokens != run.vocabulary().tokens:
        raise UserError(
            f"{name} has another vocabulary than {run.path}. To start from it, name a new --base_directory."
        )
    return start


def _inherited(start: Model, defaults: Mapping[str, Any]) -> Values:
    values = _family_values(start.config, start.has_usable_discriminator)
    is_trained = start.stage in (IMPORTED, *STAGES)  # A pretrained model as it comes has no window of its own.
    if is_trained and "sequence_length" not in defaults:
        values["sequence_length"] = start.window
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


def _fixed_by_start(given: Values, start: Model) -> Values:
    """The settings that the start's vocabulary has fixed. A pretrained one is still to gain the corpus's words."""
    values = _vocabulary_settings(start.config, start.vocabulary)
    if not start.vocabulary.is_final:
        values = {name: values[name] for name in ("lowercase", "token_pattern")}
    elif given.get("min_count", start.config.data.min_count) <= DataConfig().min_count:
        del values["min_count"]  # It also guards the new text, which may be private though the start's was not.
    return _fixed_by_borrowed_vocabulary(given, values, start.name)


def _fixed_by_run(given: Values, run: Run) -> Values:
    """The settings that the stored vocabulary and held-out text have fixed."""
    manifest = run.manifest()
    stored = run.config()
    values = _vocabulary_settings(stored, run.vocabulary())
    has_corpus = manifest["corpus"] is not None  # Imported weights have met none yet.
    has_learnt_words = not run.borrows_vocabulary() or (manifest.get("start") or "").startswith(HUB_PREFIX)
    unchangeable = {name: getattr(stored.data, name) for name in _SHAPING_THE_SPLITS} | (
        values if has_learnt_words else {}
    )
    for name, value in unchangeable.items():
        if has_corpus and given.get(name, value) != value:
            raise UserError(
                f"{run.path} was trained on another corpus, or with other data settings. Use its --{name}={value}, "
                "or train again in a new --base_directory."
            )
    return _fixed_by_borrowed_vocabulary(given, values, str(run.path))


def _vocabulary_settings(config: Config, vocabulary: Vocabulary) -> Values:
    data = config.data
    return {
        "vocab_size": data.vocabulary_limit,
        "min_count": data.min_count,
        "lowercase": vocabulary.lowercase,
        "token_pattern": vocabulary.token_pattern,
    }


def _fixed_by_borrowed_vocabulary(given: Values, values: Values, source: str) -> Values:
    """Refuses what such a vocabulary cannot honour. Recipes name a size and a minimum count, so those may differ."""
    for name, value in values.items():
        if given.get(name, value) == value:
            continue
        if name == "vocab_size" or (name == "min_count" and given[name] < value):
            log.warning("--%s=%s is not used, as the vocabulary is that of %s.", name, given[name], source)
        else:
            raise UserError(
                f"--{name}={given[name]} cannot change the vocabulary that comes with {source}. Leave it out, or "
                "train a new model with it."
            )
    return {name: value for name, value in values.items() if name in ("vocab_size", "min_count")}


def _with_user_reward(layers: Values, run: Run) -> Values:
    """The `layers` of settings under those that the user has given, for a command that names a function."""
    if layers.get("reward_weight"):
        return layers
    if run.has_begun("gan"):
        raise UserError(
            f"The gan stage in {run.path} was trained without a reward function. To train towards one, add "
            f"--init_from={shlex.quote(str(run.path))} and name a new --base_directory."
        )
    if run.has_trained():  # What it holds for its gan stage was chosen for one without a function.
        layers = {name: value for name, value in layers.items() if name not in REWARD_RECIPE}
    return layers | {"reward_weight": 1.0}


def _as_anonymous_as(start: Model, layers: Values, given: Values) -> Values:
    """An anonymized model goes on with anonymized text. Anonymizing cannot undo what a model has learnt."""
    if start.is_anonymized:
        return {"anonymize": True, "name_model": start.config.data.name_model} | layers
    if (layers | given).get("anonymize") and start.vocabulary.is_final:
        log.warning("%s was trained without --anonymize, and may still write any detail that it saw then.", start.name)
    return layers


def _text_of(start: Model, values: Values) -> Values:
    """The start's data settings, unless the user names another text."""
    data = vars(start.config.data)
    named = {name: values[name] for name in _NAMING_THE_TEXT if name in values}
    if not named and (not _names_text(data) or data["data_set"] == "memory"):
        raise UserError(f"{start.name} does not say which text it was trained on. Give --data_path=FILE.")
    return data if named.items() <= data.items() else {}


def _check_needs_no_function(layers: Values, given: Values, run: Run) -> None:
    if layers.get("reward_weight"):
        raise UserError(
            f"{run.path} is trained towards a reward function, which a run never stores. To go on, name it again with "
            "--reward_function=FILE.py:NAME. To train without it, use --init_from with a new --base_directory."
        )
    for name in _FOR_A_USER_REWARD:
        if name in given and given[name] != layers.get(name, Config.fields()[name].default):
            raise UserError(f"--{name} needs --reward_function=FILE.py:NAME.")
