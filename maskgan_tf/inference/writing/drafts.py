"""`Drafter`: the model goes on from prompts, and gives the probability of each token of a continuation.

Shapes: B prompts, K continuations of each, T tokens, W tokens that are asked about.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import BATCH_SPEC, Batch, Windows
from maskgan_tf.decoding.search import LOGITS_AT_ONCE
from maskgan_tf.inference.filling.graph import FillGraph, SearchOptions, WrittenArrays
from maskgan_tf.inference.filling.runner import LONG_TEXT, SAMPLING_OPTIONS, refusal, sampler_of
from maskgan_tf.inference.options import MAX_TEMPERATURE, MIN_TEMPERATURE, USUAL_TEMPERATURE, Sampling
from maskgan_tf.inference.scoring.scorer import Scorer
from maskgan_tf.inference.tensors import IDS, TEXTS, GraphFunction, to_tensor, to_text
from maskgan_tf.inference.writing import prose
from maskgan_tf.models.positions import Positions

_FILLS = [None, None, None]


class Continuation(NamedTuple):
    """`prompt + added` is the text."""

    prompt: str
    added: str
    has_ended: bool  # The model ended it, and not the limit on its length.


@dataclass
class DrawSource:
    """What all the draws of one call share. No prompt gets the same draw twice."""

    sampling: Sampling
    allowed: np.ndarray  # bool [V]
    seed: int
    drawn: Counter[str] = field(default_factory=Counter)

    def first_draws(self, prompts: Sequence[str], each: int) -> list[int]:
        numbers = []
        for prompt in prompts:
            numbers.append(self.drawn[prompt])
            self.drawn[prompt] += each
        return numbers


def chosen_temperature(card: Mapping[str, Any]) -> float:
    """The temperature that training chose, if the card has one that makes sense."""
    quality = card.get("quality")
    stored = quality.get("sampling_temperature") if isinstance(quality, Mapping) else None
    is_possible = isinstance(stored, int | float) and MIN_TEMPERATURE <= stored <= MAX_TEMPERATURE
    return float(stored) if stored and is_possible else USUAL_TEMPERATURE


class Drafter:
    def __init__(self, graph: FillGraph, scorer: Scorer, temperature: float, eager_calls: int = 0) -> None:
        """`temperature` serves where the options name none."""
        self.graph = graph
        self.scorer = scorer
        self.temperature = temperature
        self._record_ends = graph.classes.end & (graph.vocabulary.layout == "records")

        def write(
            prompts: tf.Tensor,
            lengths: tf.Tensor,
            least: tf.Tensor,
            stops: tf.Tensor,
            ends_word: tf.Tensor,
            *options: tf.Tensor,
        ) -> WrittenArrays:
            return graph.write(prompts, lengths, SearchOptions(*options), least, stops, ends_word)

        specs = [TEXTS, IDS, IDS, tf.TensorSpec([None], tf.bool), tf.TensorSpec([], tf.bool), *SAMPLING_OPTIONS]
        self._write = GraphFunction(write, specs, eager_calls)
        specs = [BATCH_SPEC, tf.TensorSpec(_FILLS, tf.int32), tf.TensorSpec(_FILLS, tf.bool), IDS]
        self._read = GraphFunction(self._read_graph, specs, eager_calls)

    @functools.cached_property
    def _sentence_ends(self) -> np.ndarray:
        tokens = self.graph.vocabulary.tokens[: self.graph.vocabulary.output_size]
        return self.graph.classes.end | [bool(prose.SENTENCE_END.fullmatch(token)) for token in tokens]

    def draw(
        self,
        source: DrawSource,
        prompts: Sequence[str],
        lengths: Sequence[int],
        least: Sequence[int],
        each: int = 1,
        one_sentence: bool = False,
        ends_word: bool = False,
    ) -> list[Continuation]:
        """`each` draft of every prompt, of at most its `lengths` tokens. No record ends before its `least` tokens.

        A draft may complete the last word of its prompt, unless it is `one_sentence` or the prompt `ends_word`.
        """
        count = len(prompts)
        sampling = source.sampling
        labels = [self.graph.vocabulary.label_id(sampling.label)] * count
        sampler = sampler_of(sampling, source.seed, source.first_draws(prompts, each), self.temperature)
        options = SearchOptions(labels, source.allowed, [each] * count, each, 0, False, sampler)
        stops = self._sentence_ends if one_sentence else self._record_ends
        is_long = max(lengths) > LONG_TEXT
        ends_word |= one_sentence
        written = self._write(to_tensor(prompts), lengths, least, stops, ends_word, *options, is_long=is_long)
        drafts = []
        for prompt, texts, have_ended, problem in zip(prompts, *written, strict=True):
            if problem:
                raise refusal(prompt, to_text(problem))
            for text, has_ended in zip(map(to_text, texts), have_ended, strict=True):
                shown = prompt.lstrip("\n")[: len(text)]  # A text has no line break at either end.
                drafts.append(Continuation(text[: len(shown)], text[len(shown) :], bool(has_ended)))
        return drafts

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """The tokens of each text, as the generator would write them."""
        return [self.graph.vocabulary.without_spelling(each.ids).tolist() for each in self.scorer.encode(texts)]

    def log_probs(
        self,
        prompts: Sequence[Sequence[int]],
        continuations: Sequence[Sequence[Sequence[int]]],
        labels: Sequence[int],
        asked: Sequence[int] = (),
    ) -> list[list[np.ndarray]]:
        """For each of the K continuations of each prompt, [its tokens, 1 + W].

        A row has the log-probability of the token that stands there, and then those of the `asked` tokens in its
        place, given only what comes before.
        """
        found: list[list[np.ndarray]] = []
        longest = max(sum(map(len, its)) for its in continuations)
        step = max(2 * LOGITS_AT_ONCE // (self.graph.generator.vocab_size * max(longest, 1)), 1)
        for first in range(0, len(prompts), step):
            rows = slice(first, first + step)
            batch, tokens, where = self._laid_out(prompts[rows], continuations[rows], labels[rows])
            log_probs = self._read(batch, tokens, where, np.array(asked, np.int32))
            parts = iter(np.split(log_probs, np.cumsum(where.sum(axis=2))))
            found += [[next(parts) for _ in its] for its in continuations[rows]]
        return found

    def _laid_out(
        self, prompts: Sequence[Sequence[int]], continuations: Sequence[Sequence[Sequence[int]]], labels: Sequence[int]
    ) -> tuple[Batch, np.ndarray, np.ndarray]:
        """Windows in which all after the prompt is hidden; the filled tokens [B, K, T]; and where those are new."""
        reach = self.graph.window // 2
        heads = [[label, *prompt][-reach - 1 :] for label, prompt in zip(labels, prompts, strict=True)]
        width = max(len(head) + max(map(len, its)) for head, its in zip(heads, continuations, strict=True))
        tokens = np.full([len(heads), len(continuations[0]), width + 1], self.graph.vocabulary.end, np.int32)
        where = np.zeros(tokens.shape, bool)
        for row, (head, its) in enumerate(zip(heads, continuations, strict=True)):
            for fill, ids in enumerate(its):
                tokens[row, fill, : len(head) + len(ids)] = [*head, *ids]
                where[row, fill, len(head) : len(head) + len(ids)] = True
        is_hidden = np.arange(width) >= np.array([[len(head) - 1] for head in heads])
        windows = Windows(tokens[:, 0], np.full(len(heads), width), np.array(labels, np.int32))
        return windows.hiding(is_hidden), tokens[:, :, 1:], where[:, :, 1:]

    def _read_graph(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
        log_probs = self.scorer.reader.log_probs(batch, tokens, where)
        own = Positions(where, self.graph.generator.compute).take(tokens)
        return tf.concat([tf.gather(log_probs, own[:, None], batch_dims=1), tf.gather(log_probs, asked, axis=1)], 1)
