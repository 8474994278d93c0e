"""A user's own file, or folder of files."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from maskgan_tf.data import tables
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources.source import Source, Tally
from maskgan_tf.data.tables import Record
from maskgan_tf.data.text_files import inner_suffix
from maskgan_tf.errors import UserError

_DATA_SUFFIXES = ("", ".txt", ".text", ".md", *tables.TABLE_SUFFIXES)
_HIDDEN_PREFIXES = (".", "__MACOSX", "~$")
# Files that describe a data set and are no part of it.
_ABOUT_THE_DATA = re.compile(
    r"(?i:(read_?me|licen[cs]e|copying)([._-].*)?|dataset[_-](infos?|dict|metadata)\.json)"
    r"|(CHANGELOG|CITATION|NOTICE|AUTHORS)(\..*)?"
)


def source(config: DataConfig) -> Source:
    if not config.data_path:
        raise UserError("There is no text to train on. Give --data_path=FILE, or try --flagfile=demo.flags.")
    path = existing(config.data_path)
    files, left_out = ([path], []) if path.is_file() else _folder_files(path, config)
    tally = Tally()
    if left_out:
        names = ", ".join(file.name for file in left_out[:3]) + ", ..." * (len(left_out) > 3)
        tally.warnings.append(f"left out {len(left_out):,} of its files, which are not data: {names}")
    kinds = {tables.format_of(file, config.text_field or config.label_field, config.format) for file in files}
    return Source(
        name=config.data_path,
        kind=", ".join(sorted(kinds)),
        splits={"train": functools.partial(_records, files, config, tally)},
        identity=digest(files) + "".join(tally.warnings),
        tally=tally,
    )


def held_out_source(name: str, config: DataConfig) -> Source:
    """A validation or test file. `--format` covers it too, unless its own name says that it is of another kind."""
    suffix = inner_suffix(Path(name))
    is_another_kind = suffix in tables.TABLE_SUFFIXES and suffix != inner_suffix(Path(config.data_path or name))
    return source(dataclasses.replace(config, data_path=name, format=None if is_another_kind else config.format))


def existing(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(f"There is no file or folder {name}.")
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"{name} is a pipe or a device. Save the text to a file first.")
    return path


def natural_order(files: Iterable[Path]) -> list[Path]:
    """`2.txt` comes before `10.txt`."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.as_posix()))


def digest(files: Sequence[Path]) -> str:
    """Of the files' bytes, and of the suffixes that say how to read them."""
    total = hashlib.sha256()
    for path in files:
        total.update((inner_suffix(path) + path.suffix.lower()).encode("utf-8", "replace"))
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _folder_files(folder: Path, config: DataConfig) -> tuple[list[Path], list[Path]]:
    """The files to read, and the visible ones that are not data."""
    visible = natural_order(
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(_HIDDEN_PREFIXES) for part in file.relative_to(folder).parts)
    )
    readable = [file for file in visible if inner_suffix(file) in _DATA_SUFFIXES]
    if config.format and all(_ABOUT_THE_DATA.fullmatch(file.name) for file in readable):
        readable = visible
    if not readable:
        raise UserError(f"{folder} holds no .txt, .md, .csv, .tsv, .json, .jsonl, .xlsx or .parquet file.")
    files = [file for file in readable if not _ABOUT_THE_DATA.fullmatch(file.name)] or readable
    return files, natural_order(set(visible) - set(files))


def _records(files: Sequence[Path], config: DataConfig, tally: Tally) -> Iterator[Record]:
    for file in files:
        table = tables.open_table(
            file, config.encoding, config.text_field, config.label_field, format=config.format, layout=config.layout
        )
        if table.text_column and table.text_column not in tally.columns:
            tally.columns.append(table.text_column)
        if table.contents.warning and table.contents.warning not in tally.warnings:
            tally.warnings.append(table.contents.warning)
        for row in table.rows:
            if row.skipped:
                tally.skipped += 1
            elif not row.text.strip():
                tally.empty += 1
            else:
                yield Record(row.text, row.label)
