"""Hiding words of held-out lines, and counting those that a system restores."""

import random
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.harness import share_of

BLANK = "<m>"

_TOKEN = re.compile(r"\w+(?:['’]\w+)*|[^\s\w]")
_MOST_TOKENS = 40  # In a line.


class Case(NamedTuple):
    text: str  # With a BLANK for each answer.
    answers: list[str]

    def with_blanks(self) -> str:
        """As `infill` takes it. A text's own underscores are no blank."""
        return re.sub("_+", "_", self.text).replace(BLANK, "___")


def cases(lines: Sequence[str], width: int, count: int) -> list[Case]:
    """Each hides `width` adjacent words of letters. They go round the lines, with a new place each time."""
    rng = random.Random(width)
    by_line = []
    for line in lines:
        tokens = list(_TOKEN.finditer(line))
        runs = [tokens[first : first + width] for first in range(len(tokens) - width + 1)]
        runs = [run for run in runs if all(token[0].isalpha() for token in run)]
        rng.shuffle(runs)
        if width + 2 < len(tokens) <= _MOST_TOKENS:
            by_line.append([_hiding(line, run) for run in runs])
    return [its[turn] for turn in range(_MOST_TOKENS) for its in by_line if turn < len(its)][:count]


def _hiding(line: str, words: list[re.Match[str]]) -> Case:
    for word in reversed(words):
        line = line[: word.start()] + BLANK + line[word.end() :]
    return Case(line, [word[0] for word in words])


def fills(infiller: Any, hidden: Sequence[Case]) -> list[list[str]]:
    return [result.fills[0].blanks for result in infiller.results([case.with_blanks() for case in hidden])]


def accuracy(hidden: Sequence[Case], guesses: Sequence[Sequence[str]]) -> float:
    """The share of the hidden words that are restored, in any letter case."""
    by_case = zip(hidden, guesses, strict=True)
    pairs = [pair for case, words in by_case for pair in zip(case.answers, words, strict=True)]
    return share_of(answer.lower() == word.strip().lower() for answer, word in pairs)
