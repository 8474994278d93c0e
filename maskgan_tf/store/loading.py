"""Opening whatever `--model` names: a run folder, a model file or a published model."""

from pathlib import Path

from maskgan_tf import progress
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.models.settings import HUB_PREFIX
from maskgan_tf.store.model import Model
from maskgan_tf.store.model_file import read_model_file
from maskgan_tf.store.run import Run


def open_model(name: str | Path, stage: str | None = None) -> Model:
    """Whatever `--model` names. In a run folder that is the stage trained last, or `stage`."""
    if str(name).startswith(HUB_PREFIX):
        return _from_hub(str(name), stage)
    path = Path(name).expanduser()
    if path.is_file():
        return _from_file(path, stage)
    if not path.exists():
        raise UserError(f"There is no run folder or model file at {path}. Name one that train or export wrote.")
    return _from_run(Run(path), stage)


def paths_of(name: str | None) -> list[Path]:
    """The files and folders that `open_model` may read, for a command to keep its output off."""
    if name is None:
        return []
    run = Run(name.removeprefix(HUB_PREFIX))
    return run.own_paths() if run.exists() else [run.path]


def _from_run(run: Run, stage: str | None) -> Model:
    snapshot = run.model(stage)
    metadata = snapshot.metadata
    return Model(
        run.path.resolve().name,
        snapshot.config,
        run.vocabulary(),
        snapshot.arrays,
        metadata["stage"],
        bool(metadata.get("blind")),
        run.card(metadata),
        run.fingerprints(),
    )


def _from_hub(name: str, stage: str | None) -> Model:
    progress.import_tensorflow()
    from maskgan_tf.models import hub
    from maskgan_tf.models.causal_lm import checkpoints as causal_checkpoints
    from maskgan_tf.models.masked_lm import checkpoints

    if stage is not None:
        raise UserError(f"{name} is a published model, which has no stages. Leave out --stage.")
    source = name.removeprefix(HUB_PREFIX)
    repository = hub.Repository(source)
    is_causal = str(repository.config().get("model_type")) in causal_checkpoints.DESIGNS
    settings, vocabulary, weights = (causal_checkpoints if is_causal else checkpoints).load(repository)
    card = {} if Path(source).expanduser().exists() else {"pretrained": source}  # A hub's name, never a path.
    config = Config(model=settings).replace(sequence_length=checkpoints.WINDOW)
    return Model(name, config, vocabulary, weights, "pretrained", card=card)


def _from_file(path: Path, stage: str | None) -> Model:
    model = read_model_file(path)
    if stage not in (None, model.stage):
        raise UserError(f"{path} holds only a model of the {model.stage} stage. Leave out --stage.")
    return model
