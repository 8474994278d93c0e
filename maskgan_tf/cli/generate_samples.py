"""The TF1 original's sampler: masks windows of a corpus, fills them, and writes reviews.txt.

It takes the original's flags (docs/migrating.md). For new work, use `sample` and `infill`.
"""

from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console, old_runs, training_flags
from maskgan_tf.cli.flags import Flags
from maskgan_tf.errors import UserError
from maskgan_tf.run import Run


def define(flags: Flags) -> None:
    flags.add("output_path", str, "/tmp", "The folder for reviews.txt.")
    flags.add("sample_mode", str, "train", "The split that gives the context.", choices=("train", "validation"))
    flags.add("number_epochs", int, 1, "Passes over that split.", low=1)
    flags.add("output_masked_logs", bool, False, "Put * before each filled word.")
    flags.add_json()
    flags.add_hidden_config()
    training_flags.define_old(flags)


def run(flags: Flags) -> None:
    translation = training_flags.translated(flags, sampling=True)
    values = translation.values
    base = values.get("base_directory")
    name = old_runs.starting_point(translation) or (base if base and Run(base).exists() else None)
    if not name:
        raise UserError("There is no model to sample from. Give --maskgan_ckpt, or a trained --base_directory.")
    folder = old_runs.as_run(name, values.get("data_path"))
    config = folder.config().replace(**{"mask_strategy": "random", "is_present_rate": 0.5, "batch_size": 20} | values)
    if values.get("data_path") and config.data.data_set == "text" and Path(values["data_path"]).is_dir():
        config = config.replace(data_set="ptb")
    console.load_tensorflow()
    from maskgan_tf.compat import samples

    corpus = old_runs.corpus_for(config.data, folder.vocabulary(), translation.prefix_label)
    split = corpus.splits["train" if flags["sample_mode"] == "train" else "valid"]
    options = samples.Options(
        flags["number_epochs"], flags["epoch_size_override"], bool(flags["use_gen_mode"]), flags["output_masked_logs"]
    )
    path, count = Path(flags["output_path"]).expanduser() / "reviews.txt", 0
    with files.replacing(path) as file:
        for line in samples.lines(folder.model(), corpus.vocabulary, split, config.training, options):
            file.write(f"{line}\n".encode())
            count += 1
    if flags["json"]:
        console.print_json({"output": str(path), "lines": count})
    else:
        print(path)
