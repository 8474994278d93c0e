"""Texts as token ids: the model's own, and real ones to set beside them.

Unlike `Infiller.sample`, these ban no token and use no search, so they show the model's own distribution.
"""

import math
import time
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.decoding import rollout
from maskgan_tf.evaluation.quality.restoration import rows_in_time
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.models.noise import Noise
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

Ids = list[int]

_FIRST_BATCH = 16  # Small, so that a slow model overruns a deadline by little.
_TOKENS_A_BATCH = 5_000


def fill(infiller: Infiller, batch: Batch, temperature: float, seed: Sequence[int] = (0, 0)) -> list[Ids]:
    """Each row of the batch, with its blanks drawn. Runs eagerly, which costs little in batches this large."""
    generator = infiller.generator
    end = infiller.model.vocabulary.record_end
    batch = batch.as_tensors()
    context = generator.encode(batch.blind() if infiller.model.blind else batch)
    drawn = rollout.sample(generator, context, batch, Noise(tf.constant(seed, tf.int64)), end, temperature)
    tokens = drawn.tokens.numpy()[:, 0]
    kept = (drawn.chosen[:, 0] | batch.given).numpy()
    return [row[where].tolist() for row, where in zip(tokens, kept, strict=True)]


def draw(infiller: Infiller, count: int, temperature: float, seed: int, deadline: float = math.inf) -> list[Ids]:
    """Texts of a window's length, from the start of a record or line. A record stops at its end marker.

    There are fewer if `time.monotonic()` nears the deadline.
    """
    length = infiller.length
    largest_batch = max(_TOKENS_A_BATCH // length, 1)
    size = largest_batch if deadline == math.inf else min(_FIRST_BATCH, largest_batch)
    texts: list[Ids] = []
    while (rows := min(size, count - len(texts))) > 0:
        started = time.monotonic()
        ends = np.full((rows, length + 1), infiller.tokenizer.end, np.int32)
        batch = Windows(ends, np.full(rows, length), ends[:, 0]).hiding(np.ones((rows, length), bool))
        texts += fill(infiller, batch, temperature, (seed, len(texts)))
        size = rows_in_time(rows, started, deadline, largest_batch)
    return texts


def openings(split: Split, vocabulary: Vocabulary, length: int, count: int) -> list[Ids]:
    """The first `length` tokens of up to `count` records or lines, without spelling pieces, as samples have none."""
    rng = np.random.default_rng(0)
    if vocabulary.layout == "records":
        records = split.select(rng.permutation(len(split))[:count]).records()
        return [words_of(record, vocabulary)[:length] for record in records]
    ids = next(split.records())
    ids = ids[~vocabulary.spelling_pieces[ids]]
    starts = np.append(0, np.flatnonzero(ids[:-length] == vocabulary.end) + 1)
    return [ids[start : start + length].tolist() for start in rng.permutation(starts)[:count]]


def words_of(ids: np.ndarray, vocabulary: Vocabulary) -> Ids:
    """The ids without spelling pieces."""
    return ids[~vocabulary.spelling_pieces[ids]].tolist()


def spelt(tokenizer: Tokenizer, texts: Sequence[Ids]) -> list[list[str]]:
    """Each token as it is written, with any space before it. An end marker is a line break."""
    padded = np.full((len(texts), max(map(len, texts), default=0)), -1, np.int32)
    for row, text in zip(padded, texts, strict=True):
        row[: len(text)] = text
    rows = tokenizer.spell(tf.constant(padded)).numpy()
    return [[word.decode() for word in row[: len(text)]] for row, text in zip(rows, texts, strict=True)]


def shown(tokenizer: Tokenizer, texts: Sequence[Ids]) -> list[list[str]]:
    """`spelt` for a reader: a record's end is left out, and a line's end is a slash."""
    if tokenizer.vocabulary.layout == "records":
        texts = [text[:-1] if text[-1:] == [tokenizer.end] else text for text in texts]
    return [[word.replace("\n", " / ") for word in words] for words in spelt(tokenizer, texts)]


def copied_share(texts: Sequence[Ids], training: np.ndarray, end: int) -> float:
    """The share of texts that open a record or line of the `running_text`, token for token to their own end."""
    starts = np.flatnonzero(training[:-1] == end) + 1
    first_tokens = training[starts]
    copies = 0
    for text in texts:
        matching = starts[(first_tokens == text[0]) & (starts + len(text) <= len(training))]
        for offset, token in enumerate(text):
            matching = matching[training[matching + offset] == token]
        copies += len(matching) > 0
    return copies / len(texts)
