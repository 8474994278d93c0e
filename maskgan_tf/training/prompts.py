"""`Prompts`: the batches of an adversarial stage whose texts are judged as a user would see them."""

import numpy as np

from maskgan_tf.data import batching
from maskgan_tf.data.batching import Batch, TrainingWindows, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.text.vocabulary import Vocabulary

_SEARCHED_FOR_LINES = 2_000_000  # Tokens of a stream.
_UNLABELLED_SHARE = 0.5  # Of whole texts, as most samples are asked for with no label.


class Prompts:
    """Batches for the generator to complete. Every row has a real text behind it, for the discriminator."""

    def __init__(self, split: Split, vocabulary: Vocabulary, length: int, seed: list[int]) -> None:
        self._split = split
        self._vocabulary = vocabulary
        self._length = length
        self._windows = TrainingWindows(split, vocabulary, seed, in_order=False)
        self._line_starts = np.zeros(1, int)
        if vocabulary.layout == "stream":
            ids = next(split.records())[:_SEARCHED_FOR_LINES]
            self._line_starts = np.append(0, np.flatnonzero(ids[:-length] == vocabulary.end) + 1)

    def whole(self, count: int, rng: np.random.Generator) -> Batch:
        """Rows with nothing given, which begin a record or a line as a user's sample does."""
        rows = rng.integers(len(self._split), size=count)
        offsets = rng.choice(self._line_starts, count)
        windows = batching.cut(self._split, rows, offsets, self._length, self._vocabulary)
        unlabelled = rng.random(count) < _UNLABELLED_SHARE
        windows.labels[unlabelled] = self._vocabulary.end
        windows.tokens[unlabelled, 0] = self._vocabulary.end
        return windows.without_private().masked("all", 0, rng)

    def with_blanks(self, index: int, count: int, strategy: str, present: float, rng: np.random.Generator) -> Batch:
        """The batch with this index. An unknown word is always a blank, as it could only be shown as `<unk>`."""
        vocabulary = self._vocabulary
        batch = self._windows.at(index, count, self._length).masked(strategy, present, rng)
        if vocabulary.unknown == vocabulary.end:
            return batch
        tokens = np.column_stack([batch.inputs[:, 0], batch.targets])
        lengths = (batch.given | batch.missing).sum(axis=1)
        spelling = vocabulary.is_spelling(batch.targets)
        is_unknown = batch.given & (batch.targets == vocabulary.unknown)
        return Windows(tokens, lengths, batch.labels, spelling).hiding(batch.missing | is_unknown)
