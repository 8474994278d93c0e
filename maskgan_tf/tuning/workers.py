"""The processes that run a sweep's trials on this machine."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from maskgan_tf.errors import UserError
from maskgan_tf.tuning.sweep import Sweep

_TRIALS_A_PROCESS = 8  # TensorFlow does not give back all of a graph's memory.


def usable_cores() -> int:
    """The cores that this process may run on, which `taskset` or a container can limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def supervise(sweep: Sweep, workers: int, prepare: Callable[[], None]) -> None:
    """Keeps `workers` processes at work, each of which calls `prepare` first."""
    context = multiprocessing.get_context("spawn")
    running: list[BaseProcess] = []
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            while len(running) < workers and sweep.wants_more():
                running.append(context.Process(target=_work, args=(sweep, workers, prepare)))
                running[-1].start()
            if not running:
                return
            multiprocessing.connection.wait([process.sentinel for process in running])
            for ended in [process for process in running if not process.is_alive()]:
                if ended.exitcode:
                    raise UserError(
                        "A worker has crashed. Check the free memory and disk space, and repeat the command."
                    )
                running.remove(ended)
    finally:
        signal.signal(signal.SIGTERM, previous)
        for process in running:
            process.kill()


def _work(sweep: Sweep, workers: int, prepare: Callable[[], None]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if workers > 1:
        threads = max(usable_cores() // workers, 1)
        for pool in ("INTRAOP", "INTEROP"):
            os.environ.setdefault(f"TF_NUM_{pool}_THREADS", str(threads))
    prepare()
    try:
        sweep.work(_TRIALS_A_PROCESS)
    except KeyboardInterrupt:
        sys.exit(130)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
