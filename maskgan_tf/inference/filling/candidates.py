"""Scores a user's own fills of a text."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.inference import results
from maskgan_tf.inference.filling.runner import SearchRunner, refusal
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.results import Fill, ScoredBlanks
from maskgan_tf.inference.scoring.clozes import Clozes
from maskgan_tf.inference.scoring.scorer import EncodedText
from maskgan_tf.inference.tensors import TEXT, TEXTS, GraphFunction, to_tensor, to_text
from maskgan_tf.text import blanks, markers, word_patterns
from maskgan_tf.text.blanks import ParsedTexts
from maskgan_tf.text.word_patterns import GAP


class _Blank(NamedTuple):
    """A blank with slots of its own, and the given ids that follow it."""

    markers: list[int]  # several for c___tr___ed
    pattern: str  # or ""
    is_gap: bool
    follows_space: bool
    follows_opening: bool  # Byte pairs then have no space before them.
    following: list[int]


class _Template(NamedTuple):
    """One parsed text, into whose blanks the candidates go."""

    between: list[str]  # the given text around the markers
    opening: list[int]  # the ids before the first blank
    blanks: list[_Blank]
    unknown: list[str]

    @classmethod
    def of(cls, parsed: ParsedTexts, reach: int) -> "_Template":
        """It keeps only the ids within `reach` of a blank, as no window shows the others."""
        starts = np.cumsum([0, *parsed.sizes]).tolist()
        ids = parsed.slots.tokens[0].tolist()
        owners = [segment for segment in range(1, len(parsed.sizes), 2) if parsed.sizes[segment]]
        blank_starts = [starts[segment] for segment in owners] + [starts[-1]]
        patterns = parsed.patterns
        assert patterns
        its_blanks = []
        for segment, next_start in zip(owners, blank_starts[1:], strict=True):
            following = ids[starts[segment + 1] : next_start]
            if len(following) > 2 * reach:
                following = following[:reach] + following[-reach:]
            its_markers = (np.flatnonzero(patterns.owner == segment) // 2).tolist()
            pattern = to_text(patterns.as_typed[segment])
            is_gap = bool(patterns.is_gap[segment])
            before = to_text(parsed.segments[segment - 1])
            follows_space = (before.removesuffix(pattern.split(GAP)[0]) if is_gap else before)[-1:].isspace()
            follows_opening = parsed.slots.left_edge[0, starts[segment]] == blanks.AFTER_OPENING
            its_blanks.append(_Blank(its_markers, pattern, is_gap, follows_space, follows_opening, following))
        between = [to_text(segment) for segment in parsed.segments[::2]]
        unknown = [to_text(word) for word in parsed.unknown[0] if word]
        return cls(between, ids[: blank_starts[0]][-reach:], its_blanks, unknown)

    def clozes(self, fills: Sequence[Sequence[EncodedText]], label: int) -> Clozes:
        """Each of the `fills` has the tokens of every blank."""
        tokens = []
        is_hidden = []
        for fill in fills:
            tokens.append(list(self.opening))
            is_hidden.append([False] * len(self.opening))
            for blank, encoded in zip(self.blanks, fill, strict=True):
                tokens[-1] += encoded.ids + blank.following
                is_hidden[-1] += [True] * len(encoded.ids) + [False] * len(blank.following)
        return Clozes.of(tokens, is_hidden, [label] * len(fills))


class CandidateScorer:
    def __init__(self, runner: SearchRunner, eager_calls: int = 0) -> None:
        self._runner = runner
        self._graph = runner.graph
        self._parse = GraphFunction(self._parse_graph, [TEXTS, TEXT], eager_calls)

    def __call__(self, text: str, fills: list[list[str]], label: str | None, marker: str | None) -> list[Fill]:
        """The `fills`, best first. Each has a string for every marker of the text."""
        graph = self._graph
        label_id = graph.vocabulary.label_id(label)
        parsed = self._parse(to_tensor([text]), markers.marker_pattern(marker))
        if parsed.problem[0]:
            raise refusal(text, to_text(parsed.problem[0]))
        if not fills:
            return []
        template = _Template.of(parsed, graph.window + 1)
        encoded = self._encode(template, fills)
        clozes = template.clozes(encoded, label_id)

        lengths = {tuple(len(graph.vocabulary.without_spelling(each.ids)) for each in fill) for fill in encoded}
        whole_text = graph.generator.causal_only or bool(np.any(parsed.slots.extra > 0)) or len(lengths) > 1
        # The search knows the probability of all that could fill the blanks. Unlisted words add to it, and
        # so may candidates of other lengths.
        decoding = Decoding(label=label, blank=marker)
        log_total = self._runner.search([text], decoding, graph.classes.fill, whole_text=whole_text).log_total[0]
        unlisted = [self._unlisted_words(fill) for fill in encoded]
        scores = self._runner.scorer.scores(clozes, whole_text, unlisted)
        distinct = {
            tuple(fill): (score, bool(words)) for fill, score, words in zip(fills, scores, unlisted, strict=True)
        }
        log_total = np.logaddexp.reduce([log_total, *(score for score, is_new in distinct.values() if is_new)])
        log_total = max(log_total, np.logaddexp.reduce([score for score, _ in distinct.values()]))
        probabilities = graph.probabilities(scores, log_total, bool(np.any(parsed.slots.pattern > 0))).numpy()

        unreadable = [
            [word for each in fill for word, known in zip(each.words, each.known, strict=True) if not known]
            for fill in encoded
        ]
        all_unknown = [tuple(dict.fromkeys(template.unknown + words)) for words in unreadable]
        found = list(map(ScoredBlanks, fills, scores.tolist(), probabilities.tolist(), all_unknown))
        found.sort(key=lambda each: -each.score)
        alternatives = results.alternatives_among(found, [1] * len(fills[0]))
        return [each.as_fill(template.between, alternatives) for each in found]

    def _parse_graph(self, texts: tf.Tensor, marker: tf.Tensor) -> ParsedTexts:
        parsed = blanks.parse(self._graph.tokenizer, texts, marker)
        return parsed._replace(segments=parsed.segments.values)

    def _encode(self, template: _Template, fills: list[list[str]]) -> list[list[EncodedText]]:
        """The tokens of each blank of each fill."""
        markers_in_text = len(template.between) - 1
        for strings in fills:
            if not strings or len(strings) != markers_in_text or not all(strings):
                raise UserError(
                    f"The text has {markers_in_text} blanks, so each fill needs that many parts; got {strings}."
                )
        words = [self._word(blank, strings) for strings in fills for blank in template.blanks]
        # To a pretrained model, the space before a word is part of it.
        is_spaced = [self._graph.tokenizer.unit == "words" and blank.follows_space for blank in template.blanks]
        # Byte pairs read a first word as if after a space, so one that touches a mark is read after a stand-in.
        touches = [
            blank.follows_opening and word[0].isalnum()
            for word, blank in zip(words, itertools.cycle(template.blanks), strict=False)
        ]
        openings = ["(" if touch else " " * space for touch, space in zip(touches, itertools.cycle(is_spaced))]
        bracket, *encoded = self._runner.scorer.encode(["(", *map(str.__add__, openings, words)])
        encoded = [
            EncodedText._make(field[len(bracket.ids) * touch :] for field in each)
            for each, touch in zip(encoded, touches, strict=True)
        ]
        for word, tokens in zip(words, encoded, strict=True):
            if not tokens.ids:
                raise UserError(f"{word!r} is no fill: it has no word or mark.")
        count = len(template.blanks)
        return [encoded[first : first + count] for first in range(0, len(encoded), count)]

    def _word(self, blank: _Blank, strings: list[str]) -> str:
        """What the model is to read in a blank: with the letters around it, if it is inside a word."""
        if blank.is_gap:
            lost = [strings[marker] for marker in blank.markers] + [""]
            return "".join(typed + letters for typed, letters in zip(blank.pattern.split(GAP), lost, strict=True))
        word = strings[blank.markers[0]]
        if blank.pattern and not word_patterns.fits(word.strip(), blank.pattern, self._graph.matcher.folding):
            raise UserError(f"{word!r} does not fit <w:{blank.pattern}>.")
        return word

    def _unlisted_words(self, fill: list[EncodedText]) -> list[str]:
        tokens = (pair for encoded in fill for pair in zip(encoded.ids, encoded.words, strict=True))
        return [word for token, word in tokens if token == self._graph.vocabulary.unknown]
