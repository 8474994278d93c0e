"""The words that a correction may bring in, and how common each is.

They come from the language, the model's training text, the user and the document itself.
"""

import collections
import functools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from maskgan_tf.inference.correction.excerpts import folded, script_of, words_of
from maskgan_tf.inference.correction.languages import Language
from maskgan_tf.inference.correction.neighbours import WordIndex
from maskgan_tf.inference.runtime import Runtime, spelling_scorer

UNLISTED_SHARE = 0.03  # Of running text, before the document has said more.
LONGEST_SPELLING = 40

_TRAINED_SHARE = 0.3  # What the training text counts for, beside the language.
_OLD_SHARE = 0.05  # Of a word's frequency, for its old spelling.
_USERS_WORD = 1e-5  # The least frequency of a word that the user has listed.
_COMMON = math.log(1e-5)  # A real word is only ever a mistake for a word that is as common as this.
_NEAR_A_WORD = 12  # It may be one for so many of them.
_INFORMAL = 2e-6  # Few misspellings, and fewer misreadings, are as common as this.
_USUAL_WORD = 3e-4
_LEAST_COVERAGE = 0.75
_FEWEST_WORDS_OF_A_SCRIPT = 200
_LONGEST_WORD = 20


class ListedWords:
    """The generator's tokens that are words, by their folded form. Tokens that differ only in case are one word.

    Attributes:
        ids: those of each form, the commonest first.
        numbers: the ids of the tokens that are numbers.
        trained: the frequencies of the words that are known to come from the training text, by Zipf's law.
        scripts: those that it has more than stray words in.
    """

    def __init__(self, runtime: Runtime) -> None:
        vocabulary = runtime.vocabulary
        self._spellings = runtime.tokenizer.spellings.numpy()[: vocabulary.output_size]
        self.ids: dict[str, list[int]] = {}
        for token in np.flatnonzero(runtime.tokenizer.is_word.numpy()[: vocabulary.output_size]).tolist():
            spelling = self._spellings[token].decode()
            if words_of(spelling) == [folded(spelling)]:
                self.ids.setdefault(folded(spelling), []).append(token)
        self.has_pieces = vocabulary.has_spelling
        self.numbers = np.array([tokens[0] for form, tokens in self.ids.items() if form.isdecimal()], int)
        frequencies = vocabulary.frequencies()
        is_published = vocabulary.known_without_corpus()
        self.trained = {
            form: float(frequencies[ids].sum()) for form, ids in self.ids.items() if not is_published[ids[0]]
        }
        self.index = WordIndex({form: math.log(share) for form, share in self.trained.items() if _is_spelt(form)})
        scripts = collections.Counter(script_of(form[0]) for form in self.ids if len(form) > 2)
        fewest = min(_FEWEST_WORDS_OF_A_SCRIPT, scripts.total() / 10)
        self.scripts = {script for script, count in scripts.items() if count >= fewest}

    def spelling(self, form: str) -> str:
        """As it is usually written."""
        return self._spellings[self.ids[form][0]].decode()

    def reads(self, forms: Sequence[str], language: Language | None) -> bool:
        """Whether it lists most of these words, or of those among them that the language uses all the time."""
        if language:
            forms = [form for form in forms if language.frequencies.get(form, 0) >= _USUAL_WORD] or forms
        return sum(form in self.ids for form in forms) >= _LEAST_COVERAGE * len(forms)


class WordList:
    """All that is known of words, for one document."""

    def __init__(
        self,
        language: Language | None,
        listed: ListedWords | None,
        own: Mapping[str, str],
        given: Mapping[str, str],
        may_be_old: bool = False,
    ) -> None:
        """
        Args:
            listed: None if there is no model, or if it does not read this language.
            own, given: by their forms, the spellings of the words that recur in the document, and of the user's.
            may_be_old: whether the language's old spellings count as words.
        """
        self.language = language
        self.listed = listed
        self.given = given
        self._own = own
        self._trained: Mapping[str, float] = listed.trained if listed else {}
        self._listed_by_language: Mapping[str, float] = language.frequencies if language else {}
        self._as_old = functools.cache(language.as_old_spelling) if language and may_be_old else lambda form: 0.0
        self._letter_scores = language.letter_scores if language else spelling_scorer([*own, *given, *self._trained])
        self._log_frequencies: dict[str, float] = {}
        self.letter_log_probs: dict[str, float] = {}
        self.has_word = functools.cache(self._has_word)
        self.learn_spellings([*own, *given])
        own_index = WordIndex({form: self.log_frequency(form) for form in (*own, *given) if _is_spelt(form)})
        self._indexes = [own_index, *(each.index for each in (language, listed) if each)]

    def _has_word(self, form: str) -> bool:
        """Whether it is surely a word. A training text has misspellings too, so it counts only with no dictionary."""
        if form in self.given or form.isdecimal() or self._as_old(form):
            return True
        return self.language.has_word(form) if self.language else form in self._trained

    def is_informal(self, form: str) -> bool:
        return self._listed_by_language.get(form, 0) >= _INFORMAL and not self.has_word(form)

    def is_listed(self, form: str) -> bool:
        return self.listed is not None and form in self.listed.ids

    def may_come_in(self, form: str) -> bool:
        return any(form in index.log_frequencies for index in self._indexes) or (
            self.has_word(form) and _is_spelt(form)
        )

    def is_anywhere(self, form: str) -> bool:
        """Whether any list has it, however rare it is."""
        return form in self._listed_by_language or form in self._trained or form in self._own

    def spelling(self, form: str) -> str | None:
        """The word with its usual capitals, if anything has shown them."""
        from_model = self.listed.spelling(form) if self.listed and form in self._trained else None
        return self.given.get(form) or self._own.get(form) or from_model

    def known_frequency(self, form: str) -> float:
        frequency = self.language.frequency(form) if self.language else 0.0
        frequency += self._trained.get(form, 0) * (_TRAINED_SHARE if self.language else 1)
        return max(frequency, _USERS_WORD * (form in self.given), _OLD_SHARE * self._as_old(form))

    def log_frequency(self, form: str) -> float:
        """Before the document has its say. Any spelling may be a word, the more so if its letters are usual."""
        return self._log_frequencies[form]

    def learn_spellings(self, forms: Iterable[str]) -> None:
        """Prepares `log_frequency` for these forms, all at once."""
        new = [form for form in dict.fromkeys(forms) if form not in self._log_frequencies]
        language = self.language
        stems = [(language and language.after_elision(form)) or form for form in new]
        self.letter_log_probs.update(zip(new, self._letter_scores(stems), strict=True))
        for form, stem in zip(new, stems, strict=True):
            as_unlisted = UNLISTED_SHARE * math.exp(self.letter_log_probs[form])
            as_unlisted *= language.elided_share(form) if language and stem != form else 1
            self._log_frequencies[form] = math.log(max(self.known_frequency(form) + as_unlisted, 1e-100))

    def neighbours(self, spellings: Iterable[str], count: int, only_common: bool = False) -> dict[str, list[str]]:
        """The words that each may stand for, roughly from the likeliest."""
        found: dict[str, dict[str, float]] = {spelling: {} for spelling in spellings}
        real = [spelling for spelling in found if self.has_word(spelling)]
        others = [spelling for spelling in found if not self.has_word(spelling)]
        least = _COMMON if only_common else -math.inf
        for index in self._indexes:
            for spelling, near in (*index.near(real, _COMMON, _NEAR_A_WORD), *index.near(others, least, count)):
                scores = found[spelling]
                scores.update({form: max(score, scores.get(form, score)) for form, score in near.items()})
        return {each: sorted(scores, key=scores.__getitem__, reverse=True)[:count] for each, scores in found.items()}

    def segmentations(self, letters: str, from_end: bool = False) -> dict[int, tuple[float, tuple[str, ...]]]:
        """The likeliest words that spell exactly the first n letters, or the last n, with their score, by n."""
        tables = [index.log_frequencies for index in self._indexes[1:] or self._indexes]
        best: dict[int, tuple[float, tuple[str, ...]]] = {0: (0.0, ())}
        for done in range(len(letters)):
            if done not in best:
                continue
            score, words = best[done]
            for size in range(done + 1, min(done + _LONGEST_WORD, len(letters)) + 1):
                form = letters[-size : len(letters) - done] if from_end else letters[done:size]
                for table in tables:
                    if form in table and (size - done > 2 or self.has_word(form)):
                        longer = (score + table[form], (form, *words) if from_end else (*words, form))
                        best[size] = max(best.get(size, longer), longer)
        return best


def _is_spelt(form: str) -> bool:
    """A number is never brought in: no context can tell which one it was."""
    return not any(map(str.isdigit, form))
