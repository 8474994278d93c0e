"""The devices and processes that train together.

Workers meet before TensorFlow starts, because it would wait for an absent one in silence.
"""

import contextlib
import json
import logging
import os
import socket
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import LostWorkerError, UserError

log = logging.getLogger(__name__)


_SECONDS_BETWEEN_TRIES = 0.5
_SECONDS_BETWEEN_NOTICES = 30


class Task(NamedTuple):
    """Addresses are HOST:PORT."""

    address: str
    peers: list[str]
    is_chief: bool


def this_task() -> Task:
    try:
        described = json.loads(os.environ["TF_CONFIG"])
        cluster = described["cluster"]
        role = described["task"]["type"]
        index = described["task"]["index"]
        address = cluster[role][index]
        everyone = [*cluster.get("chief", []), *cluster.get("worker", [])]
        for each in everyone:
            _host_and_port(each)
        everyone.remove(address)
    except (KeyError, IndexError, TypeError, ValueError):
        raise UserError(
            "--strategy=multi_worker needs TF_CONFIG, such as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if "ps" in cluster:
        raise UserError("TF_CONFIG names parameter servers, which are not supported. List workers only.")
    if address in everyone:
        raise UserError(f"TF_CONFIG lists {address} twice. Give each worker a port of its own.")
    leading_role = "chief" if "chief" in cluster else "worker"
    return Task(address, everyone, is_chief=role == leading_role and index == 0)


def wait_for_all(task: Task, timeout: float) -> None:
    """Listens at this worker's port, as a sign to the others, until each of theirs answers."""
    began = time.monotonic()
    notice_at = 0.0
    with _listening(task.address):
        absent = task.peers
        while absent := [peer for peer in absent if not _answers(peer)]:
            waited = time.monotonic() - began
            if waited > timeout:
                raise UserError(
                    f"No answer from {', '.join(absent)} in {timeout:g} seconds. Start the same command there, and "
                    "check TF_CONFIG and the firewall; or raise --worker_timeout."
                )
            if waited >= notice_at:
                log.info("Waiting for %s, for up to %.0f more seconds.", ", ".join(absent), timeout - waited)
                notice_at = waited + _SECONDS_BETWEEN_NOTICES
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError(address)
    return parts.hostname, parts.port


def _listening(address: str) -> socket.socket:
    """On every interface, as TensorFlow will."""
    _, port = _host_and_port(address)
    try:
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", port))
    except OSError as error:
        raise UserError(
            f"This worker cannot listen at {address}: {os.strerror(error.errno or 0)}. "
            "Stop what holds that port, or choose another in TF_CONFIG."
        ) from None


def _answers(address: str) -> bool:
    try:
        socket.create_connection(_host_and_port(address), timeout=2).close()
    except OSError:
        return False
    return True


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
            task = this_task()
            wait_for_all(task, timeout)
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
