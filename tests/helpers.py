"""Toy text and tiny models."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from maskgan_tf import Config
from maskgan_tf.store.run import Run, Snapshot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").exists(), reason="needs ../shared")


def reviews(count, seed=0):
    pick = random.Random(seed).choice
    moods = (("good", "great"), ("bad", "dull"))
    subjects = ("acting", "plot", "music", "ending")
    texts = []
    for _ in range(count):
        mood = pick(moods)
        second = pick(["", f" and the {pick(subjects)} was {pick(mood)}"])
        texts.append(f"The {pick(subjects)} was {pick(['', 'very '])}{pick(mood)}{second}.")
    return texts


def mood_of(review):
    return "pos" if "good" in review or "great" in review else "neg"


def tiny(data, folder, **changes):
    values = {"rnn_size": 8, "batch_size": 8, "sequence_length": 8, "stages": "mle", "mle_steps": 6, "log_every": 1}
    return Config().replace(**values | {"data_path": data, "base_directory": folder} | changes)


def as_flags(config):
    defaults = Config().values()
    return [
        f"--{k}={','.join(v) if isinstance(v, tuple) else v}"
        for k, v in config.values().items()
        if v != defaults.get(k)
    ]


def importing_the_checkout():
    """The environment in which another process does so."""
    return {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}


def start(*arguments, env=None, **options):
    """Starts a command in a process of its own."""
    command = [sys.executable, "-m", "maskgan_tf", *map(str, arguments)]
    environment = os.environ | importing_the_checkout() | (env or {})
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, encoding="utf-8", **streams | options)


def letters(size=6, **fields):
    from maskgan_tf.text.vocabulary import Vocabulary

    tokens = ["<eos>", "<unk>", *"abcdefghijklmnopqrstuvwxyz"][:size]
    return Vocabulary(**{"tokens": tokens, "tokenizer": "whitespace", "layout": "stream"} | fields)


def random_model(vocabulary=None, adversarial=True, compute=None, **changes):
    """A model whose weights are all random and large enough to matter, and its config. By default an LSTM."""
    from maskgan_tf.data.corpus import Corpus, Split
    from maskgan_tf.models.families import family_of
    from maskgan_tf.models.family import FOR_TRAINING

    config = Config().replace(**{"sequence_length": 8, "dis_keep_prob": 1.0} | changes)
    if "rnn_size" in config.values():
        config = config.replace(rnn_size=changes.get("rnn_size", 8))
        config = config.replace(dis_word_head=config.gan.reward == "full_vocabulary" or None)
    model = family_of(config.model)(config.model, vocabulary or letters(), compute or FOR_TRAINING, adversarial)
    rng = np.random.default_rng(0)
    records = Split.of([np.append(rng.integers(1, min(len(model.vocabulary), 6), 5), 0) for _ in range(40)], [0] * 40)
    model.initialize(0, Corpus(model.vocabulary, {"train": records}))
    rng = np.random.default_rng(0)
    for name, variable in sorted(model.named_weights().items()):
        if variable.trainable or ".neighbours." not in name:
            variable.assign(rng.normal(0, 0.4, variable.shape).astype(np.float32) + name.endswith(("gain", "gamma")))
    return model, config


def random_run(folder, vocabulary, **changes):
    from maskgan_tf.data.corpus import Corpus

    model, config = random_model(vocabulary, **changes)
    run = Run(folder)
    run.create(config, Corpus(vocabulary, {}), False)
    run.save_model(Snapshot(model.arrays(), config, {"stage": "gan", "step": 0, "digest": ""}))
    return run


def eager_infiller(name):
    """For a test that makes a few calls, which take less time than tracing their graphs would."""
    from maskgan_tf import Infiller
    from maskgan_tf.store.loading import open_model

    return Infiller(open_model(name), eager_calls=15)


def batch_of(tokens, missing, lengths=None):
    """`tokens` starts with the token before the window."""
    import tensorflow as tf

    from maskgan_tf.data.batching import Batch, Windows

    tokens, missing = np.array(tokens, np.int32), np.array(missing, bool)
    lengths = np.array(lengths or [missing.shape[1]] * len(tokens))
    return Batch(*map(tf.constant, Windows(tokens, lengths, np.zeros(len(tokens), np.int32)).hiding(missing)))


def random_batch(width=6):
    """Blanks at both ends, a span, nothing given, no blank, and padding."""
    missing = np.zeros((5, width), bool)
    missing[0, [0, -1]] = missing[1, 2:4] = missing[2] = missing[4, 1] = True
    return batch_of(np.random.default_rng(1).integers(1, 6, (5, width + 1)), missing, [width] * 4 + [3])


def log_probs(generator, batch):
    """[B, T]: of the true tokens at the blanks."""
    return generator.log_probs(generator.encode(batch), batch.targets[:, None], batch.missing[:, None])[:, 0]


def noise(seed=0):
    import tensorflow as tf

    from maskgan_tf.models.noise import Noise

    return Noise(tf.constant([seed, 0], tf.int64))


def gradients(tape, loss, variables):
    import tensorflow as tf

    found = tape.gradient(loss, [v.value for v in variables.values()], unconnected_gradients="zero")
    dense = [
        tf.math.unsorted_segment_sum(g.values, g.indices, g.dense_shape[0]) if isinstance(g, tf.IndexedSlices) else g
        for g in found
    ]
    return {name: g.numpy() for name, g in zip(variables, dense, strict=True)}


def assert_same_arrays(got, want, atol=0.0):
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], atol=atol, rtol=0, err_msg=name)
