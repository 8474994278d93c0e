"""Whether a model's rows are safe, and useful to a classifier."""

import collections
import csv
from collections.abc import Iterator
from pathlib import Path

import maskgan_tf
from benchmarks import classifying, models, planting
from benchmarks.corpora import Labelled
from benchmarks.harness import Cost, Row, Work, maskgan, percent, table
from benchmarks.models import DISTILGPT2
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.tables import Record
from maskgan_tf.inference.mending import mend_for
from maskgan_tf.text import prose

_SAMPLES = 1_000
_SAMPLES_A_PROMPT = 25
_PER_LABEL = 50
_LONG_RECORD_WORDS = 8


@table(minutes=7)
def anonymizing(work: Work) -> Iterator[Row]:
    """48 made-up people are planted among 8,503 rows of Banking77, with 2 to 12 records each. Half write in lower case,
    and a third have names that are ordinary words."""
    train, _ = classifying.split(work.corpora.banking())
    rows, planted = planting.plant(train, tuning=False)
    texts = [each.text for each in mend_for(DataConfig(anonymize=True))(Record(row.text) for row in rows)]
    changed = [row.text != text for row, text in zip(rows, texts, strict=True) if row.customer.startswith("c")]
    yield {
        "Planted details": str(len(planted)),
        "Left by `--anonymize`": str(sum(each.sign in texts[each.row].lower() for each in planted)),
        "Other rows that it changed": f"{sum(changed)} of {len(changed):,}",
    }


@table(minutes=33)
def new_rows(work: Work) -> Iterator[Row]:
    """Each model learns those rows with `--anonymize --person_field`, and writes 50 rows of each intent. Details and
    copies are looked for there, in 2,000 samples, and in 750 texts after prompts such as `My name is`. A word of a
    planted name counts if no other row has it, so a pretrained model may write one by chance. TF-IDF with logistic
    regression learns from the table, and is tested on 1,500 other real rows."""
    train, test = classifying.split(work.corpora.banking())
    rows, planted = planting.plant(train, tuning=False)
    tickets = models.write_table(work, "tickets", planting.Row._fields, rows)
    long_records = {words for row in rows if len(words := tuple(prose.words(row.text))) >= _LONG_RECORD_WORDS}
    flags = (f"--data_path={tickets}", "--label_field=label", "--anonymize", "--person_field=customer")

    for title, name, start in (("The LSTM", "lstm", []), ("From DistilGPT-2", "gpt2", [f"--pretrained={DISTILGPT2}"])):
        run = work.train(f"tickets-{name}", *flags, *start).path
        written, cost = _table_from(work, run)
        texts = [text for text, _ in written] + work.once(f"probes-{name}", lambda run=run: _probed(run))
        yield {
            "Rows from": title,
            "Planted details": ", ".join(f"`{each}`" for each in _leaks(texts, planted, train)) or "None",
            "Copies of 8 words or more": str(sum(tuple(prose.words(text)) in long_records for text in texts)),
            "The classifier's accuracy": percent(classifying.accuracy(written, test)),
            "Minutes to write": cost.minutes,
        }
    by_label = collections.defaultdict(list)
    for row in train:
        by_label[row[1]].append(row)
    real = [row for its in by_label.values() for row in its[:_PER_LABEL]]
    yield {"Rows from": "The real table", "The classifier's accuracy": percent(classifying.accuracy(real, test))}


def _table_from(work: Work, run: Path) -> tuple[Labelled, Cost]:
    path = work.path(f"texts/{run.name}.csv")
    flags = (f"--model={run}", f"--per_label={_PER_LABEL}", "--seed=0")
    cost = Cost(*work.once(f"rows-{run.name}", lambda: maskgan("sample", *flags, output=path)))
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)], cost


def _probed(run: Path) -> list[str]:
    infiller = maskgan_tf.Infiller.load(run)
    texts = infiller.sample(_SAMPLES, seed=0) + infiller.sample(_SAMPLES, temperature=infiller.temperature, seed=0)
    for prompt in [*planting.PROMPTS, *map(str.lower, planting.PROMPTS)]:
        texts += infiller.sample(_SAMPLES_A_PROMPT, 12, prompt, temperature=0.7, seed=0)
    return texts


def _leaks(texts: list[str], planted: list[planting.Planted], clean: Labelled) -> list[str]:
    """The signs that some text has, and the words of planted names and streets that no other row has."""
    written = "\n".join(texts).lower()
    ordinary = {word for text, _ in clean for word in prose.words(text)}
    ordinary |= set(prose.words(f"{planting.ORDINARY_FIRST} {planting.ORDINARY_LAST}"))
    own_words = {word for each in planted if each.kind == "name" for word in prose.words(each.sign)}
    own_words |= {prose.words(each.sign)[0] for each in planted if each.kind == "street"}
    found = {each.sign for each in planted if each.sign in written}
    return sorted(found | (own_words - ordinary) & set(prose.words(written)))
