"""A command's input, whichever way it was given, for a command that writes it back with edits made in it."""

import contextlib
import functools
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskgan_tf import files
from maskgan_tf.cli import console, inputs
from maskgan_tf.cli.change_list import is_change_list
from maskgan_tf.cli.flags import Flags
from maskgan_tf.data import tables, text_files
from maskgan_tf.data.rewriting import FilePart, PlacedText, TextFile
from maskgan_tf.documents.passage import Edit, Verbatim
from maskgan_tf.errors import UserError
from maskgan_tf.files import Output
from maskgan_tf.store import model_file
from maskgan_tf.store.loading import paths_of

log = logging.getLogger(__name__)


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
    def of(
        cls,
        flags: Flags,
        also_read: Iterable[str | None] = (),
        also_written: Sequence[Output] = (),
        by_line: bool = False,
        only_reads: bool = False,
    ) -> Iterator["Rewrite"]:
        """Refuses an `--output`, or anything `also_written`, that would replace an input or another output.

        For a command that `only_reads`, arguments may be files and folders, as a pre-commit hook passes them.
        """
        path = inputs.path_of(flags)
        output = Path(flags["output"]).expanduser() if flags["output"] else None
        reading = flags.given(["encoding", "text_field", "format", "sheet"])
        read = [inputs.source_of(flags), *paths_of(flags["model"]), *also_read]
        if only_reads and any(map(os.path.exists, flags.texts)):
            given = map(Path, flags.texts)
            paths = [each / name for each in given for name in (names_in(each) if each.is_dir() else [""])]
            files.check_outputs([files.PRINTED, *also_written], [*read, *paths])
            yield cls(_opened({str(each): each for each in paths}, reading, by_line), None)
            return
        if path and path.is_dir():
            _check_folders(path, output, also_written, is_printed=flags["json"] or only_reads)
            rewrite = cls(_opened({name: path / name for name in names_in(path)}, reading, by_line), output)
            files.check_outputs([*_outputs(map(rewrite.target, rewrite.files)), *also_written], read)
            yield rewrite
            return
        if output and output.is_dir():
            raise UserError(f"{output} is a folder. For one input, --output names a file.")
        if output and output.suffix.lower() in (".xlsx", ".xlsm", ".parquet"):
            raise UserError(
                "A workbook is written as CSV, and Parquet as JSON Lines. Give --output a name that says so."
            )
        files.check_outputs([*_outputs([output]), *also_written], read)
        with files.scratch_folder() as scratch:
            if flags.texts:
                file = _Arguments(scratch / "texts", {}, name="arguments", given=tuple(flags.texts))
                file.path.write_bytes("".join(f"{text}\n" for text in flags.texts).encode("utf-8", "replace"))
                yield cls({"": file}, output)
                return
            name = text_files.name_of(path)
            if path is None or (path.exists() and not path.is_file()):  # A pipe cannot be read twice.
                with text_files.opened(path) as source, (scratch / "input").open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                path = scratch / "input"
            yield cls({"": TextFile(path, reading, by_line, name)}, output)

    def target(self, name: str) -> Path | None:
        """Where the file with this name is written, or None for standard output."""
        return self.files[name].name_of_copy(self.output / name) if self.output and name else self.output

    def texts(self) -> Iterator[tuple[str, PlacedText]]:
        return ((name, placed) for name, file in self.files.items() for placed in file.texts())

    def write(self, edit: Callable[[str, PlacedText], Iterable[Edit]]) -> None:
        """`edit` gives the edits of each of `texts`, in their order."""
        for name, file in self.files.items():
            its_edit = functools.partial(edit, name)
            if self.output is None and sys.stdout.isatty():
                file.rewrite(its_edit, lambda text: sys.stdout.write(console.safe(text.replace("\r\n", "\n"))))
                continue
            with file.writer(self.target(name) or sys.stdout.buffer) as write:
                file.rewrite(its_edit, write)


@dataclass(frozen=True)
class _Arguments(TextFile):
    """The texts of the command line. Each is a text of its own, and comes back as a line."""

    given: tuple[str, ...] = ()

    def parts(self) -> Iterator[FilePart]:
        return (FilePart(f"{text}\n", [PlacedText(Verbatim(text), line)]) for line, text in enumerate(self.given, 1))


def _opened(paths: dict[str, Path], reading: dict[str, Any], by_line: bool) -> dict[str, TextFile]:
    """Beside real tables, --text_field does not make a table of a text."""
    of_text = reading | {"text_field": None} if any(map(tables.is_table, paths.values())) else reading
    return {
        name: TextFile(path, reading if tables.is_table(path) else of_text, by_line) for name, path in paths.items()
    }


def _outputs(targets: Iterable[Path | None]) -> list[Output]:
    """`--output` replaces the text that it names, but never a list of changes or a model."""

    def is_text(path: Path) -> bool:
        return path.is_file() and not is_change_list(path) and path.suffix.lower() != model_file.SUFFIX

    refusal = "is a list of changes, a model or a folder"
    return [Output(path, "--output", is_text, refusal) for path in targets if path] or [files.PRINTED]


def _check_folders(folder: Path, output: Path | None, also_written: Iterable[Output], is_printed: bool) -> None:
    """Whatever is written into the input's folder would be input to the next command."""
    if not is_printed and (output is None or output.is_file() or files.is_within(output, folder)):
        raise UserError(f"{folder} is a folder, so --output must name a folder outside it.")
    for other in also_written:
        if isinstance(other.place, Path) and files.is_within(other.place, folder):
            raise UserError(f"{other.place} lies in the folder that is read. Give {other.flag} a place outside it.")


def names_in(folder: Path) -> list[str]:
    """The texts, tables and documents, apart from hidden ones."""
    found = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    found = [path for path in found if not any(part.startswith(".") for part in path.parts)]
    names = [path.as_posix() for path in found if tables.is_readable(folder / path)]
    if not names:
        raise UserError(f"{folder} holds no text, table or document that can be read.")
    if len(names) < len(found):
        log.warning(
            "%d files of %s are of no kind that can be read, and are left out.", len(found) - len(names), folder
        )
    return names
