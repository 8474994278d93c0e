"""The candidates of a document's excerpts, weighed by the frequencies of words alone.

A *span* is one token, or a few that may be the parts of a word. Each has several *candidates*, and a path through an
excerpt takes one candidate of each of some spans that cover it:

    spans        pro      perty        ofthe
                 pro- perty
    candidates   pro      party        ofthe
                 property              of the

Expectation-maximisation on these paths teaches how noisy the document is, its edits, and which of its own words are
real.
"""

import collections
import functools
import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from maskgan_tf.inference import work
from maskgan_tf.inference.correction import candidates, rules
from maskgan_tf.inference.correction.candidates import Candidate, Words
from maskgan_tf.inference.correction.edits import EditModel
from maskgan_tf.inference.correction.excerpts import Excerpt, folded
from maskgan_tf.inference.correction.lexicon import LONGEST_SPELLING, WordList
from maskgan_tf.inference.correction.rules import Guard

_ROUNDS = 5
_ROUNDS_WITHOUT_WORDS = 3
_MOST_JOINED = 4
_SPECK = -1.5  # The log-probability that a stray letter stands apart from the words.
_ODD_GAP = 3.0  # What a join gains by explaining a line break or a stray apostrophe, which a space is likelier than.
_MOST_CANDIDATES = 10
_HOPELESS = 16.0  # A candidate whose first score is this far below the best is left out.
# Each of these counts as one edit.
_AROUND_A_BREAK = regex.compile(r"\W*\n\s*")
_SPACED_APOSTROPHE = regex.compile(r" ' ?")
_PRIOR_WORDS = 20_000  # The lexicon's frequencies count as a text of this many words.


class Spelling(NamedTuple):
    """What spans with the same candidates have in common."""

    text: str  # folded, with the gaps between its tokens
    guard: Guard


class Span(NamedTuple):
    first: int
    stop: int
    spelling: Spelling


def marginals(size: int, firsts: Sequence[int], stops: Sequence[int], scores: Sequence[float]) -> list[float]:
    """The probability that a path from 0 to `size` takes each edge, by the forward-backward algorithm.

    The edges are in the order of their `firsts`, and a path's probability goes with exp(the sum of their `scores`).
    """
    edges = list(zip(firsts, stops, scores, strict=True))
    forward = [0.0] + [-math.inf] * size
    backward = [-math.inf] * size + [0.0]
    for first, stop, score in edges:
        forward[stop] = _log_add(forward[stop], forward[first] + score)
    for first, stop, score in reversed(edges):
        backward[first] = _log_add(backward[first], backward[stop] + score)
    return [math.exp(forward[first] + score + backward[stop] - forward[size]) for first, stop, score in edges]


def _log_add(a: float, b: float) -> float:
    low, high = (a, b) if a < b else (b, a)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


class Document:
    """Some excerpts in one language, and what they teach.

    Attributes:
        forms, guards: those of each excerpt's tokens.
        counts: how often each form stands in it.
        spans: those of each excerpt, in order.
        candidates: those of each spelling. For one token, the first leaves it as it is.
        shares: the probability of each of a spelling's candidates, if its span is on the path.
        on_path: for each excerpt, the probability that each of its spans is on the path.
    """

    def __init__(
        self,
        excerpts: Sequence[Excerpt],
        lexicon: WordList,
        usual_edits: EditModel,
        known: Mapping[str, int],
        scripts: Container[str] | None,
    ) -> None:
        """`known` counts the words of the user's examples, and `scripts` are those that the model reads."""
        self.excerpts = excerpts
        self.lexicon = lexicon
        self.usual_edits = usual_edits
        self.channel = EditModel(usual_edits)
        self._known = known
        self._known_total = sum(known.values())
        self._expected: dict[str, float] = {}  # How often each word is expected to be in the true text.
        self._own_expected: dict[tuple[str, str], float] = {}  # The part of that which one spelling brings.
        self._total = 0.0
        self._log_frequencies: dict[tuple[Words, str], float] = {}
        self.forms = [[folded(token.text) for token in excerpt.tokens] for excerpt in excerpts]
        self.counts = collections.Counter(form for forms in self.forms for form in forms)
        self.guards = [rules.guards(excerpt, lexicon, scripts) for excerpt in work.giving_way(excerpts)]
        self.spans = [list(self._spans(number)) for number in work.giving_way(range(len(excerpts)))]
        self.candidates = self._candidates()
        self._weigh()
        for number in range(_ROUNDS):
            self._learn(learns_words=number >= _ROUNDS_WITHOUT_WORDS)
            self._weigh()

    def log_frequency(self, word: str, spelling: str) -> float:
        """Of a word as a candidate of a spelling, by the lexicon, the examples and the rest of the document.

        A spelling that recurs is evidence for itself, but not for any other word that it might be.
        """
        own = self._own_expected.get((spelling, word), 0.0)
        count = self._expected.get(word, 0.0) - (own / self.counts[spelling] if word == spelling else own)
        count = max(count, 0.0) + self._known.get(word, 0) + _PRIOR_WORDS * math.exp(self.lexicon.log_frequency(word))
        return math.log(max(count, 1e-100) / (self._total + self._known_total + _PRIOR_WORDS))

    def log_frequency_of(self, candidate: Candidate, spelling: str) -> float:
        if not candidate.words:
            return _SPECK
        key = (candidate.words, spelling)
        if key not in self._log_frequencies:
            joins_at_odd_gap = "\n" in spelling or "' " in spelling
            of_words = sum(self.log_frequency(word, spelling) for word in candidate.words)
            self._log_frequencies[key] = of_words + _ODD_GAP * joins_at_odd_gap
        return self._log_frequencies[key]

    def _spans(self, number: int) -> Iterator[Span]:
        excerpt = self.excerpts[number]
        forms = self.forms[number]
        guards = self.guards[number]
        elisions = self.lexicon.language.elisions if self.lexicon.language else ()
        is_suspect = [not self.lexicon.has_word(form) or len(form) == 1 for form in forms]
        for first, form in enumerate(forms):
            is_elided = form in elisions and excerpt.gaps[first + 1].lstrip().startswith(("'", "’"))
            is_kept = is_elided or len(form) > LONGEST_SPELLING  # An elided word can only join the next.
            yield Span(first, first + 1, Spelling(form, Guard.KEPT if is_kept else guards[first]))
            for stop in range(first + 2, min(first + _MOST_JOINED, len(forms)) + 1):
                letters = "".join(forms[first:stop])
                guard = max(Guard.NO_SPECK, *guards[first:stop])
                if guard is Guard.KEPT or len(letters) > LONGEST_SPELLING or not rules.may_join(excerpt.gaps[stop - 1]):
                    break
                # The more tokens a span joins, the more of them must look wrong.
                looks_wrong = sum(is_suspect[first:stop]) >= stop - first - (stop - first < 4)
                if looks_wrong or self.lexicon.has_word(letters) or self.lexicon.is_anywhere(letters):
                    text = _AROUND_A_BREAK.sub("\n", folded(excerpt.spelling(first, stop)))
                    yield Span(first, stop, Spelling(_SPACED_APOSTROPHE.sub("' ", text), guard))

    def _candidates(self) -> dict[Spelling, list[Candidate]]:
        lexicon = self.lexicon
        tokens = [token for excerpt in self.excerpts for token in excerpt.tokens]
        suggested: dict[str, list[Words]] = collections.defaultdict(list)  # By an OCR engine, for a spelling.
        for token in tokens:
            suggested[folded(token.text)] += [(word,) for word in token.alternatives if lexicon.may_come_in(word)]
        capitalised = collections.Counter(folded(token.text) for token in tokens if token.text[0].isupper())
        preferred = (capitalised if lexicon.language else self.counts) + collections.Counter(self._known)

        spellings = dict.fromkeys(span.spelling for spans in self.spans for span in spans)
        letters = {text: candidates.without_gaps(text) for text, guard in spellings if guard is not Guard.KEPT}
        readings = candidates.readings(dict.fromkeys(letters.values()), self.counts, lexicon, self.usual_edits)
        lexicon.learn_spellings([*self.counts, *(word for its in readings.values() for words in its for word in words)])
        lexicon.learn_spellings(word for its in suggested.values() for (word,) in its)

        found = {}
        for spelling in work.giving_way(spellings):
            text, guard = spelling
            found[spelling] = [Candidate((text,), ())] if text in self.counts else []
            if guard is Guard.KEPT:
                continue
            all_words = dict.fromkeys([*readings[letters[text]], *suggested.get(text, ()), ()])
            options = [Candidate.of(text, *words) for words in all_words if words != (text,)]
            scores = {each: self._score(text, each, self.usual_edits) for each in [*found[spelling], *options]}
            least = max(scores.values()) - _HOPELESS
            allowed = (
                each
                for each in sorted(options, key=scores.__getitem__, reverse=True)
                if scores[each] > least
                and (text in self.counts or not candidates.is_cut_at_gap(text, each.words))
                and rules.allows(text, guard, each.words, lexicon, preferred)
            )
            found[spelling] += itertools.islice(allowed, _MOST_CANDIDATES)
        return found

    def _weigh(self) -> None:
        """The expectation step."""
        self.shares: dict[Spelling, list[float]] = {}
        totals = {}
        for spelling, options in work.giving_way(self.candidates.items()):
            scores = [self._score(spelling.text, candidate, self.channel) for candidate in options]
            totals[spelling] = total = functools.reduce(_log_add, scores, -math.inf)
            self.shares[spelling] = [math.exp(score - total) for score in scores]
        self.on_path = []
        for excerpt, spans in zip(self.excerpts, work.giving_way(self.spans), strict=True):
            firsts, stops, spellings = zip(*spans, strict=True)
            self.on_path.append(marginals(len(excerpt.tokens), firsts, stops, [totals[each] for each in spellings]))

    def _score(self, spelling: str, candidate: Candidate, channel: EditModel) -> float:
        return self.log_frequency_of(candidate, spelling) + channel.log_prob(candidate.edits)

    def _learn(self, learns_words: bool) -> None:
        """The maximisation step.

        The first rounds learn only edits that several words share. Otherwise a word that is always misread in one way,
        as with a long s, would pass for a word of the document's own before its edit was known.
        """
        weights: dict[Spelling, float] = collections.defaultdict(float)
        for spans, on_path in zip(self.spans, self.on_path, strict=True):
            for span, probability in zip(spans, on_path, strict=True):
                weights[span.spelling] += probability
        self.channel = EditModel(self.usual_edits)
        self._expected = collections.defaultdict(float)
        self._own_expected = collections.defaultdict(float)
        for spelling, candidate, weight in self._expected_candidates(weights.items()):
            # One spelling cannot prove a longer edit, or a name that recurs would come to be read as a word.
            is_one_character = sum(max(map(len, edit)) for edit in candidate.edits) == 1
            self.channel.count(candidate.edits, weight if learns_words and is_one_character else min(weight, 1))
            for word in candidate.words:
                self._expected[word] += weight
                self._own_expected[spelling, word] += weight
        for word, count in work.giving_way(self._expected.items()):
            if count >= 0.5:
                self.channel.see(word + " ", round(count) if learns_words else 1)
        if learns_words:
            self._log_frequencies.clear()
        else:
            self._expected.clear()
            self._own_expected.clear()
        self._total = sum(self._expected.values())

    def _expected_candidates(self, weights: Iterable[tuple[Spelling, float]]) -> Iterator[tuple[str, Candidate, float]]:
        for spelling, weight in work.giving_way(weights):
            for candidate, share in zip(self.candidates[spelling], self.shares[spelling], strict=True):
                if weight * share > 1e-3:
                    yield spelling.text, candidate, weight * share
