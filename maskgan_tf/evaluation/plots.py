"""The report's figures."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from maskgan_tf.config import STAGES
from maskgan_tf.evaluation.measures import DIVERSITY

_PANELS = {
    "valid_perplexity": "Validation perplexity",
    "loss": "Training loss",
    "dis_accuracy": "Discriminator accuracy",
    "unique_4grams": "Unique 4-grams, %",
}


def as_data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def learning_curves(entries: Sequence[dict[str, Any]]) -> Figure | None:
    """A panel for each measure, with the stages that have it laid end to end."""
    panels = {name: title for name, title in _PANELS.items() if any(name in entry for entry in entries)}
    if not panels:
        return None
    figure = Figure((8, 2.7 * -(-len(panels) // 2)), layout="constrained")
    for number, (name, title) in enumerate(panels.items(), 1):
        axes, offset = (
            figure.add_subplot(-(-len(panels) // 2), 2, number, title=title, xlabel="step, stages end to end"),
            0,
        )
        for colour, stage in enumerate(STAGES):
            if points := [(offset + e["step"], e[name]) for e in entries if e["stage"] == stage and name in e]:
                axes.plot(
                    *zip(*points, strict=True), ".-" if len(points) < 30 else "-", label=stage, color=f"C{colour}"
                )
                offset = points[-1][0]
        axes.legend(frameon=False)
        axes.grid(alpha=0.25)
    return figure


def quality_against_diversity(curves: dict[str, list[dict[str, Any]]], real: dict[str, Any] | None) -> Figure:
    figure = Figure((8, 4.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Unique 3-grams, % (more diverse →)", ylabel="Perplexity under the judge (← better)", yscale="log"
    )
    for number, (name, points) in enumerate(curves.items()):
        xs, ys = ([point[DIVERSITY] for point in points], [point["judge_perplexity"] for point in points])
        errors = [
            [abs(p["intervals"]["judge_perplexity"][side] - y) for p, y in zip(points, ys, strict=True)]
            for side in (0, 1)
        ]
        # The space and the backslash keep a folder's name from being read as hidden, or as mathematics.
        axes.errorbar(
            xs, ys, errors, marker="o", markersize=4, label=" " + name.replace("$", r"\$"), color=f"C{number}"
        )
        for point, x, y in zip(points, xs, ys, strict=True):
            offset = (-22, 5) if number % 2 else (6, -10)
            axes.annotate(
                f"{point['temperature']:g}", (x, y), offset, textcoords="offset points", fontsize=8, color=f"C{number}"
            )
    if real:
        axes.plot(real[DIVERSITY], real["judge_perplexity"], "k*", markersize=12, label=" real text")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "235" else "")
    axes.legend(frameon=False)
    axes.grid(alpha=0.25, which="both")
    return figure
