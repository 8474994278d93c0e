"""Declaring a setting once, with its default, help text and limits."""

import dataclasses
import math
import os
import re
import types
import typing
from collections.abc import Sequence
from typing import Any, TypeVar

from maskgan_tf.errors import UserError, nearest

# An item of a list and its separator. A comma that stands where an item should is one: "a,,,b" has three.
_ITEM = re.compile(r"\s*(,|[^,]+)(?:,|$)")

Value = TypeVar("Value")


def setting(
    default: Any,
    help: str,
    *,
    choices: Sequence[str] = (),
    low: float = -math.inf,
    high: float = math.inf,
    shapes: str | None = None,
) -> Any:
    """A dataclass field that `Settings` checks and the command line turns into a flag.

    `shapes` is "generator" or "discriminator" for a setting that trained weights of that network depend on.
    """
    metadata = {"help": help, "choices": tuple(choices), "low": low, "high": high, "shapes": shapes}
    return dataclasses.field(default=default, metadata=metadata)


def settled(value: Value | None) -> Value:
    """An automatic setting, at a point where it has been filled in."""
    assert value is not None
    return value


def value_type(field: dataclasses.Field) -> type:
    """The field's type without its `| None`: bool, int, float, str or tuple."""
    kind: Any = field.type
    if isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    return typing.get_origin(kind) or kind


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen group of settings that refuses impossible values."""

    def __new__(cls, **values: Any) -> typing.Self:
        known = [field.name for field in dataclasses.fields(cls)]
        for name in values.keys() - known:
            raise UserError(f"There is no option called {name} here.{nearest(name, known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, checked(field, value))


def checked(field: dataclasses.Field, value: Any) -> Any:
    """The value as the field's type, if it is within the field's limits."""
    kind = value_type(field)
    problem = f"--{field.name}={value} is not possible"
    value = _converted(value, kind)
    if not isinstance(value, kind):
        raise UserError(f"{problem}: expected a value of type {kind.__name__}.")
    if isinstance(value, int | float):
        low = field.metadata["low"]
        high = field.metadata["high"]
        if not (abs(value) < math.inf and low <= value <= high):
            span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:,}"
            raise UserError(f"{problem}: give a finite number {span}.")
    elif choices := field.metadata["choices"]:
        given = value if isinstance(value, tuple) else [value]
        items = [str(item).lower() for item in given]
        if not items or not set(items) <= set(choices):
            raise UserError(f"{problem}: choose from {', '.join(choices)}.")
        value = tuple(items) if kind is tuple else items[0]
    return value


def _converted(value: object, kind: type) -> object:
    """Takes a path for a string, a whole number for a float, and a list or "a,b" for a tuple."""
    if kind is str and isinstance(value, os.PathLike):
        return str(value)
    if kind is tuple and isinstance(value, str):
        return tuple(item.strip() for item in _ITEM.findall(value) if item.strip())
    if (kind, type(value)) in ((tuple, list), (float, int)):
        return kind(value)
    return value
