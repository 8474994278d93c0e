"""Training data that is in memory: a list, a mapping of columns, a DataFrame, or a data set of another library."""

import contextlib
import contextvars
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from maskgan_tf.errors import UserError

Records = list[str | dict[str, Any]]  # As the lines of a JSON Lines file would give them.

_RECORDS: contextvars.ContextVar[Records | None] = contextvars.ContextVar("records", default=None)


@contextlib.contextmanager
def provided(data: object) -> Iterator[None]:
    """In this block, `--data_set=memory` is this data."""
    token = _RECORDS.set([_record(item) for item in _items(data)])
    try:
        yield
    finally:
        _RECORDS.reset(token)


def records() -> Records:
    given = _RECORDS.get()
    if given is None:
        raise UserError(
            "This run was trained on data in memory. Give that data to Infiller.train again, or save it to a file and "
            "add --data_set=text --data_path=FILE."
        )
    return given


def is_missing(value: object) -> bool:
    """Whether it is None, NaN, or pandas' NA or NaT."""
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def is_table(data: object) -> bool:
    has_columns = hasattr(data, "columns") or hasattr(data, "column_names")
    return has_columns or isinstance(data, Mapping) or getattr(data, "ndim", 1) > 1


def column(values: Any, name: str) -> Iterator[Any]:
    """The values of one column, as Python's own, with None for a missing one. `name` is what a refusal calls it."""
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} takes several texts. Put one text in a list.")
    if is_table(values):
        raise UserError(f'{name} takes one column, and this is a table. Give df["text"], and not df or df[["text"]].')
    return map(_plain, _items(values))


def _items(data: Any) -> Iterable:
    """Each library is known by what its objects can do, so that none of them has to be installed."""
    if hasattr(data, "as_numpy_iterator"):  # tf.data
        return itertools.chain.from_iterable(map(_unbatched, data.as_numpy_iterator()))
    if hasattr(data, "to_pylist"):  # Arrow
        return data.to_pylist()
    if hasattr(data, "to_dicts"):  # Polars
        return data.to_dicts()
    if hasattr(data, "columns") and hasattr(data, "to_dict"):  # pandas
        return data.to_dict("records")
    if isinstance(data, Mapping):
        return _items(data["train"]) if is_table(data.get("train")) else _rows_of_columns(data)
    if not isinstance(data, Iterable):
        raise UserError(f"A {type(data).__name__} holds no texts. Give a list of texts, a table, or a file's path.")
    return data


def _rows_of_columns(data: Mapping) -> list[dict]:
    if any(isinstance(values, str) or not isinstance(values, Iterable) for values in data.values()):
        raise UserError('A mapping must give each column\'s name a list of values, as in {"text": ["One.", "Two."]}.')
    columns = {name: list(_items(values)) for name, values in data.items()}
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in columns.items())
        raise UserError(f"The columns differ in length: {lengths}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _unbatched(element: Any) -> Iterable:
    if isinstance(element, tuple):
        element = dict(zip(("text", "label"), element, strict=False))
    parts = list(element.values()) if isinstance(element, dict) else [element]
    return _items(element) if all(np.ndim(part) > 0 for part in parts) else [element]


def _record(item: Any) -> str | dict[str, Any]:
    item = _plain(item)
    if item is None or isinstance(item, str | dict):
        return item or ""
    if isinstance(item, list):
        raise UserError("Each record must be a text, or a mapping from column names to values. These are lists.")
    return str(item)


def _plain(value: Any) -> Any:
    """The value as JSON would hold it."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if is_missing(value):
        return None
    return value if isinstance(value, str | int | float) else str(value)
