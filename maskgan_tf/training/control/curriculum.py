"""The length curriculum: train on short windows until they stop improving, then on longer ones."""

import math
from dataclasses import dataclass, field

CONVERGED = 0.02  # Gain in the mean loss, as a share, below which a length has converged.
GROWTH = 1.5
FULL_LENGTH_BY = 0.6  # Share of the stage after which the full length is used, converged or not.


@dataclass
class Curriculum:
    """Compares the mean loss of consecutive blocks of steps. Its fields go into the checkpoint."""

    length: int
    block: list[float] = field(default_factory=list)
    previous: float | None = None

    def observe(self, loss: float, progress: float, window: int, full_length: int) -> None:
        if self.length >= full_length or progress >= FULL_LENGTH_BY:
            self.length = full_length
            return
        if math.isfinite(loss):
            self.block.append(loss)
        if len(self.block) < window:
            return
        mean = sum(self.block) / len(self.block)
        self.block = []
        if self.previous is not None and self.previous - mean < CONVERGED * abs(self.previous):
            self.length = min(math.ceil(self.length * GROWTH), full_length)
            self.previous = None
        else:
            self.previous = mean
