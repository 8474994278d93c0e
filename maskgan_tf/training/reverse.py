"""The reverse LM score: train a language model on samples, and see how well it predicts real text."""

import dataclasses
import tempfile

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.evaluation.subject import Ids, Subject
from maskgan_tf.run import Run
from maskgan_tf.training.stages import train

_BATCH, _PASSES = 64, 4


def reverse_perplexity(subject: Subject, samples: list[Ids], real: list[Ids], seed: int) -> float:
    """Perplexity of one half of `real`; the other half decides when to stop. Rises if modes are dropped."""
    vocabulary = dataclasses.replace(subject.vocabulary, layout="records")
    stopping, scored = real[::2], real[1::2] or real
    splits = {
        name: Split.of([np.array(text) for text in texts], np.full(len(texts), vocabulary.end))
        for name, texts in (("train", samples), ("valid", stopping))
    }
    steps = max(_PASSES * len(samples) // _BATCH, 20)
    with tempfile.TemporaryDirectory() as folder:
        config = Config().replace(
            base_directory=folder,
            stages="lm",
            lm_steps=steps,
            validate_every=steps // 10,
            rnn_size=128,
            gen_keep_prob=0.85,
            batch_size=_BATCH,
            sequence_length=subject.length,
            sampled_softmax=500,
            seed=seed,
        )
        train(config, load=lambda *_: Corpus(vocabulary, splits))
        return Subject(Run(folder)).score_texts(scored, subject).perplexity
