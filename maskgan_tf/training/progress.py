"""What the person at the terminal sees of a stage."""

import collections
import logging
import time

from tqdm import tqdm

log = logging.getLogger(__name__)


class Recent:
    """Means over the steps since the last log entry."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = collections.defaultdict(list)

    def add(self, values: dict[str, float], seconds: float) -> None:
        for name, value in (values | {"seconds": seconds}).items():
            self._values[name].append(value)

    def take(self) -> dict[str, float]:
        means = {name: sum(values) / len(values) for name, values in self._values.items()}
        means["sequence_length"] = self._values["sequence_length"][-1]
        means["tokens_per_second"] = means.pop("tokens") / means.pop("seconds")
        self._values.clear()
        return means


class ProgressBar:
    """A bar with the time left at a terminal; elsewhere a line at each validation."""

    _SHOWN = ("loss", "dis_accuracy", "reward", "valid_perplexity")

    def __init__(self, stage: str, progress: float, shown: bool) -> None:
        layout = "{desc:3} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        self._bar = tqdm(
            desc=stage,
            total=1.0,
            initial=progress,
            bar_format=layout,
            leave=False,
            smoothing=0.02,
            disable=None if shown else True,
        )
        self._stage, self._progress, self._from, self._began = (stage, progress, progress, time.monotonic())
        self._latest: dict[str, str] = {}
        self._line_is_due = False

    def show(self, step: int, values: dict[str, float]) -> None:
        self._latest |= {"step": str(step)} | {name: f"{values[name]:.4g}" for name in self._SHOWN if name in values}
        self._bar.set_postfix(self._latest, refresh=False)
        self._line_is_due = self._bar.disable and "valid_perplexity" in values

    def advance(self, progress: float) -> None:
        self._bar.update(min(progress, 1.0) - self._progress)
        self._progress = min(progress, 1.0)
        if self._line_is_due and progress > self._from:
            left = (time.monotonic() - self._began) * (1 - self._progress) / (progress - self._from)
            figures = ", ".join(f"{name} {value}" for name, value in self._latest.items())
            log.info("%s %3.0f%%, %s left: %s", self._stage, 100 * self._progress, tqdm.format_interval(left), figures)
        self._line_is_due = False

    def close(self) -> None:
        self._bar.close()
