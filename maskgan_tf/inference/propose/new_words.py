"""Proposes fills with words that the vocabulary does not list, beside those that the search has found.

Such words come from `allow`, from the choices of a pattern, from the rest of the document, and from a search over a
pretrained model's pieces. Each is scored in its blank, with the other blanks as in the best fill. A fill's score
changes by the difference between the new word's log-probability there and that of the word that it replaces.
"""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.allowed import AllowedWords
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.propose import english
from maskgan_tf.inference.propose.document_words import DocumentWords
from maskgan_tf.inference.propose.pieces import ANY_WORD, OpenBlank, PieceSearch
from maskgan_tf.inference.rank import Proposal, log_sum
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import SearchResult
from maskgan_tf.text.blanks import EMPTY
from maskgan_tf.text.utf8 import to_bytes, to_text
from maskgan_tf.text.word_patterns import GAP

_SURE = 0.9  # No pieces are tried for a pattern whose best listed word has this probability.
_SURE_LOG_ODDS = math.log(_SURE / (1 - _SURE))
_SURE_WITHOUT_PATTERN = 0.5
_SHARE_A_LETTER = 1 / 9  # Of all words, about so many have a given letter in a given place.
_WILDCARD = re.compile(rf"[?*{GAP}]")


@dataclass
class _OpenSlot:
    """A blank of one token, in which unlisted words are tried.

    Attributes:
        marker, slot: its numbers in the text's template.
        tokens: what each of the search's fills has here. It is empty if no listed word fits.
        given_words: from `allow` and from the pattern.
        document_words: those that fit, each with its log-probability among unknown words.
        is_sure: by the search's own probability, which is too high if the model has met no corpus.
        listed: the log-probability of each of the `tokens`.
    """

    marker: int
    slot: int
    blank: OpenBlank
    tokens: list[int]
    given_words: list[str]
    document_words: dict[str, float]
    searches_pieces: bool
    is_sure: bool
    listed: list[float] = field(default_factory=list)


class _Combination(NamedTuple):
    origin: int  # the number of the search's fill that it was made from
    gain: float  # in log-probability, over that fill
    words: dict[int, str]  # the unlisted words, by slot


class NewWords:
    """Call it with the search's results, and it adds to them.

    >>> from maskgan_tf.inference.allowed import allowed_words
    >>> decoding = Decoding(allow=("good", "splendid"))
    >>> allowed = allowed_words(runtime, decoding, writes_unlisted=True)
    >>> results = runtime.search(["The plot was ___."], decoding, allowed.mask)
    >>> NewWords(runtime)(results, decoding, allowed)
    >>> [each.blanks for each in results[0].proposals]
    [['good'], ['splendid']]
    """

    def __init__(self, runtime: Runtime, document: DocumentWords | None = None) -> None:
        self._runtime = runtime
        self._document = document
        self._vocabulary = runtime.vocabulary

    def __call__(self, results: Sequence[SearchResult], decoding: Decoding, allowed: AllowedWords) -> None:
        if self._runtime.tokenizer.unit != "words":
            return
        patterns = list({blank.pattern for found in results for blank in found.template.blanks} - {""})
        given = self._given_words(patterns, decoding, allowed.unlisted)
        in_document = self._document.fitting(patterns) if self._document and not decoding.allow else {}
        if not (self._vocabulary.has_spelling or any(given.values()) or any(in_document.values())):
            return
        by_text = [
            (found, list(self._open_slots(found, decoding, given, in_document))) for found in work.giving_way(results)
        ]
        self._find_words([slot for _, slots in by_text for slot in slots], decoding.num_fills, allowed.banned_unlisted)

        by_text = [(found, kept) for found, slots in by_text if (kept := list(filter(self._matters, slots)))]
        combinations = [_combine(found, slots, decoding) for found, slots in by_text]
        if by_text:
            strings = self._spell([found for found, _ in by_text], combinations, decoding.blank)
            for (found, slots), its_combinations, its_strings in zip(by_text, combinations, strings, strict=True):
                self._update(found, slots, its_combinations, its_strings)

    @functools.cached_property
    def _lists_english(self) -> bool:
        return english.is_language_of(self._vocabulary)

    @functools.cached_property
    def _piece_search(self) -> PieceSearch:
        return PieceSearch(self._runtime)

    def _given_words(self, patterns: list[str], decoding: Decoding, allowed: list[str]) -> dict[str, list[str]]:
        """The words that the user has named for each pattern, where "" is none."""
        if not decoding.allow:
            return {
                each: [word for word in each.split("|") if word and not _WILDCARD.search(word)] for each in patterns
            }
        fitting = (
            [allowed[index] for index in np.flatnonzero(row)] for row in self._runtime.matches(allowed, patterns)
        )
        return {"": allowed} | dict(zip(patterns, fitting, strict=True))

    def _open_slots(
        self,
        found: SearchResult,
        decoding: Decoding,
        given: dict[str, list[str]],
        in_document: dict[str, dict[str, float]],
    ) -> Iterator[_OpenSlot]:
        template = found.template
        has_met_corpus = self._vocabulary.is_final
        has_pieces = self._vocabulary.has_spelling and not decoding.allow
        label = self._vocabulary.label_id(decoding.label)
        reach = self._runtime.window + 1
        for number in template.owners() if found.proposals else ():
            blank = template.blanks[number]
            if not (best_tokens := found.best_tokens[number]):
                continue
            is_unfilled = bool(found.unfilled[number])
            # A model that has met a corpus lists the words that it would write with no letter to go on.
            is_open = bool(_WILDCARD.search(blank.pattern))
            if not (blank.pattern or has_met_corpus):
                is_open = not self._lists_english or english.suggests_contraction(best_tokens)
            is_sure = not is_unfilled and best_tokens[0][1] >= (_SURE if blank.pattern else _SURE_WITHOUT_PATTERN)
            may_lose = not is_sure or (bool(blank.pattern) and not has_met_corpus)
            # Greedy decoding and sampling try pieces only if no listed word fits.
            searches_pieces = has_pieces and blank.is_word and is_open and may_lose
            searches_pieces &= is_unfilled or decoding.method == "beam"
            words = given.get(blank.pattern, [])
            nearby = in_document.get(blank.pattern, {})
            if searches_pieces or ((words or nearby) and (is_unfilled or decoding.method != "sample")):
                before, after = template.given_ids([number], found.tokens[0])
                in_context = OpenBlank(before[-reach:], after[:reach], label, blank.pattern or ANY_WORD)
                tokens = [] if is_unfilled else found.tokens[:, blank.slots.start].tolist()
                slot = _OpenSlot(number, blank.slots.start, in_context, tokens, words, nearby, searches_pieces, is_sure)
                if tokens and len(template.blanks) == 1 and not found.is_whole_text:  # The search has read just that.
                    slot.listed = [each.log_prob for each in found.proposals]
                yield slot

    def _find_words(self, slots: list[_OpenSlot], num_fills: int, banned: Sequence[str]) -> None:
        """Completes each slot's `listed`, and its blank's `words`."""
        read = [slot for slot in slots if (slot.tokens and not slot.listed) or slot.document_words]
        clozes = [slot.blank.cloze([self._vocabulary.unknown]) for slot in read]
        for numbers, table in self._runtime.distributions(clozes):
            for number, log_probs in zip(numbers, table, strict=True):
                read[number].listed = log_probs[read[number].tokens].tolist()
                self._score_document_words(read[number], log_probs)
        for slot in slots:
            self._set_bounds(slot, num_fills)
        self._score_given_words(slots)
        if blanks := [slot.blank for slot in slots if slot.searches_pieces]:
            self._piece_search(blanks)
        is_banned = {word.casefold() for word in banned}
        for slot in slots:
            slot.blank.words = {word: p for word, p in slot.blank.words.items() if word.casefold() not in is_banned}

    def _set_bounds(self, slot: _OpenSlot, num_fills: int) -> None:
        """What a word from pieces must score, beside the listed ones."""
        if not slot.tokens:
            return
        slot.blank.best = slot.listed[0]
        if slot.blank.pattern == ANY_WORD:  # A word that would not be among the fills is not worth a search.
            by_token = dict(zip(slot.tokens, slot.listed, strict=True))
            slot.blank.least = sorted(by_token.values())[-num_fills:][0]
        slot.searches_pieces &= not (slot.is_sure and slot.blank.best - self._residual(slot) >= _SURE_LOG_ODDS)

    def _score_document_words(self, slot: _OpenSlot, log_probs: np.ndarray) -> None:
        """P(word | context) = P(an unknown word | context) P(that word | an unknown word)."""
        is_unknown = math.exp(log_probs[self._vocabulary.unknown]) + self._runtime.calibration.unknown + 1e-30
        slot.blank.words |= {word: math.log(is_unknown) + share for word, share in slot.document_words.items()}

    def _score_given_words(self, slots: list[_OpenSlot]) -> None:
        vocabulary = self._vocabulary

        def given() -> Iterator[tuple[OpenBlank, str, str]]:
            """To a pretrained model, the space before a word is part of it."""
            for slot in work.giving_way(slots):
                yield from ((slot.blank, word, f" {word}" if slot.blank.before else word) for word in slot.given_words)

        texts = list({text for _, _, text in given()})
        ids = {
            text: encoded.ids
            for text, encoded in zip(texts, self._runtime.encode(texts), strict=True)
            if vocabulary.without_spelling(encoded.ids).tolist() == [vocabulary.unknown]
        }
        unlisted, again = itertools.tee((blank, word, ids[text]) for blank, word, text in given() if text in ids)
        scores = self._runtime.scores(blank.cloze(its_ids, unlisted=[word]) for blank, word, its_ids in unlisted)
        for (blank, word, _), score in zip(again, scores.tolist(), strict=True):
            blank.words[word] = score

    def _matters(self, slot: _OpenSlot) -> bool:
        """Whether it brings a word, or else lowers the probabilities of the listed ones."""
        return bool(slot.blank.words or (slot.tokens and self._residual(slot) > -math.inf))

    def _residual(self, slot: _OpenSlot) -> float:
        """The log-probability that the true word fits the pattern and is not found, beyond what the search allowed."""
        unknown = self._runtime.calibration.unknown + 1e-30
        is_calibrated = self._vocabulary.is_final and slot.tokens
        if slot.searches_pieces and slot.blank.pattern != ANY_WORD and not is_calibrated:
            letters = min(len(_WILDCARD.sub("", choice)) for choice in slot.blank.pattern.split("|"))
            return math.log(unknown) + letters * math.log(_SHARE_A_LETTER)
        # A blank that the search could not fill gets the residual mass of half a listed match.
        return -math.inf if slot.tokens else math.log(unknown / 2 / self._vocabulary.output_size)

    def _spell(
        self, results: list[SearchResult], combinations: list[list[_Combination]], marker: str | None
    ) -> np.ndarray:
        """bytes [texts, fills, markers]: what stands in each marker's place."""
        shape = (len(results), max(map(len, combinations)), results[0].tokens.shape[1])
        tokens = np.full(shape, EMPTY, np.int32)
        words = np.full(shape, b"", object)
        for row, (found, its_combinations) in enumerate(zip(results, combinations, strict=True)):
            for number, fill in enumerate(its_combinations):
                tokens[row, number] = found.tokens[fill.origin]
                for slot, word in fill.words.items():
                    tokens[row, number, slot] = self._vocabulary.unknown
                    words[row, number, slot] = to_bytes(word)
        return self._runtime.spell([found.template.text for found in results], marker, tokens, words)

    def _update(
        self, found: SearchResult, slots: list[_OpenSlot], fills: list[_Combination], strings: np.ndarray
    ) -> None:
        """Puts the `fills`, which write the `strings`, in the place of the search's."""
        blanks = found.template.blanks
        filled = {slot.marker for slot in slots}
        found.unfilled = [why * (blank.owner not in filled) for blank, why in zip(blanks, found.unfilled, strict=True)]

        # The search allowed for unknown words. Each slot adds its own residual, beside the best fill's other words.
        best = found.proposals[0].log_prob
        unfound = [best - slot.listed[0] + self._residual(slot) for slot in slots if slot.tokens]
        found.log_total = log_sum([found.log_total, *unfound])
        found.log_total += sum(self._residual(slot) for slot in slots if not slot.tokens)

        proposals = []
        for fill, row in zip(fills, strings, strict=False):
            origin = found.proposals[fill.origin]
            written = zip(blanks, found.unfilled, row, strict=False)
            texts = [blank.marker if is_unfilled else to_text(text) for blank, is_unfilled, text in written]
            proposals.append(Proposal(texts, origin.score + fill.gain, origin.log_prob + fill.gain, bool(fill.words)))
        found.proposals = proposals
        found.has_new_words = True


def _combine(found: SearchResult, slots: list[_OpenSlot], decoding: Decoding) -> list[_Combination]:
    """A beam search over the slots of one text, which starts from the fills that the graph found."""
    is_sampled = decoding.method == "sample"
    fills = [_Combination(origin, 0.0, {}) for origin in range(len(found.proposals))]
    for slot in work.giving_way(slots):
        options = sorted(slot.blank.words.items(), key=lambda option: -option[1])[: 1 if is_sampled else None]
        extended = list(fills) if slot.tokens else []
        seen = set()
        for fill in fills:
            # Fills that differ only in this slot give the same new ones.
            others = found.tokens[fill.origin].copy()
            others[[slot.slot, *fill.words]] = EMPTY
            key = (others.tobytes(), *fill.words.items())
            if is_sampled or key not in seen:
                rest = fill.gain - (slot.listed[fill.origin] if slot.tokens else 0.0)
                extended += [_Combination(fill.origin, rest + p, fill.words | {slot.slot: word}) for word, p in options]
            seen.add(key)
        fills = sorted(extended, key=lambda fill: -found.proposals[fill.origin].score - fill.gain)[: decoding.width]
    return fills
