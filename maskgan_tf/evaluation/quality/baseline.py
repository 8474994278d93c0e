"""What a model has to beat: guessing a hidden word from how often it stood beside its two neighbours in training."""

import numpy as np

from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation.quality.restoration import GUESSES, Gap, Guesses, best_ids, guessable
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

MOST_TOKENS = 10_000_000  # Of a larger corpus, only so much is read.
_SMOOTHING = 10.0  # Each word is taken to have had this many more neighbours, as common as they are overall.
_GAPS_AT_ONCE = 100


def running_text(split: Split, vocabulary: Vocabulary) -> np.ndarray:
    """int32 [N]: an end marker and then the records end to end, without spelling pieces."""
    ids = np.concatenate([[vocabulary.end], *split.head(MOST_TOKENS).records()], dtype=np.int32)
    return ids[~vocabulary.spelling_pieces[ids]]


class _Neighbours:
    """How often each word stood on one side of each other word."""

    def __init__(self, words: np.ndarray, neighbours: np.ndarray, size: int) -> None:
        self._size = size
        self._pairs, self._counts = np.unique(words.astype(np.int64) * size + neighbours, return_counts=True)

    def of(self, word: int) -> np.ndarray:
        """[V]."""
        first, stop = np.searchsorted(self._pairs, [word * self._size, (word + 1) * self._size])
        return np.bincount(self._pairs[first:stop] % self._size, self._counts[first:stop], self._size)


def guess(text: np.ndarray, tokenizer: Tokenizer, gaps: list[Gap]) -> Guesses:
    """Ranks the words by P(word | left) P(word | right) / P(word), as counted in the `running_text`."""
    vocabulary = tokenizer.vocabulary
    size = vocabulary.outputs
    following = _Neighbours(text[:-1], text[1:], size)
    preceding = _Neighbours(text[1:], text[:-1], size)
    overall = (np.bincount(text, minlength=size) + 1e-3) / len(text)

    def nearest(ids: np.ndarray) -> int:
        return next((int(token) for token in ids if token < size), vocabulary.end)

    def scores(gap: Gap) -> np.ndarray:
        from_left = following.of(nearest(gap.before[::-1])) + _SMOOTHING * overall
        from_right = preceding.of(nearest(gap.after)) + _SMOOTHING * overall
        return from_left * from_right / overall

    allowed = guessable(tokenizer)
    guessed = np.zeros((len(gaps), GUESSES), int)
    for first in range(0, len(gaps), _GAPS_AT_ONCE):
        rows = slice(first, first + _GAPS_AT_ONCE)
        guessed[rows] = best_ids(np.stack([scores(gap) for gap in gaps[rows]]), allowed)
    return Guesses(np.array([gap.answer for gap in gaps], int), guessed)
