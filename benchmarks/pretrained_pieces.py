"""Restores words from some of their letters with a pretrained model, and checks the probabilities of the fills.

  .venv/bin/python benchmarks/pretrained_pieces.py hf://FacebookAI/xlm-roberta-base CASES

CASES has a case a line: {"text": "Sois sage, ô ma <w:do????r>", "answer": "douleur"}.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402
from maskgan_tf.store.loading import open_model  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("cases", type=Path)
    options = parser.parse_args()
    cases = [json.loads(line) for line in options.cases.read_text("utf-8").splitlines()]
    infiller = Infiller(open_model(options.model), eager_calls=100)  # So few calls would not repay tracing.
    began = time.process_time()
    results = infiller.results([case["text"] for case in cases])
    figures = {"cpu_seconds_to_load": began, "cpu_seconds_to_fill": time.process_time() - began}

    words = [result.fills[0].blanks[0] if result.fills else "" for result in results]
    probabilities = np.array([result.fills[0].probability if result.fills else 0.0 for result in results])
    is_right = np.array([word == case["answer"] for word, case in zip(words, cases, strict=True)])
    is_listed = np.isin(words, list(infiller.model.vocabulary.word_ids()))
    figures["right"] = int(is_right.sum())
    for name, chosen in (("listed", is_listed), ("from_pieces", ~is_listed & (probabilities > 0))):
        if chosen.any():
            figures[f"{name}_fills"] = int(chosen.sum())
            figures[f"{name}_share_right"] = is_right[chosen].mean()
            figures[f"{name}_mean_probability"] = probabilities[chosen].mean()
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
