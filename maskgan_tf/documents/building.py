"""`PassageBuilder`: what every reader uses to collect a passage, piece by piece."""

import array
import functools
import html
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import regex

from maskgan_tf.documents.passage import FIXED, GAP_SIGN, JOINED, PROTECTED, Gap, Passage, SourceWord
from maskgan_tf.text import prose

ENTITY = r"&(?:#[xX][\da-fA-F]{1,6}|#\d{1,7}|[A-Za-z_][\w.-]{0,40});"
escape_markup = functools.partial(html.escape, quote=False)

# What is not prose in any format. Each choice is tried only where it can start, so that matching takes linear time.
_NOT_PROSE = regex.compile(
    "|".join(
        (
            r"(?<![\w.+-])(?:[A-Za-z][\w+.-]{1,20}://|www\.|mailto:|[A-Z]:\\)[^\s<>]*(?<![.,;:!?)\]])",  # An address.
            r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)*",
            r"(?<![\w.-])[\w-]{2,63}+(?:\.[\w-]++){0,4}?\.(?:com|org|net|edu|gov|io|py|js|json|md|txt|html?|csv)\b",
            r"\{\{[^{}]{0,200}\}\}|\{%[^{}]{0,200}%\}|<%[^<>]{0,200}%>|[$%#]?\{[\w.:!,>\[\] -]{0,60}\}",  # A field.
            r"(?<!\d)%(?:\(\w+\)|\d+\$)?[-+0#]?\d{0,3}(?:\.\d+)?l?[sdfi@](?!\w)|%[A-Za-z_]\w{0,40}%|\$[A-Z_]{2}\w*",
            r"(?<![\w.])[\w.]++\(\)|(?<!\w)[^\W_]++(?:_[^\W_]++)+(?!\w)|\\[a-z]{2,20}\{",  # A name in code.
        )
    )
)
_PIECE = regex.compile(rf"(?P<space>[ \t\r\n\f]+)|(?P<entity>{ENTITY})|[^ \t\r\n\f&]+|&")
_UNREAD = "\ufffd"  # For an entity whose text is not known.
_PART = f"[{prose.LETTER}{GAP_SIGN}{_UNREAD}]++"
_DAMAGED_WORD = regex.compile(rf"(?V1){_PART}(?:(?:['’]|{prose.BREAK}){_PART})*+")

Kind = TypeVar("Kind", bound=Passage)


class PassageBuilder:
    """Characters are added in reading order. A space is held back until some text follows it."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.gaps: list[Gap] = []
        self.words: list[SourceWord] = []
        self._characters: list[str] = []
        self._starts = array.array("i")
        self._ends = array.array("i")
        self._flags = bytearray()
        self._space: tuple[str, int, int, int] | None = None
        self._is_inside_word = False

    def __len__(self) -> int:
        """Where the next character will stand."""
        return len(self._characters) + bool(self._space)

    @property
    def length(self) -> int:
        """Of what has been added, without a space that is held back."""
        return len(self._characters)

    def copy(self, start: int, end: int, flags: int = 0) -> None:
        """Adds a part of the source as it stands."""
        if start < end:
            self._extend(self.source[start:end], flags)
            self._starts.extend(range(start, end))
            self._ends.extend(range(start + 1, end + 1))

    def put(self, text: str, start: int, end: int, flags: int = 0) -> None:
        """Adds text that stands for a part of the source, as `&` does for `&amp;`."""
        if text:
            self._extend(text, flags | FIXED * (len(text) > 1))
            self._starts.extend([start] * len(text))
            self._ends.extend([end] * len(text))

    def space(self, start: int, end: int, flags: int = 0, sign: str = " ") -> None:
        """Adds white space, or a line break for the `sign` "\\n". A run of them is one, which no edit can change."""
        if self._space:
            self._space = (min(sign, self._space[0]), *self._space[1:3], FIXED)
        elif self._characters and not self._is_inside_word:
            self._space = (sign, start, end, flags)

    def line_break(self, at: int) -> None:
        self.space(at, at, FIXED, "\n")

    def join(self) -> None:
        """What comes next goes on with the last word, so spaces before it do not count, and nor does a hyphen."""
        self._space = None
        self._is_inside_word = True
        if self._characters and self._characters[-1] in prose.HYPHENS:
            for values in (self._characters, self._starts, self._ends, self._flags):
                values.pop()

    def gap(self, start: int, end: int, gap: Gap) -> None:
        self.gaps.append(gap._replace(at=len(self)))
        self.put(GAP_SIGN, start, end, FIXED | PROTECTED)

    def markup_text(
        self, start: int, end: int, flags: int = 0, entities: Mapping[str, str] | None = None, is_raw: bool = False
    ) -> None:
        """Adds the text between two tags. `entities` are those that an XML file declares; in HTML they are fixed."""
        for piece in _PIECE.finditer(self.source, start, end):
            if piece["space"]:
                self.space(piece.start(), piece.end(), flags & ~PROTECTED)
            elif piece["entity"] and not is_raw:
                text = (entities or {}).get(piece[0][1:-1]) or html.unescape(piece[0])
                is_read = not text.endswith(";") or len(text) == 1
                self.put(
                    text if is_read else _UNREAD,
                    piece.start(),
                    piece.end(),
                    flags | FIXED * (entities is None or not is_read),
                )
            else:
                self.copy(piece.start(), piece.end(), flags)

    def passage(self, kind: Callable[..., Kind], **fields: Any) -> Kind:
        """What has been added, as that kind of passage. Addresses, placeholders and damaged words are protected."""
        text = "".join(self._characters)
        spans = [match.span() for match in _NOT_PROSE.finditer(text)]
        if GAP_SIGN in text or _UNREAD in text:
            spans += [word.span() for word in _DAMAGED_WORD.finditer(text) if {GAP_SIGN, _UNREAD} & set(word[0])]
        for start, end in spans:
            self._flags[start:end] = bytes(flags | PROTECTED for flags in self._flags[start:end])
        self.words.sort()
        return kind(self.source, text, self._starts, self._ends, bytes(self._flags), self.gaps, self.words, **fields)

    def _extend(self, text: str, flags: int) -> None:
        joined = JOINED * (self._is_inside_word and bool(self._characters))
        self._is_inside_word = False
        if space := self._space:
            self._space = None
            self.put(*space)
        self._characters += text
        self._flags += bytes([flags | joined]) + bytes([flags]) * (len(text) - 1)
