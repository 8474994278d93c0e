"""`BatchFiller`: fills many texts. It searches, lets other proposers compete, ranks, and writes out each `Result`."""

import dataclasses
import functools
import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from maskgan_tf.documents.marks import notation_in
from maskgan_tf.errors import UserError
from maskgan_tf.inference import results, work
from maskgan_tf.inference.allowed import allowed_words
from maskgan_tf.inference.options import BATCH_TEXTS, Decoding
from maskgan_tf.inference.propose.given import given_fills
from maskgan_tf.inference.propose.new_words import NewWords
from maskgan_tf.inference.propose.samples import sampler_of
from maskgan_tf.inference.rank import RankedFill, alternatives_among, rank
from maskgan_tf.inference.results import Alternative, Fill, Result
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import SearchResult
from maskgan_tf.settings import described
from maskgan_tf.text import markers
from maskgan_tf.text.utf8 import NOT_UNICODE, is_unicode

Filler = Callable[[Iterable[str]], Iterator[Result]]

_BATCH_CHARS = 1 << 19  # Texts times hypotheses times the longest text. It bounds the padding.
_NOTICE_CHARS = 1_000  # Every result repeats the notices, which may list thousands of words.


class BatchFiller:
    """Fills many texts with one set of options, which it checks once. Call it with texts to get their `Result`s."""

    def __init__(self, runtime: Runtime, new_words: NewWords, decoding: Decoding, repeats_draws: bool = False) -> None:
        """With a seed, a text that comes again gets new draws, unless the filler `repeats_draws`."""
        markers.marker_pattern(decoding.blank)  # Refuses a bad marker before any text is read.
        if decoding.notation and decoding.blank:
            raise UserError("--notation and --blank both say what a blank is. Leave out one of them.")
        self._runtime = runtime
        self._new_words = new_words
        self._decoding = decoding
        self._label = runtime.vocabulary.label_id(decoding.label)
        self._allowed = allowed_words(runtime, decoding, writes_unlisted=decoding.method != "sample")
        self._notices = tuple(textwrap.shorten(each, _NOTICE_CHARS) for each in self._allowed.notices)
        self._is_sampled = decoding.method == "sample"
        self._repeats_draws = repeats_draws
        self._times_seen: Counter[int] = Counter()

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        decoding = self._decoding
        for batch in _batches(texts, decoding.width):
            readable = [text if is_unicode(text) else "" for text in batch]
            sampler = None
            if self._is_sampled:
                sampler = sampler_of(decoding, decoding.some_seed(), self._first_draws(readable))
            searched = self._runtime.search(readable, decoding, self._allowed.mask, sampler)
            if decoding.rerank:
                self._add_discriminator(searched)
            self._new_words(searched, decoding, self._allowed)
            for text, found in work.giving_way(zip(batch, searched, strict=True)):
                yield self._result(found) if is_unicode(text) else Result(text, [], error=NOT_UNICODE)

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

    def _add_discriminator(self, searched: list[SearchResult]) -> None:
        """Its logits change the order of the fills, and not their probabilities."""
        clozes = (cloze for found in searched for cloze in found.clozes(self._label))
        gains = iter((self._decoding.rerank * self._runtime.discriminator_scores(clozes)).tolist())
        for found in searched:
            found.proposals = [each._replace(score=each.score + next(gains)) for each in found.proposals]

    def _result(self, found: SearchResult) -> Result:
        text = found.template.text
        unknown = found.template.unknown
        unfilled = tuple(number for number, reason in enumerate(found.unfilled) if reason)
        result = functools.partial(Result, text, unknown=unknown, notices=self._notices)
        if found.problem or (unfilled and not self._decoding.partial):
            return result([], error=found.problem or found.unfilled[unfilled[0]])
        if not found.template.blanks:
            notices = [_no_blank_notice(text, self._decoding.blank)] if text.strip() else []
            return result([Fill(text, [], 0.0, None, [], [], unknown)], notices=(*self._notices, *notices))

        fills = self._fills(found)
        if unfilled:
            fills = [_with_unfilled(fill, unfilled) for fill in fills]
        return result(fills, notices=(*self._notices, *dict.fromkeys(filter(None, found.unfilled))))

    def _fills(self, found: SearchResult) -> list[Fill]:
        ranked = _ranked(self._runtime, found)
        alternatives = self._alternatives(found, ranked)
        fills: list[Fill] = []
        seen = set()
        for each in ranked:
            fill = each.as_fill(found.template.between, alternatives, found.template.unknown)
            if self._is_sampled or fill.text not in seen:  # Different tokens can spell the same text.
                seen.add(fill.text)
                fills.append(fill)
            if len(fills) == self._decoding.num_fills:
                break
        return fills

    def _alternatives(self, found: SearchResult, ranked: list[RankedFill]) -> list[list[Alternative]]:
        """For each blank: the best of all listed words, where the search has weighed those, and the fills in hand."""
        blanks = found.template.blanks
        # With one blank, the fills are more exact than the search was before the new words came.
        has_weighed_all = self._runtime.reads_ahead and not (found.has_new_words and len(blanks) == 1)
        weighed = found.best_tokens if has_weighed_all else [None] * len(blanks)
        alternatives = [results.ranked_alternatives(best_tokens or ()) for best_tokens in weighed]
        if found.has_new_words or None in weighed:
            among_fills = alternatives_among(ranked, [len(blank.slots) for blank in blanks])
            for number, best_tokens in enumerate(weighed):
                if found.has_new_words or best_tokens is None:
                    alternatives[number] = results.merged(alternatives[number], among_fills[number])
        return alternatives


def rank_own_fills(runtime: Runtime, text: str, fills: list[list[str]], decoding: Decoding) -> list[Fill]:
    """The user's `fills`, best first. Each has a string for every marker of the text.

    >>> [fill.text for fill in rank_own_fills(runtime, "The plot ___ good.", [["music"], ["was"]], Decoding())]
    ['The plot was good.', 'The plot music good.']
    """
    found = given_fills(runtime, text, fills, decoding)
    ranked = _ranked(runtime, found)
    alternatives = alternatives_among(ranked, [1] * len(found.template.blanks))
    return [each.as_fill(found.template.between, alternatives, found.template.unknown) for each in ranked]


def _ranked(runtime: Runtime, found: SearchResult) -> list[RankedFill]:
    blanks = zip(found.template.blanks, found.unfilled, strict=True)
    has_pattern = any(blank.pattern and (found.has_new_words or not is_unfilled) for blank, is_unfilled in blanks)
    return rank(found.proposals, found.log_total, lambda share: runtime.calibration.lowered(share, has_pattern))


def column_results(cells: Iterator[tuple[object, Any]], filler_for: Callable[[Any], Filler]) -> Iterator[Result]:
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
