"""Writing files without loss: a crash leaves the previous version, and no output replaces what is not ours."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from maskgan_tf.errors import UserError

_SECONDS_TO_LOCK = 60  # An empty scratch file that is younger may belong to a writer that has not locked it yet.


@contextlib.contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """Opens a scratch file that becomes `path` only once it is wholly on disk.

    A private one is its owner's alone. Any other keeps the permissions of the file that it replaces.
    """
    if path.exists() and not path.is_file():  # A device or a pipe is written to, never replaced.
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_scratch_files(target.parent)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        is_new = not target.exists()
        scratch.touch(0o666 if is_new and not private else 0o600)
        with scratch.open("wb") as file:
            if not (is_new or private):
                with contextlib.suppress(OSError):  # Some disks, such as FAT, have no permissions.
                    shutil.copymode(target, scratch)
            with contextlib.suppress(OSError):  # Some network disks have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(file.fileno())
            scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """Removes what `replacing` left behind when it was killed. A writer that is still alive holds a lock."""
    for path in folder.glob(".*.partial"):
        if re.fullmatch(r"\.[0-9a-f]+\.partial", path.name) and path.is_file():
            with contextlib.suppress(OSError), path.open("r+b") as file:
                status = path.stat()
                if status.st_size or time.time() - status.st_mtime > _SECONDS_TO_LOCK:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()


def write_text(path: Path, text: str, private: bool = False) -> None:
    with replacing(path, private) as file:
        file.write(text.encode("utf-8"))


def private_folder(path: Path) -> Path:
    """Makes a folder that only its owner can enter, or closes one that exists."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    with contextlib.suppress(PermissionError):  # Some disks, such as FAT, have no permissions.
        path.chmod(0o700)
    return path


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder for a user's text. It is its owner's alone, and is deleted even if this process is killed."""
    with tempfile.TemporaryDirectory(prefix="maskgan-") as folder:
        # The shell waits for the end of its input, which comes when this process ends, however it does.
        command = ["sh", "-c", 'read -r line; rm -rf -- "$0"', folder]
        cleaner = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        try:
            yield Path(folder)
        finally:
            cleaner.kill()
            cleaner.communicate()


class Output(NamedTuple):
    """Something that a command is about to write.

    Attributes:
        place: a path, or the descriptor of a stream.
        flag: the flag that names it.
        may_replace: whether what is there now may go, as the command's own earlier result may. By default nothing may.
        refusal: what to say, after the path, of something that may not.
    """

    place: Path | int
    flag: str
    may_replace: Callable[[Path], bool] = lambda _: False
    refusal: str = "exists, and this command did not make it"


PRINTED = Output(1, "file")  # Standard output, which a shell may have sent to a file.


def check_outputs(outputs: Iterable[Output], inputs: Iterable[str | Path | int | None] = ()) -> None:
    """Refuses outputs that would replace an input, each other, or a file of the user's. Call it before any work.

    Files are compared by their identity, whatever links and spellings name them. An input is a path or a descriptor,
    and a folder stands for all that is in it.
    """
    read = {_identity(file): file for given in inputs if given is not None for file in _files_of(given)}
    written: dict[Hashable, Output] = {}
    for output in outputs:
        identity = _identity(output.place)
        if identity is None:
            continue
        name = output.place if isinstance(output.place, Path) else "The output"
        if identity in read:
            source = read[identity] if isinstance(read[identity], Path) else "standard input"
            raise UserError(
                f"{name} would write over {source}, which this command reads. Choose another {output.flag}."
            )
        if identity in written:
            raise UserError(f"{name} would get two different results, and lose one. Choose another {output.flag}.")
        written[identity] = output
        if isinstance(output.place, Path):
            _check_replaceable(output, output.place)


def _check_replaceable(output: Output, path: Path) -> None:
    target = path.resolve()
    is_filled = any(target.iterdir()) if target.is_dir() else target.is_file() and target.stat().st_size > 0
    if is_filled and not output.may_replace(target):
        raise UserError(f"{path} {output.refusal}. Move it away, or choose another {output.flag}.")
    nearest = next(place for place in (target, *target.parents) if place.exists())
    if nearest != target and not nearest.is_dir():
        raise UserError(f"{path} cannot be written, as {nearest} is a file. Choose another {output.flag}.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"{path} cannot be written, as {nearest} is read-only. Choose another {output.flag}.")


def _files_of(given: str | Path | int) -> list[Path | int]:
    if isinstance(given, int):
        return [given]
    path = Path(given).expanduser()
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _identity(place: Path | int) -> Hashable | None:
    """Equal for all the names of a file or a folder, even of one yet to be made. None for a terminal or a pipe."""
    if isinstance(place, Path) and not place.exists():
        target = Path(os.path.realpath(place))  # As `replacing` reads "missing/../file".
        return _identity(target) if target.exists() else (_identity(target.parent), target.name)
    try:
        status = os.stat(place)  # noqa: PTH116
    except OSError:  # A stream may be closed.
        return None
    return (status.st_dev, status.st_ino) if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR) else None


def is_within(path: Path, folder: Path) -> bool:
    """Whether a path, which need not exist, is the folder or lies in it, under whatever names links give them."""
    target = path.resolve()
    return _identity(folder) in map(_identity, (target, *target.parents))


def record_digest(path: Path) -> None:
    """Keeps a digest beside a result that people may edit, for `is_unedited`."""
    if path.is_file():
        write_text(_digest_path(path), _digest(path))


def is_unedited(path: Path) -> bool:
    return path.is_file() and _digest_path(path).is_file() and _digest_path(path).read_bytes() == _digest(path).encode()


def _digest_path(path: Path) -> Path:
    return path.resolve().with_name(f".{path.resolve().name}.sha256")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
