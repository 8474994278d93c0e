"""Lets words that the vocabulary does not list compete with the fills that the search has found.

Such words come from `allow`, from the choices of a pattern, and from a search over a pretrained model's pieces. Each is
scored in its blank, with the other blanks as in the best fill. A fill's score changes by the difference between the new
word's log-probability there and that of the word that it replaces.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.inference import work
from maskgan_tf.inference.filling.graph import FillArrays, FillGraph
from maskgan_tf.inference.filling.piece_search import ANY_WORD, OpenBlank, PieceSearch
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.results import ScoredBlanks
from maskgan_tf.inference.scoring.clozes import Clozes
from maskgan_tf.inference.scoring.scorer import Scorer
from maskgan_tf.inference.tensors import TEXT, TEXTS, GraphFunction, to_tensor, to_text
from maskgan_tf.text import blanks, markers, splice, word_patterns
from maskgan_tf.text.blanks import EMPTY

_SURE = 0.9  # No pieces are tried for a pattern whose best listed word has this probability.
_SURE_LOG_ODDS = math.log(_SURE / (1 - _SURE))
_SURE_WITHOUT_PATTERN = 0.5
_SHARE_A_LETTER = 1 / 9  # Of all words, about so many have a given letter in a given place.
_BLANKS_AT_ONCE = 64
_WILDCARD = re.compile(rf"[?*{word_patterns.GAP}]")


class WithNewWords(NamedTuple):
    """The fills of one text, once unlisted words have competed."""

    fills: list[ScoredBlanks]  # best first
    unfilled: list[bool]  # for each marker, whether still no word fits it


@dataclass
class _OpenSlot:
    """A blank of one token, in which unlisted words are tried."""

    row: int
    slot: int
    blank: OpenBlank
    given_words: list[str]  # from `allow` and from the pattern
    searches_pieces: bool
    is_unfilled: bool
    is_sure: bool  # by the search's own probability, which leaves too little room if the model has met no corpus
    listed: dict[int, float]  # the log-probability of each token that some fill has here


class _Combination(NamedTuple):
    score: float
    origin: int  # the number of the search's fill that it was made from
    words: dict[int, str]  # the unlisted words, by slot


class NewWords:
    def __init__(self, graph: FillGraph, scorer: Scorer, eager_calls: int = 0) -> None:
        self._graph = graph
        self._scorer = scorer
        self._piece_search: PieceSearch | None = None
        specs = [TEXTS, TEXT, tf.TensorSpec([None] * 3, tf.int32), tf.TensorSpec([None] * 3, tf.string)]
        self._write = GraphFunction(self._write_graph, specs, eager_calls)

    def __call__(
        self, texts: list[str], arrays: FillArrays, decoding: Decoding, allowed: Sequence[str], banned: Sequence[str]
    ) -> dict[int, WithNewWords]:
        """The texts that gain fills, by row. `allowed` and `banned` are the unlisted words of `decoding`."""
        places = self._places(arrays, decoding, allowed)
        for first in range(0, len(places), _BLANKS_AT_ONCE):
            self._find_words(places[first : first + _BLANKS_AT_ONCE], arrays, decoding.num_fills)
        is_banned = {word.casefold() for word in banned}
        by_row: dict[int, list[_OpenSlot]] = {}
        for place in places:
            place.blank.words = {word: p for word, p in place.blank.words.items() if word.casefold() not in is_banned}
            if place.blank.words or (not place.is_unfilled and self._room(place) > -math.inf):
                by_row.setdefault(place.row, []).append(place)
        if not by_row:
            return {}
        fills = {row: _combine(its_places, arrays, decoding) for row, its_places in by_row.items()}
        strings = self._strings([texts[row] for row in fills], arrays, fills, decoding.blank)
        return {
            row: self._result(by_row[row], arrays, fills[row], its_strings)
            for row, its_strings in zip(fills, strings, strict=True)
        }

    def _places(self, arrays: FillArrays, decoding: Decoding, allowed: Sequence[str]) -> list[_OpenSlot]:
        graph = self._graph
        has_pieces = graph.vocabulary.has_spelling and not decoding.allow
        if graph.tokenizer.unit != "words" or not (has_pieces or allowed or np.any(arrays.patterns != b"")):
            return []
        reach = graph.window + 1
        label = graph.vocabulary.label_id(decoding.label)
        is_marker = (arrays.slot_segments - arrays.splits[:-1, None]) % 2 == 1
        is_single = is_marker & (arrays.sizes[arrays.slot_segments] == 1) & (arrays.tokens[:, 0] != EMPTY)
        is_single &= (arrays.scores[:, :1] > -np.inf) & (
            arrays.is_blank | (arrays.unfilled[arrays.slot_segments] != b"")
        )
        places = []
        for row, slot in work.giving_way(zip(*np.nonzero(is_single), strict=True)):
            segment = arrays.slot_segments[row, slot]
            pattern = to_text(arrays.patterns[segment])
            is_unfilled = bool(arrays.unfilled[segment])
            # A model that has met a corpus lists the words that it would write with no letter to go on.
            is_open = bool(_WILDCARD.search(pattern)) if pattern else not graph.vocabulary.is_final
            is_open &= arrays.is_word[row, slot]
            sure = _SURE if pattern else _SURE_WITHOUT_PATTERN
            is_sure = not is_unfilled and arrays.alternative_probabilities[segment, 0] >= sure
            may_lose = not is_sure or (bool(pattern) and not graph.vocabulary.is_final)
            # Greedy decoding and sampling try pieces only if no listed word fits.
            searches_pieces = has_pieces and is_open and may_lose and (is_unfilled or decoding.method == "beam")
            given_words = self._given_words(pattern, allowed, bool(decoding.allow))
            if searches_pieces or (given_words and (is_unfilled or decoding.method != "sample")):
                best = arrays.tokens[row, 0]
                before, after = (side[side != EMPTY] for side in (best[:slot], best[slot + 1 :]))
                blank = OpenBlank(before[-reach:].tolist(), after[:reach].tolist(), label, pattern or ANY_WORD)
                places.append(_OpenSlot(row, slot, blank, given_words, searches_pieces, is_unfilled, is_sure, {}))
        return places

    def _given_words(self, pattern: str, allowed: Sequence[str], is_restricted: bool) -> list[str]:
        if not is_restricted:
            return [choice for choice in pattern.split("|") if choice and not _WILDCARD.search(choice)]
        work.charge(len(allowed), f"try {work.counted(len(allowed), 'word')} of --allow in each blank")
        folding = self._graph.matcher.folding if pattern else None
        return [word for word in allowed if folding is None or word_patterns.fits(word, pattern, folding)]

    def _find_words(self, places: list[_OpenSlot], arrays: FillArrays, num_fills: int) -> None:
        """Completes each place's `listed` and its blank's `words`."""
        vocabulary = self._graph.vocabulary
        clozes = Clozes.of(*zip(*(place.blank.cloze([], [vocabulary.unknown]) for place in places), strict=True))
        for place, log_probs in zip(places, self._scorer.distributions(clozes), strict=True):
            if not place.is_unfilled:
                place.listed = {token: float(log_probs[token]) for token in arrays.tokens[place.row, :, place.slot]}
                place.blank.best = place.listed[arrays.tokens[place.row, 0, place.slot]]
                if place.blank.pattern == ANY_WORD:  # A word that would not be among the fills is not worth a search.
                    place.blank.least = min(sorted(place.listed.values())[-num_fills:])
                place.searches_pieces &= not (place.is_sure and place.blank.best - self._room(place) >= _SURE_LOG_ODDS)
        self._score_given_words(places)
        if open_blanks := [place.blank for place in places if place.searches_pieces]:
            self._piece_search = self._piece_search or PieceSearch(self._scorer, self._graph.matcher.folding)
            self._piece_search(open_blanks)

    def _room(self, place: _OpenSlot) -> float:
        """The log-probability that the true word fits the pattern and is not found, beyond what the search allowed."""
        graph = self._graph
        unknown = graph.calibration.unknown + 1e-30
        is_calibrated = graph.vocabulary.is_final and not place.is_unfilled
        if place.searches_pieces and place.blank.pattern != ANY_WORD and not is_calibrated:
            letters = min(len(_WILDCARD.sub("", choice)) for choice in place.blank.pattern.split("|"))
            return math.log(unknown) + letters * math.log(_SHARE_A_LETTER)
        # A blank that the search could not fill gets the room of half a listed match.
        return math.log(unknown / 2 / graph.vocabulary.output_size) if place.is_unfilled else -math.inf

    def _score_given_words(self, places: list[_OpenSlot]) -> None:
        vocabulary = self._graph.vocabulary
        given = [(place.blank, word) for place in places for word in place.given_words]
        encoded = self._scorer.encode([f" {word}" if blank.before else word for blank, word in given]) if given else []
        unlisted = [
            (blank, word, tokens.ids)
            for (blank, word), tokens in zip(given, encoded, strict=True)
            if vocabulary.without_spelling(tokens.ids).tolist() == [vocabulary.unknown]
        ]
        if unlisted:
            clozes = Clozes.of(*zip(*(blank.cloze([], ids) for blank, _, ids in unlisted), strict=True))
            scores = self._scorer.scores(clozes, unlisted=[[word] for _, word, _ in unlisted])
            for (blank, word, _), score in zip(unlisted, scores.tolist(), strict=True):
                blank.words[word] = score

    def _strings(
        self, texts: list[str], arrays: FillArrays, fills: dict[int, list[_Combination]], marker: str | None
    ) -> np.ndarray:
        """bytes [texts, fills, markers]: what stands in each marker's place."""
        shape = (len(texts), max(map(len, fills.values())), arrays.tokens.shape[2])
        tokens = np.full(shape, EMPTY, np.int32)
        words = np.full(shape, b"", object)
        for index, (row, its_fills) in enumerate(fills.items()):
            for number, fill in enumerate(its_fills):
                tokens[index, number] = arrays.tokens[row, fill.origin]
                for slot, word in fill.words.items():
                    tokens[index, number, slot] = self._graph.vocabulary.unknown
                    words[index, number, slot] = word.encode("utf-8", "surrogateescape")
        return self._write(to_tensor(texts), markers.marker_pattern(marker), tokens, words)

    def _write_graph(self, texts: tf.Tensor, marker: tf.Tensor, tokens: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        parsed = blanks.parse(self._graph.tokenizer, texts, marker)
        size = tf.shape(parsed.unknown)[1]
        return splice.join(parsed.segments, self._graph.write_fills(parsed, tokens[..., :size], words[..., :size]))[1]

    def _result(
        self, places: list[_OpenSlot], arrays: FillArrays, fills: list[_Combination], strings: np.ndarray
    ) -> WithNewWords:
        graph = self._graph
        row = places[0].row
        start, stop = arrays.splits[row : row + 2]
        markers_of_text = slice(start + 1, stop, 2)
        filled = [arrays.slot_segments[row, place.slot] for place in places]
        unfilled = (arrays.unfilled[markers_of_text] != b"") & ~np.isin(arrays.owners[markers_of_text], filled)

        # The search left room for unknown words. Each place adds its own, beside the other words of the best fill.
        of_unfilled = sum(self._room(place) for place in places if place.is_unfilled)
        unfound = [
            arrays.scores[row, 0] - place.listed[arrays.tokens[row, 0, place.slot]] + self._room(place)
            for place in places
            if not place.is_unfilled
        ]
        earlier_total = np.logaddexp.reduce([arrays.log_total[row], *unfound]) + of_unfilled
        new_scores = {(fill.origin, *fill.words.items()): fill.score for fill in fills if fill.words}
        log_total = np.logaddexp.reduce([earlier_total, *new_scores.values()])
        scores = np.array([fill.score for fill in fills])
        has_pattern = bool(np.any(arrays.patterns[markers_of_text] != b""))
        probabilities = graph.probabilities(scores, log_total, has_pattern).numpy().tolist()

        texts = np.where(unfilled, arrays.segments[markers_of_text], strings[: len(fills), : len(unfilled)])
        scored = [
            ScoredBlanks(list(map(to_text, its_blanks)), fill.score, probability, ())
            for its_blanks, fill, probability in zip(texts, fills, probabilities, strict=True)
        ]
        return WithNewWords(scored, unfilled.tolist())


def _combine(places: list[_OpenSlot], arrays: FillArrays, decoding: Decoding) -> list[_Combination]:
    """A beam search over the places of one text, which starts from the fills that the graph found."""
    row = places[0].row
    tokens = arrays.tokens[row]
    fills = [
        _Combination(score, origin, {}) for origin, score in enumerate(arrays.scores[row].tolist()) if score > -math.inf
    ]
    for place in work.giving_way(places):
        options = sorted(place.blank.words.items(), key=lambda option: -option[1])
        extended = [] if place.is_unfilled else list(fills)
        seen = set()
        for fill in fills:
            # Fills that differ only in this place give the same new ones.
            others = tokens[fill.origin].copy()
            others[[place.slot, *fill.words]] = EMPTY
            key = (others.tobytes(), *fill.words.items())
            if decoding.method == "sample" or key not in seen:
                rest = fill.score - place.listed.get(tokens[fill.origin, place.slot], 0.0)
                for word, log_prob in options[: 1 if decoding.method == "sample" else None]:
                    extended.append(_Combination(rest + log_prob, fill.origin, fill.words | {place.slot: word}))
            seen.add(key)
        fills = sorted(extended, key=lambda fill: -fill.score)[: decoding.width]
    return fills
