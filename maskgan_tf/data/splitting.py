"""Which text is held out for validation. The copies of a record always stay on one side."""

import hashlib
from collections.abc import Iterable

import numpy as np

from maskgan_tf.data.corpus import Split
from maskgan_tf.data.settings import DataConfig

MAX_VALIDATION_RECORDS = 5_000
MAX_VALIDATION_TOKENS = 500_000
_MIN_VALIDATION_TOKENS = 10


def record_keys(records: Iterable[np.ndarray]) -> np.ndarray:
    """uint64 [records], equal for records with equal ids."""
    digests = (hashlib.blake2b(record.astype(np.int32).tobytes(), digest_size=8).digest() for record in records)
    return np.fromiter((int.from_bytes(digest) for digest in digests), np.uint64)


def first_copies(keys: np.ndarray) -> np.ndarray:
    """The rows at which each key first occurs, in order."""
    return np.sort(np.unique(keys, return_index=True)[1])


def split_records(keys: np.ndarray, config: DataConfig) -> tuple[np.ndarray, np.ndarray]:
    """The training rows in order, and the validation rows shuffled, of records with these keys.

    If all the records are copies of one, there is nothing else to validate on, and it is on both sides.
    """
    rows = np.arange(len(keys))
    _, firsts, group_of_row, group_sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if len(firsts) == 1:
        return rows, rows[:1]
    wanted = _validation_records(len(keys), config)
    groups = np.random.default_rng(config.split_seed).permutation(np.argsort(firsts))
    # A much repeated record would be most of the validation text, so it is held out only if there is no other.
    largest = max(wanted // 4, int(np.median(group_sizes)))
    groups = groups[group_sizes[groups] <= largest]
    enough = np.searchsorted(np.cumsum(group_sizes[groups]), wanted) + 1
    chosen = groups[: min(enough, len(firsts) // 2)]

    rank_of_group = np.full(len(firsts), len(chosen))
    rank_of_group[chosen] = np.arange(len(chosen))
    rank = rank_of_group[group_of_row]
    is_held_out = rank < len(chosen)
    return rows[~is_held_out], np.argsort(rank, kind="stable")[: is_held_out.sum()]


def stream_tail(tokens: int, config: DataConfig) -> int:
    """How many of a stream's last tokens are held out."""
    return int(np.clip(tokens * config.valid_fraction, _MIN_VALIDATION_TOKENS, MAX_VALIDATION_TOKENS))


def stored_rows(records: Split, held_out: Split) -> np.ndarray:
    """bool [records], True for those that equal a record of a run's stored validation split."""
    return np.isin(record_keys(records.records()), record_keys(held_out.records()))


def _validation_records(records: int, config: DataConfig) -> int:
    return int(np.clip(round(records * config.valid_fraction), 1, MAX_VALIDATION_RECORDS))
