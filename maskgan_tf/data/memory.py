"""Training data that is in memory: a list, a mapping of columns, a DataFrame, or a data set of another library."""

import contextlib
import contextvars
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from maskgan_tf.data import labels
from maskgan_tf.data.formats import columns
from maskgan_tf.errors import UserError, WrongTypeError
from maskgan_tf.settings import described, native

Records = list[str | dict[str, Any]]  # As the lines of a JSON Lines file would give them.

_READ_FILES = "A path is not a text: read its file first."
_RECORDS: contextvars.ContextVar[Records | None] = contextvars.ContextVar("records", default=None)


@contextlib.contextmanager
def provided(data: object) -> Iterator[None]:
    """In this block, `--data_set=memory` is this data."""
    token = _RECORDS.set([_record(item) for item in rows(data, "data")])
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


def text(value: object, name: str, cure: str = "") -> str:
    """One text. `name` is the keyword that a refusal names, here and below."""
    value = value if _is_several(value) else native(value)
    if not isinstance(value, str):
        cure = _READ_FILES if isinstance(value, os.PathLike) else cure
        raise WrongTypeError(f"--{name} takes one text, and got {described(value)}. {cure}".rstrip())
    return value


def texts(values: Any, name: str) -> Iterator[str]:
    """The texts of one column. A missing one is empty."""
    return ("" if cell is None else _text_in(cell, name) for cell in column(values, name))


def label(value: object, name: str) -> str | None:
    """A class, spelt as training spells it; or None if it is missing."""
    value = _plain(value)
    if not columns.is_scalar(value):
        raise WrongTypeError(f"--{name} takes the name or the number of a class, and got {described(value)}.")
    return (value if isinstance(value, str) else columns.text_of(value)) or None


def classes(values: Any) -> Iterator[str | None]:
    """The classes in the column `labels`."""
    return (label(cell, "labels") for cell in column(values, "labels"))


def column(values: Any, name: str) -> Iterator[Any]:
    """The values of one column, as Python's own, with None for a missing one."""
    if isinstance(values, str | bytes):
        raise WrongTypeError(f'--{name} takes several texts. Give a list of texts, even of one, as in ["the text"].')
    if is_table(values):
        raise WrongTypeError(
            f'--{name} takes one column, and this is a table. Give df["text"], and not df or df[["text"]].'
        )
    return rows(values, name)


def rows(data: Any, name: str) -> Iterator[Any]:
    """The values of a column or the rows of a table, whole or in chunks, as Python's own. A row is a dict."""
    found = map(_plain, _unchunked(_items(data, name), name))
    features = getattr(data, "features", None)  # Hugging Face's, of a table or of a column.
    if names := getattr(features, "names", None):
        return (labels.name_of(value, names) for value in found)
    if isinstance(features, Mapping):
        by_key = {key: feature.names for key, feature in features.items() if hasattr(feature, "names")}
    else:
        by_key = labels.stored_names(getattr(getattr(data, "schema", None), "metadata", None))
    return (_with_names(row, by_key) for row in found) if by_key else found


def _with_names(row: dict, by_key: Mapping[str, list[str]]) -> dict:
    return row | {key: labels.name_of(row[key], names) for key, names in by_key.items() if key in row}


def _items(data: Any, name: str) -> Iterable:
    """Each library is known by what its objects can do, so that none of them has to be installed."""
    if hasattr(data, "as_numpy_iterator"):  # tf.data
        return itertools.chain.from_iterable(_unbatched(element, name) for element in data.as_numpy_iterator())
    if hasattr(data, "to_pylist"):  # Arrow
        return data.to_pylist()
    if hasattr(data, "to_dicts"):  # Polars
        return data.to_dicts()
    if hasattr(data, "columns") and hasattr(data, "to_dict"):  # pandas
        return data.to_dict("records")
    if hasattr(data, "fetchall") and getattr(data, "description", None):  # A database's cursor.
        keys = [each[0] for each in data.description]
        return (dict(zip(keys, row, strict=True)) if isinstance(row, tuple) else row for row in data.fetchall())
    if isinstance(data, Mapping):
        return rows(data["train"], name) if is_table(data.get("train")) else _rows_of_columns(data, name)
    if not _is_several(data) or hasattr(data, "columns"):  # Other tables would give the names of their columns.
        raise WrongTypeError(f"--{name} got {described(data)}, which holds no texts. Give a list, or a pandas table.")
    return data


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _unchunked(items: Iterable, name: str) -> Iterator:
    are_batches = None
    for item in items:
        if are_batches is None:
            are_batches = _is_batch(item)
        is_chunk = (are_batches and isinstance(item, Mapping)) or hasattr(item, "columns") or hasattr(item, "to_pylist")
        yield from rows(item, name) if is_chunk else [item]


def _is_batch(item: object) -> bool:
    """Whether it maps columns to lists of texts, and is not one record with a list of its words or of its parts."""
    if not (isinstance(item, Mapping) and all(map(_is_several, item.values()))):
        return False
    lists = _plain(item).values()
    is_even = all(isinstance(each, list) for each in lists) and len(set(map(len, lists))) == 1
    return is_even and any(isinstance(cell, str) and " " in cell for each in lists for cell in each)


def _rows_of_columns(data: Mapping, name: str) -> list[dict]:
    if not all(map(_is_several, data.values())):
        raise UserError(f'As a mapping, --{name} must give each column a list, as in {{"text": ["One.", "Two."]}}.')
    by_key = {key: list(rows(values, name)) for key, values in data.items()}
    if len({len(values) for values in by_key.values()}) > 1:
        lengths = ", ".join(f"{key} has {len(values):,}" for key, values in by_key.items())
        raise UserError(f"The columns of --{name} differ in length: {lengths}.")
    return [dict(zip(by_key, row, strict=True)) for row in zip(*by_key.values(), strict=True)]


def _unbatched(element: Any, name: str) -> Iterable:
    if isinstance(element, tuple):
        element = dict(zip(("text", "label"), element, strict=False))
    parts = list(element.values()) if isinstance(element, dict) else [element]
    return _items(element, name) if all(np.ndim(part) > 0 for part in parts) else [element]


def _record(item: Any) -> str | dict[str, Any]:
    return (item or "") if item is None or isinstance(item, dict) else _text_in(item, "data")


def _text_in(cell: object, name: str) -> str:
    if isinstance(cell, str):
        return cell
    cure = _READ_FILES if isinstance(cell, os.PathLike) else "Give texts, or a table with named columns."
    raise WrongTypeError(f"--{name} holds {described(cell)} where a text should be. {cure}")


def _plain(value: Any) -> Any:
    """The value as JSON would hold it. Any other object stays as it is, to be refused if it is ever used."""
    if type(value) is str:
        return value
    value = native(value)
    if hasattr(value, "_asdict"):  # A named tuple.
        value = value._asdict()
    if isinstance(value, Mapping) or (hasattr(value, "keys") and not is_table(value)):  # Such as a sqlite3.Row.
        return {str(key): _plain(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):  # They are not UTF-8, and a file's reader would put up with that.
        return memoryview(value)
    return None if is_missing(value) else value
