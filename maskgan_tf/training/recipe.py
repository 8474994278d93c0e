"""Settles the automatic settings: a recipe sized to the corpus."""

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus

# Up to this many training tokens: width, dropout keep rate, weight decay, passes over the text, most mle steps.
_SIZES = (
    (50_000, 128, 0.65, 0.4, 20, 1_500),
    (500_000, 160, 0.75, 0.2, 15, 2_500),
    (5_000_000, 192, 0.85, 0.1, 8, 8_000),
    (np.inf, 192, 1.0, 0.04, 3, 12_000),
)
_FEWEST_STEPS = 300


def settle(config: Config, corpus: Corpus) -> Config:
    """The config with a value for every size and budget that the user left open."""
    train, vocabulary, training = corpus.splits["train"], corpus.vocabulary, config.training
    _, width, keep, decay, passes, most = next(row for row in _SIZES if train.num_tokens <= row[0])
    length = 64 if vocabulary.tokenizer == "char" and len(vocabulary) < 1_000 else 32
    if vocabulary.whole_records:
        length = int(np.clip(np.percentile(train.lengths, 98), 8, 100))
    length = training.sequence_length or max(length, training.curriculum_start or 0)
    batch_size = training.batch_size or 32
    windows = int((-(-train.lengths // length)).sum())
    steps = int(np.clip(passes * windows / batch_size, _FEWEST_STEPS, most))
    rate = float(np.clip(1 / (config.model.rnn_size or width), 0.001, 0.006))
    chosen = {
        "learning_rate": round(rate / 3 if training.init_from else rate, 5),
        "rnn_size": width,
        "gen_keep_prob": keep,
        "weight_decay": decay,
        "sampled_softmax": 500 if len(vocabulary) > 4_000 and not training.jit_compile else 0,
        "sequence_length": length,
        "batch_size": batch_size,
        "lm_steps": 0 if training.init_from else steps // 20,
        "mle_steps": steps,
        "dis_steps": min(steps // 20, 100),
        "gan_steps": min(steps // 40, 50),
    }
    values = config.values()
    return config.replace(**{name: value for name, value in chosen.items() if values[name] is None})
