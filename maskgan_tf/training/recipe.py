"""Settles the automatic settings: a recipe sized to the corpus, which the model's family may overrule."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.errors import UserError
from maskgan_tf.models.families import family_of


class _Length(NamedTuple):
    tokens: float  # It suits a corpus of up to this many.
    passes: int
    most_steps: int


_LENGTHS = (
    _Length(50_000, 20, 1_500),
    _Length(500_000, 15, 2_500),
    _Length(5_000_000, 8, 8_000),
    _Length(np.inf, 3, 12_000),
)

# The defaults with a user's reward. docs/rewards.md has the measurements behind them.
REWARD_RECIPE = {
    "dis_steps": 0,  # The discriminator learns along the way.
    "gan_steps": 150,
    "gan_batch_size": 16,
    "num_rollouts": 4,
    "gan_learning_rate": 8e-4,
    "critic_learning_rate": 0.02,
    "baseline_method": "leave_one_out",
    "kl_weight": 0.15,
    "guard_perplexity_ratio": 100.0,  # Text that keeps a rule is meant to differ from the held-out text.
}
# The defaults with a published discriminator. docs/adversarial.md has the measurements behind them.
PUBLISHED_DISCRIMINATOR_RECIPE = {
    "dis_steps": 700,  # Fewer for a small corpus, or for long texts.
    "gan_steps": 50,
    "gan_batch_size": 16,
    "dis_learning_rate": 1.5e-4,
    "gan_learning_rate": 2e-5,
    "rl_discount_rate": 1.0,  # With less, it pays to put off the end of a text, which has a logit of its own.
}
_MOST_JUDGED_TOKENS = 170_000  # Of real text, in the dis stage,
_MOST_JUDGED_PASSES = 2  # which a discriminator would learn by heart in more.
# The given text decides much of a fill's score, so fills alone need a weaker anchor and larger steps.
_FILLS_RECIPE = {"gan_learning_rate": 3e-3, "kl_weight": 0.02}
# A wide network's steps are slow, and it needs fewer and smaller ones.
_WIDE = 384
_WIDE_RECIPE = {"gan_steps": 60, "gan_batch_size": 8, "gan_learning_rate": 1e-4}


def settle(config: Config, corpus: Corpus, named: Collection[str] = ()) -> Config:
    """The config with a value for every setting that is open. A family may also change fixed defaults.

    The stages that the user has `named` get steps, even where they would have none by default.
    """
    general = _general(config, corpus)
    values = config.values()
    sized = values | {"sequence_length": general["sequence_length"]}
    chosen: dict[str, Any] = general | family_of(config.model).defaults(corpus, sized)
    chosen["lm_steps"] = max(chosen["mle_steps"] // 20, 1)
    steps_if_named = {f"{stage}_steps": chosen[f"{stage}_steps"] for stage in named}
    if config.training.init_from or config.model.starts_from():
        chosen["lm_steps"] = 0
    if config.model.has_published_discriminator:
        chosen |= _for_published_discriminator(corpus, chosen)
    if config.gan.reward_weight:
        model = _filled_in(config, chosen).model
        chosen |= _for_user_reward(config, family_of(model).product_width(model))
    chosen |= {name: steps for name, steps in steps_if_named.items() if not chosen[name]}
    config = _filled_in(config, chosen)
    if config.gan.baseline_method == "leave_one_out" and config.gan.num_rollouts < 2:  # A reward's recipe has more.
        raise UserError("--baseline_method=leave_one_out needs --num_rollouts=2 or more.")
    return config


def _filled_in(config: Config, values: dict[str, object]) -> Config:
    given = config.given_values()
    return config.replace(**{name: value for name, value in values.items() if name not in given})


def _general(config: Config, corpus: Corpus) -> dict[str, object]:
    train = corpus.splits["train"]
    training = config.training
    length = training.sequence_length or max(_window(corpus), training.curriculum_start or 0)
    batch_size = training.batch_size or 32
    suited = next(each for each in _LENGTHS if train.num_tokens <= each.tokens)
    windows = int(np.ceil(train.lengths / length).sum())
    steps = int(np.clip(suited.passes * windows / batch_size, 1, suited.most_steps))
    return {
        "learning_rate": 0.001,
        "gen_keep_prob": 1.0,
        "weight_decay": 0.0,
        "sampled_softmax": 0,
        "sequence_length": length,
        "batch_size": batch_size,
        "mle_steps": steps,
        "dis_steps": int(np.clip(steps // 20, 1, 100)),
        "gan_steps": int(np.clip(steps // 40, 1, 50)),
    }


def _for_published_discriminator(corpus: Corpus, chosen: dict[str, Any]) -> dict[str, object]:
    """In place of the defaults that have been `chosen`."""
    recipe = PUBLISHED_DISCRIMINATOR_RECIPE
    train = corpus.splits["train"]
    tokens_a_step = recipe["gan_batch_size"] * np.minimum(train.lengths, chosen["sequence_length"]).mean()
    tokens = min(_MOST_JUDGED_TOKENS, _MOST_JUDGED_PASSES * train.num_tokens)
    rate = min(recipe["gan_learning_rate"], chosen.get("gan_learning_rate", 1))  # A pretrained generator's is lower.
    steps = int(np.clip(tokens / tokens_a_step, 1, recipe["dis_steps"]))
    return {**recipe, "dis_steps": steps, "gan_learning_rate": rate}


def _for_user_reward(config: Config, width: int) -> dict[str, object]:
    """In place of the usual defaults, for a network whose matrix products are this wide."""
    given = config.given_values()
    blanks = given.get("mask_strategy", "mixed")
    values: dict[str, object] = {**REWARD_RECIPE, "whole_text_share": 0.5 if blanks == "mixed" else 0.0}
    if given.get("num_rollouts") == 1:  # There is no other fill to compare with.
        values["baseline_method"] = "critic"
    if width >= _WIDE:
        values |= _WIDE_RECIPE
    elif blanks not in ("mixed", "all") and not given.get("whole_text_share"):
        values |= _FILLS_RECIPE
    if config.training.init_from:
        values["mle_steps"] = 0
    return values


def _window(corpus: Corpus) -> int:
    vocabulary = corpus.vocabulary
    if vocabulary.whole_records:
        return int(np.clip(np.percentile(corpus.splits["train"].lengths, 98), 8, 100))
    is_alphabet = vocabulary.tokenizer == "char" and len(vocabulary) < 1_000
    return 64 if is_alphabet else 32
