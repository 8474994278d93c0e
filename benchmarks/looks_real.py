"""Does `looks_real` find a swapped word? One word of each held-out line gives way to another from the same file.

  .venv/bin/python benchmarks/looks_real.py MODEL HELD_OUT_TEXT

The AUC is the chance that a swapped word gets a lower probability than one of the other words in those lines.
Common words are swapped in as often as they occur, which is the hard case.
"""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("held_out_text", type=Path)
    parser.add_argument("--lines", type=int, default=300)
    options = parser.parse_args()
    infiller = Infiller.load(options.model)
    text = options.held_out_text.read_text("utf-8")
    pool = WORD.findall(text)
    rng = random.Random(0)
    swapped = []
    real = []
    found = []
    for line in list(filter(WORD.search, text.splitlines()))[: options.lines]:
        old = rng.choice(list(WORD.finditer(line)))
        new = rng.choice([word for word in pool if word != old[0]])
        looks = infiller.looks_real(line[: old.start()] + new + line[old.end() :])
        (before,) = infiller.scorer.encode([line[: old.start()]])
        _, probability = looks.pop(sum(token < infiller.generator.vocab_size for token in before.ids))
        others = [each for word, each in looks if word.isalpha()]
        swapped.append(probability)
        real += others
        found.append(probability < min(others, default=1))
    figures = {
        "auc": np.mean(np.less.outer(swapped, real)),
        "lowest_in_its_line": np.mean(found),
        "median_swapped": np.median(swapped),
        "median_real": np.median(real),
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
