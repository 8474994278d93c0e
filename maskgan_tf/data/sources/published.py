"""The paper's two data sets, from a local copy or a download, and the TFDS catalogue.

`catalogue.py` is imported only for a download, since TensorFlow Datasets is slow to load.
"""

import functools
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources import own_files
from maskgan_tf.data.sources.source import Records, Source
from maskgan_tf.data.tables import Record
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError


def ptb(config: DataConfig) -> Source:
    splits: dict[str, Records]
    if config.data_path:
        folder = own_files.existing(config.data_path)
        expected = {split: folder / f"ptb.{split}.txt" for split in ("train", "valid", "test")}
        files = {split: file for split, file in expected.items() if file.is_file()}
        if "train" not in files:
            raise UserError(
                f"--data_set=ptb needs a folder with ptb.train.txt, and {config.data_path} is not one. "
                "For other files add --data_set=text."
            )
        splits = {split: functools.partial(_lines, file, config.encoding) for split, file in files.items()}
        identity = own_files.digest(list(files.values()))
    else:
        from maskgan_tf.data.sources import catalogue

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


def imdb(config: DataConfig) -> Source:
    splits: dict[str, Records]
    if config.data_path:
        path = own_files.existing(config.data_path)
        splits = {split: functools.partial(_local_reviews, path, split) for split in ("train", "test")}
        identity = own_files.digest([path] if path.is_file() else own_files.natural_order(path.rglob("*.txt")))
    else:
        from maskgan_tf.data.sources import catalogue

        splits, identity = catalogue.imdb()

    def cleaned(reviews: Records) -> Iterator[Record]:
        for text, label in reviews():
            yield Record(re.sub(r"<br\s*/?>", " ", text), label if config.label_field else None)

    return Source(
        name=config.data_path or "imdb",
        kind="imdb",
        splits={split: functools.partial(cleaned, reviews) for split, reviews in splits.items()},
        identity=identity,
        layout="records",
    )


def from_catalogue(config: DataConfig) -> Source:
    from maskgan_tf.data.sources import catalogue

    return catalogue.source(config)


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
        for file in own_files.natural_order(path.rglob("*.txt")):
            if match := pattern.search(file.as_posix()):
                yield match[1], file.read_bytes()
        return
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            match = pattern.search(member.name)
            if match and member.isfile() and (content := archive.extractfile(member)):
                yield match[1], content.read()
