"""From a passage's gaps to blanks that a model can fill, and from its fills back to the letters that were lost."""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import regex

from maskgan_tf.documents.passage import PROTECTED, Edit, Gap, Passage, rewritten
from maskgan_tf.text import markers, prose

MOST_LETTERS = 25
MOST_WORDS = 8
STAND_IN = "…"  # What the model reads for text that is missing and is not to be filled.

_FEWEST_LETTERS_OF_TWO_WORDS = 6
_FIRST_OF_TWO = range(1, 10)  # The lengths that are tried for words in a long gap. The last word takes the rest.
_FIRST_TWO_OF_THREE = (2, 3, 4, 5, 7)
_ANY_WORDS = r"(?=.*\w)(.+)"  # Not a mark alone.
_LOST = "\ue001"  # A character for private use, in the place of each gap of letters.
_LETTER = regex.compile(rf"(?V1){prose.LETTER}")
_PART = rf"[{prose.LETTER}{_LOST}]++"
_WORD = regex.compile(rf"(?V1){_PART}(?:(?:['’]|{prose.BREAK}){_PART})*+")


class Site(NamedTuple):
    """A part of a passage's text to fill: a word with gaps, a gap of whole words, or a user's own marker.

    Attributes:
        layout: the blanks that the model reads in its place.
        typed: for a word with gaps, the letters before, between and after them.
    """

    start: int
    end: int
    layout: str
    gaps: Sequence[Gap] = ()
    typed: Sequence[str] = ()

    @property
    def blank(self) -> str:
        """One marker for it, to show to a person."""
        words = self.layout.count("___")
        return f"<m:{words}>" if words > 1 else self.layout

    def other_layouts(self) -> list[str]:
        """A long gap may hold two words, or three. Editors count letters, and not the spaces between them."""
        if len(self.typed) != 2 or (self.gaps[0].most or 0) < _FEWEST_LETTERS_OF_TWO_WORDS:
            return []
        fewest, most = self.gaps[0].fewest, self.gaps[0].most or 0
        layouts = []
        for lengths in [*itertools.product(_FIRST_OF_TWO), *itertools.product(_FIRST_TWO_OF_THREE, repeat=2)]:
            if sum(lengths) < most:
                first = _pattern([self.typed[0], ""], [(lengths[0], lengths[0])])
                middle = [_pattern(["", ""], [(length, length)]) for length in lengths[1:]]
                last = _pattern(["", self.typed[1]], [(max(fewest - sum(lengths), 1), most - sum(lengths))])
                layouts += [" ".join([first, *middle, last])] if first and last else []
        return layouts

    def edits(self, filled: str, probability: float | None) -> list[Edit]:
        """What gives the site this text, or nothing if it does not fit."""
        if not self.gaps:
            return [Edit(self.start, self.end, filled, probability)]
        found = re.fullmatch(self._letters() if self.typed else _ANY_WORDS, filled.strip())
        supplied = zip(self.gaps, found.groups(), strict=True) if found else ()
        return [Edit(gap.at, gap.at + 1, text, probability) for gap, text in supplied]

    def _letters(self) -> str:
        """A regex for its word, with a group for each gap."""
        lost = [rf"((?: ?\S){{{max(gap.fewest, 1)},{gap.most or ''}}})" for gap in self.gaps]
        return "".join("." * len(known) + each for known, each in zip(self.typed, [*lost, ""], strict=True))


def sites_in(passage: Passage, marker: str | None = None) -> list[Site]:
    """In order. `marker` is the user's own, in place of the usual ones.

    >>> from maskgan_tf.documents.marks import read_leiden
    >>> [site.layout for site in sites_in(read_leiden("my ca[..] and [---] ___"))]
    ['<w:ca??>', '<m:1-4>', '___']
    """
    found = re.finditer(markers.marker_pattern(marker), passage.text) if passage.has_markers else ()
    sites = [Site(*match.span(), match[0]) for match in found if not passage.has(PROTECTED, *match.span())]
    # A gap of unknown size beside another gap stays, since nothing says where one would end.
    places = {gap.at for gap in passage.gaps}
    gaps = [_as_meant(gap, passage.text) for gap in passage.gaps]
    gaps = [gap for gap in gaps if gap.unit and (gap.fewest or gap.at - 1 not in places)]
    for gap in gaps:
        if gap.unit == "words" and gap.fewest <= MOST_WORDS:
            sites.append(Site(gap.at, gap.at + 1, _some_words(gap), [gap]))
    of_letters = {gap.at: gap for gap in gaps if gap.unit == "letters" and gap.fewest <= MOST_LETTERS}
    text = rewritten(passage.text, (Edit(at, at + 1, _LOST) for at in of_letters))
    for word in _WORD.finditer(text) if of_letters else ():
        its_gaps = [of_letters[at] for at in range(*word.span()) if at in of_letters]
        typed = prose.LINE_BREAK.sub("", word[0]).split(_LOST)
        if "".join(typed).isdecimal():  # No context can tell which number it was.
            continue
        if len(its_gaps) == 1 and not (its_gaps[0].fewest or any(typed)):
            sites.append(Site(word.start(), word.end(), _some_words(its_gaps[0]), its_gaps))
        elif its_gaps and len(typed) == len(its_gaps) + 1:
            layout = _pattern(typed, [(max(gap.fewest, 1), gap.most) for gap in its_gaps])
            sites += [Site(word.start(), word.end(), layout, its_gaps, typed)] if layout else []
    return sorted(sites, key=lambda site: site.start)


def _as_meant(gap: Gap, text: str) -> Gap:
    """Transcribers also write "one word" for the lost part of a word, which then touches the rest of it."""
    touches_letters = _LETTER.search(text, max(gap.at - 1, 0), gap.at + 2)
    is_part = gap.unit == "words" and gap.most == 1 and touches_letters
    return gap._replace(unit="letters", fewest=0, most=None) if is_part else gap


def context(passage: Passage, start: int, end: int) -> str:
    """The text between two sites as the model is to read it, in which nothing is a blank."""
    first, stop = (bisect.bisect_left(passage.gaps, at, key=lambda gap: gap.at) for at in (start, end))
    gaps = (Edit(gap.at - start, gap.at - start + 1, STAND_IN) for gap in passage.gaps[first:stop])
    return re.sub(markers.DEFAULT_MARKER, STAND_IN, rewritten(passage.text[start:end], gaps))


def with_blanks(passage: Passage) -> str:
    """The text with a blank for each gap that can be filled.

    >>> from maskgan_tf.documents.marks import read_eebo
    >>> with_blanks(read_eebo("the h••ds 〈1 page〉"))
    'the <w:h??ds> •'
    """
    return rewritten(passage.text, (Edit(site.start, site.end, site.blank) for site in sites_in(passage) if site.gaps))


def _some_words(gap: Gap) -> str:
    if gap.fewest == gap.most:
        return " ".join(["___"] * gap.fewest)
    fewest = max(gap.fewest, 1)
    return f"<m:{fewest}-{max(min(gap.most or fewest + 3, MOST_WORDS), fewest)}>"


def _pattern(typed: list[str], sizes: list[tuple[int, int | None]]) -> str:
    """A choice for each length if there is room for them, and otherwise no upper limit. Empty if it is too long."""

    def spelt(wildcards: Sequence[str]) -> str:
        return "".join(known + lost for known, lost in zip(typed, [*wildcards, ""], strict=True))

    shortest = spelt(["?" * fewest + "*" * (most != fewest) for fewest, most in sizes])
    if len(shortest) > markers.MAX_PATTERN_LETTERS:
        return ""
    options = [["?" * size for size in range(fewest, min(most or 0, MOST_LETTERS) + 1)] for fewest, most in sizes]
    choices = [spelt(each) for each in itertools.islice(itertools.product(*options), markers.MAX_CHOICE_CHARACTERS)]
    is_exact = choices and len("|".join(choices)) <= markers.MAX_CHOICE_CHARACTERS
    return f"<w:{'|'.join(choices) if is_exact and len(choices[-1]) <= markers.MAX_PATTERN_LETTERS else shortest}>"
