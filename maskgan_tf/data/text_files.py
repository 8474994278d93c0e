"""A user's file, unpacked if need be, and its lines, with errors that name the line."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import webencodings

from maskgan_tf.errors import UserError

MAX_RECORD_CHARS = 1_000_000
BOM = "\ufeff"
COMPRESSIONS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NAME_THE_ENCODING = "Name its encoding, such as --encoding=cp1252, latin-1 or utf-16."
_HEAD_CHARS = 4 * MAX_RECORD_CHARS

Item = TypeVar("Item")

# Decoding works in blocks, so a strict error cannot tell the line. Mark the spot instead.
_UNDECODABLE = "\udc80"
codecs.register_error("maskgan.mark", lambda error: (_UNDECODABLE, error.end))


def name_of(path: str | Path | None) -> str:
    return "standard input" if path is None else str(path)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSIONS


def inner_suffix(path: Path) -> str:
    """The suffix in lower case: `.csv` for both `a.CSV` and `a.csv.gz`."""
    return (Path(path.stem) if is_compressed(path) else path).suffix.lower()


@contextlib.contextmanager
def opened(path: str | Path | None) -> Iterator[BinaryIO]:
    """The unpacked bytes of a file, or of standard input for None."""
    try:
        if path is None:
            yield sys.stdin.buffer
        else:
            with COMPRESSIONS.get(Path(path).suffix.lower(), open)(path, "rb") as file:
                yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"Cannot read {name_of(path)}: {getattr(error, 'strerror', None) or error}.") from None


@contextlib.contextmanager
def opened_for_library(path: Path | None, kind: str) -> Iterator[BinaryIO]:
    """As `opened`, but seekable, and whatever a library raises about the content becomes a `UserError`."""
    with opened(path) as source, contextlib.ExitStack() as stack:
        file = source
        if path is None or is_compressed(path) or not source.seekable():
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, file)
            file.seek(0)
        try:
            yield file
        except UserError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:150]
            raise UserError(
                f"{name_of(path)} is not a readable {kind} ({cause}). "
                "If it is of another kind, name that with --format."
            ) from None


def head_of(items: Iterator[Item], count: int, size: Callable[[Any], int] = len) -> list[Item]:
    """Takes the first `count` items, or fewer if they are large. `size` gives an item's characters."""
    head = []
    total = 0
    for item in items:
        head.append(item)
        total += size(item)
        if len(head) == count or total > _HEAD_CHARS:
            break
    return head


def read_lines(path: str | Path | None, encoding: str = "utf-8", cure: str = _NAME_THE_ENCODING) -> Iterator[str]:
    """Yields the lines of a file, or of standard input for None, without BOM or line ends."""
    return (line.rstrip("\r\n").removeprefix(BOM) for line in written_lines(path, encoding, cure))


def written_lines(
    path: str | Path | None, encoding: str, cure: str = _NAME_THE_ENCODING, limit: int = MAX_RECORD_CHARS
) -> Iterator[str]:
    """Yields the lines as they are written, with any BOM and with their ends. A BOM overrides `encoding`."""
    name = name_of(path)
    with opened(path) as raw:
        try:
            encoding = _encoding_of(raw, encoding)
            file = io.TextIOWrapper(raw, encoding, errors="maskgan.mark", newline="")
        except (LookupError, AssertionError):  # The second is from a codec that is not for text, such as hex.
            raise UserError(f"--encoding={encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
        number = 1
        try:
            while line := file.readline(limit + len(BOM + "\r\n")):
                if _UNDECODABLE in line:
                    raise UnicodeError
                if "\0" in line:
                    raise UserError(f"{name}, line {number}: a NUL byte, as in binary or UTF-16 files. {cure}")
                if len(line) > limit and len(line.rstrip("\r\n").removeprefix(BOM)) > limit:
                    raise UserError(
                        f"{name}, line {number}: longer than the limit of {limit:,} characters. Break it into lines."
                    )
                yield line
                number += 1
        except UnicodeError:
            raise UserError(f"{name}, line {number}: this is not {encoding} text. {cure}") from None
        finally:
            if not file.closed:
                file.detach()  # Otherwise it would close standard input.


def encoding_of(path: Path, encoding: str) -> str:
    """The encoding in which `written_lines` reads a file."""
    with opened(path) as raw:
        return _encoding_of(raw, encoding)


def _encoding_of(raw: Any, encoding: str) -> str:
    """The encoding that a byte-order mark names, or else `encoding`."""
    codec = codecs.lookup(encoding)
    if codec.name.startswith("utf-32") or not hasattr(raw, "peek"):  # UTF-32's mark starts like UTF-16's.
        return encoding
    return webencodings.decode(raw.peek(3)[:3], webencodings.Encoding(encoding, codec), "ignore")[1].name
