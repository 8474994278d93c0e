"""From a text's candidates to its variants. NumPy only.

Each candidate was weighed with its neighbours as they stand, so two words side by side change only if they must. A word
that may carry the label changes last. Try other constants on the tuning rows of `benchmarks/augmentation.py`.
"""

import numpy as np

from maskgan_tf.inference import work
from maskgan_tf.inference.augmentation.candidates import LIKENESS_WEIGHT, Original, Place
from maskgan_tf.inference.augmentation.lexicon import is_same_word
from maskgan_tf.inference.options import Sampling

_SHARPNESS = 2.0  # Multiplies the scores of candidates. With less, variants break the grammar.
# How readily a word is changed, in the unit of a log-probability.
_SPREAD = 1.5  # Divides its candidates' score, so that the variants of a text change different words.
_NAME_PENALTY = 20.0
_SURPRISING = -1.5  # The context does not imply a word that is less likely than this, so it says something of its own,
_SURPRISE_PENALTY = 3.0  # and each unit below that costs so much.
_TRIES = 10  # For each variant that is asked for.


def variants(original: Original, count: int, share: float, sampling: Sampling, rng: np.random.Generator) -> list[str]:
    """Up to `count` texts that differ from the original and from each other."""
    places = [place for place in original.places if place.candidates]
    if not places:
        return []
    chances = [_chances(place, sampling) for place in places]
    ease = np.array([_ease(place) for place in places])
    edits = max(round(share * len(places)), 1)
    found: dict[str, None] = {}
    tries = _TRIES * (count + 1)
    for attempt in work.giving_way(range(tries)):
        boldness = 1 + 2 * attempt / tries  # A short text soon runs out of its likeliest variants.
        # In this order the places are a sample without replacement (the Gumbel trick).
        order = np.argsort(-(ease / boldness + rng.gumbel(size=len(places)))).tolist()
        written: dict[int, str] = {}  # By the index of the place.
        for index in _apart(order, places, original.text):
            word = _cased(original, places[index], _pick(chances[index] ** (1 / boldness), rng))
            if not any(is_same_word(word, written[other]) for other in (index - 1, index + 1) if other in written):
                written[index] = word
            if len(written) == edits:
                break
        found[_spliced(original, {places[index].start: word for index, word in written.items()})] = None
        if len(found) == count:
            break
    return list(found)


def _scores(place: Place) -> np.ndarray:
    return _SHARPNESS * (place.fits + LIKENESS_WEIGHT * place.likeness).astype(float)


def _ease(place: Place) -> float:
    """How well the word can be replaced, on the scale of a log-probability."""
    penalty = _NAME_PENALTY * place.in_name + _SURPRISE_PENALTY * max(_SURPRISING - place.own_fit, 0)
    return float(np.logaddexp.reduce(_scores(place))) / _SPREAD - penalty


def _chances(place: Place, sampling: Sampling) -> np.ndarray:
    """[K]: of drawing each candidate."""
    scores = _scores(place) / (sampling.temperature or 1)
    chances = np.exp(scores - scores.max())
    chances[sampling.top_k or len(chances) :] = 0
    chances[np.cumsum(chances) - chances >= sampling.top_p * chances.sum()] = 0
    return chances / chances.sum()


def _apart(order: list[int], places: list[Place], text: str) -> list[int]:
    """The order of the places, with those that touch an earlier one moved to the end."""
    first: dict[int, None] = {}
    for index in order:
        pairs = [sorted([index, other]) for other in (index - 1, index + 1) if other in first]
        if all(text[places[left].end : places[right].start].strip() for left, right in pairs):
            first[index] = None
    return [*first, *(index for index in order if index not in first)]


def _pick(chances: np.ndarray, rng: np.random.Generator) -> int:
    totals = np.cumsum(chances)
    return int(np.searchsorted(totals, rng.random() * totals[-1], "right"))


def _cased(original: Original, place: Place, candidate: int) -> str:
    """The candidate, with the capitals of the word that it replaces."""
    new = place.candidates[candidate]
    if original.is_in_capitals:
        return new.upper()
    return new[0].upper() + new[1:] if original.text[place.start].isupper() else new


def _spliced(original: Original, written: dict[int, str]) -> str:
    text = original.text
    pieces = []
    done = 0
    for place in original.places:
        pieces += [text[done : place.start], written.get(place.start, text[place.start : place.end])]
        done = place.end
    return "".join(pieces) + text[done:]
