"""The words that a correction may bring in, how common each is, and which of them lie near a spelling."""

import collections
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from maskgan_tf.inference.correction.excerpts import folded, words_of
from maskgan_tf.inference.runtime import Runtime

UNLISTED_SHARE = 0.05  # Of running text, before the document has said more.
EDIT_COST = 3.5  # Roughly what an edit costs in log-probability. It only picks the words that get an exact score.
LONGEST_SPELLING = 40

_MOST_NEIGHBOURS = 200
_LONGEST_WORD = 20
_SHORTEST_STEM = 5
_ENDINGS = 6
_DISTANCES_AT_ONCE = 1 << 24


class ListedWords:
    """The generator's tokens that are words, by their folded form. Tokens that differ only in case are one word.

    Attributes:
        forms, spellings: each word as it is compared, and as it is usually written.
        numbers: the ids of the tokens that are numbers.
        log_frequencies: [W], estimated from the order of the tokens by Zipf's law.
    """

    def __init__(self, runtime: Runtime) -> None:
        tokenizer = runtime.tokenizer
        vocabulary = runtime.vocabulary
        frequencies = vocabulary.frequencies()
        spellings = [spelling.decode() for spelling in tokenizer.spellings.numpy()[: vocabulary.output_size]]
        ids: dict[str, list[int]] = collections.defaultdict(list)
        for token in np.flatnonzero(tokenizer.is_word.numpy()[: vocabulary.output_size]).tolist():
            if words_of(spellings[token]) == [folded(spellings[token])]:
                ids[folded(spellings[token])].append(token)
        self.has_pieces = vocabulary.has_spelling
        self.forms = list(ids)
        self.spellings = [spellings[tokens[0]] for tokens in ids.values()]
        self.log_frequencies = np.log([frequencies[tokens].sum() for tokens in ids.values()])
        self.spelling_scores = runtime.spelling_scorer(self.forms)
        self.numbers = np.array([tokens[0] for form, tokens in ids.items() if form.isdecimal()], int)
        self._endings = _usual_endings(self.forms)
        self._known = set(self.forms)
        self._stems = {form.removesuffix(each) for form in self.forms for each in self._endings if form.endswith(each)}
        self._first_ids = np.array([tokens[0] for tokens in ids.values()], int)
        self._last_ids = np.array([tokens[-1] for tokens in ids.values()], int)
        self._second_ids = np.array([tokens[min(len(tokens), 2) - 1] for tokens in ids.values()], int)

    def has_relative(self, form: str) -> bool:
        """Whether a usual ending turns it into a listed word, or a listed word into it."""
        stems = [form.removesuffix(ending) for ending in self._endings if form.endswith(ending)]
        return any(len(stem) >= _SHORTEST_STEM and stem in self._known for stem in stems) or (
            len(form) >= _SHORTEST_STEM and form in self._stems
        )

    def log_probs(self, distribution: np.ndarray, words: np.ndarray | int) -> np.ndarray:
        """From the log-probabilities of the tokens, to those of some words, each in its likeliest case."""
        cases = (self._first_ids, self._second_ids, self._last_ids)
        return np.maximum.reduce([distribution[ids[words]] for ids in cases])


def _usual_endings(forms: list[str]) -> list[str]:
    """The endings that most often turn one listed word into another, such as English `s` and `ing`."""
    known = set(forms)
    stems = ((form[:-size], form[-size:]) for form in forms for size in (1, 2, 3))
    counts = collections.Counter(ending for stem, ending in stems if len(stem) >= _SHORTEST_STEM and stem in known)
    return [ending for ending, _ in counts.most_common(_ENDINGS)]


class NearWords(NamedTuple):
    words: np.ndarray  # int [N], places in `WordList.forms`
    distances: np.ndarray  # [N], in edits


class WordList:
    """The listed words, and after them the words that a document or its examples bring."""

    def __init__(self, listed: ListedWords, more: Mapping[str, str]) -> None:
        """`more` has the spelling of each further word, by its form."""
        self.listed = listed
        known = set(listed.forms)
        more = {form: spelling for form, spelling in more.items() if form not in known}
        self.forms = listed.forms + list(more)
        self.spellings = listed.spellings + list(more.values())
        self.index = {form: number for number, form in enumerate(self.forms)}
        # A number is never brought in: no context can tell which one it was.
        self._may_come_in = np.array([not any(map(str.isdigit, form)) for form in self.forms], bool)
        self._letter_log_probs: dict[str, float] = {}
        self._neighbours: dict[str, NearWords] = {}
        self.learn_spellings(more)
        unlisted = [self.log_frequency(form) for form in more]
        self.log_frequencies = np.concatenate([listed.log_frequencies, unlisted])

    def is_listed(self, form: str) -> bool:
        return self.index.get(form, math.inf) < len(self.listed.forms)

    def may_come_in(self, form: str) -> bool:
        return form in self.index and bool(self._may_come_in[self.index[form]])

    def log_frequency(self, form: str) -> float:
        """What the model alone knows of how common a word is. For one that it does not list, that is its letters."""
        if self.is_listed(form):
            return float(self.listed.log_frequencies[self.index[form]])
        return math.log(UNLISTED_SHARE) + self._letter_log_probs[form]

    def learn_spellings(self, forms: Iterable[str]) -> None:
        """Prepares `log_frequency` for these forms, all at once."""
        new = [form for form in set(forms) if form not in self._letter_log_probs and not self.is_listed(form)]
        self._letter_log_probs.update(zip(new, self.listed.spelling_scores(new), strict=True))

    def find_neighbours(self, spellings: Iterable[str]) -> None:
        """Prepares `neighbours` for these spellings. A longer spelling may be more edits away from its word."""
        by_length: dict[int, list[str]] = collections.defaultdict(list)
        for spelling in set(spellings) - self._neighbours.keys():
            by_length[len(spelling)].append(spelling)
        lengths = np.array([len(form) for form in self.forms])
        for length, queries in by_length.items():
            most_edits = min((length + 4) // 3, 4)
            words = np.flatnonzero(self._may_come_in & (np.abs(lengths - length) <= most_edits))
            choices = [self.forms[word] for word in words]
            step = max(_DISTANCES_AT_ONCE // max(len(words), 1), 1)
            for first in range(0, len(queries), step):
                some = queries[first : first + step]
                table = process.cdist(some, choices, scorer=OSA.distance, dtype=np.uint8)
                for spelling, distances in zip(some, table, strict=True):
                    near = np.flatnonzero(distances <= most_edits)
                    self._neighbours[spelling] = self._best(words[near], distances[near].astype(np.float32))

    def neighbours(self, spelling: str) -> NearWords:
        return self._neighbours[spelling]

    def _best(self, words: np.ndarray, distances: np.ndarray) -> NearWords:
        order = np.argsort(EDIT_COST * distances - self.log_frequencies[words], kind="stable")[:_MOST_NEIGHBOURS]
        return NearWords(words[order], distances[order])

    def segmentations(self, letters: str, from_end: bool = False) -> dict[int, tuple[float, tuple[str, ...]]]:
        """The likeliest words that spell exactly the first n letters, or the last n, with their score, by n."""
        best: dict[int, tuple[float, tuple[str, ...]]] = {0: (0.0, ())}
        for done in range(len(letters)):
            if done not in best:
                continue
            score, words = best[done]
            for size in range(done + 1, min(done + _LONGEST_WORD, len(letters)) + 1):
                form = letters[-size : len(letters) - done] if from_end else letters[done:size]
                word = self.index.get(form)
                if word is not None and self._may_come_in[word]:
                    longer = (score + self.log_frequencies[word], (form, *words) if from_end else (*words, form))
                    best[size] = max(best.get(size, longer), longer)
        return best
