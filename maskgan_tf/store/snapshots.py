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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from maskgan_tf import files
from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.store import migrations

Arrays = Mapping[str, np.ndarray]
Facts = dict[str, Any]  # JSON, such as `stage` and `step`.

_SMALLEST_POOLED = 1 << 16  # In bytes. A smaller array is not worth a file.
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


@dataclass(frozen=True)
class Header:
    """What a snapshot says of itself, which is quick to read however large it is."""

    names: Collection[str]
    config: Config
    facts: Facts

    @property
    def has_discriminator(self) -> bool:
        return has_discriminator(self.names)


@dataclass(frozen=True)
class Snapshot:
    """Named arrays, the settings that they were trained with, and facts. `frozen` names arrays that never change."""

    arrays: Arrays
    config: Config
    facts: Facts
    frozen: Collection[str] = ()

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
            pooled[name] = _add_to_pool(arrays.pop(name), pool)
    about = {
        "format_version": migrations.FORMAT,
        "config": snapshot.config.values(),
        "facts": snapshot.facts,
        "frozen": pooled,
    }
    with files.replacing(path) as file:
        np.savez(file, allow_pickle=False, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)


def read_header(path: Path) -> Header:
    with reading(path), np.load(path, allow_pickle=False) as archive:
        return _Contents(archive, path).header


def read(path: Path, pool: Path) -> Snapshot:
    with reading(path), np.load(path, allow_pickle=False) as archive:
        contents = _Contents(archive, path)
        arrays = {name: archive[member] for name, member in contents.members.items()}
    for name, key in contents.pooled.items():
        with reading(pool / f"{key}.npz") as pooled, np.load(pooled, allow_pickle=False) as archive:
            arrays[name] = archive["array"]
    return Snapshot(arrays, contents.header.config, contents.header.facts, contents.pooled.keys())


def is_intact(path: Path) -> bool:
    """Checks an archive against its checksums, without holding it in memory."""
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            return "about.npy" in archive.namelist() and archive.testzip() is None
    except DamageError:
        return False


class _Contents:
    """Where each array of an open archive is, by today's name."""

    def __init__(self, archive: Arrays, path: Path) -> None:
        about = json.loads(archive["about"].tobytes())
        version = about.get("format_version", 1)
        config = migrations.config(about["config"], version, path)
        self.members = {migrations.array_name(name, version): name for name in archive if name != "about"}
        pooled = about.get("frozen", {})
        self.pooled = {migrations.array_name(name, version): Path(key).name for name, key in pooled.items()}
        self.header = Header([*self.members, *self.pooled], config, about["facts"])


def _add_to_pool(array: np.ndarray, pool: Path) -> str:
    key = "-".join([digest({"array": array}), *map(str, array.shape)])
    path = pool / f"{key}.npz"
    if not path.exists():
        with files.replacing(path) as file:
            np.savez(file, allow_pickle=False, array=array)
    return key
