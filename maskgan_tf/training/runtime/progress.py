"""What the person at the terminal sees of training."""

import collections
import logging
import time

from tqdm import tqdm

log = logging.getLogger(__name__)

_LAYOUT = "{desc} {percentage:3.0f}%|{bar}|{postfix}"
_SECONDS_BETWEEN_LINES = 30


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
    """One bar for the whole command, by time. Where there is no terminal, a line now and then."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar: tqdm | None = None
        self._began = time.monotonic()
        self._next_line_at = self._began + _SECONDS_BETWEEN_LINES
        self._title = ""
        self._share = 0.0

    def begin(self, title: str) -> None:
        self._title = title
        if self._bar is None:
            disable = None if self._shown else True  # None: unless there is a terminal.
            self._bar = tqdm(
                total=1.0, bar_format=_LAYOUT, leave=False, dynamic_ncols=True, miniters=0, disable=disable
            )
        self._bar.set_description_str(title)

    def advance(self, step: int, seconds_left: float) -> None:
        now = time.monotonic()
        spent = now - self._began
        self._share = max(self._share, spent / (spent + seconds_left))
        left = f"about {in_words(seconds_left)} left"
        if self._bar is not None and not self._bar.disable:
            self._bar.set_postfix_str(left, refresh=False)
            self._bar.update(self._share - self._bar.n)
        elif self._shown and now >= self._next_line_at:
            log.info("%s: step %s. In all, %.0f%% is done and %s.", self._title, f"{step:,}", 100 * self._share, left)
            self._next_line_at = now + max(_SECONDS_BETWEEN_LINES, spent / 10)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def in_words(seconds: float) -> str:
    """As roughly as an estimate deserves."""
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} seconds"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours"
