"""The lines of the original's `reviews.txt`: the word before a window, then the window, filled."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from maskgan_tf.config import TrainingConfig, settled
from maskgan_tf.data import batching
from maskgan_tf.data.batching import BATCH_SPEC, Batch
from maskgan_tf.data.corpus import Split
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.inference.filler import load_model
from maskgan_tf.networks import sampling
from maskgan_tf.networks.ops import Noise
from maskgan_tf.run import Snapshot

_GREEDY = 1e-6  # As a temperature.


class Options(NamedTuple):
    epochs: int
    batches: int | None
    greedy: bool
    starred: bool


def lines(
    snapshot: Snapshot, vocabulary: Vocabulary, split: Split, config: TrainingConfig, options: Options
) -> Iterator[str]:
    generator, size, length = (
        load_model(snapshot, vocabulary).generator,
        settled(config.batch_size),
        settled(config.sequence_length),
    )
    is_stream = vocabulary.layout == "stream"
    unconditional = config.is_present_rate == 0 or config.mask_strategy == "all"
    carries = is_stream and config.carry_state and not unconditional

    @tf.function(
        input_signature=[BATCH_SPEC, generator.decoder.state_spec(), tf.TensorSpec([2], tf.int64)], autograph=False
    )
    def fill(batch: Batch, state: Any, seed: tf.Tensor) -> tuple[sampling.Rollout, Any]:
        context = generator.encode(batch, state=state)
        rollout = sampling.sample(generator, context, batch, Noise(seed), None, _GREEDY if options.greedy else 1.0)
        return rollout, generator.read_window(batch, state=state)[2] if carries else state

    lane = max(split.num_tokens // size, 1)
    batches = options.batches or max((lane - 1) // length if is_stream else len(split) // size, 1)
    rng, rows = np.random.default_rng(config.seed), np.arange(size)
    for number in tqdm(range(options.epochs * batches), "Sampling", leave=False, disable=None):
        step = number % batches
        if step == 0:
            state = generator.decoder.zero_state(size)
        if is_stream:
            windows = batching.cut(
                split, 0 * rows, (rows * lane + step * length) % split.num_tokens, length, vocabulary.end
            )
        else:
            windows = batching.cut(split, (step * size + rows) % len(split), 0 * rows, length, vocabulary.end)
        if unconditional:  # No word of the corpus may shape such a sample.
            windows.tokens[:, 0], windows.lengths[:] = (windows.labels if vocabulary.labels else vocabulary.end, length)
        batch = windows.masked("all" if unconditional else config.mask_strategy, config.is_present_rate, rng)
        rollout, state = fill(
            batch.blind() if snapshot.facts["blind"] else batch, state, np.array([config.seed, number])
        )
        for first, tokens, chosen in zip(
            batch.inputs[:, 0], rollout.tokens.numpy(), rollout.chosen.numpy() & options.starred, strict=True
        ):
            yield " ".join(
                [
                    vocabulary.tokens[first],
                    *("*" * int(new) + vocabulary.tokens[token] for token, new in zip(tokens, chosen, strict=True)),
                ]
            )
