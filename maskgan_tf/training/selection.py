"""Which weights a stage keeps, and when it should give up: early stopping and the collapse guard."""

import logging
import math
from dataclasses import dataclass

from maskgan_tf.config import Config

log = logging.getLogger(__name__)


@dataclass
class Selection:
    """Its fields go into the checkpoint.

    Attributes:
        perplexity: the best so far; in `gan`, the starting model's.
        diversity: in `gan`, the starting model's unique 4-grams, or real text's if that is lower.
        failures: validations in a row whose weights were not kept.
    """

    perplexity: float | None = None
    diversity: float | None = None
    failures: int = 0

    def keeps(self, stage: str, measured: dict[str, float], config: Config) -> bool:
        """Whether the weights with these validation figures become the stage's model."""
        if stage == "gan":
            kept = self._passes_guard(measured, config)
        elif stage == "dis":
            kept = True
        else:
            kept = measured["valid_perplexity"] < (self.perplexity or math.inf)
            self.perplexity = measured["valid_perplexity"] if kept else self.perplexity
        self.failures = 0 if kept else self.failures + 1
        return kept

    def gives_up(self, stage: str, config: Config) -> bool:
        patience = config.gan.guard_patience if stage == "gan" else config.training.patience
        return 0 < patience <= self.failures

    def _passes_guard(self, measured: dict[str, float], config: Config) -> bool:
        assert self.perplexity is not None
        assert self.diversity is not None
        perplexity, diversity = measured["valid_perplexity"], measured["unique_4grams"]
        if not perplexity <= self.perplexity * config.gan.guard_perplexity_ratio:
            problem = (
                f"validation perplexity rose from {self.perplexity:.1f} to {perplexity:.1f} (--guard_perplexity_ratio)"
            )
        elif diversity < self.diversity - config.gan.guard_diversity_drop:
            problem = f"unique 4-grams fell from {self.diversity:.1f}% to {diversity:.1f}% (--guard_diversity_drop)"
        else:
            return True
        log.warning("Collapse guard: %s. The last good generator stays.", problem)
        return False
