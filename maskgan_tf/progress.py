"""Showing progress in a terminal or a notebook, and importing TensorFlow without its notices."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from tqdm import tqdm

_PACKAGE = logging.getLogger("maskgan_tf")


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _stream() -> TextIO:
    """A notebook paints standard error as a fault, so there progress goes to standard output."""
    return sys.stdout if _in_notebook() else sys.stderr


def bar(items: Iterable | None = None, shown: bool = True, **options: Any) -> tqdm:
    """A progress bar. It is disabled unless the package's lines of progress are shown, and a person is watching."""
    is_watched = _in_notebook() or sys.stderr.isatty()
    shown = shown and is_watched and _PACKAGE.isEnabledFor(logging.INFO)
    return tqdm(items, file=_stream(), leave=False, disable=not shown, **options)


class LineHandler(logging.Handler):
    """Prints the package's messages above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + self.format(record), _stream())


class _SharedHandler(LineHandler):
    """Gives a message to the caller's own handlers if they would have had it, and otherwise prints it."""

    def __init__(self) -> None:
        super().__init__()
        self._callers_level = _PACKAGE.getEffectiveLevel() if logging.root.handlers and _PACKAGE.propagate else None

    def emit(self, record: logging.LogRecord) -> None:
        if self._callers_level is not None and record.levelno >= self._callers_level:
            logging.root.callHandlers(record)
        else:
            super().emit(record)


@contextlib.contextmanager
def shown(quiet: bool = False) -> Iterator[None]:
    """In this block the package shows its progress or, if `quiet`, only its warnings. Logging is then as it was."""
    level = _PACKAGE.level
    propagate = _PACKAGE.propagate
    handlers = _PACKAGE.handlers
    if not handlers:
        _PACKAGE.handlers = [_SharedHandler()]
        _PACKAGE.propagate = False
    if quiet or not handlers:
        _PACKAGE.setLevel(logging.WARNING if quiet else min(logging.INFO, _PACKAGE.getEffectiveLevel()))
    try:
        yield
    finally:
        _PACKAGE.handlers = handlers
        _PACKAGE.propagate = propagate
        _PACKAGE.setLevel(level)


def import_tensorflow() -> None:
    """Some of TensorFlow's notices ignore every setting, so standard error is closed while it starts."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            import tensorflow as tf

            tf.config.list_physical_devices()
    finally:
        os.dup2(saved, 2)
        os.close(saved)
