"""The data sets. Each gives its splits as streams of records.

`catalogue.py` is imported only for a download, since TensorFlow Datasets is slow to load.
"""

import dataclasses
import functools
import hashlib
import re
import sysconfig
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pydoc_data.topics import topics

from maskgan_tf.data import memory, tables
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.tables import Record, Records
from maskgan_tf.data.text_files import inner_suffix, read_lines
from maskgan_tf.documents.readers import SUFFIXES
from maskgan_tf.errors import UserError

_BEFORE_DOCUMENTS = ("", ".txt", ".text", ".md", *tables.TABLE_SUFFIXES)  # The suffixes without `reads_documents`.
_HIDDEN_PREFIXES = (".", "__MACOSX", "~$")
# Files that describe a data set and are no part of it.
_ABOUT_THE_DATA = re.compile(
    r"(?i:(read_?me|licen[cs]e|copying)([._-].*)?|dataset[_-](infos?|dict|metadata)\.json)"
    r"|(CHANGELOG|CITATION|NOTICE|AUTHORS)(\..*)?"
)
_NOT_IN_DEMO = ("test", "tests", "site-packages", "dist-packages", "idlelib", "lib2to3")
_DEMO_SENTENCE = re.compile(r"[A-Z][a-z]*(?:[,;]? [A-Za-z][A-Za-z'-]*){3,30}\.")

Mend = Callable[[Iterable[Record]], Iterator[Record]]


@dataclass
class Tally:
    """What reading the training text has come across, besides its records."""

    columns: list[str] = field(default_factory=list)
    empty: int = 0
    skipped: int = 0
    unlabelled: int = 0
    warnings: list[str] = field(default_factory=list)

    def summary(self, records: int, duplicates: int) -> str:
        columns = "".join(f"column {name!r}, " for name in self.columns)
        unlabelled = f" and {self.unlabelled:,} with no label" if self.unlabelled else ""
        return (
            f"{columns}{records:,} records kept ({duplicates:,} duplicates{unlabelled} among them), "
            f"{self.empty:,} empty, {self.skipped:,} skipped"
        )


@dataclass(frozen=True, kw_only=True)
class Source:
    """A data set's splits, and what suits its text.

    Attributes:
        name: what messages call it: the user's path, if there is one.
        kind: what a model's card calls it, such as `csv` or `imdb`.
        splits: `train`, and `valid` and `test` where the data set has its own.
        identity: changes whenever the text does; part of the cache's key.
        layout, tokenizer: used unless the user says otherwise.
        keeps_rare_words: its vocabulary is fixed by custom, so `min_count` does not apply.
        tally: filled in as `train` is read.
    """

    name: str
    kind: str
    splits: dict[str, Records]
    identity: str
    layout: str | None = None
    tokenizer: str = "word"
    keeps_rare_words: bool = False
    tally: Tally = field(default_factory=Tally)

    def through(self, mend: Mend | None) -> "Source":
        """With the records of each split as `mend` gives them back."""
        if mend is None:
            return self
        splits = {name: functools.partial(lambda read: mend(read()), read) for name, read in self.splits.items()}
        return dataclasses.replace(self, splits=dict(splits))


def open_source(config: DataConfig) -> Source:
    name = config.data_set.partition(":")[0].lower()
    if name not in DATASETS:
        raise UserError(f"--data_set={config.data_set} is unknown: choose imdb, ptb, demo, text or tfds:NAME.")
    source = DATASETS[name](config)
    for split, path in (("valid", config.valid_path), ("test", config.test_path)):
        if path:
            own = _held_out_source(path, config)
            splits = source.splits | {split: own.splits["train"]}
            source = dataclasses.replace(source, splits=splits, identity=source.identity + split + own.identity)
    return source


def _own_files(config: DataConfig) -> Source:
    if not config.data_path:
        raise UserError("There is no text to train on. Give --data_path=FILE, or try --flagfile=demo.flags.")
    path = _existing(config.data_path)
    files, left_out = ([path], []) if path.is_file() else _folder_files(path, config)
    tally = Tally()
    if left_out:
        names = ", ".join(file.name for file in left_out[:3]) + ", ..." * (len(left_out) > 3)
        tally.warnings.append(f"left out {len(left_out):,} of its files, which are not data: {names}")
    kinds = {_format_of(file, config) for file in files}
    if config.sheet is not None and "xlsx" not in kinds:
        raise UserError(f"--sheet picks a sheet of an Excel workbook, and {config.data_path} is not one.")
    return Source(
        name=config.data_path,
        kind=", ".join(sorted(kinds)),
        splits={"train": functools.partial(_records, files, config, tally)},
        identity=_digest(files) + "".join(tally.warnings),
        tally=tally,
    )


def _held_out_source(name: str, config: DataConfig) -> Source:
    """A validation or test file. `--format` covers it too, unless its own name says that it is of another kind."""
    suffix = inner_suffix(Path(name))
    is_another_kind = suffix in (
        *tables.TABLE_SUFFIXES,
        *(SUFFIXES if config.reads_documents else ()),
    ) and suffix != inner_suffix(Path(config.data_path or name))
    own = dataclasses.replace(
        config, data_path=name, format=None if is_another_kind else config.format, person_field=None
    )
    is_workbook = _format_of(Path(name), own) == "xlsx"
    return _own_files(own if is_workbook else dataclasses.replace(own, sheet=None))


def _existing(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(f"There is no file or folder {name}.")
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"{name} is a pipe or a device. Save the text to a file first.")
    return path


def _natural_order(files: Iterable[Path]) -> list[Path]:
    """`2.txt` comes before `10.txt`."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.as_posix()))


def _digest(files: Sequence[Path]) -> str:
    """Of the files' bytes, and of the suffixes that say how to read them."""
    total = hashlib.sha256()
    for path in files:
        total.update((inner_suffix(path) + path.suffix.lower()).encode("utf-8", "replace"))
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _folder_files(folder: Path, config: DataConfig) -> tuple[list[Path], list[Path]]:
    """The files to read, and the visible ones that are not data."""
    visible = _natural_order(_visible_files(folder))
    is_readable = tables.is_readable if config.reads_documents else lambda file: inner_suffix(file) in _BEFORE_DOCUMENTS
    readable = list(filter(is_readable, visible))
    if config.format and all(_ABOUT_THE_DATA.fullmatch(file.name) for file in readable):
        readable = visible
    if not readable:
        raise UserError(
            f"{folder} holds no text (.txt), no table (such as .csv or .jsonl) and no document that can be read."
        )
    files = [file for file in readable if not _ABOUT_THE_DATA.fullmatch(file.name)] or readable
    return files, _natural_order(set(visible) - set(files))


def _visible_files(folder: Path) -> Iterator[Path]:
    """With those of its subfolders, except for the run folders, sweeps and exports that were written there."""
    for path in folder.iterdir():
        if path.name.startswith(_HIDDEN_PREFIXES):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not _is_our_output(path):
            yield from _visible_files(path)


def _is_our_output(folder: Path) -> bool:
    manifest = folder / "run.json"
    is_run = manifest.is_file() and b'"format_version"' in manifest.read_bytes()
    is_sweep = (folder / "journal.log").is_file() and (folder / "trials").is_dir()
    return is_run or is_sweep or (folder / "saved_model.pb").is_file()


def _records(files: Sequence[Path], config: DataConfig, tally: Tally) -> Iterator[Record]:
    for file in files:
        kind = _format_of(file, config)
        fields = config.text_field, config.label_field
        sheet = config.sheet if kind == "xlsx" else None
        format = config.format if config.reads_documents or inner_suffix(file) not in SUFFIXES else kind
        table = tables.open_table(
            file,
            config.encoding,
            *fields,
            format=format,
            layout=config.layout,
            sheet=sheet,
            person_field=config.person_field,
            is_corpus=True,
        )
        yield from _counted(table, config, tally)


def _counted(table: tables.Table, config: DataConfig, tally: Tally) -> Iterator[Record]:
    if table.text_column and table.text_column not in tally.columns:
        tally.columns.append(table.text_column)
    tally.warnings += [warning for warning in table.warnings if warning not in tally.warnings]
    for row in table.rows:
        if row.skipped:
            tally.skipped += 1
        elif not row.text.strip():
            tally.empty += 1
        else:
            tally.unlabelled += bool(config.label_field and row.label is None)
            yield Record(row.text, row.label, row.person)


def _in_memory(config: DataConfig) -> Source:
    records = memory.records()
    tally = Tally()

    def read() -> Iterator[Record]:
        table = tables.table_in_memory(records, config.text_field, config.label_field, config.person_field)
        return _counted(table, config, tally)

    # Whoever provides such data bypasses the cache, so it needs no identity.
    return Source(name="the data", kind="memory", splits={"train": read}, identity="", tally=tally)


def _format_of(file: Path, config: DataConfig) -> str:
    is_named = config.reads_documents or inner_suffix(file) not in SUFFIXES
    field = config.text_field or config.label_field or config.person_field
    return tables.format_of(file if is_named else None, field, config.format)


def _demo(config: DataConfig) -> Source:
    """English that every Python has: the language reference, and the standard library's docstrings and comments."""
    if config.data_path:
        return _own_files(config)  # The demo's recipe on the user's file.
    texts = _demo_sentences()
    identity = hashlib.sha256("\n".join(texts).encode()).hexdigest()
    return Source(name="demo", kind="demo", splits={"train": lambda: map(Record, texts)}, identity=identity)


def _demo_sentences() -> list[str]:
    """The distinct sentences of plain prose, which leaves out code samples and tables."""
    found: dict[str, None] = {}
    for text in (*topics.values(), *_docstrings_and_comments()):
        for paragraph in re.split(r"\n\s*\n", re.sub(r'["*`]|\(\)', "", text).replace("’", "'")):
            prose = re.sub(r" \([^()]*\)", "", " ".join(paragraph.split()))
            found.update(dict.fromkeys(filter(_DEMO_SENTENCE.fullmatch, re.split(r"(?<=\.) ", prose))))
    return list(found)


def _docstrings_and_comments() -> Iterator[str]:
    """Reads the files, since importing a module can have side effects."""
    library = Path(sysconfig.get_path("stdlib"))
    packages = [folder for folder in sorted(library.iterdir()) if folder.is_dir() and folder.name not in _NOT_IN_DEMO]
    for file in [
        *sorted(library.glob("*.py")),
        *(file for folder in packages for file in sorted(folder.rglob("*.py"))),
    ]:
        if not set(file.relative_to(library).parts) & set(_NOT_IN_DEMO):
            source = file.read_bytes().decode("utf-8", "ignore")
            yield from re.findall(r'(?s)"""(.*?)"""', source)
            yield from (re.sub(r"(?m)^ *#+", "", lines) for lines in re.findall(r"(?m)(?:^ *#.*\n)+", source))


def _ptb(config: DataConfig) -> Source:
    splits: dict[str, Records]
    if config.data_path:
        folder = _existing(config.data_path)
        expected = {split: folder / f"ptb.{split}.txt" for split in ("train", "valid", "test")}
        files = {split: file for split, file in expected.items() if file.is_file()}
        if "train" not in files:
            raise UserError(
                f"--data_set=ptb needs a folder with ptb.train.txt, and {config.data_path} is not one. "
                "For other files add --data_set=text."
            )
        splits = {split: functools.partial(_lines, file, config.encoding) for split, file in files.items()}
        identity = _digest(list(files.values()))
    else:
        from maskgan_tf.data import catalogue

        splits, identity = catalogue.ptb()
    return Source(
        name=config.data_path or "ptb",
        kind="ptb",
        splits=splits,
        identity=identity,
        layout="stream",
        tokenizer="whitespace",
        keeps_rare_words=True,
    )


def _imdb(config: DataConfig) -> Source:
    splits: dict[str, Records]
    if config.data_path:
        path = _existing(config.data_path)
        splits = {split: functools.partial(_local_reviews, path, split) for split in ("train", "test")}
        identity = _digest([path] if path.is_file() else _natural_order(path.rglob("*.txt")))
    else:
        from maskgan_tf.data import catalogue

        splits, identity = catalogue.imdb()

    def cleaned(reviews: Records) -> Iterator[Record]:
        for review in reviews():
            yield Record(re.sub(r"<br\s*/?>", " ", review.text), review.label if config.label_field else None)

    return Source(
        name=config.data_path or "imdb",
        kind="imdb",
        splits={split: functools.partial(cleaned, reviews) for split, reviews in splits.items()},
        identity=identity,
        layout="records",
    )


def _tfds(config: DataConfig) -> Source:
    from maskgan_tf.data import catalogue

    builder = catalogue.open_builder(config.data_set.partition(":")[2], config.data_path)
    text, label = catalogue.choose_features(builder, config)
    return Source(
        name=config.data_set,
        kind=f"tfds:{builder.name}",
        splits=catalogue.splits_of(builder, text, label),
        identity=str(builder.data_dir),
        tally=Tally(columns=[text]),
    )


def _lines(file: Path, encoding: str) -> Iterator[Record]:
    return map(Record, read_lines(file, encoding))


def _local_reviews(path: Path, split: str) -> Iterator[Record]:
    """Reviews from an aclImdb archive or folder. The unlabelled ones count as training text."""
    review_name = re.compile(rf"(?:^|/){split}/(pos|neg|unsup)/[^./][^/]*\.txt$")
    found = False
    try:
        for label, content in _matching_files(path, review_name):
            found = True
            yield Record(content.decode("utf-8"), None if label == "unsup" else label)
    except (tarfile.TarError, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(
            f"{path} is not a readable aclImdb archive ({error}). For your own text add --data_set=text."
        ) from None
    if not found and split == "train":
        raise UserError(f"{path} has no reviews under train/pos or train/neg. For your own text add --data_set=text.")


def _matching_files(path: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """The pattern's group and the content, for each file of a folder or an archive whose name matches."""
    if path.is_dir():
        for file in _natural_order(path.rglob("*.txt")):
            if match := pattern.search(file.as_posix()):
                yield match[1], file.read_bytes()
        return
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            match = pattern.search(member.name)
            if match and member.isfile() and (content := archive.extractfile(member)):
                yield match[1], content.read()


DATASETS: dict[str, Callable[[DataConfig], Source]] = {
    "text": _own_files,
    "memory": _in_memory,
    "demo": _demo,
    "ptb": _ptb,
    "imdb": _imdb,
    "tfds": _tfds,
}
