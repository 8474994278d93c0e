"""The original's IMDB data: TFRecords of token ids, `vocab.txt`, and a sentiment token."""

import dataclasses
from pathlib import Path

import numpy as np
import tensorflow as tf

from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.splitting import record_keys, split_records, stored_rows
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError
from maskgan_tf.text.vocabulary import END, Vocabulary

END_ID = 88_892  # The original fixes this id; the two labels follow it.
UNLABELLED = "imdb:unlabelled"  # The `data_set` that the original's `--noprefix_label` comes to.
_CLASSES = ("neg", "pos")


def holds_records(folder: Path) -> bool:
    return (folder / "train_lm.tfrecords").is_file()


def vocabulary_of(lines: list[str], size: int | None = None) -> Vocabulary:
    """The original's ids. A smaller vocabulary, on which it failed, gets the three markers at its end."""
    tokens = list(lines)
    if len(tokens) >= END_ID:
        tokens = ["" if token == END else token for token in tokens] + [""] * (END_ID + 3 - len(tokens))
        tokens[END_ID] = END
        first_label = END_ID + 1
        if size in (END_ID + 1, END_ID + 2) and len(lines) <= size:  # Trained with no labels.
            return Vocabulary(tokens=tokens[:size], tokenizer="whitespace", layout="records", first_word_given=True)
    else:
        tokens += [END] * (END not in tokens) + ["", ""]
        first_label = len(tokens) - 2
    labels = {name: first_label + n for n, name in enumerate(_CLASSES)}
    for name, index in labels.items():
        tokens[index] = f"<label:{name}>"
    return Vocabulary(
        tokens=tokens, labels=labels, tokenizer="whitespace", layout="records", first_word_given=size is not None
    )


def load(config: DataConfig, vocabulary: Vocabulary | None = None, held_out: Split | None = None) -> Corpus:
    """Validation is `held_out` or is cut from the training reviews, and `test_lm.tfrecords` is the test split."""
    folder = Path(config.data_path or "").expanduser()
    prefix_label = config.data_set != UNLABELLED
    lines = [line.strip() for line in read_lines(folder / "vocab.txt", config.encoding)]
    while lines and not lines[-1]:
        lines.pop()
    own = vocabulary_of(lines)
    shared = min(len(lines), END_ID)
    if vocabulary and vocabulary.tokens[:shared] != own.tokens[:shared]:
        raise UserError(f"{folder / 'vocab.txt'} is not the vocabulary that the model was trained with.")
    vocabulary = vocabulary or (own if prefix_label else dataclasses.replace(own, labels={}))
    reviews = _read(folder / "train_lm.tfrecords", vocabulary, prefix_label)
    if held_out is None:
        train, valid = split_records(record_keys(reviews.records()), config)
        splits = {"train": reviews.select(train), "valid": reviews.select(valid)}
    else:
        splits = {"train": reviews.select(~stored_rows(reviews, held_out)), "valid": held_out}
    if (folder / "test_lm.tfrecords").is_file():
        splits["test"] = _read(folder / "test_lm.tfrecords", vocabulary, prefix_label)
    description: dict[str, str | int] = {"kind": "imdb", "records": len(reviews), "tokens": splits["train"].num_tokens}
    return Corpus(vocabulary, splits, description)


def _read(path: Path, vocabulary: Vocabulary, prefix_label: bool) -> Split:
    labels = [vocabulary.labels.get(name, vocabulary.end) if prefix_label else vocabulary.end for name in _CLASSES]
    records: list[np.ndarray] = []
    bos_ids = []
    end = vocabulary.end
    try:
        for serialized in tf.data.TFRecordDataset(str(path)).batch(512):
            context, sequences, lengths = tf.io.parse_sequence_example(
                serialized,
                {"class": tf.io.FixedLenFeature([], tf.int64)},
                {"token_id": tf.io.FixedLenSequenceFeature([], tf.int64)},
            )
            for sentiment, padded, length in zip(
                context["class"].numpy(), sequences["token_id"].numpy(), lengths["token_id"].numpy(), strict=True
            ):
                ids = np.where(padded[:length] == END_ID, end, padded[:length])
                if sentiment not in (0, 1) or np.any((ids < 0) | (ids >= len(vocabulary))):
                    raise UserError(
                        f"{path}, record {len(records) + 1}: its class is not 0 or 1, or vocab.txt lacks an id."
                    )
                if length:
                    records.append(np.append(ids, [end] * int(ids[-1] != end)).astype(np.int32))
                    bos_ids.append(labels[sentiment])
    except tf.errors.OpError as error:
        raise UserError(f"{path} does not hold the original's IMDB records ({error.message[:150]}).") from None
    if not records:
        raise UserError(f"{path} holds no reviews.")
    return Split.of(records, np.array(bos_ids))
