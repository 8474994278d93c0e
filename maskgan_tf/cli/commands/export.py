"""Writes a model to hand on: one .maskgan file, or a SavedModel that fills blanks with nothing but TensorFlow.

maskgan export --model=runs/imdb --output=imdb.maskgan
maskgan export --model=runs/imdb --output=exports/imdb
"""

from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import Decoding
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import SUFFIX, write_model_file

_FOR_A_SAVED_MODEL = ("version", "signatures", "blank", "label")


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add("output", str, None, "NAME.maskgan for one file that every --model takes, or a folder for a SavedModel.")
    about = "Keep in a .maskgan file the network that tells fills from real text, for --guidance and --rerank."
    flags.add("with_discriminator", bool, True, about)
    flags.add("seed", int)  # An export draws nothing; every command accepts the flag.
    flags.add_json()
    flags.heading("For a SavedModel:")
    flags.add("version", int, None, "Write to this numbered subfolder, for TensorFlow Serving.", low=0)
    flags.add("signatures", tuple, (), "The signatures to keep; fewer save and load sooner (auto: all).")
    flags.add_settings(Decoding, ["blank", "label"])


def run(flags: Flags) -> None:
    output = Path(flags.required("output")).expanduser()
    if output.suffix.lower() == SUFFIX:
        _write_file(flags, output)
    else:
        if flags["version"] is not None:
            output /= str(flags["version"])
        _write_saved_model(flags, output)
    if flags["json"]:
        console.print_json({"output": str(output)})
    else:
        console.print_text(str(output))


def _write_file(flags: Flags, output: Path) -> None:
    if misplaced := list(flags.given(_FOR_A_SAVED_MODEL)):
        raise UserError(f"--{misplaced[0]} is for a SavedModel. Leave it out, or give --output a folder.")
    name = flags.required("model")
    if Path(name).expanduser().is_file():
        files.check_not_input(output, [name], "--output")
    write_model_file(open_model(name, flags["stage"]), output, flags["with_discriminator"])


def _write_saved_model(flags: Flags, output: Path) -> None:
    model = open_model(flags.required("model"), flags["stage"])
    console.load_tensorflow()
    from maskgan_tf.inference.export import export

    export(model, output, flags["blank"], flags["label"], flags["signatures"])
