"""The report's figures, each as the data URL of an image."""

import base64
import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from maskgan_tf.config import STAGES
from maskgan_tf.evaluation.measures import DIVERSITY, Result

_PANELS = {
    "valid_perplexity": "Validation perplexity",
    "loss": "Training loss",
    "dis_accuracy": "Discriminator accuracy",
    "unique_4grams": "Unique 4-grams, %",
}
_MOST_DOTS = 30


def learning_curves(history: Sequence[Result]) -> str | None:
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


def quality_against_diversity(curves: Mapping[str, list[Result]], real: Result | None) -> str:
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
