"""Lays clozes and continuations out as the padded arrays that the graph takes, in chunks of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from maskgan_tf.data.batching import Batch, Windows
from maskgan_tf.inference.graph.clozes import Clozes
from maskgan_tf.inference.templates import Cloze, Ids
from maskgan_tf.text.blanks import EMPTY

Item = TypeVar("Item")


def chunks(
    items: Iterable[Item], size: Callable[[Item], int], limit: int, padded: bool = False
) -> Iterator[list[Item]]:
    """Runs of items whose sizes add up to at most the limit. If they are `padded`, each counts as the largest.

    >>> list(chunks(["a", "bc", "d", "efghi"], len, 4))
    [['a', 'bc', 'd'], ['efghi']]
    """
    chunk: list[Item] = []
    total = 0
    largest = 0
    for item in items:
        its_size = size(item)
        if chunk and ((len(chunk) + 1) * max(largest, its_size) if padded else total + its_size) > limit:
            yield chunk
            chunk = []
            total = 0
            largest = 0
        chunk.append(item)
        total += its_size
        largest = max(largest, its_size)
    if chunk:
        yield chunk


def pack_clozes(clozes: Sequence[Cloze]) -> Clozes:
    """A row for each cloze.

    >>> pack_clozes([Cloze([[5], [7]], [[6]], label=0)]).is_hidden.tolist()
    [[False, True, False, False]]
    """
    tokens: list[int] = []
    is_hidden: list[bool] = []
    for cloze in clozes:
        for given, hidden in zip(cloze.given, [*cloze.hidden, ()], strict=True):
            tokens += [*given, *hidden]
            is_hidden += [False] * len(given) + [True] * len(hidden)
    lengths = np.array([cloze.size for cloze in clozes], int)
    exists = np.arange(lengths.max(initial=0) + 1) < lengths[:, None]
    labels = np.array([cloze.label for cloze in clozes], np.int32)
    packed = Clozes(np.full(exists.shape, EMPTY, np.int32), np.zeros(exists.shape, bool), labels)
    packed.tokens[exists] = tokens
    packed.is_hidden[exists] = is_hidden
    return packed


def pack_continuations(
    prompts: Sequence[Ids], continuations: Sequence[Sequence[Ids]], labels: Sequence[int], reach: int, end: int
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """Windows that show the last `reach` ids of each prompt, and hide all after it, so the text may end anywhere.

    Returns:
        The windows; each with its K continuations, int32 [B, K, T]; and where those are, bool [B, K, T].

    >>> pack_continuations([[5]], [[[6, 7], [8]]], labels=[0], reach=4, end=0)[1].tolist()
    [[[5, 6, 7, 0], [5, 8, 0, 0]]]
    """
    heads = [[label, *prompt][-reach - 1 :] for label, prompt in zip(labels, prompts, strict=True)]
    width = max(len(head) + max(map(len, its)) for head, its in zip(heads, continuations, strict=True))
    tokens = np.full([len(heads), len(continuations[0]), width + 1], end, np.int32)
    where = np.zeros(tokens.shape, bool)
    for row, (head, its) in enumerate(zip(heads, continuations, strict=True)):
        for fill, ids in enumerate(its):
            tokens[row, fill, : len(head) + len(ids)] = [*head, *ids]
            where[row, fill, len(head) : len(head) + len(ids)] = True
    is_hidden = np.arange(width) >= np.array([[len(head) - 1] for head in heads])
    windows = Windows(tokens[:, 0], np.full(len(heads), width), np.array(labels, np.int32))
    return windows.hiding(is_hidden), tokens[:, :, 1:], where[:, :, 1:]
