"""Showing progress in a terminal or a notebook, and importing TensorFlow without its notices."""

import contextlib
import functools
import gc
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from tqdm import tqdm

from maskgan_tf import errors
from maskgan_tf.errors import worded

_PACKAGE = logging.getLogger("maskgan_tf")
# Keras imports these whenever it can, which takes over a second. A command seldom needs them.
_OPTIONAL_FOR_KERAS = ("IPython", "matplotlib", "pandas", "scipy", "sklearn")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # A vocabulary is that many small lists, none of them garbage.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # TensorFlow reads it once, whoever imports it.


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


class WarmedBar(tqdm):
    """For a job whose first step includes a long start. Its estimate rests on the steps after that one."""

    _first_step: tuple[float, float] | None = None  # When it ended, and how much was then done.

    def update(self, n: float | None = 1) -> bool | None:
        self._first_step = self._first_step or (time.monotonic(), n or 0)
        return super().update(n)

    @property
    def format_dict(self) -> Any:
        ended, done = self._first_step or (0.0, 0)
        return super().format_dict | {"rate": (self.n - done) / max(time.monotonic() - ended, 1e-9)}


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
        record.msg = worded(record.getMessage())
        record.args = ()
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


@functools.cache
def import_tensorflow() -> None:
    """Some of TensorFlow's notices ignore every setting, so standard error is closed while it starts.

    A script that has imported it already is still spared the notices of its search for a GPU.
    """
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere, _hurried() if errors.is_command_line else contextlib.nullcontext():
            os.dup2(nowhere.fileno(), 2)
            import tensorflow as tf

            tf.config.list_physical_devices()
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextlib.contextmanager
def _hurried() -> Iterator[None]:
    """Makes importing TensorFlow as quick as a program that owns its process can."""
    gc.disable()  # Its millions of objects all stay alive, and collecting among them is slow.
    hidden = [name for name in _OPTIONAL_FOR_KERAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    linking = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)  # Few of its functions are ever called.
    try:
        yield
    finally:
        sys.setdlopenflags(linking)
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
