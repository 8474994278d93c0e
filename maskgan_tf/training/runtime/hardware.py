"""Making the best of the machine: the device, the type of matrix products, and the memory allocator."""

import contextlib
import ctypes
import logging
import mmap
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path

import keras
import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.families import family_of

log = logging.getLogger(__name__)

_NARROWEST_FOR_BFLOAT16 = 256  # Below this the casts cost what the products save.
_HUGE_HEAP = 15 * 2**27  # Just under the most that glibc can be told to keep.
_NVIDIA_DEVICES = Path("/dev")
_CPU_INFO = Path("/proc/cpuinfo")
# The options of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def has_fast_bfloat16() -> bool:
    """Whether the device multiplies bfloat16 natively. Elsewhere it is emulated, and slower.

    Every GPU must, as replicas wait for the slowest. On a CPU, the instructions are x86's, and oneDNN uses them.
    """
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(each.get("compute_capability", (0, 0)) >= (8, 0) for each in details)
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false"):
        return False
    return _CPU_INFO.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(_CPU_INFO.read_text().split())


def compute_for(config: Config) -> Compute:
    precision = config.training.precision
    if precision == "auto":
        pays = family_of(config.model).product_width(config.model) >= _NARROWEST_FOR_BFLOAT16 and has_fast_bfloat16()
        precision = "bfloat16" if pays else "float32"
    return Compute(precision, packed=not config.training.jit_compile)


@contextlib.contextmanager
def graph_options(config: Config, adversarial: bool) -> Iterator[None]:
    """Leaves a deep model's likelihood step as it was traced, since optimizing it takes longer than it saves."""
    is_off = config.model.is_slow_to_optimize and not adversarial
    was_off = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": is_off or was_off})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off})


def report(config: Config, replicas: int) -> None:
    """Says what training runs on, and warns of a GPU that lies idle."""
    gpus = tf.config.list_physical_devices("GPU")
    device = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "a GPU") if gpus else "the CPU"
    shared = f", as {replicas} replicas" if replicas > 1 else ""
    log.info("Training on %s, in %s%s.", device, compute_for(config).dtype, shared)
    if not gpus and has_nvidia_card():
        log.warning(
            "This machine has an NVIDIA GPU that TensorFlow cannot use, most likely for want of the CUDA libraries. "
            'To use it, run: pip install "tensorflow[and-cuda]==%s"',
            tf.__version__,
        )


def has_nvidia_card() -> bool:
    """One that its driver offers to this process, and that the user has not hidden."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return not is_hidden and any(_NVIDIA_DEVICES.glob("nvidia[0-9]*"))


def free(variables: Iterable[keras.Variable | tf.Variable], strategy: tf.distribute.Strategy) -> None:
    """Gives up the memory of variables that will not be used again.

    Dropping them is not enough: TensorFlow keeps for good whatever a traced custom gradient refers to.
    """
    for variable in variables:
        held = variable.value if isinstance(variable, keras.Variable) else variable
        for copy in strategy.experimental_local_results(held):
            tf.raw_ops.AssignVariableOp(resource=copy.handle, value=tf.zeros([0], copy.dtype), validate_shape=False)


def keep_freed_memory() -> None:
    """Stops glibc from handing each large tensor back to the system and faulting it in again.

    The heap is also offered to the kernel for huge pages, which large products read faster. This lasts for the life of
    the process, so only a command may call it.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_ARENA_MAX, 1)
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(_HUGE_HEAP)):  # Only addresses: untouched pages take no memory.
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), ctypes.c_size_t(_HUGE_HEAP), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
