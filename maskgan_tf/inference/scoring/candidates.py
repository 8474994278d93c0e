"""A user's own fills, as rows of ids to score."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.rules import STRAY_SPACE
from maskgan_tf.errors import UserError
from maskgan_tf.inference.scoring.scorer import Row, Scorer, Tokens
from maskgan_tf.inference.tensors import to_text
from maskgan_tf.text.blanks import AFTER_SPACE, GAP, Parsed
from maskgan_tf.text.tokenizer import Tokenizer

_SYMBOLS = 27  # The letters, and the end of a word.


class Blank(NamedTuple):
    """A blank with slots of its own, and the given ids that follow it."""

    markers: list[int]  # several for c___tr___ed
    pattern: str  # or ""
    is_gap: bool
    after_space: bool
    before_space: bool
    following: list[int]


class Candidate(NamedTuple):
    row: Row
    penalty: float  # to add to the row's score
    unknown: tuple[str, ...]


def unknown_word_penalty(word: str, vocabulary_size: int) -> float:
    """The log of one word's share of `<unk>`: the chance of its letters at random, and less than one in V."""
    return -max((len(word) + 1) * math.log(_SYMBOLS), math.log(vocabulary_size))


class Template:
    """One parsed text, as NumPy arrays, into whose blanks the candidates go."""

    def __init__(self, parsed: Parsed, tokenizer: Tokenizer, scorer: Scorer) -> None:
        self._tokenizer = tokenizer
        self._scorer = scorer
        self._glued_left = tokenizer.glued_left.numpy().tolist()
        self._glued_right = tokenizer.glued_right.numpy().tolist()
        slots = parsed.slots
        self.between = [to_text(piece) for piece in parsed.pieces[::2]]
        self.has_range = bool(np.any(slots.extra > 0))
        self.has_pattern = bool(np.any(slots.pattern > 0))
        self.unknown = [to_text(word) for word in parsed.unknown[0] if word]

        starts = np.cumsum([0, *parsed.sizes]).tolist()
        ids = slots.tokens[0].tolist()
        owners = [piece for piece in range(1, len(parsed.sizes), 2) if parsed.sizes[piece]]
        blank_starts = [starts[piece] for piece in owners] + [starts[-1]]
        self._opening = ids[: blank_starts[0]][-scorer.reach :]
        self._blanks = []
        for piece, next_start in zip(owners, blank_starts[1:], strict=True):
            following = ids[starts[piece + 1] : next_start]
            if len(following) > 2 * scorer.reach:
                following = following[: scorer.reach] + following[-scorer.reach :]
            patterns = parsed.patterns
            blank = Blank(
                markers=(np.flatnonzero(patterns.owner == piece) // 2).tolist() if patterns else [piece // 2],
                pattern=to_text(patterns.as_written[piece]) if patterns else "",
                is_gap=bool(patterns and patterns.is_gap[piece]),
                after_space=slots.left_edge[0, starts[piece]] == AFTER_SPACE,
                before_space=bool(slots.before_space[0, starts[piece]]),
                following=following,
            )
            self._blanks.append(blank)

    def candidates(self, fills: Sequence[list[str]], label: int) -> list[Candidate]:
        """Each of the `fills` has a string for every marker."""
        markers = len(self.between) - 1
        for strings in fills:
            if len(strings) != markers or not all(strings):
                raise UserError(f"The text has {markers} blanks, so each fill needs that many parts; got {strings}.")
        words = [_word(blank, strings) for strings in fills for blank in self._blanks]
        encoded = self._scorer.encode(words)
        for word, tokens in zip(words, encoded, strict=True):
            if not tokens.ids:
                raise UserError(f"{word!r} is no fill: it has no word or mark.")
        count = len(self._blanks)
        return [self._candidate(encoded[n * count : (n + 1) * count], label) for n in range(len(fills))]

    def _candidate(self, fills: list[Tokens], label: int) -> Candidate:
        outputs = self._tokenizer.vocabulary.outputs
        tokens = list(self._opening)
        is_blank = [False] * len(tokens)
        penalty = 0.0
        unknown = list(self.unknown)
        for blank, fill in zip(self._blanks, fills, strict=True):
            ids = [token for token in fill.ids if token < outputs]  # Without a pretrained model's spelling pieces.
            tokens += ids + blank.following
            is_blank += [True] * len(ids) + [False] * len(blank.following)
            if self._has_stray_space(blank, ids):
                penalty += math.log(STRAY_SPACE)
            for token, word in zip(fill.ids, fill.words, strict=True):
                if token == self._tokenizer.unknown:
                    penalty += unknown_word_penalty(word, outputs)
                    unknown.append(word)
        return Candidate(Row(tokens, is_blank, label), penalty, tuple(dict.fromkeys(unknown)))

    def _has_stray_space(self, blank: Blank, ids: list[int]) -> bool:
        return (blank.after_space and self._glued_left[ids[0]]) or (blank.before_space and self._glued_right[ids[-1]])


def _word(blank: Blank, strings: list[str]) -> str:
    """What the model is to read in a blank: with the letters around it, if it is inside a word."""
    if blank.is_gap:
        lost = [strings[marker] for marker in blank.markers] + [""]
        return "".join(typed + letters for typed, letters in zip(blank.pattern.split(GAP), lost, strict=True))
    word = strings[blank.markers[0]]
    if blank.pattern and not _matches(word.strip(), blank.pattern):
        raise UserError(f"{word!r} does not fit <w:{blank.pattern}>.")
    return word


def _matches(word: str, pattern: str) -> bool:
    word, pattern = (unicodedata.normalize("NFC", each).replace("’", "'") for each in (word, pattern))
    expression = re.escape(re.sub(r"\*+", "*", pattern)).replace(r"\?", ".").replace(r"\*", ".*")
    return bool(tf.strings.regex_full_match(word, f"(?i){expression}"))
