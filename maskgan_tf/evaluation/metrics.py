"""Measures of generated text. Each maps (outputs, reference) to named numbers.

Both arguments are lists of token sequences. Shares are in percent.
"""

import collections
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

Text = Sequence[Hashable]
ORDERS = (2, 3, 4)
COPY_ORDER = 8


def ngrams(text: Text, n: int) -> Iterator[tuple]:
    return zip(*(text[k:] for k in range(n)), strict=False)


def _pooled(texts: Iterable[Text], n: int) -> list[tuple]:
    return [gram for text in texts for gram in ngrams(text, n)]


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def unique_ngrams(outputs: Sequence[Text], reference: Iterable[Text] = ()) -> dict[str, float]:
    """Distinct n-grams among all n-grams. Falls as the sample grows, so compare at equal sizes."""
    pools = {n: _pooled(outputs, n) for n in ORDERS}
    return {f"unique_{n}grams": _percent(len(set(pool)), len(pool)) for n, pool in pools.items()}


def ngram_match(outputs: Sequence[Text], reference: Iterable[Text]) -> dict[str, float]:
    """Distinct n-grams of the outputs that the reference has too, among all n-grams of the outputs."""
    reference = list(reference)
    pools = {n: _pooled(outputs, n) for n in ORDERS}
    return {
        f"matched_{n}grams": _percent(len(set(pool) & set(_pooled(reference, n))), len(pool))
        for n, pool in pools.items()
    }


def copied(outputs: Sequence[Text], reference: Iterable[Text]) -> dict[str, float]:
    """The outputs' 8-grams that occur in the reference, which is read once and not kept."""
    pool = collections.Counter(_pooled(outputs, COPY_ORDER))
    found = {gram for text in reference for gram in ngrams(text, COPY_ORDER) if gram in pool}
    return {"copied_8grams": _percent(sum(pool[gram] for gram in found), pool.total())}


def self_bleu_scores(outputs: Sequence[Text]) -> list[float]:
    """Each output's BLEU-4 against all the others, with 0.1 in place of a zero count, as Texygen has it.

    Keeping each n-gram's two highest counts makes this linear, where a BLEU library is quadratic.
    """
    counts = [[collections.Counter(ngrams(text, n)) for n in range(1, 5)] for text in outputs]
    highest: dict[tuple, list[int]] = collections.defaultdict(lambda: [0, 0])
    for orders in counts:
        for order in orders:
            for gram, count in order.items():
                highest[gram] = sorted([*highest[gram], count])[1:]
    lengths = collections.Counter(len(text) for text in outputs)
    scores = []
    for text, orders in zip(outputs, counts, strict=True):
        matches = [sum(min(count, highest[gram][0]) for gram, count in order.items()) for order in orders]
        if not matches[0]:
            scores.append(0.0)
            continue
        others = lengths - collections.Counter([len(text)])
        nearest = min((abs(length - len(text)), length) for length in others)[1]
        precision = (
            sum(math.log((m or 0.1) / max(order.total(), 1)) for m, order in zip(matches, orders, strict=True)) / 4
        )
        scores.append(100 * math.exp(precision + min(0.0, 1 - nearest / len(text))))
    return scores


def self_bleu(outputs: Sequence[Text], reference: Iterable[Text] = ()) -> dict[str, float]:
    return {"self_bleu": sum(self_bleu_scores(outputs)) / len(outputs)}


METRICS: dict[str, Callable[[Sequence[Text], Iterable[Text]], dict[str, float]]] = {
    "unique_ngrams": unique_ngrams,
    "ngram_match": ngram_match,
    "copied": copied,
    "self_bleu": self_bleu,
}
