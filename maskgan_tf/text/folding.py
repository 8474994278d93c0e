"""Which spellings are one word: letter case, and accents typed as one character or as several."""

import functools
import itertools
import unicodedata
from collections.abc import Mapping, Sequence

import tensorflow as tf

from maskgan_tf.text.composition import Composer, composed
from maskgan_tf.text.strings import replace_matches, table_of
from maskgan_tf.text.vocabulary import Vocabulary

# What is replaced before lower-casing. Lower-casing alone turns İ into an i with a second dot.
FOLDING = {r"([\pL\pN\pM])’": r"\1'", "İ|[Ii]\u0307": "i"}
TURKISH_FOLDING = FOLDING | {"I": "ı"}


def fold(words: tf.Tensor, folding: Mapping[str, str]) -> tf.Tensor:
    """Lower case, after the replacements in `folding`."""
    for pattern, replacement in folding.items():
        words = tf.strings.regex_replace(words, pattern, replacement)
    return tf.strings.lower(words, encoding="utf-8")


def folded(words: Sequence[str], folding: Mapping[str, str]) -> list[str]:
    """`fold`, for Python strings."""
    return [word.decode() for word in fold(tf.constant(words, tf.string), folding).numpy()]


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
        return self._composer.words(strings)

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
