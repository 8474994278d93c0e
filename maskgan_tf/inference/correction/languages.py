"""What is known of a language before any text is read, and which language a text is in.

The frequencies of words are wordfreq's, whose lists also hold common misspellings. simplemma's dictionaries say which
spellings are words.
"""

import collections
import functools
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import simplemma
import wordfreq
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.neighbours import WordIndex
from maskgan_tf.inference.runtime import spelling_scorer

CODES = sorted(set(wordfreq.available_languages()) - {"ja", "zh"})  # Those two put no spaces between words.

_DICTIONARY_CODES = {"sh": "hbs", "fil": "tl"}
_ELISIONS = {"fr": ("l", "d", "qu", "n", "s", "c", "j", "m", "t"), "it": ("l", "d", "c"), "ca": ("l", "d", "s", "n")}
_CAPITALISES_NOUNS = ("de",)
# Replacements that bring an old spelling and today's to one form.
_OLD_SPELLING = {
    "de": (("th", "t"), ("c(?![hk])|z", "k"), ("ier", "ir"), ("ey", "ei")),
    "fr": ((r"oi(?=(?:[st]|ent)$)", "ai"), (r"(?<=[ae]n)ts$", "s"), ("y$", "i")),
    "en": (("v", "u"), ("[jy]", "i"), (r"(?<=..)e", ""), (r"(.)\1", r"\1"), ("ck$", "c")),
}
# English has its old spellings only in a text that is full of them. Elsewhere they are typing errors.
_LEAST_OLD_SHARE = {"en": 0.03}
_OLD_AMONG_STRANGE = 0.55
_FEWEST_OLD = 5

_MOST_CANDIDATES = 120_000
_COMMON = 1e-6  # A word of this frequency may be brought in, though no dictionary has it.
_NOT_A_WORD = 0.1  # The part of its frequency that counts, for a spelling that the dictionary lacks.
_RAREST = 1e-8  # For a word that only the dictionary has.
_FOREIGN_LETTER = 2e-4  # Of running text.
_SHORTEST_PART = 4
_COMMONEST_PART = 1e-4  # Words that are commoner than this make no more compounds.

_MOST_LANGUAGES = 3  # In one document. Each takes seconds to load, and hundreds of megabytes.
_LETTERS = re.compile(r"[^']{2,}")  # A lone letter beside an apostrophe is as likely a speck as a word.
_TELLING_WORDS = 2_000  # The commonest words of each language, by which it is recognised.
_UNTELLING = 1e-5  # The frequency that is assumed for any other word.
_CHANGE_OF_LANGUAGE = 12.0  # What it costs, in log-probability, for an excerpt to differ from its document.
_FREQUENT = 0.05  # Of the excerpts. A change to a language that has this share costs next to nothing.
_LEAST_GAIN = 1.3  # Of log-probability for each word, over knowing no language. Known ones gain 2 to 4.
# The least share of the letters that must be in known words, once so many words are strange.
_OF_A_DOCUMENT = 0.5
_OF_AN_EXCERPT = 0.33
_OF_A_SECOND_LANGUAGE = 0.3  # The same, for its telling words alone.
_FEWEST_STRANGE = 5
_NEAR_SCORE = -16.0  # That of one edit from a word with a frequency of 1e-5.


class Language:
    """All forms are folded.

    Attributes:
        code: wordfreq's, such as `en`.
        frequencies: each listed form's share of running text.
        elisions: the words that lose their vowel before another, as French `l'` does.
        compounding: the share of its rarer words that are two other words run together.
        letter_scores: from forms to their log-probabilities, as words that are not listed.
    """

    def __init__(self, code: str) -> None:
        self.code = code
        self.frequencies: Mapping[str, float] = wordfreq.get_frequency_dict(code)
        self.elisions = _ELISIONS.get(code, ())
        self.capitalises_nouns = code in _CAPITALISES_NOUNS
        self._dictionary = _DICTIONARY_CODES.get(code, code)
        self._real: set[str] = set()  # The commoner words of the dictionary, which are quicker to look up.
        listed = [form for form in wordfreq.top_n_list(code, _MOST_CANDIDATES) if form.replace("'", "").isalpha()]
        real = list(filter(self.has_word, listed))
        self._real = set(real)
        words = [form for form in listed if self.frequencies[form] >= _COMMON or form in self._real]
        self.index = WordIndex({form: math.log(self._as_listed(form)) for form in words})
        self.letter_scores = spelling_scorer(real)
        self._parts = {
            form: min(self.frequencies[form], _COMMONEST_PART) for form in real if len(form) >= _SHORTEST_PART
        }
        letters: collections.Counter[str] = collections.Counter()
        for form in listed[:5_000]:
            letters.update(dict.fromkeys(form, self.frequencies[form]))
        self.alphabet = {letter for letter, share in letters.items() if share >= _FOREIGN_LETTER * letters.total()}
        self.compounding = float(np.mean([self.as_compound(form) > 0 for form in words[-len(words) // 2 :: 20]]))

    def has_word(self, form: str) -> bool:
        """Whether the dictionary has it. Without a dictionary, whether it is common."""
        if form in self._real:
            return True
        frequency = self.frequencies.get(form, 0)
        if form in self.elisions:
            return False
        if len(form) == 1:
            return frequency >= 1e-3
        if rest := self.after_elision(form):
            return self.has_word(rest)
        if self._dictionary not in SUPPORTED_LANGUAGES:
            return frequency >= _COMMON
        return simplemma.is_known(form, self._dictionary)

    def explains(self, forms: Sequence[str], least_share: float) -> bool:
        """Whether this share of the letters are in its words, or in slight misspellings of its common ones."""
        spelt = [form for form in forms if not form[0].isdigit()]
        allowed = (1 - least_share) * sum(map(len, spelt))
        strange = [form for form in spelt if self.frequencies.get(form, 0) < _COMMON and not self.has_word(form)]
        if len(strange) < _FEWEST_STRANGE or sum(map(len, strange)) <= allowed:
            return True
        near = self.index.near({form for form in strange if len(form) > _SHORTEST_PART}, _NEAR_SCORE, count=1)
        misspelt = {form for form, scores in near if max(scores.values(), default=-math.inf) >= _NEAR_SCORE}
        return sum(len(form) for form in strange if form not in misspelt) <= allowed

    def is_ordinary(self, form: str) -> bool:
        """Whether it is a word that is written with a small letter, as a name is not."""
        form = self.after_elision(form) or form
        has_dictionary = self._dictionary in SUPPORTED_LANGUAGES
        return has_dictionary and self.has_word(form) and simplemma.lemmatize(form.title(), self._dictionary).islower()

    def after_elision(self, form: str) -> str:
        """The word that follows an elided one, or nothing."""
        head, _, rest = form.partition("'")
        return rest if head in self.elisions else ""

    def as_old_spelling(self, form: str) -> float:
        """The frequency of the word that this may be an old spelling of, or 0."""
        form = self.after_elision(form) or form
        return 0.0 if self.has_word(form) else self._by_timeless_form.get(self._timeless(form), 0.0)

    def may_be_old(self, forms: Sequence[str]) -> bool:
        """Whether a text of these words may have old spellings."""
        if self.code not in _LEAST_OLD_SHARE:
            return self.code in _OLD_SPELLING
        strange = [form for form in forms if form.isalpha() and not self.has_word(form)]
        least = max(_LEAST_OLD_SHARE[self.code] * len(forms), _OLD_AMONG_STRANGE * len(strange), _FEWEST_OLD)
        return len(strange) >= least and sum(self.as_old_spelling(form) > 0 for form in strange) >= least

    def _timeless(self, form: str) -> str:
        for pattern, replacement in _OLD_SPELLING[self.code]:
            form = re.sub(pattern, replacement, form)
        return form

    @functools.cached_property
    def _by_timeless_form(self) -> dict[str, float]:
        words = work.giving_way(form for form in reversed(list(self.index.log_frequencies)) if form in self._real)
        return {self._timeless(form): self.frequencies[form] for form in words}

    def elided_share(self, form: str) -> float:
        """The chance that the second word of this form has the first before it."""
        head, _, rest = form.partition("'")
        return self.frequencies[head] * (4 if unicodedata.normalize("NFD", rest)[0] in "aeiouyhœæ" else 1e-3)

    def frequency(self, form: str) -> float:
        """Of a word that is listed, or is made of listed words. For any other it is 0."""
        stem = form.rpartition("'")[0]
        if rest := self.after_elision(form):
            return self.elided_share(form) * self.frequency(rest)
        if form in self.frequencies:
            return self._as_listed(form)
        if self.has_word(form):
            return _RAREST
        if stem:  # Such as a possessive.
            return 0.003 * self.frequency(stem) * (len(form) - len(stem) <= 3)
        return self.compounding**2 * self.as_compound(form)

    def as_compound(self, form: str) -> float:
        """The product of the frequencies of two words that make it up. One letter may link them."""
        best = 0.0
        for at in range(_SHORTEST_PART, len(form) - _SHORTEST_PART + 1):
            if last := self._parts.get(form[at:]):
                best = max(best, last * self._parts.get(form[:at], 0), last * self._parts.get(form[: at - 1], 0))
        return best

    def _as_listed(self, form: str) -> float:
        if form in self.elisions:  # The list counts `l'` as `l`.
            return self.frequencies[form] * 1e-3
        return self.frequencies[form] * (1 if self.has_word(form) else _NOT_A_WORD)


@functools.lru_cache(_MOST_LANGUAGES + 1)
def language(code: str) -> Language:
    return work.giving_way_during(functools.partial(Language, code))


def codes_of(excerpts: Sequence[Sequence[str]]) -> list[str | None]:
    """The language of each excerpt of a document, from its folded words. It is None for one that is not known.

    >>> codes_of([["the", "cat", "is", "here"]]), codes_of([["l'eau", "est", "froide"]]), codes_of([["zvq", "xxo"] * 9])
    (['en'], ['fr'], [None])
    """
    gains = _gains()
    scores = np.zeros((len(excerpts), len(CODES) + 1))  # The last column is for no language.
    for its_scores, forms in zip(scores, work.giving_way(excerpts), strict=True):
        for form in forms:
            for part in _telling(form):
                its_scores[:-1] += gains[part]
            its_scores[-1] += _LEAST_GAIN * (len(form) > 1 and not form[0].isdigit())
    total = scores.sum(axis=0)
    total[-1] -= _CHANGE_OF_LANGUAGE
    total[CODES.index("en")] += 1  # For a few words that could be in any.
    scores[:, -1] -= _CHANGE_OF_LANGUAGE  # A badly damaged excerpt is more usual than a foreign one.
    usual = int(np.argmax(total))
    scores[:, usual] += _CHANGE_OF_LANGUAGE * (3 if usual == len(CODES) else 1)
    # In a mixed document, a short excerpt is about as likely to be in one of its languages as in another.
    is_frequent = np.bincount(np.argmax(scores, axis=1), minlength=len(CODES) + 1) >= _FREQUENT * len(excerpts)
    is_frequent[[usual, -1]] = False
    likeliest = np.argmax(scores + (_CHANGE_OF_LANGUAGE - 1) * is_frequent, axis=1).tolist()

    codes: list[str | None] = [None] * len(excerpts)
    columns = collections.Counter(column for column in likeliest if column < len(CODES))
    for column, _ in columns.most_common(_MOST_LANGUAGES):
        code = CODES[column]
        rows = [row for row, each in enumerate(likeliest) if each == column]
        forms = [form for row in rows for form in excerpts[row]]
        # The likeliest language may still be a mere relative, as French is of Latin.
        if (column == usual or _has_telling_words(forms, column)) and language(code).explains(forms, _OF_A_DOCUMENT):
            for row in work.giving_way(rows):
                codes[row] = code if language(code).explains(excerpts[row], _OF_AN_EXCERPT) else None
    return codes


def _telling(form: str) -> list[str]:
    """The word, or else the parts between its apostrophes, that are among the commonest of some language."""
    return [form] if form in _gains() else [part for part in _LETTERS.findall(form) if part in _gains()]


def _has_telling_words(forms: Sequence[str], column: int) -> bool:
    """A damaged line has a few short words of any language, and that is no reason to load one."""
    letters = sum(len(part) for form in forms for part in _telling(form) if _gains()[part][column])
    return letters >= _OF_A_SECOND_LANGUAGE * sum(map(len, forms))


@functools.cache
def _gains() -> dict[str, np.ndarray]:
    """For the commonest words, [languages]: the log of how much likelier each makes it."""
    gains: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(len(CODES), np.float32))
    paths = wordfreq.available_languages("small")
    for number, code in enumerate(work.giving_way(CODES)):
        count = 0
        for centibels, forms in enumerate(wordfreq.read_cBpack(paths[code])):
            count += len(forms)
            if count > _TELLING_WORDS:
                break
            for form in forms:
                gains[form][number] = math.log(wordfreq.cB_to_freq(-centibels) / _UNTELLING)
    return {form: gain for form, gain in gains.items() if not form[0].isdigit()}
