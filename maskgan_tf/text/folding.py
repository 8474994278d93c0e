"""Which spellings are one word: letter case, and accents typed as one character or as several."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tensorflow as tf

from maskgan_tf.text.strings import replace_matches, table_of

# What is replaced before lower-casing. Lower-casing alone turns İ into an i with a second dot.
FOLDING = {r"([\pL\pN\pM])’": r"\1'", "İ|[Ii]\u0307": "i"}
TURKISH_FOLDING = FOLDING | {"I": "ı"}

_LINE_BREAK_HINTS = "[\u00ad\u2060]"
_LETTER_WITH_MARKS = r"(?s).[\pM\x{1160}-\x{11ff}]+|[^\x00-\x7f]"
_MOST_MARKS = 4


def fold(words: tf.Tensor, folding: Mapping[str, str]) -> tf.Tensor:
    """Lower case, after the replacements in `folding`."""
    for pattern, replacement in folding.items():
        words = tf.strings.regex_replace(words, pattern, replacement)
    return tf.strings.lower(words, encoding="utf-8")


def folded(words: Sequence[str], folding: Mapping[str, str]) -> list[str]:
    """`fold`, for Python strings."""
    return [word.decode() for word in fold(tf.constant(words, tf.string), folding).numpy()]


def composed(word: str) -> str:
    """The word in Unicode's composed form (NFC), without soft hyphens."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", re.sub(_LINE_BREAK_HINTS, "", word)) or word


class Composer(tf.Module):
    """`composed`, in a graph. Core TensorFlow cannot normalise, so this knows the letters of given tokens only."""

    def __init__(self, tokens: Iterable[str]) -> None:
        super().__init__()
        letters = {letter for token in tokens if not token.isascii() for letter in _letters(token)}
        spellings = {other: letter for letter in sorted(letters) for other in _other_spellings(letter)}
        self._table = table_of(spellings, "") if spellings else None

    def __call__(self, words: tf.Tensor) -> tf.Tensor:
        bare = tf.strings.regex_replace(words, _LINE_BREAK_HINTS, "")
        words = tf.where(bare == "", words, bare)
        if self._table is None:
            return words
        return replace_matches(words, _LETTER_WITH_MARKS, self._table)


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
