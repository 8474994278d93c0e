"""Byte-level BPE (Radford et al., 2019), in which a word owns the space before it."""

import functools
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from maskgan_tf.text.composition import Composer
from maskgan_tf.text.strings import differs_from_previous, matches_in, places_between, select, splits_of, table_of
from maskgan_tf.text.vocabulary import Published

_MAX_PART_BYTES = 300  # Merging takes a round for each byte, so a longer run of letters or marks is unknown.
_NO_MERGE = 2**30
_CUT = b"\xff"  # Not valid UTF-8, so no part runs across it.

OTHER_SPACE = r"\t-\r\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
SPACE = f" {OTHER_SPACE}"
MARKS = rf"[^{SPACE}\pL\pN]+"
CONTRACTION = "'(?:s|t|re|ve|m|ll|d)"
# The parts that merges stay inside.
_PART = rf"{CONTRACTION}| ?\pL+| ?\pN+| ?{MARKS}|[{SPACE}]+"


@functools.cache
def byte_characters() -> list[str]:
    """The visible character that stands for each byte in a piece. A space is `Ġ`."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    stand_ins = iter(range(0x100, 0x200))
    return [chr(byte if byte in visible else next(stand_ins)) for byte in range(0x100)]


def piece_bytes(pieces: Iterable[str]) -> list[bytes]:
    """What each piece writes, which may be a part of a character."""
    byte_of = {ord(character): byte for byte, character in enumerate(byte_characters())}
    return [piece.translate(byte_of).encode("latin-1", "replace") for piece in pieces]


class BytePairs(tf.Module):
    """The published tokenizer itself: it cuts any text into pieces, and knows nothing of whole words."""

    def __init__(self, published: Published) -> None:
        super().__init__()
        ids = {piece: index for index, piece in enumerate(published.pieces)}
        pairs = [merge.split(" ") for merge in published.merges]
        self._size = len(published.pieces)
        self._unknown = published.unknown
        self._byte_ids = tf.constant([ids.get(character, published.unknown) for character in byte_characters()])
        self._merged = tf.constant(np.array([ids[left + right] for left, right in pairs], np.int32))  # by rank
        keys = tf.constant(np.array([ids[left] * self._size + ids[right] for left, right in pairs], np.int64))
        ranks = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(pairs)))
        self._ranks = tf.lookup.StaticHashTable(ranks, _NO_MERGE)

        self._composition = Composer() if published.composes else None
        space_runs = {piece: index for piece, index in ids.items() if piece and not piece.strip(" ")}
        self._space_runs = table_of(space_runs, -1)
        alone = sorted(space_runs, key=len, reverse=True) + [r"\pN"] * published.splits_digits
        self._alone = "|".join(alone)  # What is a part by itself, whatever stands beside it.

    def __call__(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pieces of string [B], in order: each one's text and its published id, both int32 [P]."""
        text, parts = self._parts(texts)
        whole = tf.where(tf.strings.length(parts) > _MAX_PART_BYTES, self._unknown, self._space_runs.lookup(parts))
        parts = tf.where(whole >= 0, "?", parts)
        part, _ = places_between(splits_of(tf.strings.length(parts)))
        octets = tf.io.decode_raw(tf.strings.reduce_join(parts), tf.uint8)
        whole = tf.gather(whole, part)
        ids = tf.where(whole >= 0, whole, tf.gather(self._byte_ids, tf.cast(octets, tf.int32)))
        part, ids = self._merge(part, ids)
        return tf.gather(text, part), ids

    def _parts(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each part's text, int32 [N], and the part. Of several spaces before a word, only the last goes with it."""
        if self._composition is not None:
            texts = self._composition(texts)
        if self._alone:
            texts = tf.strings.regex_replace(texts, self._alone, _CUT + b"\\0" + _CUT)
        texts = tf.strings.regex_replace(texts, f"([{SPACE}])([{SPACE}][^{SPACE}])", b"\\1" + _CUT + b"\\2")
        return matches_in(texts, _PART)

    def _merge(self, part: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Joins the earliest-ranked pair of neighbours in each part, over and over. Both are int32 [P]."""

        def merge_once(_: tf.Tensor, part: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, ...]:
            pair = tf.cast(ids, tf.int64) * self._size + tf.cast(tf.roll(ids, -1, 0), tf.int64)
            is_last = tf.roll(differs_from_previous(part), -1, 0)
            rank = tf.where(is_last, _NO_MERGE, self._ranks.lookup(pair))
            is_best = (rank < _NO_MERGE) & (rank == tf.gather(tf.math.segment_min(rank, part), part))
            index = tf.range(tf.size(ids))
            merges = index == tf.gather(tf.math.segment_min(tf.where(is_best, index, _NO_MERGE), part), part)
            ids = tf.where(merges, tf.gather(self._merged, tf.where(merges, rank, 0)), ids)
            stays = ~tf.roll(merges, 1, 0)
            return tf.reduce_any(merges), select(part, stays), select(ids, stays)

        vector = tf.TensorShape([None])
        _, part, ids = tf.while_loop(
            lambda goes_on, *_: goes_on,
            merge_once,
            (tf.size(ids) > 0, part, ids),
            shape_invariants=(tf.TensorShape([]), vector, vector),
        )
        return part, ids
