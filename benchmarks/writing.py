"""How good are a model's texts, beside real lines, a Markov chain, and the usual fine-tuning?

  writing.py split CORPUS FOLDER          train.txt and test.txt, from a file of lines or Banking77's CSV
  writing.py samples FOLDER RUN ...       each run's texts, and its bits for each byte of test.txt
  writing.py peer FOLDER                  the same for `transformers`, fine-tuned for --seconds of CPU time
  writing.py judge FOLDER                 scores every file of texts in FOLDER that has no score yet
  writing.py filling FOLDER RUN           ranking by the text after a blank, against reading the masked text first
  writing.py sentences REVIEWS RUN        <m:sentence> between two sentences of each line of a file
  writing.py parity NAME ...              tokens and log-probabilities of published models, against `transformers`
  writing.py layouts FOLDER               the same for tiny models in each layout, which `transformers` writes there

Give --torch_python=PYTHON, which has torch and transformers. The judge must not be what a model started from.

  bits     the judge's, for each byte; lower reads better
  like     the share of word pairs that the training text has
  varied   the share of distinct word triples among the first 1,200
  copied   the share of texts that are training lines
"""

import argparse
import collections
import csv
import itertools
import json
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from maskgan_tf.cli import console
from maskgan_tf.text import prose

TEXTS = 200
PARITY_TOLERANCE = 1e-3
PARITY_TEXTS = (
    "The capital of France is",
    "\"Unbefriended,\" she said; the café's 1,250 doors (🙂) didn't",
    " 你好",
    "«\xa0Quoi\u202f?\xa0» dit-il.  Deux   espaces,\tet \xa0plus",
)


def lines_of(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8").split("\n") if line.strip()]


def in_torch(options: argparse.Namespace, *job: object) -> object:
    command = [options.torch_python, str(Path(__file__).with_name("writing_peer.py"))]
    return json.loads(subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True).stdout)


def opened(name: str) -> object:
    """A run, or RUN:STAGE."""
    console.load_tensorflow()
    from maskgan_tf import Infiller
    from maskgan_tf.evaluation.inputs import place_and_stage

    return Infiller.load(*place_and_stage(name))


def bytes_in(lines: list[str]) -> int:
    return sum(len(line.encode()) for line in lines)


def split(options: argparse.Namespace) -> None:
    corpus, folder = map(Path, options.paths)
    with corpus.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)] if corpus.suffix == ".csv" else list(file)
    lines = list({line.lower(): line for text in texts if (line := " ".join(text.split()))}.values())
    random.Random(0).shuffle(lines)
    held = min(len(lines) // 10, 500)
    after = collections.defaultdict(list)
    for line in lines[held:]:
        row = ["", "", *line.split(), ""]
        for first, second, third in zip(row, row[1:], row[2:], strict=False):
            after[first, second].append(third)
    rng = random.Random(0)
    chained = []
    for _ in range(TEXTS):
        row = ["", ""]
        while word := rng.choice(after[tuple(row[-2:])]):
            row.append(word)
        chained.append(" ".join(row[2:]))
    folder.mkdir(parents=True, exist_ok=True)
    files = {"train.txt": lines[held:], "test.txt": lines[:held], "real.texts": lines[:TEXTS], "chain.texts": chained}
    for name, its in files.items():
        (folder / name).write_text("\n".join(its) + "\n", "utf-8")


def samples(options: argparse.Namespace) -> None:
    folder = Path(options.paths[0])
    test = lines_of(folder / "test.txt")[:TEXTS]
    for name in options.paths[1:]:
        infiller = opened(name)
        from maskgan_tf.data.preparation import encode_records
        from maskgan_tf.data.tables import Record
        from maskgan_tf.evaluation.likelihood import LikelihoodScorer

        infiller.sample(1, 1, temperature=1)  # Traces the graph.
        began = time.process_time()
        texts = infiller.sample(TEXTS, temperature=options.temperature, seed=0)
        seconds = time.process_time() - began
        title = Path(name).name + (f"@{options.temperature}" if options.temperature else "")
        (folder / f"{title}.texts").write_text("\n".join(texts) + "\n", "utf-8")
        figures = {"temperature": options.temperature or infiller.temperature, "sampling_seconds": round(seconds, 1)}
        vocabulary = infiller.model.vocabulary
        if vocabulary.byte_pairs and not options.temperature:  # A model of whole words pays nothing for unknown ones.
            held_out = encode_records([Record(line, None) for line in test], vocabulary)
            nats = LikelihoodScorer(infiller.generator, vocabulary, 64, False).score(held_out, "all", 0).loss.sum()
            figures["held_out_bits"] = round(nats / np.log(2) / bytes_in(test), 3)
        print(title, figures, flush=True)


def peer(options: argparse.Namespace) -> None:
    folder = Path(options.paths[0])
    test = lines_of(folder / "test.txt")[:TEXTS]
    result = in_torch(options, "peer", options.start, lines_of(folder / "train.txt"), test, options.seconds, TEXTS)
    (folder / "peer.texts").write_text("\n".join(result.pop("texts")) + "\n", "utf-8")
    print(result | {"held_out_bits": round(result["held_out_bits"] / bytes_in(test), 3)})


def runs_of(lines: list[str], length: int) -> list[tuple[str, ...]]:
    rows = map(prose.words, lines)
    return [tuple(row[at : at + length]) for row in rows for at in range(len(row) - length + 1)]


def judge(options: argparse.Namespace) -> None:
    folder = Path(options.paths[0])
    train = lines_of(folder / "train.txt")
    known_pairs = set(runs_of(train, 2))
    known_lines = {tuple(prose.words(line)) for line in train}
    files = {path: lines_of(path) for path in sorted(folder.glob("*.texts")) if not path.with_suffix(".json").exists()}
    bits = iter(in_torch(options, "judge", options.judge, [["\n", line] for its in files.values() for line in its]))
    for path, lines in files.items():
        figures = {
            "bits": sum(itertools.islice(bits, len(lines))) / bytes_in(lines),
            "like": np.mean([pair in known_pairs for pair in runs_of(lines, 2)]),
            "varied": len(set(triples := runs_of(lines, 3)[:1_200])) / len(triples),
            "copied": np.mean([tuple(prose.words(line)) in known_lines for line in lines]),
            "words": np.mean([len(prose.words(line)) for line in lines]),
        }
        path.with_suffix(".json").write_text(json.dumps({name: round(value, 3) for name, value in figures.items()}))
    for path in sorted(folder.glob("*.json")):
        print(path.stem, path.read_text())


def filling(options: argparse.Namespace) -> None:
    folder = Path(options.paths[0])
    rng = random.Random(0)
    cases = []
    answers = []
    for line in lines_of(folder / "test.txt")[: options.cases]:
        if words := list(re.finditer(r"(?<!\S)[A-Za-z]+(?![\w'’])", line)):
            word = rng.choice(words)
            cases.append([line[: word.start()], line[word.end() :]])
            answers.append(word[0].lower())
    infiller = opened(options.paths[1])
    vocabulary = infiller.model.vocabulary
    left_only = np.where(infiller.runtime.classes.starts_word, infiller.gap_log_probs(cases), -np.inf).argmax(axis=1)
    guesses = {"the text before alone": [vocabulary.tokens[token] for token in left_only]}
    infiller.fill("___")  # Traces the graph.
    began = time.process_time()
    guesses["ranking"] = [fills[0].blanks[0] for fills in infiller.fill_many(map("___".join, cases))]
    print(f"{(time.process_time() - began) / len(cases):.2f} CPU seconds a fill")
    if options.seconds:
        train = lines_of(folder / "train.txt")
        job = ("masked_text_first", options.start, train, cases, options.seconds)
        guesses["the masked text first"] = in_torch(options, *job)
    for name, its in guesses.items():
        right = [guess.lower() == answer for guess, answer in zip(its, answers, strict=True)]
        print(f"{name}: {np.mean(right):.1%} of {len(cases)}")


def sentences(options: argparse.Namespace) -> None:
    infiller = opened(options.paths[1])
    reviews = (prose.sentences(line) for line in lines_of(Path(options.paths[0])))
    pairs = [(parts[0], parts[2]) for parts in reviews if len(parts) > 3 and len(parts[0] + parts[2]) < 250]
    pairs = pairs[: options.cases]
    began = time.process_time()
    filled = infiller.results([f"{before} <m:sentence>{after}" for before, after in pairs])
    print(f"{(time.process_time() - began) / len(pairs):.1f} CPU seconds a blank")
    found = [(*pair, result.fills[0].blanks[0]) for pair, result in zip(pairs, filled, strict=True) if result.fills]
    print(f"{len(found)} of {len(pairs)} got one whole sentence that repeats neither neighbour")
    jobs = []
    unseeing = infiller.results([f"{before} <m:sentence>" for before, _, _ in found], beam_size=4)
    for (before, after, sentence), other in zip(found, unseeing, strict=True):
        if other.fills:
            jobs += [[f"{before} {each}", after] for each in (sentence, other.fills[0].blanks[0])]
        print(f"{before} [{sentence}]{after}")
    bits = np.reshape(in_torch(options, "judge", options.judge, jobs), [-1, 2])
    saved = bits[:, 1] - bits[:, 0]
    print(f"The next sentence costs {saved.mean():.1f} ± {saved.std() / len(saved) ** 0.5:.1f} bits less than after")
    print(f"a sentence that did not see it, and less in {np.mean(saved > 0):.0%} of the cases.")


def parity(options: argparse.Namespace) -> None:
    status = 0
    for name, theirs in zip(options.paths, in_torch(options, "references", options.paths, PARITY_TEXTS), strict=True):
        infiller = opened(f"hf://{name}")
        ids = [each.ids for each in infiller.runtime.encode(PARITY_TEXTS)]
        ours = infiller.gap_log_probs([(text, "") for text in PARITY_TEXTS])
        difference = np.abs(ours - [each["last"] for each in theirs]).max()
        has_same_ids = ids == [each["ids"] for each in theirs]
        print(f"{name}: same tokens: {has_same_ids}; largest difference of a log-probability: {difference:.1e}")
        status |= not has_same_ids or difference > PARITY_TOLERANCE
    sys.exit(int(status))


def layouts(options: argparse.Namespace) -> None:
    options.paths = in_torch(options, "layouts", options.paths[0], PARITY_TEXTS)
    parity(options)


def main() -> None:
    jobs = {each.__name__: each for each in (split, samples, peer, judge, filling, sentences, parity, layouts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--torch_python", default=sys.executable)
    parser.add_argument("--start", default="distilbert/distilgpt2", help="what the peer starts from")
    parser.add_argument("--judge", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time, for the peer's training")
    parser.add_argument("--temperature", type=float, help="for raw draws")
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
