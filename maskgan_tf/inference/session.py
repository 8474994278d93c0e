"""Filling many texts with one set of options: batching, tracing, seeds and reranking."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.sampling import Sampler
from maskgan_tf.errors import UserError
from maskgan_tf.inference import answers
from maskgan_tf.inference.graph import Features, Filled, FillGraph, Job
from maskgan_tf.inference.graph_cache import cached_graph
from maskgan_tf.inference.options import BATCH_TEXTS, Decoding, Sampling
from maskgan_tf.inference.results import Result
from maskgan_tf.inference.tensors import (
    IDS,
    NOT_UNICODE,
    NUMBER,
    TEXT,
    TEXTS,
    as_numpy,
    compiled,
    is_unicode,
    to_tensor,
)
from maskgan_tf.store.model import Model
from maskgan_tf.text import blanks, markers
from maskgan_tf.text.blanks import EMPTY

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

_BATCH_CHARS = 1 << 19  # Texts times hypotheses times the longest text: bounds the padding.

_REAL = tf.TensorSpec([])
_JOB = [IDS, tf.TensorSpec([None], tf.bool), IDS, NUMBER, NUMBER, tf.TensorSpec([], tf.bool)]
_SAMPLED_JOB = [*_JOB, Sampler(_REAL, NUMBER, _REAL, NUMBER, IDS)]


class Traces:
    """A `FillGraph` as functions, each traced when it is first needed. They end with the fields of a `Job`."""

    def __init__(self, graph: FillGraph) -> None:
        self._graph = graph
        self._cache_key: str | None = None
        self.fills: dict[tuple[bool, Features], Callable] = {}

        def write(prompts: tf.Tensor, length: tf.Tensor, *job: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return graph.write(prompts, length, Job(*job))

        self.write = compiled(write, TEXTS, NUMBER, *_SAMPLED_JOB)

    def keep_in_cache(self, model: Model, guidance: float) -> None:
        """From now on a graph for filling is read from the cache, or left there for the next process."""
        graph = self._graph
        shape = (model.config.model, graph.search.length, model.blind, graph.calibration, guidance)
        self._cache_key = f"{shape}{model.vocabulary.to_json()}"

    def fill(self, is_sampled: bool, needed: Features) -> Callable:
        """One that can do more than is needed serves, if it is traced already."""
        if (is_sampled, needed) in self.fills:
            return self.fills[is_sampled, needed]
        for (samples, features), function in self.fills.items():
            if samples == is_sampled and all(has >= needs for has, needs in zip(features, needed, strict=True)):
                return function

        def fill(texts: tf.Tensor, marker: tf.Tensor, *job: tf.Tensor) -> Filled:
            return self._graph.fill(texts, marker, Job(*job), needed)

        function = compiled(fill, TEXTS, TEXT, *(_SAMPLED_JOB if is_sampled else _JOB))
        self.fills[is_sampled, needed] = self._cached(function, is_sampled, needed) if self._cache_key else function
        return self.fills[is_sampled, needed]

    def _cached(self, function: Callable, is_sampled: bool, features: Features) -> Callable:
        owner = (self._graph, self._graph.matcher if features.patterns else None)
        flat = cached_graph(function, owner, f"{self._cache_key}{is_sampled}{features}")
        return lambda *arguments: Filled(*flat(*arguments))


def seed_of(options: Sampling) -> int:
    return secrets.randbits(31) if options.seed is None else options.seed


def sampler_of(options: Sampling, seed: int, first_draws: list[int]) -> Sampler:
    return Sampler(options.temperature, options.top_k, options.top_p, seed, np.array(first_draws, np.int32))


class Session:
    """Call it with texts to get their `Result`s. It checks the options once."""

    def __init__(self, infiller: "Infiller", decoding: Decoding, repeats_draws: bool = False) -> None:
        """With a seed, a text that comes again gets new draws, unless the session `repeats_draws`."""
        self._infiller = infiller
        self._decoding = decoding
        self._marker = markers.marker_pattern(decoding.blank)
        self._label = infiller.model.vocabulary.label_id(decoding.label)
        self._allowed = infiller.allowed(decoding)
        self._judge = infiller.discriminator_logits if decoding.rerank else None
        self._is_sampled = decoding.method == "sample"
        self._repeats_draws = repeats_draws
        self._times_seen: Counter[int] = Counter()

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        decoding = self._decoding
        is_blind = self._infiller.model.blind
        for batch in _batches(texts, decoding.width):
            filled = self.search([text if is_unicode(text) else "" for text in batch])
            if self._judge:
                logits = self._fill_logits(self._judge, filled)
                filled = filled._replace(scores=filled.scores + decoding.rerank * logits)
            lists = answers.as_lists(filled)
            for row, text in enumerate(batch):
                if is_unicode(text):
                    yield answers.read(text, row, lists, decoding.num_fills, self._is_sampled, is_blind)
                else:
                    yield Result(text, [], error=NOT_UNICODE)

    def search(self, texts: list[str], whole_text: bool = False) -> Filled:
        """Runs the graph on one batch. The result holds NumPy arrays."""
        decoding = self._decoding
        job = Job(
            labels=np.full(len(texts), self._label, np.int32),
            allowed=self._allowed,
            widths=np.full(len(texts), decoding.width, np.int32),
            wanted=decoding.width if decoding.rerank else decoding.num_fills,
            alternatives=min(decoding.width, answers.MOST_ALTERNATIVES),
            whole_text=whole_text,
            sampler=sampler_of(decoding, seed_of(decoding), self._first_draws(texts)) if self._is_sampled else None,
        )
        function = self._infiller.traces.fill(self._is_sampled, self._features(texts, whole_text))
        return as_numpy(function(to_tensor(texts), self._marker, *(part for part in job if part is not None)))

    def _features(self, texts: list[str], whole_text: bool) -> Features:
        if self._decoding.blank is not None:
            return Features(ranges=whole_text, patterns=False)
        joined = "\n".join(texts)
        has_spelt_word = blanks.spells_words(self._infiller.tokenizer) and markers.may_have_word(joined)
        has_range = whole_text or has_spelt_word or markers.may_have_range(joined)
        return Features(ranges=has_range, patterns=markers.most_patterns(joined) > 0)

    def _first_draws(self, texts: list[str]) -> list[int]:
        width = self._decoding.width
        if self._decoding.seed is None:  # Each batch has a seed of its own.
            return [row * width for row in range(len(texts))]
        if self._repeats_draws:
            return [0] * len(texts)
        draws = []
        for text in texts:
            draws.append(self._times_seen[hash(text)] * width % 2**31)
            self._times_seen[hash(text)] += 1
        return draws

    def _fill_logits(self, judge: Callable, filled: Filled) -> np.ndarray:
        """[B, K]: the discriminator's logits, summed over each fill."""
        totals = []
        for tokens, is_blank in zip(filled.tokens, filled.is_blank, strict=True):
            order = np.argsort(tokens == EMPTY, axis=1, kind="stable")
            closed_up = np.take_along_axis(tokens, order, axis=1)
            groups = (is_blank[order] & (closed_up != EMPTY)).astype(np.int32)
            totals.append(judge(closed_up, groups, [self._label] * len(tokens)).numpy().sum(axis=1))
        return np.stack(totals)


def _batches(texts: Iterable[str], hypotheses: int) -> Iterator[list[str]]:
    """Batches whose size, padding and patterns are bounded."""
    batch: list[str] = []
    longest = 0
    patterns = 0
    try:
        for text in texts:
            its_patterns = markers.most_patterns(text)
            padded = (len(batch) + 1) * hypotheses * max(longest, len(text))
            if batch and (padded > _BATCH_CHARS or patterns + its_patterns > markers.MAX_PATTERNS):
                yield batch
                batch = []
            longest = max(longest, len(text)) if batch else len(text)
            patterns = patterns + its_patterns if batch else its_patterns
            batch.append(text)
            if len(batch) == BATCH_TEXTS:
                yield batch
                batch = []
    except UserError:  # A bad line in a file must not cost the good ones before it.
        if batch:
            yield batch
        raise
    if batch:
        yield batch
