"""The unlisted words of the document that is being filled, as proposals for its damaged words.

A model of whole words cannot write a rare word. A lost name or an old spelling often stands whole on another page.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from maskgan_tf.documents.passage import GAP_SIGN
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text import prose

_MOST_WORDS = 30_000  # The commonest are kept, which bounds the work for each pattern.
_MOST_FOR_A_PATTERN = 4
_DAMAGED = re.compile(rf"[{GAP_SIGN}_\[\]<>]")  # Letters beside a gap or a blank may be only a part of a word.


class DocumentWords:
    """Its probabilities are those of a word among all unknown words, as in a cache language model.

    >>> found = DocumentWords(runtime, ["The plot was splendid, and the music spl•ndid."]).fitting(["s*d", "g*"])
    >>> {pattern: list(words) for pattern, words in found.items()}
    {'s*d': ['splendid'], 'g*': []}
    """

    def __init__(self, runtime: Runtime, texts: Iterable[str]) -> None:
        self._runtime = runtime
        whole = (run for text in texts for run in text.split() if not _DAMAGED.search(run))
        written = Counter(itertools.chain.from_iterable(map(prose.WORD.findall, whole)))
        usual_case: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for word, count in written.most_common():
            counts[usual_case.setdefault(word.lower(), word)] += count
        words = [word for word, _ in counts.most_common(_MOST_WORDS)]
        unknown = [runtime.vocabulary.unknown]
        self._words = [word for word, ids in zip(words, runtime.ids(words), strict=True) if ids == unknown]
        unlisted = np.array([counts[word] for word in self._words])
        # As in the Good-Turing estimate, the words that occur once show how many the document does not have.
        seen = (unlisted[unlisted > 1].sum() + 1) / (unlisted.sum() + 1)
        # The vocabulary's size is added so that a short document's words weigh little.
        self._log_shares = np.log(seen * unlisted / (unlisted.sum() + runtime.vocabulary.output_size)).tolist()

    def fitting(self, patterns: Sequence[str]) -> dict[str, dict[str, float]]:
        """For each pattern, the commonest words that fit it, with their log-probabilities."""
        rows = (np.flatnonzero(row)[:_MOST_FOR_A_PATTERN] for row in self._runtime.matches(self._words, patterns))
        return {
            pattern: {self._words[index]: self._log_shares[index] for index in row}
            for pattern, row in zip(patterns, rows, strict=True)
        }
