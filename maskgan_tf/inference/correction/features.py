"""What counts for and against a change.

The noisy channel gives each change its odds, but it assumes that the lexicon is whole and that edits are independent.
So a small network (`weights.py`) weighs those odds with the other `ChangeFeatures`, none of which names a language.
"""

import collections
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Postfix, Prefix

from maskgan_tf.inference.correction import candidates
from maskgan_tf.inference.correction.context import Edge
from maskgan_tf.inference.correction.edits import Edit
from maskgan_tf.inference.correction.excerpts import accents, unaccented
from maskgan_tf.inference.correction.lattice import Document, marginals
from maskgan_tf.inference.correction.rules import Guard

_CONTEXT_WEIGHT = 0.65
_POSSIBLE = 1e-3
_NEARBY = 3  # excerpts on each side
_CLEAN = 0.004  # The share of words that are presumed wrong, before the text shows otherwise.
_LEAST_DOUBT = 0.01


class ChangeFeatures(NamedTuple):
    """`was` is the span as it stands, and `now` its candidate. Frequencies, counts and shares are logarithms."""

    odds: float  # by the noisy channel, in context
    odds_without_context: float
    odds_among_changes: float
    was_asked: float
    has_pieces: float  # the generator is a pretrained one
    coverage: float  # the share of the document's words that it lists
    was_gain: float  # from the context
    now_gain: float

    was_frequency: float  # of its rarest token, as the language lists it
    now_frequency: float
    was_word: float  # the share of its tokens that the dictionary has
    now_word: float
    was_listed: float  # the same, for the generator
    now_listed: float
    was_letters: float  # the log-probability of each letter, on average
    now_letters: float
    was_count: float  # in this document
    now_count: float
    was_pairs: float  # how often the document has it after the same word, and before the same word
    now_pairs: float
    now_ordinary: float  # it is written with a small letter, as a name or a German noun is not
    was_compound: float
    compounding: float

    channel: float  # the log-probability of its edits in this document
    usual_channel: float  # and in others
    edit_nearby: float  # how often other words near it have the same edit
    distance: float
    length: float
    shortest_token: float
    shared_start: float
    shared_end: float

    noise: float  # the share of the other words that the noisy channel would change: in the document,
    noise_nearby: float  # in the excerpts around it,
    noise_here: float  # and in its own
    strange: float  # the same three, for the words in small letters that are rare and in no dictionary
    strange_nearby: float
    strange_here: float
    informal: float  # and for those that many people write and no dictionary has, such as `lol`
    informal_nearby: float
    informal_here: float
    beside_strange: float
    size: float  # of the document

    capital: float
    capitals: float
    name: float
    odd_shape: float  # digits among letters, or a capital after a small letter
    touches_mark: float
    speck: float
    same_letters: float
    adds_apostrophe: float
    adds_accent: float
    slip: float  # two letters have changed places, or one is doubled or no longer is
    longer: float
    joins: float
    splits: float
    across_hyphen: float
    across_mark: float
    across_lines: float
    joins_capital: float


class ChangeEvidence:
    """The features of a document's changes."""

    def __init__(self, document: Document) -> None:
        self._document = document
        lexicon = document.lexicon
        tokens = [token for excerpt in document.excerpts for token in excerpt.tokens]
        doubts = [1 - token.confidence for token in tokens if token.confidence is not None]
        self._usual_doubt = sum(doubts) / max(len(doubts), 1)
        self._starts = np.cumsum([0, *map(len, document.forms)])
        changed = np.ones(len(tokens))
        self._edits: list[dict[Edit, dict[str, float]]] = []  # For each excerpt, the spellings that show each edit.
        for start, spans, on_path in zip(self._starts.tolist(), document.spans, document.on_path, strict=False):
            self._edits.append(collections.defaultdict(dict))
            for span, probability in zip(spans, on_path, strict=True):
                options = zip(document.candidates[span.spelling], document.shares[span.spelling], strict=True)
                for candidate, share in options:
                    changed[start + span.first] -= probability * share * (not candidate.edits)
                    for edit in candidate.edits if probability * share > 0.3 else ():
                        self._edits[-1][edit][span.spelling.text] = probability * share
        forms = [form for its_forms in document.forms for form in its_forms]
        guards = [guard for its_guards in document.guards for guard in its_guards]
        self._coverage = sum(map(lexicon.is_listed, forms)) / len(forms)
        self._pairs = collections.Counter(itertools.pairwise(forms))
        self._is_strange = [
            token.text[0].islower()
            and guard is not Guard.KEPT
            and document.counts[form] <= 2
            and not lexicon.has_word(form)
            and lexicon.known_frequency(form) < 1e-6
            for token, form, guard in zip(tokens, forms, guards, strict=True)
        ]
        is_informal = [
            token.text.islower() and len(form) > 2 and form.isalpha() and lexicon.is_informal(form)
            for token, form in zip(tokens, forms, strict=True)
        ]
        counted = zip(np.maximum(changed, 0), self._is_strange, is_informal, strict=True)
        self._sums = np.cumsum([(0, 0, 0), *counted], axis=0)

    def of(self, number: int, edges: Sequence[Edge]) -> tuple[list[Edge], np.ndarray]:
        """The changes among an excerpt's edges that are possible at all, and [changes, fields of `ChangeFeatures`]."""
        document = self._document
        scores = [
            edge.log_frequency + _CONTEXT_WEIGHT * (edge.gain or 0) + document.channel.log_prob(edge.candidate.edits)
            for edge in edges
        ]
        firsts, stops, _ = zip(*(edge.span for edge in edges), strict=True)
        shares = marginals(len(document.forms[number]), firsts, stops, scores)
        unchanged = [(edge, share) for edge, share in zip(edges, shares, strict=True) if not edge.candidate.edits]
        changes = []
        rows = []
        for edge, share in zip(edges, shares, strict=True):
            if edge.candidate.edits and max(share, edge.share / 10) >= _POSSIBLE:
                kept, kept_shares = zip(*unchanged[edge.span.first : edge.span.stop], strict=True)
                changes.append(edge)
                rows.append(
                    ChangeFeatures(
                        odds=_log_odds(share),
                        odds_without_context=_log_odds(edge.share),
                        odds_among_changes=_log_odds(share / max(1 - min(kept_shares), share, 1e-9)),
                        was_asked=edge.gain is not None,
                        was_gain=sum(each.gain or 0 for each in kept),
                        now_gain=edge.gain or 0,
                        **self._of_words(number, edge),
                        **self._of_edits(number, edge),
                        **self._of_noise(number, edge),
                        **self._of_shape(number, edge),
                    )
                )
        return changes, np.array(rows, np.float32).reshape(-1, len(ChangeFeatures._fields))

    def from_engine(self, number: int, edge: Edge) -> float:
        """The log-odds that an OCR engine adds to a change, by being less sure than usual or by suggesting it."""
        tokens = self._document.excerpts[number].tokens[edge.span.first : edge.span.stop]
        doubts = [1 - token.confidence for token in tokens if token.confidence is not None]
        doubt = math.log((max(doubts) + _LEAST_DOUBT) / (self._usual_doubt + _LEAST_DOUBT)) if doubts else 0
        return 0.7 * doubt + (len(tokens) == 1 and " ".join(edge.candidate.words) in tokens[0].alternatives)

    def _of_words(self, number: int, edge: Edge) -> dict[str, float]:
        document = self._document
        lexicon = document.lexicon
        language = lexicon.language
        was = document.forms[number][edge.span.first : edge.span.stop]
        fields = {
            "has_pieces": bool(lexicon.listed and lexicon.listed.has_pieces),
            "coverage": self._coverage,
            "now_ordinary": bool(language and edge.candidate.words and language.is_ordinary(edge.candidate.words[0])),
            "was_compound": bool(language and len(was) == 1 and language.as_compound(was[0])),
            "compounding": language.compounding if language else 0,
        }
        around = ["", *document.forms[number], ""]
        for side, words in (("was", was), ("now", edge.candidate.words or was)):
            pairs = ((around[edge.span.first], words[0]), (words[-1], around[edge.span.stop + 1]))
            fields |= {
                f"{side}_pairs": sum(math.log(max(self._pairs[pair] + (side == "now"), 1)) for pair in pairs),
                f"{side}_frequency": math.log(min(map(lexicon.known_frequency, words)) + 1e-10),
                f"{side}_word": sum(map(lexicon.has_word, words)) / len(words),
                f"{side}_listed": sum(map(lexicon.is_listed, words)) / len(words),
                f"{side}_letters": min(lexicon.letter_log_probs[word] / (len(word) + 1) for word in words),
                f"{side}_count": math.log(min(document.counts[word] for word in words) + (side == "now")),
            }
        return fields

    def _of_edits(self, number: int, edge: Edge) -> dict[str, float]:
        spelling = edge.span.spelling.text
        words, edits = edge.candidate
        was = candidates.without_gaps(spelling)
        now = "".join(words)
        nearby = self._edits[max(number - _NEARBY, 0) : number + _NEARBY + 1]
        others = [
            sum(share for each in nearby for other, share in each.get(edit, {}).items() if other != spelling)
            for edit in edits
        ]
        right, wrong = edits[0]
        is_doubled = not (right and wrong) and 2 * (right + wrong) in (was if wrong else now)
        return {
            "channel": self._document.channel.log_prob(edits),
            "usual_channel": self._document.usual_edits.log_prob(edits),
            "edit_nearby": math.log1p(min(others)),
            "distance": sum(1 if right == wrong[::-1] else max(len(right), len(wrong)) for right, wrong in edits),
            "length": math.log(len(was)),
            "shared_start": min(Prefix.similarity(was, now), 3),
            "shared_end": min(Postfix.similarity(was, now), 3),
            "speck": not words,
            "same_letters": was.replace("'", "") == now.replace("'", ""),
            "adds_apostrophe": now.count("'") > was.count("'"),
            "adds_accent": unaccented(now) == unaccented(was) and accents(now) > accents(was),
            "slip": len(edits) == 1 and (right == wrong[::-1] or is_doubled),
            "longer": float(np.sign(len(now) - len(was))),
            "splits": max(len(words) - 1, 0),
        }

    def _of_noise(self, number: int, edge: Edge) -> dict[str, float]:
        """Each share is smoothed towards that of the wider text, and a word is no evidence against itself."""
        starts = self._starts
        first, stop = starts[number] + edge.span.first, starts[number] + edge.span.stop
        own = self._sums[stop] - self._sums[first]
        shares = np.full(3, _CLEAN)
        fields = {"size": math.log(min(starts[-1], 1_000))}
        for suffix, reach in (("", len(starts)), ("_nearby", _NEARBY), ("_here", 0)):
            start, end = starts[max(number - reach, 0)], starts[min(number + reach + 1, len(starts) - 1)]
            counts = np.maximum(self._sums[end] - self._sums[start] - own, 0)
            shares = (counts + 20 * shares) / (end - start - (stop - first) + 20)
            names = (f"noise{suffix}", f"strange{suffix}", f"informal{suffix}")
            fields.update(zip(names, np.log(shares + _CLEAN / 2), strict=True))
        return fields | {
            "beside_strange": sum(self._is_strange[max(first - 1, 0) : first] + self._is_strange[stop : stop + 1])
        }

    def _of_shape(self, number: int, edge: Edge) -> dict[str, float]:
        first, stop, spelling = edge.span
        excerpt = self._document.excerpts[number]
        texts = [token.text for token in excerpt.tokens[first:stop]]
        gaps = excerpt.gaps[first + 1 : stop]
        is_in_capitals = len(texts[0]) > 1 and texts[0].isupper()
        is_joined_on = (first > 0 and not excerpt.gaps[first][-1:].isspace()) or (
            stop < len(excerpt.tokens) and not any(map(str.isspace, excerpt.gaps[stop]))
        )
        return {
            "shortest_token": math.log(min(map(len, texts))),
            "capital": texts[0][0].isupper(),
            "capitals": is_in_capitals,
            "name": texts[0][0].isupper() and not excerpt.tokens[first].opens_sentence,
            "odd_shape": not is_in_capitals and any(each.isupper() or each.isdigit() for each in texts[0][1:]),
            "touches_mark": is_joined_on,
            "joins": len(gaps),
            "across_hyphen": "-" in gaps,
            "across_mark": any(gap.strip(" -'’\r\n") for gap in gaps),
            "across_lines": "\n" in spelling.text,
            "joins_capital": not is_in_capitals and any(text[0].isupper() for text in texts[1:]),
        }


def _log_odds(probability: float) -> float:
    return math.log((probability + 1e-5) / (1 + 1e-5 - min(probability, 1)))
