"""Writing files without loss: a crash leaves the previous version, and no output replaces what is not ours."""

import contextlib
import fcntl
import os
import re
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from maskgan_tf.errors import UserError

_SECONDS_TO_LOCK = 60  # An empty scratch file that is younger may belong to a writer that has not locked it yet.


@contextlib.contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """Opens a scratch file that becomes `path` only once it is wholly on disk. A private one is its owner's alone."""
    if path.exists() and not path.is_file():  # A device or a pipe is written to, never replaced.
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_scratch_files(target.parent)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        scratch.touch(0o600 if private else 0o666)
        with scratch.open("wb") as file:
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


def check_not_input(output: Path, inputs: Iterable[str | Path | None], flag: str) -> None:
    """Refuses an output that would replace an input, something in an input folder, or a folder around an input."""
    if not output.exists():
        return
    for given in filter(None, inputs):
        source = Path(given).expanduser()
        if source.exists() and (_holds(source, output) or _holds(output, source)):
            raise UserError(f"{flag}={output} would write over {source}, which this command reads. Choose another.")


def check_replaceable(output: Path, is_ours: Callable[[Path], bool], flag: str) -> None:
    """Refuses an output that holds something, unless `is_ours(output)` knows it as this command's earlier result."""
    is_filled_folder = output.is_dir() and any(output.iterdir())
    is_filled_file = output.is_file() and output.stat().st_size > 0
    if (is_filled_folder or is_filled_file) and not is_ours(output):
        raise UserError(f"{output} exists, and this command did not make it. Move it away, or choose another {flag}.")


def check_not_printed_to(source: str | Path | int) -> None:
    """Refuses an input, by path or descriptor, that is standard output too: the command would read its own results."""
    try:
        read = os.stat(source)  # noqa: PTH116
        written = os.fstat(sys.stdout.fileno())
    except (OSError, ValueError):  # A missing input is its reader's to report, and output may be no file.
        return
    if stat.S_ISREG(read.st_mode) and os.path.samestat(read, written):
        name = "The input" if isinstance(source, int) else source
        raise UserError(f"{name} is also where the output goes. Send the output to another file.")


def _holds(outer: Path, inner: Path) -> bool:
    """Whether `inner` is `outer` or lies in it, under whatever names links give them."""
    inner = inner.resolve()
    return any(place.exists() and outer.samefile(place) for place in (inner, *inner.parents))
