"""From a source's text to a cached `Corpus`, in one streaming pass.

Text is first stored as provisional ids, one for each distinct spelling. Once the validation cut is
made and the training words are counted, a table turns those into the vocabulary's ids.
"""

import array
import collections
import dataclasses
import hashlib
import itertools
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from maskgan_tf.config import DataConfig
from maskgan_tf.data import spelling, tokenizers
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.sources import Source, open_source
from maskgan_tf.data.tables import Record
from maskgan_tf.data.vocabulary import END, RESERVED, UNKNOWN, Vocabulary
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

MIN_TOKENS = 50
MAX_LABELS = 1_000
MAX_VALIDATION_RECORDS = 5_000
WHOLE_RECORD_TOKENS = 64
_FEW_RECORDS = 10
_CACHE_VERSION = 1
_CHUNK_CHARS = 1 << 20
_CHUNK_TOKENS = 1 << 21
_LINE_BREAKS = re.compile(r"\s*[\r\n]\s*")


def load_corpus(config: DataConfig, vocabulary: Vocabulary | None = None) -> Corpus:
    """The corpus, from the cache if its text and settings are unchanged.

    Args:
        config: what to read.
        vocabulary: a trained model's, to use in place of learning one.
    """
    source = open_source(config)
    if vocabulary:
        if config.tokenizer not in (None, vocabulary.tokenizer):
            raise UserError(f"The model to start from has {vocabulary.tokenizer} tokens. Leave out --tokenizer.")
        vocabulary = dataclasses.replace(vocabulary, layout=config.layout or vocabulary.layout)
    settings = {k: v for k, v in vars(config).items() if not k.endswith("_path")}
    key = json.dumps([_CACHE_VERSION, source.identity, settings, vocabulary and vocabulary.to_json()])
    folder = cache_directory() / hashlib.sha256(key.encode()).hexdigest()[:32]
    if folder.exists():
        try:
            corpus = _open(folder)
            log.info("Using the tokens cached in %s.", folder)
            return corpus
        except Exception:  # However a cache is damaged, the cure is to make it again.
            shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        fresh = Path(scratch, "corpus")
        fresh.mkdir()
        _prepare(source, config, vocabulary, fresh)
        try:
            fresh.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process prepared the same corpus first.
                raise
    return _open(folder)


def encode_records(records: Iterable[Record], vocabulary: Vocabulary) -> Split:
    """All of the records as one split, for evaluation."""
    with tempfile.TemporaryFile() as provisional, tempfile.TemporaryFile() as final:
        reader = _Reader(tokenizers.token_pattern(vocabulary.tokenizer, vocabulary.token_pattern), provisional)
        rows = reader.read(records)
        if not len(rows):
            raise UserError("There is no text to score.")
        split = _encode(reader, vocabulary, final)
        return _laid_out(dataclasses.replace(split, ids=np.array(split.ids)), rows, vocabulary)


def cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maskgan"
    return Path(os.environ.get("MASKGAN_CACHE") or default)


class _Reader:
    """Tokenizes records into a file of provisional ids, in which 0 ends a record."""

    def __init__(self, pattern: str, file: BinaryIO) -> None:
        self.pattern, self.file = pattern, file
        self.words: dict[bytes, int] = {b"": 0}
        self.labels: dict[str | None, int] = {None: 0}
        self.sample: list[str] = []
        self._lengths, self._classes = array.array("q"), array.array("q")

    def read(self, records: Iterable[Record]) -> np.ndarray:
        """Adds the records that hold a token, and returns their row numbers."""
        first, size = len(self._lengths), 0
        chunk: list[Record] = []
        for text, label in tqdm(records, "Reading", unit=" records", leave=False, disable=None):
            chunk.append(
                Record(_LINE_BREAKS.sub(" ", text.strip()) if "\n" in text or "\r" in text else text.strip(), label)
            )
            size += len(chunk[-1].text)
            if size > _CHUNK_CHARS:
                self._add(chunk)
                chunk, size = [], 0
        self._add(chunk)
        return np.arange(first, len(self._lengths))

    def _add(self, chunk: list[Record]) -> None:
        texts = [record.text for record in chunk]
        if not any(texts):
            return
        self.sample = self.sample or [text[:2000] for text in texts if text][:2000]
        tokens = tokenizers.split(texts, self.pattern)[0]
        distinct, index = tf.unique(tokens.flat_values)
        ids = np.array([self.words.setdefault(word, len(self.words)) for word in distinct.numpy()], np.int32)
        lengths = tokens.row_lengths().numpy()
        self.file.write(np.insert(ids[index.numpy()], np.cumsum(lengths[lengths > 0]), 0).tobytes())
        self._lengths.extend(lengths[lengths > 0] + 1)
        self._classes.extend(
            self.labels.setdefault(record.label, len(self.labels)) for record in itertools.compress(chunk, lengths)
        )
        if len(self.labels) > MAX_LABELS + 1:
            raise UserError(f"--label_field has more than the limit of {MAX_LABELS:,} classes.")

    def everything(self) -> Split:
        self.file.flush()
        ends = np.cumsum(self._lengths)
        return Split(np.memmap(self.file, np.int32, "r"), ends - self._lengths, ends, np.array(self._classes))


def _prepare(source: Source, config: DataConfig, vocabulary: Vocabulary | None, folder: Path) -> None:
    tokenizer = vocabulary.tokenizer if vocabulary else config.tokenizer or source.tokenizer
    custom = vocabulary.token_pattern if vocabulary else config.token_pattern
    with tempfile.TemporaryFile(dir=folder) as provisional, (folder / "ids").open("w+b") as final:
        reader = _Reader(tokenizers.token_pattern(tokenizer, custom), provisional)
        rows = {name: reader.read(records()) for name, records in source.splits.items()}
        for name in ("train", "valid"):
            if name in rows and not len(rows[name]):
                raise UserError(f"The {name} data holds no text. Check the file, and --text_field for a table.")
        everything = reader.everything()
        size = everything.select(rows["train"]).num_tokens
        if size < MIN_TOKENS:
            raise UserError(f"The text has only {size} tokens, and training needs at least {MIN_TOKENS}.")
        by_size = "records" if len(rows["train"]) >= _FEW_RECORDS else "stream"
        layout = vocabulary.layout if vocabulary else config.layout or source.layout or by_size
        if "valid" not in rows and layout == "records":
            rows["train"], rows["valid"] = cut_records(rows["train"], config)
        if vocabulary is None:
            train = everything.select(rows["train"])
            if "valid" not in rows:
                train = train.head(size - _stream_tail(size, config))
            vocabulary = _learn_vocabulary(reader, train, config, tokenizer, layout)
        encoded = _encode(reader, vocabulary, final)
    splits = {name: _laid_out(encoded, chosen, vocabulary) for name, chosen in rows.items() if len(chosen)}
    if "valid" not in splits:
        whole = splits["train"]
        splits["train"] = whole.head(whole.num_tokens - _stream_tail(whole.num_tokens, config))
        splits["valid"] = dataclasses.replace(whole, starts=splits["train"].ends)
    ranges = {name: np.stack([s.starts, s.ends, s.openers]) for name, s in splits.items()}
    np.savez(folder / "splits.npz", allow_pickle=False, **ranges)
    (folder / "vocabulary.json").write_text(vocabulary.to_json(), "utf-8")


def cut_records(rows: np.ndarray, config: DataConfig) -> tuple[np.ndarray, np.ndarray]:
    if len(rows) < 2:
        raise UserError("One record cannot be split for validation. Add --layout=stream.")
    count = int(np.clip(round(len(rows) * config.valid_fraction), 1, MAX_VALIDATION_RECORDS))
    shuffled = np.random.default_rng(config.split_seed).permutation(rows)
    return np.sort(shuffled[count:]), shuffled[:count]


def _stream_tail(tokens: int, config: DataConfig) -> int:
    return int(np.clip(tokens * config.valid_fraction, 10, 100 * MAX_VALIDATION_RECORDS))


def _learn_vocabulary(reader: _Reader, train: Split, config: DataConfig, tokenizer: str, layout: str) -> Vocabulary:
    if layout == "stream" and config.label_field:
        raise UserError("--label_field needs separate records: add --layout=records.")
    lowercase = tokenizer in ("word", "wordpiece") if config.lowercase is None else config.lowercase
    words = [word.decode() for word in reader.words]
    written = dict(zip(words, train.counts(len(words)).tolist(), strict=True))
    forms = [w.decode() for w in tokenizers.fold(tf.constant(words)).numpy()] if lowercase else words
    folded = dict(zip(words, forms, strict=True))
    counts: collections.Counter[str] = collections.Counter()
    for word, count in written.items():
        counts[folded[word]] += count
    markers = {END: counts.pop(""), UNKNOWN: counts.pop(UNKNOWN, 0)}
    if literal := sum(counts.pop(marker, 0) for marker in RESERVED):
        log.warning("%d tokens are spelt like the markers <m>, ___ or <eos>; they count as unknown.", literal)
    counts = +counts
    if tokenizer == "wordpiece":
        pieces = Vocabulary(
            tokens=[*markers, *tokenizers.learn_wordpieces(counts, config.vocab_size - 2)],
            tokenizer=tokenizer,
            layout=layout,
        )
        spelt = tokenizers.lookup(list(counts), pieces)
        uses = np.bincount(spelt.flat_values, np.repeat(list(counts.values()), spelt.row_lengths()), len(pieces))
        counts = collections.Counter(dict(zip(pieces.tokens[2:], uses[2:], strict=True)))

    def by_frequency(table: dict[str, int]) -> list[str]:
        return sorted(table, key=lambda token: (-table[token], token))

    kept = {token: counts[token] for token in by_frequency(counts)[: config.vocab_size - 2]}
    if not kept:
        raise UserError("The text holds nothing but markers such as <unk>.")
    markers[UNKNOWN] += counts.total() - sum(kept.values())
    tokens = by_frequency(kept | markers)
    labels = sorted(label for label in reader.labels if label is not None)
    spellings = spelling.usual_spellings(written, folded)
    return Vocabulary(
        tokens=tokens + [f"<label:{label}>" for label in labels],
        labels={label: index for index, label in enumerate(labels, len(tokens))},
        tokenizer=tokenizer,
        token_pattern=config.token_pattern,
        lowercase=lowercase,
        layout=layout,
        spellings={token: form for token, form in spellings.items() if token in kept and tokenizer != "char"},
        whole_records=layout == "records" and bool(np.median(train.lengths) <= WHOLE_RECORD_TOKENS),
        **spelling.spacing(reader.sample, tokenizer, reader.pattern),
    )


def _id_type(vocabulary: Vocabulary) -> type:
    return np.uint16 if len(vocabulary) <= 1 << 16 else np.int32


def _encode(reader: _Reader, vocabulary: Vocabulary, file: BinaryIO) -> Split:
    """Writes the final ids of everything that the reader has read."""
    provisional = reader.everything()
    words = [UNKNOWN if word.decode().lower() in RESERVED else word.decode() for word in reader.words]
    end = tf.ragged.constant([[vocabulary.end]], tf.int64)
    table = tf.concat([end, tokenizers.lookup(words[1:], vocabulary)], axis=0)
    ends, written = [], 0
    for begin in range(0, len(provisional.ids), _CHUNK_TOKENS):
        block = np.array(provisional.ids[begin : begin + _CHUNK_TOKENS])
        ids = tf.gather(table, block)
        file.write(ids.flat_values.numpy().astype(_id_type(vocabulary)).tobytes())
        ends.append(written + ids.row_limits().numpy()[block == 0])
        written += len(ids.flat_values)
    file.flush()
    limits = np.concatenate(ends)
    openers = np.array([vocabulary.label_id(label) for label in reader.labels])[provisional.openers]
    return Split(np.memmap(file, _id_type(vocabulary), "r"), np.append(0, limits[:-1]), limits, openers)


def _laid_out(everything: Split, rows: np.ndarray, vocabulary: Vocabulary) -> Split:
    split = everything.select(rows)
    if vocabulary.layout == "stream":
        split = Split(split.ids, split.starts[:1], split.ends[-1:], split.openers[:1])
    if vocabulary.first_word_given and not vocabulary.labels:
        split = Split(split.ids, split.starts + 1, split.ends, split.ids[split.starts])
    return split


def _open(folder: Path) -> Corpus:
    vocabulary = Vocabulary.from_json((folder / "vocabulary.json").read_text("utf-8"))
    with np.load(folder / "splits.npz") as ranges:
        size = max(int(ranges[name][1].max()) for name in ranges)
        ids = np.memmap(folder / "ids", _id_type(vocabulary), "r", shape=(size,)).view(np.ndarray)
        return Corpus(vocabulary, {name: Split(ids, *ranges[name]) for name in ranges})
