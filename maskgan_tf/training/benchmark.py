"""Timing the real training steps, input pipeline included, on random text."""

import gc
import resource
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.text.vocabulary import END, Vocabulary
from maskgan_tf.training import recipe
from maskgan_tf.training.runtime import hardware
from maskgan_tf.training.stages import by_name
from maskgan_tf.training.trainers import build_trainer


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
    """The median seconds of a step, and the seconds to the end of the first."""
    gc.collect()
    corpus = _random_corpus(config.data.vocabulary_limit)
    config = recipe.settle(config, corpus)
    began = time.perf_counter()
    trainer = build_trainer(by_name(stage), config, corpus)
    trainer.family.initialize(0)
    trainer.begin()
    trainer.step(0, 0.5)
    first = time.perf_counter() - began
    seconds = statistics.median(_seconds(lambda n: trainer.step(n + 1, 0.5), repeats))
    hardware.free(trainer.variables().values(), tf.distribute.get_strategy())  # Or the next stage's peak counts them.
    return {"seconds": seconds, "first_step": first}
