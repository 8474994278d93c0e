"""JSON Lines, and JSON arrays. Either may have the other's suffix."""

import itertools
import json
from collections.abc import Iterable, Iterator

from maskgan_tf.data.formats.contents import Cells, Contents, Entry, Request
from maskgan_tf.data.text_files import BOM, MAX_RECORD_CHARS, written_lines
from maskgan_tf.errors import UserError

MAX_DOCUMENT_CHARS = 200_000_000  # An array is read whole.


def read(request: Request) -> Contents:
    limit = MAX_DOCUMENT_CHARS if request.kind == "json" else MAX_RECORD_CHARS
    lines = (line.removeprefix(BOM) for line in written_lines(request.path, request.encoding, limit=limit))
    head = _through_second_filled(lines)
    filled = [line for line in head if line.strip()]
    everything = itertools.chain(head, lines)
    if not filled or (_is_line_of_json_lines(filled[0]) and (len(filled) > 1 or request.kind == "jsonl")):
        return Contents(_line_entries(request.name, everything), "objects")
    document = _document(request.name, everything)
    items = _items(document, request)
    if items is None:
        return Contents(iter([Entry(1, _checked(request.name, document))]), "objects")
    numbered = enumerate(items, 1)
    return Contents((Entry(n, _checked(f"{request.name}, item {n}", item)) for n, item in numbered), "array", "item")


def looks_like_json(head: list[str]) -> bool:
    """Whether these first lines of a file, none of them empty, are JSON objects or the start of an array."""
    objects = sum(line.lstrip().startswith("{") and _is_line_of_json_lines(line) for line in head)
    start = "".join("".join(line[:200] for line in head[:3]).split())
    return objects > len(head) / 2 or start.startswith('[{"') or (start.startswith('["') and '","' in start)


def _through_second_filled(lines: Iterator[str]) -> list[str]:
    head = []
    filled = 0
    for line in lines:
        head.append(line)
        filled += bool(line.strip())
        if filled == 2:
            break
    return head


def _is_line_of_json_lines(line: str) -> bool:
    try:
        return not line.lstrip().startswith("[") and isinstance(json.loads(line), dict | str)
    except (ValueError, RecursionError):
        return False


def _line_entries(name: str, lines: Iterable[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            raise UserError(f"{name}, line {number}: JSON Lines needs one whole object on each line.") from None
        yield Entry(number, _checked(f"{name}, line {number}", value))


def _document(name: str, lines: Iterable[str]) -> object:
    parts = []
    size = 0
    for line in lines:
        parts.append(line)
        size += len(line)
        if size > MAX_DOCUMENT_CHARS:
            raise UserError(f"{name} is over the limit of {MAX_DOCUMENT_CHARS:,} characters. Save it as JSON Lines.")
    try:
        return json.loads("".join(parts), strict=False)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError):
        cause = "a value is too long or too deeply nested"
    raise UserError(f"{name}, {cause}. JSON needs an array of objects or strings, or one whole object on each line.")


def _items(document: object, request: Request) -> list[object] | None:
    """The array of records, which may be the only one in an object, as in `{"version": 1, "data": [...]}`."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or isinstance(document.get(request.text_field or "text"), str):
        return None
    arrays = [value for value in document.values() if isinstance(value, list) and value]
    return arrays[0] if len(arrays) == 1 else None


def _checked(place: str, value: object) -> Cells | str:
    if value is None or value != value:  # Null, or NaN.
        return ""
    if not isinstance(value, dict | str):
        raise UserError(f"{place}: a JSON record must be an object or a string.")
    return value
