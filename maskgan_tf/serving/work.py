"""What a request costs, worked out from its size alone, so that too much is refused before any of it is done.

The unit is one token that the model reads once.
"""

from maskgan_tf.inference import options
from maskgan_tf.inference.options import Decoding
from maskgan_tf.store.model import Model

_BYTES_PER_WORD = 4
_LEAST_GUESS = 10  # Weighing every word of the vocabulary costs about as much as reading this many.
# The default limit falls as the model grows, so that a request takes seconds, not minutes.
_WORK_TIMES_WEIGHTS = 3e12
_LEAST_LIMIT = 50_000
_MOST_LIMIT = 1_000_000


def count_weights(model: Model) -> int:
    """Those that filling uses."""
    return sum(array.size for array in model.generator_weights().values())


def default_limit(model: Model) -> int:
    limit = round(int(_WORK_TIMES_WEIGHTS / count_weights(model)), -4)
    return min(max(limit, _LEAST_LIMIT), _MOST_LIMIT)


class Work:
    """Estimates for a model that reads `window` tokens at a time, which are words or else as small as letters."""

    def __init__(self, window: int, has_words: bool) -> None:
        self._window = window
        self._has_words = has_words

    def fill(self, text: str, decoding: Decoding) -> int:
        tokens = self._tokens(text)
        return tokens * decoding.width + self._guesses(options.work(text, decoding), tokens)

    def score(self, text: str, fill: str) -> int:
        tokens = self._tokens(text + fill)
        return tokens + self._guesses(self._tokens(fill), tokens)

    def sample(self, prompt: str, length: int) -> int:
        tokens = self._tokens(prompt) + length
        return tokens + self._guesses(length, tokens)

    def each_word(self, text: str) -> int:
        """Of hiding every token in turn."""
        tokens = self._tokens(text)
        return self._guesses(tokens, tokens)

    def variants(self, text: str, count: int) -> int:
        return 2 * self.each_word(text) + count * self._tokens(text) * Decoding.beam_size

    def _tokens(self, text: str) -> int:
        return 1 + (len(text.encode()) // _BYTES_PER_WORD if self._has_words else len(text))

    def _guesses(self, count: int, tokens: int) -> int:
        """A model may read its whole window again for each token that it guesses."""
        return count * max(min(tokens, self._window), _LEAST_GUESS)
