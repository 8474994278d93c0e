"""Cuts a passage into excerpts and words, and writes a mended word in the form of the one that it replaces."""

import bisect
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from maskgan_tf.documents.passage import PROTECTED, SETTLED, Passage
from maskgan_tf.text import markers, prose

_EMPTY_LINE = regex.compile(r"\n[^\S\n]*\n")
_LONE_RETURN = regex.compile(r"\r(?!\n)")
_CLAUSE_END = regex.compile(r"[,;:]\s|\n")
_LOST_HYPHEN = regex.compile(rf"(?<=\w)(?!{prose.BREAK})[^\w\r\n]{{0,3}}(?={prose.LINE_END})")
_FINAL_SIGMA = regex.compile(r"σ$")
_FEWEST_WORDS = 6  # A full stop that comes sooner may be an abbreviation's, and does not end an excerpt.


class Token(NamedTuple):
    """A run of letters and digits, and where it stands in its text."""

    start: int
    end: int
    text: str  # without any hyphen at the end of a line
    is_kept: bool  # the user has asked for it to stay, or an editor has settled it
    opens_sentence: bool
    confidence: float | None = None  # of the OCR engine that read it
    alternatives: tuple[str, ...] = ()  # the other words that the engine thought of, folded


class Excerpt(NamedTuple):
    """A part of a text that the generator reads at once."""

    source: int  # the number of its text
    tokens: list[Token]
    gaps: list[str]  # what stands before each token, and after the last; every line ends with a line feed

    def spelling(self, first: int, stop: int) -> str:
        """The tokens from `first` to before `stop`, with what stands between them."""
        return "".join(self.gaps[at] * (at > first) + self.tokens[at].text for at in range(first, stop))


def folded(spelling: str) -> str:
    """The form in which spellings are compared."""
    return unicodedata.normalize("NFC", spelling.casefold().replace("’", "'"))


def unaccented(letters: str) -> str:
    return "".join(unicodedata.normalize("NFD", letter)[0] for letter in letters)


def accents(letters: str) -> int:
    return len(unicodedata.normalize("NFD", letters)) - len(letters)


def script_of(letter: str) -> str:
    """
    >>> script_of("é"), script_of("я")
    ('LATIN', 'CYRILLIC')
    """
    return unicodedata.name(letter, "").partition(" ")[0]


def words_of(text: str) -> list[str]:
    return [folded(prose.LINE_BREAK.sub("", word)) for word in prose.WORD.findall(text)]


def cut(passage: Passage, source: int, kept: Sequence[tuple[int, int]], most_words: int) -> Iterator[Excerpt]:
    """Excerpts end with a paragraph, with a line that ends a sentence, or with the last sentence that fits.

    What is not prose, such as code, is no token. The generator still reads it, as a part of a gap.
    """
    text = passage.text
    blanks = [match.span() for match in regex.finditer(markers.DEFAULT_MARKER, text)]
    is_prose = _all_but(len(text), [*passage.spans(PROTECTED), *((start - 1, end + 1) for start, end in blanks)])
    may_change = _all_but(len(text), [*kept, *passage.spans(SETTLED)])
    words = [word for word in prose.WORD.finditer(text) if all(is_prose[slice(*word.span())])]
    starts = [word.start() for word in words]
    after_sentences = {bisect.bisect_left(starts, end.end()) for end in prose.SENTENCE_END.finditer(text)}
    tokens = [
        _token(passage, word, not all(may_change[slice(*word.span())]), at == 0 or at in after_sentences)
        for at, word in enumerate(words)
    ]
    edges = [0, *itertools.chain.from_iterable((token.start, token.end) for token in tokens), len(text)]
    gaps = [_LONE_RETURN.sub("\n", text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    first = 0
    while first < len(tokens):
        stop = _excerpt_end(gaps, after_sentences, first, most_words)
        # A gap between two excerpts gives its marks to the earlier one, up to its first space.
        opening = gaps[first] if first == 0 else regex.sub(r"^\S*", "", gaps[first])
        closing = gaps[stop] if stop == len(tokens) else regex.sub(r"(?s)\s.*", "", gaps[stop])
        yield Excerpt(source, tokens[first:stop], [opening, *gaps[first + 1 : stop], closing])
        first = stop


def _all_but(size: int, spans: Sequence[tuple[int, int]]) -> bytearray:
    mask = bytearray(b"\1" * (size + 1))
    for start, end in spans:
        mask[max(start, 0) : end] = bytes(end - max(start, 0))
    return mask


def _token(passage: Passage, word: regex.Match, is_kept: bool, opens_sentence: bool) -> Token:
    """A hyphenated word has two boxes, and is as sure as the less sure of them."""
    token = Token(word.start(), word.end(), prose.LINE_BREAK.sub("", word[0]), is_kept, opens_sentence)
    first, last = passage.word_at(token.start), passage.word_at(token.end - 1)
    if not (first and last):
        return token
    # In whole per cent, which is all that hOCR keeps, so that a page gives the same words in any format.
    confidences = [int(100 * each.confidence + 1e-6) / 100 for each in (first, last) if each.confidence is not None]
    is_whole_box = first == last and len(prose.WORD.findall(passage.text, first.start, first.end)) == 1
    others = [words[0] for words in map(words_of, first.alternatives) if len(words) == 1 and is_whole_box]
    return token._replace(confidence=min(confidences, default=None), alternatives=tuple(others))


def _excerpt_end(gaps: list[str], after_sentences: set[int], first: int, most_words: int) -> int:
    """`after_sentences` has the numbers of the gaps in which a sentence ends."""
    count = len(gaps) - 1
    ends = range(first + 1, min(first + most_words, count) + 1)
    for end in ends:
        if end == count or (end in after_sentences and "\n" in gaps[end]) or _EMPTY_LINE.search(gaps[end]):
            return end
    later = ends[_FEWEST_WORDS:]
    good = [end for end in later if end in after_sentences] or [end for end in later if _CLAUSE_END.search(gaps[end])]
    return (good or [end for end in later if gaps[end].isspace()] or ends)[-1]


def in_form_of(original: str, words: Sequence[tuple[str, str | None]], opens_sentence: bool) -> str:
    """The words with the capitals, apostrophes and line breaks of the original.

    Each word is a folded form, with its usual spelling if that is known.

    >>> in_form_of("Straßc", [("strasse", None)], False), in_form_of("Ober\\nland", [("oberland", None)], False)
    ('Straße', 'Ober-\\nland')
    """
    original = _LOST_HYPHEN.sub("-", original)
    was = prose.LINE_BREAK.sub("", original)
    now = " ".join(usual or _FINAL_SIGMA.sub("ς", form) for form, usual in words)
    if "ß" in was and "ss" not in was:
        now = now.replace("ss", "ß")
    letters = [character for character in was if character.isalpha()]
    capitals = sum(character.isupper() for character in letters)
    if capitals >= 2 and capitals > 0.7 * len(letters):
        now = now.upper()
    elif now:
        now = _with_capitals(was, now, follows_original=opens_sentence or not words[0][1])
    if was[:1] == "l" and now[:1] == "i" and (opens_sentence or now.partition("'")[0] == "i"):  # It was a capital I.
        now = "I" + now[1:]
    if "’" in was:
        now = now.replace("'", "’")
    return _with_line_breaks(original, was, now)


def _with_capitals(was: str, now: str, follows_original: bool) -> str:
    """A word's first letter keeps its case if it was read rightly. If it was not, its case says little."""
    characters = list(now)
    lower = "".join(character.lower()[0] for character in was)
    for tag, old, _, new, stop in Levenshtein.opcodes(lower, "".join(each.lower()[0] for each in now)).as_list():
        for at in range(new, stop) if tag == "equal" else ():
            opens_word = at == 0 or now[at - 1] in " '"
            if opens_word and (was[old + at - new].isupper() or not now[at + 1 : at + 2].isupper()):
                characters[at] = was[old + at - new]
    if follows_original and was[:1].isupper():
        characters[0] = characters[0].upper()
    return "".join(characters)


def _with_line_breaks(original: str, was: str, now: str) -> str:
    """Puts each hyphen and line break back, after the letter that stands for the one that it followed."""
    blocks = Levenshtein.opcodes(was.lower(), now.lower()).as_list()
    for match in reversed(list(prose.LINE_BREAK.finditer(original))):
        place = len(prose.LINE_BREAK.sub("", original[: match.start()]))
        _, old, _, new, stop = next(block for block in blocks if block[2] >= place)
        at = min(new + place - old, stop)
        now = now[:at].removesuffix(" ") + match[0] + now[at:].removeprefix(" ")
    return now
