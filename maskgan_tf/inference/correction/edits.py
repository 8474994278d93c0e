"""The model of misreading: how likely it is that some letters were read, or typed, as others.

An edit replaces a few characters by a few others, as in Brill and Moore (2000): `m` by `rn`, a space by nothing, or
nothing by `- `. No edit is written into the code. Their rates are learnt from examples and from the document itself.
"""

import collections
import functools
import itertools
import math
from collections.abc import Iterable

from rapidfuzz.distance import OSA, Hamming, Levenshtein, Prefix

Edit = tuple[str, str]  # The true characters, and what stands in their place.

_LONGEST_EDIT = 3
# Before anything is learnt: the chance, at each character, of an edit of each kind; and how many edits a kind has.
_FIRST_RATE = 1e-3
_EDITS_A_KIND = {"letter": 26, "digit": 10, "mark": 10, "space": 1, "none": 1}
_RATE_EVIDENCE = 3.0  # It takes this many edits to move the rate of their kind.
_FIRST_WEIGHT = 300  # What is known beforehand counts as having seen a character this often.
_EXAMPLES_WEIGHT = 3_000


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
    so that examples from a bad scan do not make a clean text suspect.
    """

    def __init__(self, prior: "EditModel | None" = None) -> None:
        self._prior = prior
        self._weight = _EXAMPLES_WEIGHT if prior else _FIRST_WEIGHT
        self._seen: collections.Counter[str] = collections.Counter()  # n(a), where "" stands between all characters
        self._counts: dict[Edit, float] = collections.defaultdict(float)
        self._by_kind: dict[tuple[str, str], float] = collections.defaultdict(float)
        self._by_class: collections.Counter[str] = collections.Counter()
        self._log_probs: dict[Edit, float] = {}

    @classmethod
    def of_examples(cls, pairs: Iterable[tuple[str, str]]) -> "EditModel":
        """From pairs of a wrong text and the right one."""
        edits = cls()
        for wrong, right in pairs:
            edits.see(right)
            edits.count(edits_between.__wrapped__(right, wrong), 1.0)
        return edits

    def see(self, true_text: str, times: int = 1) -> None:
        """Counts the chances that a text gave each edit."""
        for size in range(1, _LONGEST_EDIT + 1):
            for start in range(len(true_text) - size + 1):
                self._seen[true_text[start : start + size]] += times
        self._seen[""] += len(true_text) * times
        self._by_class.clear()

    def count(self, edits: Iterable[Edit], weight: float) -> None:
        for edit in edits:
            if max(map(len, edit)) <= _LONGEST_EDIT:
                for each in {edit, *_singles(edit)}:
                    self._counts[each] += weight
                for single in _singles(edit):
                    self._by_kind[_kind(single)] += weight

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
        return min((count + self._weight * expected) / (self._seen[right] + self._weight), 0.5)

    def _expected(self, edit: Edit) -> float:
        if self._prior:
            return math.exp(self._prior.log_prob([edit]))
        return _FIRST_RATE / _EDITS_A_KIND[_class_of(edit[1])]

    def _scale(self, kind: tuple[str, str]) -> float:
        expected = self._chances(kind[0]) * (self._prior.rate(kind) if self._prior else _FIRST_RATE)
        return (self._by_kind[kind] + _RATE_EVIDENCE) / (expected + _RATE_EVIDENCE)

    def rate(self, kind: tuple[str, str]) -> float:
        """The chance, at each character of the kind's first class, of any edit of that kind."""
        return self._scale(kind) * (self._prior.rate(kind) if self._prior else _FIRST_RATE)

    def _chances(self, character_class: str) -> int:
        if not self._by_class:
            for characters, count in self._seen.items():
                self._by_class[_class_of(characters)] += count * (len(characters) <= 1)
        return self._by_class[character_class]
