"""Does `looks_real` find a wrong word?

  .venv/bin/python benchmarks/looks_real.py MODEL HELD_OUT_TEXT
  .venv/bin/python benchmarks/looks_real.py MODEL TABLE --corpus=TABLE

In a text, one word of each line gives way to another from the same file. Common words are swapped in as often as they
occur, which is the hard case. A table has real errors, in the columns `wrong` and `right`. There the control looks each
word up in the right side of the corpus that the model learnt from.

The AUC is the chance that a wrong word gets a lower probability than a right one. A tie counts as a half.
"""

import argparse
import csv
import json
import random
import re
from pathlib import Path

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402

WORD = re.compile(r"(?<!\S)[a-z]+(?!\S)")
LETTERS = re.compile(r"[^\W_]+")


def auc(wrong: list[float], right: list[float]) -> float:
    return np.mean(np.less.outer(wrong, right) + np.equal.outer(wrong, right) / 2)


def swapped_words(infiller: Infiller, path: Path, lines: int) -> dict[str, float]:
    text = path.read_text("utf-8")
    pool = WORD.findall(text)
    rng = random.Random(0)
    swapped = []
    real = []
    found = []
    for line in list(filter(WORD.search, text.splitlines()))[:lines]:
        old = rng.choice(list(WORD.finditer(line)))
        new = rng.choice([word for word in pool if word != old[0]])
        looks = infiller.looks_real(line[: old.start()] + new + line[old.end() :])
        (before,) = infiller.runtime.encode([line[: old.start()]])
        _, probability = looks.pop(sum(before.starts_word))
        others = [each for word, each in looks if word.isalpha()]
        swapped.append(probability)
        real += others
        found.append(probability < min(others, default=1))
    return {
        "auc": auc(swapped, real),
        "lowest_in_its_line": np.mean(found),
        "median_swapped": np.median(swapped),
        "median_real": np.median(real),
    }


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def misread_words(infiller: Infiller, path: Path, corpus: Path, lines: int) -> dict[str, float]:
    """A word is wrong if it has a run of letters that its line's transcription lacks. The lines are evenly spaced."""
    known = {letters for row in rows_of(corpus) for letters in LETTERS.findall(row["right"].lower())}
    rows = rows_of(path)
    words = []
    for row in rows[:: max(len(rows) // lines, 1)][:lines]:
        truth = set(LETTERS.findall(row["right"].lower()))
        for word, probability in infiller.looks_real(row["wrong"]):
            if runs := LETTERS.findall(word.lower()):
                words.append((truth.issuperset(runs), probability, known.issuperset(runs)))
    is_right, probabilities, is_known = np.array(words).T
    is_right = is_right.astype(bool)
    return {
        "words": len(words),
        "wrong": np.sum(~is_right),
        "auc": auc(probabilities[~is_right], probabilities[is_right]),
        "auc_of_look_up": auc(is_known[~is_right], is_known[is_right]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=300)
    options = parser.parse_args()
    infiller = Infiller.load(options.model)
    if options.corpus:
        figures = misread_words(infiller, options.held_out, options.corpus, options.lines)
    else:
        figures = swapped_words(infiller, options.held_out, options.lines)
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
