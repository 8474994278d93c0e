"""The model of misreading: how likely it is that some letters were read, or typed, as others.

An edit replaces a few characters by a few others, as in Brill and Moore (2000): `m` by `rn`, a space by nothing, or
nothing by `- `. No edit is written into the code. Their usual rates were counted in scans and typing, and the user's
examples and the document itself move them.
"""

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Mapping

from rapidfuzz.distance import OSA, Hamming, Levenshtein, Prefix

Edit = tuple[str, str]  # The true characters, and what stands in their place.

LONGEST_EDIT = 3
# Before anything is learnt: the chance, at each character, of an edit of each kind; and how many edits a kind has.
_FIRST_RATE = 1e-3
_EDITS_A_KIND = {"letter": 26, "digit": 10, "mark": 10, "space": 1, "none": 1}
_RATE_EVIDENCE = 3.0  # It takes this many edits to move the rate of their kind.
_FIRST_WEIGHT = 300  # What is known beforehand counts as having seen a character this often.
_PRIOR_WEIGHT = 1_000
_PRESUMED_NOISE = 0.1  # A text is presumed to have this share of the edits of its prior,
_NOISE_EVIDENCE = 0.5  # until it has shown about so many.


@functools.lru_cache(1 << 17)
def edits_between(right: str, wrong: str) -> tuple[Edit, ...]:
    """Each run of differences in the shortest alignment of the two."""
    if len(right) == len(wrong) and OSA.distance(right, wrong, score_cutoff=1) == 1 < Hamming.distance(right, wrong):
        at = Prefix.similarity(right, wrong)
        return ((right[at : at + 2], wrong[at : at + 2]),)  # Two letters have changed places.
    found = []
    for is_equal, run in itertools.groupby(Levenshtein.opcodes(right, wrong), lambda block: block.tag == "equal"):
        if not is_equal:
            blocks = list(run)
            first = blocks[0]
            last = blocks[-1]
            found.append((right[first.src_start : last.src_end], wrong[first.dest_start : last.dest_end]))
    return tuple(found)


@functools.lru_cache(1 << 14)
def _singles(edit: Edit) -> tuple[Edit, ...]:
    """The edit as edits of one character each."""
    return tuple(itertools.zip_longest(*edit, fillvalue=""))


def _class_of(character: str) -> str:
    if character.isalpha():
        return "letter"
    if character.isdigit():
        return "digit"
    if character.isspace():
        return "space"
    return "mark" if character else "none"


def _kind(edit: Edit) -> tuple[str, str]:
    return _class_of(edit[0]), _class_of(edit[1])


class EditModel:
    """The rates of edits in some text, smoothed towards those of a `prior`, or towards all edits being alike.

    With n(a) the number of times that a stood in the true text, and n(a, b) the times that it became b,

        P(b | a) = (n(a, b) + w s P_prior(b | a)) / (n(a) + w).

    The weight w is a constant. The scale s says how much commoner edits of that kind are here than the prior expects,
    so that a bad scan does not make a clean text suspect. It is smoothed towards the `noise`, which says the same of
    all kinds together.
    """

    def __init__(self, prior: "EditModel | None" = None) -> None:
        self._prior = prior
        self._weight = _PRIOR_WEIGHT if prior else _FIRST_WEIGHT
        self._seen: dict[str, float] = collections.defaultdict(float)  # n(a), where "" stands between all characters
        self._counts: dict[Edit, float] = collections.defaultdict(float)
        self._by_kind: dict[tuple[str, str], float] = collections.defaultdict(float)
        self._by_class: dict[str, float] = collections.defaultdict(float)
        self._log_probs: dict[Edit, float] = {}

    @classmethod
    def of_counts(cls, seen: Mapping[str, float], counts: Iterable[tuple[str, str, float]]) -> "EditModel":
        """From what `counts` gave."""
        edits = cls()
        edits._seen.update(seen)
        for right, wrong, count in counts:
            edits._counts[right, wrong] = count
            edits._by_kind[_kind((right, wrong))] += count * (max(len(right), len(wrong)) == 1)
        return edits

    def counts(self, least: float) -> tuple[dict[str, float], list[tuple[str, str, float]]]:
        """n(a) and n(a, b), for the edits that were counted at least so often."""
        counts = sorted((*edit, round(count, 1)) for edit, count in self._counts.items() if count >= least)
        needed = {right for right, _, _ in counts}
        return {text: round(n) for text, n in sorted(self._seen.items()) if text in needed or len(text) <= 1}, counts

    @classmethod
    def of_examples(cls, pairs: Iterable[tuple[str, str]], prior: "EditModel") -> "EditModel":
        """From pairs of a wrong text and the right one."""
        edits = cls(prior)
        for wrong, right in pairs:
            edits.see(right)
            edits.count(edits_between.__wrapped__(right, wrong), 1.0)
        return edits

    def see(self, true_text: str, times: float = 1) -> None:
        """Counts the chances that a text gave each edit."""
        for size in range(1, LONGEST_EDIT + 1):
            for start in range(len(true_text) - size + 1):
                self._seen[true_text[start : start + size]] += times
        self._seen[""] += len(true_text) * times
        self._by_class.clear()

    def count(self, edits: Iterable[Edit], weight: float) -> None:
        for edit in edits:
            if max(map(len, edit)) <= LONGEST_EDIT:
                for each in {edit, *_singles(edit)}:
                    self._counts[each] += weight
                for single in _singles(edit):
                    self._by_kind[_kind(single)] += weight

    def commonest(self, count: int) -> list[Edit]:
        """Of the edits that put letters in the place of letters, here or in the prior. Longer ones are favoured."""
        counts = (self._prior._counts if self._prior else {}) | self._counts
        edits = [edit for edit in counts if edit[0].isalpha() and edit[1].isalnum()]
        return sorted(edits, key=lambda edit: counts[edit] * len(_singles(edit)) ** 3, reverse=True)[:count]

    def log_prob(self, edits: Iterable[Edit]) -> float:
        """Call this only once all has been seen and counted."""
        total = 0.0
        for edit in edits:
            if edit not in self._log_probs:
                self._log_probs[edit] = math.log(max(self._probability(edit), 1e-30))
            total += self._log_probs[edit]
        return total

    def _probability(self, edit: Edit) -> float:
        right, wrong = edit
        singles = _singles(edit)
        if len(singles) == 1:
            expected = self._expected(edit) * self._scale(_kind(edit))
        else:
            # Characters go wrong independently. But two may change places, or look like one, in a single edit.
            expected = math.prod(math.exp(self.log_prob([single])) for single in singles)
            if right and wrong and len(right + wrong) <= 4:
                chance = 1 / 4 if right == wrong[::-1] else 1 / 26 ** (len(right + wrong) - 1)
                expected = max(expected, _FIRST_RATE * chance * self._scale(("letter", "letter")))
            if self._prior:
                expected = max(expected, self._expected(edit) * self._scale(_kind(singles[0])))
        count = max(self._counts.get(edit, 0.0) - 1, 0)  # An edit is not evidence for itself.
        return min((count + self._weight * expected) / (self._seen.get(right, 0) + self._weight), 0.5)

    def _expected(self, edit: Edit) -> float:
        if self._prior:
            return math.exp(self._prior.log_prob([edit]))
        return _FIRST_RATE / _EDITS_A_KIND[_class_of(edit[1])]

    def _scale(self, kind: tuple[str, str]) -> float:
        return (self._by_kind[kind] + _RATE_EVIDENCE) / (self._expected_count(kind) + _RATE_EVIDENCE / self.noise)

    @functools.cached_property
    def noise(self) -> float:
        """How many edits the text has, for each that the prior expects."""
        if not self._prior:
            return 1.0
        expected = sum(self._expected_count((right, wrong)) for right in _EDITS_A_KIND for wrong in _EDITS_A_KIND)
        return (sum(self._by_kind.values()) + _NOISE_EVIDENCE) / (expected + _NOISE_EVIDENCE / _PRESUMED_NOISE)

    def _expected_count(self, kind: tuple[str, str]) -> float:
        return self._chances(kind[0]) * (self._prior.rate(kind) if self._prior else _FIRST_RATE)

    def rate(self, kind: tuple[str, str]) -> float:
        """The chance, at each character of the kind's first class, of any edit of that kind."""
        return self._scale(kind) * (self._prior.rate(kind) if self._prior else _FIRST_RATE)

    def _chances(self, character_class: str) -> float:
        if not self._by_class:
            for characters, count in self._seen.items():
                self._by_class[_class_of(characters)] += count * (len(characters) <= 1)
        return self._by_class[character_class]
