"""Are the variants of the default model good sentences, and how many of those asked for does it make?

  .venv/bin/python benchmarks/variants.py banking77_train.csv FOLDER [--variants=5] [--model=MODEL] [TRAINING FLAGS]
  .venv/bin/python benchmarks/writing.py judge FOLDER --torch_python=PYTHON_WITH_TORCH

It trains on the rows of `handing_on.py --tuning`, with nothing planted, and varies 200 of its test rows. With
--tuning it varies 200 tuning rows instead. The model has seen neither. FOLDER/to_read.txt gets 100 variants, at random.
"""

import argparse
import csv
import json
import random
import time
from pathlib import Path

from handing_on import maskgan, split

from maskgan_tf.cli import console

SOURCES = 200
JUDGED = 200
READ = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("banking77", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--variants", type=int, default=5, help="of each row")
    parser.add_argument("--model", help="use this model, and train none")
    parser.add_argument("--tuning", action="store_true")
    options, flags = parser.parse_known_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    train, _ = split(options.banking77, tuning=True)
    _, test = split(options.banking77, options.tuning)
    if not options.model:
        with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *train])
        maskgan(
            "train", f"--data_path={folder}/rows.csv", "--label_field=label", f"--base_directory={folder}/run", *flags
        )
    console.load_tensorflow()
    from maskgan_tf import Infiller

    texts, labels = zip(*test[:SOURCES], strict=True)
    infiller = Infiller.load(options.model or folder / "run")
    started = time.process_time()
    variants = infiller.augment(texts, options.variants, labels=labels, seed=0)
    seconds = time.process_time() - started
    pairs = [(text, variant) for text, its in zip(texts, variants, strict=True) for variant in its]
    made = 100 * len(pairs) / (SOURCES * options.variants)
    print(json.dumps({"made": round(made, 1), "rows with none": variants.count([]), "seconds": round(seconds)}))

    random.Random(0).shuffle(pairs)
    files = {
        "train.txt": [text for text, _ in train],
        "sources.texts": [text for text, _ in pairs[:JUDGED]],
        "variants.texts": [variant for _, variant in pairs[:JUDGED]],
        "to_read.txt": [f"{number}. {text}\n   {variant}" for number, (text, variant) in enumerate(pairs[:READ], 1)],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
