"""Greedy filling with a pretrained model, in turns with the same model in PyTorch, which takes a pass for each blank.

  .venv/bin/python benchmarks/pretrained_filling.py MODEL HELD_OUT_TEXT --torch_python=PYTHON [--peer_model=FOLDER]

The texts are the first 20 words of the lines that have so many, with 3 words hidden.
"""

import argparse
import json
import random
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402

WORDS = 20
BLANKS = 3


def cases(path: Path, count: int) -> tuple[list[str], list[list[str]]]:
    """The texts, and the hidden words of each."""
    rng = random.Random(0)
    lines = [line.split()[:WORDS] for line in path.read_text("utf-8").splitlines() if len(line.split()) >= WORDS]
    texts = []
    answers = []
    for words in lines[:count]:
        hidden = sorted(rng.sample([at for at, word in enumerate(words) if word.isalpha()], BLANKS))
        texts.append(" ".join("<m>" if at in hidden else word for at, word in enumerate(words)))
        answers.append([words[at].lower() for at in hidden])
    return texts, answers


def ours(infiller: Infiller, texts: list[str]) -> dict:
    texts = [text.replace("<m>", "___") for text in texts]
    single = []
    for text in texts[:20]:
        began = time.perf_counter()
        infiller.fill(text, decode="greedy")
        single.append(time.perf_counter() - began)
    began = time.perf_counter()
    cpu_began = time.process_time()
    fills = [fills[0].blanks for fills in infiller.fill_many(texts, decode="greedy")]
    rate = len(texts) / (time.perf_counter() - began)
    figures = {"single_ms": 1000 * statistics.median(single[10:]), "per_second": rate}
    return figures | {"per_cpu_second": len(texts) / (time.process_time() - cpu_began), "fills": fills}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("held_out_text", type=Path)
    parser.add_argument("--torch_python", required=True)
    parser.add_argument("--peer_model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--texts", type=int, default=256)
    parser.add_argument("--peer_bfloat16", action="store_true")
    options = parser.parse_args()
    texts, answers = cases(options.held_out_text, options.texts)
    infiller = Infiller.load(options.model)
    script = Path(__file__).with_name("distilbert_peer.py")
    command = [options.torch_python, script, "--surest_first", f"--model={options.peer_model}"]
    command += ["--bfloat16"] * options.peer_bfloat16
    rounds = {"ours": [], "peer": []}
    for _ in range(options.rounds):
        rounds["ours"].append(ours(infiller, texts))
        peer = subprocess.run(command, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
        rounds["peer"].append(json.loads(peer.stdout))
    for name, results in rounds.items():
        figures = {key: statistics.median(each[key] for each in results) for key in results[0] if key != "fills"}
        figures["accuracy"] = float(np.mean(np.char.lower(results[0]["fills"]) == answers))
        print(json.dumps({name: figures}))


if __name__ == "__main__":
    main()
