"""Making the best of the machine: the type of matrix products, and the memory allocator."""

import ctypes
import mmap
import platform
from pathlib import Path

import tensorflow as tf

from maskgan_tf.config import Config, settled
from maskgan_tf.networks.ops import Engine

_NARROWEST_FOR_BFLOAT16 = 256  # Below this the casts cost what the products save.
_HUGE_HEAP = 15 * 2**27  # Just under the most that glibc can be told to keep.


def has_fast_bfloat16() -> bool:
    """Whether the device multiplies bfloat16 natively. Elsewhere it is emulated, and slower."""
    if gpus := tf.config.list_physical_devices("GPU"):
        return tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0)) >= (8, 0)
    info = Path("/proc/cpuinfo")
    return info.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(info.read_text().split())


def engine_for(config: Config) -> Engine:
    precision = config.training.precision
    if precision == "auto":
        pays = settled(config.model.rnn_size) >= _NARROWEST_FOR_BFLOAT16 and has_fast_bfloat16()
        precision = "bfloat16" if pays else "float32"
    return Engine(precision, packed=not config.training.jit_compile)


def keep_freed_memory() -> None:
    """Stops glibc from handing each large tensor back to the system and faulting it in again.

    The heap is also offered to the kernel for huge pages, which large products read faster.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc, (trim_threshold, mmap_max, arena_max) = ctypes.CDLL(None), (-1, -4, -8)
    for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        libc.mallopt(option, value)
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(_HUGE_HEAP)):  # Only addresses: untouched pages take no memory.
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), ctypes.c_size_t(_HUGE_HEAP), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
