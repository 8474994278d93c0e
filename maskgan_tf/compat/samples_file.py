"""Writing the original's `reviews.txt`, which is also a common name for a corpus."""

import hashlib
from pathlib import Path

from maskgan_tf import files
from maskgan_tf.compat import old_runs, samples
from maskgan_tf.compat.flags import Translation
from maskgan_tf.config import Config
from maskgan_tf.store.model import open_model

_DEFAULTS = {"mask_strategy": "random", "is_present_rate": 0.5, "batch_size": 20}


def write(path: Path, translation: Translation, split: str, options: samples.Options) -> int:
    """Samples as the original's flags ask, and returns the number of lines.

    The lines hold text of the corpus, so the file is its owner's alone. It replaces only earlier samples, which are
    known by a digest that lies beside them.
    """
    run = old_runs.model_to_sample(translation)
    config = _settings(run.config(), translation)
    files.check_replaceable(path, _is_earlier_samples, "--output_path")
    corpus = old_runs.corpus_for(config.data, run.vocabulary(), prefix_label=translation.prefix_label)
    model = open_model(run.path)
    count = 0
    with files.replacing(path, private=True) as file:
        for line in samples.lines(model, corpus.vocabulary, corpus.splits[split], config.training, options):
            file.write(f"{line}\n".encode())
            count += 1
    files.write_text(_digest_path(path), _digest(path))
    return count


def _settings(stored: Config, translation: Translation) -> Config:
    config = stored.replace(**_DEFAULTS | translation.values)
    folder = translation.values.get("data_path")
    if folder and config.data.data_set == "text" and Path(folder).expanduser().is_dir():
        return config.replace(data_set="ptb")
    return config


def _digest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_earlier_samples(path: Path) -> bool:
    return path.is_file() and _digest_path(path).is_file() and _digest_path(path).read_text("ascii") == _digest(path)
