"""Finding the model and the data that one of the original's command lines means."""

import hashlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from maskgan_tf.cli import console
from maskgan_tf.compat.flags import Translation
from maskgan_tf.config import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.run import Run

if TYPE_CHECKING:
    from maskgan_tf.data.corpus import Corpus
    from maskgan_tf.data.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def starting_point(translation: Translation) -> str | None:
    """The checkpoint that the flags name, or else one that the original left in the base directory."""
    base = translation.values.get("base_directory")
    if translation.checkpoint or not base or Run(base).exists():
        return translation.checkpoint
    return base if any(Path(base, "train").glob("*.index")) else None


def as_run(name: str, data_path: str | None) -> Run:
    """A run folder, or a path inside one; or a TF1 checkpoint, converted into the cache."""
    path = Path(name).expanduser()
    if not Path(f"{path}.index").exists():
        for folder in (path, *list(path.parents)[:2]):
            inside = path.relative_to(folder).parts[:1]
            if Run(folder).exists() and (
                not inside or inside[0] in ("train", "models", "checkpoints") or inside[0].startswith("model.ckpt")
            ):
                return Run(folder)
    console.load_tensorflow()
    from maskgan_tf.compat import importing, tf1_checkpoint
    from maskgan_tf.data.preparation import cache_directory

    prefix = tf1_checkpoint.find_prefix(path)
    if not data_path:
        raise UserError(f"{name} stores no vocabulary. Give the folder of its data as --data_dir.")
    snapshot, corpus = importing.convert(prefix, None, Path(data_path))
    key = hashlib.sha256((snapshot.facts["digest"] + corpus.vocabulary.to_json()).encode()).hexdigest()[:32]
    run = Run(cache_directory() / f"imported-{key}")
    if not (run.exists() and run.stages()):
        importing.store(run, snapshot, corpus)
    return run


def corpus_for(data: DataConfig, vocabulary: "Vocabulary | None", prefix_label: bool = True) -> "Corpus":
    """Reads any data set, the original's IMDB records included."""
    from maskgan_tf.compat import imdb_records
    from maskgan_tf.data.preparation import load_corpus

    if data.data_path and imdb_records.holds_records(Path(data.data_path)):
        return imdb_records.load(data, vocabulary, prefix_label)
    return load_corpus(data, vocabulary)
