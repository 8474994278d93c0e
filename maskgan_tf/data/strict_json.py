"""Writing JSON that any reader takes."""

import json
import math
import re
from collections.abc import Callable, Mapping


def dumps(value: object, escaped: re.Pattern[str], default: Callable[[object], object] | None = None) -> str:
    """One line of JSON, which has null for NaN and infinity. The characters that match `escaped` become `\\uXXXX`."""
    text = json.dumps(_finite(value), ensure_ascii=False, default=default)
    return escaped.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
