"""Runs the graph from Python: fills texts in batches and reads the arrays into `Result`s, and draws samples."""

import dataclasses
import functools
import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.sampling import Sampler
from maskgan_tf.errors import UserError
from maskgan_tf.inference import results
from maskgan_tf.inference.graph import FillArrays, FillGraph, GraphFeatures, SearchOptions
from maskgan_tf.inference.options import BATCH_TEXTS, MAX_SAMPLE_LENGTH, Decoding, Sampling
from maskgan_tf.inference.results import MOST_ALTERNATIVES, Fill, Result, ScoredBlanks
from maskgan_tf.inference.scoring import Clozes, Scorer
from maskgan_tf.inference.tensors import (
    IDS,
    NOT_UNICODE,
    NUMBER,
    TEXT,
    TEXTS,
    GraphFunction,
    is_unicode,
    to_tensor,
    to_text,
)
from maskgan_tf.inference.work import SearchCost
from maskgan_tf.text import blanks, markers
from maskgan_tf.text.blanks import EMPTY

_BATCH_CHARS = 1 << 19  # Texts times hypotheses times the longest text. It bounds the padding.
_LONG_TEXT = (
    500  # In characters, or tokens of a sample. The search of a longer one takes too many steps to run eagerly.
)
_SAMPLES_AT_ONCE = 128
_MOST_EMPTY_BATCHES = 20

_REAL = tf.TensorSpec([])
_OPTIONS = [IDS, tf.TensorSpec([None], tf.bool), IDS, NUMBER, NUMBER, tf.TensorSpec([], tf.bool)]
_SAMPLING_OPTIONS = [*_OPTIONS, Sampler(_REAL, NUMBER, _REAL, NUMBER, IDS)]


class AllowedTokens(NamedTuple):
    """What `allow` and `ban` leave."""

    mask: np.ndarray  # bool [V]
    notices: tuple[str, ...]


class SearchRunner:
    """A `FillGraph` for Python. Each form of the graph is traced when it is first needed."""

    def __init__(self, graph: FillGraph, scorer: Scorer, eager_calls: int = 0) -> None:
        self.graph = graph
        self.scorer = scorer
        tokenizer = graph.tokenizer
        self.cost = SearchCost(graph.window, blanks.most_word_tokens(tokenizer), tokenizer.unit != "other")
        self.fill_functions: dict[tuple[bool, GraphFeatures], GraphFunction] = {}
        self._eager_calls = eager_calls

        def write(prompts: tf.Tensor, length: tf.Tensor, *options: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return graph.write(prompts, length, SearchOptions(*options))

        self._write = GraphFunction(write, [TEXTS, NUMBER, *_SAMPLING_OPTIONS], eager_calls)

    def search(
        self,
        texts: list[str],
        decoding: Decoding,
        allowed: np.ndarray,
        sampler: Sampler | None = None,
        whole_text: bool = False,
    ) -> FillArrays:
        """Runs the graph on one batch. The result holds NumPy arrays."""
        self.cost.charge_fills(texts, decoding)
        options = SearchOptions(
            labels=np.full(len(texts), self.graph.vocabulary.label_id(decoding.label), np.int32),
            allowed=allowed,
            widths=np.full(len(texts), decoding.width, np.int32),
            wanted=decoding.width if decoding.rerank else decoding.num_fills,
            alternatives=min(decoding.width, MOST_ALTERNATIVES),
            whole_text=whole_text,
            sampler=sampler,
        )
        function = self._fill_function(sampler is not None, self._features(texts, decoding, whole_text))
        marker = markers.marker_pattern(decoding.blank)
        given = [part for part in options if part is not None]
        return function(to_tensor(texts), marker, *given, is_long=max(map(len, texts)) > _LONG_TEXT)

    def sample(self, count: int, length: int, prompt: str, sampling: Sampling, allowed: np.ndarray) -> Iterator[str]:
        """New texts, a batch at a time: `prompt`, and then up to `length` tokens."""
        if count < 0 or not 1 <= length <= MAX_SAMPLE_LENGTH:
            raise UserError(f"--count must be 0 or more, and --length from 1 to {MAX_SAMPLE_LENGTH:,}.")
        self.cost.charge_samples(prompt, count, length)
        labels = [self.graph.vocabulary.label_id(sampling.label)]
        seed = seed_of(sampling)
        drawn = 0
        empty_batches = 0
        while count > 0:
            size = min(count, _SAMPLES_AT_ONCE)
            options = SearchOptions(labels, allowed, [size], size, 0, False, _sampler(sampling, seed, [drawn]))
            texts, problems = self._write(to_tensor([prompt]), length, *options, is_long=length > _LONG_TEXT)
            if problems[0]:
                raise refusal(prompt, to_text(problems[0]))
            # No record is empty, so draw again; but not for ever, if that is all that the model writes.
            kept = [text for text in texts[0] if text.strip() or empty_batches > _MOST_EMPTY_BATCHES]
            empty_batches = 0 if kept else empty_batches + 1
            drawn += size
            count -= len(kept)
            yield from map(to_text, kept)

    def allowed_tokens(self, options: Sampling) -> AllowedTokens:
        mask = self.graph.classes.fill
        notices = []
        for flag, words in (("allow", options.allow), ("ban", options.ban)):
            if words:
                listed, ignored = self._tokens_of(words)
                mask = mask & (listed if flag == "allow" else ~listed)
                if ignored:
                    notices.append(f"`{flag}` ignores what is not one token of the vocabulary: {', '.join(ignored)}.")
        if not mask.any():
            raise UserError(" ".join(["--allow and --ban leave no word that the model knows.", *notices]))
        return AllowedTokens(mask, tuple(notices))

    def _tokens_of(self, words: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """bool [V], the tokens that are one of these words; and the words that are no token."""
        vocabulary = self.graph.vocabulary
        listed = np.zeros(vocabulary.output_size, bool)
        ignored = []
        for word, encoded in zip(words, self.scorer.encode(words), strict=True):
            ids = vocabulary.without_spelling(encoded.ids)
            if len(ids) == 1 and ids[0] != vocabulary.unknown:
                listed[ids[0]] = True
            else:
                ignored.append(word)
        return listed, ignored

    def _features(self, texts: list[str], decoding: Decoding, whole_text: bool) -> GraphFeatures:
        if decoding.blank is not None:
            return GraphFeatures(ranges=whole_text, patterns=False)
        joined = "\n".join(texts)
        has_word_of_pieces = blanks.spells_words(self.graph.tokenizer) and markers.may_have_word(joined)
        has_range = whole_text or has_word_of_pieces or markers.may_have_range(joined)
        return GraphFeatures(ranges=has_range, patterns=markers.most_patterns(joined) > 0)

    def _fill_function(self, is_sampled: bool, needed: GraphFeatures) -> GraphFunction:
        """A function that can do more than is needed serves too, if it exists already."""
        if (is_sampled, needed) in self.fill_functions:
            return self.fill_functions[is_sampled, needed]
        for (samples, features), function in self.fill_functions.items():
            if samples == is_sampled and all(has >= needs for has, needs in zip(features, needed, strict=True)):
                return function

        def fill(texts: tf.Tensor, marker: tf.Tensor, *options: tf.Tensor) -> FillArrays:
            return self.graph.fill(texts, marker, SearchOptions(*options), needed)

        specs = [TEXTS, TEXT, *(_SAMPLING_OPTIONS if is_sampled else _OPTIONS)]
        return self.fill_functions.setdefault((is_sampled, needed), GraphFunction(fill, specs, self._eager_calls))


class BatchFiller:
    """Fills many texts with one set of options, which it checks once. Call it with texts to get their `Result`s."""

    def __init__(
        self,
        runner: SearchRunner,
        decoding: Decoding,
        discriminator: Callable[[Clozes], np.ndarray] | None = None,
        repeats_draws: bool = False,
    ) -> None:
        """With a seed, a text that comes again gets new draws, unless the filler `repeats_draws`."""
        markers.marker_pattern(decoding.blank)  # Refuses a bad marker before any text is read.
        self._runner = runner
        self._decoding = decoding
        self._label = runner.graph.vocabulary.label_id(decoding.label)
        self._allowed = runner.allowed_tokens(decoding)
        self._discriminator = discriminator
        self._is_sampled = decoding.method == "sample"
        self._repeats_draws = repeats_draws
        self._times_seen: Counter[int] = Counter()

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        decoding = self._decoding
        for batch in _batches(texts, decoding.width):
            readable = [text if is_unicode(text) else "" for text in batch]
            sampler = _sampler(decoding, seed_of(decoding), self._first_draws(readable)) if self._is_sampled else None
            arrays = self._runner.search(readable, decoding, self._allowed.mask, sampler)
            if self._discriminator:
                logits = self._discriminator(self._as_clozes(arrays)).reshape(arrays.scores.shape)
                arrays = arrays._replace(scores=arrays.scores + decoding.rerank * logits)
            lists = FillArrays(*(part.tolist() for part in arrays))  # Lists are quicker to index.
            for row, text in enumerate(batch):
                yield self._read(text, row, lists) if is_unicode(text) else Result(text, [], error=NOT_UNICODE)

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

    def _as_clozes(self, arrays: FillArrays) -> Clozes:
        """A cloze for each fill of each text."""
        is_hidden = arrays.is_blank[:, None] & (arrays.tokens != EMPTY)
        tokens, is_hidden = (part.reshape(-1, part.shape[2]) for part in (arrays.tokens, is_hidden))
        return Clozes(tokens, is_hidden, np.full(len(tokens), self._label, np.int32))

    def _read(self, text: str, row: int, arrays: FillArrays) -> Result:
        """The result of the text in one row of the arrays."""
        start, stop = arrays.splits[row : row + 2]
        unknown = tuple(map(to_text, dict.fromkeys(filter(None, arrays.unknown[row]))))
        reasons = [to_text(reason) for reason in arrays.unfilled[start + 1 : stop : 2]]  # One for each marker.
        unfilled = tuple(number for number, reason in enumerate(reasons) if reason)
        result = functools.partial(Result, text, unknown=unknown, notices=self._allowed.notices)
        if arrays.problem[row] or (unfilled and not self._decoding.partial):
            return result([], error=to_text(arrays.problem[row]) or reasons[unfilled[0]])
        if not reasons:
            notices = [no_blank_notice(self._decoding.blank)] if text.strip() else []
            return result([Fill(text, [], 0.0, None, [], [], unknown)], notices=(*self._allowed.notices, *notices))

        fills = self._fills(row, arrays, unknown)
        if unfilled:
            fills = [_with_unfilled(fill, unfilled) for fill in fills]
        return result(fills, notices=(*self._allowed.notices, *dict.fromkeys(filter(None, reasons))))

    def _fills(self, row: int, arrays: FillArrays, unknown: tuple[str, ...]) -> list[Fill]:
        start, stop = arrays.splits[row : row + 2]
        sizes = arrays.sizes[start + 1 : stop : 2]
        ranked = zip(arrays.blanks[row], arrays.scores[row], arrays.probabilities[row], strict=True)
        found = [
            ScoredBlanks([to_text(blank) for blank in strings[: len(sizes)]], score, probability, unknown)
            for strings, score, probability in ranked
            if score > -math.inf
        ]
        found.sort(key=lambda each: -each.score)

        alternatives = []
        for number, size in enumerate(sizes):
            if size == 1 and not self._runner.graph.generator.causal_only:
                texts = [to_text(strings[number]) for strings in arrays.alternatives[row]]
                probabilities = arrays.alternative_probabilities[start + 1 + 2 * number]
                alternatives.append(results.ranked_alternatives(zip(texts, probabilities, strict=True)))
            else:
                alternatives.append(results.alternatives_among(found, number, size / sum(sizes)))

        between = [to_text(segment) for segment in arrays.segments[start:stop:2]]
        fills: list[Fill] = []
        seen = set()
        for each in found:
            fill = each.as_fill(between, alternatives)
            if self._is_sampled or fill.text not in seen:  # Different tokens can spell the same text.
                seen.add(fill.text)
                fills.append(fill)
            if len(fills) == self._decoding.num_fills:
                break
        return fills


def seed_of(options: Sampling) -> int:
    return secrets.randbits(31) if options.seed is None else options.seed


def refusal(text: str, problem: str) -> UserError:
    return UserError(f"In {text[:60]!r}: {problem}")


def no_blank_notice(marker: str | None) -> str:
    return f"The text has no blank, so it stays as it is. Write {marker or '___'} for one."


def _sampler(options: Sampling, seed: int, first_draws: list[int]) -> Sampler:
    return Sampler(options.temperature, options.top_k, options.top_p, seed, np.array(first_draws, np.int32))


def _with_unfilled(fill: Fill, unfilled: tuple[int, ...]) -> Fill:
    alternatives = [[] if number in unfilled else ranked for number, ranked in enumerate(fill.alternatives)]
    probability = None if len(unfilled) == len(fill.blanks) else fill.probability
    return dataclasses.replace(fill, probability=probability, alternatives=alternatives, unfilled=unfilled)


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
