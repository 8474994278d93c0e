"""The report: one page with the plain lines, plots, tables and samples. Matplotlib takes a second to import."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from maskgan_tf import files
from maskgan_tf.config import STAGES
from maskgan_tf.data.batching import Windows
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import samples, summary_text
from maskgan_tf.evaluation.measures import DIVERSITY, Result
from maskgan_tf.inference.infiller import Infiller

_SAMPLES_SHOWN = 12
_OPENING_BYTES = 400
_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template: str, **values: object) -> None:
    """Writes a page that works offline. Everything that goes into it is escaped."""
    page = _PAGES.get_template(template).render(values)
    files.write_text(path, page.encode("utf-8", "replace").decode())  # A file's name may be in no encoding.


def check_path(path: Path, data_path: str | None) -> None:
    """A report replaces nothing but an earlier report."""
    if path.is_dir():
        raise UserError(f"--report={path} is a folder. Name a file, such as report.html.")
    is_one_file = data_path and Path(data_path).expanduser().is_file()  # Reports are not read from a folder.
    files.check_outputs([files.Output(path, "--report", _is_report)], [data_path] if is_one_file else [])


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    return opening.startswith(b"<!doctype html>") and b"<title>MaskGAN report: " in opening


def write(path: Path, results: Result, infiller: Infiller, history: Sequence[Result], seed: int) -> None:
    """`history` is the run's `metrics.jsonl`, if there is a run."""
    sweep = None
    if "curves" in results:  # Diversity depends on the count, so real text is drawn only at an equal one.
        real = results["real"] if results["real"]["count"] == results["samples"]["count"] else None
        sweep = _quality_against_diversity(results["curves"], real)
    texts = samples.draw(infiller, _SAMPLES_SHOWN, results["temperature"], seed)
    coloured = infiller.model.has_usable_discriminator
    realness: list = _realness(infiller, texts) if coloured else [[None] * infiller.length] * len(texts)
    words = samples.shown(infiller.tokenizer, texts)
    write_page(
        path,
        "report.html",
        results=results,
        lines=summary_text.lines(results, results["examples"]),
        tables=list(summary_text.tables(results)),
        learning_curves=_learning_curves(history),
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
    discriminator = model.load_family(with_discriminator=True).discriminator
    verdict = discriminator(batch, batch.targets[:, None], batch.missing[:, None])
    return tf.sigmoid(verdict.logits[:, 0]).numpy().tolist()


_PANELS = {
    "valid_perplexity": "Validation perplexity",
    "loss": "Training loss",
    "dis_accuracy": "Discriminator accuracy",
    "unique_4grams": "Unique 4-grams, %",
}
_MOST_DOTS = 30


def _learning_curves(history: Sequence[Result]) -> str | None:
    """A panel for each measure, with the stages that have it laid end to end."""
    names = [name for name in _PANELS if any(name in entry for entry in history)]
    if not names:
        return None
    rows = math.ceil(len(names) / 2)
    figure = Figure((8, 2.7 * rows), layout="constrained")
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, 2, number, title=_PANELS[name], xlabel="step, stages end to end")
        offset = 0
        for colour, stage in enumerate(STAGES):
            if entries := [entry for entry in history if entry["stage"] == stage and name in entry]:
                steps = [offset + entry["step"] for entry in entries]
                style = ".-" if len(steps) < _MOST_DOTS else "-"
                axes.plot(steps, [entry[name] for entry in entries], style, label=stage, color=f"C{colour}")
                offset = steps[-1]
        axes.legend(frameon=False)
        axes.grid(alpha=0.25)
    return _data_url(figure)


def _quality_against_diversity(curves: Mapping[str, list[Result]], real: Result | None) -> str:
    figure = Figure((8, 4.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Unique 3-grams, % (more diverse →)", ylabel="Perplexity under the judge (← better)", yscale="log"
    )
    for number, (name, points) in enumerate(curves.items()):
        _draw_curve(axes, name, points, number)
    if real:
        axes.plot(real[DIVERSITY], real["judge_perplexity"], "k*", markersize=12, label=" real text")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "235" else "")
    axes.legend(frameon=False)
    axes.grid(alpha=0.25, which="both")
    return _data_url(figure)


def _draw_curve(axes: Axes, name: str, points: list[Result], number: int) -> None:
    diversities = [point[DIVERSITY] for point in points]
    perplexities = [point["judge_perplexity"] for point in points]
    errors = np.abs(np.transpose([point["intervals"]["judge_perplexity"] for point in points]) - perplexities)
    colour = f"C{number}"
    # The space and the backslash keep a folder's name from being read as hidden, or as mathematics.
    label = " " + name.encode("utf-8", "replace").decode().replace("$", r"\$")
    axes.errorbar(diversities, perplexities, errors, marker="o", markersize=4, label=label, color=colour)
    offset = (-22, 5) if number % 2 else (6, -10)
    for point in points:
        place = (point[DIVERSITY], point["judge_perplexity"])
        axes.annotate(f"{point['temperature']:g}", place, offset, textcoords="offset points", fontsize=8, color=colour)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
