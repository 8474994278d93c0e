"""The published models, and the trained ones that several tables share."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.correction_texts import BLN600_FOR_TRAINING
from benchmarks.harness import Trained, Work

MODERNBERT = "answerdotai/ModernBERT-base"
DISTILBERT = "distilbert/distilbert-base-uncased"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
DISTILGPT2 = "distilbert/distilgpt2"
JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct"  # No model here starts from it.


def on_lines(work: Work, corpus: str, start: str | None = None, *flags: str) -> Trained:
    """A model of a corpus's training lines: the default LSTM, or one that has this pretrained `start`."""
    path = work.write_lines(f"texts/{corpus}.txt", work.corpora.lines(corpus).train)
    name = "-".join([corpus, Path(start or "lstm").name, *(flag.lstrip("-") for flag in flags)])
    return work.train(name, f"--data_path={path}", *([f"--pretrained={start}"] if start else []), *flags)


def newspapers(work: Work) -> Trained:
    """An LSTM of the first transcriptions of BLN600's training part, as `docs/correcting.md` advises."""
    rows = [[right] for _, right in work.corpora.pairs("bln600_train")[:BLN600_FOR_TRAINING]]
    return work.train("newspapers", f"--data_path={write_table(work, 'newspapers', ['text'], rows)}", "--stages=mle")


def recipe(work: Work, data_set: str, name: str = "", *flags: str) -> Trained:
    """A run of `ptb.flags` or `imdb.flags`, with any further flags."""
    data = work.corpora.file("ptb.train.txt").parent if data_set == "ptb" else work.corpora.imdb()
    return work.train(data_set + name, f"--flagfile={data_set}.flags", f"--data_path={data}", *flags)


def write_table(work: Work, name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Path:
    path = work.path(f"texts/{name}.csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path
