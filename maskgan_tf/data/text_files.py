"""Lines of a user's file, whatever its line ends, with errors that name the line."""

import codecs
import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path

from maskgan_tf.errors import UserError

MAX_RECORD_CHARS = 1_000_000

# Decoding works in blocks, so a strict error cannot tell the line. Mark the spot instead.
_UNDECODABLE = "\udc80"
codecs.register_error("maskgan.mark", lambda error: (_UNDECODABLE, error.end))


def read_lines(
    path: str | Path | None,
    encoding: str = "utf-8",
    cure: str = "Name its encoding, such as --encoding=cp1252, latin-1 or utf-16.",
) -> Iterator[str]:
    """Yields the lines of a file, or of standard input for None, without BOM or line ends."""
    name = "standard input" if path is None else path
    with contextlib.ExitStack() as stack:
        try:
            raw = sys.stdin.buffer if path is None else stack.enter_context(open(path, "rb"))
            file = io.TextIOWrapper(raw, encoding, errors="maskgan.mark")
        except LookupError:
            raise UserError(f"--encoding={encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
        except OSError as error:
            raise UserError(f"Cannot read {name}: {error.strerror}.") from None
        stack.callback(file.detach)
        number = 1
        try:
            while line := file.readline(MAX_RECORD_CHARS + 2):
                line = line.removesuffix("\n").removeprefix("\ufeff")
                if _UNDECODABLE in line:
                    raise UnicodeError
                if "\0" in line:
                    raise UserError(f"{name}, line {number}: a NUL byte, as in binary or UTF-16 files. {cure}")
                if len(line) > MAX_RECORD_CHARS:
                    raise UserError(
                        f"{name}, line {number}: longer than the limit of {MAX_RECORD_CHARS:,} "
                        "characters. Break it into lines."
                    )
                yield line
                number += 1
        except UnicodeError:
            raise UserError(f"{name}, line {number}: this is not {encoding} text. {cure}") from None
