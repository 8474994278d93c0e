"""Proposes words that the vocabulary does not list, by a beam search over a pretrained model's pieces.

A blank hides one word, whatever its length. So each count of pieces is tried in turn, with that many masks, and the
words compete on the scores that `unlisted.ByPieces` gives them.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from maskgan_tf.decoding.patterns import START
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze, Ids
from maskgan_tf.text.pretrained import piece_texts
from maskgan_tf.text.utf8 import to_bytes

ANY_WORD = "??*"

_MOST_PIECES = 4
_BEAM = 4
_TRIED = 12  # Pieces after each prefix, of which many are not how the tokenizer would cut that text.
_MARGIN = 2.0  # A word is dropped once its log-probability is this far below the best one's.
_CACHED_PIECES = 1 << 24  # Bounds the memory of the transitions that are kept,
_BLANKS_AT_ONCE = 64  # which so many blanks share.
_APOSTROPHES = ("'", "’")


@dataclass
class OpenBlank:
    """A blank for one word, between ids that are given.

    Attributes:
        pattern: what the word must match, as the user typed it.
        best: the log-probability of the best word so far, listed or not.
        least: that of the least likely word that is wanted.
        words: the unlisted words that have been found, with their log-probabilities.
    """

    before: Ids
    after: Ids
    label: int
    pattern: str
    best: float = -np.inf
    least: float = -40.0
    words: dict[str, float] = field(default_factory=dict)

    def cloze(self, hidden: Ids, shown: Ids = (), unlisted: Sequence[str] = ()) -> Cloze:
        """With these ids in the blank, of which the `shown` ones come first."""
        return Cloze([[*self.before, *shown], self.after], [hidden], self.label, unlisted)


class _Prefix(NamedTuple):
    """The first pieces of a word."""

    score: float
    pieces: tuple[int, ...]
    state: int  # of the pattern's automaton


class PieceSearch:
    """Call it with blanks, and it adds to the `words` of each.

    >>> blank = OpenBlank(before=[], after=[], label=0, pattern="gr?at")
    >>> PieceSearch(bert)([blank])
    >>> list(blank.words)
    ['great']
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._vocabulary = runtime.vocabulary
        pieces = piece_texts(self._vocabulary)
        assert pieces
        self._pieces = pieces
        self._has_no_capital = np.array([not text[:1].isupper() for text in pieces.texts])
        self._may_be_first = np.array([not text.startswith(_APOSTROPHES) for text in pieces.texts])
        self._may_be_last = np.array([not text.endswith(_APOSTROPHES) for text in pieces.texts])
        self._is_one_piece = self._vocabulary.known_without_corpus()
        self._most_without_pattern = 2 if "'t" in pieces.texts else 3  # Enough for a contraction.
        cached = functools.lru_cache(_CACHED_PIECES // len(pieces.texts))
        self._transitions = cached(runtime.piece_reader(pieces.texts, _MOST_PIECES))

    def __call__(self, blanks: Sequence[OpenBlank]) -> None:
        for first in range(0, len(blanks), _BLANKS_AT_ONCE):
            self._search(blanks[first : first + _BLANKS_AT_ONCE])

    def _search(self, blanks: Sequence[OpenBlank]) -> None:
        """All these blanks go through each step together."""
        for count in range(2, _MOST_PIECES + 1):
            tried = [each for each in blanks if each.pattern != ANY_WORD or count <= self._most_without_pattern]
            beams = [[_Prefix(0.0, (), START)] for _ in tried]
            for pieces_left in range(count, 0, -1):
                beams = self._extended(tried, beams, pieces_left)
            for blank, beam in zip(tried, beams, strict=True):
                blank.words |= {self._text(prefix): prefix.score for prefix in beam}
                blank.best = max([blank.best, *(prefix.score for prefix in beam)])

    def _extended(self, blanks: list[OpenBlank], beams: list[list[_Prefix]], pieces_left: int) -> list[list[_Prefix]]:
        """The best prefixes that are one piece longer."""
        rows = [
            (number, prefix, *self._next_pieces(blanks[number], prefix, is_last=pieces_left == 1))
            for number, beam in enumerate(beams)
            for prefix in beam
        ]
        rows = [(number, prefix, ids, states) for number, prefix, ids, states in rows if ids.size]
        masks = [self._vocabulary.unknown] * pieces_left
        clozes = (blanks[number].cloze(masks, self._ids(prefix)) for number, prefix, _, _ in rows)
        distributions = self._runtime.piece_distributions(clozes)

        longer: list[list[_Prefix]] = [[] for _ in blanks]
        for (number, prefix, ids, states), log_probs in zip(rows, distributions, strict=True):
            scores = prefix.score + log_probs[ids]
            best = np.argpartition(-scores, min(_TRIED, len(ids)) - 1)[:_TRIED]
            for at in best[scores[best] > max(blanks[number].best - _MARGIN, blanks[number].least)]:
                longer[number].append(_Prefix(float(scores[at]), (*prefix.pieces, int(ids[at])), int(states[at])))
        longer = self._real_spellings(blanks, longer, are_whole=pieces_left == 1)
        return [sorted(beam, key=lambda prefix: -prefix.score)[:_BEAM] for beam in longer]

    def _next_pieces(self, blank: OpenBlank, prefix: _Prefix, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """The pieces that complete a match if `is_last`, or else lead on to one; and the state after each."""
        pieces = self._pieces
        if not prefix.pieces:
            may_stand = (pieces.opens_word if blank.before else pieces.opens_text) & self._may_be_first
            if blank.before and blank.pattern[0].islower():  # Inside a text, a typed small letter is meant.
                may_stand &= self._has_no_capital
        elif pieces.texts[prefix.pieces[-1]] in _APOSTROPHES and pieces.opens_word[prefix.pieces[-1]]:
            may_stand = pieces.opens_word  # BERT starts afresh after an apostrophe.
        else:
            may_stand = pieces.continues_word
        ids, states, is_match, may_go_on = self._transitions(to_bytes(blank.pattern), prefix.state)
        fits = may_stand[ids] & (is_match & self._may_be_last[ids] if is_last else may_go_on)
        return ids[fits], states[fits]

    def _ids(self, prefix: _Prefix) -> list[int]:
        spelling = [self._vocabulary.output_size + piece for piece in prefix.pieces]
        return [self._vocabulary.unknown, *spelling] if spelling else []

    def _text(self, prefix: _Prefix) -> str:
        return "".join(self._pieces.texts[piece] for piece in prefix.pieces)

    def _real_spellings(
        self, blanks: list[OpenBlank], beams: list[list[_Prefix]], are_whole: bool
    ) -> list[list[_Prefix]]:
        """Pieces count only if the tokenizer would cut their text into just those. A whole word must not be listed."""
        found = [(number, prefix) for number, beam in enumerate(beams) for prefix in beam]
        texts = [(" " if blanks[number].before else "") + self._text(prefix) for number, prefix in found]
        kept: list[list[_Prefix]] = [[] for _ in beams]
        for (number, prefix), encoded in zip(found, self._runtime.encode(texts), strict=True):
            is_one_unlisted_word = self._vocabulary.without_spelling(encoded.ids).tolist() == [self._vocabulary.unknown]
            is_cut_otherwise = len(prefix.pieces) > 1 and len(encoded.ids) == 1 and self._is_one_piece[encoded.ids[0]]
            if encoded.ids == self._ids(prefix) or not (are_whole or is_one_unlisted_word or is_cut_otherwise):
                kept[number].append(prefix)
        return kept
