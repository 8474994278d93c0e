"""Parquet files. pyarrow is slow to import, so it loads on first use.

Parquet stores a repeated value once, so a tiny file can unpack to gigabytes. Sizes are checked before values are made.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from maskgan_tf.data import labels
from maskgan_tf.data.formats import Cells, Contents, Entry, TableFile
from maskgan_tf.data.text_files import opened_for_library
from maskgan_tf.errors import UserError

MAX_ROW_BYTES = 64_000_000
_BATCH_BYTES = 256_000_000
_BATCH_ROWS = 1_024
_VALUE_BYTES = 8


def read(file: TableFile) -> Contents:
    class_names: dict[str, list[str]] = {}
    entries = itertools.starmap(Entry, enumerate(_rows(file, class_names), 1))
    return Contents(entries, "objects", "row", class_names=class_names)


def _rows(file: TableFile, class_names: dict[str, list[str]]) -> Iterator[Cells]:
    """It completes `class_names` before the first row, since standard input can be opened only once."""
    import pyarrow.parquet

    too_large = UserError(f"{file.name} has a row that is larger than the limit of {MAX_ROW_BYTES:,} bytes.")
    with opened_for_library(file.path, "Parquet file") as source:
        metadata = pyarrow.parquet.read_metadata(source)
        class_names |= labels.stored_names(metadata.metadata)
        # One row can repeat a string any number of times in a list, so those stay packed until they are measured.
        in_lists = [column.path for column in metadata.schema if column.max_repetition_level]
        reader = pyarrow.parquet.ParquetFile(source, metadata=metadata, read_dictionary=in_lists)
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            values = sum(group.column(index).num_values for index in range(group.num_columns))
            size = group.total_byte_size + _VALUE_BYTES * values
            if size > MAX_ROW_BYTES * max(group.num_rows, 1):
                raise too_large
            batch_rows = min(max(_BATCH_BYTES // max(size, 1), 1), _BATCH_ROWS)  # One row may be as large as its group.
            for batch in reader.iter_batches(batch_rows, [number], use_threads=False):
                is_large = sum(map(_unpacked_bytes, batch.columns)) > MAX_ROW_BYTES
                for row, cells in enumerate(zip(*batch.columns, strict=True)):
                    if is_large and sum(map(_unpacked_bytes, batch.slice(row, 1).columns)) > MAX_ROW_BYTES:
                        raise too_large
                    yield dict(zip(batch.schema.names, map(_python_value, cells), strict=True))


def _unpacked_bytes(array: Any) -> int:
    import pyarrow.compute

    if isinstance(array, pyarrow.DictionaryArray):
        if pyarrow.types.is_primitive(array.dictionary.type):
            return _VALUE_BYTES * len(array)
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return _VALUE_BYTES * len(array) + (lengths.sum().as_py() or 0)
    if isinstance(array, pyarrow.MapArray):
        return _unpacked_bytes(array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()])
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_unpacked_bytes, array.flatten()))
    if isinstance(array, pyarrow.ListArray | pyarrow.LargeListArray | pyarrow.FixedSizeListArray):
        return _unpacked_bytes(array.flatten())
    return array.nbytes


def _python_value(scalar: Any) -> object:
    """A time that Python cannot hold, with nanoseconds or past the year 9999, becomes text."""
    import pyarrow

    try:
        return scalar.as_py()
    except (ValueError, OverflowError):
        if isinstance(scalar, pyarrow.StructScalar):
            return {name: _python_value(inner) for name, inner in scalar.items()}
        if isinstance(scalar, pyarrow.ListScalar):
            return [_python_value(inner) for inner in scalar.values]
        unit = f" {scalar.type.unit}" if isinstance(scalar, pyarrow.DurationScalar) else ""
        return scalar.cast(pyarrow.string()).as_py() + unit
