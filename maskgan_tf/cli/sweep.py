"""Searches for good settings, with Optuna. Every flag of `train` sets what the search leaves fixed.

  maskgan sweep --flagfile=ptb.flags --mle_steps=500 --space=mle.space --study=sweeps/ptb --trials=30

Repeat the command to resume, or run it on several machines that share the study's folder.
"""

import collections
import importlib.util
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from maskgan_tf.cli import console, flag_files, training_flags
from maskgan_tf.cli.flags import Flags
from maskgan_tf.errors import UserError

if TYPE_CHECKING:
    from maskgan_tf.training.sweep import Sweep

log = logging.getLogger(__name__)

_TRIALS_A_PROCESS = 8  # TensorFlow does not give back all of a graph's memory.
_MOST_CRASHES = 10


def define(flags: Flags) -> None:
    flags.add("space", str, "mle.space", "The search space's file.")
    flags.add("study", str, None, "The study's folder.")
    flags.add("trials", int, 30, "Trials in all, counting earlier commands and other machines.", low=1)
    flags.add("workers", int, 1, "Processes on this machine.", low=1, high=256)
    flags.add("objective", str, "valid_perplexity", "A field of metrics.jsonl, for the model that a trial keeps.")
    flags.add("maximize", bool, False, "Higher is better.")
    flags.add_json()
    flags.add_hidden_config()


def run(flags: Flags) -> None:
    if not importlib.util.find_spec("optuna"):
        raise UserError('A sweep needs Optuna. In the checkout, run: pip install ".[sweep]"')
    from maskgan_tf.cli import search_space
    from maskgan_tf.data.sources import open_source
    from maskgan_tf.training.sweep import Sweep

    folder, space = (Path(flags.required("study")).expanduser(), search_space.read(flag_files.find(flags["space"])))
    values = (
        {"stages": "lm,mle"} | training_flags.translated(flags).values | {"base_directory": folder / "trials" / "new"}
    )
    base = training_flags.layered(values)
    if base.data.data_path or base.data.data_set == "text":
        open_source(base.data)  # Refuses missing data once, here, and not in every trial.
    sweep = Sweep(folder, base, space, flags["trials"], flags["objective"], flags["maximize"])
    _supervise(sweep, flags["workers"])
    best = sweep.publish(flag_files.write)
    states = collections.Counter(trial.state.name.lower() for trial in sweep.counted(sweep.study()))
    if flags["json"]:
        console.print_json(
            {
                "trial": best.number,
                "value": best.value,
                "params": best.params,
                "trials": states,
                "run": str(folder / "best"),
            }
        )
    else:
        print(
            f"Trial {best.number} is best, with {sweep.objective} {best.value:.4g}.",
            f"Trials: {', '.join(f'{n} {s}' for s, n in states.items())}.",
        )
        print(flag_files.write(best.params), end="")
    log.info(
        "Next: maskgan train --flagfile=%s --base_directory=%s --stages=dis,gan", folder / "best.flags", folder / "best"
    )


def _supervise(sweep: "Sweep", workers: int) -> None:
    """Keeps `workers` processes at work. One that crashes costs its trial, and is replaced."""
    context, crashes = multiprocessing.get_context("spawn"), 0
    running: list[multiprocessing.process.BaseProcess] = []
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while crashes < _MOST_CRASHES:
            while len(running) < workers and sweep.wants_more():
                running.append(context.Process(target=_work, args=(sweep, workers)))
                running[-1].start()
            if not running:
                return
            multiprocessing.connection.wait([process.sentinel for process in running])
            for ended in [process for process in running if not process.is_alive()]:
                crashes = crashes + 1 if ended.exitcode else 0
                running.remove(ended)
        raise UserError(
            f"{crashes} workers in a row have crashed. Check the free memory and disk space, and repeat the command."
        )
    finally:
        signal.signal(signal.SIGTERM, previous)
        for process in running:
            process.kill()


def _work(sweep: "Sweep", workers: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if workers > 1:
        for pool in ("INTRAOP", "INTEROP"):
            os.environ.setdefault(f"TF_NUM_{pool}_THREADS", str(max((os.cpu_count() or 1) // workers, 1)))
    console.set_up()
    logging.getLogger("maskgan_tf").setLevel(logging.WARNING)
    logging.getLogger("maskgan_tf.training.sweep").setLevel(logging.INFO)
    console.load_tensorflow()
    try:
        sweep.work(_TRIALS_A_PROCESS)
    except KeyboardInterrupt:
        sys.exit(130)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
