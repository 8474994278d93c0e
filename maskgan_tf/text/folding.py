"""Which spellings are one word: letter case, and accents typed as one character or as several."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tensorflow as tf

from maskgan_tf.text.strings import replace_matches, table_of
from maskgan_tf.text.vocabulary import Vocabulary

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


class LetterFolding(tf.Module):
    """Brings a pattern and a vocabulary to one form, in which equal letters are equal characters.

    That form is Unicode's compatibility and case folding (NFKC_Casefold), so `ſ` is `s`, `ﬁ` is `fi`, and `Σ`, `σ` and
    `ς` are one letter. For a model that reads `é` as `e`, accents are dropped too.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._folding = vocabulary.folding
        self._strips_accents = bool(vocabulary.published and vocabulary.published.strips_accents)
        replacements = _letter_replacements(self._strips_accents)
        self._full = str.maketrans(replacements)
        self._simple = str.maketrans({old: new for old, new in replacements.items() if len(new) == 1})
        self._table = table_of(replacements, "")
        self._composer = Composer(self.words(vocabulary.tokens[: vocabulary.output_size]))

    def __call__(self, strings: tf.Tensor) -> tf.Tensor:
        """For string [N], in a graph."""
        strings = replace_matches(fold(strings, self._folding), r"[^\x00-\x7f]", self._table)
        if self._strips_accents:
            strings = tf.strings.regex_replace(strings, r"\p{Mn}", "")
        return self._composer(strings)

    def words(self, words: Sequence[str], expands: bool = True) -> list[str]:
        """For Python strings. Unless it `expands`, a letter such as `ß` stays one character, for `?` to match."""
        table = self._full if expands else self._simple
        return [word if word.isascii() else composed(word.translate(table)) for word in folded(words, self._folding)]


@functools.cache
def _letter_replacements(strips_accents: bool) -> dict[str, str]:
    """Each character that `LetterFolding` replaces, with what replaces it."""
    replacements = {"’": "'"}
    for character in map(chr, itertools.chain(range(0xA0, 0x3400), range(0xFB00, 0xFFF0), range(0x1D400, 0x1D800))):
        form = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        if strips_accents:
            form = "".join(part for part in form if unicodedata.category(part) != "Mn")
        form = unicodedata.normalize("NFC", form)
        if form not in (character, "") and unicodedata.category(character)[0] in "LN":
            replacements[character] = form
    return replacements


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
