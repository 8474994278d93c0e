"""A model or a checkpoint on disk: a NumPy archive of named arrays, and a JSON member called `about`.

Weights that never train are the same in all snapshots of a run. They are stored once, in a pool of files that are named
by their content, and `about` refers to them.
"""

import contextlib
import hashlib
import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from maskgan_tf import files
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.store import migrations

Arrays = Mapping[str, np.ndarray]
Metadata = dict[str, Any]  # JSON, such as `stage` and `step`.

_SMALLEST_POOLED = 1 << 16  # In bytes. A smaller array is not worth a file.
_STORED_NAMES = {"causal_only": "blind", "eval_config": "yardstick"}  # Of the fields of `StageState`.
_SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


class DamageError(UserError):
    """A stored file cannot be read."""


@dataclass(frozen=True, kw_only=True)
class StageState:
    """What a model or a checkpoint records of its stage. A field that an earlier format lacks has its default.

    Attributes:
        origin: the `stage` and `digest` of the run's model that the stage started from.
        causal_only: the generator is a plain language model.
        selection: the metrics that new weights are compared with, and how many checks in a row have failed.
        plan: the `minutes` and the `steps` that the command had.
        clock: the seconds that the command had used.
        rule: digests that identify the user's reward function.
    """

    stage: str
    step: int = 0
    origin: dict[str, str] | None = None
    causal_only: bool = False
    selection: dict[str, float] = field(default_factory=dict)
    plan: dict[str, Any] = field(default_factory=dict)
    clock: float = 0.0
    rule: dict[str, str | None] | None = None

    # Of a model.
    digest: str | None = None
    eval_config: dict[str, Any] | None = field(default_factory=dict)  # How it was measured; None if it was not.
    precedes_checkpoints: bool = False

    # Of a checkpoint.
    ended: str | None = None  # By its "steps", by "time" or by "validation".
    progress: float | None = None
    curriculum: dict[str, Any] | None = None
    moments_from: int = 0  # The step at which the optimizers' moments were zero.
    average_reward: float | None = None

    @classmethod
    def from_json(cls, stored: Metadata) -> "StageState":
        keys = {each.name: _STORED_NAMES.get(each.name, each.name) for each in fields(cls)}
        return cls(**{name: stored[key] for name, key in keys.items() if key in stored})

    def to_json(self) -> Metadata:
        return {_STORED_NAMES.get(name, name): value for name, value in asdict(self).items()}


@dataclass(frozen=True)
class Header:
    """What a snapshot says of itself, which is quick to read however large it is."""

    names: Collection[str]
    config: Config
    metadata: Metadata
    pooled: Collection[str] = ()  # The keys of the pool's files that it refers to.

    @property
    def state(self) -> StageState:
        return StageState.from_json(self.metadata)

    @property
    def has_discriminator(self) -> bool:
        return has_discriminator(self.names)


@dataclass(frozen=True)
class Snapshot:
    """Named arrays, the settings that they were trained with, and facts. `frozen` names arrays that never change."""

    arrays: Arrays
    config: Config
    metadata: Metadata
    frozen: Collection[str] = ()

    @property
    def state(self) -> StageState:
        return StageState.from_json(self.metadata)

    @property
    def has_discriminator(self) -> bool:
        return has_discriminator(self.arrays)


def has_discriminator(names: Iterable[str]) -> bool:
    return any(name.startswith("discriminator.") for name in names)


def digest(arrays: Arrays) -> str:
    """Identifies a model, so that a later stage notices when it has been trained further."""
    each = [hashlib.sha256(np.ascontiguousarray(arrays[name]).data).digest() for name in sorted(arrays)]
    return hashlib.sha256(b"".join(each)).hexdigest()[:16]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Turns whatever a damaged file raises into one plain error."""
    try:
        yield path
    except UserError:
        raise
    except PermissionError:
        raise UserError(f"You have no permission to read {path}. Ask its owner.") from None
    except _SIGNS_OF_DAMAGE as error:
        raise DamageError(f"{path} is damaged or missing ({type(error).__name__}). Restore it from a copy.") from None


def write(path: Path, snapshot: Snapshot, pool: Path) -> None:
    arrays = dict(snapshot.arrays)
    pooled = {}
    for name in sorted(snapshot.frozen):
        if name in arrays and arrays[name].nbytes >= _SMALLEST_POOLED:
            pooled[name] = add_to_pool(arrays.pop(name), pool)
    about = {
        "format_version": migrations.FORMAT,
        "config": snapshot.config.values(),
        "facts": snapshot.metadata,
        "frozen": pooled,
    }
    with files.replacing(path) as file:
        np.savez(file, allow_pickle=False, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)


def read_header(path: Path) -> Header:
    with reading(path), np.load(path, allow_pickle=False) as archive:
        return _SnapshotContents(archive, path).header


def read(path: Path, pool: Path) -> Snapshot:
    with reading(path), np.load(path, allow_pickle=False) as archive:
        contents = _SnapshotContents(archive, path)
        arrays = {name: archive[member] for name, member in contents.members.items()}
    for name, key in contents.pooled.items():
        with reading(pool / f"{key}.npz") as pooled, np.load(pooled, allow_pickle=False) as archive:
            arrays[name] = archive["array"]
    return Snapshot(arrays, contents.header.config, contents.header.metadata, contents.pooled.keys())


def is_intact(path: Path, member: str = "about") -> bool:
    """Checks an archive against its checksums, without holding it in memory."""
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            return f"{member}.npy" in archive.namelist() and archive.testzip() is None
    except DamageError:
        return False


class _SnapshotContents:
    """Where each array of an open archive is, by today's name."""

    def __init__(self, archive: Arrays, path: Path) -> None:
        about = json.loads(archive["about"].tobytes())
        version = about.get("format_version", 1)
        config = migrations.config(about["config"], version, path)
        self.members = {migrations.array_name(name, version): name for name in archive if name != "about"}
        pooled = about.get("frozen", {})
        self.pooled = {migrations.array_name(name, version): Path(key).name for name, key in pooled.items()}
        self.header = Header([*self.members, *self.pooled], config, about["facts"], self.pooled.values())


def pool_key(array: np.ndarray) -> str:
    return "-".join([digest({"array": array}), *map(str, array.shape)])


def add_to_pool(array: np.ndarray, pool: Path, replace: bool = False) -> str:
    key = pool_key(array)
    path = pool / f"{key}.npz"
    if replace or not path.exists():
        with files.replacing(path) as file:
            np.savez(file, allow_pickle=False, array=array)
    return key
