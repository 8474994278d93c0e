"""Trains on a corpus against the clock, and counts the hidden words of held-out lines that the model restores.

  .venv/bin/python benchmarks/cloze.py FOLDER --pretrained=distilbert/distilbert-base-uncased --max_minutes=5

FOLDER has train.txt, and one.jsonl and span.jsonl with a case a line: {"text": "How do I <m> it?", "answers": ["do"]}.
Every other argument goes to `train`. With --model=NAME nothing is trained. Only words are hidden, so each <m> is
filled as ___, with the default search. Letter case is ignored. With --cpu_clock, --max_minutes counts the CPU time of
all threads, so that a busy machine does not shorten the training.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from maskgan_tf.cli import console

ON_CPU_CLOCK = (
    "import queue, runpy, subprocess, time; time.monotonic = time.process_time; "  # The first imports keep their clock.
    "runpy.run_module('maskgan_tf', run_name='__main__')"
)


def train(folder: Path, run: Path, flags: list[str], cpu_clock: bool) -> dict[str, float]:
    began = time.monotonic()
    program = ["-c", ON_CPU_CLOCK] if cpu_clock else ["-m", "maskgan_tf"]
    command = [sys.executable, *program, "train", f"--data_path={folder}/train.txt"]
    subprocess.run([*command, f"--base_directory={run}", *flags], check=True, stdout=sys.stderr)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "minutes": (time.monotonic() - began) / 60,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
        "folder_gb": sum(path.stat().st_size for path in run.rglob("*") if path.is_file()) / 1e9,
    }


def accuracies(folder: Path, model: str, marker: str) -> dict[str, float]:
    console.set_up()
    console.load_tensorflow()
    from maskgan_tf import Infiller

    infiller = Infiller.load(model)
    shares = {}
    for task in ("one", "span"):
        cases = [json.loads(line) for line in (folder / f"{task}.jsonl").read_text("utf-8").splitlines()]
        texts = [re.sub("_+", "_", case["text"]) for case in cases]  # A text's own underscores are no blank.
        results = infiller.results([text.replace("<m>", marker) for text in texts])
        hits = [
            [
                answer.lower() == blank.strip().lower()
                for answer, blank in zip(case["answers"], result.fills[0].blanks, strict=True)
            ]
            for case, result in zip(cases, results, strict=True)
        ]
        shares[task] = sum(map(sum, hits)) / sum(map(len, hits))
        if task == "span":
            shares["whole_span"] = sum(map(all, hits)) / len(hits)
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--run", type=Path, help="the run folder to write (default: FOLDER/run)")
    parser.add_argument("--marker", default="___")
    parser.add_argument("--cpu_clock", action="store_true")
    options, flags = parser.parse_known_args()
    run = options.run or options.folder / "run"
    costs = {} if options.model else train(options.folder, run, flags, options.cpu_clock)
    figures = costs | accuracies(options.folder, options.model or str(run), options.marker)
    print(json.dumps({name: round(value, 4) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
