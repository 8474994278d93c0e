"""BERT's tokenizer: clean the text, cut it at spaces, punctuation and Chinese characters, then apply WordPiece."""

import functools
import itertools
import unicodedata

import tensorflow as tf

from maskgan_tf.text import regexes
from maskgan_tf.text.lookups.wordpiece import LongestMatch
from maskgan_tf.text.lookups.words import PublishedLookup
from maskgan_tf.text.strings import matches_in, replace_matches, table_of
from maskgan_tf.text.vocabulary import Vocabulary

_MAX_WORD_CHARACTERS = 100
_SPACE = r"\t\n\r\x00\pZ"
_REMOVED = r"\pC\x{fffd}"  # Control and format characters, which BERT deletes even inside a word.
_CHINESE = (
    r"\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}"
    r"\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}"
)
_ALONE = rf"[:punct:]\pP{_CHINESE}"
_IN_WORD = f"[^{_SPACE}{_ALONE}]"

# A word must end where BERT ends one, so that it can be looked up by itself. That is why `£5` is one word here.
_DECIMAL = r"\pN(?:\pN*[.,]\pN)+"
_WORD = rf"(?:{_DECIMAL}|[^{_SPACE}{_ALONE}{_REMOVED}])(?:{_DECIMAL}|['’][^\PL{_CHINESE}]|{_IN_WORD})*"
PATTERN = f"<unk>|{regexes.NOT_ELISION}{_IN_WORD}*|{regexes.ELISION}|{_WORD}|[{_ALONE}]"


class BertLookup(PublishedLookup):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._longest_match = LongestMatch({piece: index for index, piece in enumerate(self._published.pieces)})
        self._decompositions = table_of(_decompositions(), "") if self._published.strips_accents else None

    def pieces(self, spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        word, parts = matches_in(self._normalised(spellings), f"[{_ALONE}]|{_IN_WORD}+")
        too_long = tf.strings.length(parts, unit="UTF8_CHAR") > _MAX_WORD_CHARACTERS
        part, ids = self._longest_match(parts, too_long)
        return tf.gather(word, part), tf.where(ids < 0, self._published.unknown, ids)

    def _normalised(self, words: tf.Tensor) -> tf.Tensor:
        words = tf.strings.regex_replace(words, f"[{_REMOVED}]", "")
        if self._decompositions is not None:
            words = replace_matches(words, r"[^\x00-\x7f]", self._decompositions)
            words = tf.strings.regex_replace(words, r"\p{Mn}", "")
        if self._vocabulary.lowercase:
            # BERT lowers one letter at a time, so a capital sigma never takes its final form.
            words = tf.strings.lower(tf.strings.regex_replace(words, "Σ", "σ"), encoding="utf-8")
        return words


@functools.cache
def _decompositions() -> dict[str, str]:
    """Unicode's decomposed form (NFD) of each character that has one."""
    characters = map(chr, itertools.chain(range(0xC0, 0xD800), range(0xF900, 0xFB50), range(0x2F800, 0x2FA20)))
    composed = (character for character in characters if not unicodedata.is_normalized("NFD", character))
    return {character: unicodedata.normalize("NFD", character) for character in composed}
