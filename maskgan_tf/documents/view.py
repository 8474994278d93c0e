"""`TextView`: a document as one text that a person can edit, and the way from their version of it back to edits."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein, Opcode

from maskgan_tf.documents import sites
from maskgan_tf.documents.passage import Edit, Passage
from maskgan_tf.documents.sites import Site
from maskgan_tf.errors import UserError
from maskgan_tf.text import markers

_BETWEEN_PASSAGES = "\n\n"
_ANY_WORD = "<w:?*>"
_TOKEN = regex.compile(rf"(?s){markers.DEFAULT_MARKER}|[^\W_]+|.")


class EditedRun(NamedTuple):
    """A run of the edited text. One that fills a `blank` has the `probability` of that, if a model supplied it."""

    text: str
    blank: str | None = None
    probability: float | None = None


class _ShownToken(NamedTuple):
    text: str
    passage: int  # its number, or -1 between two passages
    start: int = 0
    end: int = 0
    site: Site | None = None


class TextView:
    """The passages that have text, with an empty line after each, and a blank for each gap.

    >>> from maskgan_tf.documents import markdown
    >>> view = TextView(markdown.read("# A *titel*\\n- An item"))
    >>> view.text
    'A titel\\n\\nAn item'
    >>> view.edits([EditedRun("A title\\n\\nAn item")])
    [[Edit(start=2, end=7, text='title', probability=None)], []]
    """

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._tokens: list[_ShownToken] = []
        for number, passage in enumerate(passages):
            if passage.text.strip():
                self._tokens += [_ShownToken(each, -1) for each in _BETWEEN_PASSAGES if self._tokens]
                self._tokens += _tokens_of(passage, number)
        self._offsets = [0, *itertools.accumulate(len(token.text) for token in self._tokens)]
        self.text = "".join(token.text for token in self._tokens)

    def locate(self, offset: int) -> tuple[int, int]:
        """The passage that has this character of the text, and the character's place there."""
        index = bisect.bisect_right(self._offsets, offset) - 1
        if not 0 <= index < len(self._tokens) or self._tokens[index].passage < 0:
            raise UserError("A change lies between two paragraphs, where the file has no text.")
        token = self._tokens[index]
        return token.passage, token.start + (0 if token.site else offset - self._offsets[index])

    def edits(self, runs: Sequence[EditedRun]) -> list[list[Edit]]:
        """For each passage, the edits that give the text of these runs."""
        new = [token for run in runs for token in ([run] if run.blank else map(EditedRun, _TOKEN.findall(run.text)))]
        edits: list[list[Edit]] = [[] for _ in self._passages]
        for first, stop, now in self._differences(new):
            number, its_edits = self._edits(first, stop, now)
            edits[number] += its_edits
        for passage, its_edits in zip(self._passages, edits, strict=True):
            possible = set(passage.writable(its_edits))
            for edit in its_edits:
                if edit not in possible:
                    raise _unwritable(passage.text[max(edit.start - 15, 0) : edit.end + 15])
        return edits

    def _differences(self, new: list[EditedRun]) -> Iterator[tuple[int, int, list[EditedRun]]]:
        """Each run of the view's tokens that has changed, with what stands in its place."""
        old = [token.text for token in self._tokens]
        blocks = Levenshtein.opcodes(old, [run.blank or run.text for run in new])
        for is_equal, group in itertools.groupby(blocks, self._parts_changes):
            its_blocks = list(group)
            first = its_blocks[0].src_start
            now = new[its_blocks[0].dest_start : its_blocks[-1].dest_end]
            if is_equal:
                yield from ((at, at + 1, [run]) for at, run in enumerate(now, first) if run.text != old[at])
            else:
                yield first, its_blocks[-1].src_end, now

    def _parts_changes(self, block: Opcode) -> bool:
        """One space between two changes does not, so that joining `mu sic` is one edit. One beside a gap does."""
        near = self._tokens[max(block.src_start - 1, 0) : block.src_end + 1]
        is_one_space = block.src_end - block.src_start == 1 and self._tokens[block.src_start].text == " "
        return block.tag == "equal" and (not is_one_space or any(token.site for token in near))

    def _edits(self, first: int, stop: int, now: list[EditedRun]) -> tuple[int, list[Edit]]:
        text = "".join(run.text for run in now)
        tokens = self._tokens[first:stop]
        if not tokens:  # New words join the token before them, or else the one after.
            before, after = (self._tokens[at] for at in (max(first - 1, 0), min(first, len(self._tokens) - 1)))
            is_after = first and before.passage >= 0
            tokens = [
                before._replace(start=before.end, site=None) if is_after else after._replace(end=after.start, site=None)
            ]
        passage = tokens[0].passage
        edits = [Edit(tokens[0].start, tokens[-1].end, text)]
        if any(token.site for token in tokens):
            site = tokens[0].site if len(tokens) == 1 else None
            edits = site.edits(text, now[0].probability if len(now) == 1 else None) if site else []
        if not edits or any(token.passage != passage or passage < 0 for token in tokens):
            raise _unwritable(self.text[max(self._offsets[first] - 15, 0) : self._offsets[stop] + 15])
        return passage, edits


def _tokens_of(passage: Passage, number: int) -> Iterator[_ShownToken]:
    done = 0
    for site in [*(sites.sites_in(passage) if passage.gaps else ()), None]:
        for match in _TOKEN.finditer(passage.text, done, site.start if site else None):
            yield _ShownToken(match[0], number, match.start(), match.end())
        if site:
            # The playground would read ___ as one blank with a bracket or with the ___ that it touches.
            is_crowded = site.gaps and site.blank == "___" and passage.text[site.start - 1 : site.start].strip()
            yield _ShownToken(_ANY_WORD if is_crowded else site.blank, number, site.start, site.end, site)
            done = site.end


def _unwritable(around: str) -> UserError:
    return UserError(
        f"The change at {' '.join(around.split())[:80]!r} cannot be written into the file, as it alters its lines, its "
        "markup or the size of a gap. Undo it, or copy the text."
    )
