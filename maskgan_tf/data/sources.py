"""The data sets: each gives its splits as streams of records."""

import functools
import hashlib
import logging
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from maskgan_tf.config import DataConfig
from maskgan_tf.data import demo, tables
from maskgan_tf.data.tables import Record
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

Records = Callable[[], Iterable[Record]]
_FOLDER_SUFFIXES = ("", ".txt", ".text", ".md", *tables.JSON_SUFFIXES, *tables.TABLE_SUFFIXES)
_PACKED_SUFFIXES = (".gz", ".tgz", ".tar", ".zip", ".bz2", ".xz", ".xlsx", ".xls", ".docx", ".pdf", ".parquet")


@dataclass(frozen=True)
class Source:
    """Text that has not been read yet.

    Attributes:
        splits: `train`, and `valid` and `test` where the data set has its own.
        identity: changes whenever the text does; part of the cache's key.
        layout, tokenizer: what suits this text, unless the user says otherwise.
    """

    splits: dict[str, Records]
    identity: str
    layout: str | None = None
    tokenizer: str = "word"


def open_source(config: DataConfig) -> Source:
    name = config.data_set.partition(":")[0].lower()
    if name not in DATASETS:
        raise UserError(f"--data_set={config.data_set} is unknown: choose imdb, ptb, demo, text or tfds:NAME.")
    source = DATASETS[name](config)
    splits, identity = dict(source.splits), source.identity
    for split, path in (("valid", config.valid_path), ("test", config.test_path)):
        if path:
            files = _text_files(_existing(path))
            splits[split] = functools.partial(_file_records, files, config)
            identity += split + _digest(files)
    return Source(splits, identity, source.layout, source.tokenizer)


def _own_text(config: DataConfig) -> Source:
    if not config.data_path:
        raise UserError("There is no text to train on. Give --data_path=FILE, or try --flagfile=demo.flags.")
    files = _text_files(_existing(config.data_path))
    return Source({"train": functools.partial(_file_records, files, config)}, _digest(files))


def _demo(config: DataConfig) -> Source:
    if config.data_path:
        return _own_text(config)  # The demo's recipe on the user's file.
    sentences = demo.sentences()
    digest = hashlib.sha256("\n".join(sentences).encode()).hexdigest()
    return Source({"train": lambda: map(Record, sentences)}, digest)


def _ptb(config: DataConfig) -> Source:
    splits: dict[str, Records]
    if config.data_path:
        files = {s: _existing(config.data_path) / f"ptb.{s}.txt" for s in ("train", "valid", "test")}
        if not files["train"].is_file():
            raise UserError(
                f"--data_set=ptb needs a folder with ptb.train.txt, and {config.data_path} is not one. "
                "For other files add --data_set=text."
            )
        files = {split: file for split, file in files.items() if file.is_file()}
        splits = {s: functools.partial(_lines, file, config.encoding) for s, file in files.items()}
        identity = _digest(list(files.values()))
    else:
        from maskgan_tf.data import downloads

        splits, identity = downloads.ptb()
    return Source(splits, identity, layout="stream", tokenizer="whitespace")


def _imdb(config: DataConfig) -> Source:
    splits: dict[str, Records]
    if config.data_path:
        path = _existing(config.data_path)
        splits = {s: functools.partial(_local_reviews, path, s) for s in ("train", "test")}
        identity = _digest([path] if path.is_file() else _natural_order(path.rglob("*.txt")))
    else:
        from maskgan_tf.data import downloads

        splits, identity = downloads.imdb()

    def cleaned(reviews: Records) -> Iterator[Record]:
        for text, label in reviews():
            yield Record(re.sub(r"<br\s*/?>", " ", text), label if config.label_field else None)

    return Source({s: functools.partial(cleaned, r) for s, r in splits.items()}, identity, "records")


def _tfds(config: DataConfig) -> Source:
    from maskgan_tf.data import downloads

    name = config.data_set.partition(":")[2]
    return Source(*downloads.catalogue(name, config.text_field, config.label_field, config.data_path))


DATASETS: dict[str, Callable[[DataConfig], Source]] = {
    "text": _own_text,
    "demo": _demo,
    "ptb": _ptb,
    "imdb": _imdb,
    "tfds": _tfds,
}


def _existing(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.exists():
        raise UserError(f"There is no file or folder {name}.")
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"{name} is a pipe or a device. Save the text to a file first.")
    return path


def _text_files(path: Path) -> list[Path]:
    if path.is_file():
        if path.suffix.lower() in _PACKED_SUFFIXES:
            raise UserError(
                f"{path} is not plain text. Unpack it, or save it as text, CSV or JSON Lines. "
                "For an aclImdb archive add --data_set=imdb."
            )
        return [path]
    visible = [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(p.startswith((".", "__MACOSX")) for p in file.relative_to(path).parts)
    ]
    files = [file for file in visible if file.suffix.lower() in _FOLDER_SUFFIXES]
    if not files:
        raise UserError(f"{path} holds no .txt, .md, .csv, .tsv or .jsonl file.")
    if len(files) < len(visible):
        log.warning("%s: left out %d files that are not text or tables.", path, len(visible) - len(files))
    return _natural_order(files)


def _natural_order(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), file.as_posix()))


def _digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(path.suffix.lower().encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _file_records(files: Sequence[Path], config: DataConfig) -> Iterator[Record]:
    for file in files:
        for row in tables.read_rows(file, config.encoding, config.text_field, config.label_field):
            yield Record(row.text, row.label)


def _lines(file: Path, encoding: str) -> Iterator[Record]:
    return map(Record, read_lines(file, encoding))


def _local_reviews(path: Path, split: str) -> Iterator[Record]:
    """Reviews from an aclImdb archive or folder. The unlabelled ones count as training text."""
    review = re.compile(rf"(?:^|/){split}/(pos|neg|unsup)/[^./][^/]*\.txt$")

    def record(match: re.Match[str], content: bytes) -> Record:
        return Record(content.decode("utf-8"), None if match[1] == "unsup" else match[1])

    found = 0
    try:
        if path.is_dir():
            for file in _natural_order(path.rglob("*.txt")):
                if match := review.search(file.as_posix()):
                    found += 1
                    yield record(match, file.read_bytes())
        else:
            with tarfile.open(path, "r|*") as archive:
                for member in archive:
                    if member.isfile() and (match := review.search(member.name)):
                        found += 1
                        yield record(match, archive.extractfile(member).read())  # type: ignore[union-attr]
    except (tarfile.TarError, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(
            f"{path} is not a readable aclImdb archive ({error}). For your own text add --data_set=text."
        ) from None
    if not found and split == "train":
        raise UserError(f"{path} has no reviews under train/pos or train/neg. For your own text add --data_set=text.")
