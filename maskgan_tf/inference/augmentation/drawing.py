"""From a text's proposal to its variants. NumPy only.

A drawn word replaces the old one, unless that may carry the label: then it is added after it.
Try other constants on the tuning rows of `benchmarks/augmentation.py`.
"""

import numpy as np

from maskgan_tf.inference.augmentation.proposals import LIKENESS_WEIGHT, Place, Proposal
from maskgan_tf.inference.options import Sampling

_SPREAD = 2.0  # Divides the candidates' scores, so that the variants of a text differ more.
_CLOSENESS_WEIGHT = 5.0  # How much a word is preferred for having close candidates.
_SURPRISING = -4.0  # As a log-probability. The context does not imply such a word, so it says something of its own.
_NAME_RATE = 0.6  # The chance that a variant gains each lacking word of its class's name.
_TRIES = 5  # For each variant that is asked for.


def variants(proposal: Proposal, count: int, share: float, sampling: Sampling, rng: np.random.Generator) -> list[str]:
    """Up to `count` texts that differ from the proposal's and from each other."""
    places = [place for place in proposal.places if place.candidates]
    if not places:
        return []
    chances = [_chances(place, sampling) for place in places]
    closeness = np.array([its @ place.likeness for place, its in zip(places, chances, strict=True)])
    edits = max(round(share * len(places)), 1)
    found: dict[str, None] = {}
    for _ in range(_TRIES * (count + 1)):
        written = {}
        # The highest of these sums are a sample without replacement (the Gumbel trick).
        for index in np.argsort(_CLOSENESS_WEIGHT * closeness + rng.gumbel(size=len(places)))[-edits:]:
            written[places[index].start] = _edited(proposal, places[index], _pick(chances[index], rng))
        found[_spliced(proposal, written, _name_words(proposal, written, rng))] = None
        if len(found) == count:
            break
    return list(found)


def _chances(place: Place, sampling: Sampling) -> np.ndarray:
    """[K]: of drawing each candidate."""
    scores = (place.fits + LIKENESS_WEIGHT * place.likeness).astype(float) / (_SPREAD * (sampling.temperature or 1))
    chances = np.exp(scores - scores.max())
    chances[sampling.top_k or len(chances) :] = 0
    chances[np.cumsum(chances) - chances >= sampling.top_p * chances.sum()] = 0
    return chances / chances.sum()


def _pick(chances: np.ndarray, rng: np.random.Generator) -> int:
    totals = np.cumsum(chances)
    return int(np.searchsorted(totals, rng.random() * totals[-1], "right"))


def _edited(proposal: Proposal, place: Place, candidate: int) -> str:
    """What stands in the place once the candidate is put in."""
    old = proposal.text[place.start : place.end]
    new = place.candidates[candidate]
    if proposal.text.isupper():
        new = new.upper()
    may_carry_label = place.in_name if proposal.has_name else place.own_fit < _SURPRISING
    if proposal.can_insert and may_carry_label:
        return f"{old} {new}"
    return new[0].upper() + new[1:] if old[0].isupper() else new


def _name_words(proposal: Proposal, written: dict[int, str], rng: np.random.Generator) -> dict[int, str]:
    """Words of the class's name, each by the start of the place where it fits best."""
    places = [place for place in proposal.places if proposal.text[place.start].islower()]
    places = [place for place in places if proposal.text[place.start - 1 : place.start] == " "]
    used = " ".join(written.values()).casefold().split()
    added = {}
    for index, word in enumerate(proposal.name_words.values()):
        if places and word.casefold() not in used and rng.random() < _NAME_RATE:
            fits = [place.name_fits[index] for place in places]
            added[places.pop(int(np.argmax(fits))).start] = word + " "
    return added


def _spliced(proposal: Proposal, written: dict[int, str], added: dict[int, str]) -> str:
    text = proposal.text
    pieces = []
    done = 0
    for place in proposal.places:
        old = text[place.start : place.end]
        pieces += [text[done : place.start], added.get(place.start, ""), written.get(place.start, old)]
        done = place.end
    return "".join(pieces) + text[done:]
