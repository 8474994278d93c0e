"""From training flags, new and old, to a `Config`."""

import logging
from pathlib import Path
from typing import Any

from maskgan_tf.cli.flags import Flags
from maskgan_tf.compat import flags as old_flags
from maskgan_tf.config import Config
from maskgan_tf.run import Run

log = logging.getLogger(__name__)

# What one command asks for; the next command in the same folder does not inherit it.
_PER_COMMAND = ("base_directory", "stages", "max_minutes", "init_from", "init_stage", "profile", "strategy")
_PATHS = ("data_path", "valid_path", "test_path")


def define(flags: Flags) -> None:
    for name, section in Config().sections().items():
        flags.heading(f"{name.capitalize()}:")
        flags.add_settings(type(section))


def define_old(flags: Flags) -> None:
    for name, (kind, _) in old_flags.FLAGS.items():
        flags.add(name, kind)


def translated(flags: Flags, sampling: bool = False) -> old_flags.Translation:
    """The given settings, with those of the original's flags translated."""
    translation = old_flags.translate(flags.given(old_flags.FLAGS), flags.given(Config().values()), sampling)
    for warning in translation.warnings:
        log.warning("%s", warning)
    for name in translation.values.keys() & _PATHS:
        translation.values[name] = str(Path(translation.values[name]).expanduser().absolute())
    return translation


def layered(values: dict[str, Any], defaults: dict[str, Any] | None = None) -> Config:
    """Given `values` over the starting model's shape, over `defaults`, over the folder's own settings."""
    layers: dict[str, Any] = {}
    run = Run(
        Config()
        .replace(
            **{k: v for k, v in ((defaults or {}) | values).items() if k in ("base_directory", "data_set", "data_path")}
        )
        .run_directory()
    )
    if run.exists() and run.has_trained():
        layers |= {name: value for name, value in run.config().values().items() if name not in _PER_COMMAND}
    layers |= defaults or {}
    if values.get("init_from") and (Run(values["init_from"]).exists() or not layers):
        start = Run(values["init_from"]).model(values.get("init_stage"))
        shape = vars(start.config.model)
        layers |= {k: v for k, v in shape.items() if start.has_discriminator or not k.startswith(("dis", "critic"))}
    return Config().replace(**(layers | values | {"base_directory": str(run.path)}))
