"""The reverse LM score: train a language model on samples, and see how well it predicts real text."""

import math

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.evaluation.likelihood import LikelihoodScorer
from maskgan_tf.evaluation.samples import Ids
from maskgan_tf.store.model import Model
from maskgan_tf.text.vocabulary import Vocabulary
from maskgan_tf.training import recipe
from maskgan_tf.training.stages import LM
from maskgan_tf.training.trainers import build_trainer

_BATCH = 64
_PASSES = 4
_CHECKS = 10


def reverse_perplexity(model: Model, samples: list[Ids], real: list[Ids], seed: int) -> float:
    """Perplexity of one half of `real`, at the check where the other half's is lowest. It rises if modes are dropped.

    The language model is of the default family, and sees only ids, whichever `model` wrote them.
    """
    tokens = model.vocabulary.tokens[: model.vocabulary.output_size]
    vocabulary = Vocabulary(tokens=tokens, tokenizer="whitespace", layout="records")
    corpus = Corpus(vocabulary, {"train": _split(samples, vocabulary), "valid": _split(real[::2], vocabulary)})
    test = _split(real[1::2] or real, vocabulary)
    config = Config().replace(
        gen_keep_prob=0.85, batch_size=_BATCH, sequence_length=model.window, sampled_softmax=500, seed=seed
    )
    trainer = build_trainer(LM, recipe.settle(config, corpus), corpus)
    trainer.family.initialize(seed, corpus)
    scorer = LikelihoodScorer(trainer.generator, vocabulary, model.window, carry=False)

    steps = max(_PASSES * len(samples) // _BATCH, 2 * _CHECKS)
    lowest = result = math.inf
    for step in range(steps):
        trainer.step(step, step / steps)
        if (steps - step - 1) % (steps // _CHECKS) == 0:
            validation = scorer.score(corpus.splits["valid"], "all", 0).perplexity
            if validation < lowest:
                lowest = validation
                result = scorer.score(test, "all", 0).perplexity
    return result


def _split(texts: list[Ids], vocabulary: Vocabulary) -> Split:
    return Split.of([np.array(text) for text in texts], np.full(len(texts), vocabulary.end))
