"""Compares corrections with a person's transcription. Loads no TensorFlow.

A word error is a word that must be added, dropped or replaced, if letter case and marks are ignored.
"""

from collections.abc import Iterable, Iterator

from rapidfuzz.distance import Levenshtein

from maskgan_tf.text import prose


def word_errors(text: str, truth: str) -> int:
    """
    >>> word_errors("Tbe pro perty.", "The property")
    3
    """
    return Levenshtein.distance(prose.words(text), prose.words(truth), score_hint=64)


def are_right(text: str, truth: str, changes: Iterable[tuple[int, int, str]]) -> Iterator[bool]:
    """Whether each change, from a start to an end, gives just the words that the transcription has there.

    >>> list(are_right("Tbe pro perty", "The property", [(0, 3, "Tie"), (4, 13, "property")]))
    [False, True]
    """
    was = prose.words(text)
    wanted = prose.words(truth)
    errors = Levenshtein.distance(was, wanted)
    for start, end, now in changes:
        changed = prose.words(text[:start] + now + text[end:])
        yield errors - Levenshtein.distance(changed, wanted) == Levenshtein.distance(was, changed) > 0
