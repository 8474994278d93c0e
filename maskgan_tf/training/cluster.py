"""The devices and processes that train together."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import LostWorkerError, UserError


class Cluster:
    """Make one before any other TensorFlow operation, which would fix the devices."""

    def __init__(self, kind: str) -> None:
        self.is_chief, self._alone = True, kind != "multi_worker"
        self.strategy = tf.distribute.get_strategy()
        if kind == "mirrored":
            self.strategy = tf.distribute.MirroredStrategy(_local_devices())
        elif kind == "multi_worker":
            self.is_chief = _is_chief()
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            self._sum = tf.function(
                self._sum_over_workers, input_signature=[tf.TensorSpec([None], tf.float64)], autograph=False
            )

    def _sum_over_workers(self, values: tf.Tensor) -> tf.Tensor:
        share = self.strategy.run(lambda: values / len(self.strategy.extended.worker_devices))
        return self.strategy.reduce("SUM", share, axis=None)

    def agree(self, values: Sequence[float], anyone: bool = False) -> tuple[list[float], bool]:
        """Waits for every worker. Returns the chief's `values`, and whether any worker passed True."""
        if self._alone:
            return list(values), anyone
        mine = np.array([*(values if self.is_chief else np.zeros(len(values))), anyone], np.float64)
        *agreed, flags = self._sum(mine).numpy().tolist()
        return agreed, flags > 0

    def wait(self) -> None:
        self.agree([])

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Turns the failure of a collective operation into one plain error."""
        try:
            yield
        except (
            tf.errors.UnavailableError,
            tf.errors.CancelledError,
            tf.errors.AbortedError,
            tf.errors.DeadlineExceededError,
        ) as error:
            if self._alone:
                raise
            raise LostWorkerError(
                "Another worker has stopped. Start all workers again to resume from the last checkpoint."
            ) from error


def _local_devices() -> list[str] | None:
    """Every GPU; or, without one, the CPU as two devices."""
    if tf.config.list_physical_devices("GPU"):
        return None
    with contextlib.suppress(RuntimeError):  # Too late in this process: use the devices that it has.
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return [device.name for device in tf.config.list_logical_devices("CPU")]


def _is_chief() -> bool:
    try:
        described = json.loads(os.environ["TF_CONFIG"])
        cluster, task = described["cluster"], described["task"]
        cluster[task["type"]][task["index"]]
    except (KeyError, IndexError, TypeError, ValueError):
        raise UserError(
            "--strategy=multi_worker needs TF_CONFIG, such as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if "ps" in cluster:
        raise UserError("TF_CONFIG names parameter servers, which are not supported. List workers only.")
    return task["index"] == 0 and task["type"] == ("chief" if "chief" in cluster else "worker")
