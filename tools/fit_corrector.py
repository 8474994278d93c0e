"""Fits the corrector's weights.json, on the tuning rows of `benchmarks/correction_texts.py`.

Run `python -m tools.fit_corrector JOB CORPORA FOLDER` with each job in turn:

  edits       counts the usual edits
  collect     stores the changes that are possible, and which are right; it takes --model, --texts and --words
  network     fits the network on all that FOLDER has

Collect with no model and with several. None may have been trained on the tuning rows. --without=de leaves a language
out of each step. `made_by` in weights.json lists what was collected.
"""

import argparse
import collections
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from rapidfuzz.distance import Levenshtein

from benchmarks.corpora import Corpora
from benchmarks.correction_texts import (
    LANGUAGES,
    ONLY_FOR_FITTING,
    SCANS,
    TYPED_TODAY,
    Pairs,
    clean,
    mistyped,
    pairs_of,
)
from maskgan_tf import Infiller
from maskgan_tf.documents.passage import Verbatim
from maskgan_tf.inference.correction import excerpts, scoring, weights
from maskgan_tf.inference.correction.corrector import Corrector
from maskgan_tf.inference.correction.edits import EditModel, edits_between
from maskgan_tf.inference.correction.features import ChangeFeatures
from maskgan_tf.inference.correction.knowledge import Knowledge
from maskgan_tf.inference.options import Correcting
from maskgan_tf.text import prose

WEIGHTS = Path(weights.__file__).with_suffix(".json")
CHARACTERS_A_TEXT = 700_000  # In the counts of edits, each text weighs as much as this,
MOST_WEIGHT = 3  # unless it is so short that it would count more often than this.
MEMBERS = 3
HIDDEN_UNITS = 32  # Of each member.
DECAY = 1e-4
HARM = 2.0  # How much more a wrong change to a clean text counts than any other case.


def store(**parts: object) -> None:
    stored = json.loads(WEIGHTS.read_text("utf-8")) if WEIGHTS.exists() else {}
    lines = [f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in (stored | parts).items()]
    WEIGHTS.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def edits(options: argparse.Namespace) -> None:
    model = EditModel()
    times: collections.Counter[tuple[str, str]] = collections.Counter()
    for name in options.texts:
        if name not in (*SCANS, "python", "banking", "poems"):
            continue
        pairs = options.data.pairs("bln600_train") if name == "bln600" else pairs_of(options.data, name, True)
        if name not in SCANS:
            pairs = mistyped(pairs, 0.1)
        weight = min(CHARACTERS_A_TEXT / sum(len(right) for _, right in pairs), MOST_WEIGHT)
        for wrong, right in pairs:
            model.see(" ".join(excerpts.words_of(right)), weight)
            for was, now in misread(wrong, right):
                model.count(edits_between(now, was), weight)
                times.update(edits_between(now, was))
    seen, counts = model.counts(least=2)
    recurring = [(right, wrong, count) for right, wrong, count in counts if times[right, wrong] > 1]
    store(made_by={}, features=ChangeFeatures._fields, seen=seen, edits=recurring)


def misread(wrong: str, right: str) -> Iterator[tuple[str, str]]:
    """Each run of wrong words that resembles the right ones, with those."""
    wrong = excerpts.folded(prose.unbroken(wrong))
    found = list(prose.WORD.finditer(wrong))
    truth = excerpts.words_of(right)
    blocks = Levenshtein.opcodes([word[0] for word in found], truth)
    for is_equal, run in itertools.groupby(blocks, lambda block: block.tag == "equal"):
        first, *_, last = [*run] * 2
        if not is_equal and first.src_start < last.src_end:
            was = wrong[found[first.src_start].start() : found[last.src_end - 1].end()]
            was = re.sub(r"\W*\n\s*", "\n", was).replace(" ' ", "' ")
            now = " ".join(truth[first.dest_start : last.dest_end])
            if Levenshtein.distance(was, now) <= max(len(now) / 2, 1):
                yield was, now


def documents(name: str, pairs: Pairs, lines: int) -> Iterator[tuple[str, Pairs]]:
    """What people bring: a whole text, a page and a line, each with and without errors."""
    if name in ONLY_FOR_FITTING:
        yield "wrong", pairs
        return
    is_typed_today = name in TYPED_TODAY
    noisy = pairs if name in SCANS else mistyped(pairs, 0.03, 0, is_typed_today)
    yield "wrong", noisy
    yield "clean", clean(pairs)
    if name in SCANS:
        yield "typed", mistyped(pairs[: len(pairs) // 3], 0.03)
    step = max(round(300 * len(pairs) / sum(len(right.split()) for _, right in pairs)), 1)
    for first in range(0, len(pairs), 3 * step):
        yield "wrong", noisy[first : first + step]
    sentences = [each.strip() for _, right in pairs for each in prose.sentences(right) if 3 < len(each.split()) < 25]
    for seed, sentence in enumerate(sentences[:: max(len(sentences) // (lines * (1 + 3 * is_typed_today)), 1)]):
        yield "clean", [(sentence, sentence)]
        yield "typed", mistyped([(sentence, sentence)], 0.12, seed, is_typed_today)
    if name == "bln600":
        yield from (("wrong", [pair]) for pair in pairs[::4])


def collect(options: argparse.Namespace) -> None:
    corrector = Infiller.load(options.model).corrector if options.model else Corrector()
    if not WEIGHTS.read_text("utf-8").count('"network"'):
        store(network=dict.fromkeys(weights.OddsNetwork._fields, ()))
    store(features=ChangeFeatures._fields)
    for name in options.texts:
        pairs = pairs_of(options.data, name, for_tuning=True)
        sizes = itertools.accumulate(len(right.split()) for _, right in pairs)
        pairs = [pair for pair, size in zip(pairs, sizes, strict=True) if size <= options.words]
        rows = []
        for number, (kind, document) in enumerate(documents(name, pairs, options.words // 150)):
            for found in corrector.weighed([Verbatim(wrong) for wrong, _ in document], Correcting(), Knowledge.of()):
                wrong, right = document[found.excerpt.source]
                tokens = found.excerpt.tokens
                changes = [
                    (tokens[span.first].start, tokens[span.stop - 1].end, " ".join(candidate.words))
                    for span, candidate, *_ in found.edges
                ]
                labels = scoring.are_right(wrong, right, changes) if wrong != right else [False] * len(changes)
                places = [(number, found.excerpt.source, *change) for change in changes]
                rows += zip(found.features, labels, itertools.repeat(kind), places)
        features, labels, kinds, places = map(np.array, zip(*rows, strict=True))
        model = Path(options.model or "no model").name
        np.savez(options.folder / f"{model}, {name}.npz", features=features, labels=labels, kinds=kinds, places=places)
        print(f"{name}: {len(rows):,} changes, of which {labels.sum():,} are right.", flush=True)


def fitted_network(features: np.ndarray, labels: np.ndarray, case_weights: np.ndarray) -> weights.OddsNetwork:
    """The mean log-odds of several small networks, as one. A single one's odds depend much on its random start."""
    members = [fitted_member(features, labels, case_weights, seed) for seed in range(MEMBERS)]
    direct, from_hidden = np.split(np.array([each.output for each in members]) / MEMBERS, [-HIDDEN_UNITS], axis=1)
    hidden = np.hstack([each.hidden for each in members])
    return members[0]._replace(hidden=hidden, output=np.append(direct.sum(axis=0), from_hidden))


def fitted_member(features: np.ndarray, labels: np.ndarray, case_weights: np.ndarray, seed: int) -> weights.OddsNetwork:
    """By maximum likelihood with weight decay."""
    lowest, highest = np.quantile(features, [0.0005, 0.9995], axis=0).round(2)
    shape = weights.OddsNetwork(lowest, np.maximum(highest, lowest + 1), np.zeros(0), np.zeros(0))
    inputs = tf.constant(shape.inputs(features), tf.float32)
    rng = np.random.default_rng(seed)
    hidden = tf.Variable(rng.normal(0, 0.2, (inputs.shape[1], HIDDEN_UNITS)), dtype=tf.float32)
    output = tf.Variable(rng.normal(0, 0.1, inputs.shape[1] + HIDDEN_UNITS), dtype=tf.float32)
    steps = 15_000
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, steps))
    optimizer.build([hidden, output])

    @tf.function
    def step(rows: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            x = tf.gather(inputs, rows)
            logits = tf.linalg.matvec(tf.concat([x, tf.tanh(x @ hidden)], 1), output)
            loss = tf.nn.sigmoid_cross_entropy_with_logits(tf.gather(labels.astype(np.float32), rows), logits)
            loss = tf.reduce_mean(loss) + DECAY * (tf.nn.l2_loss(hidden) + 0.1 * tf.nn.l2_loss(output))
        optimizer.apply(tape.gradient(loss, [hidden, output]), [hidden, output])

    for rows in rng.choice(len(labels), (steps, 1_024), p=case_weights / case_weights.sum()):
        step(rows)
    return shape._replace(hidden=hidden.numpy(), output=output.numpy())


def network(options: argparse.Namespace) -> None:
    paths = sorted(path for path in options.folder.glob("*.npz") if path.stem.split(", ")[1] in options.texts)
    parts = [dict(np.load(path)) for path in paths]
    features, labels, kinds = (np.concatenate([part[key] for part in parts]) for key in ("features", "labels", "kinds"))
    fitted = fitted_network(features, labels, np.where(kinds == "clean", HARM, 1.0))
    made_by = {
        "script": "tools/fit_corrector.py",
        "texts": "The tuning rows of BLN600, also as Tesseract reads them, HIPE-OCRepair 2026, GSM8K, Banking77, "
        "an EEBO-TCP book, Python's documentation and comments, NLTK's chat and tweets, Shakespeare's sonnets and "
        "Les Fleurs du mal",
        "changes, by model and text": {path.stem: len(part["labels"]) for path, part in zip(paths, parts, strict=True)},
    }
    store(
        made_by=made_by, network={key: np.float64(value).round(3).tolist() for key, value in fitted._asdict().items()}
    )


if __name__ == "__main__":
    jobs = {each.__name__: each for each in (edits, collect, network)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=lambda folder: Corpora(Path(folder)))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--texts", default=",".join(LANGUAGES))
    parser.add_argument("--words", type=int, default=20_000, help="The most of each text to collect from.")
    parser.add_argument("--without")
    parsed = parser.parse_args()
    parsed.texts = [name for name in parsed.texts.split(",") if LANGUAGES[name] != parsed.without]
    parsed.folder.mkdir(parents=True, exist_ok=True)
    jobs[parsed.job](parsed)
