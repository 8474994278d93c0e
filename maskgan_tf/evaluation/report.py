"""The report: one page with the verdict, the figures, the tables and samples."""

from pathlib import Path
from typing import Any

from maskgan_tf.evaluation import plots, rendering, tables
from maskgan_tf.evaluation.subject import Subject

_SAMPLES_SHOWN = 12


def write_report(path: Path, results: dict[str, Any], subject: Subject, seed: int) -> None:
    texts = subject.sample(_SAMPLES_SHOWN, results["temperature"], seed)
    judged = (
        subject.realness(texts).tolist()
        if subject.snapshot.has_discriminator
        else [[None] * subject.length] * len(texts)
    )
    curves = plots.learning_curves(subject.run.metrics())
    sweep = None
    if "curves" in results:  # Diversity depends on the count, so real text is drawn only at an equal one.
        real = results["real"] if results["real"]["count"] == results["samples"]["count"] else None
        sweep = plots.quality_against_diversity(results["curves"], real)
    rendering.write_page(
        path,
        "report.html",
        results=results,
        tables=list(tables.tables(results)),
        learning_curves=curves and plots.as_data_url(curves),
        sweep=sweep and plots.as_data_url(sweep),
        coloured=subject.snapshot.has_discriminator,
        samples=[list(zip(subject.words(text), row, strict=False)) for text, row in zip(texts, judged, strict=True)],
    )
