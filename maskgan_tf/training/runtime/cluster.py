"""The devices and processes that train together."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import LostWorkerError
from maskgan_tf.training.runtime import peers


class Cluster:
    """Make one before any other TensorFlow operation, which would fix the devices."""

    def __init__(self, kind: str, timeout: float) -> None:
        """`timeout` is how many seconds to wait for the other workers to start."""
        self.is_chief = True
        self._alone = kind != "multi_worker"
        self.strategy = tf.distribute.get_strategy()
        if kind == "mirrored":
            self.strategy = tf.distribute.MirroredStrategy(_local_devices())
        elif kind == "multi_worker":
            task = peers.this_task()
            peers.wait_for_all(task, timeout)
            self.is_chief = task.is_chief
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
