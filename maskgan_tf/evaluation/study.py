"""The paper's blind study: shuffled pairs for people to rate, a key that is kept apart, and the tally."""

import collections
import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from maskgan_tf import files
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import inputs, measures, report, samples
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.store.model_file import SUFFIX

REAL = "real"


def make(
    systems: Sequence[str], folder: Path, pairs: int, length: int | None, temperature: float, seed: int
) -> tuple[Path, Path]:
    """Writes the raters' page and the key, with `pairs` comparisons for each two systems, and returns their paths."""
    if len(set(systems)) < max(len(systems), 2):
        raise UserError("--systems needs two or more different systems.")
    page = folder / "rate.html"
    key = folder / "key.json"
    files.check_outputs([files.Output(path, "--output", refusal="belongs to another study") for path in (key, page)])
    needed = pairs * (len(systems) - 1)
    texts = _texts(systems, needed, length, temperature, seed)
    for name in systems:
        if len(texts[name]) < needed:
            raise UserError(f"{name} has {len(texts[name])} texts, and the study needs {needed}. Lower --pairs.")

    sides = _sides(systems, pairs, seed)
    unused = {name: iter(its) for name, its in texts.items()}
    shown = [[next(unused[name]) for name in two] for two in sides]
    study = hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:12]
    files.write_text(key, json.dumps({"study": study, "systems": list(systems), "pairs": sides}, indent=1))
    report.write_page(page, "study.html", study=study, pairs=shown, questions=QUESTIONS, choices=CHOICES)
    return page, key


def _sides(systems: Sequence[str], pairs: int, seed: int) -> list[tuple[str, str]]:
    """The systems of each pair, shuffled. Each stands first as often as second."""
    sides = []
    for first, second in itertools.combinations(systems, 2):
        sides += [(first, second) if number % 2 else (second, first) for number in range(pairs)]
    return [sides[index] for index in np.random.default_rng(seed).permutation(len(sides))]


def _texts(
    systems: Sequence[str], count: int, length: int | None, temperature: float, seed: int
) -> Mapping[str, list[str]]:
    texts = {}
    for name in systems:
        path = Path(name).expanduser()
        if path.is_file() and path.suffix.lower() != SUFFIX:
            texts[name] = [line for line in read_lines(path, cure="Save it as UTF-8.") if line.strip()]
    models = [name for name in systems if name not in texts and name != REAL]
    for number, name in enumerate(models):
        place, stage = inputs.place_and_stage(name)
        infiller = inputs.open_infiller(place, stage, length)
        length = infiller.length
        texts[name] = _shown(infiller, samples.draw(infiller, count, temperature, seed + number))
        if REAL in systems and REAL not in texts and (run := inputs.run_at(place)):
            # Through the same vocabulary, so that its spelling gives nothing away.
            texts[REAL] = _shown(infiller, samples.openings(run.split("valid"), run.vocabulary(), length, count))
    if REAL in systems and REAL not in texts:
        raise UserError("real is a run's held-out text, so --systems must name a run folder too.")
    return texts


def _shown(infiller: Infiller, texts: list[samples.Ids]) -> list[str]:
    return ["".join(words) for words in samples.shown(infiller.tokenizer, texts)]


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
    return row | {"intervals": dict(zip(OUTCOMES, measures.ratio_intervals(counts.T, counts.sum(axis=1)), strict=True))}


def _read(path: Path, fields: dict[str, type], what: str) -> Json:
    text = "\n".join(read_lines(path, cure="Save it as UTF-8."))
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not {what}: its JSON is broken ({error}).") from None
    if not isinstance(content, dict) or not all(isinstance(content.get(name), kind) for name, kind in fields.items()):
        raise UserError(f"{path} is not {what}.")
    return content
