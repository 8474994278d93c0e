"""How many word errors does the corrector remove from real OCR, and how many does it bring in?

  .venv/bin/python benchmarks/correction.py MODEL TABLE [--examples=TABLE] [--clean] [--counts=TABLE]
  .venv/bin/python benchmarks/correction.py MODEL,MODEL TABLE --examples=TABLE --fit

Each TABLE has the columns `wrong` and `right`. Errors are the edit distance between lists of words, in lower case and
without marks. --clean corrects the right side. --counts is the control in which the counts of a table's words take the
place of the model. --fit prints the weights for `features.py`, fitted with and without examples, on wrong and on clean
text and on single lines, scanned and mistyped; its TABLE must be one that the models were not trained on.
"""

import argparse
import collections
import csv
import json
import math
import random
import re
import string
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from rapidfuzz.distance import Levenshtein

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402
from maskgan_tf.documents import plain  # noqa: E402
from maskgan_tf.inference.correction import excerpts, features, lattice  # noqa: E402
from maskgan_tf.inference.correction.corrector import Learnt  # noqa: E402
from maskgan_tf.inference.options import Correcting  # noqa: E402

Pairs = list[tuple[str, str]]
WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")


def read(path: str | None, most: int | None = None) -> Pairs:
    if path is None:
        return []
    with open(path, encoding="utf-8", newline="") as file:
        return [(row["wrong"], row["right"]) for row in csv.DictReader(file)][:most]


def words(text: str) -> list[str]:
    return WORD.findall(text.lower().replace("’", "'"))


def quality(pairs: Pairs, corrected: list[str]) -> dict[str, float]:
    before = np.array([Levenshtein.distance(words(wrong), words(right)) for wrong, right in pairs])
    after = np.array(
        [Levenshtein.distance(words(ours), words(right)) for ours, (_, right) in zip(corrected, pairs, strict=True)]
    )
    new = 0
    good = 0
    for (wrong, right), ours in zip(pairs, corrected, strict=True):
        was, truth, now = (collections.Counter(words(text)) for text in (wrong, right, ours))
        new += (now - was).total()
        good += ((now & truth) - was).total()
    return {
        "errors": int(before.sum()),
        "removed": 1 - after.sum() / max(before.sum(), 1),
        "new_words_right": good / max(new, 1),
        "lines_worse": float(np.mean(after > before)),
        "words_wrong_after": after.sum() / sum(len(words(right)) for _, right in pairs),
    }


def calibration(pairs: Pairs, corrections: list) -> dict[str, list[float]]:
    """For each band of probability: how many changes, their mean probability, and the share that were wholly right."""
    bands = collections.defaultdict(list)
    for (wrong, right), correction in zip(pairs, corrections, strict=True):
        truth = words(right)
        for change in correction.changes + correction.doubts:
            before = len(words(wrong[: change.start]))
            changed = words(wrong[: change.start] + change.now + wrong[change.end :])
            blocks = Levenshtein.opcodes(changed, truth)
            matched = {at for block in blocks if block.tag == "equal" for at in range(block.src_start, block.src_end)}
            helps = Levenshtein.distance(changed, truth) < Levenshtein.distance(words(wrong), truth)
            is_right = helps and matched.issuperset(range(before, before + len(words(change.now))))
            bands[min(int(change.probability * 5), 4)].append((change.probability, is_right))
    return {f"from {band / 5}": [len(found), *np.mean(found, axis=0).round(2)] for band, found in sorted(bands.items())}


def mistyped(pair: tuple[str, str]) -> tuple[str, str]:
    """The right text, with two letters of one word swapped, or one of them dropped, doubled or replaced."""
    right = pair[1]
    rng = random.Random(right)
    if not (places := [match.start() for match in re.finditer(r"(?<=[a-z])(?=[a-z]{2})", right)]):
        return pair
    at = rng.choice(places)
    a, b = right[at : at + 2]
    return right[:at] + rng.choice([b + a, b, a + a + b, rng.choice(string.ascii_lowercase) + b]) + right[
        at + 2 :
    ], right


def use_counts(infiller: Infiller, pairs: Pairs) -> None:
    """Makes the runtime answer from the counts of single words."""
    size = infiller.generator.vocab_size
    ids = np.concatenate([encoded.ids for encoded in infiller.runtime.encode([right for _, right in pairs])])
    counts = np.bincount(ids[ids < size], minlength=size) + 0.1
    log_probs = np.log(counts / counts.sum(), dtype=np.float32)

    def distributions(clozes: list) -> Iterator[tuple[list[int], np.ndarray]]:
        yield list(range(len(clozes))), np.broadcast_to(log_probs, (sum(len(each.hidden) for each in clozes), size))

    def scores(clozes: list) -> np.ndarray:
        return np.array([sum(log_probs[at] for ids in each.hidden for at in ids if at < size) for each in clozes])

    mock.patch.multiple(infiller.runtime, distributions=distributions, scores=scores).start()


class Line(NamedTuple):
    """The edges of one line, and those of the path that its transcription takes."""

    size: int
    firsts: list[int]
    stops: list[int]
    evidence: np.ndarray
    true_path: list[int]
    has_pieces: bool

    def shares(self, weights: np.ndarray) -> np.ndarray:
        return np.array(lattice.marginals(self.size, self.firsts, self.stops, (self.evidence @ weights).tolist()))


def lines_of(infiller: Infiller, pairs: Pairs, examples: Pairs) -> Iterator[Line]:
    by_line = collections.defaultdict(list)
    for found in infiller.corrector.edges([plain.read(wrong) for wrong, _ in pairs], Correcting(), Learnt.of(examples)):
        by_line[found[1].source].append(found)
    for source, its_excerpts in by_line.items():
        size = 0
        edges = []
        for _, excerpt, its_edges in its_excerpts:
            edges += [(size + each.span.first, size + each.span.stop, each.candidate) for each in its_edges]
            size += len(excerpt.tokens)
        rows = np.concatenate([features.features(*found) for found in its_excerpts])
        path = true_path(size, edges, excerpts.words_of(pairs[source][1]))
        yield Line(
            size,
            [edge[0] for edge in edges],
            [edge[1] for edge in edges],
            rows,
            path,
            infiller.model.vocabulary.has_spelling,
        )


def true_path(size: int, edges: list[tuple], truth: list[str]) -> list[int]:
    """The edges that leave the fewest word errors, where a change counts only if it is wholly right."""
    best = [[(math.inf, [])] * (len(truth) + 1) for _ in range(size + 1)]
    best[0] = [(float(done), []) for done in range(len(truth) + 1)]
    for number, (first, stop, candidate) in enumerate(edges):
        for done, (cost, path) in enumerate(best[first]):
            matches = tuple(truth[done : done + len(candidate.words)]) == candidate.words
            moves = [(len(candidate.words), 0.01 * bool(candidate.edits))] if matches else []
            moves += [] if candidate.edits else [(0, 1), (1, 1)]
            for step, extra in moves:
                if done + step <= len(truth) and cost + extra < best[stop][done + step][0]:
                    best[stop][done + step] = (cost + extra, [*path, number])
        for done in range(len(truth)):  # A true word may be missing.
            cost, path = best[stop][done]
            if cost + 1 < best[stop][done + 1][0]:
                best[stop][done + 1] = (cost + 1, path)
    return best[size][-1][1]


def fit(lines: list[Line], steps: int = 40) -> features.CandidateFeatures:
    """A conditional random field, fitted by the method of Berndt, Hall, Hall and Hausman (1974)."""
    start = np.array(features.CandidateFeatures(context=0.7, frequency=0.3, channel=1), float)
    weights = start.copy()
    for _ in range(steps):
        by_line = np.array(
            [line.evidence[line.true_path].sum(0) - line.shares(weights) @ line.evidence for line in lines]
        )
        information = by_line.T @ by_line + np.eye(len(weights))
        weights += 0.7 * np.linalg.solve(information, by_line.sum(axis=0) - (weights - start))
    return features.CandidateFeatures(*weights.round(2).tolist())


def fit_confidence(lines: list[Line], weights: features.CandidateFeatures, steps: int = 30) -> features.Confidence:
    """A logistic regression on the changes that have a share above 0.1, fitted by Newton's method."""
    inputs = np.concatenate(
        [features.Confidence.inputs(line.evidence, line.shares(np.array(weights)), line.has_pieces) for line in lines]
    )
    is_right = np.concatenate([np.isin(range(len(line.firsts)), line.true_path) for line in lines])
    columns = features.Confidence(*inputs.T)
    counted = (columns.change == 1) & (columns.log_odds > math.log(0.1 / 0.9))
    inputs = inputs[counted]
    fitted = np.zeros(inputs.shape[1])
    for _ in range(steps):
        expected = 1 / (1 + np.exp(-inputs @ fitted))
        information = (inputs.T * expected * (1 - expected)) @ inputs + np.eye(len(fitted))
        fitted += np.linalg.solve(information, inputs.T @ (is_right[counted] - expected) - fitted)
    return features.Confidence(*fitted.round(2).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("--examples")
    parser.add_argument("--counts")
    parser.add_argument("--clean", action="store_true")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--lines", type=int)
    parser.add_argument("--output", type=Path, help="Where to write the corrected lines.")
    options = parser.parse_args()
    pairs = read(options.table, options.lines)
    clean = [(right, right) for _, right in pairs]
    examples = read(options.examples)
    if options.fit:
        lines = []
        for infiller in map(Infiller.load, options.model.split(",")):
            for some, taught in ((pairs, []), (pairs, examples), (clean, [])):
                lines += lines_of(infiller, some, taught)
            for pair in [*pairs[::4], *map(mistyped, clean[1::4])]:  # A line on its own teaches next to nothing.
                lines += lines_of(infiller, [pair], [])
        weights = fit(lines)
        print(weights, fit_confidence(lines, weights), sep="\n")
        return

    infiller = Infiller.load(options.model)
    if options.counts:
        use_counts(infiller, read(options.counts))
    pairs = clean if options.clean else pairs
    began = time.perf_counter(), time.process_time()
    corrections = list(infiller.correct_many([wrong for wrong, _ in pairs], examples))
    count = sum(len(wrong.split()) for wrong, _ in pairs)
    speed = {
        "words_a_second": count / (time.perf_counter() - began[0]),
        "words_a_cpu_second": count / (time.process_time() - began[1]),
    }
    corrected = [correction.text for correction in corrections]
    figures = {name: round(float(value), 4) for name, value in (quality(pairs, corrected) | speed).items()}
    print(json.dumps(figures | {"calibration": calibration(pairs, corrections)}))
    if options.output:
        options.output.write_text("".join(line + "\n" for line in corrected), "utf-8")


if __name__ == "__main__":
    main()
