"""Classes. `Pos`, `pos` and `pos.` are one class, and so are `1` and `1.0`."""

import collections
import json
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

MAX_LABELS = 1_000


def class_key(label: str) -> str:
    """Equal for all the spellings of a class."""
    folded = unicodedata.normalize("NFKC", _tidy(label).casefold())
    return re.sub(r"(?<=\w)\.$", "", folded)


def class_names(counts: Mapping[str, int]) -> list[str]:
    """The commonest spelling of each class, in order."""
    spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for label in sorted(counts):
        spellings[class_key(label)][_tidy(label)] += counts[label]
    return sorted(counter.most_common(1)[0][0] for counter in spellings.values())


def as_known(label: str | None, names: Collection[str]) -> str | None:
    """The label as a model's `names` spell it, or unchanged if it is none of them."""
    if label is None or label in names:
        return label
    key = class_key(label)
    return next((name for name in names if class_key(name) == key), label)


def stored_names(metadata: Mapping[bytes, bytes] | None) -> dict[str, list[str]]:
    """The names of each `ClassLabel` column, which Hugging Face's `datasets` keeps in an Arrow or Parquet schema."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {key: list(map(str, each["names"])) for key, each in features.items() if _is_class_label(each)}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _is_class_label(feature: object) -> bool:
    return isinstance(feature, dict) and feature.get("_type") == "ClassLabel"


def name_of(number: Any, names: Sequence[str]) -> Any:
    """The name of a `ClassLabel`'s number. There -1 stands for no class."""
    if not isinstance(number, int) or number >= len(names):
        return number
    return names[number] if number >= 0 else None


def _tidy(label: str) -> str:
    """With single spaces, and a whole number without the decimals that a spreadsheet gave it."""
    return re.sub(r"^([+-]?\d+)[.,]00?$", r"\1", " ".join(label.split()))
