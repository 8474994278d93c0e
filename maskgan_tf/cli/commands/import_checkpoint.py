"""Turns a checkpoint of the TF1 original into a run folder.

maskgan import_checkpoint --checkpoint=old/train --data_path=ptb --output=runs/old
"""

from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.config import MAX_SEQUENCE_LENGTH
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.store.run import Run


def define(flags: Flags) -> None:
    flags.add("checkpoint", str, None, "The checkpoint's prefix, such as train/model.ckpt-1000, or its folder.")
    flags.add("vocab", str, None, "The checkpoint's vocabulary: a token a line, in the order of the ids.")
    flags.add("data_path", str, None, "The PTB or IMDB folder that it was trained on, in place of --vocab.")
    flags.add("output", str, None, "The run folder to write.")
    flags.add(
        "sequence_length", int, 20, "The window that the checkpoint was trained with.", low=2, high=MAX_SEQUENCE_LENGTH
    )
    flags.add_settings(DataConfig, ["encoding"])
    flags.add("seed", int)  # Nothing is drawn; every command accepts the flag.
    flags.add_json()


def run(flags: Flags) -> None:
    checkpoint = flags.required("checkpoint")
    output = Run(flags.required("output"))
    if not flags["vocab"] and not flags["data_path"]:
        raise UserError("The original stores no vocabulary. Give --vocab=FILE, or its data folder as --data_path.")
    files.check_outputs([files.Output(output.path, "--output", refusal="is not empty")])
    console.load_tensorflow()
    from maskgan_tf.compat import importing, tf1_checkpoint

    vocab, data = (Path(flags[name]).expanduser() if flags[name] else None for name in ("vocab", "data_path"))
    prefix = tf1_checkpoint.find_prefix(Path(checkpoint).expanduser())
    snapshot, corpus = importing.convert(prefix, vocab, data, flags["sequence_length"], flags["encoding"])
    importing.store(output, snapshot, corpus)
    if flags["json"]:
        console.print_json(
            {"run": str(output.path), "step": snapshot.metadata["step"], "model": vars(snapshot.config.model)}
        )
    else:
        console.print_text(str(output.path))
