"""Declaring a setting once, with its default, help text and limits."""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Sequence
from typing import Any

from maskgan_tf.errors import UserError

# An item of a list and its separator. A comma that stands where an item should is one: "a,,,b" has three.
_ITEM = re.compile(r"\s*(,|[^,]+)(?:,|$)")


def setting(
    default: Any, help: str, *, choices: Sequence[str] = (), low: float = -math.inf, high: float = math.inf
) -> Any:
    """A dataclass field that `Settings` checks and the command line turns into a flag."""
    metadata = {"help": help, "choices": tuple(choices), "low": low, "high": high}
    return dataclasses.field(default=default, metadata=metadata)


def value_type(field: dataclasses.Field) -> type:
    """The field's type without its `| None`: bool, int, float, str or tuple."""
    kind: Any = field.type
    if isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    return typing.get_origin(kind) or kind


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen group of settings that refuses impossible values."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, checked(field, value))


def checked(field: dataclasses.Field, value: Any) -> Any:
    kind, limits = value_type(field), field.metadata
    problem = f"--{field.name}={value} is not possible"
    if kind is str and hasattr(value, "__fspath__"):
        value = str(value)
    elif kind is tuple and isinstance(value, str):
        value = tuple(item.strip() for item in _ITEM.findall(value) if item.strip())
    elif (kind, type(value)) in ((tuple, list), (float, int)):
        value = kind(value)
    if not isinstance(value, kind):
        raise UserError(f"{problem}: expected a value of type {kind.__name__}.")
    if isinstance(value, int | float):
        low, high = limits["low"], limits["high"]
        if not (math.isfinite(value) and low <= value <= high):
            span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:,}"
            raise UserError(f"{problem}: give a finite number {span}.")
    elif limits["choices"]:
        items = [item.lower() for item in (value if isinstance(value, tuple) else [str(value)])]
        if not items or not set(items) <= set(limits["choices"]):
            raise UserError(f"{problem}: choose from {', '.join(limits['choices'])}.")
        value = tuple(items) if kind is tuple else items[0]
    return value
