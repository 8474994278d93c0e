"""Writes a SavedModel that fills blanks with nothing but TensorFlow.

maskgan export --model=runs/imdb --output=exports/imdb
"""

from pathlib import Path

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.inference.decoding import Decoding
from maskgan_tf.run import Run


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add("output", str, None, "The folder to write.")
    flags.add("version", int, None, "Write to this numbered subfolder, for TensorFlow Serving.", low=0)
    flags.add("with_discriminator", bool, False, "Include it, and the looks_real signature.")
    flags.add("signatures", tuple, (), "Keep only these, so that it saves and loads sooner (auto: all).")
    flags.add_settings(Decoding, ["blank", "label"])
    flags.add("seed", int)  # An export draws nothing; every command accepts the flag.
    flags.add_json()


def run(flags: Flags) -> None:
    folder, output = Run(flags.required("model")), Path(flags.required("output")).expanduser()
    folder.manifest()
    if flags["version"] is not None:
        output /= str(flags["version"])
    console.load_tensorflow()
    from maskgan_tf.inference.export import export

    export(
        folder, output, flags["stage"], flags["blank"], flags["label"], flags["with_discriminator"], flags["signatures"]
    )
    if flags["json"]:
        console.print_json({"output": str(output)})
    else:
        print(output)
