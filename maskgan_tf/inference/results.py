"""What filling returns. Loads no TensorFlow."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Alternative:
    """Something that could stand in one blank, and the chance that it is what belongs there."""

    text: str
    probability: float

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "probability": self.probability}


@dataclass(frozen=True)
class Fill:
    """One way to fill a text.

    Attributes:
        text: the whole text.
        blanks: what stands in each marker's place.
        score: the log-probability of the fills; of the whole text if their length was open.
        probability: the chance, from 0 to 1, that every blank is filled rightly.
        spans: where each of the `blanks` starts and ends in `text`, in characters.
        alternatives: for each blank, what could stand there, best first.
        unknown: the words of the given text that the model does not know.
    """

    text: str
    blanks: list[str]
    score: float
    probability: float
    spans: list[tuple[int, int]]
    alternatives: list[list[Alternative]]
    unknown: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "blanks": self.blanks,
            "score": self.score,
            "probability": self.probability,
            "spans": [list(span) for span in self.spans],
            "alternatives": [[each.to_json() for each in ranked] for ranked in self.alternatives],
        }


@dataclass(frozen=True)
class Result:
    """The answer to one text: its fills, best first, or else none and an `error` sentence."""

    input: str
    fills: list[Fill]
    unknown: tuple[str, ...] = ()
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        """A line of `bin/infill --json`."""
        line = {"input": self.input, "fills": [fill.to_json() for fill in self.fills], "unknown": list(self.unknown)}
        return line if self.error is None else line | {"error": self.error}


@dataclass(frozen=True)
class Word:
    """A word or mark of a text, where it stands in characters, and its probability when it alone is hidden."""

    text: str
    start: int
    end: int
    probability: float
    known: bool
