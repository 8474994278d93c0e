"""A sweep's search space: a flag file whose values are ranges or choices."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from optuna import distributions

from maskgan_tf import settings
from maskgan_tf.cli import flag_files
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError

_RANGE = re.compile(r"(?i)(log\s*:)?\s*(\S+?)\s*\.\.\s*(\S+)")


def read(path: Path) -> dict[str, distributions.BaseDistribution]:
    """`--a=0.1..0.5` is a range, `--a=log:1e-4..1e-2` a logarithmic one, and `--a=x,y,z` a choice."""
    fields = {field.name: field for section in Config().sections().values() for field in dataclasses.fields(section)}
    space: dict[str, distributions.BaseDistribution] = {}
    for flag in flag_files.read(path):
        name, _, written = flag.removeprefix("--").partition("=")
        if name not in fields or name in ("base_directory", "stages"):
            raise UserError(f"{path}: --{name} is not a setting that a sweep can vary.")
        kind = settings.value_type(fields[name])
        if kind in (int, float) and (match := _RANGE.fullmatch(written)):
            low, high = (_value(path, name, text) for text in match.groups()[1:])
            if low >= high or (match[1] and low <= 0):
                raise UserError(
                    f"{path}: --{name}={written} must run from low to high, and above 0 if it is logarithmic."
                )
            make = distributions.IntDistribution if kind is int else distributions.FloatDistribution
            space[name] = make(low, high, log=bool(match[1]))
        else:
            space[name] = distributions.CategoricalDistribution(
                [_value(path, name, text.strip()) for text in written.split(",")]
            )
    if not space:
        raise UserError(f"{path} names no flag to vary. Write lines such as --learning_rate=log:1e-3..1e-2.")
    return space


def _value(path: Path, name: str, text: str) -> Any:
    flags = Flags()
    flags.add_hidden_config()
    try:
        flags.parse([f"--{name}={text}"])
    except UserError as error:
        raise UserError(f"{path}: {str(error).splitlines()[0]}") from None
    return flags[name]
