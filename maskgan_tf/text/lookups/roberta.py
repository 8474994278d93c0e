"""RoBERTa's tokenizer: byte-level BPE (Radford et al., 2019), in which a word owns the space before it."""

import functools
import unicodedata

import tensorflow as tf

from maskgan_tf.text import regexes
from maskgan_tf.text.lookups.words import PublishedLookup
from maskgan_tf.text.strings import differs_from_previous, matches_in, places_between, select, splits_of
from maskgan_tf.text.vocabulary import Vocabulary

_MAX_PART_BYTES = 300  # Merging takes a round for each byte, so a longer run of letters or marks is unknown.
_NO_MERGE = 2**30

_OTHER_SPACE = r"\t-\r\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
_SPACE = f" {_OTHER_SPACE}"
_MARKS = rf"[^{_SPACE}\pL\pN]+"
_CONTRACTION = "'(?:s|t|re|ve|m|ll|d)"
# The parts that merges stay inside.
_PART = rf"{_CONTRACTION}| ?\pL+| ?\pN+| ?{_MARKS}|[{_SPACE}]+"

# A word must end where a part ends, so that it can be looked up by itself. That is why `."` is one token here.
_WORD = rf"<unk>|{regexes.NUMBER}|[\pL\pN][\pL\pN\pM]*(?:['’]\pL[\pL\pM]*)*|{_MARKS}"
PATTERN = rf"(?:[{_SPACE}]*[{_OTHER_SPACE}])?{_CONTRACTION}\pL*|[{_SPACE}]*(?:{_WORD})"


@functools.cache
def byte_characters() -> list[str]:
    """The visible character that stands for each byte in a piece. A space is `Ġ`."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    stand_ins = iter(range(0x100, 0x200))
    return [chr(byte if byte in visible else next(stand_ins)) for byte in range(0x100)]


def follows_directly(word: str) -> bool:
    """Whether a token is usually written with no space before it."""
    return word[0] in ".,;:!?%…\"'-/" or unicodedata.category(word[0]) in ("Pe", "Pf")


class RobertaLookup(PublishedLookup):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        published = self._published
        ids = {piece: index for index, piece in enumerate(published.pieces)}
        pairs = [merge.split(" ") for merge in published.merges]
        self._size = len(published.pieces)
        self._byte_ids = tf.constant([ids.get(character, published.unknown) for character in byte_characters()])
        self._merged = tf.constant([ids[left + right] for left, right in pairs], tf.int32)  # by rank
        keys = tf.constant([ids[left] * self._size + ids[right] for left, right in pairs], tf.int64)
        ranks = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(pairs)))
        self._ranks = tf.lookup.StaticHashTable(ranks, _NO_MERGE)

    def usual_spelling(self, word: str) -> str:
        return word if follows_directly(word) else f" {word}"

    def pieces(self, spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        word, parts = _parts(spellings)
        too_long = tf.strings.length(parts) > _MAX_PART_BYTES
        parts = tf.where(too_long, "?", parts)
        part, _ = places_between(splits_of(tf.strings.length(parts)))
        octets = tf.io.decode_raw(tf.strings.reduce_join(parts), tf.uint8)
        ids = tf.gather(self._byte_ids, tf.cast(octets, tf.int32))
        ids = tf.where(tf.gather(too_long, part), self._published.unknown, ids)
        part, ids = self._merge(part, ids)
        return tf.gather(word, part), ids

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


def _parts(spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each part's word, int32 [N], and the part. Of several spaces before a word, only the last goes with it."""
    pattern = rf"(?s)^([{_SPACE}]*)([{_SPACE}].*)|^()(.*)"
    extra_space = tf.strings.regex_replace(spellings, pattern, r"\1", replace_global=False)
    rest = tf.strings.regex_replace(spellings, pattern, r"\2\4", replace_global=False)
    half, parts = matches_in(tf.reshape(tf.stack([extra_space, rest], axis=1), [-1]), _PART)
    return half // 2, parts
