"""Finding and reading the corpora. `docs/results.md` says where each is published."""

import csv
import random
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Labelled = list[tuple[str, str]]

_MOST_HELD_OUT = 500
_REVIEW = re.compile(r"/test/(pos|neg)/.*\.txt")


class MissingError(Exception):
    """A corpus or a program that a table needs."""


class Lines(NamedTuple):
    train: list[str]
    test: list[str]


@dataclass(frozen=True)
class Corpora:
    folder: Path

    def file(self, pattern: str) -> Path:
        found = sorted(self.folder.rglob(pattern))
        if not found:
            raise MissingError(f"{self.folder} has no file {pattern}. docs/results.md says where it is published.")
        return found[0]

    def rows(self, name: str) -> list[dict[str, str]]:
        with self.file(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def pairs(self, name: str) -> Labelled:
        """Each row's OCR and its transcription."""
        return [(row["wrong"], row["right"]) for row in self.rows(f"{name}.csv")]

    def banking(self) -> Labelled:
        return [(" ".join(row["text"].split()), row["category"]) for row in self.rows("banking77_train.csv")]

    def poems(self) -> list[str]:
        return self.file("fleurs_du_mal*.txt").read_text("latin-1").splitlines()

    def imdb(self) -> Path:
        return self.file("aclImdb*.tar.gz")

    def test_reviews(self) -> list[str]:
        with tarfile.open(self.imdb()) as archive:
            reviews = [archive.extractfile(each).read().decode() for each in archive if _REVIEW.search(each.name)]
        return random.Random(0).sample(sorted(each.replace("<br />", " ") for each in reviews), len(reviews))

    def lines(self, name: str) -> Lines:
        """The distinct lines of Sonnets, Banking77 or BLN600's transcriptions. A tenth are held out, or 500."""
        if name == "Sonnets":
            texts = self.file("sonnets.txt").read_text("utf-8-sig").splitlines()
        elif name == "Banking77":
            texts = [text for text, _ in self.banking()]
        else:
            texts = [right for _, right in self.pairs("bln600_train")]
        lines = list({line.lower(): line for text in texts if (line := " ".join(text.split()))}.values())
        random.Random(0).shuffle(lines)
        held_out = min(len(lines) // 10, _MOST_HELD_OUT)
        return Lines(lines[held_out:], lines[:held_out])
