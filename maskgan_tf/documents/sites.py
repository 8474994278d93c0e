"""From a passage's gaps to blanks that a model can fill, and from its fills back to the letters that were lost."""

import itertools
import re
from collections.abc import Iterator, Sequence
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
_LOST = "\ue001"  # A character for private use, in the place of each gap of letters.
_PART = rf"[{prose.LETTER}{_LOST}]++"
_WORD = regex.compile(rf"(?V1){_PART}(?:(?:['’]|{prose.BREAK}){_PART})*+")


class Site(NamedTuple):
    """A part of a passage's text to fill: a word with gaps, a gap of whole words, or a user's own marker.

    Attributes:
        layouts: the blanks that the model may read in its place. A long gap may hold one word, or two, or three.
        letters: a regex for what fills the site, with a group for each of its gaps.
    """

    start: int
    end: int
    layouts: Sequence[str]
    gaps: Sequence[Gap] = ()
    letters: str = "(.+)"

    @property
    def blank(self) -> str:
        """One marker for it, to show to a person."""
        words = self.layouts[0].count("___")
        return f"<m:{words}>" if words > 1 else self.layouts[0]

    def edits(self, filled: str, probability: float | None) -> list[Edit]:
        """What gives the site this text, or nothing if it does not fit."""
        if not self.gaps:
            return [Edit(self.start, self.end, filled, probability)]
        found = re.fullmatch(self.letters, filled.strip())
        supplied = zip(self.gaps, found.groups(), strict=True) if found else ()
        return [Edit(gap.at, gap.at + 1, text, probability) for gap, text in supplied]


def sites_in(passage: Passage, marker: str | None = None) -> list[Site]:
    """In order. `marker` is the user's own, in place of the usual ones.

    >>> from maskgan_tf.documents.marks import read_leiden
    >>> [site.layouts for site in sites_in(read_leiden("my ca[..] and [---] ___"))]
    [['<w:ca??>'], ['<m:1-4>'], ['___']]
    """
    found = re.finditer(markers.marker_pattern(marker), passage.text) if passage.has_markers else ()
    sites = [Site(*match.span(), [match[0]]) for match in found if not passage.has(PROTECTED, *match.span())]
    # A gap of unknown size beside another gap stays, since nothing says where one would end.
    places = {gap.at for gap in passage.gaps}
    gaps = [gap for gap in passage.gaps if gap.unit and (gap.fewest or gap.at - 1 not in places)]
    for gap in gaps:
        if gap.unit == "words" and gap.fewest <= MOST_WORDS:
            sites.append(Site(gap.at, gap.at + 1, [_some_words(gap)], [gap]))
    of_letters = {gap.at: gap for gap in gaps if gap.unit == "letters" and gap.fewest <= MOST_LETTERS}
    text = rewritten(passage.text, (Edit(at, at + 1, _LOST) for at in of_letters))
    for word in _WORD.finditer(text) if of_letters else ():
        its_gaps = [of_letters[at] for at in range(*word.span()) if at in of_letters]
        typed = prose.LINE_BREAK.sub("", word[0]).split(_LOST)
        if its_gaps and len(typed) == len(its_gaps) + 1 and (layouts := _layouts(typed, its_gaps)):
            sites.append(Site(word.start(), word.end(), layouts, its_gaps, _letters(typed, its_gaps, layouts)))
    return sorted(sites, key=lambda site: site.start)


def context(passage: Passage, start: int, end: int) -> str:
    """The text between two sites as the model is to read it, in which nothing is a blank."""
    gaps = (Edit(gap.at - start, gap.at - start + 1, STAND_IN) for gap in passage.gaps if start <= gap.at < end)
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


def _layouts(typed: list[str], gaps: list[Gap]) -> list[str]:
    """`typed` has the letters around the gaps. There are none if the word is longer than a pattern may be."""
    gap = gaps[0]
    if not (gap.fewest or any(typed)) and len(gaps) == 1:
        return [_some_words(gap)]
    layouts = [_pattern(typed, [(max(each.fewest, 1), each.most) for each in gaps])]
    if len(gaps) == 1 and (gap.most or 0) >= _FEWEST_LETTERS_OF_TWO_WORDS:
        layouts += _several_words(typed, gap.fewest, gap.most or 0)
    return [layout for layout in layouts if "<w:>" not in layout]


def _several_words(typed: list[str], fewest: int, most: int) -> Iterator[str]:
    """Editors count letters, and not the spaces between them."""
    for lengths in [*itertools.product(_FIRST_OF_TWO), *itertools.product(_FIRST_TWO_OF_THREE, repeat=2)]:
        if sum(lengths) < most:
            first = _pattern([typed[0], ""], [(lengths[0], lengths[0])])
            middle = [_pattern(["", ""], [(length, length)]) for length in lengths[1:]]
            last = _pattern(["", typed[1]], [(max(fewest - sum(lengths), 1), most - sum(lengths))])
            yield " ".join([first, *middle, last])


def _pattern(typed: list[str], sizes: list[tuple[int, int | None]]) -> str:
    """A choice for each length if there is room for them, and otherwise no upper limit. `<w:>` if it is too long."""

    def spelt(wildcards: Sequence[str]) -> str:
        return "".join(known + lost for known, lost in zip(typed, [*wildcards, ""], strict=True))

    shortest = spelt(["?" * fewest + "*" * (most != fewest) for fewest, most in sizes])
    if len(shortest) > markers.MAX_PATTERN_LETTERS:
        return "<w:>"
    options = [["?" * size for size in range(fewest, min(most or 0, MOST_LETTERS) + 1)] for fewest, most in sizes]
    choices = [spelt(each) for each in itertools.islice(itertools.product(*options), markers.MAX_CHOICE_CHARACTERS)]
    is_exact = choices and len("|".join(choices)) <= markers.MAX_CHOICE_CHARACTERS
    return f"<w:{'|'.join(choices) if is_exact and len(choices[-1]) <= markers.MAX_PATTERN_LETTERS else shortest}>"


def _letters(typed: list[str], gaps: list[Gap], layouts: list[str]) -> str:
    if not layouts[0].startswith("<w:"):
        return "(.+)"
    lost = [rf"((?: ?\S){{{max(gap.fewest, 1)},{gap.most or ''}}})" for gap in gaps]
    return "".join("." * len(known) + each for known, each in zip(typed, [*lost, ""], strict=True))
