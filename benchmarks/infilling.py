"""Speed and accuracy of filling, beside DistilBERT; and how often a ranged blank finds its length.

  .venv/bin/python benchmarks/infilling.py RUN ACLIMDB [--torch_python=PYTHON_WITH_TRANSFORMERS]

The sentences are the first 20 tokens of 512 test reviews, in lower case, with 3 tokens hidden.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402
from maskgan_tf.data import sources  # noqa: E402
from maskgan_tf.data.settings import DataConfig  # noqa: E402
from maskgan_tf.text import regexes, strings  # noqa: E402

SENTENCES, LENGTH, BLANKS = 512, 20, 3


def openings(data_path: str, rng: np.random.Generator) -> list[list[str]]:
    reviews = [
        record.text[:400].lower()
        for record in sources.open_source(DataConfig(data_set="imdb", data_path=data_path)).splits["test"]()
    ]
    tokens = strings.split_corpus(reviews, regexes.WORD).to_list()
    long_enough = [[token.decode() for token in row[:LENGTH]] for row in tokens if len(row) > LENGTH]
    return [long_enough[n] for n in rng.permutation(len(long_enough))[:SENTENCES]]


def accuracy(fills: list[list[str]], truths: list[list[str]]) -> float:
    return float(
        np.mean(
            [[a.strip().lower() == b for a, b in zip(*pair, strict=True)] for pair in zip(fills, truths, strict=True)]
        )
    )


def length_accuracy(infiller: Infiller, sentences: list[list[str]], rng: np.random.Generator) -> dict[str, float]:
    """One gap of 1 to 4 tokens, each length equally often, written as <m:1-4>."""
    gaps = [(int(rng.integers(4, 12)), 1 + n % 4) for n in range(len(sentences))]
    texts = [
        " ".join([*words[:at], "<m:1-4>", *words[at + size :]])
        for words, (at, size) in zip(sentences, gaps, strict=True)
    ]
    fills = [fills[0].blanks[0] for fills in infiller.fill_many(texts)]
    chosen = strings.split_corpus(fills, regexes.WORD).row_lengths().numpy()
    sizes = np.array([size for _, size in gaps])
    return {
        "gaps": len(gaps),
        "true_length_wins": float(np.mean(chosen == sizes)),
        "always_shortest": float(np.mean(sizes == 1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data_path")
    parser.add_argument("--torch_python")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    began = time.perf_counter()
    infiller = Infiller.load(options.run)
    infiller.fill("The acting was ___.")
    ours = {"first_answer_s": time.perf_counter() - began}

    sentences = openings(options.data_path, rng)
    hidden = [np.sort(rng.permutation(LENGTH)[:BLANKS]) for _ in sentences]
    texts = [
        " ".join("<m>" if n in at else word for n, word in enumerate(words))
        for words, at in zip(sentences, hidden, strict=True)
    ]
    truths = [[words[n] for n in at] for words, at in zip(sentences, hidden, strict=True)]
    single = []
    for text in texts[:60]:
        began = time.perf_counter()
        infiller.fill(text, blank="<m>")
        single.append(time.perf_counter() - began)
    began = time.perf_counter()
    greedy = [fills[0].blanks for fills in infiller.fill_many(texts, decode="greedy", blank="<m>")]
    ours |= {
        "per_second": len(texts) / (time.perf_counter() - began),
        "single_ms": 1000 * statistics.median(single[10:]),
    }
    ours["top1_greedy"] = accuracy(greedy, truths)
    ours["top1"] = accuracy([fills[0].blanks for fills in infiller.fill_many(texts, blank="<m>")], truths)
    print(json.dumps({"ours": ours}), flush=True)
    if options.torch_python:
        command = [options.torch_python, str(Path(__file__).with_name("distilbert_peer.py"))]
        peer = json.loads(
            subprocess.run(command, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True).stdout
        )
        peer["top1"] = accuracy(peer.pop("fills"), truths)
        print(json.dumps({"distilbert": peer}), flush=True)
    print(json.dumps(length_accuracy(infiller, sentences[:256], rng)))


if __name__ == "__main__":
    main()
