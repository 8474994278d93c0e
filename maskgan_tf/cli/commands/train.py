"""Trains a model on your text. Repeat the command to resume.

  maskgan train --flagfile=demo.flags
  maskgan train --data_path=my.txt --base_directory=runs/mine

A setting with no default is chosen to suit the text. The flags of the TF1 original work too:
see docs/migrating.md.
"""

import logging
import shlex

import maskgan_tf
from maskgan_tf.cli import console, training_flags
from maskgan_tf.cli.commands import evaluate
from maskgan_tf.cli.flags import Flags
from maskgan_tf.compat import old_runs
from maskgan_tf.compat.flags import Translation
from maskgan_tf.config import Config
from maskgan_tf.objectives.function import TextFunction
from maskgan_tf.store.run import Run
from maskgan_tf.training import resolver

log = logging.getLogger(__name__)

_COMMON = (
    "data_path",
    "base_directory",
    "pretrained",
    "init_from",
    "max_minutes",
    "description",
    "text_field",
    "label_field",
    "anonymize",
    "person_field",
    "layout",
    "tokenizer",
    "min_count",
    "data_set",
    "stages",
    "mle_steps",
    "reward_function",
    "seed",
    "verbose",
)
_FOR_EVALUATION = ("data_set", "data_path", "mask_strategy", "is_present_rate", "sequence_length", "seed")


def define(flags: Flags) -> None:
    flags.add_config()
    flags.add(
        "reward_function",
        str,
        None,
        "Train towards a rule of your own: FILE.py:NAME, a function that takes a list of texts and returns a number "
        "for each, higher for better. Name it again to resume.",
    )
    training_flags.define_old(flags)
    flags.heading("Output.")
    flags.add("verbose", bool, False, "Also log each check on held-out text, and where each stage's weights come from.")
    flags.add_json()
    flags.common(*_COMMON)


def run(flags: Flags) -> None:
    if flags["verbose"]:
        console.be_verbose()
    translation = training_flags.translated(flags)
    if old_runs.starting_point(translation):
        console.load_tensorflow()
    if translation.evaluates:
        _evaluate(translation, flags["json"])
        return
    config = Config().replace(**translation.values | old_runs.start_settings(translation))
    function = None
    if flags["reward_function"] is not None:
        function = TextFunction.of(flags["reward_function"], "--reward_function")
    resolver.check_has_text(config, translation.defaults)
    console.load_tensorflow()
    from maskgan_tf.training.pipeline import train
    from maskgan_tf.training.runtime import hardware

    hardware.keep_freed_memory()
    folder = train(config, reward_function=function, defaults=translation.defaults, started=flags.started)
    if flags["json"]:
        last_entries = {entry["stage"]: entry for entry in Run(folder).metrics()}
        console.print_json({"run": str(folder), "stages": last_entries})
    else:
        console.print_text(str(folder))
    name = shlex.quote(str(folder))
    log.info('Next: maskgan infill --model=%s "Some text with a ___."\n      tensorboard --logdir=%s', name, name)


def _evaluate(translation: Translation, as_json: bool) -> None:
    """The original's evaluation modes: one pass, then exit."""
    values = translation.defaults | translation.values
    options = {name: values[name] for name in _FOR_EVALUATION if name in values}
    console.load_tensorflow()
    model = old_runs.model_to_evaluate(translation).path
    evaluate.show(maskgan_tf.evaluate(model, split=translation.evaluates, **options), as_json)
