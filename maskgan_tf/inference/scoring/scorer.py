"""The generator's probabilities of tokens that are already chosen, in the windows that the search would use.

Rows that show the model the same window share one encoding of it, and rows that differ only in their last hidden
token share one pass of the decoder. So a thousand candidates for a blank cost little more than one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import BATCH_SPEC, Batch
from maskgan_tf.decoding import windows
from maskgan_tf.decoding.search import LOGITS_AT_ONCE, Search
from maskgan_tf.inference.tensors import IDS, MASKS, ROWS, TEXTS, compiled, to_tensor, to_text
from maskgan_tf.models.positions import for_each_fill
from maskgan_tf.text.blanks import EMPTY, Slots
from maskgan_tf.text.tokenizer import Tokenizer

_FILLS = tf.TensorSpec([None, None, None], tf.int32)
_SLOTS_AT_ONCE = 1 << 20
_TOKENS_AT_ONCE = 1 << 13


class Tokens(NamedTuple):
    """One text, as lists with the fields of `Encoded`."""

    ids: list[int]
    known: list[bool]
    words: list[str]
    starts: list[int]
    ends: list[int]


class Row(NamedTuple):
    """A text as ids, with tokens in its blanks."""

    tokens: list[int]
    is_blank: list[bool]
    label: int


class _Pass(NamedTuple):
    """M windows with K fills of each, and the rows that each fill stands for."""

    batch: Batch
    counted: np.ndarray  # bool [M, T]
    tokens: np.ndarray  # int32 [M, K, T]
    rows: list[list[list[int]]]  # [M][K]


class Scorer:
    def __init__(self, search: Search, tokenizer: Tokenizer) -> None:
        self._search = search
        self._vocabulary = tokenizer.vocabulary
        self.reach = search.length + 1  # No window sees a token that is further from a blank.
        self._encode = compiled(tokenizer.encode, TEXTS)
        self._next_windows = compiled(self._cut, ROWS, MASKS, IDS, IDS)
        self._log_probs = compiled(self._at_blanks, BATCH_SPEC, _FILLS)
        self._text_scores = compiled(search.generator.text_score, BATCH_SPEC, _FILLS, MASKS)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        encoded = self._encode(to_tensor(texts))
        splits = np.searchsorted(encoded.row.numpy(), np.arange(len(texts) + 1)).tolist()
        ids, known, words, starts, ends = (getattr(encoded, name).numpy().tolist() for name in Tokens._fields)
        words = [to_text(word) for word in words]
        parts = map(slice, splits, splits[1:])
        return [Tokens(ids[part], known[part], words[part], starts[part], ends[part]) for part in parts]

    def hiding(self, ids: list[int], start: int, stop: int, label: int) -> Row:
        """The row that hides `ids[start:stop]`. Any pieces that spell a hidden word for a pretrained model go."""
        outputs = self._vocabulary.outputs
        while stop < len(ids) and ids[stop] >= outputs:
            stop += 1
        before = ids[max(start - self.reach, 0) : start]
        hidden = [token for token in ids[start:stop] if token < outputs]
        after = ids[stop : stop + self.reach]
        return Row(before + hidden + after, [False] * len(before) + [True] * len(hidden) + [False] * len(after), label)

    def scores(self, rows: Sequence[Row], whole_text: bool = False) -> np.ndarray:
        """[rows]: the log-probability of the tokens in the blanks, or the score of the whole text."""
        totals = np.zeros(len(rows))
        for first, batch, counted in self._rounds(rows):
            for each in self._passes(batch, counted, shares_last_token=not whole_text):
                scored = self._whole_text(each) if whole_text else self._fills(each, batch)
                for members, scores in scored:
                    totals[np.add(members, first)] += scores
        return totals

    def first_blank_log_probs(self, rows: Sequence[Row]) -> np.ndarray:
        """[rows, V]: the distribution of the one hidden token in each row."""
        found = np.zeros([len(rows), self._vocabulary.outputs], np.float32)
        for first, batch, counted in self._rounds(rows):
            for each in self._passes(batch, counted, shares_last_token=True):
                for (members,), log_probs in zip(
                    each.rows, self._log_probs(each.batch, each.tokens).numpy(), strict=True
                ):
                    found[np.add(members, first)] = log_probs
        return found

    def _cut(self, tokens: tf.Tensor, is_blank: tf.Tensor, labels: tf.Tensor, done: tf.Tensor) -> tuple:
        texts = windows.frame(self._vocabulary, Slots.of_tokens(tokens, is_blank), labels)
        now = windows.plan(texts.slots, done, self._search.length, with_ranges=False)
        cut, _ = windows.cut(texts, now, tf.range(tf.size(done)), texts.slots.tokens, self._search.blind)
        return cut.batch, cut.counted, now.stop

    def _at_blanks(self, batch: Batch, tokens: tf.Tensor) -> tf.Tensor:
        generator = self._search.generator
        where = for_each_fill(batch.missing, tf.shape(tokens)[1])
        return tf.nn.log_softmax(generator(generator.encode(batch), tokens, where))

    def _rounds(self, rows: Sequence[Row]) -> Iterator[tuple[int, Batch, np.ndarray]]:
        """For a stretch of the rows and a round: the first row's number, and each row's window and counted tokens."""
        at_once = max(_SLOTS_AT_ONCE // max((len(row.tokens) + 1 for row in rows), default=1), 1)
        for first in range(0, len(rows), at_once):
            part = rows[first : first + at_once]
            lengths = np.array([len(row.tokens) for row in part])
            at = np.arange(lengths.max() + 1)  # One to spare, for an end marker.
            tokens = np.full([len(part), len(at)], EMPTY, np.int32)
            is_blank = np.zeros(tokens.shape, bool)
            tokens[at < lengths[:, None]] = [token for row in part for token in row.tokens]
            is_blank[at < lengths[:, None]] = [flag for row in part for flag in row.is_blank]
            labels = np.array([row.label for row in part], np.int32)
            done = np.zeros(len(part), np.int32)
            while np.any(is_blank & (at >= done[:, None])):
                results = self._next_windows(tokens, is_blank, labels, done)
                batch, counted, done = tf.nest.map_structure(lambda x: x.numpy(), results)
                yield first, batch, counted

    def _passes(self, batch: Batch, counted: np.ndarray, shares_last_token: bool) -> Iterator[_Pass]:
        """Groups the rows by their window and their fill, into passes of bounded size."""
        shown = np.column_stack([batch.inputs[:, 0], batch.labels, np.where(batch.given, batch.targets, EMPTY)])
        shown = np.column_stack([shown, batch.missing, counted])
        is_read = batch.missing
        if shares_last_token:
            is_read = is_read & (np.cumsum(is_read[:, ::-1], axis=1)[:, ::-1] > 1)
        tokens = np.where(batch.given | is_read, batch.targets, 0).astype(np.int32)
        groups: dict[bytes, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row in np.flatnonzero(batch.missing.any(axis=1)).tolist():
            groups[shown[row].tobytes()][tokens[row].tobytes()].append(row)

        logits_each = (
            int((batch.missing if shares_last_token else counted).sum(axis=1).max()) * self._vocabulary.outputs
        )
        most_fills = max(min(LOGITS_AT_ONCE // logits_each, _TOKENS_AT_ONCE // tokens.shape[1]), 1)
        by_fill_count = defaultdict(list)
        for group in groups.values():
            fills = list(group.values())
            for start in range(0, len(fills), most_fills):
                part = fills[start : start + most_fills]
                by_fill_count[len(part)].append(part)
        for count, parts in by_fill_count.items():
            for start in range(0, len(parts), most_fills // count):
                rows = parts[start : start + most_fills // count]
                leaders = np.array([[members[0] for members in fills] for fills in rows])  # [M, K]
                shared = Batch(*(field[leaders[:, 0]] for field in batch))
                yield _Pass(shared, counted[leaders[:, 0]], tokens[leaders], rows)

    def _fills(self, each: _Pass, batch: Batch) -> Iterator[tuple[list[int], np.ndarray]]:
        """Some rows of `batch` at a time, with the log-probabilities of their blanks."""
        log_probs = self._log_probs(each.batch, each.tokens).numpy()  # [N, V], in reading order
        start = 0
        for fills, missing in zip(each.rows, each.batch.missing, strict=True):
            for members in fills:
                chosen = batch.targets[members][:, missing]
                yield members, log_probs[start + np.arange(chosen.shape[1]), chosen].sum(axis=1)
                start += chosen.shape[1]

    def _whole_text(self, each: _Pass) -> Iterator[tuple[list[int], np.ndarray]]:
        scores = self._text_scores(each.batch, each.tokens, each.counted).numpy()
        for fills, row_scores in zip(each.rows, scores, strict=True):
            yield from zip(fills, row_scores, strict=True)
