"""Which words of a corpus may be private, because too few records hold them. No model is taught to write those.

This works on the text, so it means the same for every tokenizer and family. It loads no TensorFlow.
"""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from maskgan_tf.text import prose
from maskgan_tf.text.regexes import UNSPACED_SCRIPTS

MIN_RECORDS_AN_IDENTIFIER = 10  # One person writes several records.
_IDENTIFIER_CHARACTERS = 4  # The fewest digits, or letters and digits.
_REPEATED_PHRASE_WORDS = (3, 5)

# What prose is: its share of plain words, and of signs of code.
_PLAIN_WORDS = 1 / 3  # Molecules have 6% and folk tunes 23%. Prose has over 90%, unless it is full of identifiers.
_SIGNS_OF_CODE = 0.1  # Programs have from 11% to 43%, and prose under 1%.
_WORDS_A_SENTENCE = 4  # A single record among code has to be plainer.
_PLAIN_WORDS_A_SENTENCE = 0.6

# A script without spaces has no words that a pattern could find.
_LETTER = rf"[[\pL\pM]--[{UNSPACED_SCRIPTS}]]"
_WORD = rf"[{_LETTER}\pN]++"
# What joins the parts of an address or a code, and the groups of a card or telephone number.
_JOINT = r"[-_.,/:+@=?&%~#]{1,3}+|(?<=\d)[\pZ().‑–-]{1,3}+(?=\d)"
_WORDS = regex.compile(_WORD, regex.V1)
_JOINED_WORDS = regex.compile(rf"@?{_WORD}(?:(?:{_JOINT}){_WORD})*+", regex.V1)
_SIGN_OF_IDENTIFIER = re.compile(r"[\d@_]|://|(?i:www\.)")
_ADDRESS = regex.compile(r"\w@[\w-]++\.\w|://|^www\.", regex.IGNORECASE)
_ADDRESS_NAME_OR_NUMBER = regex.compile(rf"(?i:{_ADDRESS.pattern})|^\p{{Lu}}\p{{Ll}}+$|\d")
_YEAR = regex.compile(r"(?:1[5-9]|20)\d\d")
_UNSPACED = regex.compile(f"[{UNSPACED_SCRIPTS}]")
_PLAIN_WORD = regex.compile(r"[\pP\pS]{0,2}[\pL\pM]++(?:['’-][\pL\pM]++)*+[\pP\pS]{0,3}")
_SIGN_OF_CODE = regex.compile(r"\w[(\[]|[={}|]|\);|/\*")


class Term(NamedTuple):
    """A word or an identifier in a text."""

    written: str
    start: int
    is_identifier: bool

    @property
    def key(self) -> str:
        """Equal for the spellings of one term."""
        return unicodedata.normalize("NFC", self.written.lower())


def is_prose(texts: Iterable[str], plain_share: float = _PLAIN_WORDS) -> bool:
    """Whether the texts are ordinary language, and not molecules, code or music."""
    runs = [run for text in texts for run in _UNSPACED.sub(" a ", text).split() if not _ADDRESS.search(run)]
    words = [run for run in runs if _WORDS.search(run)]
    plain_words = sum(_PLAIN_WORD.fullmatch(word) is not None for word in words)
    signs_of_code = sum(_SIGN_OF_CODE.search(run) is not None for run in runs)
    return plain_words > plain_share * len(words) and signs_of_code < _SIGNS_OF_CODE * len(words)


def is_identifier(joined: str) -> bool:
    """Whether it is an address, a user name, a long number other than a year, or a mix of letters and digits."""
    if _ADDRESS.search(joined) or "@" in joined or "_" in joined:
        return True
    is_long = sum(map(str.isalnum, joined)) >= _IDENTIFIER_CHARACTERS
    return is_long and any(map(str.isdigit, joined)) and not _YEAR.fullmatch(joined)


class PrivateTerms:
    """Counts the records that hold each term of a corpus, and then finds the private terms of its texts.

    Args:
        records: the training texts, without copies. Where people are counted, each is all that one person wrote.
        is_stream: every occurrence counts, and not every record.
        in_prose: the corpus `is_prose`. In any other, only addresses and a sentence's names and numbers are private.
        spells: the model can spell a word that it does not list. Otherwise its vocabulary keeps the rare words out.
        known: the words that a published model has as one piece. In lower case they are ordinary, however rare.
    """

    def __init__(
        self,
        records: Iterable[str],
        min_count: int,
        *,
        is_stream: bool,
        in_prose: bool,
        spells: bool,
        known: Collection[str] = (),
    ) -> None:
        self._min_count = min_count
        self._in_prose = in_prose
        self._spells = spells
        self._known = known
        self._holders: collections.Counter[str] = collections.Counter()
        for text in records:
            keys = [term.key for term in self._terms(text)]
            self._holders.update(keys if is_stream else set(keys))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each private term, in order."""
        terms = [term for term in self._terms(text) if self._is_private(term)]
        if terms and not self._in_prose:
            guarded = _ADDRESS_NAME_OR_NUMBER if _is_sentence(text) else _ADDRESS
            terms = [term for term in terms if guarded.search(term.written)]
        return [(term.start, term.start + len(term.written)) for term in terms]

    def _is_private(self, term: Term) -> bool:
        holders = self._holders[term.key]
        if term.is_identifier:
            return holders < max(self._min_count, MIN_RECORDS_AN_IDENTIFIER)
        is_ordinary = term.written in self._known and term.written == term.key and not term.written.isdigit()
        return holders < self._min_count and not is_ordinary

    def _terms(self, text: str) -> Iterator[Term]:
        for joined in _JOINED_WORDS.finditer(text) if self._spells else _near_signs_of_identifiers(text):
            if not joined[0].isalpha() and is_identifier(joined[0]):
                yield Term(joined[0], joined.start(), is_identifier=True)
            elif self._spells:
                for word in _WORDS.finditer(text, *joined.span()):
                    yield Term(word[0], word.start(), is_identifier=False)


class PrivatePhrases:
    """Finds the words that end a phrase of too few people: any pair of words, or a longer phrase that they repeat.

    A longer phrase that occurs once does not count, since nearly every sentence is one.

    Args:
        by_person: the texts of each person, with their copies.
    """

    def __init__(self, by_person: Iterable[Sequence[str]], min_count: int) -> None:
        self._min_count = min_count
        self._people: collections.Counter[int] = collections.Counter()
        self._repeated: set[int] = set()
        for texts in by_person:
            uses = collections.Counter(key for text in texts for _, keys in _phrases(text) for key in keys)
            self._people.update(uses.keys())
            self._repeated.update(key for key, count in uses.items() if count > 1)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each such word, in order."""
        return [
            span
            for span, (pair, *longer) in _phrases(text)
            if any(self._people[key] < self._min_count for key in (pair, *self._repeated.intersection(longer)))
        ]


def _phrases(text: str) -> Iterator[tuple[tuple[int, int], list[int]]]:
    """Each word's span, with the hashes of the pair and of the longer phrases that it ends."""
    words = [""] * max(_REPEATED_PHRASE_WORDS)
    for word in prose.WORD_OR_LETTER.finditer(text):
        words.append(word[0].casefold().replace("’", "'"))
        yield word.span(), [hash(tuple(words[-length:])) for length in (2, *_REPEATED_PHRASE_WORDS)]


def identifiers(text: str) -> Iterator[regex.Match]:
    """The runs of a text that are identifiers, however many records hold them."""
    return (joined for joined in _near_signs_of_identifiers(text) if is_identifier(joined[0]))


def _near_signs_of_identifiers(text: str) -> Iterator[regex.Match]:
    """The matches of `_JOINED_WORDS` that could be identifiers. Skipping the rest halves the time for a corpus."""
    done = 0
    while sign := _SIGN_OF_IDENTIFIER.search(text, done):
        for joined in _JOINED_WORDS.finditer(text, max(text.rfind(" ", done, sign.start()), done)):
            yield joined
            done = joined.end()
            if done > sign.start():
                break
        else:
            return


def _is_sentence(text: str) -> bool:
    return len(text.split()) >= _WORDS_A_SENTENCE and is_prose([text], _PLAIN_WORDS_A_SENTENCE)
