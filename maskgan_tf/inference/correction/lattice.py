"""The candidates of a document's excerpts, weighed by the frequencies of words alone.

A *span* is one token, or a few that may be the parts of a word. Each has several *candidates*, and a path through a
excerpt takes one candidate of each of some spans that cover it:

    spans        pro      perty        ofthe
                 pro- perty
    candidates   pro      party        ofthe
                 property              of the

Expectation-maximisation on these paths teaches the edits, and which of the document's own words are real.
"""

import collections
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.edits import Edit, EditModel, edits_between
from maskgan_tf.inference.correction.excerpts import Excerpt, folded
from maskgan_tf.inference.correction.lexicon import LONGEST_SPELLING, WordList

LONGEST_SPECK = 2

_ROUNDS = 4
_ROUNDS_WITHOUT_WORDS = 2
_MOST_JOINED = 4
_LONGEST_GAP = 3
_NEIGHBOURS = 5
_CUTS = 2  # How many places to try, from each end, between words that are spelt rightly and one that is not.
_LETTER_COST = 2.5  # In log-probability, of a letter that is still to be explained.
_PRIOR_WORDS = 20_000  # The model's own frequencies count as a text of this many words.


class Candidate(NamedTuple):
    words: tuple[str, ...]  # none for a speck
    edits: tuple[Edit, ...]  # none if the spelling is right as it stands

    @classmethod
    def of(cls, spelling: str, *words: str) -> "Candidate":
        return cls(words, edits_between(" ".join(words), spelling))


class Span(NamedTuple):
    first: int
    stop: int
    spelling: str  # folded, with the gaps between its tokens
    letters: str  # without them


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
    """Some excerpts, and what they teach.

    Attributes:
        spans: those of each excerpt, in order.
        candidates: those of each spelling.
        shares: the probability of each of a spelling's candidates, if its span is on the path.
        usual_doubt: the mean of 1 minus the OCR engine's confidence, where the file has that.
        on_path: for each excerpt, the probability that each of its spans is on the path.
    """

    def __init__(
        self, excerpts: Sequence[Excerpt], lexicon: WordList, examples: EditModel | None, known: Mapping[str, int]
    ) -> None:
        """`examples` has the edits of the user's examples, and `known` counts the words of their right side."""
        self.excerpts = excerpts
        self.lexicon = lexicon
        self.channel = EditModel(examples)
        self._examples = examples
        self._known = known
        self._known_total = sum(known.values())
        self._counts: dict[str, float] = {}  # How often each word is expected to be in the true text.
        self._own_counts: dict[tuple[str, str], float] = {}  # The part of that which one spelling brings.
        self._total = 0.0
        self.spans = [list(self._spans(excerpt)) for excerpt in work.giving_way(excerpts)]
        self._times = collections.Counter(each.spelling for spans in self.spans for each in spans)
        tokens = [token for excerpt in excerpts for token in excerpt.tokens]
        doubts = [1 - token.confidence for token in tokens if token.confidence is not None]
        self.usual_doubt = sum(doubts) / max(len(doubts), 1)
        self._suggested: dict[str, dict[str, None]] = collections.defaultdict(dict)  # By an OCR engine, for a spelling.
        for token in tokens:
            for word in filter(lexicon.may_come_in, token.alternatives):
                self._suggested[folded(token.text)][word] = None
        self.candidates = self._candidates({each.spelling: each.letters for some in self.spans for each in some})
        self._weigh()
        for number in range(_ROUNDS):
            self._learn(learns_words=number >= _ROUNDS_WITHOUT_WORDS)
            self._weigh()

    def log_frequency(self, word: str, spelling: str) -> float:
        """Of a word as a candidate of a spelling, by the model, the examples and the rest of the document.

        A spelling that recurs is evidence for itself, but not for any other word that it might be.
        """
        own = self._own_counts.get((spelling, word), 0.0)
        count = self._counts.get(word, 0.0) - (own / self._times[spelling] if word == spelling else own)
        count = max(count, 0.0) + self._known.get(word, 0) + _PRIOR_WORDS * math.exp(self.lexicon.log_frequency(word))
        return math.log(max(count, 1e-100) / (self._total + self._known_total + _PRIOR_WORDS))

    def _spans(self, excerpt: Excerpt) -> Iterator[Span]:
        forms = [folded(token.text) for token in excerpt.tokens]
        is_suspect = [len(form) == 1 or not self.lexicon.is_listed(form) for form in forms]
        for first, token in enumerate(excerpt.tokens):
            yield Span(first, first + 1, forms[first], forms[first])
            for stop in range(first + 2, min(first + _MOST_JOINED, len(forms)) + 1):
                gap = excerpt.gaps[stop - 1]
                letters = "".join(forms[first:stop])
                is_apart = len(gap) > _LONGEST_GAP or any(character in gap for character in "\r\n\t")
                if is_apart or token.is_kept or excerpt.tokens[stop - 1].is_kept or len(letters) > LONGEST_SPELLING:
                    break
                # The more tokens a span joins, the more of them must look wrong.
                if letters in self.lexicon.index or sum(is_suspect[first:stop]) >= stop - first - (stop - first < 4):
                    yield Span(first, stop, folded(excerpt.spelling(first, stop)), letters)

    def _candidates(self, letters_of: Mapping[str, str]) -> dict[str, list[Candidate]]:
        lexicon = self.lexicon
        letters_of = {spelling: letters[:LONGEST_SPELLING] for spelling, letters in letters_of.items()}
        cuts = {letters: list(self._cuts(letters)) for letters in work.giving_way(set(letters_of.values()))}
        rests = {rest for its_cuts in cuts.values() for _, rest, _ in its_cuts if rest}
        lexicon.find_neighbours([*cuts, *rests])
        lexicon.learn_spellings([*letters_of, *rests])

        candidates = {}
        for spelling, letters in work.giving_way(letters_of.items()):
            is_one_token = letters == spelling[:LONGEST_SPELLING]
            options: list[tuple[str, ...]] = [(spelling,)] if is_one_token else []
            if len(spelling) <= LONGEST_SPELLING:
                options += [()] if len(spelling) <= LONGEST_SPECK and is_one_token else []
                options += [(word,) for word in (*self._nearest(letters, _NEIGHBOURS), *self._suggested[spelling])]
                for before, rest, after in cuts[letters]:
                    middles = [(word,) for word in (*self._nearest(rest, 2), rest)] if rest else [()]
                    options += [(*before, *middle, *after) for middle in middles]
            # Where tokens are joined, a candidate that cuts them apart again is another path's.
            options = [words for words in options if is_one_token or not _has_cut_at_gap(spelling, words)]
            candidates[spelling] = [Candidate.of(spelling, *words) for words in dict.fromkeys(options)]
        return candidates

    def _nearest(self, letters: str, count: int) -> list[str]:
        return [self.lexicon.forms[word] for word in self.lexicon.neighbours(letters).words[:count]]

    def _cuts(self, letters: str) -> Iterator[tuple[tuple[str, ...], str, tuple[str, ...]]]:
        """Ways to read the letters as several words: those before, the letters that spell none, and those after."""
        if self.lexicon.is_listed(letters) or letters.isdigit():
            return
        for from_end in (False, True):
            found = self.lexicon.segmentations(letters, from_end)
            if not from_end and len(found.get(len(letters), (0, ()))[1]) > 1:
                yield found[len(letters)][1], "", ()
            merits = {size: score + _LETTER_COST * size for size, (score, _) in found.items()}
            sizes = [size for size in found if 2 <= size <= len(letters) - 3 and merits[size] > -2 * _LETTER_COST]
            for size in sorted(sizes, key=merits.__getitem__)[-_CUTS:]:
                yield ((), letters[:-size], found[size][1]) if from_end else (found[size][1], letters[size:], ())

    def _weigh(self) -> None:
        """The expectation step."""
        self.shares: dict[str, np.ndarray] = {}
        totals = {}
        for spelling, candidates in work.giving_way(self.candidates.items()):
            scores = np.array([self._score(spelling, candidate) for candidate in candidates])
            totals[spelling] = float(np.logaddexp.reduce(scores)) if candidates else -math.inf
            self.shares[spelling] = np.exp(scores - totals[spelling])
        self.on_path = []
        for excerpt, spans in zip(self.excerpts, self.spans, strict=True):
            firsts, stops, spellings, _ = zip(*spans, strict=True)
            self.on_path.append(marginals(len(excerpt.tokens), firsts, stops, [totals[each] for each in spellings]))

    def _score(self, spelling: str, candidate: Candidate) -> float:
        return sum(self.log_frequency(word, spelling) for word in candidate.words) + self.channel.log_prob(
            candidate.edits
        )

    def _learn(self, learns_words: bool) -> None:
        """The maximisation step.

        The first rounds learn only edits that several words share. Otherwise a word that is always misread in one way,
        as with a long s, would pass for a word of the document's own before its edit was known.
        """
        weights: dict[str, float] = collections.defaultdict(float)
        for spans, on_path in zip(self.spans, self.on_path, strict=True):
            for span, probability in zip(spans, on_path, strict=True):
                weights[span.spelling] += probability
        self.channel = EditModel(self._examples)
        self._counts = collections.defaultdict(float)
        self._own_counts = collections.defaultdict(float)
        for spelling, candidate, weight in self._expected_candidates(weights.items()):
            # One spelling cannot prove a longer edit, or a name that recurs would come to be read as a word.
            is_one_character = sum(max(map(len, edit)) for edit in candidate.edits) == 1
            self.channel.count(candidate.edits, weight if learns_words and is_one_character else min(weight, 1))
            for word in candidate.words:
                self._counts[word] += weight
                self._own_counts[spelling, word] += weight
        for word, count in self._counts.items():
            if count >= 0.5:
                self.channel.see(word + " ", round(count) if learns_words else 1)
        if not learns_words:
            self._counts.clear()
            self._own_counts.clear()
        self._total = sum(self._counts.values())

    def _expected_candidates(self, weights: Iterable[tuple[str, float]]) -> Iterator[tuple[str, Candidate, float]]:
        for spelling, weight in work.giving_way(weights):
            for candidate, share in zip(self.candidates[spelling], self.shares[spelling].tolist(), strict=True):
                if weight * share > 1e-3:
                    yield spelling, candidate, weight * share


def _has_cut_at_gap(spelling: str, words: tuple[str, ...]) -> bool:
    joined = " ".join(words)
    gaps = sum(not character.isalnum() for character in spelling)
    dropped = sum(not character.isalnum() for _, wrong in edits_between(joined, spelling) for character in wrong)
    replaced = any(right == " " and not wrong.isalnum() and wrong for right, wrong in edits_between(joined, spelling))
    return len(words) > 1 and (dropped < gaps or replaced)
