"""How variants read, and whether they help a classifier."""

import collections
import csv
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import classifying, judging, models
from benchmarks.corpora import Labelled
from benchmarks.harness import Cost, Row, Work, maskgan, percent, table
from benchmarks.models import DISTILBERT, DISTILGPT2

_SOURCES = 200
_VARIANTS = 5
_FEW_ROWS = 10
_MORE_ROWS = 2
_REGULARISATION = (1, 3, 10, 30, 100)


def _trained(work: Work, name: str, rows: Labelled, *flags: str) -> Path:
    path = models.write_table(work, name, ["text", "label"], rows)
    return work.train(name, f"--data_path={path}", "--label_field=label", *flags).path


def _augmented(work: Work, run: Path, rows: Labelled, *flags: str) -> tuple[list[dict[str, str]], Cost]:
    """Each variant has its `text`, its `label` and its `source`."""
    table_rows = [(text, label, text) for text, label in rows]
    source = models.write_table(work, f"{run.name}-sources", ["text", "label", "source"], table_rows)
    output = work.path(f"texts/{run.name}-variants.csv")
    flags = (f"--model={run}", f"--input={source}", "--seed=0", *flags)
    cost = Cost(*work.once(f"variants-{run.name}", lambda: maskgan("infill", *flags, output=output)))
    with output.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)), cost


@table(minutes=3)
def variants(work: Work) -> Iterator[Row]:
    """The default model learns 8,503 labelled rows of Banking77, and `--augment=5` varies 200 others. The bits are
    SmolLM2-135M's for each byte of 200 variants, and of their sources."""
    train, test = classifying.split(work.corpora.banking())
    made, cost = _augmented(work, _trained(work, "intents", train), test[:_SOURCES], f"--augment={_VARIANTS}")
    judged = random.Random(0).sample(made, _SOURCES)
    bits = (judging.bits(work, [row[column] for row in judged]) for column in ("source", "text"))
    yield {
        "Made, of those asked for": percent(len(made) / (_SOURCES * _VARIANTS), 0),
        "Bits, sources / variants": " / ".join(f"{each:.2f}" for each in bits),
        "Seconds": f"{cost.seconds:.0f}",
        "Peak memory, GB": f"{cost.peak_gb:.1f}",
    }


@table(minutes=16)
def few_rows(work: Work) -> Iterator[Row]:
    """The models learn ten rows of each of Banking77's 77 intents. TF-IDF with logistic regression learns those and
    what is added, at each set's best regularisation, and is tested on about 5,000 other rows."""
    by_label = collections.defaultdict(list)
    for row in work.corpora.banking():
        by_label[row[1]].append(row)
    rng = np.random.default_rng(0)
    # The first two fifths of each class were used to choose the method's constants.
    kept = [[its[at] for at in rng.permutation(len(its))[len(its) * 2 // 5 :]] for _, its in sorted(by_label.items())]
    train = [row for its in kept for row in its[:_FEW_ROWS]]
    test = [row for its in kept for row in its[_FEW_ROWS + _MORE_ROWS :]]

    def made_by(start: str, *flags: str) -> Labelled:
        run = _trained(work, f"few-{Path(start).name}", train, f"--pretrained={start}")
        return [(row["text"], row["label"]) for row in _augmented(work, run, train, *flags)[0]]

    additions = {
        "Duplicates": train * _MORE_ROWS,
        "Up to five variants of each, from DistilBERT": made_by(DISTILBERT, f"--augment={_VARIANTS}"),
        "Two new rows for each, from DistilGPT-2": made_by(DISTILGPT2, f"--augment={_MORE_ROWS}", "--new_rows=1"),
        "Two more real rows of each intent": [row for its in kept for row in its[_FEW_ROWS:][:_MORE_ROWS]],
    }
    for title, added in additions.items():
        best = max(classifying.accuracy(train + added, test, each) for each in _REGULARISATION)
        yield {"Added to the ten rows": title, "Accuracy": percent(best)}
