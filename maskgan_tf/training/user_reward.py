"""The gan stage's option of a user's reward function: the texts that it scores, its identity, and the closing table."""

import hashlib
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.batching import Batch
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.layers import Weights
from maskgan_tf.objectives.function import BATCH_TEXTS, TextFunction
from maskgan_tf.objectives.user_reward import RecentTexts, ranked, standardized
from maskgan_tf.settings import settled
from maskgan_tf.store.snapshots import StageState
from maskgan_tf.text.tokenizer import tokenizer_for
from maskgan_tf.training.control.selection import BEFORE, KEPT
from maskgan_tf.training.prompts import Prompts

RuleDigests = dict[str, str | None]  # Of a function's `name`, its `source`, and its `scores` of some fixed texts.

_RECENT_HASHES = "recent_texts.hashes"
_RECENT_SCORES = "recent_texts.scores"
_TITLES = {"samples": "whole samples", "fills": "fills of held-out text"}


class UserReward:
    """Chooses the texts of each step, and turns the function's scores into what each text earns."""

    def __init__(self, function: TextFunction, config: Config, corpus: Corpus, prompts: Prompts) -> None:
        self.function = function
        self.digests = rule_digests(function, config, corpus)
        self._config = config
        self._prompts = prompts
        self._recent = RecentTexts()
        signature = [tf.TensorSpec([None, None], tf.int32)]
        self._decode = tf.function(tokenizer_for(corpus.vocabulary).decode, input_signature=signature, autograph=False)

    def batch(self, step: int, size: int, is_present_rate: float, rng: np.random.Generator) -> Batch:
        """Rows for the generator to write whole, and then rows of real text with blanks."""
        whole_rows = int(settled(self._config.gan.whole_text_share) * size + rng.random())
        with_blanks = self._prompts.with_blanks(step, size, self._config.training.mask_strategy, is_present_rate, rng)
        whole = self._prompts.whole(size, rng)
        pairs = zip(whole, with_blanks, strict=True)
        return Batch(*(np.concatenate([first[:whole_rows], second[whole_rows:]]) for first, second in pairs))

    def texts(self, batch: Batch, fake: Rollout) -> list[str]:
        """The B * K filled texts as a user would see them, with the fills of each text together."""
        ids = np.where(batch.given[:, None] | fake.chosen, fake.tokens, -1)
        return _as_strings(self._decode(ids.reshape(-1, ids.shape[2])))

    def outcomes(self, batch: Batch, texts: list[str], scores: np.ndarray) -> np.ndarray:
        """[B * K]. Whole texts and fills are scaled apart. Fills may repeat, as a blank may have one answer."""
        is_whole = np.repeat(~batch.given.any(axis=1), self._config.gan.num_rollouts)
        whole_texts = [texts[index] for index in np.flatnonzero(is_whole)]
        outcomes = np.zeros(len(texts))
        outcomes[is_whole] = standardized(self._recent.share(whole_texts, scores[is_whole]))
        outcomes[~is_whole] = standardized(ranked(scores[~is_whole]))
        return settled(self._config.gan.reward_weight) * outcomes

    def arrays(self) -> dict[str, np.ndarray]:
        return {_RECENT_HASHES: self._recent.hashes, _RECENT_SCORES: self._recent.scores}

    def restore(self, arrays: Weights, stored: RuleDigests | None) -> None:
        """The recent scores are forgotten if the function now scores differently, as they may have another scale."""
        if _RECENT_HASHES in arrays and (stored is None or stored["scores"] == self.digests["scores"]):
            self._recent.hashes = arrays[_RECENT_HASHES]
            self._recent.scores = arrays[_RECENT_SCORES]


def _as_strings(decoded: tf.Tensor) -> list[str]:
    return [text.decode("utf-8", "replace").strip("\n") for text in decoded.numpy()]


def rule_digests(function: TextFunction, config: Config, corpus: Corpus) -> RuleDigests:
    """What a run stores to know its function again. The scores notice a change outside the function's own file.

    They are those of some held-out texts, and their digest is None if they are all 0, as for many a rule.
    """
    vocabulary = corpus.vocabulary
    prompts = Prompts(corpus.splits["valid"], vocabulary, settled(config.training.sequence_length), [0])
    real = prompts.whole(BATCH_TEXTS, np.random.default_rng(0))
    ids = np.where(real.missing & (real.targets != vocabulary.unknown), real.targets, -1)
    texts = _as_strings(tokenizer_for(vocabulary).decode(tf.constant(ids)))
    scores = function([text for text in texts if text.strip()])
    rounded = " ".join(f"{score:.5g}" for score in scores)  # A neural scorer's last digits can vary.
    scores_digest = hashlib.sha256(rounded.encode()).hexdigest()[:16] if scores.any() else None
    return {"name": function.name_digest, "source": function.source_digest, "scores": scores_digest}


def is_another_rule(stored: RuleDigests, given: RuleDigests) -> bool:
    """Whether two functions have nothing in common. One that was edited, renamed or moved is still the same rule."""
    return not any(given[part] and given[part] == stored[part] for part in given)


def closing_lines(model: StageState | None, given: RuleDigests) -> list[str]:
    """The checks that training made before the gan stage and after it, as its model records them."""
    if model is None:
        return ["The gan stage has not run, so the model has not been trained towards your reward."]
    if model.rule != given:
        return ["The model has not been trained with the function as it is now. To do that, raise --gan_steps."]
    metrics = model.selection
    kinds = [kind for kind in _TITLES if f"{kind}_reward{BEFORE}" in metrics]
    if not kinds:
        return []
    lines = [line for kind in kinds for line in _table(kind, metrics)]
    before = metrics[f"valid_perplexity{BEFORE}"]
    after = metrics[f"valid_perplexity{KEPT}"]
    lines.append(f"Perplexity on held-out text, which need not keep your rule, went from {before:.1f} to {after:.1f}.")
    if model.step == 0:
        lines.append("No later model passed the collapse guard. Raise --kl_weight, or lower --gan_learning_rate.")
    elif all(metrics[f"{kind}_reward{KEPT}"] <= metrics[f"{kind}_reward{BEFORE}"] for kind in kinds):
        lines.append(
            "The reward did not rise. If hardly any text keeps your rule, give part of the score for coming near it."
        )
    return lines


def _table(kind: str, metrics: Mapping[str, float]) -> list[str]:
    rows = {
        "before": BEFORE,
        f"before, at its best temperature ({metrics[f'{kind}_best_temperature']:g})": "_at_best_temperature",
        "after": KEPT,
    }
    title = f"{metrics[f'{kind}_count{KEPT}']:.0f} {_TITLES[kind]}"
    lines = [f"{title:42}{'mean reward':>12}{'distinct':>10}{'new':>6}"]
    for name, suffix in rows.items():
        reward, distinct, new = (metrics[f"{kind}_{metric}{suffix}"] for metric in ("reward", "distinct", "new"))
        lines.append(f"  {name:40}{reward:12.4g}{distinct:9.0f}%{new:5.0f}%")
    return lines
