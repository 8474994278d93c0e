"""The TF1 original's sampler: masks windows of a corpus, fills them, and writes reviews.txt.

It takes the original's flags (docs/migrating.md). For new work, use `sample` and `infill`.
"""

from pathlib import Path

from maskgan_tf.cli import console, training_flags
from maskgan_tf.cli.flags import Flags


def define(flags: Flags) -> None:
    flags.add("output_path", str, "/tmp", "The folder to write reviews.txt in.")
    flags.add("sample_mode", str, "train", "The text that gives the context.", choices=("train", "validation"))
    flags.add("number_epochs", int, 1, "Passes over the text of --sample_mode.", low=1)
    flags.add("output_masked_logs", bool, False, "Put * before each filled word.")
    flags.add_json()
    flags.add_hidden_config()
    training_flags.define_old(flags)


def run(flags: Flags) -> None:
    translation = training_flags.translated(flags, sampling=True)
    console.load_tensorflow()
    from maskgan_tf.compat import samples

    options = samples.SamplerOptions(
        flags["number_epochs"], flags["epoch_size_override"], bool(flags["use_gen_mode"]), flags["output_masked_logs"]
    )
    path = Path(flags["output_path"]).expanduser() / "reviews.txt"
    count = samples.write(path, translation, "train" if flags["sample_mode"] == "train" else "valid", options)
    if flags["json"]:
        console.print_json({"output": str(path), "lines": count})
    else:
        console.print_text(str(path))
