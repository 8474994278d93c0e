"""Learning from a corpus how its tokens are written: their capitals and the spaces around them."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from maskgan_tf.data import tokenizers


def usual_spellings(counts: Mapping[str, int], folded: Mapping[str, str]) -> dict[str, str]:
    """The folded tokens that are written one other way at least nine times in ten."""
    totals: collections.Counter[str] = collections.Counter()
    for word, count in counts.items():
        totals[folded[word]] += count
    return {
        folded[word]: word
        for word, count in counts.items()
        if word != folded[word] and count >= max(3, 0.9 * totals[folded[word]])
    }


def spacing(texts: Sequence[str], tokenizer: str, pattern: str) -> dict[str, Any]:
    """The `spaced`, `glued_left` and `glued_right` fields of a `Vocabulary`, from sample texts."""
    if tokenizer in ("char", "whitespace"):
        return {"spaced": tokenizer == "whitespace"}
    before, after = collections.defaultdict(list), collections.defaultdict(list)
    touches = []
    for tokens, starts, ends in zip(*(part.to_list() for part in tokenizers.split(texts, pattern)), strict=True):
        for left, right, end, start in zip(tokens, tokens[1:], ends, starts[1:], strict=False):
            touches.append(end == start)
            after[left.decode()].append(end == start)
            before[right.decode()].append(end == start)
    if tokenizer == "regex" and sum(touches) > 0.9 * len(touches):
        return {"spaced": False}

    def glued(sides: Mapping[str, list[bool]]) -> list[str]:
        marks = (token for token in sides if not any(c.isalnum() for c in token))
        return sorted(token for token in marks if sum(sides[token]) > 0.6 * len(sides[token]))

    # Marks that the sample lacks follow the commonest convention.
    left_glued = glued(before) + [mark for mark in ".,;:!?)%" if mark not in before]
    right_glued = glued(after) + [mark for mark in "($" if mark not in after]
    return {
        "glued_left": [mark for mark in left_glued if mark != '"'],
        "glued_right": [mark for mark in right_glued if mark != '"'],
    }
