"""The former place of `data/imdb_records.py`."""

import dataclasses

from maskgan_tf.data import imdb_records
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.data.imdb_records import END_ID, holds_records, vocabulary_of
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.text.vocabulary import Vocabulary

__all__ = ["END_ID", "holds_records", "load", "vocabulary_of"]


def load(config: DataConfig, vocabulary: Vocabulary | None, prefix_label: bool) -> Corpus:
    data = config if prefix_label else dataclasses.replace(config, data_set=imdb_records.UNLABELLED)
    return imdb_records.load(data, vocabulary)
