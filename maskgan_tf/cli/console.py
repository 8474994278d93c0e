"""Standard output for results; standard error for progress, free of TensorFlow's chatter."""

import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from maskgan_tf import errors, progress
from maskgan_tf.data import strict_json

# What a terminal would obey: control codes but the tab and the line feed, and the overrides of writing direction.
_CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def safe(text: str) -> str:
    """The text with its control codes spelt out, such as `\\x1b`, so that a terminal shows them and obeys none."""
    return _CONTROL_CODES.sub(lambda match: ascii(match[0])[1:-1], text)


def print_text(text: str) -> None:
    """Prints a result: `safe` at a terminal, and exactly as it is to a file or a pipe."""
    print(safe(text) if sys.stdout.isatty() else text)


class _SafeHandler(progress.LineHandler):
    def format(self, record: logging.LogRecord) -> str:
        return safe(record.getMessage())


def set_up() -> None:
    errors.is_command_line = True
    for stream, on_error in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=on_error)
    logger = logging.getLogger("maskgan_tf")
    logger.handlers, logger.propagate = [_SafeHandler()], False
    logger.setLevel(logging.INFO)
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or the first process takes all of a GPU's memory.
    os.environ["KERAS_BACKEND"] = "tensorflow"


def be_verbose() -> None:
    logging.getLogger("maskgan_tf").setLevel(logging.DEBUG)


def load_tensorflow() -> None:
    """Imports TensorFlow, and keeps it quiet."""
    progress.import_tensorflow()
    import tensorflow as tf

    tf.debugging.disable_traceback_filtering()  # It slows every op that is run eagerly or traced.
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def print_json(value: Any) -> None:
    print(strict_json.dumps(value, _CONTROL_CODES))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [[safe(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
