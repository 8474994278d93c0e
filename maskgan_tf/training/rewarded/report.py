"""The closing lines of a run that is trained towards a reward."""

from collections.abc import Mapping

from maskgan_tf.store.run import Run
from maskgan_tf.training.rewarded.guard import BEFORE, KEPT

_TITLES = {"samples": "whole samples", "fills": "fills of held-out text"}


def closing_lines(run: Run) -> list[str]:
    """From the checks that training made, as the model's own file records them."""
    facts = run.model_header("gan").facts if "gan" in run.stages() else {}
    figures = facts.get("selection", {})
    kinds = [kind for kind in _TITLES if f"{kind}_reward{BEFORE}" in figures]
    if not kinds:
        return ["The gan stage has not run, so the model has not been trained towards your reward."]
    lines = [line for kind in kinds for line in _table(kind, figures)]
    before = figures[f"valid_perplexity{BEFORE}"]
    after = figures[f"valid_perplexity{KEPT}"]
    lines.append(f"Perplexity on held-out text, which need not keep your rule, went from {before:.1f} to {after:.1f}.")
    if facts["step"] == 0:
        lines.append("No later model passed the collapse guard. Raise --kl_weight, or lower --gan_learning_rate.")
    elif all(figures[f"{kind}_reward{KEPT}"] <= figures[f"{kind}_reward{BEFORE}"] for kind in kinds):
        lines.append(
            "The reward did not rise. If hardly any text keeps your rule, give part of the score for coming near it."
        )
    return lines


def _table(kind: str, figures: Mapping[str, float]) -> list[str]:
    rows = {
        "before": BEFORE,
        f"before, at its best temperature ({figures[f'{kind}_best_temperature']:g})": "_at_best_temperature",
        "after": KEPT,
    }
    title = f"{figures[f'{kind}_count{KEPT}']:.0f} {_TITLES[kind]}"
    lines = [f"{title:42}{'mean reward':>12}{'distinct':>10}{'new':>6}"]
    for name, suffix in rows.items():
        reward, distinct, new = (figures[f"{kind}_{figure}{suffix}"] for figure in ("reward", "distinct", "new"))
        lines.append(f"  {name:40}{reward:12.4g}{distinct:9.0f}%{new:5.0f}%")
    return lines
