"""Cuts a text into passages and words, and writes a mended word in the form of the one that it replaces."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

_LETTER = r"[[\pL\pM\pN]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]]"
_BREAK = r"[-\u00ad¬][ \t]*\r?\n[ \t]*"  # A hyphen at the end of a line.
_WORD = regex.compile(rf"(?V1){_LETTER}+(?:(?:['’](?=\pL)|{_BREAK}(?=\pL)){_LETTER}+)*")
_LINE_BREAK = regex.compile(_BREAK)
# These match from the last mark of a run. From each of its marks, a search would take quadratic time.
_SENTENCE_END = regex.compile(r"[.!?…][^\w\s.!?…]*\s")
_RECORD_END = regex.compile(r"[.!?…][^\w\n.!?…]*\n|\n[^\S\n]*\n")
_FEWEST_WORDS = 6  # A full stop that comes sooner may be an abbreviation's, and does not end a passage.


class Token(NamedTuple):
    """A run of letters and digits, and where it stands in its text."""

    start: int
    end: int
    text: str  # without any hyphen at the end of a line
    is_kept: bool  # the user has asked for it to stay


class Passage(NamedTuple):
    """A part of a text that the generator reads at once."""

    source: int  # the number of its text
    tokens: list[Token]
    gaps: list[str]  # what stands before each token, and after the last

    def spelling(self, first: int, stop: int) -> str:
        """The tokens from `first` to before `stop`, with what stands between them."""
        return "".join(self.gaps[at] * (at > first) + self.tokens[at].text for at in range(first, stop))

    def is_part_of_name(self, at: int) -> bool:
        """Whether a short token belongs to a name or a number, as in `2 High-street`, `332 E` and `Doe v. Roe`."""
        before = self.tokens[at - 1].text if at else ""
        token = self.tokens[at].text
        after = self.tokens[at + 1].text if at + 1 < len(self.tokens) else ""
        if token.isdigit() or token.isupper():
            return after.istitle() or after.isdigit() or before.isdigit() or (before.istitle() and at > 1)
        return before[:1].isupper() and after[:1].isupper() and self.gaps[at + 1].startswith(".")


def folded(spelling: str) -> str:
    """The form in which spellings are compared."""
    return unicodedata.normalize("NFC", spelling.lower().replace("’", "'"))


def words_of(text: str) -> list[str]:
    return [folded(_LINE_BREAK.sub("", word)) for word in _WORD.findall(text)]


def cut(text: str, source: int, kept: Sequence[tuple[int, int]], most_words: int) -> Iterator[Passage]:
    """Passages end with a paragraph, with a line that ends a sentence, or with the last sentence that fits."""
    is_kept = bytearray(len(text))
    for start, end in kept:
        is_kept[start:end] = b"\1" * (end - start)
    tokens = [
        Token(match.start(), match.end(), _LINE_BREAK.sub("", match[0]), any(is_kept[slice(*match.span())]))
        for match in _WORD.finditer(text)
    ]
    edges = [0, *itertools.chain.from_iterable((token.start, token.end) for token in tokens), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    first = 0
    while first < len(tokens):
        stop = _passage_end(gaps, first, most_words)
        # A gap between two passages gives its marks to the earlier one, up to its first space.
        opening = gaps[first] if first == 0 else regex.sub(r"^\S*", "", gaps[first])
        closing = gaps[stop] if stop == len(tokens) else regex.sub(r"(?s)\s.*", "", gaps[stop])
        yield Passage(source, tokens[first:stop], [opening, *gaps[first + 1 : stop], closing])
        first = stop


def _passage_end(gaps: list[str], first: int, most_words: int) -> int:
    count = len(gaps) - 1
    ends = range(first + 1, min(first + most_words, count) + 1)
    for end in ends:
        if end == count or _RECORD_END.search(gaps[end]):
            return end
    for is_good_end in (_SENTENCE_END.search, regex.compile(r"[,;:]\s|\n").search, str.isspace):
        if good := [end for end in ends[_FEWEST_WORDS:] if is_good_end(gaps[end])]:
            return good[-1]
    return ends[-1]


def in_form_of(original: str, words: Sequence[str], opens_sentence: bool) -> str:
    """The words, which have their usual capitals, with the capitals, apostrophes and line breaks of the original."""
    was = _LINE_BREAK.sub("", original)
    now = " ".join(words)
    letters = [character for character in was if character.isalpha()]
    capitals = sum(character.isupper() for character in letters)
    is_in_capitals = capitals >= 2 and capitals > 0.7 * len(letters)
    now = now.upper() if is_in_capitals else _with_capitals(was, now, opens_sentence)
    if "’" in was:
        now = now.replace("'", "’")
    return _with_line_breaks(original, was, now)


def _with_capitals(was: str, now: str, opens_sentence: bool) -> str:
    """A word's first letter keeps its case if it was read rightly. If it was not, its case says little."""
    characters = list(now)
    lower = "".join(character.lower()[0] for character in was)
    for tag, old, _, new, stop in Levenshtein.opcodes(lower, "".join(each.lower()[0] for each in now)).as_list():
        for at in range(new, stop) if tag == "equal" else ():
            opens_word = at == 0 or now[at - 1] == " "
            if opens_word and (was[old + at - new].isupper() or not now[at + 1 : at + 2].isupper()):
                characters[at] = was[old + at - new]
    if characters and opens_sentence and was[:1].isupper():
        characters[0] = characters[0].upper()
    return "".join(characters)


def _with_line_breaks(original: str, was: str, now: str) -> str:
    """Puts each hyphen and line break back, after the letter that stands for the one that it followed."""
    blocks = Levenshtein.opcodes(was.lower(), now.lower()).as_list()
    for match in reversed(list(_LINE_BREAK.finditer(original))):
        place = len(_LINE_BREAK.sub("", original[: match.start()]))
        _, old, _, new, stop = next(block for block in blocks if block[2] >= place)
        at = min(new + place - old, stop)
        now = now[:at].removesuffix(" ") + match[0] + now[at:].removeprefix(" ")
    return now
