"""The data sets: each gives its splits as streams of records."""

import dataclasses
from collections.abc import Callable

from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources import demo, own_files, published
from maskgan_tf.data.sources.source import Source
from maskgan_tf.errors import UserError

DATASETS: dict[str, Callable[[DataConfig], Source]] = {
    "text": own_files.source,
    "demo": demo.source,
    "ptb": published.ptb,
    "imdb": published.imdb,
    "tfds": published.from_catalogue,
}


def open_source(config: DataConfig) -> Source:
    name = config.data_set.partition(":")[0].lower()
    if name not in DATASETS:
        raise UserError(f"--data_set={config.data_set} is unknown: choose imdb, ptb, demo, text or tfds:NAME.")
    source = DATASETS[name](config)
    for split, path in (("valid", config.valid_path), ("test", config.test_path)):
        if path:
            own = own_files.held_out_source(path, config)
            splits = source.splits | {split: own.splits["train"]}
            source = dataclasses.replace(source, splits=splits, identity=source.identity + split + own.identity)
    return source
