"""How long each stage may run: its steps and, with `--max_minutes`, its share of the time."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from maskgan_tf.config import STAGES, Config, settled

_COMPILING_SECONDS = {"lm": 6, "mle": 6, "dis": 10, "gan": 20}  # Roughly, on a slow CPU.


class Budget:
    """The clock of one training command. Repeating the command carries its clock on."""

    def __init__(self, config: Config, started: float) -> None:
        training = config.training
        self._config, self._started, self.minutes = config, started, training.max_minutes
        wanted = {stage: settled(getattr(training, f"{stage}_steps")) for stage in STAGES if stage in training.stages}
        self.steps = {stage: steps for stage, steps in wanted.items() if steps}
        self._plan = {"minutes": self.minutes, "steps": self.steps}

    def carry_on(self, checkpoints: Iterable[Mapping[str, Any]]) -> None:
        self._started -= max((facts["clock"] for facts in checkpoints if self.same_plan(facts)), default=0.0)

    def same_plan(self, facts: Mapping[str, Any]) -> bool:
        return facts["plan"] == self._plan

    def clock(self) -> float:
        return time.monotonic() - self._started

    def facts(self) -> dict[str, Any]:
        return {"plan": self._plan, "clock": self.clock()}

    def has_more(self, stage: str, facts: Mapping[str, Any]) -> bool:
        """Whether a stage with this checkpoint still has steps to take."""
        if not facts["ended"]:
            return True
        before = facts["plan"]
        more_time = facts["ended"] == "time" and (self.minutes is None or self.minutes > before["minutes"])
        return facts["step"] < self.steps[stage] and (self.steps[stage] > before["steps"][stage] or more_time)

    def deadline(self, stages: Sequence[str], now: float) -> float | None:
        """When the first of the remaining `stages` must end, in proportion to their likely cost."""
        if self.minutes is None:
            return None
        gan = self._config.gan
        size = gan.gan_batch_size / settled(self._config.training.batch_size) if gan.gan_batch_size else 1
        rollouts = (
            gan.monte_carlo_rollouts * settled(self._config.training.sequence_length)
            if gan.reward == "monte_carlo"
            else 0
        )
        cost = {
            "lm": 1,
            "mle": 1,
            "dis": 2 * size,
            "gan": (2 * gan.dis_train_iterations + (2.5 + rollouts / 2) * gan.num_rollouts) * size,
        }
        work = [cost[stage] * self.steps[stage] for stage in stages]
        left, compiling = max(60 * self.minutes - now, 0), [_COMPILING_SECONDS[stage] for stage in stages]
        fixed = min(sum(compiling), left / 2)
        return now + fixed * compiling[0] / sum(compiling) + (left - fixed) * work[0] / sum(work)
