"""The stopwatch of both sides."""

import statistics
import time
from collections.abc import Callable


def seconds(job: Callable[[], object], rounds: int = 3) -> float:
    """The median time of a job, after a first call that is not timed."""
    job()
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
