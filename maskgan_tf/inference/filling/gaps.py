"""Fills the gaps that editors have marked, and the blanks of a document's passages."""

import bisect
import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from maskgan_tf.documents import readers, sites
from maskgan_tf.documents.passage import PROTECTED, Edit, Passage
from maskgan_tf.documents.sites import Site
from maskgan_tf.errors import UserError
from maskgan_tf.inference.filling.filler import Filler
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.propose.layouts import best_among_layouts
from maskgan_tf.inference.rank import RankedFill
from maskgan_tf.inference.results import Alternative, Fill, Result, ranked_alternatives
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text import markers, prose
from maskgan_tf.text.blanks import TOO_LONG

_FEWEST_CHARACTERS = 200  # A passage is filled in runs of whole sentences that have so many,
_MOST_CHARACTERS = 1_000  # or that are cut at a space after so many,
_MOST_SITES = 20  # or after so many sites.


class FilledPassage(NamedTuple):
    """
    Attributes:
        edits: one for each gap or blank that is filled.
        unfilled: for how many gaps and blanks no word fits.
        left: how many gaps were not tried, as they are lost lines, say, or no losses.
        results: what the model made of each part, with its errors and notices.
    """

    edits: list[Edit]
    unfilled: int
    left: int
    results: list[Result]


class _Unreadable(Passage):
    """Its notice is an error."""


class _Request(NamedTuple):
    """A part of a passage, as the model is to read it.

    Attributes:
        blanks: for each site, the numbers of its blanks in the text.
        settled: the fills of the sites that have several layouts, which are found first and have no blanks.
    """

    passage: Passage
    sites: Sequence[Site]
    text: str
    blanks: list[range]
    settled: dict[int, list[Alternative]]


class GapFiller:
    """Call it with texts in a notation, or give `fill_passages` the passages of a document."""

    def __init__(self, runtime: Runtime, filler: Filler, decoding: Decoding) -> None:
        """`filler` fills ordinary blanks."""
        self._runtime = runtime
        self._filler = filler
        self._decoding = decoding

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        requests, again = itertools.tee(map(self._request_for_text, texts))
        for result, (text, request) in zip(self._filler(each.text for _, each in requests), again, strict=True):
            yield _in_notation(text, request, result)

    def fill_passages(self, passages: Iterable[Passage]) -> Iterator[FilledPassage]:
        """The edits of each passage in turn. A gap that cannot be filled stays, and costs the others nothing."""
        planned, again = itertools.tee((each, *self._requests(each)) for each in passages)
        # Each passage sends a text, even an empty one, so that the filler never reads far ahead.
        results = self._filler(text for _, _, its in planned for text in [each.text for each in its] or [""])
        for passage, reading, requests in again:
            answers = list(itertools.islice(results, max(len(requests), 1)))[: len(requests)]
            by_site = [
                site.edits(options[0].text, options[0].probability) if options else []
                for request, result in zip(requests, answers, strict=True)
                for site, options in zip(request.sites, _options(request, next(iter(result.fills), None)), strict=True)
            ]
            edits = [edit for its_edits in by_site for edit in its_edits]
            if reading is not passage:
                edits = [each for each in reading.patches(edits) if not passage.has(PROTECTED, *each[:2])]
            edits = passage.writable(edits)
            tried = [site for request in requests for site in request.sites]
            unfilled = sum(len(site.gaps) or 1 for site in tried) - len(edits)
            left = len(reading.gaps) - sum(len(site.gaps) for site in tried)
            notices = [Result("", [], notices=tuple(reading.notices))]
            yield FilledPassage(edits, unfilled, left, answers + notices)

    def _request_for_text(self, text: str) -> tuple[str, _Request]:
        assert self._decoding.notation
        passage = _read(text, self._decoding.notation)
        return text, self._request(passage, sites.sites_in(passage), 0, len(passage.text))

    def _requests(self, passage: Passage) -> tuple[Passage, list[_Request]]:
        """The passage as its notation reads, if it has one; and a request for each of its parts that has a site."""
        if self._decoding.notation in ("leiden", "eebo") and passage.has_markers:
            passage = readers.NOTATIONS[self._decoding.notation](passage.text)
        found = sites.sites_in(passage, self._decoding.blank)
        return passage, [self._request(passage, *part) for part in _parts(passage.text, found)]

    def _request(self, passage: Passage, its_sites: Sequence[Site], start: int, end: int) -> _Request:
        edges = [start, *(edge for site in its_sites for edge in site[:2]), end]
        between = [sites.context(passage, *span) for span in zip(edges[::2], edges[1::2], strict=True)]
        text = between[0]
        blanks: list[range] = []
        settled = {}
        for number, site in enumerate(its_sites):
            written = site.layout
            count = len(re.findall(markers.DEFAULT_MARKER, written)) if site.gaps else 1
            if others := site.other_layouts():
                before, after = (sites.STAND_IN.join(side) for side in (between[: number + 1], between[number + 1 :]))
                options = best_among_layouts(
                    self._runtime, self._filler, before, [written, *others], after, self._decoding
                )
                settled[number] = [each for each in options if site.edits(each.text, None)]
                written = settled[number][0].text if settled[number] else sites.STAND_IN
                count = 0
            first = blanks[-1].stop if blanks else 0
            blanks.append(range(first, first + count))
            after = between[number + 1]
            if site.gaps and site.gaps[0].unit == "words":  # It may touch a letter, which is then no part of it.
                written = " " * text[-1:].isalnum() + written + " " * after[:1].isalnum()
            text += written + after
        return _Request(passage, its_sites, text, blanks, settled)


def with_blanks(text: str, notation: str) -> list[str]:
    """The texts that the model fills for one in a notation, to work out their cost.

    >>> with_blanks("my ca[..]", "leiden")
    ['my <w:ca??>']
    """
    passage = _read(text, notation)
    near = _FEWEST_CHARACTERS
    others = [
        passage.text[max(site.start - near, 0) : site.start] + layout + passage.text[site.end : site.end + near]
        for site in sites.sites_in(passage)
        for layout in site.other_layouts()
    ]
    return [sites.with_blanks(passage), *others]


def _read(text: str, notation: str) -> Passage:
    """One that cannot be read has no text, and a notice that says why."""
    try:
        if len(text) > markers.MAX_TEXT_BYTES:
            raise UserError(TOO_LONG)
        passage = readers.NOTATIONS[notation](text)
        if sum(gap.unit == "letters" for gap in passage.gaps) > 2 * markers.MAX_PATTERNS:  # A word may have several.
            raise UserError(TOO_LONG)
    except UserError as error:
        return _Unreadable(text, "", (), (), notices=[str(error)])
    return passage


def _parts(text: str, found: Sequence[Site]) -> Iterator[tuple[Sequence[Site], int, int]]:
    """The parts of a text that have sites, each with its start and its end."""
    sentence_ends = {match.end() for match in prose.SENTENCE_END.finditer(text)} if found else set()
    spaces = [match.start() for match in re.finditer(r"\s", text)] if found else []
    starts = [site.start for site in found]
    start = 0
    first = 0
    for end in sorted({*sentence_ends, *spaces, *starts, len(text)}):
        stop = bisect.bisect_left(starts, end)
        is_long = end - start >= (_FEWEST_CHARACTERS if end in sentence_ends else _MOST_CHARACTERS)
        if (is_long or stop - first >= _MOST_SITES or end == len(text)) and not (stop and found[stop - 1].end > end):
            if stop > first:
                yield found[first:stop], start, end
            start = end
            first = stop


def _options(request: _Request, fill: Fill | None) -> Iterator[list[Alternative]]:
    """For each site, what fits it. What the fill has there comes first."""
    for number, (site, blanks) in enumerate(zip(request.sites, request.blanks, strict=True)):
        options = request.settled.get(number, [])
        if blanks and fill and set(blanks).isdisjoint(fill.unfilled):
            own = fill.text[fill.spans[blanks[0]][0] : fill.spans[blanks[-1]][1]]
            probability = math.prod(_probability(fill, blank) for blank in blanks)
            others = fill.alternatives[blanks[0]] if len(blanks) == 1 else []
            options = [Alternative(own, probability), *(each for each in others if each.text != own)]
        yield [each for each in options if site.edits(each.text, None)]


def _probability(fill: Fill, blank: int) -> float:
    return next(each.probability for each in fill.alternatives[blank] if each.text == fill.blanks[blank])


def _in_notation(text: str, request: _Request, result: Result) -> Result:
    """The result of filling a request, as one of filling the text itself."""
    passage = request.passage
    if isinstance(passage, _Unreadable):
        return Result(text, [], error=passage.notices[0])
    notices = [*passage.notices, *(() if passage.gaps and not any(request.blanks) else result.notices)]
    if left := len(passage.gaps) - sum(len(site.gaps) for site in request.sites) - len(passage.notices):
        notices.append(f"{left:,} of its gaps stay as they are, since they are too large, in numbers, or no losses.")
    fills = [_fill_in_notation(text, request, fill) for fill in result.fills]
    return dataclasses.replace(result, input=text, fills=fills, notices=tuple(notices))


def _fill_in_notation(text: str, request: _Request, fill: Fill) -> Fill:
    """It has a blank for each gap and for each marker."""
    passage = request.passage
    between = [""]
    blanks: list[str] = []
    alternatives = []
    unfilled = []
    done = 0
    for site, options in zip(request.sites, _options(request, fill), strict=True):
        by_option = [site.edits(each.text, each.probability) for each in options]
        for index, (first, stop) in enumerate([(gap.at, gap.at + 1) for gap in site.gaps] or [site[:2]]):
            start, end = passage.starts[first], passage.ends[stop - 1]
            supplied = [(passage.escape(edits[index].text), edits[index].probability or 0.0) for edits in by_option]
            opening, closing = site.gaps[index].brackets(supplied[0][1]) if site.gaps and supplied else ("", "")
            between[-1] += text[done:start] + opening
            between.append(closing)
            done = end
            if not supplied:
                unfilled.append(len(blanks))
            blanks.append(supplied[0][0] if supplied else text[start:end])
            alternatives.append(ranked_alternatives(supplied))
    between[-1] += text[done:]
    settled = [options[0].probability for options in request.settled.values() if options]
    probability = math.prod([*settled, 1.0 if fill.probability is None else fill.probability])
    written = RankedFill(blanks, fill.score, probability).as_fill(between, alternatives, fill.unknown)
    is_filled = len(unfilled) < len(blanks)
    return dataclasses.replace(
        written, probability=probability if is_filled else None, alternatives=alternatives, unfilled=tuple(unfilled)
    )
