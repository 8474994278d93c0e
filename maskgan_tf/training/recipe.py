"""Settles the automatic settings: a recipe sized to the corpus, which the model's family may overrule."""

from typing import NamedTuple

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.models.families import family_of
from maskgan_tf.training.rewarded import settings as reward_settings


class _Budget(NamedTuple):
    tokens: float  # It suits a corpus of up to this many.
    passes: int
    most_steps: int


_BUDGETS = (
    _Budget(50_000, 20, 1_500),
    _Budget(500_000, 15, 2_500),
    _Budget(5_000_000, 8, 8_000),
    _Budget(np.inf, 3, 12_000),
)
_FEWEST_STEPS = 300


def settle(config: Config, corpus: Corpus) -> Config:
    """The config with a value for every size and budget that is open. A family may also change fixed defaults."""
    general = _general(config, corpus)
    values = config.values()
    sized = values | {"sequence_length": general["sequence_length"]}
    chosen = general | family_of(config.model).defaults(corpus, sized)
    if config.gan.reward_weight:
        model = _filled_in(config, chosen).model
        chosen |= reward_settings.defaults(config, family_of(model).product_width(model))
    return _filled_in(config, chosen)


def _filled_in(config: Config, values: dict[str, object]) -> Config:
    given = config.given_values()
    return config.replace(**{name: value for name, value in values.items() if name not in given})


def _general(config: Config, corpus: Corpus) -> dict[str, object]:
    train = corpus.splits["train"]
    training = config.training
    length = training.sequence_length or max(_window(corpus), training.curriculum_start or 0)
    batch_size = training.batch_size or 32
    budget = next(budget for budget in _BUDGETS if train.num_tokens <= budget.tokens)
    windows = int(np.ceil(train.lengths / length).sum())
    steps = int(np.clip(budget.passes * windows / batch_size, _FEWEST_STEPS, budget.most_steps))
    return {
        "learning_rate": 0.001,
        "gen_keep_prob": 1.0,
        "weight_decay": 0.0,
        "sampled_softmax": 0,
        "sequence_length": length,
        "batch_size": batch_size,
        "lm_steps": 0 if training.init_from or config.model.starts_from() else steps // 20,
        "mle_steps": steps,
        "dis_steps": min(steps // 20, 100),
        "gan_steps": min(steps // 40, 50),
    }


def _window(corpus: Corpus) -> int:
    vocabulary = corpus.vocabulary
    if vocabulary.whole_records:
        return int(np.clip(np.percentile(corpus.splits["train"].lengths, 98), 8, 100))
    is_alphabet = vocabulary.tokenizer == "char" and len(vocabulary) < 1_000
    return 64 if is_alphabet else 32
