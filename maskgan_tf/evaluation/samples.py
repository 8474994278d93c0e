"""Texts as token ids: the model's own, and real ones to set beside them.

`draw` bans no token, so it shows the model's own distribution. `draw_for_users` writes as `Infiller.sample` does.
"""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.decoding import rollout
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.models.interface import Generator
from maskgan_tf.models.noise import Noise
from maskgan_tf.objectives.user_reward import RestrictedGenerator
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

Ids = list[int]

_MOST_TOKENS = 10_000_000  # Of a larger corpus, only so much is read.
_BANDS = 6  # Of lengths, with equal shares of the real texts.
_MOST_ROUNDS = 6
_TOKENS_A_BATCH = 5_000


def fill(
    generator: Generator,
    vocabulary: Vocabulary,
    batch: Batch,
    temperature: float,
    seed: Sequence[int] = (0, 0),
    stop: rollout.Stop | None = None,
) -> list[Ids]:
    """Each row of the batch, with its blanks drawn. Runs eagerly, which costs little in batches this large."""
    batch = batch.as_tensors()
    noise = Noise(tf.constant(seed, tf.int64))
    context = generator.encode(batch)
    drawn = rollout.sample(generator, context, batch, noise, vocabulary.record_end, temperature, stop=stop)
    tokens = drawn.tokens.numpy()[:, 0]
    kept = (drawn.chosen[:, 0] | batch.given).numpy()
    return [row[where].tolist() for row, where in zip(tokens, kept, strict=True)]


def draw(infiller: Infiller, count: int, temperature: float, seed: int) -> list[Ids]:
    """Texts of a window's length, from the start of a record or line. A record stops at its end marker."""
    bos_ids = [infiller.model.vocabulary.end] * count
    return _draw(infiller, infiller.generator, bos_ids, temperature, seed, math.inf)


def draw_at_lengths(infiller: Infiller, count: int, temperature: float, seed: int, lengths: Sequence[int]) -> list[Ids]:
    """As `draw`, but each band of lengths gets its share among the `lengths`, as far as further draws can fill it."""
    edges = np.unique(np.quantile(lengths, np.arange(1, _BANDS) / _BANDS, method="lower"))
    wanted = np.bincount(np.searchsorted(edges, np.resize(lengths, count)), minlength=len(edges) + 1)
    kept: list[Ids] = []
    spare: list[Ids] = []
    for turn in range(_MOST_ROUNDS):
        for text in draw(infiller, count, temperature, seed + (turn << 32)):
            band = np.searchsorted(edges, len(text))
            (kept if wanted[band] > 0 else spare).append(text)
            wanted[band] -= 1
        if len(kept) == count:
            break
    return (kept + spare)[:count]


def draw_for_users(
    infiller: Infiller, bos_ids: Sequence[int], temperature: float, seed: int, deadline: float
) -> list[Ids]:
    """A text with no marker for each opener: a label's id, or the end marker for no label.

    It has only the first of them if `time.monotonic()` passes the deadline.
    """
    generator = RestrictedGenerator(infiller.generator, infiller.model.vocabulary)
    return _draw(infiller, generator, bos_ids, temperature, seed, deadline)


def draw_copies(
    infiller: Infiller, bos_ids: Sequence[int], temperature: float, seed: int, deadline: float, training: np.ndarray
) -> np.ndarray:
    """`are_copies` for the texts of `draw_for_users`, each written only as far as it takes to tell."""
    vocabulary = infiller.model.vocabulary
    generator = RestrictedGenerator(infiller.generator, vocabulary)
    is_copy = _copy_test(training, vocabulary.end)
    texts = _draw(infiller, generator, bos_ids, temperature, seed, deadline, is_wanted=is_copy)
    return np.array([is_copy(text) for text in texts], bool)


def _draw(
    infiller: Infiller,
    generator: Generator,
    bos_ids: Sequence[int],
    temperature: float,
    seed: int,
    deadline: float,
    is_wanted: Callable[[Ids], bool] = lambda _: True,
) -> list[Ids]:
    """A batch is left unfinished once none of its texts begins in a way that `is_wanted`."""
    model = infiller.model
    length = infiller.length
    size = max(_TOKENS_A_BATCH // length, 1)

    def stop(so_far: tf.Tensor) -> bool:
        return time.monotonic() >= deadline or not any(map(is_wanted, so_far.numpy()[:, 0].tolist()))

    texts: list[Ids] = []
    while len(texts) < len(bos_ids) and time.monotonic() < deadline:
        labels = np.array(bos_ids[len(texts) :][:size], np.int32)
        tokens = np.full((len(labels), length + 1), model.vocabulary.end, np.int32)
        tokens[:, 0] = labels
        batch = Windows(tokens, np.full(len(labels), length), labels).hiding(np.ones((len(labels), length), bool))
        drawn = fill(generator, model.vocabulary, batch, temperature, (seed, len(texts)), stop)
        if time.monotonic() < deadline:  # Otherwise they may be cut short.
            texts += drawn
    return texts


def running_text(split: Split, vocabulary: Vocabulary) -> np.ndarray:
    """int32 [N]: an end marker and then the records end to end, without spelling pieces."""
    return vocabulary.without_spelling(np.concatenate([[vocabulary.end], *split.head(_MOST_TOKENS).records()]))


def openings(split: Split, vocabulary: Vocabulary, length: int, count: int) -> list[Ids]:
    """The first `length` tokens of up to `count` records or lines, without spelling pieces, as samples have none."""
    rng = np.random.default_rng(0)
    if vocabulary.layout == "records":
        records = split.select(rng.permutation(len(split))[:count]).records()
        return [words_of(record, vocabulary)[:length] for record in records]
    ids = vocabulary.without_spelling(next(split.records()))
    starts = np.append(0, np.flatnonzero(ids[:-length] == vocabulary.end) + 1)
    return [ids[start : start + length].tolist() for start in rng.permutation(starts)[:count]]


def words_of(ids: np.ndarray, vocabulary: Vocabulary) -> Ids:
    """The ids without spelling pieces."""
    return vocabulary.without_spelling(ids).tolist()


def decoded(tokenizer: Tokenizer, texts: Sequence[Ids]) -> list[list[str]]:
    """Each token as it is written, with any space before it. An end marker is a line break."""
    padded = np.full((len(texts), max(map(len, texts), default=0)), -1, np.int32)
    for row, text in zip(padded, texts, strict=True):
        row[: len(text)] = text
    rows = tokenizer.spell(tf.constant(padded)).numpy()
    return [[word.decode() for word in row[: len(text)]] for row, text in zip(rows, texts, strict=True)]


def shown(tokenizer: Tokenizer, texts: Sequence[Ids]) -> list[list[str]]:
    """`decoded` for a reader: a record's end is left out, and a line's end is a slash."""
    if tokenizer.vocabulary.layout == "records":
        texts = [text[:-1] if text[-1:] == [tokenizer.end] else text for text in texts]
    return [[word.replace("\n", " / ") for word in words] for words in decoded(tokenizer, texts)]


def are_copies(texts: Sequence[Ids], training: np.ndarray, end: int) -> np.ndarray:
    """bool [texts]: whether each opens a record or line of the `running_text`, token for token to its own end."""
    is_copy = _copy_test(training, end)
    return np.array([is_copy(text) for text in texts], bool)


def _copy_test(training: np.ndarray, end: int) -> Callable[[Ids], bool]:
    """Tests one text as `are_copies` does. The starts are sorted once, so that each test reads few of them."""
    starts = np.flatnonzero(training[:-1] == end) + 1
    starts = starts[np.argsort(training[starts])]
    first_tokens = training[starts]

    def is_copy(text: Ids) -> bool:
        first, stop = np.searchsorted(first_tokens, np.array([text[0], text[0] + 1], first_tokens.dtype))
        matching = starts[first:stop]
        matching = matching[matching + len(text) <= len(training)]
        for offset, token in enumerate(text):
            matching = matching[training[matching + offset] == token]
            if not len(matching):
                return False
        return True

    return is_copy
