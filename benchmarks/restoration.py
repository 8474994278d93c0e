"""Restoring one lost word of held-out lines, beside a regular expression; and whether probabilities are honest.

  .venv/bin/python benchmarks/restoration.py MODEL TRAINING_TEXT HELD_OUT_TEXT

Each word is hidden in turn. For `pattern`, that is each word of four or more letters, with its length, its first two
letters and its last given; the regular expression answers with the commonest word of the training text that matches.
A word that the training text lacks is a miss for both.
"""

import argparse
import collections
import json
import re
import statistics
from pathlib import Path

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402

WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
CONFIDENT = 0.3


def pattern_of(word: str) -> str:
    return word[:2] + "?" * (len(word) - 3) + word[-1]


def commonest_matches(text: str) -> dict[str, str]:
    counts = collections.Counter(word for word in WORD.findall(text.lower()) if word.isalpha())
    return {pattern_of(word): word for word, _ in reversed(counts.most_common()) if len(word) > 3}


def measure(infiller: Infiller, texts: list[str], answers: list[str]) -> dict[str, float]:
    """The share of best fills that are right; and that share and the mean probability among those of 30% or more."""
    guesses = [
        (result.fills[0].probability, result.fills[0].blanks[0].strip().lower() == answer)
        for result, answer in zip(infiller.results(texts), answers, strict=True)
        if result.fills
    ]
    figures = {"accuracy": sum(is_right for _, is_right in guesses) / len(texts)}
    if confident := [guess for guess in guesses if guess[0] >= CONFIDENT]:
        claimed, right = map(statistics.fmean, zip(*confident, strict=True))
        figures |= {"confident": len(confident), "mean_probability": claimed, "right": right}
    return {name: round(value, 3) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("training_text", type=Path)
    parser.add_argument("held_out_text", type=Path)
    options = parser.parse_args()
    infiller = Infiller.load(options.model)
    lines = options.held_out_text.read_text("utf-8").splitlines()
    every_word = [(line, match) for line in lines for match in WORD.finditer(line)]
    long_words = [(line, match) for line, match in every_word if len(match[0]) > 3 and match[0].isalpha()]

    commonest = commonest_matches(options.training_text.read_text("utf-8"))
    words = [match[0].lower() for _, match in long_words]
    by_expression = statistics.fmean(commonest.get(pattern_of(word)) == word for word in words)
    print(json.dumps({"words": len(words), "regular_expression": round(by_expression, 3)}))
    tasks = {
        "pattern": (long_words, lambda word: f"<w:{pattern_of(word)}>"),
        "first_letter": (
            [(line, match) for line, match in every_word if match[0].isalpha()],
            lambda word: f"<w:{word[0]}*>",
        ),
        "no_clue": (every_word, lambda word: "___"),
    }
    for name, (hidden, blank) in tasks.items():
        texts = [line[: match.start()] + blank(match[0]) + line[match.end() :] for line, match in hidden]
        print(json.dumps({name: measure(infiller, texts, [match[0].lower() for _, match in hidden])}), flush=True)


if __name__ == "__main__":
    main()
