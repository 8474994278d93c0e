"""Weighs the candidates of an excerpt again, with the generator's probability of each in its place.

The context is the excerpt as the frequencies of words alone would read it. Every fifth span of that is hidden at
once, so five passes give a distribution for each. Other spans that may be on the path, and candidates of several
words, get passes of their own.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.excerpts import Excerpt, in_form_of
from maskgan_tf.inference.correction.lattice import Candidate, Document, Span
from maskgan_tf.inference.correction.lexicon import EDIT_COST, LONGEST_SPELLING, UNLISTED_SHARE
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze

_STRIDE = 5
_WORTH_A_PASS = 0.02  # The least probability, by frequencies alone, of what gets a pass of its own.
_REACH = 16  # How many ids such a pass reads on each side.
_NEIGHBOURS = 6
_HOPELESS = 7.0  # A word whose rough score is this far below that of the spelling itself is left out.
_MOST_LOSS = 6.0  # By how much a context can lower the log-frequency of each word of several.


class Edge(NamedTuple):
    """One candidate for one span."""

    span: Span
    candidate: Candidate
    log_frequency: float  # of its words
    log_prob: float  # of its words, in their context


class _Context:
    """An excerpt as ids, with the likeliest candidate of each span on its likeliest path."""

    def __init__(self, document: Document, number: int) -> None:
        self.excerpt = document.excerpts[number]
        self.spans = document.spans[number]
        self.on_path = dict(zip(self.spans, document.on_path[number], strict=True))
        self.path: dict[int, Span] = {}  # By their first tokens.
        self._written: dict[Span, str] = {}
        taken: set[int] = set()
        for span in sorted(self.spans, key=lambda each: -self.on_path[each]):
            tokens = range(span.first, span.stop)
            if document.candidates[span.spelling] and taken.isdisjoint(tokens):
                taken.update(tokens)
                self.path[span.first] = span
                best = document.candidates[span.spelling][int(np.argmax(document.shares[span.spelling]))]
                if best.words and best.edits and not self.excerpt.tokens[span.first].is_kept:
                    self._written[span] = self.written(document, span, best)

    def written(self, document: Document, span: Span, candidate: Candidate) -> str:
        lexicon = document.lexicon
        words = [lexicon.spellings[lexicon.index[word]] if word in lexicon.index else word for word in candidate.words]
        return in_form_of(self.excerpt.spelling(span.first, span.stop), words, span.first == 0)

    def parts(self, first: int, stop: int) -> Iterator[tuple[Span | None, str]]:
        """The gaps and words of the tokens from `first` to before `stop`, each as it is to be encoded."""
        excerpt = self.excerpt
        at = first
        while at < stop:
            yield None, excerpt.gaps[at].rstrip()
            span = self.path.get(at)
            if span and span.stop <= stop:
                yield span, self.spaced(at, self._written.get(span) or excerpt.spelling(at, span.stop))
                at = span.stop
            else:
                yield None, self.spaced(at, excerpt.tokens[at].text)
                at += 1
        yield None, excerpt.gaps[stop].rstrip()

    def spaced(self, at: int, words: str) -> str:
        """To a pretrained model, the space before a word is part of it."""
        return f" {words}" if self.excerpt.gaps[at][-1:].isspace() else words


class _ClozeText(NamedTuple):
    """A cloze, as strings, with the span or the edge that each of its blanks stands for."""

    context: _Context
    parts: list[tuple[bool, str]]  # whether each is hidden, and its text
    spans: list[Span]
    candidate: Candidate | None = None


class ContextScorer:
    def __init__(self, runtime: Runtime, document: Document, label: int) -> None:
        self._runtime = runtime
        self._document = document
        self._label = label
        self._log_floor = math.log(max(runtime.calibration.unknown, 1e-4))
        self._ids: dict[str, list[int]] = {}

    def __call__(self, numbers: Sequence[int]) -> list[tuple[Excerpt, list[Edge]]]:
        """The edges of some of the document's excerpts, in the order of their first tokens."""
        contexts = [_Context(self._document, number) for number in numbers]
        several_words = [row for context in contexts for row in self._rows_for_several_words(context)]
        log_probs = self._runtime.scores(self._clozes(several_words)).tolist()
        edges: dict[_Context, dict[Span, list[Edge]]] = {context: {} for context in contexts}

        rows = [row for context in contexts for row in self._rows_for_one_word(context)]
        for row, span, distribution in work.giving_way(self._distributions(rows)):
            edges[row.context][span] = list(self._one_word_edges(row.context, span, distribution))
        for context in contexts:  # Every token can stay as it is, even where that was not worth a pass.
            for span in context.spans:
                if span not in edges[context] and span.stop == span.first + 1:
                    edges[context][span] = [self._edge(span, Candidate((span.spelling,), ()))]
        for row, log_prob in zip(several_words, log_probs, strict=True):
            assert row.candidate
            edges[row.context].setdefault(row.spans[0], []).append(self._edge_of_several(row, log_prob))
        return [
            (context.excerpt, [edge for span in sorted(edges[context]) for edge in edges[context][span]])
            for context in contexts
        ]

    def _rows_for_one_word(self, context: _Context) -> Iterator[_ClozeText]:
        path = sorted(context.path.values())
        parts = list(context.parts(0, len(context.excerpt.tokens)))
        for offset in range(min(_STRIDE, len(path))):
            hidden = path[offset::_STRIDE]
            yield _ClozeText(context, [(span in hidden, text) for span, text in parts], hidden)
        for span, probability in context.on_path.items():
            if probability >= _WORTH_A_PASS and context.path.get(span.first) != span:
                yield self._own_row(context, span, "x")

    def _rows_for_several_words(self, context: _Context) -> Iterator[_ClozeText]:
        document = self._document
        for span, probability in context.on_path.items():
            if probability >= _WORTH_A_PASS and not context.excerpt.tokens[span.first].is_kept:
                for candidate, share in zip(
                    document.candidates[span.spelling], document.shares[span.spelling], strict=True
                ):
                    if len(candidate.words) > 1 and probability * share >= _WORTH_A_PASS / 4:
                        yield self._own_row(context, span, context.written(document, span, candidate), candidate)

    def _own_row(self, context: _Context, span: Span, words: str, candidate: Candidate | None = None) -> _ClozeText:
        before = [(False, text) for _, text in context.parts(0, span.first)][-_REACH - 1 :]
        after = [(False, text) for _, text in context.parts(span.stop, len(context.excerpt.tokens))][: _REACH + 1]
        return _ClozeText(context, [*before, (True, context.spaced(span.first, words)), *after], [span], candidate)

    def _clozes(self, rows: Sequence[_ClozeText]) -> list[Cloze]:
        new = list({text for row in rows for _, text in row.parts} - self._ids.keys())
        self._ids.update(zip(new, (encoded.ids for encoded in self._runtime.encode(new)), strict=True))
        unknown = [self._runtime.vocabulary.unknown]
        return [
            Cloze.of(((self._ids[text] or unknown * hidden, hidden) for hidden, text in row.parts), self._label)
            for row in rows
        ]

    def _distributions(self, rows: list[_ClozeText]) -> Iterator[tuple[_ClozeText, Span, np.ndarray]]:
        """The log-probabilities [V] of the tokens in each blank."""
        for numbers, table in self._runtime.distributions(self._clozes(rows)):
            blanks = [(rows[number], span) for number in numbers for span in rows[number].spans]
            for (row, span), log_probs in zip(blanks, table, strict=True):
                yield row, span, log_probs

    def _one_word_edges(self, context: _Context, span: Span, distribution: np.ndarray) -> Iterator[Edge]:
        """The candidates of at most one word. The context chooses among more neighbours than the frequencies did."""
        lexicon = self._document.lexicon
        as_unlisted = np.logaddexp(distribution[self._runtime.vocabulary.unknown], self._log_floor)
        gain_if_unlisted = float(as_unlisted) - math.log(UNLISTED_SHARE)

        def edge(*words: str) -> Edge:
            candidate = Candidate.of(span.spelling, *words)
            if words and words[0].isdecimal() and lexicon.listed.numbers.size:  # Any number fits where another does.
                return self._edge(span, candidate, float(np.logaddexp.reduce(distribution[lexicon.listed.numbers])))
            if words and lexicon.is_listed(words[0]):
                return self._edge(
                    span, candidate, float(lexicon.listed.log_probs(distribution, lexicon.index[words[0]]))
                )
            plain = self._edge(span, candidate)
            return plain._replace(log_prob=plain.log_frequency + gain_if_unlisted * len(words))

        least = -math.inf
        if span.stop == span.first + 1:
            as_it_stands = edge(span.spelling)
            least = as_it_stands.log_prob - _HOPELESS
            yield as_it_stands
        if context.excerpt.tokens[span.first].is_kept or len(span.spelling) > LONGEST_SPELLING:
            return
        is_short = any(not candidate.words for candidate in self._document.candidates[span.spelling])
        if is_short and not context.excerpt.is_part_of_name(span.first):
            yield edge()

        words, distances = lexicon.neighbours(span.letters)
        is_listed = words < len(lexicon.listed.forms)
        scores = lexicon.log_frequencies[words] + gain_if_unlisted
        scores[is_listed] = lexicon.listed.log_probs(distribution, words[is_listed])
        scores -= EDIT_COST * distances
        best = np.argsort(-scores)[:_NEIGHBOURS]
        forms = [lexicon.forms[word] for word in words[best[scores[best] > least]]]
        candidates = zip(self._document.candidates[span.spelling], self._document.shares[span.spelling], strict=True)
        forms += [
            candidate.words[0] for candidate, share in candidates if len(candidate.words) == 1 and share > _WORTH_A_PASS
        ]
        if span.stop == span.first + 1:
            forms += filter(lexicon.may_come_in, context.excerpt.tokens[span.first].alternatives)
        # No word list has every possessive and contraction, so the letters after an apostrophe are never just dropped.
        unchanged = (span.spelling, span.spelling.rpartition("'")[0])
        yield from (edge(form) for form in dict.fromkeys(forms) if form not in unchanged)

    def _edge_of_several(self, row: _ClozeText, log_prob: float) -> Edge:
        """The generator scored each unlisted word as `<unk>`, and its frequency says which such word it is."""
        assert row.candidate
        document = self._document
        (span,) = row.spans
        for word in row.candidate.words:
            if not document.lexicon.is_listed(word):
                log_prob += document.log_frequency(word, span.spelling) - math.log(UNLISTED_SHARE)
        edge = self._edge(span, row.candidate)
        return edge._replace(log_prob=max(log_prob, edge.log_frequency - _MOST_LOSS * len(row.candidate.words) / 2))

    def _edge(self, span: Span, candidate: Candidate, log_prob: float | None = None) -> Edge:
        log_frequency = sum(self._document.log_frequency(word, span.spelling) for word in candidate.words)
        return Edge(span, candidate, log_frequency, log_frequency if log_prob is None else log_prob)
