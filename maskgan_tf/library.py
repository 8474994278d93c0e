"""What `import maskgan_tf` offers. It stands above training, so that an `Infiller` can be trained and saved."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from maskgan_tf import files, progress
from maskgan_tf.config import Config
from maskgan_tf.data import cache, memory
from maskgan_tf.errors import UserError
from maskgan_tf.evaluation import summary_text
from maskgan_tf.inference import display, infiller
from maskgan_tf.settings import typed
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model
from maskgan_tf.store.model_file import SUFFIX, shared, write_model_file
from maskgan_tf.store.run import Run

log = logging.getLogger(__name__)


def train(config: Config, *, quiet: bool = False, **options: Any) -> Path:
    """Trains, or resumes, the stages that `config` names, and returns the run folder.

    Args:
        quiet: shows neither the progress nor the closing lines.
        options: `reward_function`, and the other keywords of `training.pipeline.train`.

    >>> train(Config().replace(data_path="my.txt", base_directory="runs/mine"))  # doctest: +SKIP
    """
    if not isinstance(config, Config):
        raise UserError("train takes a Config. To train on texts, a table or a file, call Infiller.train(data).")
    if unknown := options.keys() - {"reward_function", "listener", "summarize", "defaults", "started"}:
        name = min(unknown)
        raise UserError(f"train takes no {name}. Give settings in its Config, as in Config().replace({name}=...).")
    from maskgan_tf.training import pipeline

    with progress.shown(quiet):
        return pipeline.train(config, **options)


class Infiller(infiller.Infiller):
    """A model that fills blanks, scores, corrects and writes text. `docs/python.md` is its manual.

    Attributes:
        history: what training logged, as in `metrics.jsonl`. It is empty for a model that has no run folder.
    """

    def __init__(self, model: Model, guidance: float = 0.0, eager_calls: int | None = None) -> None:
        super().__init__(model, guidance, eager_calls)
        self.history: list[dict[str, Any]] = []
        self._guidance = guidance

    @classmethod
    def load(cls, path: str | Path, stage: str | None = None, guidance: float = 0.0) -> Self:
        """Opens whatever `--model` takes. In a run folder that is the stage trained last, or `stage`.

        >>> Infiller.load(run_folder, stage="mle").labels
        ['neg', 'pos']
        """
        path = typed("path", path, str)
        loaded = cls(open_model(path, stage), guidance)
        if Path(path).expanduser().is_dir():
            loaded.history = Run(Path(path).expanduser()).metrics()
        return loaded

    @classmethod
    def train(cls, data: Any, *, quiet: bool = False, reward_function: Any = None, **settings: Any) -> Self:
        """Trains a model and returns it. After Ctrl-C, that is the best model so far.

        Args:
            data: texts, a mapping of columns, a pandas or Arrow table, a Hugging Face or `tf.data` data set, or a path.
            quiet: shows neither the progress nor the closing lines.
            settings: the flags of `bin/train`. Without `base_directory`, nothing is left on disk.

        >>> Infiller.train(["The plot was good.", "The music was dull."] * 50, max_minutes=1)  # doctest: +SKIP
        """
        if isinstance(data, Config) or "data_path" in settings:
            raise UserError('Give Infiller.train the data first, and then settings: train("my.txt", max_minutes=2).')
        config = Config().replace(**settings)
        with contextlib.ExitStack() as stack:
            stack.enter_context(progress.shown(quiet))
            config = stack.enter_context(_reading(data, config))
            if config.training.base_directory is None:
                folder = stack.enter_context(files.scratch_folder()) / "model"
                stack.enter_context(cache.bypassed())
                config = config.replace(base_directory=folder)
            run = Run(config.run_directory())
            try:
                train(config, quiet=quiet, reward_function=reward_function)
            except KeyboardInterrupt:
                if not (run.exists() and run.stages()):
                    raise
                log.warning("Training was interrupted, so this is the best model so far.")
            trained = cls(_in_memory(open_model(run.path)))
            trained.history = run.metrics()
        return trained

    def save(self, path: str | Path, **options: Any) -> Path:
        """Writes what `bin/export --output=path` writes: one file for NAME.maskgan, and otherwise a SavedModel.

        >>> infiller.save(folder / "mine.maskgan", half=True).name
        'mine.maskgan'
        """
        path = Path(typed("path", path, str)).expanduser()
        if unknown := options.keys() - {"half", "with_discriminator"}:
            raise UserError(f"save takes no {min(unknown)}. For the other options of an export, use bin/export.")
        if path.suffix.lower() == SUFFIX:
            return write_model_file(self.model, path, **options)
        if options:
            raise UserError(f"{min(options)} is for a model file. Give a name that ends in {SUFFIX}.")
        from maskgan_tf.inference.graph.export import export

        export(self.model, path)
        return path

    def __reduce__(self) -> tuple:
        """Another process builds its own networks and graphs from the weights."""
        return type(self), (shared(self.model), self._guidance), {"history": self.history}

    def __repr__(self) -> str:
        return f"Infiller({', '.join(f'{name}={value!r}' for name, value in self._about.items())})"

    def _repr_html_(self) -> str:
        quality = self.model.card.get("quality")
        lines = summary_text.lines(quality | {"next_step": None}) if isinstance(quality, dict) else []
        rows = [[display.text(name), display.text(str(value))] for name, value in self._about.items()]
        return display.table(["Infiller", ""], rows) + "".join(f"<p>{display.text(line)}</p>" for line in lines)

    @functools.cached_property
    def _about(self) -> dict[str, object]:
        model = self.model
        about = {
            "name": model.name,
            "description": model.card.get("description"),
            "pretrained": model.card.get("pretrained"),
            "stage": model.stage,
            "vocabulary": model.vocabulary.output_size,
            "labels": len(self.labels),
        }
        return {name: value for name, value in about.items() if value}


@contextlib.contextmanager
def _reading(data: Any, config: Config) -> Iterator[Config]:
    """The config with which training reads the data."""
    if isinstance(data, str | os.PathLike):
        yield config.replace(data_path=os.fspath(data))
    else:
        with memory.provided(data), cache.bypassed():
            yield config.replace(data_set="memory")


def _in_memory(model: Model) -> Model:
    """The model with no tie to its files."""
    return dataclasses.replace(model, weights=dict(model.weights))
