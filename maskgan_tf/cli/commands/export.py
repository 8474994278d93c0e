"""Writes a model to hand on: one .maskgan file, or a SavedModel that fills blanks with nothing but TensorFlow.

maskgan export --model=runs/imdb --output=imdb.maskgan
maskgan export --model=runs/imdb --output=exports/imdb
"""

import dataclasses
import logging
from pathlib import Path

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import Decoding
from maskgan_tf.store import model_file
from maskgan_tf.store.loading import open_model, paths_of
from maskgan_tf.store.model import Model
from maskgan_tf.store.model_file import SUFFIX, write_model_file
from maskgan_tf.store.run import Run

log = logging.getLogger(__name__)

_COMPARED_FILLS = 300
_FOR_A_FILE = ("half", "description")
_FOR_A_SAVED_MODEL = ("version", "signatures", "blank", "label")


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add("output", str, None, "NAME.maskgan for one file that every --model takes, or a folder for a SavedModel.")
    about = (
        "Keep in a .maskgan file the network that tells fills from real text, for --best_of, --guidance and --rerank "
        "(auto: unless it is a published model, which is large)."
    )
    flags.add("with_discriminator", bool, None, about)
    flags.add("seed", int)  # An export draws nothing; every command accepts the flag.
    flags.add_json()
    flags.heading("For a .maskgan file:")
    flags.add("half", bool, False, "Store the weights as 16-bit numbers, for half the size, and say what that changes.")
    flags.add("description", str, None, "What the model is for, in your words, for its card.")
    flags.heading("For a SavedModel:")
    flags.add("version", int, None, "Write to this numbered subfolder, for TensorFlow Serving.", low=0)
    flags.add("signatures", tuple, (), "The signatures to keep; fewer save and load sooner (auto: all).")
    flags.add_settings(Decoding, ["blank", "label"])


def run(flags: Flags) -> None:
    output = Path(flags.required("output")).expanduser()
    report = {}
    if output.suffix.lower() == SUFFIX:
        report = _write_file(flags, output)
    else:
        if flags["version"] is not None:
            output /= str(flags["version"])
        _write_saved_model(flags, output)
    if flags["json"]:
        console.print_json({"output": str(output), **report})
    else:
        console.print_text(str(output))


def _write_file(flags: Flags, output: Path) -> dict[str, int]:
    if misplaced := list(flags.given(_FOR_A_SAVED_MODEL)):
        raise UserError(f"--{misplaced[0]} is for a SavedModel. Leave it out, or give --output a folder.")
    name = flags.required("model")
    model_file.check_path(output, paths_of(name))
    model = open_model(name, flags["stage"]).for_export()
    if flags["description"] is not None:
        model = dataclasses.replace(model, card={**model.card, "description": flags["description"]})
    write_model_file(model, output, flags["with_discriminator"], flags["half"])
    return _compare_fills(model, output, Run(Path(name).expanduser())) if flags["half"] else {}


def _compare_fills(model: Model, halved: Path, source: Run) -> dict[str, int]:
    """Hides words of the held-out text, and counts where the best fills of the model and of its file differ."""
    if not (source.exists() and source.has_split("valid")):
        log.info("%s holds no held-out text, so the effect of --half on its fills was not measured.", model.name)
        return {}
    console.load_tensorflow()
    from maskgan_tf.evaluation import word_accuracy
    from maskgan_tf.inference.infiller import Infiller

    def best_fills(each: Model) -> list[int]:
        infiller = Infiller(each, eager_calls=_COMPARED_FILLS)
        gaps = word_accuracy.draw_gaps(source.split("valid"), infiller.tokenizer, _COMPARED_FILLS)
        return word_accuracy.guess(infiller, gaps).guessed[:, 0].tolist()

    differs = [old != new for old, new in zip(best_fills(model), best_fills(open_model(halved)), strict=True)]
    log.info("With 16-bit weights, the best fill changed for %d of %d held-out words.", sum(differs), len(differs))
    return {"fills_compared": len(differs), "fills_changed": sum(differs)}


def _write_saved_model(flags: Flags, output: Path) -> None:
    if misplaced := list(flags.given(_FOR_A_FILE)):
        raise UserError(f"--{misplaced[0]} is for a model file. Leave it out, or end --output in {SUFFIX}.")
    name = flags.required("model")
    console.load_tensorflow()
    from maskgan_tf.inference.graph import export

    export.check_path(output)
    export.export(open_model(name, flags["stage"]), output, flags["blank"], flags["label"], flags["signatures"])
