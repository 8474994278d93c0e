"""Making a study: the texts of each system, shuffled into pairs."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from maskgan_tf import files
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import inputs, samples
from maskgan_tf.evaluation.pages import rendering
from maskgan_tf.evaluation.study.ratings import CHOICES, QUESTIONS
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
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a folder as --output.")
    for path in (key, page):
        if path.exists():
            raise UserError(
                f"{folder} already holds a {path.name}, which a study would replace. Choose a new --output."
            )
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
    rendering.write_page(page, "study.html", study=study, pairs=shown, questions=QUESTIONS, choices=CHOICES)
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
        texts[name] = _spelt(infiller, samples.draw(infiller, count, temperature, seed + number))
        if REAL in systems and REAL not in texts and (run := inputs.run_at(place)):
            # Through the same vocabulary, so that its spelling gives nothing away.
            texts[REAL] = _spelt(infiller, samples.openings(run.split("valid"), run.vocabulary(), length, count))
    if REAL in systems and REAL not in texts:
        raise UserError("real is a run's held-out text, so --systems must name a run folder too.")
    return texts


def _spelt(infiller: Infiller, texts: list[samples.Ids]) -> list[str]:
    return ["".join(words) for words in samples.shown(infiller.tokenizer, texts)]
