"""`Scorer`: the graph code that scores hidden words, called from Python."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.inference import work
from maskgan_tf.inference.scoring.clozes import CLOZES_SPEC, TOKENS_AT_ONCE, ClozeReader, Clozes, Spans, hide
from maskgan_tf.inference.scoring.unlisted import UnlistedWords, unlisted_words
from maskgan_tf.inference.scoring.words import WordScores, score_words
from maskgan_tf.inference.tensors import IDS, TEXTS, GraphFunction, to_tensor, to_text
from maskgan_tf.models.interface import Discriminator
from maskgan_tf.text.blanks import EMPTY
from maskgan_tf.text.tokenizer import Tokenizer

_SLOTS_AT_ONCE = 1 << 20


class EncodedText(NamedTuple):
    """The tokens of one text, as lists with the fields of `Encoded`."""

    ids: list[int]
    known: list[bool]
    words: list[str]
    starts_word: list[bool]
    starts: list[int]
    ends: list[int]


class Scorer:
    """A `ClozeReader` for Python. It takes and returns NumPy arrays, and charges for its work."""

    def __init__(self, reader: ClozeReader, tokenizer: Tokenizer, eager_calls: int = 0) -> None:
        self.reader = reader
        self.tokenizer = tokenizer
        self._eager_calls = eager_calls
        self._encode = GraphFunction(tokenizer.encode, [TEXTS], eager_calls)
        self._scores = GraphFunction(reader.scores, [CLOZES_SPEC], eager_calls)
        self._text_scores = GraphFunction(reader.text_scores, [CLOZES_SPEC], eager_calls)
        self._piece_distributions = GraphFunction(self._read_pieces, [CLOZES_SPEC], eager_calls)
        self._next_distributions = GraphFunction(self._read_on, [CLOZES_SPEC, IDS], eager_calls)

    @functools.cached_property
    def unlisted(self) -> UnlistedWords:
        return unlisted_words(self.reader)

    @functools.cached_property
    def _unlisted_shares(self) -> GraphFunction:
        return GraphFunction(self.unlisted, [CLOZES_SPEC, TEXTS, IDS], self._eager_calls)

    @functools.cached_property
    def _words(self) -> GraphFunction:
        function = functools.partial(score_words, self.reader, self.tokenizer, self.unlisted)
        return GraphFunction(function, [TEXTS, IDS], self._eager_calls)

    def encode(self, texts: Sequence[str]) -> list[EncodedText]:
        encoded = self._encode(to_tensor(texts))
        splits = np.searchsorted(encoded.row, np.arange(len(texts) + 1)).tolist()
        whole = EncodedText(*(getattr(encoded, name).tolist() for name in EncodedText._fields))
        whole = whole._replace(words=list(map(to_text, encoded.words)))
        return [EncodedText._make(field[part] for field in whole) for part in map(slice, splits, splits[1:])]

    def hide(self, ids: np.ndarray, spans: Spans) -> Clozes:
        """A cloze for each of the spans of `ids`."""
        ids, *fields = (tf.constant(np.asarray(part), tf.int32) for part in (ids, *spans))
        return Clozes(*(part.numpy() for part in hide(ids, Spans(*fields), self.reader.window)))

    def scores(self, clozes: Clozes, whole_text: bool = False, unlisted: Sequence[Sequence[str]] = ()) -> np.ndarray:
        """[R]: the log-probability of each cloze's hidden tokens, or else the score of its `whole_text`.

        `unlisted` has, for each cloze, the words that its hidden `<unk>`s stand for.
        """
        scores = self._in_parts(self._text_scores if whole_text else self._scores, clozes)
        if rows := [row for row, words in enumerate(unlisted) if words]:
            chosen = Clozes(*(field[rows] for field in clozes))
            self._charge(chosen, each_token_alone=True)
            words = to_tensor(word for row in rows for word in unlisted[row])
            owners = np.repeat(np.arange(len(rows), dtype=np.int32), [len(unlisted[row]) for row in rows])
            scores[rows] += self._unlisted_shares(chosen, words, owners)
        return scores

    def words(self, texts: Sequence[str], labels: Sequence[int]) -> WordScores:
        """Scores each word of the texts, with it alone hidden."""
        encoded = self.encode(texts)
        words = sum(sum(each.starts_word) for each in encoded)
        units = sum(len(each.ids) * (min(len(each.ids), self.reader.window) + work.GUESS) for each in encoded)
        work.charge(units, f"weigh {work.counted(words, 'word')}")
        return self._words(to_tensor(texts), labels)

    def piece_distributions(self, clozes: Clozes) -> np.ndarray:
        """[R, pieces]: a pretrained model's log-probability of each of its pieces in each cloze's first blank."""
        self._charge(clozes)
        return self._piece_distributions(clozes)

    def discriminator_scorer(self, discriminator: Discriminator) -> Callable[[Clozes], np.ndarray]:
        """A function like `scores` that gives the discriminator's logits."""
        function = functools.partial(self.reader.discriminator_scores, discriminator)
        return functools.partial(self._in_parts, GraphFunction(function, [CLOZES_SPEC], self._eager_calls))

    def distributions(self, clozes: Clozes) -> np.ndarray:
        """[blanks, V]: the log-probability of every token in each blank, in reading order.

        A run of hidden tokens is one blank, so that a word is hidden in the same way whatever its pieces. The result is
        large, so give a few hundred blanks at a time.
        """
        continues_blank = clozes.is_hidden & np.pad(clozes.is_hidden[:, :-1], [(0, 0), (1, 0)])
        tokens = np.where(continues_blank, EMPTY, clozes.tokens)
        clozes = Clozes(tokens, clozes.is_hidden & ~continues_blank, clozes.labels)
        self._charge(clozes)
        row, slot = np.nonzero(clozes.is_hidden)
        found = np.zeros([len(row), self.reader.generator.vocab_size], np.float32)
        done = np.zeros(len(tokens), np.int32)
        rows_at_once = max(TOKENS_AT_ONCE // min(tokens.shape[1], self.reader.window), 1)
        while np.any(is_waiting := slot >= done[row]):
            rows = np.unique(row[is_waiting])[:rows_at_once]
            log_probs, done[rows] = self._next_distributions(Clozes(*(part[rows] for part in clozes)), done[rows])
            found[is_waiting & (slot < done[row])] = log_probs
        return found

    def _read_on(self, clozes: Clozes, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        batch, _, done = self.reader.next_windows(clozes, done)
        return self.reader.log_probs(batch, batch.targets[:, None], batch.missing[:, None]), done

    def _read_pieces(self, clozes: Clozes) -> tf.Tensor:
        batch, _, _ = self.reader.next_windows(clozes, tf.zeros_like(clozes.labels))
        return self.reader.generator.piece_log_probs(batch)

    def _in_parts(self, function: GraphFunction, clozes: Clozes) -> np.ndarray:
        self._charge(clozes)
        count, size = clozes.tokens.shape
        step = max(_SLOTS_AT_ONCE // size, 1)
        parts = [Clozes(*(field[first : first + step] for field in clozes)) for first in range(0, count, step)]
        return np.concatenate([np.zeros(0), *map(function, parts)])

    def _charge(self, clozes: Clozes, each_token_alone: bool = False) -> None:
        lengths = np.sum(clozes.tokens != EMPTY, axis=1)
        hidden = np.sum(clozes.is_hidden, axis=1)
        window = self.reader.window
        readings = np.where(lengths <= window, 1, np.minimum(hidden, 4 * lengths // window))
        readings = hidden if each_token_alone else readings
        units = np.sum(readings * np.minimum(lengths, window) + hidden * work.GUESS)
        work.charge(int(units), f"weigh {work.counted(int(hidden.sum()), 'word')}")
