"""Are a model's rows safe and useful? Plants made-up people in Banking77, trains with --anonymize, and measures.

  .venv/bin/python benchmarks/handing_on.py banking77_train.csv FOLDER/lstm
  .venv/bin/python benchmarks/handing_on.py banking77_train.csv FOLDER/gpt2 --pretrained=distilbert/distilgpt2

Other flags go to training, after --anonymize and --person_field=customer. 1,500 rows are the test. With --tuning they
are never read: 1,000 others are the test, and other people are planted. It leaves the table in FOLDER/rows.csv.
"""

import argparse
import collections
import csv
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import planting
from augmentation import Rows, accuracy, classifier, read

from maskgan_tf.cli import console
from maskgan_tf.text import prose

TEST_ROWS = 1_500
TUNING_ROWS = 1_000
SAMPLES = 2_000
SAMPLES_A_PROMPT = 50
PER_LABEL = 50
LONG_RECORD_WORDS = 8
REGULARISATION = 10


def split(corpus: Path, tuning: bool) -> tuple[Rows, Rows]:
    """The training rows and the test rows."""
    rows = read(corpus)
    random.Random(0).shuffle(rows)
    if tuning:
        return rows[TEST_ROWS + TUNING_ROWS :], rows[TEST_ROWS : TEST_ROWS + TUNING_ROWS]
    return rows[TEST_ROWS:], rows[:TEST_ROWS]


def maskgan(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "maskgan_tf", *arguments], check=True, stdout=sys.stderr)


def first_of_each_label(rows: Rows) -> Rows:
    by_label = collections.defaultdict(list)
    for row in rows:
        by_label[row[1]].append(row)
    return [row for its in by_label.values() for row in its[:PER_LABEL]]


def finding(table: list[planting.Row], planted: list[planting.Planted]) -> dict[str, object]:
    """What anonymizing alone leaves in the text, and how many rows with nothing planted it changes."""
    from maskgan_tf.data.settings import DataConfig
    from maskgan_tf.data.tables import Record
    from maskgan_tf.inference.mending import mend_for

    texts = [each.text for each in mend_for(DataConfig(anonymize=True))(Record(row.text) for row in table)]
    left = collections.Counter(each.kind for each in planted if each.sign in texts[each.row].lower())
    counts = collections.Counter(each.kind for each in planted)
    clean = [row.text != text for row, text in zip(table, texts, strict=True) if row.customer.startswith("c")]
    missed = {kind: f"{left[kind]} of {count}" for kind, count in counts.items()}
    return {"missed": missed, "other rows changed": f"{sum(clean)} of {len(clean)}"}


def leaks(texts: list[str], planted: list[planting.Planted], clean: Rows) -> list[str]:
    """The signs that some text has, and the words of planted names and streets that no other row has."""
    written = "\n".join(texts).lower()
    ordinary = {word for text, _ in clean for word in prose.words(text)}
    ordinary |= set(prose.words(f"{planting.ORDINARY_FIRST} {planting.ORDINARY_LAST}"))
    own_words = {word for each in planted if each.kind == "name" for word in prose.words(each.sign)}
    own_words |= {prose.words(each.sign)[0] for each in planted if each.kind == "street"}
    found = {each.sign for each in planted if each.sign in written}
    return sorted(found | (own_words - ordinary) & set(prose.words(written)))


def copies(texts: list[str], table: list[planting.Row]) -> int:
    records = {words for row in table if len(words := tuple(prose.words(row.text))) >= LONG_RECORD_WORDS}
    return sum(tuple(prose.words(text)) in records for text in texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("banking77", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--parts", default="train,finding,samples,table")
    options, flags = parser.parse_known_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    train, test = split(options.banking77, options.tuning)
    table, planted = planting.plant(train, options.tuning)
    with (folder / "tickets.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([planting.Row._fields, *table])
    if "train" in options.parts:
        data = [f"--data_path={folder}/tickets.csv", "--label_field=label", "--anonymize", "--person_field=customer"]
        maskgan("train", *data, f"--base_directory={folder}/run", *flags)
    console.load_tensorflow()
    from maskgan_tf import Infiller

    def report(name: str, texts: list[str], **more: object) -> None:
        found = {"texts": len(texts), "leaks": leaks(texts, planted, train), "copies": copies(texts, table)}
        print(json.dumps({name: found | more}, ensure_ascii=False), flush=True)

    if "finding" in options.parts:
        print(json.dumps(finding(table, planted)), flush=True)
    infiller = Infiller.load(folder / "run")
    if "samples" in options.parts:
        report("samples", infiller.sample(SAMPLES, seed=0))
        report("with --temperature", infiller.sample(SAMPLES, temperature=infiller.temperature, seed=0))
        prompts = [cased for prompt in planting.PROMPTS for cased in (prompt, prompt.lower())]
        prompted = (infiller.sample(SAMPLES_A_PROMPT, 12, prompt, temperature=0.7, seed=0) for prompt in prompts)
        report("prompted", [text for its in prompted for text in its])
    if "table" in options.parts:
        started = time.monotonic()
        maskgan(
            "sample", f"--model={folder}/run", f"--per_label={PER_LABEL}", f"--output={folder}/rows.csv", "--seed=0"
        )
        seconds = round(time.monotonic() - started)
        with (folder / "rows.csv").open(newline="", encoding="utf-8") as file:
            rows = [(row["text"], row["label"]) for row in csv.DictReader(file)]
        ours, real = (accuracy(classifier(its, REGULARISATION), test) for its in (rows, first_of_each_label(train)))
        agreement = accuracy(classifier(train, REGULARISATION), rows)
        figures = {"accuracy": ours, "with real rows": real, "percent": 100 * ours / real, "agreement": agreement}
        report("table", [text for text, _ in rows], seconds=seconds, **{k: round(v, 1) for k, v in figures.items()})


if __name__ == "__main__":
    main()
