"""Classes. `Pos`, `pos` and `pos.` are one class, and so are `1` and `1.0`."""

import collections
import re
import unicodedata
from collections.abc import Collection, Mapping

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


def _tidy(label: str) -> str:
    """With single spaces, and a whole number without the decimals that a spreadsheet gave it."""
    return re.sub(r"^([+-]?\d+)[.,]00?$", r"\1", " ".join(label.split()))
