"""Perplexity and accuracy at the blanks, teacher-forced, over a whole split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import BATCH_SPEC, Batch, consecutive_windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.errors import UserError
from maskgan_tf.networks.generator import Generator

_TOKENS_A_BATCH = 1280


@dataclass(frozen=True)
class Likelihood:
    """Sums for each window that has a blank."""

    loss: np.ndarray
    blanks: np.ndarray
    top1: np.ndarray
    top5: np.ndarray

    @property
    def perplexity(self) -> float:
        return float(np.exp(min(self.loss.sum() / self.blanks.sum(), 700.0)))

    def summary(self) -> dict[str, float]:
        blanks = int(self.blanks.sum())
        return {
            "infill_perplexity": self.perplexity,
            "blanks": blanks,
            "top1_accuracy": float(self.top1.sum() / blanks),
            "top5_accuracy": float(self.top5.sum() / blanks),
        }


class Scorer:
    """Scores held-out text in consecutive windows of `length` tokens.

    Args:
        carry: let the model read the true text before each window of a stream.
        blind: use the generator as a language model, without its encoder.
    """

    def __init__(self, generator: Generator, vocabulary: Vocabulary, length: int, carry: bool, blind: bool) -> None:
        self._generator, self._vocabulary, self._length = generator, vocabulary, length
        self._carry, self._blind = carry and vocabulary.layout == "stream", blind
        self._read = tf.function(
            self._sums, input_signature=[BATCH_SPEC, generator.decoder.state_spec()], autograph=False
        )

    def _sums(self, batch: Batch, state: Any) -> tuple[tf.Tensor, Any]:
        generator = self._generator
        features, wanted, next_state = generator.read_window(batch, state=state if self._carry else None)
        log_probs = tf.nn.log_softmax(generator.logits(features))
        true = tf.gather(log_probs, wanted.take(batch.targets), batch_dims=1)
        rank = tf.reduce_sum(tf.cast(log_probs > true[:, None], tf.float32), axis=1)
        sums = tf.stack([-true, tf.ones_like(true), tf.cast(rank < 1, tf.float32), tf.cast(rank < 5, tf.float32)], 1)
        return tf.reduce_sum(wanted.put(sums), axis=1), next_state or state

    def score(self, split: Split, strategy: str, is_present_rate: float, seed: int = 0) -> Likelihood:
        rng, rows, state = np.random.default_rng(seed), [], None
        for windows in consecutive_windows(
            split, self._vocabulary, self._length, max(_TOKENS_A_BATCH // self._length, 1)
        ):
            batch = windows.masked(strategy, is_present_rate, rng)
            state = state or self._generator.decoder.zero_state(len(batch.targets))
            sums, state = self._read(batch.blind() if self._blind else batch, state)
            rows.append(sums.numpy().astype(np.float64))
        table = np.concatenate(rows)
        if not table[:, 1].any():
            raise UserError(
                "No token was hidden, so there is nothing to score. Give more text or a lower --is_present_rate."
            )
        return Likelihood(*table[table[:, 1] > 0].T)
