"""What filling, scoring and correcting return. This module loads no TensorFlow."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from maskgan_tf.errors import worded
from maskgan_tf.inference import display

MOST_ALTERNATIVES = 8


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
        probability: the chance, from 0 to 1, that every blank is filled rightly; None if nothing was filled.
        spans: where each of the `blanks` starts and ends in `text`, in characters.
        alternatives: for each blank, what could stand there, best first.
        unknown: the words of the given text that the model does not know.
        unfilled: with `partial`, the indices of the blanks that no word fits. They keep their markers.
    """

    text: str
    blanks: list[str]
    score: float
    probability: float | None
    spans: list[tuple[int, int]]
    alternatives: list[list[Alternative]]
    unknown: tuple[str, ...] = ()
    unfilled: tuple[int, ...] = ()

    def to_json(self) -> dict[str, Any]:
        fields = {
            "text": self.text,
            "blanks": self.blanks,
            "score": self.score,
            "probability": self.probability,
            "spans": [list(span) for span in self.spans],
            "alternatives": [[each.to_json() for each in ranked] for ranked in self.alternatives],
        }
        return fields | {"unfilled": list(self.unfilled)} if self.unfilled else fields

    def __repr__(self) -> str:
        probability = None if self.probability is None else float(f"{self.probability:.3g}")
        return f"Fill({display.shortened(self.text)}, blanks={self.blanks[:8]}, probability={probability})"

    def _repr_html_(self) -> str:
        return Fills([self])._repr_html_()

    def cells(self) -> list[str]:
        """The text with its fills marked, and the probability, as HTML."""
        marks = [(start, end, f"<mark>{display.text(self.text[start:end])}</mark>") for start, end in self.spans]
        return [display.marked(self.text, marks), display.text(display.percentage(self.probability))]


class Fills(list[Fill]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return display.table(["Text", "Probability"], [fill.cells() for fill in self[: display.MOST_ROWS]], len(self))


@dataclass(frozen=True)
class Result:
    """The answer to one text: its fills, best first, or else none and an `error` sentence.

    `notices` are sentences about what was asked for and had no effect, such as a text with no blank.
    """

    input: str
    fills: list[Fill]
    unknown: tuple[str, ...] = ()
    error: str | None = None
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "error", self.error and worded(self.error))
        object.__setattr__(self, "notices", tuple(map(worded, self.notices)))

    def to_json(self) -> dict[str, Any]:
        """A line of `bin/infill --json`."""
        line = {"input": self.input, "fills": [fill.to_json() for fill in self.fills], "unknown": list(self.unknown)}
        if self.notices:
            line["notices"] = list(self.notices)
        return line if self.error is None else line | {"error": self.error}

    def __repr__(self) -> str:
        if self.error:
            return f"Result({display.shortened(self.input)}, error={self.error!r})"
        more = f", and {len(self.fills) - 1} more" if len(self.fills) > 1 else ""
        return f"Result({', '.join(map(repr, self.fills[:1]))}{more})"

    def _repr_html_(self) -> str:
        return Results([self])._repr_html_()


class Results(list[Result]):
    """A list that a notebook shows as a table, with a row for each fill."""

    def _repr_html_(self) -> str:
        rows = []
        for number, result in enumerate(self[: display.MOST_ROWS]):
            notes = display.text(" ".join(filter(None, [result.error, *result.notices])))
            fills = [fill.cells() for fill in result.fills] or [[display.text(result.input), ""]]
            rows += [[str(number), *cells, notes] for cells in fills[: display.MOST_ROWS]]
        total = sum(max(len(result.fills), 1) for result in self)
        return display.table(["", "Text", "Probability", "Notes"], rows, total)


@dataclass(frozen=True)
class Word:
    """A word or mark of a text, where it stands in characters, and its probability when it alone is hidden."""

    text: str
    start: int
    end: int
    probability: float
    known: bool


@dataclass(frozen=True)
class Change:
    """One correction to a text.

    Attributes:
        start, end: where `was` stands in the text that was given, in characters.
        now: what replaces it. For a speck that is nothing.
        probability: the chance that `now` is right.
        alternatives: what could replace it, best first, with `now` among them.
    """

    start: int
    end: int
    was: str
    now: str
    probability: float
    alternatives: list[Alternative]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        return f"Change({self.was!r} -> {self.now!r}, start={self.start}, probability={self.probability:.2f})"


@dataclass(frozen=True)
class Correction:
    """A text with its wrong words mended.

    Attributes:
        input: the text that was given.
        changes: those that were made, in order.
        doubts: changes that were not sure enough to make. They overlap neither each other nor the `changes`.
        notices: what a person should know about it, such as that its language is not known.
    """

    input: str
    text: str
    changes: list[Change]
    doubts: list[Change]
    notices: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(
        cls, text: str, changes: Sequence[Change], doubts: Sequence[Change] = (), notices: Sequence[str] = ()
    ) -> "Correction":
        """Makes the `changes`, which are in order and do not overlap."""
        parts = []
        done = 0
        for change in changes:
            parts += [text[done : change.start], change.now]
            done = change.end
        return cls(text, "".join(parts) + text[done:], list(changes), list(doubts), list(notices))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        return f"Correction({display.shortened(self.text)}, {len(self.changes)} changes, {len(self.doubts)} doubts)"

    def _repr_html_(self) -> str:
        marks = [
            (each.start, each.end, f"<del>{display.text(each.was)}</del><mark>{display.text(each.now)}</mark>")
            for each in self.changes
        ]
        marks += [(each.start, each.end, f"<u>{display.text(each.was)}</u>") for each in self.doubts]
        return display.marked(self.input, sorted(marks))


def ranked_alternatives(weighted: Iterable[tuple[str, float]]) -> list[Alternative]:
    """The likeliest texts, best first. The probabilities of equal texts add up."""
    totals: dict[str, float] = {}
    for text, probability in weighted:
        if probability > 0:
            totals[text] = totals.get(text, 0.0) + probability
    best = sorted(totals, key=totals.__getitem__, reverse=True)[:MOST_ALTERNATIVES]
    return [Alternative(text, min(totals[text], 1.0)) for text in best]


def merged(first: list[Alternative], more: list[Alternative]) -> list[Alternative]:
    """The `first` alternatives with those of `more` that they lack, which take their probability from them."""
    new = [each for each in more if each.text not in {other.text for other in first}]
    share_left = max(1 - sum(each.probability for each in new), 0)
    scaled = [(each.text, each.probability * share_left) for each in first]
    return ranked_alternatives(scaled + [(each.text, each.probability) for each in new])
