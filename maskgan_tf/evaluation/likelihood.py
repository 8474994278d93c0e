"""Perplexity and accuracy at the blanks, teacher-forced, over a whole split."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import BATCH_SPEC, Batch, consecutive_windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.errors import UserError
from maskgan_tf.models.interface import Generator, State, spec_of
from maskgan_tf.models.positions import Positions
from maskgan_tf.text.vocabulary import Vocabulary

_TOKENS_A_BATCH = 1280


def perplexity_of(mean_loss: float) -> float:
    return float(np.exp(min(mean_loss, 700.0)))  # Any more would overflow.


@dataclass(frozen=True)
class Likelihood:
    """Sums for each window that has a blank."""

    loss: np.ndarray
    blanks: np.ndarray
    top1: np.ndarray
    top5: np.ndarray

    @property
    def perplexity(self) -> float:
        return perplexity_of(self.loss.sum() / self.blanks.sum())

    def summary(self) -> dict[str, float]:
        blanks = int(self.blanks.sum())
        return {
            "infill_perplexity": self.perplexity,
            "blanks": blanks,
            "top1_accuracy": float(self.top1.sum() / blanks),
            "top5_accuracy": float(self.top5.sum() / blanks),
        }


class LikelihoodScorer:
    """Scores held-out text in consecutive windows of `length` tokens.

    With `carry`, the model reads the true text before each window of a stream.
    """

    def __init__(self, generator: Generator, vocabulary: Vocabulary, length: int, carry: bool) -> None:
        self._generator = generator
        self._vocabulary = vocabulary
        self._length = length
        self._carries = carry and vocabulary.layout == "stream"
        signature = [BATCH_SPEC, spec_of(self._first_carry(1))]
        self._read = tf.function(self._sums, input_signature=signature, autograph=False)

    def _first_carry(self, rows: int) -> State:
        return self._generator.first_carry(rows) if self._carries else ()

    def _sums(self, batch: Batch, carry: State) -> tuple[tf.Tensor, State]:
        """[B, 4]: the fields of `Likelihood` for each window."""
        blanks = Positions(batch.missing, self._generator.compute)
        logits, carry = self._generator.read_window(batch, carry=carry)
        log_probs = tf.nn.log_softmax(logits)
        true = tf.gather(log_probs, blanks.take(batch.targets), batch_dims=1)
        rank = tf.reduce_sum(tf.cast(log_probs > true[:, None], tf.float32), axis=1)
        is_first = tf.cast(rank < 1, tf.float32)
        is_in_five = tf.cast(rank < 5, tf.float32)
        sums = tf.stack([-true, tf.ones_like(true), is_first, is_in_five], axis=1)
        return tf.reduce_sum(blanks.put(sums), axis=1), carry

    def score(self, split: Split, strategy: str, is_present_rate: float, seed: int = 0) -> Likelihood:
        rng = np.random.default_rng(seed)
        batch_size = max(_TOKENS_A_BATCH // self._length, 1)
        rows = []
        carry: State = ()
        for windows in consecutive_windows(split, self._vocabulary, self._length, batch_size):
            batch = windows.masked(strategy, is_present_rate, rng)
            carry = carry or self._first_carry(len(batch.targets))
            sums, carry = self._read(batch, carry)
            rows.append(sums.numpy().astype(np.float64))
        table = np.concatenate(rows)
        if not table[:, 1].any():
            raise UserError(
                "No token was hidden, so there is nothing to score. Give more text or a lower --is_present_rate."
            )
        return Likelihood(*table[table[:, 1] > 0].T)
