"""Weighs the readings of a passage again, with the generator's probability of each in its place.

The context is the passage as the frequencies of words alone would read it. Every fifth stretch of that is hidden at
once, so five passes give a distribution for each. Other stretches that may be on the path, and readings of several
words, get passes of their own.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.lattice import Document, Reading, Stretch
from maskgan_tf.inference.correction.lexicon import EDIT_COST, LONGEST_SPELLING, UNLISTED_SHARE
from maskgan_tf.inference.correction.passages import Passage, in_form_of
from maskgan_tf.inference.scoring.clozes import Clozes
from maskgan_tf.inference.scoring.scorer import Scorer

_STRIDE = 5
_WORTH_A_PASS = 0.02  # The least probability, by frequencies alone, of what gets a pass of its own.
_REACH = 16  # How many ids such a pass reads on each side.
_NEIGHBOURS = 6
_HOPELESS = 7.0  # A word whose rough score is this far below that of the spelling itself is left out.
_MOST_LOSS = 6.0  # By how much a context can lower the log-frequency of each word of several.
_LOGITS_AT_ONCE = 1 << 24


class Edge(NamedTuple):
    """One reading of one stretch."""

    stretch: Stretch
    reading: Reading
    log_frequency: float  # of its words
    log_prob: float  # of its words, in their context


class _Draft:
    """A passage as ids, with the likeliest reading of each stretch on its likeliest path."""

    def __init__(self, document: Document, number: int) -> None:
        self.passage = document.passages[number]
        self.stretches = document.stretches[number]
        self.on_path = dict(zip(self.stretches, document.on_path[number], strict=True))
        self.path: dict[int, Stretch] = {}  # By their first tokens.
        self._written: dict[Stretch, str] = {}
        taken: set[int] = set()
        for stretch in sorted(self.stretches, key=lambda each: -self.on_path[each]):
            tokens = range(stretch.first, stretch.stop)
            if document.readings[stretch.spelling] and taken.isdisjoint(tokens):
                taken.update(tokens)
                self.path[stretch.first] = stretch
                best = document.readings[stretch.spelling][int(np.argmax(document.shares[stretch.spelling]))]
                if best.words and best.slips and not self.passage.tokens[stretch.first].is_kept:
                    self._written[stretch] = self.written(document, stretch, best)

    def written(self, document: Document, stretch: Stretch, reading: Reading) -> str:
        lexicon = document.lexicon
        words = [lexicon.spellings[lexicon.index[word]] if word in lexicon.index else word for word in reading.words]
        return in_form_of(self.passage.spelling(stretch.first, stretch.stop), words, stretch.first == 0)

    def parts(self, first: int, stop: int) -> Iterator[tuple[Stretch | None, str]]:
        """The gaps and words of the tokens from `first` to before `stop`, each as it is to be encoded."""
        passage = self.passage
        at = first
        while at < stop:
            yield None, passage.gaps[at].rstrip()
            stretch = self.path.get(at)
            if stretch and stretch.stop <= stop:
                yield stretch, self.spaced(at, self._written.get(stretch) or passage.spelling(at, stretch.stop))
                at = stretch.stop
            else:
                yield None, self.spaced(at, passage.tokens[at].text)
                at += 1
        yield None, passage.gaps[stop].rstrip()

    def spaced(self, at: int, words: str) -> str:
        """To a pretrained model, the space before a word is part of it."""
        return f" {words}" if self.passage.gaps[at][-1:].isspace() else words


class _ClozeText(NamedTuple):
    """A cloze, as strings, with the stretch or the edge that each of its blanks stands for."""

    draft: _Draft
    parts: list[tuple[bool, str]]  # whether each is hidden, and its text
    stretches: list[Stretch]
    reading: Reading | None = None


class ContextScorer:
    def __init__(self, scorer: Scorer, document: Document, label: int, unknown_floor: float) -> None:
        """`unknown_floor` is the chance of an unlisted word, beyond what the generator gives `<unk>`."""
        self._scorer = scorer
        self._document = document
        self._label = label
        self._log_floor = math.log(max(unknown_floor, 1e-4))
        self._ids: dict[str, list[int]] = {}

    def __call__(self, numbers: Sequence[int]) -> list[tuple[Passage, list[Edge]]]:
        """The edges of some of the document's passages, in the order of their first tokens."""
        drafts = [_Draft(self._document, number) for number in numbers]
        several_words = [row for draft in drafts for row in self._rows_for_several_words(draft)]
        log_probs = self._scorer.scores(self._clozes(several_words)).tolist() if several_words else []
        edges: dict[_Draft, dict[Stretch, list[Edge]]] = {draft: {} for draft in drafts}

        rows = [row for draft in drafts for row in self._rows_for_one_word(draft)]
        for row, stretch, distribution in work.giving_way(self._distributions(rows)):
            edges[row.draft][stretch] = list(self._one_word_edges(row.draft, stretch, distribution))
        for draft in drafts:  # Every token can stay as it is, even where that was not worth a pass.
            for stretch in draft.stretches:
                if stretch not in edges[draft] and stretch.stop == stretch.first + 1:
                    edges[draft][stretch] = [self._edge(stretch, Reading((stretch.spelling,), ()))]
        for row, log_prob in zip(several_words, log_probs, strict=True):
            assert row.reading
            edges[row.draft].setdefault(row.stretches[0], []).append(self._edge_of_several(row, log_prob))
        return [
            (draft.passage, [edge for stretch in sorted(edges[draft]) for edge in edges[draft][stretch]])
            for draft in drafts
        ]

    def _rows_for_one_word(self, draft: _Draft) -> Iterator[_ClozeText]:
        path = sorted(draft.path.values())
        parts = list(draft.parts(0, len(draft.passage.tokens)))
        for offset in range(min(_STRIDE, len(path))):
            hidden = path[offset::_STRIDE]
            yield _ClozeText(draft, [(stretch in hidden, text) for stretch, text in parts], hidden)
        for stretch, probability in draft.on_path.items():
            if probability >= _WORTH_A_PASS and draft.path.get(stretch.first) != stretch:
                yield self._own_row(draft, stretch, "x")

    def _rows_for_several_words(self, draft: _Draft) -> Iterator[_ClozeText]:
        document = self._document
        for stretch, probability in draft.on_path.items():
            if probability >= _WORTH_A_PASS and not draft.passage.tokens[stretch.first].is_kept:
                for reading, share in zip(
                    document.readings[stretch.spelling], document.shares[stretch.spelling], strict=True
                ):
                    if len(reading.words) > 1 and probability * share >= _WORTH_A_PASS / 4:
                        yield self._own_row(draft, stretch, draft.written(document, stretch, reading), reading)

    def _own_row(self, draft: _Draft, stretch: Stretch, words: str, reading: Reading | None = None) -> _ClozeText:
        before = [(False, text) for _, text in draft.parts(0, stretch.first)][-_REACH - 1 :]
        after = [(False, text) for _, text in draft.parts(stretch.stop, len(draft.passage.tokens))][: _REACH + 1]
        return _ClozeText(draft, [*before, (True, draft.spaced(stretch.first, words)), *after], [stretch], reading)

    def _clozes(self, rows: Sequence[_ClozeText]) -> Clozes:
        new = list({text for row in rows for _, text in row.parts} - self._ids.keys())
        if new:
            self._ids.update(zip(new, (encoded.ids for encoded in self._scorer.encode(new)), strict=True))
        reach = self._scorer.reader.window + 1
        tokens: list[list[int]] = [[] for _ in rows]
        is_hidden: list[list[bool]] = [[] for _ in rows]
        for number, row in enumerate(rows):
            for hidden, text in row.parts:
                ids = self._ids[text] or [self._scorer.tokenizer.unknown] * hidden
                if not hidden and len(ids) > 2 * reach:  # No window shows the middle, and all rows are padded to it.
                    ids = ids[:reach] + ids[-reach:]
                tokens[number] += ids
                is_hidden[number] += [hidden] * len(ids)
        return Clozes.of(tokens, is_hidden, [self._label] * len(rows))

    def _distributions(self, rows: list[_ClozeText]) -> Iterator[tuple[_ClozeText, Stretch, np.ndarray]]:
        """The log-probabilities [V] of the tokens in each blank. Rows of like length are read together."""
        rows = sorted(rows, key=lambda row: len(row.parts))
        most_blanks = _LOGITS_AT_ONCE // self._scorer.reader.generator.vocab_size
        batch_of_row = np.cumsum([len(row.stretches) for row in rows]) // most_blanks
        for batch in np.unique(batch_of_row):
            some = [rows[number] for number in np.flatnonzero(batch_of_row == batch)]
            blanks = [(row, stretch) for row in some for stretch in row.stretches]
            for (row, stretch), log_probs in zip(blanks, self._scorer.distributions(self._clozes(some)), strict=True):
                yield row, stretch, log_probs

    def _one_word_edges(self, draft: _Draft, stretch: Stretch, distribution: np.ndarray) -> Iterator[Edge]:
        """The readings of at most one word. The context chooses among many more neighbours than the frequencies did."""
        lexicon = self._document.lexicon
        as_unlisted = np.logaddexp(distribution[self._scorer.tokenizer.unknown], self._log_floor)
        gain_if_unlisted = float(as_unlisted) - math.log(UNLISTED_SHARE)

        def edge(*words: str) -> Edge:
            reading = Reading.of(stretch.spelling, *words)
            if words and words[0].isdecimal() and lexicon.listed.numbers.size:  # Any number fits where another does.
                return self._edge(stretch, reading, float(np.logaddexp.reduce(distribution[lexicon.listed.numbers])))
            if words and lexicon.is_listed(words[0]):
                return self._edge(
                    stretch, reading, float(lexicon.listed.log_probs(distribution, lexicon.index[words[0]]))
                )
            plain = self._edge(stretch, reading)
            return plain._replace(log_prob=plain.log_frequency + gain_if_unlisted * len(words))

        least = -math.inf
        if stretch.stop == stretch.first + 1:
            as_it_stands = edge(stretch.spelling)
            least = as_it_stands.log_prob - _HOPELESS
            yield as_it_stands
        if draft.passage.tokens[stretch.first].is_kept or len(stretch.spelling) > LONGEST_SPELLING:
            return
        is_short = any(not reading.words for reading in self._document.readings[stretch.spelling])
        if is_short and not draft.passage.is_part_of_name(stretch.first):
            yield edge()

        words, distances = lexicon.neighbours(stretch.letters)
        is_listed = words < len(lexicon.listed.forms)
        scores = lexicon.log_frequencies[words] + gain_if_unlisted
        scores[is_listed] = lexicon.listed.log_probs(distribution, words[is_listed])
        scores -= EDIT_COST * distances
        best = np.argsort(-scores)[:_NEIGHBOURS]
        forms = [lexicon.forms[word] for word in words[best[scores[best] > least]]]
        readings = zip(self._document.readings[stretch.spelling], self._document.shares[stretch.spelling], strict=True)
        forms += [reading.words[0] for reading, share in readings if len(reading.words) == 1 and share > _WORTH_A_PASS]
        # No word list has every possessive and contraction, so the letters after an apostrophe are never just dropped.
        unchanged = (stretch.spelling, stretch.spelling.rpartition("'")[0])
        yield from (edge(form) for form in dict.fromkeys(forms) if form not in unchanged)

    def _edge_of_several(self, row: _ClozeText, log_prob: float) -> Edge:
        """The generator scored each unlisted word as `<unk>`, and its frequency says which such word it is."""
        assert row.reading
        document = self._document
        (stretch,) = row.stretches
        for word in row.reading.words:
            if not document.lexicon.is_listed(word):
                log_prob += document.log_frequency(word, stretch.spelling) - math.log(UNLISTED_SHARE)
        edge = self._edge(stretch, row.reading)
        return edge._replace(log_prob=max(log_prob, edge.log_frequency - _MOST_LOSS * len(row.reading.words) / 2))

    def _edge(self, stretch: Stretch, reading: Reading, log_prob: float | None = None) -> Edge:
        log_frequency = sum(self._document.log_frequency(word, stretch.spelling) for word in reading.words)
        return Edge(stretch, reading, log_frequency, log_frequency if log_prob is None else log_prob)
