"""Weighs the candidates that are in doubt again, with the generator's probability of each in its place.

The context is the excerpt as the frequencies of words alone would read it. Spans that lie a few words apart are hidden
in one pass, and a candidate of several words gets a pass of its own.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.candidates import Candidate
from maskgan_tf.inference.correction.excerpts import in_form_of
from maskgan_tf.inference.correction.lattice import Document, Span
from maskgan_tf.inference.correction.lexicon import UNLISTED_SHARE
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze

# Probabilities by frequencies alone.
_POSSIBLE = 1e-4  # A change that is less likely is forgotten.
# The generator is asked about a change that lies between these. A pretrained one is slow, and so is asked less.
_IN_DOUBT = (_POSSIBLE, 0.999)
_IN_DOUBT_IF_PRETRAINED = (0.005, 0.98)
_WORTH_A_PASS = 0.02

_APART = 3  # The fewest words between two blanks.
_REACH = 7  # How many words a pass reads on each side.
_MOST_LOSS = 3.0  # By how much a context can lower the log-frequency of each word of several.


class Edge(NamedTuple):
    """One candidate for one span."""

    span: Span
    candidate: Candidate
    share: float  # the probability that the path takes it, by frequencies alone
    log_frequency: float  # of its words
    gain: float | None = None  # what their context adds to that, if the generator was asked


def edges_of(document: Document, number: int) -> list[Edge]:
    """Those of an excerpt, in the order of their first tokens."""
    edges = []
    for span, on_path in zip(document.spans[number], document.on_path[number], strict=True):
        for candidate, share in zip(document.candidates[span.spelling], document.shares[span.spelling], strict=True):
            if on_path * share >= _POSSIBLE or not candidate.edits:
                log_frequency = document.log_frequency_of(candidate, span.spelling.text)
                edges.append(Edge(span, candidate, on_path * share, log_frequency))
    return edges


class _Context:
    """An excerpt, with the likeliest candidate of each span on its likeliest path."""

    def __init__(self, document: Document, number: int, edges: list[Edge]) -> None:
        self.edges = edges
        self._lexicon = document.lexicon
        self._excerpt = document.excerpts[number]
        listed = document.lexicon.listed
        self.doubtful_share, self.sure_share = _IN_DOUBT_IF_PRETRAINED if listed and listed.has_pieces else _IN_DOUBT
        self._path: dict[int, Edge] = {}  # By their first tokens.
        taken: set[int] = set()
        for edge in sorted(edges, key=lambda each: -each.share):
            tokens = range(edge.span.first, edge.span.stop)
            if edge.candidate.words and taken.isdisjoint(tokens):
                taken.update(tokens)
                self._path[edge.span.first] = edge

    def doubtful(self) -> list[Span]:
        """The spans that may change, and each of their tokens, which may stay."""
        changes = [edge for edge in self.edges if edge.candidate.edits]
        spans = {edge.span for edge in changes if self.doubtful_share <= edge.share < self.sure_share}
        tokens = {at for span in spans for at in range(span.first, span.stop)}
        spans |= {edge.span for edge in self.edges if edge.span.first in tokens and not edge.candidate.edits}
        # The generator has nothing to say about a span unless it lists one of its likelier candidates.
        likelier = (edge for edge in self.edges if edge.share >= self.doubtful_share and len(edge.candidate.words) == 1)
        return sorted(spans & {edge.span for edge in likelier if self._lexicon.is_listed(edge.candidate.words[0])})

    def written(self, edge: Edge) -> str:
        first, stop, _ = edge.span
        was = self._excerpt.spelling(first, stop)
        if not edge.candidate.edits:
            return was
        words = [(word, self._lexicon.spelling(word)) for word in edge.candidate.words]
        return in_form_of(was.replace("\n", ""), words, self._excerpt.tokens[first].opens_sentence)

    def parts(self, hidden: Sequence[tuple[Span, str]]) -> list[tuple[bool, str]]:
        """The texts around these spans and in them, each with whether it is hidden."""
        parts = []
        done = max(hidden[0][0].first - _REACH, 0)
        for span, text in hidden:
            parts += [*self._shown(done, span.first), (True, self._spaced(span.first, text))]
            done = span.stop
        return [*parts, *self._shown(done, min(done + _REACH, len(self._excerpt.tokens)))]

    def _shown(self, at: int, stop: int) -> Iterator[tuple[bool, str]]:
        while at < stop:
            yield False, self._excerpt.gaps[at].rstrip()
            edge = self._path.get(at)
            fits = edge is not None and edge.span.stop <= stop
            yield False, self._spaced(at, self.written(edge) if edge and fits else self._excerpt.tokens[at].text)
            at = edge.span.stop if edge and fits else at + 1
        yield False, self._excerpt.gaps[stop].rstrip()

    def _spaced(self, at: int, words: str) -> str:
        """To a pretrained model, the space before a word is part of it."""
        return f" {words}" if self._excerpt.gaps[at][-1:].isspace() else words


class ContextScorer:
    def __init__(self, runtime: Runtime, document: Document, label: int) -> None:
        self._runtime = runtime
        self._document = document
        self._label = label
        self._log_floor = math.log(max(runtime.calibration.unknown, 1e-4))
        self._ids: dict[str, list[int]] = {}

    def __call__(self, numbers: Sequence[int]) -> list[list[Edge]]:
        """The edges of some of the document's excerpts."""
        document = self._document
        contexts = [_Context(document, number, edges_of(document, number)) for number in numbers]
        gains: dict[tuple[_Context, Edge], float] = {}

        passes = [(context, spans) for context in contexts for spans in _in_passes(context.doubtful())]
        clozes = self._clozes([context.parts([(span, "x") for span in spans]) for context, spans in passes])
        for rows, table in work.giving_way(self._runtime.distributions(clozes)):
            blanks = [(passes[row][0], span) for row in rows for span in passes[row][1]]
            for (context, span), distribution in zip(blanks, table, strict=True):
                for edge in context.edges:
                    if edge.span == span and len(edge.candidate.words) == 1:
                        gains[context, edge] = self._gain(edge, distribution)

        several = [
            (context, edge)
            for context in contexts
            for edge in context.edges
            if len(edge.candidate.words) > 1 and _WORTH_A_PASS <= edge.share < context.sure_share
        ]
        clozes = self._clozes([context.parts([(edge.span, context.written(edge))]) for context, edge in several])
        for (context, edge), log_prob in zip(several, self._runtime.scores(clozes).tolist(), strict=True):
            gains[context, edge] = self._gain_of_several(edge, log_prob)
        return [[edge._replace(gain=gains.get((context, edge))) for edge in context.edges] for context in contexts]

    def _clozes(self, rows: Sequence[list[tuple[bool, str]]]) -> list[Cloze]:
        new = list({text for parts in rows for _, text in parts} - self._ids.keys())
        self._ids.update(zip(new, (encoded.ids for encoded in self._runtime.encode(new)), strict=True))
        unknown = [self._runtime.vocabulary.unknown]
        return [
            Cloze.of(((self._ids[text] or unknown * hidden, hidden) for hidden, text in parts), self._label)
            for parts in rows
        ]

    def _gain(self, edge: Edge, distribution: np.ndarray) -> float:
        """`distribution` has the log-probabilities [V] of the tokens in its place."""
        listed = self._document.lexicon.listed
        assert listed
        (word,) = edge.candidate.words
        if word in listed.ids:
            return float(np.logaddexp.reduce(distribution[listed.ids[word]])) - edge.log_frequency
        as_unlisted = np.logaddexp(distribution[self._runtime.vocabulary.unknown], self._log_floor)
        return float(as_unlisted) - math.log(UNLISTED_SHARE)

    def _gain_of_several(self, edge: Edge, log_prob: float) -> float:
        """The generator scored each unlisted word as `<unk>`, and its frequency says which such word it is."""
        document = self._document
        for word in edge.candidate.words:
            if not document.lexicon.is_listed(word):
                log_prob += document.log_frequency(word, edge.span.spelling.text) - math.log(UNLISTED_SHARE)
        return max(log_prob - edge.log_frequency, -_MOST_LOSS * len(edge.candidate.words))


def _in_passes(spans: Sequence[Span]) -> list[list[Span]]:
    """The spans, which are in order, in as few groups as keep them apart and close enough to share their context."""
    passes: list[list[Span]] = []
    for span in spans:
        fitting = next((each for each in passes if _APART <= span.first - each[-1].stop <= 2 * _REACH), None)
        if fitting is None:
            passes.append([span])
        else:
            fitting.append(span)
    return passes
