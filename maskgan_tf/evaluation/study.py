"""The paper's blind study: shuffled pairs for people to rate, a key kept apart, and the tally."""

import collections
import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maskgan_tf import files
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import intervals, rendering

QUESTIONS = {
    "grammar": "Which is more grammatical?",
    "topicality": "Which stays better on one topic?",
    "overall": "Which is better overall?",
}
CHOICES = ("A", "tie", "B")


def make(texts: Mapping[str, Sequence[str]], pairs: int, seed: int, page: Path, key: Path) -> None:
    """`pairs` comparisons for each two systems. No text appears twice, and sides are balanced."""
    rng, unused = np.random.default_rng(seed), {name: iter(its) for name, its in texts.items()}
    sides = [two[:: 1 if n % 2 else -1] for two in itertools.combinations(texts, 2) for n in range(pairs)]
    sides = [sides[n] for n in rng.permutation(len(sides))]
    shown = [[next(unused[name]) for name in two] for two in sides]
    study = hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:12]
    files.write_text(key, json.dumps({"study": study, "systems": list(texts), "pairs": sides}, indent=1))
    rendering.write_page(page, "study.html", study=study, pairs=shown, questions=QUESTIONS, choices=CHOICES)


def tally(key_path: Path, rating_paths: Sequence[Path]) -> list[dict[str, Any]]:
    """The share of ratings that prefer each system. Intervals resample pairs, with all their ratings."""
    key = _read(key_path, "pairs", "the study's key")
    votes: dict[tuple[str, str, str], dict[int, list[int]]] = collections.defaultdict(
        lambda: collections.defaultdict(lambda: [0, 0, 0])
    )
    raters: dict[str, Path] = {}
    for path in rating_paths:
        ratings = _read(path, "answers", "a rater's file")
        if ratings["study"] != key["study"]:
            raise UserError(f"{path} rates another study than {key_path}.")
        if (rater := str(ratings.get("rater", path))) in raters:
            raise UserError(f"{raters[rater]} and {path} come from the same rater. Keep the later one.")
        raters[rater] = path
        try:
            for name, choice in ratings["answers"].items():
                number, question = name.split("-")
                sides = key["pairs"][int(number)]
                first, second = sorted(sides, key=key["systems"].index)
                place = CHOICES.index(choice) if sides[0] == first else 2 - CHOICES.index(choice)
                list(QUESTIONS).index(question)
                votes[first, second, question][int(number)][place] += 1
        except (AttributeError, ValueError, IndexError, KeyError):
            raise UserError(
                f"{path} has an answer that this study did not ask for. Save it from the page again."
            ) from None
    if not votes:
        raise UserError("The raters' files hold no answers.")
    rows = []
    for (first, second), question in itertools.product(itertools.combinations(key["systems"], 2), QUESTIONS):
        if (first, second, question) in votes:
            counts = np.array(list(votes[first, second, question].values()))
            outcomes = dict(zip(("prefer_first", "tie", "prefer_second"), counts.T, strict=True))
            rows.append(
                {
                    "first": first,
                    "second": second,
                    "question": question,
                    "pairs": len(counts),
                    "ratings": int(counts.sum()),
                }
                | {name: float(column.sum() / counts.sum()) for name, column in outcomes.items()}
                | {
                    "intervals": {
                        name: intervals.of_ratio(column, counts.sum(axis=1)) for name, column in outcomes.items()
                    }
                }
            )
    return rows


def _read(path: Path, field: str, what: str) -> dict[str, Any]:
    text = "\n".join(read_lines(path, cure="Save it as UTF-8."))
    try:
        content = json.loads(text)
    except ValueError as error:
        raise UserError(f"{path} is not {what}: its JSON is broken ({error}).") from None
    if not isinstance(content, dict) or not {"study", field} <= content.keys():
        raise UserError(f"{path} is not {what}.")
    return content
