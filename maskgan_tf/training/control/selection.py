"""Which weights a stage keeps as its model, and when it should give up: early stopping and the collapse guard."""

import logging
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from maskgan_tf.config import Config

log = logging.getLogger(__name__)

Figures = Mapping[str, float]


class Selection:
    """Keeps the latest weights, and never gives up.

    Attributes:
        bar: the figures that a check is compared with; empty until there are any.
        failures: checks in a row whose weights were not kept.
    """

    measures_start: ClassVar[bool] = False  # Whether the bar is set by the weights that the stage begins with.

    def __init__(self, config: Config) -> None:
        self.config = config
        self.bar: dict[str, float] = {}
        self.failures = 0

    def compare_with(self, measured: Figures) -> None:
        """Sets the bar from the figures of a model to hold on to."""

    def keeps(self, measured: Figures) -> bool:
        """Whether the weights with these figures become the stage's model."""
        kept = self._passes(measured)
        self.failures = 0 if kept else self.failures + 1
        return kept

    def beside(self) -> dict[str, float]:
        """Figures to log beside those of each check."""
        return {}

    def gives_up(self) -> bool:
        return 0 < self._patience() <= self.failures

    def facts(self) -> dict[str, float]:
        return self.bar | {"failures": self.failures}

    @staticmethod
    def bar_in(facts: Mapping[str, Any]) -> dict[str, float]:
        return {name: value for name, value in facts.items() if name != "failures" and value is not None}

    def _passes(self, measured: Figures) -> bool:
        return True

    def _patience(self) -> int:
        return 0


class BestPerplexity(Selection):
    """Keeps the weights that predict held-out text best."""

    def compare_with(self, measured: Figures) -> None:
        if math.isfinite(measured["valid_perplexity"]):
            self.bar = {"perplexity": measured["valid_perplexity"]}

    def _passes(self, measured: Figures) -> bool:
        is_best = measured["valid_perplexity"] < self.bar.get("perplexity", math.inf)
        if is_best:
            self.compare_with(measured)
        return is_best

    def _patience(self) -> int:
        return self.config.training.patience


class CollapseGuard(Selection):
    """Keeps the latest weights that are about as accurate and as varied as those that the stage began with."""

    measures_start = True

    def compare_with(self, measured: Figures) -> None:
        """A model that was more varied than real text may come down to it."""
        diversity = min(measured["unique_4grams"], measured["real_unique_4grams"])
        self.bar = {"perplexity": measured["valid_perplexity"], "diversity": diversity}

    def _passes(self, measured: Figures) -> bool:
        problem = self._problem(measured)
        if problem:
            log.warning("Collapse guard: %s. The last good model stays.", problem)
        return problem is None

    def _problem(self, measured: Figures) -> str | None:
        if problem := self._perplexity_problem(self.bar["perplexity"], measured["valid_perplexity"]):
            return problem
        before = self.bar["diversity"]
        now = measured["unique_4grams"]
        if now < before - self.config.gan.guard_diversity_drop:
            return f"unique 4-grams fell from {before:.1f}% to {now:.1f}% (--guard_diversity_drop)"
        return None

    def _perplexity_problem(self, before: float, now: float) -> str | None:
        if now <= before * self.config.gan.guard_perplexity_ratio:
            return None
        return f"held-out perplexity rose from {before:.1f} to {now:.1f} (--guard_perplexity_ratio)"

    def _patience(self) -> int:
        return self.config.gan.guard_patience
