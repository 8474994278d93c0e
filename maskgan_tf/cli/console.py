"""Standard output for results; standard error for progress, free of TensorFlow's chatter."""

import gc
import io
import json
import logging
import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), sys.stderr)


def set_up() -> None:
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    logger = logging.getLogger("maskgan_tf")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"


def load_tensorflow() -> None:
    """Imports TensorFlow. Some of its notices ignore every setting, so the descriptor is closed to them."""
    if "tensorflow" in sys.modules:
        return
    saved = os.dup(2)
    gc.disable()  # Its millions of objects all stay alive, and collecting among them is slow.
    # Keras imports matplotlib whenever it can, which takes a second that only a report needs.
    hidden = sys.modules.setdefault("matplotlib", None) is None  # type: ignore[arg-type]
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            import tensorflow as tf

            tf.config.list_physical_devices()
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        if hidden:
            del sys.modules["matplotlib"]
        gc.freeze()
        gc.enable()
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    print(json.dumps(_finite(value), ensure_ascii=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
