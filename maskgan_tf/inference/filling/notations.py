"""Editors' marks for lost text, read as blanks and written back as supplied text. This module loads no TensorFlow.

leiden    ca[..]    [...]    [---]                        ca[rd]
eebo      h••ds     〈◊〉      〈…〉                          h[an]ds
tei       ca<gap quantity="2" unit="character"/>          ca<supplied>rd</supplied>
"""

import dataclasses
import html
from collections.abc import Callable
from typing import NamedTuple

import regex

from maskgan_tf.inference.rank import RankedFill
from maskgan_tf.inference.results import Fill, Result, ranked_alternatives
from maskgan_tf.text import markers

_LETTER = r"[[\pL\pM\p{Nd}]--[\p{Han}\p{Hiragana}\p{Katakana}]]"
_SOME_WORDS = "<m:1-4>"
_ANY_LETTERS = "?*"


class Notation(NamedTuple):
    gap: str  # a regex for one gap
    blank: Callable[[str], str]  # what a gap stands for: wildcards for letters, or a marker for words
    markup: str  # a regex for what the model is not to read
    brackets: tuple[str, str] = ("[", "]")


def _leiden(gap: str) -> str:
    if counted := regex.fullmatch(r"\[\.?(\d+)\]", gap):
        return "?" * int(counted[1])
    return "?" * gap.count(".") if regex.fullmatch(r"\[[. ]+\]", gap) else _ANY_LETTERS


def _eebo(gap: str) -> str:
    if "◊" in gap:
        return f"<m:{gap.count('◊')}>" if gap.count("◊") > 1 else "___"
    return _SOME_WORDS if "…" in gap else "?" * len(gap)


def _tei(gap: str) -> str:
    attributes = dict(regex.findall(r"""\b(\w+)\s*=\s*["']([^"']*)["']""", gap))
    amount = attributes.get("quantity") or attributes.get("extent") or ""
    number = regex.match(r"[1-9]\d?(?!\d)", amount)
    if regex.search("char|letter", attributes.get("unit", "") + amount):
        return "?" * int(number[0]) if number else _ANY_LETTERS
    if number and "word" in attributes.get("unit", "") + amount:
        return "___" if number[0] == "1" else f"<m:{number[0]}>"
    return _SOME_WORDS


NOTATIONS = {
    "leiden": Notation(r"\[(?:\.(?: ?\.)*|\.[1-9]\d?|[-–](?: ?[-–])+|…|ca?\. ?\d+)\]", _leiden, r"[\[\]\u0323]"),
    "eebo": Notation(r"[•●□]+|[\u2329\u3008\u27e8<](?:◊+|…)[\u232a\u3009\u27e9>]|◊", _eebo, r"[∣¦]"),
    "tei": Notation(
        r"<gap\b[^<>]*/>|<gap\b[^<>]*>.{0,200}?</gap>", _tei, r"</?\w[^<>]*>", ("<supplied>", "</supplied>")
    ),
}


def notation_in(text: str) -> str | None:
    """The name of a notation whose marks the text has, if any."""
    if regex.search(r"\pL[•●]|[•●]\pL|[•●]{2}|□|◊", text):  # A bullet on its own is not a gap.
        return "eebo"
    return next((name for name in ("tei", "leiden") if regex.search(NOTATIONS[name].gap, text)), None)


class _EditorsGap(NamedTuple):
    """A gap of the editor's, or an ordinary marker."""

    start: int
    end: int
    blank: int  # the number of its blank in the text that the model reads
    letters: str | None  # a regex for the fill of that blank, with a group for each gap of its word
    group: int = 0
    is_marker: bool = False


class MarkedText:
    """A text with editors' marks.

    Attributes:
        with_blanks: the text for the model to fill.
    """

    def __init__(self, text: str, notation: str) -> None:
        self._text = text
        self._notation = NOTATIONS[notation]
        self._gaps: list[_EditorsGap] = []
        gap = self._notation.gap
        inside_word = f"(?:(?!{gap}){self._notation.markup}|['’](?=\\pL))" if notation != "tei" else "['’](?=\\pL)"
        part = f"(?:{_LETTER}|{inside_word})"
        finder = (
            f"(?V1)(?P<marker>{markers.DEFAULT_MARKER})|(?<!{_LETTER}){part}{{0,40}}(?:(?P<gap>{gap}){part}{{0,40}})+"
        )
        parts = []
        done = 0
        for match in regex.finditer(finder, text):
            parts += [self._plain(text[done : match.start()]), self._blanks_for(match)]
            done = match.end()
        self.with_blanks = "".join(parts) + self._plain(text[done:])

    def restored(self, result: Result) -> Result:
        """The result of filling `with_blanks`, as one of filling the text itself."""
        return dataclasses.replace(result, input=self._text, fills=[self._restored(fill) for fill in result.fills])

    def _plain(self, text: str) -> str:
        plain = regex.sub(self._notation.markup, "", text)
        return html.unescape(plain) if self._notation.blank is _tei else plain

    def _blanks_for(self, match: regex.Match) -> str:
        """What the model reads for a marker, or for a word with gaps. It notes the gaps."""
        blank = self._gaps[-1].blank + 1 if self._gaps else 0
        if match["marker"]:
            self._gaps.append(_EditorsGap(match.start(), match.end(), blank, None, is_marker=True))
            return match[0]
        spans = match.spans("gap")
        wanted = [self._notation.blank(gap) for gap in match.captures("gap")]
        edges = [match.start(), *(edge for span in spans for edge in span), match.end()]
        typed = [self._plain(self._text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        if not all(each.startswith("?") for each in wanted):  # Whole words are lost.
            self._gaps += [_EditorsGap(span[0], span[1], blank + number, None) for number, span in enumerate(spans)]
            its_markers = [f"<w:{each}>" if each.startswith("?") else each for each in wanted]
            return " ".join(each for pair in zip(typed, [*its_markers, ""], strict=True) for each in pair).strip()

        lost = ["(.+)" if each == _ANY_LETTERS else f"({'.' * len(each)})" for each in wanted]
        letters = "".join("." * len(known) + each for known, each in zip(typed, [*lost, ""], strict=True))
        self._gaps += [_EditorsGap(span[0], span[1], blank, letters, group) for group, span in enumerate(spans, 1)]
        return "<w:" + "".join(known + each for known, each in zip(typed, [*wanted, ""], strict=True)) + ">"

    def _restored(self, fill: Fill) -> Fill:
        opening, closing = self._notation.brackets
        between = [""]
        blanks = []
        alternatives = []
        left = set(fill.unfilled)
        done = 0
        for gap in self._gaps:
            is_bare = gap.is_marker or gap.blank in left
            between[-1] += self._text[done : gap.start] + ("" if is_bare else opening)
            between.append("" if is_bare else closing)
            done = gap.end
            if gap.blank in left:
                blanks.append(self._text[gap.start : gap.end])
            else:
                blanks.append(self._supplied(gap, fill.blanks[gap.blank]))
            options = fill.alternatives[gap.blank]
            alternatives.append(
                ranked_alternatives((self._supplied(gap, each.text), each.probability) for each in options)
            )
        between[-1] += self._text[done:]
        restored = RankedFill(blanks, fill.score, fill.probability or 0.0).as_fill(between, alternatives, fill.unknown)
        unfilled = tuple(number for number, gap in enumerate(self._gaps) if gap.blank in left)
        return dataclasses.replace(restored, probability=fill.probability, alternatives=alternatives, unfilled=unfilled)

    def _supplied(self, gap: _EditorsGap, written: str) -> str:
        if gap.is_marker:
            return written
        found = regex.fullmatch(gap.letters, written.strip()) if gap.letters else None
        supplied = found[gap.group] if found else written.strip()
        return html.escape(supplied, quote=False) if self._notation.blank is _tei else supplied
