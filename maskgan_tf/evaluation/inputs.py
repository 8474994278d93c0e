"""What an evaluation reads: models by name, the text to score, and the training text if it is at hand."""

import dataclasses
import logging
from pathlib import Path

from maskgan_tf.config import STAGES
from maskgan_tf.data import preparation, sources, tables
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation.options import Options
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.inference.mending import mend_for
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model
from maskgan_tf.store.run import Run
from maskgan_tf.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_EAGER_CALLS = 100  # Word accuracy makes a few large calls, which would not repay tracing a graph.
_DATA_OPTIONS = ("data_set", "data_path", "text_field", "label_field", "format", "sheet", "encoding", "layout")


def place_and_stage(name: str) -> tuple[str, str | None]:
    """Splits `RUN:STAGE`. Any other name has no stage."""
    place, _, stage = name.rpartition(":")
    return (place, stage) if place and stage in STAGES else (name, None)


def run_at(place: str | Path) -> Run | None:
    """None for a model that is no run folder."""
    return Run(place) if Run(place).exists() else None


def open_infiller(place: str | Path, stage: str | None, length: int | None = None, guidance: float = 0.0) -> Infiller:
    """A model whose window is `length`, or as it was trained."""
    model = open_model(place, stage)
    if length:
        model = dataclasses.replace(model, config=model.config.replace(sequence_length=length, curriculum_start=None))
    return Infiller(model, guidance, _EAGER_CALLS)


def stored_split(model: Model, run: Run | None, name: str) -> Split:
    if run is None:
        raise UserError(f"{model.name} holds no text of its own. Give the text to score as --data_path=FILE.")
    return run.split(name)


def text_to_score(model: Model, run: Run | None, options: Options) -> tuple[str, Split]:
    """The split that the options name, and what to call it."""
    name = options.split
    given = {option: value for option in _DATA_OPTIONS if (value := getattr(options, option))}
    data = dataclasses.replace(model.config.data, **given)
    if not options.data_path:
        if name == "train" and run:
            return name, _corpus(data, model, run).splits[name]
        return name, stored_split(model, run, name)

    path = Path(options.data_path).expanduser()
    if not options.data_set and (path / "ptb.train.txt").is_file():
        data = dataclasses.replace(data, data_set="ptb")
    is_archive = path.name.lower().endswith((".tar.gz", ".tgz", ".tar"))
    if data.data_set == "text" or not (path.is_dir() or is_archive):
        return path.name, _own_text(path, data, options, model.vocabulary)
    splits = preparation.load_corpus(dataclasses.replace(data, anonymize=False), model.vocabulary).splits
    if name not in splits:
        raise UserError(f"{path} has no {name} split.")
    return name, splits[name]


def training_text(model: Model, run: Run | None, may_download: bool) -> Split | None:
    """None if the model has none, or if it is no longer where it was."""
    data = model.config.data
    is_local = data.data_set == "demo" or bool(data.data_path and Path(data.data_path).expanduser().exists())
    if run is None or not (is_local or may_download):
        return None
    try:
        return _corpus(data, model, run).splits["train"]
    except UserError:
        return None


def _corpus(data: DataConfig, model: Model, run: Run) -> Corpus:
    keeps_stored_cut = run.keeps_stored_cut() and run.has_split("valid")
    held_out = run.split("valid") if keeps_stored_cut else None
    return preparation.load_corpus(data, model.vocabulary, held_out, mend_for(data))


def _own_text(path: Path, data: DataConfig, options: Options, vocabulary: Vocabulary) -> Split:
    """All of a user's file or folder. The run's column names apply only if it is a table too."""
    fields = data if path.is_dir() or tables.is_table(path, format=options.format) else options
    source = sources.open_source(
        DataConfig(
            data_path=str(path),
            text_field=fields.text_field,
            label_field=fields.label_field if vocabulary.labels else None,
            format=options.format,
            sheet=options.sheet,
            encoding=options.encoding or "utf-8",
            layout=options.layout,
        )
    )
    split = preparation.encode_records(source.splits["train"](), vocabulary, name=source.name)
    for warning in source.tally.warnings:
        log.warning("%s: %s", source.name, warning)
    return split
