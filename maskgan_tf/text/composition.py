"""Unicode's composed form (NFC), in which a letter with its accents is one character. Core TensorFlow lacks it."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator

import tensorflow as tf

from maskgan_tf.text.strings import replace_matches, table_of

_LINE_BREAK_HINTS = "[\u00ad\u2060]"
_LETTER_WITH_MARKS = r"(?s).[\pM\x{1160}-\x{11ff}]+|[^\x00-\x7f]"
_MOST_MARKS = 4


def composed(word: str) -> str:
    """The word in Unicode's composed form (NFC), without soft hyphens."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", re.sub(_LINE_BREAK_HINTS, "", word)) or word


class Composer(tf.Module):
    """Composes texts in a graph. It knows the letters of the given tokens, or else all that are one character."""

    def __init__(self, tokens: Iterable[str] | None = None) -> None:
        super().__init__()
        spellings = _all_spellings() if tokens is None else _spellings_in(tokens)
        self._table = table_of(spellings, "") if spellings else None

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return texts if self._table is None else replace_matches(texts, _LETTER_WITH_MARKS, self._table)

    def words(self, words: tf.Tensor) -> tf.Tensor:
        """`composed`, for string [N]."""
        bare = tf.strings.regex_replace(words, _LINE_BREAK_HINTS, "")
        return self(tf.where(bare == "", words, bare))


def _spellings_in(tokens: Iterable[str]) -> dict[str, str]:
    """The tokens' composed letters, by each other way to type them."""
    letters = {letter for token in tokens if not token.isascii() for letter in _letters(token)}
    return {other: letter for letter in sorted(letters) for other in _other_spellings(letter)}


@functools.cache
def _all_spellings() -> dict[str, str]:
    """The same for every letter that is one character. Those with over two marks must be typed in the usual order."""
    characters = map(chr, itertools.chain(range(0xC0, 0xD800), range(0xF900, 0xFB50)))
    forms: dict[str, str] = {}
    for character in itertools.filterfalse(functools.partial(unicodedata.is_normalized, "NFD"), characters):
        base, *marks = list(unicodedata.normalize("NFD", character))
        spellings = {character, base + "".join(marks)}
        if len(marks) == 2:
            for first, second in (marks, marks[::-1]):
                spellings |= {base + first + second, unicodedata.normalize("NFC", base + first) + second}
        forms |= {spelling: unicodedata.normalize("NFC", spelling) for spelling in spellings}
    return {spelling: form for spelling, form in sorted(forms.items()) if spelling != form}


def _letters(token: str) -> list[str]:
    """The token cut before each character that is not a combining mark."""
    letters: list[str] = []
    for character in token:
        is_mark = unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"
        if is_mark and letters:
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def _other_spellings(letter: str) -> Iterator[str]:
    """The other ways to type a composed letter: ệ is also ê and a dot, or e, a dot and a circumflex."""
    if letter.isascii():
        return
    base, *marks = list(unicodedata.normalize("NFD", letter))
    orders = itertools.permutations(marks) if len(marks) <= _MOST_MARKS else [tuple(marks)]
    for order in orders:
        for count in range(len(order) + 1):
            start = unicodedata.normalize("NFC", base + "".join(order[:count]))
            for first in (start, *_duplicate_characters().get(start, ())):
                spelling = first + "".join(order[count:])
                if spelling != letter and unicodedata.normalize("NFC", spelling) == letter:
                    yield spelling


@functools.cache
def _duplicate_characters() -> dict[str, list[str]]:
    """The characters that composing replaces, such as the ångström sign, listed under what replaces them."""
    duplicates: dict[str, list[str]] = {}
    for character in map(chr, itertools.chain(range(0x340, 0x2B00), range(0xF900, 0xFB50))):
        if not unicodedata.is_normalized("NFC", character):
            duplicates.setdefault(unicodedata.normalize("NFC", character), []).append(character)
    return duplicates
