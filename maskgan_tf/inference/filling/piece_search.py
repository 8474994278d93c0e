"""Finds words that the vocabulary does not list, by a beam search over a pretrained model's pieces.

A blank hides one word, whatever its length. So each count of pieces is tried in turn, with that many masks, and the
words compete on the scores that `unlisted.ByPieces` gives them.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import regex

from maskgan_tf.inference.scoring.clozes import Clozes
from maskgan_tf.inference.scoring.scorer import Scorer
from maskgan_tf.text.folding import LetterFolding
from maskgan_tf.text.pretrained import piece_texts
from maskgan_tf.text.word_patterns import GAP

ANY_WORD = "??*"

_MOST_PIECES = 4
_BEAM = 4
_TRIED = 12  # Pieces after each prefix, of which many are not how the tokenizer would cut that text.
_MARGIN = 2.0  # A word is dropped once its log-probability is this far below the best one's.
_ROWS_AT_ONCE = 64
_LETTER = r"[\pL\pM\pN']"


@dataclass
class OpenBlank:
    """A blank for one word, between ids that are given.

    Attributes:
        pattern: what the word must match, as the user typed it.
        best: the log-probability of the best word so far, listed or not.
        least: that of the least likely word that is wanted.
        words: the unlisted words that have been found, with their log-probabilities.
    """

    before: list[int]
    after: list[int]
    label: int
    pattern: str
    best: float = -np.inf
    least: float = -40.0
    words: dict[str, float] = field(default_factory=dict)

    def cloze(self, given: Sequence[int], hidden: Sequence[int]) -> tuple[list[int], list[bool], int]:
        """The tokens, which of them are hidden, and the label, with these ids in the blank."""
        shown = [*self.before, *given]
        is_hidden = [False] * len(shown) + [True] * len(hidden) + [False] * len(self.after)
        return [*shown, *hidden, *self.after], is_hidden, self.label


class _Prefix(NamedTuple):
    """The first pieces of a word."""

    score: float
    pieces: tuple[int, ...]
    rests: frozenset[str]  # what may be left of the pattern


class PieceSearch:
    def __init__(self, scorer: Scorer, folding: LetterFolding) -> None:
        self._scorer = scorer
        self._folding = folding
        self._vocabulary = scorer.tokenizer.vocabulary
        pieces = piece_texts(self._vocabulary)
        assert pieces
        self._pieces = pieces
        self._has_no_capital = np.array([not text[:1].isupper() for text in pieces.texts])
        self._is_one_piece = self._vocabulary.known_without_corpus()
        self._most_without_pattern = 2 if "'t" in pieces.texts else 3  # Enough for a contraction.
        self._letters = folding.words(pieces.texts, expands=False)
        # One piece a line, so that one regex finds all that fit.
        lines = [letters if letters.isprintable() else "" for letters in self._letters]
        self._lines = "\n".join(lines)
        self._line_starts = np.cumsum([0, *(len(line) + 1 for line in lines)])
        self._bare_space = np.flatnonzero(pieces.opens_word & [not text for text in pieces.texts])
        self._fitting = functools.lru_cache(256)(self._pieces_that_fit)

    def __call__(self, blanks: Sequence[OpenBlank]) -> None:
        """Adds to the `words` of each blank. All blanks go through each step together."""
        for count in range(2, _MOST_PIECES + 1):
            tried = [each for each in blanks if each.pattern != ANY_WORD or count <= self._most_without_pattern]
            beams = [[_Prefix(0.0, (), self._choices(blank.pattern))] for blank in tried]
            for pieces_left in range(count, 0, -1):
                beams = self._extended(tried, beams, pieces_left)
            for blank, beam in zip(tried, beams, strict=True):
                blank.words |= {self._text(prefix): prefix.score for prefix in beam}
                blank.best = max([blank.best, *(prefix.score for prefix in beam)])

    def _choices(self, pattern: str) -> frozenset[str]:
        (folded,) = self._folding.words([pattern.replace(GAP, "?*")], expands=False)
        return frozenset(re.sub(r"\*+", "*", folded).split("|"))

    def _extended(self, blanks: list[OpenBlank], beams: list[list[_Prefix]], pieces_left: int) -> list[list[_Prefix]]:
        """The best prefixes that are one piece longer."""
        rows = [
            (number, prefix, ids)
            for number, beam in enumerate(beams)
            for prefix in beam
            if (ids := self._next_pieces(blanks[number], prefix, is_last=pieces_left == 1)).size
        ]
        longer: list[list[_Prefix]] = [[] for _ in blanks]
        distributions = self._distributions([(blanks[number], prefix) for number, prefix, _ in rows], pieces_left)
        for (number, prefix, ids), log_probs in zip(rows, distributions, strict=True):
            scores = prefix.score + log_probs[ids]
            best = np.argpartition(-scores, min(_TRIED, len(ids)) - 1)[:_TRIED]
            for index in best[scores[best] > max(blanks[number].best - _MARGIN, blanks[number].least)]:
                piece = int(ids[index])
                rests = _after(prefix.rests, self._letters[piece])
                longer[number].append(_Prefix(float(scores[index]), (*prefix.pieces, piece), rests))
        longer = self._real_spellings(blanks, longer, are_whole=pieces_left == 1)
        return [sorted(beam, key=lambda prefix: -prefix.score)[:_BEAM] for beam in longer]

    def _next_pieces(self, blank: OpenBlank, prefix: _Prefix, is_last: bool) -> np.ndarray:
        pieces = self._pieces
        if not prefix.pieces:
            may_stand = pieces.opens_word if blank.before else pieces.opens_text
            if blank.before and blank.pattern[0].islower():  # Inside a text, a typed small letter is meant.
                may_stand = may_stand & self._has_no_capital
        elif pieces.texts[prefix.pieces[-1]] in ("'", "’") and pieces.opens_word[prefix.pieces[-1]]:
            may_stand = pieces.opens_word  # BERT starts afresh after an apostrophe.
        else:
            may_stand = pieces.continues_word
        ids = self._fitting(prefix.rests, not prefix.pieces, is_last)
        return ids[may_stand[ids]] if prefix.pieces else np.append(ids[may_stand[ids]], self._bare_space)

    def _pieces_that_fit(self, rests: frozenset[str], is_first: bool, is_last: bool) -> np.ndarray:
        """The pieces that complete one of the patterns if `is_last`, and otherwise those that begin one."""
        choices = "|".join(_whole(rest) if is_last else _beginning(rest) for rest in rests if rest)
        no_apostrophe_first = "(?!')" if is_first else ""
        no_apostrophe_last = "(?<!')" if is_last else ""
        expression = f"(?m)^(?=.){no_apostrophe_first}(?:{choices}){no_apostrophe_last}$"
        starts = [match.start() for match in regex.finditer(expression, self._lines)]
        return np.searchsorted(self._line_starts, starts).astype(np.int32)

    def _distributions(self, rows: list[tuple[OpenBlank, _Prefix]], pieces_left: int) -> Iterator[np.ndarray]:
        """The log-probability of every piece after each prefix."""
        masks = [self._vocabulary.unknown] * pieces_left
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            clozes = [blank.cloze(self._ids(prefix), masks) for blank, prefix in rows[first : first + _ROWS_AT_ONCE]]
            yield from self._scorer.piece_distributions(Clozes.of(*zip(*clozes, strict=True)))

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
        for (number, prefix), encoded in zip(found, self._scorer.encode(texts) if texts else [], strict=True):
            is_one_unlisted_word = self._vocabulary.without_spelling(encoded.ids).tolist() == [self._vocabulary.unknown]
            is_cut_otherwise = len(prefix.pieces) > 1 and len(encoded.ids) == 1 and self._is_one_piece[encoded.ids[0]]
            if encoded.ids == self._ids(prefix) or not (are_whole or is_one_unlisted_word or is_cut_otherwise):
                kept[number].append(prefix)
        return kept


def _element(symbol: str) -> str:
    return {"?": _LETTER, "*": f"{_LETTER}*"}.get(symbol) or regex.escape(symbol)


def _whole(pattern: str) -> str:
    return "".join(map(_element, pattern))


def _beginning(pattern: str) -> str:
    """A regex for each start of a match that leaves something to follow it."""
    symbols = pattern if pattern.endswith("*") else pattern[:-1]
    return "".join(f"(?:{_element(symbol)}" for symbol in symbols) + ")?" * len(symbols)


def _after(patterns: frozenset[str], letters: str) -> frozenset[str]:
    """What may be left of the patterns once these letters have been read."""
    for letter in letters:
        stars = {pattern for pattern in patterns if pattern.startswith("*")}
        plain = {pattern.removeprefix("*") for pattern in patterns}
        patterns = frozenset(stars | {pattern[1:] for pattern in plain if pattern[:1] in ("?", letter)})
    return patterns
