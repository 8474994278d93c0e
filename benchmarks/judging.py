"""How well texts read, to a language model that is unrelated to any that wrote them, and how varied they are."""

from collections.abc import Sequence

from benchmarks.harness import Work, share_of
from benchmarks.models import JUDGE
from maskgan_tf.text import prose


def bits(work: Work, lines: Sequence[str]) -> float:
    """For each byte. Lower reads better, but a short line costs more."""
    total = sum(work.peer("causal.judge", JUDGE, [["\n", line] for line in lines]))
    return total / sum(len(line.encode()) for line in lines)


def ngrams(lines: Sequence[str], size: int) -> list[tuple[str, ...]]:
    rows = map(prose.words, lines)
    return [tuple(row[first : first + size]) for row in rows for first in range(len(row) - size + 1)]


def variety(lines: Sequence[str], most: int | None = None) -> float:
    """The share of distinct word triples among the first `most`."""
    triples = ngrams(lines, 3)[:most]
    return len(set(triples)) / len(triples)


def copied(lines: Sequence[str], training: Sequence[str]) -> float:
    known = {tuple(prose.words(line)) for line in training}
    return share_of(tuple(prose.words(line)) in known for line in lines)
