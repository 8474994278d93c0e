"""The reverse LM score: train a language model on samples, and see how well it predicts real text."""

import tempfile

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.evaluation.judge import Judge
from maskgan_tf.evaluation.samples import Ids
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.text.vocabulary import Vocabulary
from maskgan_tf.training.pipeline import train

_BATCH = 64
_PASSES = 4


def reverse_perplexity(infiller: Infiller, samples: list[Ids], real: list[Ids], seed: int) -> float:
    """Perplexity of one half of `real`; the other half decides when to stop. Rises if modes are dropped."""
    # The language model is of the default family, and sees only ids, whatever wrote them.
    source = infiller.model.vocabulary
    vocabulary = Vocabulary(tokens=source.tokens[: source.outputs], tokenizer="whitespace", layout="records")
    splits = {"train": _split(samples, vocabulary), "valid": _split(real[::2], vocabulary)}
    steps = max(_PASSES * len(samples) // _BATCH, 20)
    with tempfile.TemporaryDirectory() as folder:
        config = Config().replace(
            base_directory=folder,
            stages="lm",
            lm_steps=steps,
            validate_every=steps // 10,
            gen_keep_prob=0.85,
            batch_size=_BATCH,
            sequence_length=infiller.length,
            sampled_softmax=500,
            seed=seed,
        )
        train(config, summarize=False, load=lambda *_: Corpus(vocabulary, splits))
        reader = Infiller.load(folder)
        return Judge(reader).score(real[1::2] or real, reader.tokenizer).perplexity


def _split(texts: list[Ids], vocabulary: Vocabulary) -> Split:
    return Split.of([np.array(text) for text in texts], np.full(len(texts), vocabulary.end))
