"""Finding the model and the data that one of the original's command lines means."""

from pathlib import Path

from maskgan_tf.compat.flags import Translation
from maskgan_tf.data import cache
from maskgan_tf.errors import UserError
from maskgan_tf.store.run import Run


def starting_point(translation: Translation) -> str | None:
    """The checkpoint that the flags name, or else one that the original left in the base directory."""
    base = translation.values.get("base_directory")
    if translation.checkpoint or not base or Run(base).exists():
        return translation.checkpoint
    return base if any(Path(base, "train").glob("*.index")) else None


def start_settings(translation: Translation) -> dict[str, str]:
    """The `init_from` and `init_stage` that the original's checkpoint flags come to."""
    name = starting_point(translation)
    if not name:
        return {}
    start = as_run(name, translation.values.get("data_path"))
    if translation.wants_language_model and "lm" in start.stages():
        return {"init_from": str(start.path), "init_stage": "lm"}
    return {"init_from": str(start.path)}


def model_to_evaluate(translation: Translation) -> Run:
    """The original's evaluation modes prefer the base directory to a checkpoint flag."""
    name = _base_run(translation) or starting_point(translation)
    if not name:
        raise UserError("There is no model to evaluate. Name a trained --base_directory, or give --maskgan_ckpt.")
    return as_run(name, translation.values.get("data_path"))


def model_to_sample(translation: Translation) -> Run:
    name = starting_point(translation) or _base_run(translation)
    if not name:
        raise UserError("There is no model to sample from. Give --maskgan_ckpt, or a trained --base_directory.")
    return as_run(name, translation.values.get("data_path"))


def as_run(name: str, data_path: str | None) -> Run:
    """A run folder, or a path inside one; or a TF1 checkpoint, converted into the cache."""
    path = Path(name).expanduser()
    if run := _run_around(path):
        return run
    from maskgan_tf.compat import importing, tf1_checkpoint

    prefix = tf1_checkpoint.find_prefix(path)
    if not data_path:
        raise UserError(f"{name} stores no vocabulary. Give the folder of its data as --data_dir.")
    snapshot, corpus = importing.convert(prefix, None, Path(data_path))

    def read(folder: Path) -> Run:
        Run(folder).model_header()
        return Run(folder)

    key = snapshot.metadata["digest"] + corpus.vocabulary.to_json()
    return cache.cached("imported", key, lambda folder: importing.store(Run(folder), snapshot, corpus), read)


def _base_run(translation: Translation) -> str | None:
    base = translation.values.get("base_directory")
    return base if base and Run(base).exists() else None


def _run_around(path: Path) -> Run | None:
    """The original's command lines name such places as RUN/train/model.ckpt-1000."""
    if Path(f"{path}.index").exists():
        return None
    if Run(path).exists():
        return Run(path)
    for folder in list(path.parents)[:2]:
        inside = path.relative_to(folder).parts[0]
        if Run(folder).exists() and (inside in ("train", "models", "checkpoints") or inside.startswith("model.ckpt")):
            return Run(folder)
    return None
