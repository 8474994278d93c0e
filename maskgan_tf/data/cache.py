"""The cache: a folder for each entry, readable by its owner alone, and bounded in size."""

import contextlib
import contextvars
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from maskgan_tf import files
from maskgan_tf.errors import UserError

DEFAULT_MEGABYTES = 2_000
_ENTRY_NAME = re.compile(r"([a-z]+-)?[0-9a-f]{32}")
_MARKER = ".maskgan"
_SCRATCH_NAME = re.compile(r"\.partial-\w{8}")
_ABANDONED_SECONDS = 24 * 3600

_IS_BYPASSED = contextvars.ContextVar("is_bypassed", default=False)

Value = TypeVar("Value")


def cache_directory() -> Path:
    """The cache's folder, which is made for its owner alone if it is absent."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maskgan"
    folder = Path(os.environ.get("MASKGAN_CACHE") or default).expanduser()
    if folder == default:
        return files.private_folder(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # One that the user named may be shared, and stays as it is.
    return folder


@contextlib.contextmanager
def bypassed() -> Iterator[None]:
    """In this block no entry is read or kept. Each is made in a temporary folder, which is deleted once it is open."""
    token = _IS_BYPASSED.set(True)
    try:
        yield
    finally:
        _IS_BYPASSED.reset(token)


def cached(kind: str, key: str, write: Callable[[Path], None], read: Callable[[Path], Value]) -> Value:
    """Reads an entry's folder, which `write` first fills if it is absent or damaged.

    Args:
        kind: a word in lower case that starts the folder's name.
        key: everything that the content depends on.
    """
    if _IS_BYPASSED.get():
        with files.scratch_folder() as scratch:
            write(scratch)
            return read(scratch)
    own_key = f"{os.getuid()} {key}"  # Users who share the folder cannot read each other's entries.
    entry = cache_directory() / f"{kind}-{hashlib.sha256(own_key.encode()).hexdigest()[:32]}"
    if entry.exists():
        try:
            value = read(entry)
        except Exception:  # However an entry is damaged, the cure is to make it again.
            shutil.rmtree(entry, ignore_errors=True)
        else:
            with contextlib.suppress(OSError):
                os.utime(entry)  # Marks it as recently used.
            return value
    _create(entry, write)
    value = read(entry)
    trim()
    return value


def trim() -> None:
    """Deletes the entries used longest ago, down to the bound. Whatever else is in the folder stays."""
    room = _bound()
    entries = []
    for folder in cache_directory().iterdir():
        with contextlib.suppress(OSError):  # Another process may be trimming too.
            last_used = folder.stat().st_mtime
            if _is_entry(folder):
                files.private_folder(folder)  # Version 1 left its entries open to everyone.
                entries.append((last_used, _size(folder), folder))
            elif _SCRATCH_NAME.fullmatch(folder.name) and time.time() - last_used > _ABANDONED_SECONDS:
                shutil.rmtree(folder)
    for _, size, folder in sorted(entries, reverse=True):
        if size <= room:
            room -= size
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _create(entry: Path, write: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-") as scratch:
        fresh = Path(scratch, "entry")
        fresh.mkdir(mode=0o700)
        (fresh / _MARKER).touch()
        write(fresh)
        for path in fresh.rglob("*"):
            with contextlib.suppress(PermissionError):  # Some disks, such as FAT, have no permissions.
                path.chmod(0o700 if path.is_dir() else 0o600)
        try:
            fresh.rename(entry)
        except OSError:
            if not entry.exists():  # Otherwise another process made the same entry first.
                raise


def _is_entry(folder: Path) -> bool:
    if folder.is_symlink() or not _ENTRY_NAME.fullmatch(folder.name):
        return False
    is_converted_checkpoint = folder.name.startswith("imported-") and (folder / "run.json").is_file()
    return is_converted_checkpoint or (folder / _MARKER).is_file() or (folder / "splits.npz").is_file()


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _bound() -> float:
    """In bytes."""
    megabytes = os.environ.get("MASKGAN_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", megabytes):
        raise UserError(f"MASKGAN_CACHE_MB={megabytes} is not a number of megabytes, such as {DEFAULT_MEGABYTES}.")
    return float(megabytes) * 1e6
