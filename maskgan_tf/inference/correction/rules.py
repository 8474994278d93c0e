"""What no correction may do, however likely it seems, because a mistake would change what the text says.

Everything else is left to the odds.
"""

import enum
import itertools
from collections.abc import Container, Mapping, Sequence

import regex
from rapidfuzz.distance import Hamming

from maskgan_tf.inference.augmentation.protection import FIXED_WORD
from maskgan_tf.inference.correction.edits import edits_between
from maskgan_tf.inference.correction.excerpts import Excerpt, accents, folded, script_of, words_of
from maskgan_tf.inference.correction.lexicon import WordList

# A digit that may be a misread letter: one inside a word of small letters, or one that opens it.
_MISREAD_DIGIT = regex.compile(r"\p{Ll}*0\p{Ll}+|(?=.{4})\pL\p{Ll}*\d\p{Ll}+|\d(?P<unit>\p{Ll}{3,})")
_CAMEL_CASE = regex.compile(r"(?=.+\p{Lu})\p{Lu}*?(?P<word>\p{Lu}\p{Ll}{2,})+")
_HANDLE_MARK = regex.compile(r"(?<!\S)[@#]\Z")  # It opens a user's name or a hashtag.
_CONSONANTS = regex.compile(r"(?V1)[[a-z]--[aeiouy]]{3,}")
_LEAST_ABBREVIATION = 1e-8
_RARE = 1e-6
_LONGEST_UNIT = 3
_LONGEST_ACRONYM = 5
_SHORTEST_TITLE = 5
_LONG_TITLE = 9  # A word of so many letters may be wrong in two places.
# What may stand between two parts of a word: spaces, and the marks that are neither symbols nor emoji.
_IN_A_WORD = regex.compile(r"[ .,;:!'’\"^~|\-¬⸗]{1,3}|[ .,«»—\-¬⸗]{0,3}\r?\n[ \t]*")


class Guard(enum.IntEnum):
    """How far a token may change."""

    NONE = 0
    NO_SPECK = 1  # It may not be dropped.
    NAME = 2  # Its letters may change only to a spelling that the document prefers.
    KEPT = 3


def guards(excerpt: Excerpt, lexicon: WordList, scripts: Container[str] | None) -> list[Guard]:
    """Of each token. `scripts` are those that the model reads, if there is a model."""
    language = lexicon.language
    texts = ["", *(token.text for token in excerpt.tokens), ""]
    found = []
    for at, token in enumerate(excerpt.tokens):
        before, text, after = texts[at : at + 3]
        form = folded(text)
        letters = [letter for letter in form if not (letter.isdigit() or letter == "'")]
        is_number = any(map(str.isdigit, form)) and not _has_misread_digit(text, lexicon)
        is_unit = before[-1:].isdigit() and len(text) <= _LONGEST_UNIT and excerpt.gaps[at].strip() in ("", "-", "/")
        is_foreign = language is not None and any(not (each.isascii() or each in language.alphabet) for each in letters)
        is_unread = scripts is not None and any(script_of(each) not in scripts for each in letters)
        is_acronym = text.isupper() and len(text) <= _LONGEST_ACRONYM and not (before.isupper() or after.isupper())
        is_abbreviation = text.istitle() and len(text) <= _LONGEST_UNIT and excerpt.gaps[at + 1].startswith(".")
        has_capital = (
            text[0].isupper() and text[1:].islower() and not any(map(str.isdigit, text)) and not token.opens_sentence
        )
        is_initial = _is_lone_capital(text) and (_is_lone_capital(before) or _is_lone_capital(after))
        is_identifier = bool(_HANDLE_MARK.search(excerpt.gaps[at])) or _is_camel_case(text, lexicon)
        is_no_word = is_number or is_unit or is_initial or is_identifier
        if token.is_kept or is_no_word or is_foreign or is_unread or form in lexicon.given:
            found.append(Guard.KEPT)
        elif language is None:  # Only the model's training text can say what its words are.
            found.append(Guard.NO_SPECK if lexicon.listed and text.islower() else Guard.NAME)
        elif is_acronym or is_abbreviation or (has_capital and not language.capitalises_nouns):
            found.append(Guard.NAME)
        else:
            stands_alone = excerpt.gaps[at] == " " == excerpt.gaps[at + 1] and not after[:1].isdigit()
            found.append(Guard.NONE if len(text) == 1 and text.islower() and stands_alone else Guard.NO_SPECK)
    return found


def _is_camel_case(text: str, lexicon: WordList) -> bool:
    """As `JavaScript` and `XFree` are. A misreading such as `TIie` does not fall into words at its capitals."""
    match = _CAMEL_CASE.fullmatch(text)
    return match is not None and all(lexicon.has_word(folded(word)) for word in match.captures("word"))


def _is_lone_capital(text: str) -> bool:
    return len(text) == 1 and text.isupper()


def _has_misread_digit(text: str, lexicon: WordList) -> bool:
    match = _MISREAD_DIGIT.fullmatch(text)
    unit = match and match["unit"]
    return bool(match) and not (unit and (lexicon.has_word(unit) or lexicon.known_frequency(unit) >= _RARE))


def may_join(gap: str) -> bool:
    return bool(_IN_A_WORD.fullmatch(gap))


def allows(spelling: str, guard: Guard, words: Sequence[str], lexicon: WordList, preferred: Mapping[str, int]) -> bool:
    """Whether these words may replace a span. `preferred` counts the spellings that a name could take."""
    language = lexicon.language
    parts = words_of(spelling)
    was = "".join(parts)
    now = "".join(words)
    if now.count("'") < was.count("'"):  # A contraction is never undone.
        return False
    if not words:
        return guard is Guard.NONE and not (lexicon.has_word(was) or (language and was in language.elisions))
    if len(parts) > 1 and now in parts:  # A join is no way to drop a token.
        return False
    if _changes_contracted_letter(was, now, lexicon):
        return False
    keeps_letters = now.replace("'", "") == was.replace("'", "")
    if any(FIXED_WORD.fullmatch(part) for part in parts):  # A negation, or a number in words.
        is_fragment = any(not (lexicon.has_word(part) or FIXED_WORD.fullmatch(part)) for part in parts)
        completes_a_word = is_fragment and all(map(lexicon.has_word, words))
        return keeps_letters and (completes_a_word or (len(parts) == len(words) == 1))
    if len(parts) == 1 and set(FIXED_WORD.findall(was)) - set(FIXED_WORD.findall(" ".join(words))):  # As in n'est.
        return False
    if len(parts) == 1 and len(now) > len(was) and not keeps_letters and _is_abbreviation(was, lexicon):
        return False
    is_unheard_of = len(words) == 1 and not (lexicon.is_anywhere(now) or lexicon.known_frequency(now))
    if is_unheard_of and not (
        keeps_letters and len(parts) <= 2 and language and ("'" not in now or language.after_elision(now))
    ):
        return False
    if "\n" in spelling:  # The hyphen at the end of a line was lost.
        return keeps_letters and len(words) == 1
    if any(map(str.isdigit, was)):  # The digit becomes a letter, and nothing else changes.
        return len(words) == 1 and Hamming.distance(was, now) == 1 and len(was) == len(now) and now.isalpha()
    if guard is Guard.NAME and not (keeps_letters and len(words) <= len(parts)):
        is_preferred = words[0] in lexicon.given or preferred.get(words[0], 0) > preferred.get(spelling, 0)
        if not ((is_preferred and (len(words) == 1 or keeps_letters)) or _is_no_name(was, words, lexicon)):
            return False
    return accents(now) >= accents(was) or not all(map(lexicon.has_word, parts))


def _changes_contracted_letter(was: str, now: str, lexicon: WordList) -> bool:
    """In `u've` or `y'know`, one letter is a whole word, so no other letter may replace it. An l may be an I."""
    language = lexicon.language
    is_contraction = language is not None and not language.elisions and was[1:2] == "'" and was in language.frequencies
    return is_contraction and was[0] not in (now[0], "l")


def _is_abbreviation(form: str, lexicon: WordList) -> bool:
    """People leave out vowels on purpose, as in `smth` and `ppl`, and nobody can tell what else they left out."""
    return bool(_CONSONANTS.fullmatch(form)) and lexicon.known_frequency(form) >= _LEAST_ABBREVIATION


def _is_no_name(was: str, words: Sequence[str], lexicon: WordList) -> bool:
    """A word with a capital may be an ordinary one that was misread, as `Govemment` is. No list has it then."""
    language = lexicon.language
    if language is None or len(was) < _SHORTEST_TITLE or was in language.frequencies:
        return False
    edits = edits_between(words[0], was)
    is_near = len(edits) <= 1 + len(was) // _LONG_TITLE and max(map(len, itertools.chain(*edits)), default=0) <= 2
    return is_near and len(words) == 1 and language.is_ordinary(words[0])
