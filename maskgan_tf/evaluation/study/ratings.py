"""Tallying the raters' files. Loads no TensorFlow."""

import collections
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import intervals

QUESTIONS = {
    "grammar": "Which is more grammatical?",
    "topicality": "Which stays better on one topic?",
    "overall": "Which is better overall?",
}
CHOICES = ("A", "tie", "B")
OUTCOMES = ("prefer_first", "tie", "prefer_second")

Json = dict[str, Any]
Match = tuple[str, str, str]  # Two systems in the key's order, and a question.


def tally(key_path: Path, rating_paths: Sequence[Path]) -> list[Json]:
    """The share of ratings that prefer each system. Intervals resample pairs, with all their ratings."""
    key = _read(key_path, {"study": str, "systems": list, "pairs": list}, "the study's key")
    votes: dict[Match, dict[int, list[int]]] = collections.defaultdict(dict)  # The outcomes' counts, by pair.
    raters: dict[str, Path] = {}
    for path in rating_paths:
        ratings = _read(path, {"study": str, "answers": dict}, "a rater's file")
        if ratings["study"] != key["study"]:
            raise UserError(f"{path} rates another study than {key_path}.")
        rater = str(ratings.get("rater", path))
        if rater in raters:
            raise UserError(f"{raters[rater]} and {path} come from the same rater. Keep the later one.")
        raters[rater] = path
        for match, pair, outcome in _votes(ratings["answers"], key, path):
            votes[match].setdefault(pair, [0, 0, 0])[outcome] += 1
    if not votes:
        raise UserError("The raters' files hold no answers.")
    matches = [(*two, question) for two in itertools.combinations(key["systems"], 2) for question in QUESTIONS]
    return [_row(match, np.array(list(votes[match].values()))) for match in matches if match in votes]


def _votes(answers: Json, key: Json, path: Path) -> Iterator[tuple[Match, int, int]]:
    """Each answer as its match, the number of its pair, and an index into `OUTCOMES`."""
    asked = {f"{pair}-{question}": (pair, question) for pair in range(len(key["pairs"])) for question in QUESTIONS}
    for name, choice in answers.items():
        try:
            pair, question = asked[name]
            sides = key["pairs"][pair]
            first, second = sorted(sides, key=key["systems"].index)
            choices = CHOICES if sides[0] == first else CHOICES[::-1]
            yield (first, second, question), pair, choices.index(choice)
        except (TypeError, ValueError, KeyError):
            raise UserError(
                f"{path} has an answer that this study did not ask for. Save it from the page again."
            ) from None


def _row(match: Match, counts: np.ndarray) -> Json:
    """`counts` is [pairs, outcomes]."""
    row: Json = dict(zip(("first", "second", "question"), match, strict=True))
    row |= {"pairs": len(counts), "ratings": int(counts.sum())}
    row |= dict(zip(OUTCOMES, (counts.sum(axis=0) / counts.sum()).tolist(), strict=True))
    return row | {"intervals": dict(zip(OUTCOMES, intervals.of_ratios(counts.T, counts.sum(axis=1)), strict=True))}


def _read(path: Path, fields: dict[str, type], what: str) -> Json:
    text = "\n".join(read_lines(path, cure="Save it as UTF-8."))
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not {what}: its JSON is broken ({error}).") from None
    if not isinstance(content, dict) or not all(isinstance(content.get(name), kind) for name, kind in fields.items()):
        raise UserError(f"{path} is not {what}.")
    return content
