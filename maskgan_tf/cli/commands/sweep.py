"""Searches for good settings, with Optuna. Every flag of `train` sets what the search leaves fixed.

  maskgan sweep --flagfile=ptb.flags --mle_steps=500 --space=mle.space --study=sweeps/ptb --trials=30

Repeat the command to resume, or run it on several machines that share the study's folder.
"""

import collections
import importlib.util
import logging
from pathlib import Path

from maskgan_tf.cli import console, flag_files, training_flags
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)


def define(flags: Flags) -> None:
    flags.add("space", str, "mle.space", "A flag file of the settings to vary, with their ranges or choices.")
    flags.add("study", str, None, "The folder for the search's results.")
    flags.add("trials", int, 30, "Trials in all, counting earlier commands and other machines.", low=1)
    flags.add("workers", int, 1, "Trials to run at once on this machine.", low=1, high=256)
    flags.add("objective", str, "valid_perplexity", "The field of metrics.jsonl that trials are ranked by.")
    flags.add("maximize", bool, False, "Take a higher --objective as better, in place of a lower.")
    flags.add_json()
    flags.add_hidden_config()


def run(flags: Flags) -> None:
    if not importlib.util.find_spec("optuna"):
        raise UserError('A sweep needs Optuna. In the checkout, run: pip install ".[sweep]"')
    from maskgan_tf.data.sources import open_source
    from maskgan_tf.tuning import space, workers
    from maskgan_tf.tuning.sweep import Sweep

    folder = Path(flags.required("study")).expanduser()
    space_file = flag_files.find(flags["space"])
    choices = space.parse(flag_files.read(space_file), space_file)
    base = Config().replace(**{"stages": "lm,mle"} | training_flags.translated(flags).values)
    if base.data.data_path or base.data.data_set == "text":
        open_source(base.data)  # Refuses missing data once, here, and not in every trial.
    sweep = Sweep(folder, base, choices, flags["trials"], flags["objective"], flags["maximize"])
    workers.supervise(sweep, flags["workers"], _prepare_worker)
    best = sweep.publish(flag_files.write)

    states = collections.Counter(trial.state.name.lower() for trial in sweep.counted(sweep.study()))
    winner = folder / "best"
    if flags["json"]:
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
