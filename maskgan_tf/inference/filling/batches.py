"""`BatchFiller`: fills many texts in batches, and reads the graph's arrays into `Result`s."""

import dataclasses
import functools
import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference import results, work
from maskgan_tf.inference.filling.graph import FillArrays
from maskgan_tf.inference.filling.new_words import WithNewWords
from maskgan_tf.inference.filling.notations import MarkedText, notation_in
from maskgan_tf.inference.filling.runner import SearchRunner, sampler_of, seed_of
from maskgan_tf.inference.options import BATCH_TEXTS, Decoding
from maskgan_tf.inference.results import Fill, Result, ScoredBlanks
from maskgan_tf.inference.scoring.clozes import Clozes
from maskgan_tf.inference.tensors import (
    NOT_UNICODE,
    is_unicode,
    to_text,
)
from maskgan_tf.settings import described
from maskgan_tf.text import markers
from maskgan_tf.text.blanks import EMPTY

_BATCH_CHARS = 1 << 19  # Texts times hypotheses times the longest text. It bounds the padding.
_NOTICE_CHARS = 1_000  # Every result repeats the notices, which may list thousands of words.


class BatchFiller:
    """Fills many texts with one set of options, which it checks once. Call it with texts to get their `Result`s."""

    def __init__(
        self,
        runner: SearchRunner,
        decoding: Decoding,
        discriminator: Callable[[Clozes], np.ndarray] | None = None,
        repeats_draws: bool = False,
    ) -> None:
        """With a seed, a text that comes again gets new draws, unless the filler `repeats_draws`."""
        markers.marker_pattern(decoding.blank)  # Refuses a bad marker before any text is read.
        if decoding.notation and decoding.blank:
            raise UserError("--notation and --blank both say what a blank is. Leave out one of them.")
        self._runner = runner
        self._decoding = decoding
        self._label = runner.graph.vocabulary.label_id(decoding.label)
        self._allowed = runner.allowed_words(decoding, writes_unlisted=decoding.method != "sample")
        self._notices = tuple(textwrap.shorten(each, _NOTICE_CHARS) for each in self._allowed.notices)
        self._discriminator = discriminator
        self._is_sampled = decoding.method == "sample"
        self._repeats_draws = repeats_draws
        self._times_seen: Counter[int] = Counter()

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        notation = self._decoding.notation
        if notation is None:
            return self._fill(texts)
        marked, again = itertools.tee(MarkedText(text, notation) for text in texts)
        return (
            text.restored(result)
            for result, text in zip(self._fill(each.with_blanks for each in marked), again, strict=True)
        )

    def _fill(self, texts: Iterable[str]) -> Iterator[Result]:
        decoding = self._decoding
        for batch in _batches(texts, decoding.width):
            readable = [text if is_unicode(text) else "" for text in batch]
            sampler = sampler_of(decoding, seed_of(decoding), self._first_draws(readable)) if self._is_sampled else None
            arrays = self._runner.search(readable, decoding, self._allowed.mask, sampler)
            if self._discriminator:
                logits = self._discriminator(self._as_clozes(arrays)).reshape(arrays.scores.shape)
                arrays = arrays._replace(scores=arrays.scores + decoding.rerank * logits)
            allowed = self._allowed
            extended = self._runner.new_words(readable, arrays, decoding, allowed.unlisted, allowed.banned_unlisted)
            lists = FillArrays(*(part.tolist() for part in arrays))  # Lists are quicker to index.
            for row, text in work.giving_way(enumerate(batch)):
                if is_unicode(text):
                    yield self._read(text, row, lists, extended.get(row))
                else:
                    yield Result(text, [], error=NOT_UNICODE)

    def _first_draws(self, texts: list[str]) -> list[int]:
        width = self._decoding.width
        if self._decoding.seed is None:  # Each batch has a seed of its own.
            return [row * width for row in range(len(texts))]
        if self._repeats_draws:
            return [0] * len(texts)
        draws = []
        for text in texts:
            draws.append(self._times_seen[hash(text)] * width % 2**31)
            self._times_seen[hash(text)] += 1
        return draws

    def _as_clozes(self, arrays: FillArrays) -> Clozes:
        """A cloze for each fill of each text."""
        is_hidden = arrays.is_blank[:, None] & (arrays.tokens != EMPTY)
        tokens, is_hidden = (part.reshape(-1, part.shape[2]) for part in (arrays.tokens, is_hidden))
        return Clozes(tokens, is_hidden, np.full(len(tokens), self._label, np.int32))

    def _read(self, text: str, row: int, arrays: FillArrays, extended: WithNewWords | None) -> Result:
        """The result of the text in one row of the arrays."""
        start, stop = arrays.splits[row : row + 2]
        unknown = tuple(map(to_text, dict.fromkeys(filter(None, arrays.unknown[row]))))
        reasons = [to_text(reason) for reason in arrays.unfilled[start + 1 : stop : 2]]  # One for each marker.
        if extended:
            reasons = [reason * is_unfilled for reason, is_unfilled in zip(reasons, extended.unfilled, strict=True)]
        unfilled = tuple(number for number, reason in enumerate(reasons) if reason)
        result = functools.partial(Result, text, unknown=unknown, notices=self._notices)
        if arrays.problem[row] or (unfilled and not self._decoding.partial):
            return result([], error=to_text(arrays.problem[row]) or reasons[unfilled[0]])
        if not reasons:
            notices = [_no_blank_notice(text, self._decoding.blank)] if text.strip() else []
            return result([Fill(text, [], 0.0, None, [], [], unknown)], notices=(*self._notices, *notices))

        fills = self._fills(row, arrays, unknown, extended)
        if unfilled:
            fills = [_with_unfilled(fill, unfilled) for fill in fills]
        return result(fills, notices=(*self._notices, *dict.fromkeys(filter(None, reasons))))

    def _fills(
        self, row: int, arrays: FillArrays, unknown: tuple[str, ...], extended: WithNewWords | None
    ) -> list[Fill]:
        start, stop = arrays.splits[row : row + 2]
        sizes = arrays.sizes[start + 1 : stop : 2]
        ranked = zip(arrays.blanks[row], arrays.scores[row], arrays.probabilities[row], strict=True)
        found = [
            ScoredBlanks([to_text(blank) for blank in strings[: len(sizes)]], score, probability, unknown)
            for strings, score, probability in ranked
            if score > -math.inf
        ]
        if extended:
            found = [each._replace(unknown=unknown) for each in extended.fills]
        found.sort(key=lambda each: -each.score)

        alternatives = []
        are_single = [size == 1 and not self._runner.graph.generator.causal_only for size in sizes]
        among_fills = results.alternatives_among(found, sizes) if extended or not all(are_single) else []
        for number, is_single in enumerate(are_single):
            listed = []
            # The search has then weighed every listed word. With one blank, extended fills are more exact.
            if is_single and not (extended and len(sizes) == 1):
                texts = [to_text(strings[number]) for strings in arrays.alternatives[row]]
                probabilities = arrays.alternative_probabilities[start + 1 + 2 * number]
                listed = results.ranked_alternatives(zip(texts, probabilities, strict=True))
            if extended or not is_single:
                listed = results.merged(listed, among_fills[number])
            alternatives.append(listed)

        between = [to_text(segment) for segment in arrays.segments[start:stop:2]]
        fills: list[Fill] = []
        seen = set()
        for each in found:
            fill = each.as_fill(between, alternatives)
            if self._is_sampled or fill.text not in seen:  # Different tokens can spell the same text.
                seen.add(fill.text)
                fills.append(fill)
            if len(fills) == self._decoding.num_fills:
                break
        return fills


def column_results(cells: Iterator[tuple[object, Any]], filler_for: Callable[[Any], Callable]) -> Iterator[Result]:
    """The result of each pair of a cell and its label, in order. Cells of one label are filled together."""
    while some := list(itertools.islice(cells, BATCH_TEXTS)):
        found: dict[int, Result] = {}
        by_label: dict[object, dict[int, str]] = {}
        for row, (cell, label) in enumerate(some):
            if isinstance(cell, str):
                by_label.setdefault(label, {})[row] = cell
            else:
                found[row] = Result(
                    "",
                    [],
                    error="The text is missing." if cell is None else f"This is {described(cell)}, and not a text.",
                )
        for label, texts in by_label.items():
            try:
                filler = filler_for(label)
            except UserError as error:
                found |= {row: Result(text, [], error=str(error)) for row, text in texts.items()}
            else:
                found |= zip(texts, filler(texts.values()), strict=True)
        yield from (found[row] for row in range(len(some)))


def _no_blank_notice(text: str, marker: str | None) -> str:
    if notation := notation_in(text):
        return f"The text has no blank, so it stays as it is. To fill its editors' marks, add --notation={notation}."
    return f"The text has no blank, so it stays as it is. Write {marker or '___'} for one."


def _with_unfilled(fill: Fill, unfilled: tuple[int, ...]) -> Fill:
    left = set(unfilled)
    alternatives = [[] if number in left else ranked for number, ranked in enumerate(fill.alternatives)]
    probability = None if len(unfilled) == len(fill.blanks) else fill.probability
    return dataclasses.replace(fill, probability=probability, alternatives=alternatives, unfilled=unfilled)


def _batches(texts: Iterable[str], hypotheses: int) -> Iterator[list[str]]:
    """Batches whose size, padding and patterns are bounded."""
    batch: list[str] = []
    longest = 0
    patterns = 0
    try:
        for text in texts:
            its_patterns = markers.most_patterns(text)
            padded = (len(batch) + 1) * hypotheses * max(longest, len(text))
            if batch and (padded > _BATCH_CHARS or patterns + its_patterns > markers.MAX_PATTERNS):
                yield batch
                batch = []
            longest = max(longest, len(text)) if batch else len(text)
            patterns = patterns + its_patterns if batch else its_patterns
            batch.append(text)
            if len(batch) == BATCH_TEXTS:
                yield batch
                batch = []
    except UserError:  # A bad line in a file must not cost the good ones before it.
        if batch:
            yield batch
        raise
    if batch:
        yield batch
