"""Declaring a setting once, with its default, help text and limits."""

import contextlib
import dataclasses
import math
import numbers
import os
import re
import reprlib
import types
import typing
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, TypeVar

from maskgan_tf.errors import UserError, WrongTypeError, nearest

# An item of a list and its separator. A comma that stands where an item should is one: "a,,,b" has three.
_ITEM = re.compile(r"\s*(,|[^,]+)(?:,|$)")
_MAY_BE_NUMBERS = ("text_field", "label_field")  # pandas numbers the columns that have no names.
_KINDS = {str: "a text", int: "a whole number", float: "a number", bool: "True or False", tuple: "a list of texts"}

# Choices that stand for any value of their form.
PUBLISHED = "hf://NAME"
FROM_FILE = "FILE.py:NAME"
_FORMS = {PUBLISHED: re.compile(r"hf://.+"), FROM_FILE: re.compile(r".+:[^\W\d]\w*")}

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


def form_of(value: object) -> str | None:
    """`PUBLISHED` or `FROM_FILE`, if the value has that form."""
    return next((form for form, shape in _FORMS.items() if isinstance(value, str) and shape.fullmatch(value)), None)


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
    if field.name in _MAY_BE_NUMBERS and isinstance(value, numbers.Integral):
        value = f"{value:d}"
    value = typed(field.name, value, kind)
    if kind is tuple and field.type == tuple[str, ...]:
        value = tuple(typed(field.name, item, str) for item in value)
    problem = f"--{field.name}={value} is not possible"
    if isinstance(value, int | float):
        low = field.metadata["low"]
        high = field.metadata["high"]
        if not (abs(value) < math.inf and low <= value <= high):
            span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:,}"
            raise UserError(f"{problem}: give a finite number {span}.")
    elif (choices := field.metadata["choices"]) and form_of(value) not in choices:
        given = value if isinstance(value, tuple) else [value]
        items = [str(item).lower() for item in given]
        if not items or not set(items) <= set(choices):
            raise UserError(f"{problem}: choose from {', '.join(choices)}.")
        value = tuple(items) if kind is tuple else items[0]
    return value


def typed(name: str, value: object, kind: type[Value]) -> Value:
    """The value of a keyword as Python's own `kind`, if it means just the same as that."""
    value = _converted(native(value), kind)
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise WrongTypeError(f"--{name} takes {_KINDS[kind]}, and got {described(value)}.")
    return value


def native(value: Any) -> Any:
    """A scalar, array or tensor of another library as Python's own value or list, and UTF-8 bytes as their text."""
    for method in ("as_py", "to_pylist", "tolist", "to_list", "numpy"):
        if callable(getattr(value, method, None)) and not hasattr(value, "columns"):
            return native(getattr(value, method)())
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    return value


def described(value: object) -> str:
    """For a refusal: a short value itself, and otherwise its type."""
    if isinstance(value, bytes | memoryview):
        return "bytes that are not UTF-8"
    return reprlib.repr(value) if value is None or isinstance(value, str | int | float) else f"a {type(value).__name__}"


def _converted(value: Any, kind: type) -> object:
    """Takes a path for a string, 2 and 2.0 for each other, and any collection or "a,b" for a tuple."""
    if kind is str and isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if kind is tuple and isinstance(value, str):
        return tuple(item.strip() for item in _ITEM.findall(value.rstrip()) if item.strip())
    if kind is tuple and isinstance(value, Iterable) and not (isinstance(value, Mapping) or hasattr(value, "columns")):
        return tuple(sorted(value, key=repr) if isinstance(value, Set) else value)
    if (kind, type(value)) == (float, int) or ((kind, type(value)) == (int, float) and value.is_integer()):
        return kind(value)
    return value
