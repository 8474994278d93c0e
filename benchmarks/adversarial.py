"""Does a published discriminator give better samples than a lower temperature does?

  adversarial.py CORPUS.txt FOLDER --script="python temperature_curve.py" [--seeds=0,1,2] [TRAINING FLAGS]

For each seed it trains every stage, and writes the mle model's raw draws at several temperatures, the last model's raw
draws at temperature 1, and its default samples. The script takes `REAL FILE ... --curve FILE ...`. It matches each
file's lengths to the real lines', has an unrelated language model judge them, and prints a line of JSON for each,
with the `ratio` of its perplexity to the curve's at equal variety. Repeat the command to resume.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402
from maskgan_tf.models.settings import BETTER_DISCRIMINATOR, HUB_PREFIX  # noqa: E402
from maskgan_tf.store.run import Run  # noqa: E402


def write_samples(infiller: Infiller, path: Path, count: int, **options: object) -> Path:
    if not path.exists():
        texts = infiller.sample(count, seed=0, **options)
        path.write_text("".join(" ".join(text.split()) + "\n" for text in texts), "utf-8")
    return path


def measure(options: argparse.Namespace, seed: int, flags: list[str]) -> dict[str, object]:
    run = Run(options.folder / f"{options.corpus.stem}-{seed}")
    given = [f"--data_path={options.corpus}", f"--base_directory={run.path}", f"--seed={seed}"]
    given += [f"--discriminator={HUB_PREFIX}{BETTER_DISCRIMINATOR}", *flags]
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "maskgan_tf", "train", *given], check=True, stdout=sys.stderr)
    seconds = time.monotonic() - began

    plain = Infiller.load(run.path, "mle")
    curve = [
        write_samples(plain, run.path / f"mle-{each}.txt", options.draws, temperature=float(each))
        for each in options.temperatures.split(",")
    ]
    last = Infiller.load(run.path)
    files = [
        write_samples(last, run.path / "alone.txt", options.draws, temperature=1),
        write_samples(last, run.path / "default.txt", options.samples),
    ]
    command = [*shlex.split(options.script), options.corpus, *files, "--curve", *curve]
    judged = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    checks = [entry for entry in run.metrics() if entry["stage"] == "dis"]
    return {
        "seed": seed,
        "training_seconds": round(seconds),
        "discriminator_accuracy": checks[-1]["dis_valid_accuracy"],
        "hidden_words": last.model.card["quality"]["adversarial"],
        "judged": [json.loads(line) for line in judged.splitlines()],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--script", required=True)
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--temperatures", default="0.8,0.9,1,1.1")
    parser.add_argument("--draws", type=int, default=3_000)
    parser.add_argument("--samples", type=int, default=800, help="Fewer will do, as they have the real lengths.")
    parsed, training_flags = parser.parse_known_args()
    for each_seed in map(int, parsed.seeds.split(",")):
        print(json.dumps(measure(parsed, each_seed, training_flags)), flush=True)
