"""Keeping only the samples that are wanted: new ones, and those that a user's function accepts. Loads no TensorFlow."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from maskgan_tf.data import tables
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.objectives.function import BATCH_TEXTS, TextFunction

_DRAWS_A_SAMPLE = 100
_FEWEST_DRAWS = 2_000
_SPACE_BY_A_MARK = re.compile(r" (?=\W)|(?<=\W) ")


def usual_limit(count: int) -> int:
    """How many draws to allow for so many samples."""
    return max(_DRAWS_A_SAMPLE * count, _FEWEST_DRAWS)


def texts_in(path: Path, reading: dict[str, str], trained_on: DataConfig) -> list[str]:
    """The records of a file.

    Args:
        reading: those of `encoding`, `text_field`, `format` and `sheet` that the user gave.
        trained_on: the model's data settings. Its own text is read as it was then, and any table by the same column.
    """
    if trained_on.data_path and Path(trained_on.data_path).resolve() == path.resolve():
        reading = {name: getattr(trained_on, name) for name in ("encoding", "text_field", "format", "sheet")} | reading
    elif "text_field" not in reading and trained_on.text_field and tables.is_table(path, None, reading.get("format")):
        with contextlib.suppress(UserError):  # It has no such column.
            return texts_in(path, reading | {"text_field": trained_on.text_field}, trained_on)
    rows = tables.read_rows(path, **{"encoding": "utf-8"} | reading)
    return [row.text for row in rows]


def text_key(text: str, folds_case: bool) -> str:
    """Texts are the same if they differ only in spacing or, for a model that `folds_case`, in letter case."""
    text = unicodedata.normalize("NFC", " ".join(text.split())).replace("’", "'")
    return _SPACE_BY_A_MARK.sub("", text.casefold() if folds_case else text)


class SampleFilter:
    """Texts are compared by their `text_key`.

    Attributes:
        draws: how many texts have been looked at.
        dropped: how many of those each flag has dropped.
    """

    def __init__(
        self, folds_case: bool, unique: bool = False, excluded: Iterable[str] = (), keep_if: TextFunction | None = None
    ) -> None:
        self.draws = 0
        self.kept = 0
        self.dropped = {"--exclude": 0, "--keep_if": 0, "--unique": 0}
        self._folds_case = folds_case
        self._unique = unique
        self._excluded = set(map(self._key, excluded))
        self._keep_if = keep_if
        self._seen: set[str] = set()

    def select(self, draws: Iterable[str], count: int) -> Iterator[str]:
        """The first `count` of the draws that pass, or fewer if they run out."""
        draws = iter(draws)
        while self.kept < count and (batch := list(itertools.islice(draws, BATCH_TEXTS))):
            scores = self._keep_if(batch) if self._keep_if else [1.0] * len(batch)
            for text, score in zip(batch, scores, strict=True):
                if self.kept < count and self._passes(text, score):
                    yield text

    def report(self) -> str:
        """A sentence on what became of the draws."""
        reasons = ", ".join(f"{flag} dropped {number:,}" for flag, number in self.dropped.items() if number)
        return f"Kept {self.kept:,} of {self.draws:,} draws" + (f" ({reasons})." if reasons else ".")

    def _passes(self, text: str, score: float) -> bool:
        self.draws += 1
        key = self._key(text)
        objections = {"--exclude": key in self._excluded, "--keep_if": score <= 0, "--unique": key in self._seen}
        for flag, objects in objections.items():
            if objects:
                self.dropped[flag] += 1
                return False
        if self._unique:
            self._seen.add(key)
        self.kept += 1
        return True

    def _key(self, text: str) -> str:
        return text_key(text, self._folds_case)
