"""`SearchRunner`: runs the graph from Python, on one batch of texts."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.sampling import Sampler
from maskgan_tf.errors import UserError
from maskgan_tf.inference.filling.graph import FillArrays, FillGraph, GraphFeatures, SearchOptions
from maskgan_tf.inference.filling.new_words import NewWords
from maskgan_tf.inference.options import Decoding, Sampling
from maskgan_tf.inference.results import MOST_ALTERNATIVES
from maskgan_tf.inference.scoring.scorer import Scorer
from maskgan_tf.inference.tensors import (
    IDS,
    NUMBER,
    TEXT,
    TEXTS,
    GraphFunction,
    to_tensor,
)
from maskgan_tf.inference.work import SearchCost
from maskgan_tf.text import blanks, markers
from maskgan_tf.text.vocabulary import RESERVED

LONG_TEXT = 500  # In characters, or tokens of a sample. A longer search takes too many steps to run eagerly.

_REAL = tf.TensorSpec([])
_OPTIONS = [IDS, tf.TensorSpec([None], tf.bool), IDS, NUMBER, NUMBER, tf.TensorSpec([], tf.bool)]
SAMPLING_OPTIONS = [*_OPTIONS, Sampler(_REAL, NUMBER, _REAL, NUMBER, IDS)]


class AllowedWords(NamedTuple):
    """What `allow` and `ban` leave."""

    mask: np.ndarray  # bool [V]
    unlisted: list[str]  # the allowed words that the vocabulary does not list
    banned_unlisted: list[str]
    notices: tuple[str, ...]
    banned_phrases: list[str]  # what is banned and takes several tokens, so that no mask stops it


class SearchRunner:
    """A `FillGraph` for Python. Each form of the graph is traced when it is first needed."""

    def __init__(self, graph: FillGraph, scorer: Scorer, eager_calls: int = 0) -> None:
        self.graph = graph
        self.scorer = scorer
        tokenizer = graph.tokenizer
        self.cost = SearchCost(graph.window, blanks.most_word_tokens(tokenizer), tokenizer.unit != "other")
        self.fill_functions: dict[tuple[bool, GraphFeatures], GraphFunction] = {}
        self.new_words = NewWords(graph, scorer, eager_calls)
        self._eager_calls = eager_calls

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
        return function(to_tensor(texts), marker, *given, is_long=max(map(len, texts)) > LONG_TEXT)

    def allowed_words(
        self, options: Sampling, writes_unlisted: bool = False, bans_phrases: bool = False
    ) -> AllowedWords:
        """What is not one token is ignored, with a notice, unless the caller `writes_unlisted` or `bans_phrases`."""
        graph = self.graph
        allowed, allowed_unlisted, not_allowed, allowed_phrases = self._sort_words(options.allow)
        banned, banned_unlisted, not_banned, banned_phrases = self._sort_words(options.ban)
        not_allowed += allowed_phrases
        if not bans_phrases:
            not_banned += banned_phrases
        banned |= self.in_any_case(options.ban)
        if not (writes_unlisted and graph.tokenizer.unit == "words"):
            not_allowed += allowed_unlisted
            allowed_unlisted = []
        if not (graph.vocabulary.has_spelling or allowed_unlisted):
            not_banned += banned_unlisted
        notices = tuple(
            f"`{flag}` ignores what is not one token of the vocabulary: {', '.join(words)}."
            for flag, words in (("allow", not_allowed), ("ban", not_banned))
            if words
        )
        mask = graph.classes.fill & ~banned & (allowed if options.allow else True)
        if not (mask.any() or allowed_unlisted):
            raise UserError(" ".join(["--allow and --ban leave no word that the model knows.", *notices]))
        return AllowedWords(mask, allowed_unlisted, banned_unlisted, notices, banned_phrases)

    def in_any_case(self, words: Sequence[str]) -> np.ndarray:
        """bool [V]: the tokens that are one of the words. The case of an atom or a note is part of its meaning."""
        vocabulary = self.graph.vocabulary
        fold = str if self.graph.tokenizer.unit == "other" else str.casefold
        wanted = set(map(fold, words))
        tokens = vocabulary.tokens[: vocabulary.output_size]
        return np.array([fold(token) in wanted for token in tokens]) if wanted else np.zeros(len(tokens), bool)

    def _sort_words(self, words: Sequence[str]) -> tuple[np.ndarray, list[str], list[str], list[str]]:
        """Those that are listed, as bool [V]; one word but not listed; never written; and several listed tokens."""
        vocabulary = self.graph.vocabulary
        listed = np.zeros(vocabulary.output_size, bool)
        unlisted = []
        rest = []
        phrases = []
        for word, encoded in zip(words, self.scorer.encode(words) if words else [], strict=True):
            ids = vocabulary.without_spelling(encoded.ids)
            if len(ids) > 1 and word not in RESERVED and vocabulary.unknown not in ids:
                phrases.append(word)
            elif len(ids) != 1 or word in RESERVED:
                rest.append(word)
            elif ids[0] == vocabulary.unknown:
                unlisted.append(word)
            else:
                listed[ids[0]] = True
        return listed, unlisted, rest, phrases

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

        specs = [TEXTS, TEXT, *(SAMPLING_OPTIONS if is_sampled else _OPTIONS)]
        return self.fill_functions.setdefault((is_sampled, needed), GraphFunction(fill, specs, self._eager_calls))


def seed_of(options: Sampling) -> int:
    return secrets.randbits(31) if options.seed is None else options.seed


def refusal(text: str, problem: str) -> UserError:
    return UserError(f"In {text[:60]!r}: {problem}")


def sampler_of(options: Sampling, seed: int, first_draws: list[int], usual_temperature: float = 1.0) -> Sampler:
    temperature = options.temperature or usual_temperature
    return Sampler(temperature, options.top_k, options.top_p, seed, np.array(first_draws, np.int32))
