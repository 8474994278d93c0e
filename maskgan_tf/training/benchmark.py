"""Timing the real training steps, input pipeline included, on random text."""

import gc
import resource
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from maskgan_tf.config import Config, settled
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.vocabulary import END, Vocabulary
from maskgan_tf.networks.maskgan import MaskGAN
from maskgan_tf.training import hardware, recipe
from maskgan_tf.training.trainers import trainer_for


def _random_corpus(size: int) -> Corpus:
    ids = np.random.default_rng(0).integers(0, size, 200_000)
    split = Split.of([ids], np.zeros(1, int))
    tokens = [END, *(f"w{n}" for n in range(1, size))]
    return Corpus(Vocabulary(tokens=tokens, tokenizer="whitespace", layout="stream"), {"train": split, "valid": split})


def _seconds(action: Callable[[int], object], repeats: int) -> list[float]:
    times = []
    for n in range(repeats):
        began = time.perf_counter()
        action(n)
        times.append(time.perf_counter() - began)
    return times


def matmul_gflops(dtype: str) -> float:
    """The machine's rate on one large product. A power of two would halve it on some caches."""
    square = tf.cast(tf.random.normal([2000, 2000]), dtype)
    return 2 * 2000**3 / 1e9 / statistics.median(_seconds(lambda _: tf.matmul(square, square)[0, 0].numpy(), 10)[1:])


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(config: Config, stage: str, repeats: int) -> dict[str, float]:
    """The median seconds of a step, the seconds to the end of the first, and the GFLOP in a step."""
    hardware.keep_freed_memory()
    gc.collect()
    corpus = _random_corpus(config.data.vocab_size)
    config, began = recipe.settle(config, corpus), time.perf_counter()
    trainer = trainer_for(stage, config, corpus)
    trainer.model.initialize(0)
    trainer.begin()
    trainer.step(0, 0.5)
    first = time.perf_counter() - began
    seconds = statistics.median(_seconds(lambda n: trainer.step(n + 1, 0.5), repeats))
    batches = [trainer.draw(n, n)[0] for n in range(20)]
    missing, given = (np.concatenate([getattr(batch, name) for batch in batches]) for name in ("missing", "given"))
    gflop = trainer.batch_size * 2 * _products_a_row(trainer.model, config, stage, missing, given) / 1e9
    return {"seconds": seconds, "first_step": first, "gflop": gflop}


def _products_a_row(model: MaskGAN, config: Config, stage: str, missing: np.ndarray, given: np.ndarray) -> float:
    """Multiply-adds with weights for an average row, dead positions left out. A gradient costs two passes."""

    def size(prefix: str) -> int:
        return sum(
            int(np.prod(v.shape)) for name, v in model.named().items() if name.startswith(prefix) and len(v.shape) == 2
        )

    def through_last(mask: np.ndarray) -> float:
        return float((mask * np.arange(1, length + 1)).max(axis=1).mean())

    length, blanks = missing.shape[1], float(missing.sum(axis=1).mean())
    read = through_last(given) if config.model.architecture == "aligned" else length
    decoded, prefix = through_last(missing), float(missing.argmax(axis=1).mean())
    encoder, decoder, readout, words = (
        size(f"generator.{part}") for part in ("encoder", "decoder", "readout", "embedding")
    )
    if stage == "mle":
        training = config.training
        if training.sampled_softmax:
            words = min(
                words,
                settled(config.model.rnn_size)
                * int(2 * training.sampled_softmax + blanks * settled(training.batch_size)),
            )
        return 3 * (
            encoder * read + decoder * (length if training.carry_state else decoded) + (readout + words) * blanks
        )
    writing = decoder * decoded + (readout + words) * blanks

    def judging(fills: int) -> float:
        heads = size("discriminator.readout") + size("discriminator.word_head")
        return (
            size("discriminator.encoder") * read
            + size("discriminator.decoder") * (prefix + fills * (decoded - prefix))
            + heads * fills * blanks
        )

    return (
        config.gan.dis_train_iterations * (encoder * read + writing + 3 * judging(2))
        + 3 * encoder * read
        + 4 * writing
        + judging(1)
    )
