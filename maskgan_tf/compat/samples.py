"""The original's `reviews.txt`. Each line has the word before a window, and then the window, filled."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf import files, progress
from maskgan_tf.compat import old_runs
from maskgan_tf.compat.flags import Translation
from maskgan_tf.config import Config, TrainingConfig
from maskgan_tf.data import batching
from maskgan_tf.data.batching import BATCH_SPEC, Batch, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.decoding import rollout
from maskgan_tf.models.interface import State, spec_of
from maskgan_tf.models.lstm.generator import LstmGenerator
from maskgan_tf.models.noise import Noise
from maskgan_tf.models.wrappers import CausalOnly
from maskgan_tf.settings import settled
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model
from maskgan_tf.text.vocabulary import Vocabulary


class SamplerOptions(NamedTuple):
    """`batches` is how many make an epoch; None for all. `starred` puts * before each fill."""

    epochs: int
    batches: int | None
    greedy: bool
    starred: bool


def _lines(
    model: Model, vocabulary: Vocabulary, split: Split, config: TrainingConfig, options: SamplerOptions
) -> Iterator[str]:
    generator = model.load_generator()
    network = generator.generator if isinstance(generator, CausalOnly) else generator
    size = settled(config.batch_size)
    length = settled(config.sequence_length)
    is_stream = vocabulary.layout == "stream"
    is_unconditional = config.is_present_rate == 0 or config.mask_strategy == "all"
    carries = is_stream and config.carry_state and not is_unconditional and isinstance(network, LstmGenerator)
    signature = [BATCH_SPEC, spec_of(generator.first_carry(1)), tf.TensorSpec([2], tf.int64)]

    @tf.function(input_signature=signature, autograph=False)
    def fill(batch: Batch, state: State, seed: tf.Tensor) -> tuple[rollout.Rollout, State]:
        context = generator.encode(batch)
        if carries:
            context = network.trunk.encode(batch.without_context() if generator.causal_only else batch, state=state)
        fake = rollout.sample(generator, context, batch, Noise(seed), None, rollout.GREEDY if options.greedy else None)
        return fake, generator.read_window(batch, carry=state)[1] if carries else state

    whole_batches = (split.num_tokens // size - 1) // length if is_stream else len(split) // size
    batches = options.batches or max(whole_batches, 1)
    rng = np.random.default_rng(config.seed)
    for number in progress.bar(range(options.epochs * batches), desc="Sampling"):
        step = number % batches
        if step == 0:
            state = generator.first_carry(size)
        windows = _windows(split, vocabulary, step, size, length)
        if is_unconditional:  # No word of the corpus may shape such a sample.
            windows.tokens[:, 0] = windows.labels if vocabulary.labels else vocabulary.end
            windows.lengths[:] = length
        batch = windows.masked("all" if is_unconditional else config.mask_strategy, config.is_present_rate, rng)
        fake, state = fill(batch, state, np.array([config.seed, number]))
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


_DEFAULTS = {"mask_strategy": "random", "is_present_rate": 0.5, "batch_size": 20}


def write(path: Path, translation: Translation, split: str, options: SamplerOptions) -> int:
    """Samples as the original's flags ask, and returns the number of lines.

    The lines hold text of the corpus, so the file is its owner's alone. It replaces only earlier samples, which are
    known by a digest that lies beside them.
    """
    run = old_runs.model_to_sample(translation)
    config = _settings(run.config(), translation)
    files.check_outputs([files.Output(path, "--output_path", files.is_unedited)])
    corpus = load_corpus(config.data, run.vocabulary())
    model = open_model(run.path)
    count = 0
    with files.replacing(path, private=True) as file:
        for line in _lines(model, corpus.vocabulary, corpus.splits[split], config.training, options):
            file.write(f"{line}\n".encode())
            count += 1
    files.record_digest(path)
    return count


def _settings(stored: Config, translation: Translation) -> Config:
    config = stored.replace(**_DEFAULTS | translation.values)
    folder = translation.values.get("data_path")
    if folder and config.data.data_set == "text" and Path(folder).expanduser().is_dir():
        return config.replace(data_set="ptb")
    return config
