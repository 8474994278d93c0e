"""The report: one page with the plain lines, the figures, the tables and samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from maskgan_tf import files
from maskgan_tf.data.batching import Windows
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import plain, samples, tables
from maskgan_tf.evaluation.measures import Result
from maskgan_tf.evaluation.pages import rendering
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.models.family import load_family

_SAMPLES_SHOWN = 12
_OPENING_BYTES = 400


def check_path(path: Path, data_path: str | None) -> None:
    """A report replaces nothing but an earlier report."""
    if path.is_dir():
        raise UserError(f"--report={path} is a folder. Name a file, such as report.html.")
    if data_path and Path(data_path).expanduser().is_file():
        files.check_not_input(path, [data_path], "--report")
    files.check_replaceable(path, _is_report, "--report")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    return opening.startswith(b"<!doctype html>") and b"<title>MaskGAN report: " in opening


def write(path: Path, results: Result, infiller: Infiller, history: Sequence[Result], seed: int) -> None:
    """`history` is the run's `metrics.jsonl`, if there is a run."""
    from maskgan_tf.evaluation.pages import plots  # Matplotlib takes a second to import.

    sweep = None
    if "curves" in results:  # Diversity depends on the count, so real text is drawn only at an equal one.
        real = results["real"] if results["real"]["count"] == results["samples"]["count"] else None
        sweep = plots.quality_against_diversity(results["curves"], real)
    texts = samples.draw(infiller, _SAMPLES_SHOWN, results["temperature"], seed)
    coloured = infiller.model.has_discriminator
    realness: list = _realness(infiller, texts) if coloured else [[None] * infiller.length] * len(texts)
    words = samples.shown(infiller.tokenizer, texts)
    rendering.write_page(
        path,
        "report.html",
        results=results,
        lines=plain.lines(results, results["examples"]),
        tables=list(tables.tables(results)),
        learning_curves=plots.learning_curves(history),
        sweep=sweep,
        coloured=coloured,
        samples=[list(zip(*pair, strict=False)) for pair in zip(words, realness, strict=True)],
    )


def _realness(infiller: Infiller, texts: Sequence[samples.Ids]) -> list[list[float | None]]:
    """The discriminator's probability that each token is real, with the whole text hidden."""
    model = infiller.model
    tokens = np.full((len(texts), infiller.length + 1), model.vocabulary.end, np.int32)
    for row, text in zip(tokens, texts, strict=True):
        row[1 : len(text) + 1] = text
    windows = Windows(tokens, np.array([len(text) for text in texts]), tokens[:, 0])
    batch = windows.masked("all", 0, np.random.default_rng(0)).as_tensors()
    discriminator = load_family(model.config.model, model.vocabulary, model.weights, adversarial=True).discriminator
    verdict = discriminator(batch, batch.targets[:, None], batch.missing[:, None])
    return tf.sigmoid(verdict.logits[:, 0]).numpy().tolist()
