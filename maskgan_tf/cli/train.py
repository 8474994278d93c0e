"""Trains a model. Repeat the command to resume.

  maskgan train --flagfile=demo.flags
  maskgan train --data_path=my.txt --base_directory=runs/mine

A setting with no default is chosen to suit the corpus. The flags of the TF1 original work too:
see docs/migrating.md.
"""

import functools
import logging
import shlex

from maskgan_tf.cli import console, evaluate, old_runs, training_flags
from maskgan_tf.cli.flags import Flags
from maskgan_tf.compat.flags import Translation
from maskgan_tf.errors import UserError
from maskgan_tf.run import Run

log = logging.getLogger(__name__)


def define(flags: Flags) -> None:
    training_flags.define(flags)
    training_flags.define_old(flags)
    flags.heading("Other:")
    flags.add_json()


def run(flags: Flags) -> None:
    translation = training_flags.translated(flags)
    values = translation.values
    if translation.evaluates:
        _evaluate(translation, flags["json"])
        return
    if checkpoint := old_runs.starting_point(translation):
        start = old_runs.as_run(checkpoint, values.get("data_path"))
        values["init_from"] = str(start.path)
        if translation.wants_language_model and "lm" in start.stages():
            values["init_stage"] = "lm"
    config = training_flags.layered(values, translation.defaults)
    if config.data.data_set == "text" and not config.data.data_path:
        raise UserError("There is no text to train on. Give --data_path=FILE, or try --flagfile=demo.flags.")
    console.load_tensorflow()
    from maskgan_tf.training.stages import train

    folder = train(config, load=functools.partial(old_runs.corpus_for, prefix_label=translation.prefix_label))
    if flags["json"]:
        last = {entry["stage"]: entry for entry in Run(folder).metrics()}
        console.print_json({"run": str(folder), "stages": last})
    else:
        print(folder)
    name = shlex.quote(str(folder))
    log.info('Next: maskgan infill --model=%s "Some text with a ___."\n      tensorboard --logdir=%s', name, name)


def _evaluate(translation: Translation, as_json: bool) -> None:
    """The original's evaluation modes: one pass, then exit."""
    values = translation.defaults | translation.values
    base = values.get("base_directory")
    name = base if base and Run(base).exists() else old_runs.starting_point(translation)
    if not name:
        raise UserError("There is no model to evaluate. Name a trained --base_directory, or give --maskgan_ckpt.")
    flags = Flags()
    evaluate.define(flags)
    passed = ("data_set", "data_path", "mask_strategy", "is_present_rate", "sequence_length", "seed")
    model = old_runs.as_run(name, values.get("data_path")).path
    flags.parse(
        [
            f"--model={model}",
            f"--split={translation.evaluates}",
            f"--json={as_json}",
            *(f"--{k}={values[k]}" for k in passed if k in values),
        ]
    )
    evaluate.run(flags)
