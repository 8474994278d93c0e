"""Do variants make a classifier better? TF-IDF and logistic regression, on few labelled rows and on their variants.

  .venv/bin/python benchmarks/augmentation.py banking77_train.csv FOLDER --pretrained=NAME --mle_steps=40
  .venv/bin/python benchmarks/augmentation.py banking77_train.csv FOLDER --pretrained=NAME --new_rows=1
  .venv/bin/python benchmarks/augmentation.py aclImdb_v1.tar.gz FOLDER --rows=50 --model=hf://NAME

Each draw takes --rows of each class, trains a model on those alone (or uses --model), and adds
--variants of each row. The classifier is tested on the other rows, and an independent one, trained on those, says
whether the variants keep their labels. Two fifths of each class are set aside for choosing the method's constants:
--tuning uses those, and without it they are never read.

It writes 200 variants and their sources to FOLDER, where `writing.py judge FOLDER` scores how well they read.
"""

import argparse
import collections
import csv
import tarfile
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

import maskgan_tf
from maskgan_tf.cli import console

Rows = list[tuple[str, str]]

JUDGED = 200
MORE_ROWS = 2
REGULARISATION = (1, 3, 10, 30, 100)
REVIEWS_A_CLASS = 3_000


def read(path: Path) -> Rows:
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            return [(" ".join(row["text"].split()), row["category"]) for row in csv.DictReader(file)]
    reviews = collections.defaultdict(list)
    with tarfile.open(path) as archive:
        for member in archive:
            folder = Path(member.name).parent
            if folder.match("train/pos") or folder.match("train/neg"):
                reviews[folder.name].append(archive.extractfile(member).read().decode().replace("<br />", " "))
    return [(text, label) for label, texts in reviews.items() for text in texts[:REVIEWS_A_CLASS]]


def draw(rows: Rows, count: int, seed: int, tuning: bool) -> tuple[Rows, Rows, Rows]:
    """The training rows, a few more real ones, and the test rows."""
    by_class = collections.defaultdict(list)
    for row in rows:
        by_class[row[1]].append(row)
    cutter = np.random.default_rng(0)
    rng = np.random.default_rng(seed)
    train, more, test = [], [], []
    for _, its in sorted(by_class.items()):
        for_tuning, for_reporting = np.split(cutter.permutation(len(its)), [len(its) * 2 // 5])
        chosen = [its[index] for index in rng.permutation(for_tuning if tuning else for_reporting)]
        train += chosen[:count]
        more += chosen[count : count + MORE_ROWS]
        test += chosen[count + MORE_ROWS :]
    return train, more, test


def classifier(rows: Rows, regularisation: float) -> Pipeline:
    steps = make_pipeline(TfidfVectorizer(dtype=np.float32), LogisticRegression(C=regularisation, max_iter=200))
    return steps.fit(*zip(*rows, strict=True))


def accuracy(steps: Pipeline, rows: Rows) -> float:
    return 100 * steps.score(*zip(*rows, strict=True))


def trained(rows: Rows, folder: Path, settings: dict[str, object]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    data = {"data_path": folder / "rows.csv", "label_field": "label", "base_directory": folder / "run"}
    config = maskgan_tf.Config().replace(**data, **settings, stages="mle")
    return maskgan_tf.train(config, summarize=False)


def augmented(model: str | Path, rows: Rows, seed: int, arguments: argparse.Namespace) -> Rows:
    texts, labels = zip(*rows, strict=True)
    options = {"labels": None if arguments.without_labels else labels, "new_rows": arguments.new_rows, "seed": seed}
    variants = maskgan_tf.Infiller.load(model).augment(texts, arguments.variants, **options)

    pairs = [(text, variant) for text, its in zip(texts, variants, strict=True) for variant in its]
    judged = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))[:JUDGED]]
    files = {"train.txt": texts, f"sources{seed}.texts": [text for text, _ in judged]}
    files[f"variants{seed}.texts"] = [variant for _, variant in judged]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (arguments.folder / name).write_text("\n".join(lines) + "\n", "utf-8")
    return [(variant, label) for its, label in zip(variants, labels, strict=True) for variant in its]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10, help="training rows of each class")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2], help="the seed of each draw")
    parser.add_argument("--model", help="use this model, and train none")
    parser.add_argument("--without_labels", action="store_true", help="do not tell augment the classes")
    parser.add_argument("--variants", type=int, default=8, help="of each row")
    parser.add_argument("--new_rows", type=float, default=0.0, help="as for infill")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--pretrained", help="as for train")
    parser.add_argument("--mle_steps", type=int, help="as for train")
    arguments = parser.parse_args()
    settings = {name: value for name in ("pretrained", "mle_steps") if (value := getattr(arguments, name))}
    console.load_tensorflow()
    rows = read(arguments.corpus)
    results = []
    for seed in arguments.draws:
        train, more, test = draw(rows, arguments.rows, seed, arguments.tuning)
        model = arguments.model or trained(train, arguments.folder / str(seed), settings)
        started = time.process_time()
        variants = augmented(model, train, seed, arguments)
        figures = {"seconds": time.process_time() - started, "variants": len(variants)}
        sets = {
            "duplicated": train * (arguments.variants + 1),
            "augmented": train + variants,
            "more rows": train + more,
        }
        for name, its in sets.items():
            figures[name] = max(accuracy(classifier(its, each), test) for each in REGULARISATION)
        independent = classifier(test, 10)
        figures["sources agree"] = accuracy(independent, train)
        figures["variants agree"] = accuracy(independent, variants)
        results.append(figures)
        print(f"draw {seed}, {len(test):,} test rows:", *(f"{k} {v:.1f};" for k, v in figures.items()), flush=True)
    print("mean:", *(f"{name} {np.mean([each[name] for each in results]):.1f};" for name in results[0]))


if __name__ == "__main__":
    main()
