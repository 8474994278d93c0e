"""The run folder. `docs/run-folder.md` specifies it.

It holds JSON and NumPy archives of numbers only, so opening one runs no code. Every file is replaced
whole, and an archive's checksums reveal damage.
"""

import contextlib
import itertools
import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from maskgan_tf import files
from maskgan_tf.config import STAGES, Config
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.errors import UserError
from maskgan_tf.store import migrations, snapshots
from maskgan_tf.store.snapshots import DamageError, Header, Metadata, Snapshot, reading
from maskgan_tf.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

IMPORTED = "imported"  # Weights from elsewhere, which come before every stage.
HELD_OUT = ("valid", "test")

_FOLDERS = ("models", "checkpoints", "frozen", "superseded", "tensorboard")
_FINGERPRINTS = "data/fingerprints.npz"
_FILES = ("vocabulary.json", "card.json", "metrics.jsonl", "data/valid.npz", "data/test.npz", _FINGERPRINTS)

_SPLIT_ARRAYS = ("ids", "starts", "ends", "openers")  # The stored names of the fields of `Split`.


class Run:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self._pool = self.path / "frozen"

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def own_paths(self) -> list[Path]:
        """The files and folders that are the run's. A user may keep others beside them."""
        return [self.path / name for name in ("run.json", *_FILES, *_FOLDERS)]

    def manifest(self) -> dict[str, Any]:
        """`run.json`, in today's format."""
        if not self.exists():
            raise UserError(
                f"{self.path} is not a run folder: it has no run.json. Name one that train or import_checkpoint wrote."
            )
        with reading(self.path / "run.json") as path:
            manifest = json.loads(path.read_text("utf-8-sig"))
            if "format_version" not in manifest:
                raise UserError(f"{path} was not written by maskgan_tf, so {self.path} is not a run folder.")
            version = int(manifest["format_version"])
            migrations.check_format(version, self.path)
            manifest["config"] = migrations.settings(manifest["config"], version)
        return manifest | {"format_version": migrations.FORMAT}

    def update(self, **entries: Any) -> None:
        manifest = self.manifest() if self.exists() else {"format_version": migrations.FORMAT}
        files.write_text(self.path / "run.json", json.dumps(manifest | entries, indent=2) + "\n")

    def config(self) -> Config:
        """The settings of the latest command that trained."""
        return migrations.config(self.manifest()["config"], migrations.FORMAT, self.path / "run.json")

    def vocabulary(self) -> Vocabulary:
        self.manifest()
        with reading(self.path / "vocabulary.json") as path:
            return Vocabulary.from_json(path.read_text("utf-8-sig"))

    def create(self, config: Config, corpus: Corpus, borrowed_vocabulary: bool) -> None:
        """Stores the settings, the vocabulary and the held-out text. The manifest goes first, to claim the folder."""
        fingerprint = corpus.fingerprint() if "train" in corpus.splits else None
        self.update(config=config.values(), corpus=None, borrowed_vocabulary=borrowed_vocabulary)
        files.write_text(self.path / "vocabulary.json", corpus.vocabulary.to_json())
        for name in HELD_OUT:
            if name in corpus.splits:
                self.save_split(name, corpus.splits[name])
            else:
                self._split_path(name).unlink(missing_ok=True)
        self.update(corpus=fingerprint)

    def borrows_vocabulary(self) -> bool:
        """Whether the vocabulary came with earlier weights, and not from this run's corpus."""
        return self.exists() and self.manifest()["borrowed_vocabulary"]

    def keeps_stored_cut(self) -> bool:
        """Format 1 cut off its validation text in another way, so there the stored split stands in for the cut."""
        return self.manifest().get("stored_cut", True)

    def has_trained(self) -> bool:
        return self.exists() and any(self.has_begun(stage) for stage in (IMPORTED, *STAGES))

    def has_begun(self, stage: str) -> bool:
        return self._model_path(stage).exists() or bool(self._checkpoint_paths(stage))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Claims the folder and keeps other trainers out. The system frees the lock if this one is killed."""
        self._check_ours()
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
            if self.exists():
                for folder in (".", "data", *_FOLDERS):
                    files.remove_scratch_files(self.path / folder)
            yield
        finally:
            lock.release()
            if is_new and not self.exists():
                with contextlib.suppress(OSError):
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()

    def _check_ours(self) -> None:
        if self.exists():
            self.manifest()
            return
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Name a folder as --base_directory.")
        files.check_outputs(files.Output(path, "--base_directory") for path in self.own_paths())

    # Held-out text.

    def has_split(self, name: str) -> bool:
        return self._split_path(name).exists()

    def split(self, name: str) -> Split:
        if not self.has_split(name):
            raise UserError(f"{self.path} has no {name} split. Give the text to score as --data_path=FILE.")
        with reading(self._split_path(name)) as path, np.load(path, allow_pickle=False) as arrays:
            return Split(*(arrays[name] for name in _SPLIT_ARRAYS))

    def save_split(self, name: str, split: Split) -> None:
        with files.replacing(self._split_path(name), private=True) as file:
            np.savez(
                file, allow_pickle=False, **dict(zip(_SPLIT_ARRAYS, split.compact().arrays().values(), strict=True))
            )

    def fingerprints(self) -> dict[str, bytes]:
        """Those of the records of each split, if the run has them."""
        if not (self.path / _FINGERPRINTS).exists():
            return {}
        with reading(self.path / _FINGERPRINTS) as path, np.load(path, allow_pickle=False) as arrays:
            return {name: bytes(array) for name, array in arrays.items()}

    def save_fingerprints(self, fingerprints: dict[str, bytes]) -> None:
        arrays = {name: np.frombuffer(its, np.uint8) for name, its in fingerprints.items()}
        with files.replacing(self.path / _FINGERPRINTS, private=True) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def make_private(self) -> None:
        """Closes to other users whatever holds text. Format 1 left it open."""
        files.private_folder(self.path / "tensorboard")
        for name in HELD_OUT:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                self._split_path(name).chmod(0o600)

    # Models.

    def stages(self) -> list[str]:
        """The stages that have a model, in training order."""
        return [stage for stage in (IMPORTED, *STAGES) if self._model_path(stage).exists()]

    def model(self, stage: str | None = None) -> Snapshot:
        """A stage's chosen weights; by default those of the stage trained last."""
        return snapshots.read(self._model_path(self._chosen(stage)), self._pool)

    def model_header(self, stage: str | None = None) -> Header:
        return snapshots.read_header(self._model_path(self._chosen(stage)))

    def has_intact_model(self, stage: str) -> bool:
        return snapshots.is_intact(self._model_path(stage))

    def save_model(self, snapshot: Snapshot) -> None:
        snapshots.write(self._model_path(snapshot.metadata["stage"]), snapshot, self._pool)
        self.update(last_stage=snapshot.metadata["stage"])

    def _chosen(self, stage: str | None) -> str:
        asked = stage or self.manifest().get("last_stage")
        stages = self.stages()
        if asked in stages:
            return asked
        if asked and self._checkpoint_paths(asked):
            missing = f"{self._model_path(asked)} is missing. Repeat the train command to make it from its checkpoint."
            if stage or not stages:
                raise UserError(missing)
            log.warning("%s Until then the %s model is used.", missing, stages[-1])
        if not stages:
            self.manifest()
            raise UserError(f"{self.path} holds no trained model yet. Repeat its train command to go on.")
        if stage:
            raise UserError(f"{self.path} has no {stage} model. Choose --stage from: {', '.join(stages)}.")
        return stages[-1]

    def keep_copy(self, stage: str) -> Path:
        """Copies a stage's model to `superseded/`, beside any earlier copies."""
        names = itertools.chain([stage], (f"{stage}-{number}" for number in itertools.count(2)))
        paths = (self.path / "superseded" / f"{name}.npz" for name in names)
        target = next(path for path in paths if not path.exists())
        with self._model_path(stage).open("rb") as source, files.replacing(target) as file:
            shutil.copyfileobj(source, file)
        return target

    def set_aside(self, stage: str) -> Path | None:
        """Moves a stage's model, if it has one, to `superseded/`."""
        if not self._model_path(stage).exists():
            return None
        copy = self.keep_copy(stage)
        self._model_path(stage).unlink()
        return copy

    def lost_frozen_weights(self) -> set[str]:
        """The keys of the files of `frozen/` that a model or a checkpoint needs, and that are missing or damaged."""
        needed: set[str] = set()
        for stage in (IMPORTED, *STAGES):
            for path in (self._model_path(stage), *self._checkpoint_paths(stage)):
                with contextlib.suppress(DamageError):
                    needed.update(snapshots.read_header(path).pooled)
        return {key for key in needed if not snapshots.is_intact(self._pool / f"{key}.npz", "array")}

    def restore_frozen_weights(self, arrays: Iterable[np.ndarray]) -> None:
        """Stores those of the arrays that were lost, which are known by their content."""
        lost = self.lost_frozen_weights()
        for array in arrays:
            if snapshots.pool_key(array) in lost:
                snapshots.add_to_pool(array, self._pool, replace=True)

    # Checkpoints.

    def checkpoint(self, stage: str) -> Snapshot | None:
        """The newest readable checkpoint of a stage, if there is one."""
        for path in reversed(self._checkpoint_paths(stage)):
            try:
                return snapshots.read(path, self._pool)
            except DamageError:
                log.warning("The checkpoint %s is damaged, so training goes back to what was saved before.", path)
        return None

    def checkpoint_header(self, stage: str) -> Header | None:
        for path in reversed(self._checkpoint_paths(stage)):
            with contextlib.suppress(DamageError):
                return snapshots.read_header(path)
        return None

    def save_checkpoint(self, snapshot: Snapshot, keep: int = 2) -> None:
        """Saves the stage's newest checkpoint, which leaves `keep` of them."""
        stage = snapshot.metadata["stage"]
        newest = self.path / "checkpoints" / f"{stage}-{snapshot.metadata['step']:09d}.npz"
        snapshots.write(newest, snapshot, self._pool)
        for path in self._checkpoint_paths(stage):
            if path > newest:  # Damaged, or training would have gone on from it.
                path.unlink()
        self.drop_checkpoints(stage, keep)

    def drop_checkpoints(self, stage: str, keep: int) -> None:
        for path in self._checkpoint_paths(stage)[::-1][keep:]:
            path.unlink()

    # The card and the log.

    def card(self, model: Metadata) -> dict[str, Any]:
        """Plain facts about the data and, if the model with these facts has been measured, about its quality."""
        stored = self._stored_card()
        quality = stored.pop("quality_by_model", {}).get(model.get("digest"))
        return stored | ({"quality": quality} if quality else {})

    def update_card(self, **entries: Any) -> None:
        text = json.dumps(self._stored_card() | entries, indent=2, ensure_ascii=False)
        files.write_text(self.path / "card.json", text + "\n")

    def save_quality(self, model: Metadata, metrics: dict[str, Any]) -> None:
        """Ties metrics to the weights that gave them, so that further training cannot leave stale ones."""
        earlier = self._stored_card().get("quality_by_model", {})
        self.update_card(quality_by_model=earlier | {model["digest"]: metrics})

    def _stored_card(self) -> dict[str, Any]:
        if not (self.path / "card.json").exists():
            return {}
        with reading(self.path / "card.json") as path:
            return dict(json.loads(path.read_text("utf-8-sig")))

    def metrics(self) -> list[dict[str, Any]]:
        """The entries of `metrics.jsonl`, without any line that a crash cut short."""
        path = self.path / "metrics.jsonl"
        entries = []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def _split_path(self, name: str) -> Path:
        return self.path / "data" / f"{name}.npz"

    def _model_path(self, stage: str) -> Path:
        return self.path / "models" / f"{stage}.npz"

    def _checkpoint_paths(self, stage: str) -> list[Path]:
        return sorted(self.path.glob(f"checkpoints/{stage}-{'[0-9]' * 9}.npz"))
