"""The lines of the original's `reviews.txt`: the word before a window, then the window, filled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from maskgan_tf.config import TrainingConfig
from maskgan_tf.data import batching
from maskgan_tf.data.batching import BATCH_SPEC, Batch, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.decoding import rollout
from maskgan_tf.models.family import load_family
from maskgan_tf.models.interface import State, spec_of
from maskgan_tf.models.lstm.generator import LstmGenerator
from maskgan_tf.models.noise import Noise
from maskgan_tf.settings import settled
from maskgan_tf.store.model import Model
from maskgan_tf.text.vocabulary import Vocabulary


class Options(NamedTuple):
    """`batches` is how many make an epoch; None for all. `starred` puts * before each fill."""

    epochs: int
    batches: int | None
    greedy: bool
    starred: bool


def lines(
    model: Model, vocabulary: Vocabulary, split: Split, config: TrainingConfig, options: Options
) -> Iterator[str]:
    generator = load_family(model.config.model, vocabulary, model.weights).generator
    size = settled(config.batch_size)
    length = settled(config.sequence_length)
    is_stream = vocabulary.layout == "stream"
    is_unconditional = config.is_present_rate == 0 or config.mask_strategy == "all"
    carries = is_stream and config.carry_state and not is_unconditional and isinstance(generator, LstmGenerator)
    signature = [BATCH_SPEC, spec_of(generator.first_carry(1)), tf.TensorSpec([2], tf.int64)]

    @tf.function(input_signature=signature, autograph=False)
    def fill(batch: Batch, state: State, seed: tf.Tensor) -> tuple[rollout.Rollout, State]:
        context = generator.trunk.encode(batch, state=state) if carries else generator.encode(batch)
        fake = rollout.sample(generator, context, batch, Noise(seed), None, rollout.GREEDY if options.greedy else None)
        return fake, generator.read_window(batch, carry=state)[1] if carries else state

    whole_batches = (split.num_tokens // size - 1) // length if is_stream else len(split) // size
    batches = options.batches or max(whole_batches, 1)
    rng = np.random.default_rng(config.seed)
    for number in tqdm(range(options.epochs * batches), "Sampling", leave=False, disable=None):
        step = number % batches
        if step == 0:
            state = generator.first_carry(size)
        windows = _windows(split, vocabulary, step, size, length)
        if is_unconditional:  # No word of the corpus may shape such a sample.
            windows.tokens[:, 0] = windows.labels if vocabulary.labels else vocabulary.end
            windows.lengths[:] = length
        batch = windows.masked("all" if is_unconditional else config.mask_strategy, config.is_present_rate, rng)
        fake, state = fill(batch.blind() if model.blind else batch, state, np.array([config.seed, number]))
        starred = fake.chosen.numpy()[:, 0] & options.starred  # [B, T]
        for first, tokens, stars in zip(batch.inputs[:, 0], fake.tokens.numpy()[:, 0], starred, strict=True):
            words = ["*" * int(star) + vocabulary.tokens[token] for token, star in zip(tokens, stars, strict=True)]
            yield " ".join([vocabulary.tokens[first], *words])


def _windows(split: Split, vocabulary: Vocabulary, step: int, size: int, length: int) -> Windows:
    """The original's order: a stream in `size` lanes, each read from left to right; records by their openings."""
    rows = np.arange(size)
    zeros = np.zeros_like(rows)
    if vocabulary.layout == "stream":
        lane = max(split.num_tokens // size, 1)
        return batching.cut(split, zeros, (rows * lane + step * length) % split.num_tokens, length, vocabulary)
    return batching.cut(split, (step * size + rows) % len(split), zeros, length, vocabulary)
