"""A command's input, whichever way it was given, for a command that writes it back with other texts in it."""

import contextlib
import functools
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from maskgan_tf import files
from maskgan_tf.cli import console, inputs
from maskgan_tf.cli.flags import Flags
from maskgan_tf.data import tables, text_files
from maskgan_tf.data.rewriting import PlacedText, TextFile
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

_TEXT_SUFFIXES = (".txt", ".text", ".md", "")


@dataclass(frozen=True)
class Rewrite:
    """
    Attributes:
        files: by their names in the input's folder. A single input has the name "".
        output: a file, the folder for a folder, or None for standard output.
    """

    files: dict[str, TextFile]
    output: Path | None

    @classmethod
    @contextlib.contextmanager
    def of(cls, flags: Flags, also_read: Iterable[str | None], by_line: bool = False) -> Iterator["Rewrite"]:
        """Refuses an `--output` that would replace the input, or anything that is `also_read`."""
        path = inputs.path_of(flags)
        output = Path(flags["output"]).expanduser() if flags["output"] else None
        if output:
            files.check_not_input(output, [path, *also_read], "--output")
        reading = flags.given(["encoding", "text_field", "format", "sheet"])
        if path and path.is_dir():
            if not flags["json"] and (
                output is None or output.is_file() or output.resolve().is_relative_to(path.resolve())
            ):
                raise UserError(f"{path} is a folder, so --output must name a folder outside it.")
            yield cls({name: TextFile(path / name, reading, by_line) for name in _names_in(path)}, output)
            return
        if output and output.is_dir():
            raise UserError(f"{output} is a folder. For one input, --output names a file.")
        with tempfile.TemporaryDirectory() as scratch:  # Only its owner can read it.
            if flags.texts:
                file = _Arguments(Path(scratch, "texts"), {}, given=tuple(flags.texts))
                file.path.write_bytes("".join(f"{text}\n" for text in flags.texts).encode("utf-8", "replace"))
                yield cls({"": file}, output)
                return
            if path is None or (path.exists() and not path.is_file()):  # A pipe cannot be read twice.
                with text_files.opened(path) as source, Path(scratch, "input").open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                path = Path(scratch, "input")
            single = TextFile(path, reading, by_line)
            if output and output.suffix.lower() in (".xlsx", ".xlsm", ".parquet"):
                raise UserError(
                    "A workbook is written as CSV, and Parquet as JSON Lines. Give --output a name that says so."
                )
            yield cls({"": single}, output)

    def texts(self) -> Iterator[tuple[str, PlacedText]]:
        return ((name, placed) for name, file in self.files.items() for placed in file.texts())

    def write(self, replace: Callable[[str, PlacedText], str]) -> None:
        """`replace` gives what stands in the place of each of `texts`, in their order."""
        for name, file in self.files.items():
            its_replace = functools.partial(replace, name)
            if self.output is None and sys.stdout.isatty():
                file.rewrite(its_replace, lambda text: sys.stdout.write(console.safe(text.replace("\r\n", "\n"))))
                continue
            target = self.output and (file.name_of_copy(self.output / name) if name else self.output)
            with file.writer(target or sys.stdout.buffer) as write:
                file.rewrite(its_replace, write)


@dataclass(frozen=True)
class _Arguments(TextFile):
    """The texts of the command line. Each is a text of its own, and comes back as a line."""

    given: tuple[str, ...] = ()

    def texts(self) -> Iterator[PlacedText]:
        return (PlacedText(text, number, True) for number, text in enumerate(self.given, 1))

    def rewrite(self, replace: Callable[[PlacedText], str], write: Callable[[str], object]) -> None:
        for placed in self.texts():
            write(replace(placed) + "\n")


def _names_in(folder: Path) -> list[str]:
    """The text files and tables, apart from hidden ones."""
    found = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    found = [path for path in found if not any(part.startswith(".") for part in path.parts)]
    names = [
        path.as_posix() for path in found if text_files.inner_suffix(path) in (*_TEXT_SUFFIXES, *tables.TABLE_SUFFIXES)
    ]
    if not names:
        raise UserError(f"{folder} holds no text file and no table.")
    if len(names) < len(found):
        log.warning("%d files of %s are neither text nor tables, and are left out.", len(found) - len(names), folder)
    return names
