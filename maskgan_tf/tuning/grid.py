"""`--grid`: every combination of a space's choices, and a table of their means over the seeds."""

import csv
import io
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial
from scipy import stats

from maskgan_tf.errors import UserError
from maskgan_tf.tuning.space import Space

Row = dict[str, Any]

MAX_TRIALS = 10_000
_HELD_OUT = ("valid_", "dis_valid_", "unique_", "samples_", "fills_")  # The metrics of a check.


def combinations(space: Space) -> list[dict[str, Any]]:
    choices = {}
    for name, distribution in space.items():
        if not isinstance(distribution, CategoricalDistribution):
            raise UserError(f"--grid needs a list of values for --{name}, such as 0.1,0.3,1, and not a range.")
        choices[name] = list(dict.fromkeys(distribution.choices))
    if math.prod(map(len, choices.values())) > MAX_TRIALS:
        raise UserError(f"This grid has over {MAX_TRIALS:,} trials, which is the limit. List fewer values or seeds.")
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def mean_and_interval(values: Sequence[float]) -> tuple[float | None, float | None, float | None]:
    """The mean, and the ends of its 95% interval by Student's t. One value has no interval."""
    if len(values) < 2:
        return (values[0] if values else None), None, None
    mean = float(np.mean(values))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, mean - margin, mean + margin


def rows(trials: Sequence[FrozenTrial], grid: Sequence[dict[str, Any]], objective: str) -> list[Row]:
    """For each combination: its settings, how many seeds finished, their trials, and each metric with its interval."""
    finished = [trial for trial in trials if trial.value is not None]
    logged = (name for trial in finished for name in trial.user_attrs["metrics"])
    metrics = dict.fromkeys([objective, *(name for name in logged if name.startswith(_HELD_OUT))])
    table = []
    for settings in {repr(_without_seed(each)): _without_seed(each) for each in grid}.values():
        its_trials = [trial for trial in finished if _without_seed(trial.params) == settings]
        entries = [trial.user_attrs["metrics"] for trial in its_trials]
        row = settings | {"seeds": len(its_trials), "trials": " ".join(str(trial.number) for trial in its_trials)}
        for name in metrics:
            estimate = mean_and_interval([entry[name] for entry in entries if name in entry])
            row |= dict(zip((f"{name}_mean", f"{name}_low", f"{name}_high"), estimate, strict=True))
        table.append(row)
    return table


def as_csv(table: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(table[0]), lineterminator="\n")
    writer.writeheader()
    for row in table:
        writer.writerow({name: f"{value:.6g}" if isinstance(value, float) else value for name, value in row.items()})
    return text.getvalue()


def _without_seed(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name != "seed"}
