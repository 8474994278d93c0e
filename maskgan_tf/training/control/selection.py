"""Which weights a stage keeps as its model, and when it should give up: early stopping and the collapse guard."""

import logging
import math
from collections.abc import Mapping
from typing import ClassVar

from maskgan_tf.config import Config
from maskgan_tf.training.stages import Stage

log = logging.getLogger(__name__)

# With a user's reward, the suffixes of the metrics of the starting model and of the kept one.
BEFORE = "_before"
KEPT = "_kept"

_VARIETY = {
    "samples_distinct": "distinct samples",
    "samples_unique_4grams": "unique 4-grams in its samples",
    "fills_distinct": "distinct fills",
    "fills_unique_4grams": "unique 4-grams in its fills",
}


class Selection:
    """Keeps the latest weights, and never gives up.

    Attributes:
        reference: the metrics that a check is compared with; empty until there are any.
        failures: checks in a row whose weights were not kept.
    """

    measures_start: ClassVar[bool] = False  # Whether the reference is set by the weights that the stage begins with.

    def __init__(self, config: Config) -> None:
        self.config = config
        self.reference: dict[str, float] = {}
        self.failures = 0

    def compare_with(self, measured: Mapping[str, float]) -> None:
        """Sets the reference from the metrics of a model to hold on to."""

    def keeps(self, measured: Mapping[str, float]) -> bool:
        """Whether the weights with these metrics become the stage's model."""
        kept = self._passes(measured)
        self.failures = 0 if kept else self.failures + 1
        return kept

    def logged(self) -> dict[str, float]:
        """Metrics to log beside those of each check."""
        return {}

    def gives_up(self) -> bool:
        return 0 < self._patience() <= self.failures

    def to_json(self) -> dict[str, float]:
        return self.reference | {"failures": self.failures}

    def restore_reference(self, stored: Mapping[str, float]) -> None:
        self.reference = {name: value for name, value in stored.items() if name != "failures" and value is not None}

    def _passes(self, measured: Mapping[str, float]) -> bool:
        return True

    def _patience(self) -> int:
        return 0


class BestPerplexity(Selection):
    """Keeps the weights that predict held-out text best."""

    def compare_with(self, measured: Mapping[str, float]) -> None:
        if math.isfinite(measured["valid_perplexity"]):
            self.reference = {"perplexity": measured["valid_perplexity"]}

    def _passes(self, measured: Mapping[str, float]) -> bool:
        is_best = measured["valid_perplexity"] < self.reference.get("perplexity", math.inf)
        if is_best:
            self.compare_with(measured)
        return is_best

    def _patience(self) -> int:
        return self.config.training.patience


class CollapseGuard(Selection):
    """Keeps the latest weights that are about as accurate and as varied as those that the stage began with.

    With a user's reward the model is meant to change, so the guard objects mainly to repetition. Its reference then
    holds every metric of the starting model and of the kept one, for the table that training ends with.
    """

    measures_start = True

    def __init__(self, config: Config, has_user_reward: bool = False) -> None:
        super().__init__(config)
        self._has_user_reward = has_user_reward

    def compare_with(self, measured: Mapping[str, float]) -> None:
        if self._has_user_reward:
            tuned = {name: value for name, value in measured.items() if "best_temperature" in name}
            own = {name: value for name, value in measured.items() if name not in tuned}
            self.reference = tuned | _suffixed(own, BEFORE) | _suffixed(own, KEPT)
        else:  # A model that was more varied than real text may come down to it.
            diversity = min(measured["unique_4grams"], measured["real_unique_4grams"])
            self.reference = {"perplexity": measured["valid_perplexity"], "diversity": diversity}

    def logged(self) -> dict[str, float]:
        """The starting model's metrics under a user's reward, for TensorBoard to draw beside each check."""
        shown = (BEFORE, "best_temperature")
        return {name: value for name, value in self.reference.items() if name.endswith(shown) and "_count" not in name}

    def _passes(self, measured: Mapping[str, float]) -> bool:
        variety_problem = self._repetition_problem if self._has_user_reward else self._diversity_problem
        if problem := self._perplexity_problem(measured) or variety_problem(measured):
            log.warning("Collapse guard: %s. The last good model stays.", problem)
        elif self._has_user_reward:
            self.reference |= _suffixed(measured, KEPT)
        return problem is None

    def _perplexity_problem(self, measured: Mapping[str, float]) -> str | None:
        before = self.reference[f"valid_perplexity{BEFORE}" if self._has_user_reward else "perplexity"]
        now = measured["valid_perplexity"]
        if now <= before * self.config.gan.guard_perplexity_ratio:
            return None
        return f"held-out perplexity rose from {before:.1f} to {now:.1f} (--guard_perplexity_ratio)"

    def _diversity_problem(self, measured: Mapping[str, float]) -> str | None:
        before = self.reference["diversity"]
        now = measured["unique_4grams"]
        if now < before - self.config.gan.guard_diversity_drop:
            return f"unique 4-grams fell from {before:.1f}% to {now:.1f}% (--guard_diversity_drop)"
        return None

    def _repetition_problem(self, measured: Mapping[str, float]) -> str | None:
        for name, title in _VARIETY.items():
            before = self.reference.get(name + BEFORE, 0)
            now = measured.get(name, before)
            if now < before * self.config.gan.guard_variety_share:
                return (
                    f"the model repeats itself: {title} fell from {before:.0f}% to {now:.0f}% (--guard_variety_share)"
                )
        return None

    def _patience(self) -> int:
        return self.config.gan.guard_patience


def selection_for(stage: Stage, config: Config) -> Selection:
    if not stage.trains_generator:
        return Selection(config)
    if stage.adversarial:
        return CollapseGuard(config, has_user_reward=stage.reward_function is not None)
    return BestPerplexity(config)


def _suffixed(metrics: Mapping[str, float], suffix: str) -> dict[str, float]:
    return {name + suffix: value for name, value in metrics.items()}
