"""Searches for good settings, with Optuna. Every flag of `train` sets what the search leaves fixed.

  maskgan sweep --flagfile=ptb.flags --mle_steps=500 --space=mle.space --study=sweeps/ptb --trials=30
  maskgan sweep --init_from=runs/ptb --stages=dis,gan --space=mine.space --study=sweeps/gan --grid --seeds=0,1,2

Repeat the command to resume, or run it on several machines that share the study's folder.
"""

import collections
import importlib.util
import logging
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from maskgan_tf.cli import console, flag_files, training_flags
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError

if TYPE_CHECKING:
    from maskgan_tf.tuning.sweep import Sweep

log = logging.getLogger(__name__)


def define(flags: Flags) -> None:
    flags.add("space", str, "mle.space", "A flag file of the settings to vary, with their ranges or choices.")
    flags.add("study", str, None, "The folder for the search's results.")
    flags.add("trials", int, 30, "Trials in all, counting earlier commands and other machines.", low=1)
    flags.add("grid", bool, False, "Run every combination of the choices in --space, and write results.csv.")
    flags.add("seeds", tuple, (), "With --grid, run each combination with each of these seeds, such as 0,1,2.")
    flags.add("reward_function", str, None, "FILE.py:NAME, a rule to train towards, as for train.")
    flags.add("workers", int, 1, "Trials to run at once on this machine.", low=1, high=256)
    flags.add("objective", str, "valid_perplexity", "The field of metrics.jsonl that trials are ranked by.")
    flags.add("maximize", bool, False, "Take a higher --objective as better, in place of a lower.")
    flags.add_json()
    flags.add_hidden_config()


def run(flags: Flags) -> None:
    if not (importlib.util.find_spec("optuna") and importlib.util.find_spec("scipy")):
        raise UserError('A sweep needs Optuna and SciPy. In the checkout, run: pip install ".[sweep]"')
    from maskgan_tf.data.sources import open_source
    from maskgan_tf.tuning import space, workers
    from maskgan_tf.tuning.sweep import Sweep

    folder = Path(flags.required("study")).expanduser()
    space_file = flag_files.find(flags["space"])
    choices = space.parse(flag_files.read(space_file), space_file)
    _check_kind_of_search(flags, choices)
    if flags["seeds"]:
        choices |= space.parse([f"--seed={','.join(flags['seeds'])}"], "--seeds")
    defaults = {} if flags["reward_function"] else {"stages": "lm,mle"}
    base = Config().replace(**defaults | training_flags.translated(flags).values)
    if base.data.data_path or (base.data.data_set == "text" and not base.training.init_from):
        open_source(base.data)  # Refuses missing data once, here, and not in every trial.
    trials = None if flags["grid"] else flags["trials"]
    sweep = Sweep(folder, base, choices, trials, flags["objective"], flags["maximize"], flags["reward_function"])
    workers.supervise(sweep, flags["workers"], _prepare_worker)
    if flags["grid"]:
        _report_grid(sweep, flags["json"])
    else:
        _report_best(sweep, flags["json"])


def _check_kind_of_search(flags: Flags, varied: Collection[str]) -> None:
    if flags["grid"] and flags.given(["trials"]):
        raise UserError("--grid runs every combination, so it takes no --trials.")
    if not flags["grid"] and (flags["seeds"] or "seed" in varied):
        raise UserError("A search over seeds would only pick a lucky one. To compare, give --grid --seeds=0,1,2.")
    if flags["seeds"] and "seed" in varied:
        raise UserError("--seeds and the file of --space both list seeds. Leave them out of the file.")


def _report_grid(sweep: "Sweep", as_json: bool) -> None:
    rows = sweep.tabulate()
    if as_json:
        console.print_json({"results": rows})
        return
    for row in rows:
        settings = " ".join(f"--{name}={row[name]}" for name in sweep.space if name != "seed")
        mean, low, high = (row[f"{sweep.objective}_{part}"] for part in ("mean", "low", "high"))
        outcome = "no trial finished" if mean is None else f"{sweep.objective} {mean:.4g}"
        if low is not None:
            outcome += f" (95% interval {low:.4g} to {high:.4g}, from {row['seeds']} seeds)"
        console.print_text(f"{settings}: {outcome}")
    log.info("%s has every held-out metric, and the runs are beside it, in trials/.", sweep.folder / "results.csv")


def _report_best(sweep: "Sweep", as_json: bool) -> None:
    folder = sweep.folder
    best = sweep.publish(flag_files.write)
    states = collections.Counter(trial.state.name.lower() for trial in sweep.counted(sweep.study()))
    winner = folder / "best"
    if as_json:
        console.print_json(
            {"trial": best.number, "value": best.value, "params": best.params, "trials": states, "run": str(winner)}
        )
    else:
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        print(f"Trial {best.number} is best, with {sweep.objective} {best.value:.4g}. Trials: {counts}.")
        print(flag_files.write(best.params), end="")
    log.info("Next: maskgan train --flagfile=%s --base_directory=%s --stages=dis,gan", folder / "best.flags", winner)


def _prepare_worker() -> None:
    console.set_up()
    logging.getLogger("maskgan_tf").setLevel(logging.WARNING)
    logging.getLogger("maskgan_tf.tuning.sweep").setLevel(logging.INFO)
    console.load_tensorflow()
    from maskgan_tf.training.runtime import hardware

    hardware.keep_freed_memory()
