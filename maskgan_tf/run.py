"""The run folder. `docs/run-folder.md` specifies it.

It holds JSON and NumPy archives of numbers only, so opening one runs no code. Every file is replaced
whole, and an archive's checksums reveal damage.
"""

import contextlib
import json
import logging
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from maskgan_tf import files
from maskgan_tf.config import STAGES, Config
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
IMPORTED = "imported"  # Weights from elsewhere, which come before every stage.
_KEPT_CHECKPOINTS = 2


@dataclass(frozen=True)
class Snapshot:
    """Named arrays, the settings that they were trained with, and facts such as `stage` and `step`."""

    arrays: Mapping[str, np.ndarray]
    config: Config
    facts: dict[str, Any]

    @property
    def has_discriminator(self) -> bool:
        return any(name.startswith("discriminator.") for name in self.arrays)


class Run:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def manifest(self) -> dict[str, Any]:
        if not self.exists():
            raise UserError(
                f"{self.path} is not a run folder: it has no run.json. Name one that train or import_checkpoint wrote."
            )
        with _reading(self.path / "run.json") as path:
            manifest = json.loads(path.read_text("utf-8-sig"))
            version = int(manifest["format_version"])
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, which is newer than this program's "
                f"{FORMAT_VERSION}. Upgrade maskgan_tf to open it."
            )
        return manifest

    def update(self, **entries: Any) -> None:
        manifest = self.manifest() if self.exists() else {"format_version": FORMAT_VERSION}
        files.write_text(self.path / "run.json", json.dumps(manifest | entries, indent=2) + "\n")

    def config(self) -> Config:
        """The settings of the latest training command."""
        manifest = self.manifest()
        with _reading(self.path / "run.json"):
            return Config().replace(**manifest["config"])

    def vocabulary(self) -> Vocabulary:
        self.manifest()
        with _reading(self.path / "vocabulary.json") as path:
            return Vocabulary.from_json(path.read_text("utf-8-sig"))

    def create(self, config: Config, corpus: Corpus, borrowed_vocabulary: bool) -> None:
        """Stores the settings, the vocabulary and the held-out text. The manifest goes last."""
        files.write_text(self.path / "vocabulary.json", corpus.vocabulary.to_json())
        for name in corpus.splits.keys() & {"valid", "test"}:
            with files.replacing(self.path / "data" / f"{name}.npz") as file:
                np.savez(file, **vars(corpus.splits[name].compact()))
        fingerprint = corpus.fingerprint() if "train" in corpus.splits else None
        self.update(config=config.values(), corpus=fingerprint, borrowed_vocabulary=borrowed_vocabulary)

    def borrows_vocabulary(self) -> bool:
        """Whether the vocabulary came with earlier weights, and not from this run's corpus."""
        return self.exists() and self.manifest()["borrowed_vocabulary"]

    def has_trained(self) -> bool:
        return bool(self.stages()) or any(self._checkpoint_paths(stage) for stage in STAGES)

    def split(self, name: str) -> Split:
        path = self.path / "data" / f"{name}.npz"
        if not path.exists():
            raise UserError(f"{self.path} has no {name} split. Give the text to score as --data_path=FILE.")
        with _reading(path), np.load(path, allow_pickle=False) as arrays:
            return Split(**arrays)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainers out. The system frees the lock if this one is killed."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(
                f"Another process is already training in {self.path}. Wait for it, or choose another --base_directory."
            ) from None
        try:
            for leftover in self.path.rglob(".*.partial"):
                leftover.unlink()
            yield
        finally:
            lock.release()
            if is_new and not self.exists():
                shutil.rmtree(self.path, ignore_errors=True)

    def stages(self) -> list[str]:
        """The stages that have a model, in training order."""
        return [stage for stage in (IMPORTED, *STAGES) if self._model_path(stage).exists()]

    def model(self, stage: str | None = None) -> Snapshot:
        """A stage's chosen weights; by default those of the stage trained last."""
        last, stages = self.manifest().get("last_stage"), self.stages()
        if not stages:
            raise UserError(f"{self.path} holds no trained model yet. Repeat its train command to go on.")
        stage = stage or (last if last in stages else stages[-1])
        if stage not in stages:
            raise UserError(f"{self.path} has no {stage} model. Choose --stage from: {', '.join(stages)}.")
        return _read(self._model_path(stage))

    def save_model(self, snapshot: Snapshot) -> None:
        _write(self._model_path(snapshot.facts["stage"]), snapshot)
        self.update(last_stage=snapshot.facts["stage"])

    def checkpoint(self, stage: str, quiet: bool = False) -> Snapshot | None:
        """The newest readable checkpoint of a stage, or None if the stage has not begun."""
        paths = self._checkpoint_paths(stage)
        for path in reversed(paths):
            try:
                return _read(path)
            except UserError:
                if not quiet:
                    log.warning("The checkpoint %s is damaged; falling back to the one before.", path)
        if paths:
            raise UserError(
                f"Every {stage} checkpoint in {paths[0].parent} is damaged. Delete them to start that stage again."
            )
        return None

    def save_checkpoint(self, snapshot: Snapshot) -> None:
        stage, step = snapshot.facts["stage"], snapshot.facts["step"]
        newest = self.path / "checkpoints" / f"{stage}-{step:09d}.npz"
        _write(newest, snapshot)
        paths = self._checkpoint_paths(stage)
        keep = [path for path in paths if path <= newest][-_KEPT_CHECKPOINTS:]
        for path in set(paths) - set(keep):
            path.unlink()

    def set_aside(self, stage: str) -> None:
        """Lets a stage begin again. Its model moves to `superseded/`."""
        if self._model_path(stage).exists():
            (self.path / "superseded").mkdir(exist_ok=True)
            self._model_path(stage).replace(self.path / "superseded" / f"{stage}.npz")
        for path in self._checkpoint_paths(stage):
            path.unlink()

    def metrics(self) -> list[dict[str, Any]]:
        """The entries of `metrics.jsonl`, without any line that a crash cut short."""
        entries, path = [], self.path / "metrics.jsonl"
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def _model_path(self, stage: str) -> Path:
        return self.path / "models" / f"{stage}.npz"

    def _checkpoint_paths(self, stage: str) -> list[Path]:
        return sorted(self.path.glob(f"checkpoints/{stage}-{'[0-9]' * 9}.npz"))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        TypeError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UserError(f"{path} is damaged or missing ({type(error).__name__}). Restore it from a copy.") from None


def _write(path: Path, snapshot: Snapshot) -> None:
    about = json.dumps({"config": snapshot.config.values(), "facts": snapshot.facts})
    with files.replacing(path) as file:
        np.savez(file, allow_pickle=False, about=np.frombuffer(about.encode(), np.uint8), **snapshot.arrays)


def _read(path: Path) -> Snapshot:
    with _reading(path), np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
        about = json.loads(arrays.pop("about").tobytes())
        return Snapshot(arrays, Config().replace(**about["config"]), about["facts"])
