"""From one of the original's checkpoints, and its vocabulary, to an ordinary run folder."""

import dataclasses
from pathlib import Path

from maskgan_tf.compat import flags, tf1_checkpoint
from maskgan_tf.config import Config
from maskgan_tf.data import imdb_records
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import MAX_VOCABULARY, DataConfig
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.models.families import family_of
from maskgan_tf.store.run import IMPORTED, Run
from maskgan_tf.store.snapshots import Snapshot, digest
from maskgan_tf.text.vocabulary import Vocabulary


def convert(
    prefix: str, vocab: Path | None, data: Path | None, length: int = 20, encoding: str = "utf-8"
) -> tuple[Snapshot, Corpus]:
    """The model, and its vocabulary with whatever held-out text `data` has."""
    weights, step = tf1_checkpoint.read(prefix)
    size = len(weights["generator.embedding.table"])
    is_imdb = data is not None and (data / "vocab.txt").is_file() and not (data / "ptb.train.txt").exists()
    values = {name: value for name, value in flags.DEFAULTS.items() if name not in ("discriminator", "baseline_method")}
    values |= tf1_checkpoint.architecture(weights)
    values |= {"sequence_length": length, "encoding": encoding, "data_set": "text"}
    if data:
        values |= {"data_set": "imdb" if is_imdb else "ptb", "data_path": data.resolve()}
    config = Config().replace(**values)
    if data and is_imdb:
        vocab = vocab or data / "vocab.txt"
    vocabulary = _from_file(vocab, size, encoding, is_imdb) if vocab else _from_ptb(config.data)
    if len(vocabulary) != size:
        raise UserError(
            f"The checkpoint has a vocabulary of {size:,} tokens, but {vocab or data} gives {len(vocabulary):,}. "
            "Use the vocabulary, or the data, that it was trained on."
        )
    splits = {}
    if data and (not is_imdb or imdb_records.holds_records(data)):
        corpus = load_corpus(config.data, vocabulary)
        splits = {name: split for name, split in corpus.splits.items() if name != "train"}
    metadata = {"stage": IMPORTED, "step": step, "origin": None, "digest": digest(weights)}
    snapshot = Snapshot(weights, config, metadata | {"blind": tf1_checkpoint.is_language_model(weights)})
    return _complete(prefix, snapshot, vocabulary), Corpus(vocabulary, splits)


def store(run: Run, snapshot: Snapshot, corpus: Corpus) -> None:
    with run.locked():
        run.create(snapshot.config, corpus, borrowed_vocabulary=True)
        run.save_model(snapshot)


def _complete(prefix: str, snapshot: Snapshot, vocabulary: Vocabulary) -> Snapshot:
    """Checks that every weight has its place, and that none is missing but those that may be."""
    model = family_of(snapshot.config.model)(snapshot.config.model, vocabulary, adversarial=snapshot.has_discriminator)
    model.initialize(0)
    fitted = set(model.load_matching(snapshot.arrays))
    optional = ("critic.", "generator.trunk.encoder.") if snapshot.metadata["blind"] else ("critic.",)
    needed = {name for name in model.named_weights() if not name.startswith(optional)}
    if wrong := sorted((needed | snapshot.arrays.keys()) - fitted):
        raise UserError(
            f"{prefix} is not a whole seq2seq_vd model. Missing, or of the wrong shape: {', '.join(wrong[:5])}."
        )
    return dataclasses.replace(snapshot, arrays=model.arrays())


def _from_file(path: Path, size: int, encoding: str, is_imdb: bool) -> Vocabulary:
    lines = [line.strip() for line in read_lines(path, encoding)]
    tokens = lines if len(lines) == size and lines[-1] else list(filter(None, lines))
    if (is_imdb and len(tokens) != size) or min(size, len(tokens)) >= imdb_records.END_ID:
        return imdb_records.vocabulary_of(tokens, size)
    return Vocabulary(
        tokens=tokens, tokenizer="whitespace", layout="records" if is_imdb else "stream", first_word_given=True
    )


def _from_ptb(data: DataConfig) -> Vocabulary:
    """Ids by falling count, ties in string order, as this package numbers them too; but no added `<unk>`."""
    corpus = load_corpus(dataclasses.replace(data, vocab_size=MAX_VOCABULARY, min_count=1))
    counts = corpus.splits["train"].counts(len(corpus.vocabulary))
    tokens = [token for token, count in zip(corpus.vocabulary.tokens, counts, strict=True) if count]
    return dataclasses.replace(corpus.vocabulary, tokens=tokens, first_word_given=True)
