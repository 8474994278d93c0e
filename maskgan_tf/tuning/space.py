"""A sweep's search space: settings whose values are ranges or choices."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from optuna import distributions

from maskgan_tf import settings
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError

Space = dict[str, distributions.BaseDistribution]

_RANGE = re.compile(r"(?i)(?P<log>log\s*:)?\s*(?P<low>\S+?)\s*\.\.\s*(?P<high>\S+)")
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def parse(lines: Iterable[str], source: object) -> Space:
    """`--a=0.1..0.5` is a range, `--a=log:1e-4..1e-2` a logarithmic one, and `--a=x,y,z` a choice.

    `source` names the lines' file in messages.
    """
    fields = Config.fields()
    space: Space = {}
    for line in lines:
        name, _, written = line.removeprefix("--").partition("=")
        if name not in fields or name in ("base_directory", "stages"):
            raise UserError(f"{source}: --{name} is not a setting that a sweep can vary.")
        try:
            space[name] = _distribution(fields[name], written)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None
    if not space:
        raise UserError(f"{source} names no flag to vary. Write lines such as --learning_rate=log:1e-3..1e-2.")
    return space


def _distribution(field: dataclasses.Field, written: str) -> distributions.BaseDistribution:
    kind = settings.value_type(field)
    match = _RANGE.fullmatch(written) if kind in (int, float) else None
    if not match:
        return distributions.CategoricalDistribution([_value(field, text.strip()) for text in written.split(",")])
    low = _value(field, match["low"])
    high = _value(field, match["high"])
    is_logarithmic = bool(match["log"])
    if low >= high or (is_logarithmic and low <= 0):
        raise UserError(f"--{field.name}={written} must run from low to high, and above 0 if it is logarithmic.")
    if kind is int:
        return distributions.IntDistribution(low, high, log=is_logarithmic)
    return distributions.FloatDistribution(low, high, log=is_logarithmic)


def _value(field: dataclasses.Field, text: str) -> Any:
    kind = settings.value_type(field)
    try:
        value = _TRUTH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise UserError(f"--{field.name} takes values of type {kind.__name__}, not {text!r}.") from None
    return settings.checked(field, value)
