"""JSON Lines, and JSON documents that hold a list of records. Either may have the other's suffix."""

import collections
import itertools
import json
import json.scanner
from collections.abc import Iterable, Iterator
from typing import Any

from maskgan_tf.data.formats import Contents, Entry, TableFile, columns
from maskgan_tf.data.text_files import BOM, MAX_RECORD_CHARS, written_lines
from maskgan_tf.errors import UserError

# A document is read whole, and each of its values takes far more memory than its few characters.
MAX_DOCUMENT_CHARS = 200_000_000
MAX_CONTAINERS = 4_000_000
MAX_VALUES = 16_000_000
MAX_DEPTH = 100


class LocatedString(str):
    """A value, with the line or the document that it was read from, and its `span` there without the quotes."""

    source: str
    span: tuple[int, int]


def read(file: TableFile) -> Contents:
    limit = MAX_DOCUMENT_CHARS if file.kind == "json" else MAX_RECORD_CHARS
    lines, ahead = itertools.tee(
        line.removeprefix(BOM) for line in written_lines(file.path, file.encoding, limit=limit)
    )
    head = list(itertools.islice(filter(str.strip, ahead), 2))
    del ahead  # It would keep every line in memory.
    decoder = _decoder(file.locates_strings)
    if not head or ((len(head) > 1 or file.kind == "jsonl") and _is_line_of_json_lines(head[0])):
        return Contents(_line_entries(file.name, lines, decoder), "objects")
    document = _document(file.name, lines, decoder)
    found = _records(document, file)
    if found is None:
        return Contents(iter([_entry(file.name, 1, document)]), "objects")
    list_key, items = found
    entries = (_entry(f"{file.name}, item {number}", number, item) for number, item in enumerate(items, 1))
    return Contents(entries, "array", "item", list_key=list_key)


def _decoder(locates_strings: bool) -> json.JSONDecoder:
    """Only the library's parser in Python, and not its quicker one in C, lets a caller read the strings."""

    def located(source: str, start: int, strict: bool) -> tuple[str, int]:
        text, end = json.decoder.scanstring(source, start, strict)  # type: ignore[attr-defined]
        string = LocatedString(text)
        string.source = source
        string.span = (start, end - 1)
        return string, end

    decoder: Any = json.JSONDecoder(strict=False)
    if locates_strings:
        decoder.parse_string = located
        decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder


def looks_like_json(head: list[str]) -> bool:
    """Whether these first lines of a file, none of them empty, are JSON objects or the start of an array."""
    objects = sum(line.lstrip().startswith("{") and _is_line_of_json_lines(line) for line in head)
    start = "".join("".join(line[:200] for line in head[:3]).split())
    return objects > len(head) / 2 or start.startswith('[{"') or (start.startswith('["') and '","' in start)


def _is_line_of_json_lines(line: str) -> bool:
    try:
        return not _has_too_many_values(line) and isinstance(json.loads(line, strict=False), dict | str)
    except (ValueError, RecursionError):
        return False


def _has_too_many_values(text: str) -> bool:
    return text.count("{") + text.count("[") > MAX_CONTAINERS or text.count(",") > MAX_VALUES


def _line_entries(name: str, lines: Iterable[str], decoder: json.JSONDecoder) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        if _has_too_many_values(line):
            raise UserError(f"{place}: too many values for one record.")
        try:
            value = decoder.decode(line)
        except (ValueError, RecursionError):
            raise UserError(f"{place}: JSON Lines needs one whole object on each line.") from None
        yield _entry(place, number, value)


def _document(name: str, lines: Iterable[str], decoder: json.JSONDecoder) -> object:
    text = ""
    for line in lines:
        text += line
        if len(text) > MAX_DOCUMENT_CHARS:
            raise UserError(f"{name} is over the limit of {MAX_DOCUMENT_CHARS:,} characters. Save it as JSON Lines.")
    if _has_too_many_values(text):
        raise UserError(
            f"{name} is over the limit of {MAX_CONTAINERS:,} objects and arrays, or of {MAX_VALUES:,} values. "
            "Save it as JSON Lines."
        )
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError):
        cause = "a value is too long or too deeply nested"
    raise UserError(f"{name}, {cause}. JSON needs an array of objects or strings, or one whole object on each line.")


def _entry(place: str, number: int, value: object) -> Entry:
    """A value that is neither an object nor a string is skipped, and a null is an empty record."""
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in _children(parent) if isinstance(child, dict | list)]
        if not level:
            break
    else:
        raise UserError(f"{place}: nested more deeply than the limit of {MAX_DEPTH} levels.")
    if value is None or value != value:  # Null, or NaN.
        return Entry(number, "")
    return Entry(number, value if isinstance(value, dict | str) else None)


def _children(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _records(document: object, file: TableFile) -> tuple[str, Iterable[object]] | None:
    """The dotted key of the document's list of records, and its items. None if the document is itself one record."""
    if isinstance(document, list):
        return "", document
    if not isinstance(document, dict):
        return None
    own_texts = columns.locate(document, file.text_field or "text")
    if any(isinstance(columns.value_at(document, path), str) and not _crosses_a_list(path) for path in own_texts):
        return None
    if (rows := _rows_of_data_frame(document, file)) is not None:
        return "", rows
    lists = _lists_by_key(document)
    with_text = [key for key, items in lists.items() if _holds_the_text(key, items, file)]
    if len(with_text) == 1:
        return with_text[0], lists[with_text[0]]
    if own_texts and file.text_field:
        return None
    at_the_top = [key for key in lists if key in document]
    keys = with_text or at_the_top or list(lists)
    if len(keys) > 1:
        choices = [f"{key}.{name}".rstrip(".") for key in keys for name in _keys_of(lists[key][0])]
        raise UserError(
            f"{file.name}: which list holds the text? Give --text_field, one of: {columns.listed(choices)}."
        )
    return (keys[0], lists[keys[0]]) if keys else None


def _rows_of_data_frame(document: dict[str, Any], file: TableFile) -> Iterable[object] | None:
    """The rows of a table that is stored by column or by index, as pandas' `to_json` and `to_dict` store one."""
    if document.keys() - {"index"} == {"columns", "data"} and _are_all(list, document.values()):
        names = list(map(str, document["columns"]))
        return (dict(zip(names, _children(row), strict=False)) for row in document["data"])
    parts = list(document.values())
    if _are_all(dict, parts):
        has_text_column = any(columns.is_text_name(name, file.text_field) for name in document)
        has_one_index = all(part.keys() == parts[0].keys() for part in parts)
        if has_one_index and (has_text_column or all(index.isdigit() for index in parts[0])):
            return ({name: column[index] for name, column in document.items()} for index in parts[0])
        if len(parts) > 1 and any(isinstance(parts[1].get(name), str) for name in parts[0]):
            return parts
    if len(parts) > 1 and _are_all(list, parts) and len(set(map(len, parts))) == 1:
        has_records = any(isinstance(cell, dict) for column in parts for cell in column[:1])
        if not has_records:
            return (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
    return None


def _lists_by_key(document: dict[str, Any]) -> dict[str, list[object]]:
    """The lists of objects or strings that lie in no other list, by their dotted keys."""
    lists = {}
    waiting = collections.deque((key, value, 1) for key, value in document.items())
    while waiting:
        key, value, depth = waiting.popleft()
        if isinstance(value, dict) and depth < columns.MAX_KEY_DEPTH:
            waiting.extend((f"{key}.{name}", inner, depth + 1) for name, inner in value.items())
        elif isinstance(value, list) and any(isinstance(item, dict | str) for item in value):
            lists[key] = value
    return lists


def _holds_the_text(key: str, items: list[object], file: TableFile) -> bool:
    records = [item for item in items[:100] if isinstance(item, dict)]
    if not records:
        return columns.is_text_name(key, file.text_field)
    if file.text_field:
        name = columns.without_key(file.text_field, key)
        return any(columns.locate(record, name) for record in records)
    return any(columns.is_text_name(name) for name in columns.by_column(records))


def _crosses_a_list(path: columns.KeyPath) -> bool:
    return any(isinstance(key, int) for key in path)


def _keys_of(item: object) -> Iterable[str]:
    return item if isinstance(item, dict) else [""]


def _are_all(kind: type, values: Iterable[object]) -> bool:
    return {type(value) for value in values} == {kind}
