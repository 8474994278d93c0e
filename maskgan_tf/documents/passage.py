"""`Passage`: some text as a person reads it, with each character's place in the source, and how to edit it there."""

import bisect
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from maskgan_tf.text import prose

# The flags of a character.
FIXED = 1  # It stands for markup, as a line break may, so no edit can change it.
PROTECTED = 2  # It is not prose, as code is not. No job changes it, and no model learns it.
SETTLED = 4  # It is prose that an editor has decided on, so no job changes it.
JOINED = 8  # Markup before it says that its word goes on from the last line.

_NEAR = 40
GAP_SIGN = "•"  # What a passage's text has for a gap.
CONTROL_CHARACTERS = regex.compile(r"[\x00-\x08\x0a-\x1f\ud800-\udfff\ufffe\uffff]")


class Edit(NamedTuple):
    """New text for the characters from `start` to before `end`, and the chance that it is right if that is known."""

    start: int
    end: int
    text: str
    probability: float | None = None


class CharacterEdit(NamedTuple):
    """New text in the place of one character if `side` is 0, before it if that is -1, and after it if that is 1."""

    at: int
    side: int
    text: str


class Gap(NamedTuple):
    """Text that an editor has marked as missing.

    Attributes:
        at: the place of its `GAP_SIGN` in the passage's text.
        unit: "letters" or "words"; or None for what is not to be restored, such as a lost page.
        fewest, most: how many are lost. `most` is None if there is no limit, and `fewest` 0 if nothing is known.
        brackets: from the chance that a fill is right to the source that goes before and after that fill.
    """

    at: int
    unit: str | None
    fewest: int = 0
    most: int | None = None
    brackets: Callable[[float | None], tuple[str, str]] = lambda probability: ("", "")


class SourceWord(NamedTuple):
    """A word that its file says more about. `confidence` and `alternatives` come from an OCR engine."""

    start: int
    end: int
    id: str = ""
    confidence: float | None = None
    alternatives: tuple[str, ...] = ()


class UnwritableError(Exception):
    """An edit would change markup."""


@dataclass
class Passage:
    """A paragraph, a cell, or the like.

    Attributes:
        source: what it was read from, which other passages may share.
        starts, ends: where each character of `text` lies in the source.
        flags: those of each character, or none at all.
        escape: from new text to its form in the source.
        unwritable: what new text may not have.
        keeps_lines: whether the format would change its meaning if a line became empty.
        notices: sentences about what the reader did not understand.

    >>> from maskgan_tf.documents import web_pages
    >>> (passage,) = web_pages.read("<p>He was <u>no</u>t in.</p>")
    >>> passage.text
    'He was not in.'
    >>> rewritten(passage.source, passage.patches([Edit(7, 10, "now")]))
    '<p>He was <u>no</u>w in.</p>'
    """

    source: str
    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    flags: bytes = b""
    gaps: Sequence[Gap] = ()
    words: Sequence[SourceWord] = ()
    escape: Callable[[str], str] = str
    unwritable: regex.Pattern | None = CONTROL_CHARACTERS
    keeps_lines: bool = True
    has_markers: bool = True  # Whether ___ and the like are blanks in it.
    notices: Sequence[str] = ()

    def has(self, flags: int, start: int, end: int) -> bool:
        """Whether any of these characters has one of the flags."""
        return any(each & flags for each in self.flags[start:end])

    def spans(self, flags: int) -> list[tuple[int, int]]:
        """The runs of characters that have one of the flags."""
        marked = self.flags.translate(bytes(bool(value & flags) for value in range(256)))
        return [match.span() for match in regex.finditer(b"\1+", marked)]

    def word_at(self, offset: int) -> SourceWord | None:
        index = bisect.bisect_right(self.words, offset, key=lambda word: word.start) - 1
        return self.words[index] if index >= 0 and offset < self.words[index].end else None

    def prose(self) -> str:
        """What a model may learn from it: one line, with whole words, and without what is protected."""
        text = rewritten(self.text, (Edit(start, end, " ") for start, end in self.spans(PROTECTED)))
        return regex.sub(r" (?=[.,;:!?](?: |$))", "", " ".join(prose.unbroken(text).split()))

    def writable(self, edits: Sequence[Edit]) -> list[Edit]:
        """Those of the edits that can be made together without changing the markup."""
        possible = []
        for edit in edits:
            with contextlib.suppress(UnwritableError):
                list(self.character_edits(edit))
                possible.append(edit)
        if self.keeps_form(possible):
            return possible
        kept: list[Edit] = []
        for edit in possible:
            if self.keeps_form([*kept, edit]):
                kept.append(edit)
        return kept

    def keeps_form(self, edits: Sequence[Edit]) -> bool:
        """Whether the source would still have its structure. A format may have more to check."""
        if not (self.keeps_lines and edits):
            return True
        characters = self.edited_characters(edits)
        for at, _ in self.spans(JOINED):
            before, after = (
                "".join(side) for side in (characters[max(at - _NEAR, 0) : at], characters[at : at + _NEAR])
            )
            if not (before[-1:].strip() and after[:1].strip()):
                return False
        return _filled_lines(self.text) == _filled_lines("".join(characters))

    def edited_characters(self, edits: Iterable[Edit]) -> list[str]:
        """What each character of the text becomes."""
        characters = list(self.text)
        changes = [change for edit in edits for change in self.character_edits(edit)]
        for at, side, text in sorted(changes, key=lambda change: abs(change.side)):
            characters[at] = {-1: text + characters[at], 0: text, 1: characters[at] + text}[side]
        return characters

    def patches(self, edits: Iterable[Edit]) -> list[Edit]:
        """The edits of the source that make these `writable` edits of the text. Markup inside an edit stays."""
        patches = []
        for edit in edits:
            if gap := self._gap_filled_by(edit):
                opening, closing = gap.brackets(edit.probability)
                patches.append(Edit(self.starts[gap.at], self.ends[gap.at], opening + self.escape(edit.text) + closing))
            else:
                patches += map(self.patch, self.character_edits(edit))
        return patches

    def patch(self, change: CharacterEdit) -> Edit:
        start = self.ends[change.at] if change.side > 0 else self.starts[change.at]
        end = self.starts[change.at] if change.side < 0 else self.ends[change.at]
        return Edit(start, end, self.escape(change.text))

    def character_edits(self, edit: Edit) -> Iterator[CharacterEdit]:
        """The edit as few changes to single characters. It raises `UnwritableError` if one is not possible."""
        if self._gap_filled_by(edit):
            self._check(edit.text)
            return
        blocks = Levenshtein.opcodes(self.text[edit.start : edit.end], edit.text).as_list()
        for kind, first, stop, new_first, new_stop in blocks:
            new = edit.text[new_first:new_stop]
            if kind == "equal":
                continue
            self._check(new)
            if kind == "insert":
                yield self._insertion(edit.start + first, new)
            elif self.has(FIXED, edit.start + first, edit.start + stop):
                raise UnwritableError
            else:
                places = range(edit.start + first, edit.start + stop)
                yield from (CharacterEdit(at, 0, new[index : index + 1]) for index, at in enumerate(places))

    def _insertion(self, place: int, new: str) -> CharacterEdit:
        """New letters join the word that they touch, so that they take its style."""
        sides = [(place - 1, 1), (place, -1)]
        if self.text[place - 1 : place].isspace():
            sides.reverse()
        for at, side in sides:
            if 0 <= at < len(self.text) and not self.has(FIXED, at, at + 1):
                return CharacterEdit(at, side, new)
        raise UnwritableError

    def _check(self, new: str) -> None:
        if self.unwritable and self.unwritable.search(new):
            raise UnwritableError

    def _gap_filled_by(self, edit: Edit) -> Gap | None:
        index = bisect.bisect_left(self.gaps, edit.start, key=lambda gap: gap.at)
        gap = self.gaps[index] if index < len(self.gaps) else None
        return gap if gap and gap.unit and (gap.at, gap.at + 1) == edit[:2] and edit.text.strip() else None


class Verbatim(Passage):
    """A text as it was typed, such as a line or a cell. A job reads any tags in it with `plain.read`."""

    def __init__(self, text: str) -> None:
        super().__init__(text, text, range(len(text)), range(1, len(text) + 1))

    def writable(self, edits: Sequence[Edit]) -> list[Edit]:
        return list(edits)

    def patches(self, edits: Iterable[Edit]) -> list[Edit]:
        return list(edits)


def rewritten(text: str, edits: Iterable[Edit]) -> str:
    """The text with the edits made. They do not overlap, and insertions at one place keep their order.

    >>> rewritten("a cat", [Edit(2, 3, "h"), Edit(0, 1, "the")])
    'the hat'
    """
    parts = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[done : edit.start], edit.text]
        done = edit.end
    return "".join(parts) + text[done:]


def _filled_lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))
