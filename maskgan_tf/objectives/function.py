"""A user's own function of texts: loading it, calling it, and checking what it returns. Loads no TensorFlow."""

import contextlib
import hashlib
import inspect
import itertools
import math
import reprlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import SupportsFloat, TypeVar

import numpy as np

from maskgan_tf import user_code
from maskgan_tf.config import FUNCTION_SECONDS
from maskgan_tf.errors import FunctionError, UserError

Function = Callable[[list[str]], Iterable[SupportsFloat] | np.ndarray]
Result = TypeVar("Result")

BATCH_TEXTS = 64
_CACHED_TEXTS = 200_000
_CONTRACT = "It must take a list of texts, and return a list with one number for each."


class _OutOfTime(BaseException):
    """Not an `Exception`, so that a function which catches its own errors lets it pass."""


class TextFunction:
    """Scores texts with a user's function, which sees each distinct text once.

    Attributes:
        name: the function's own name.
        name_digest, source_digest: of its module's name and its own, and of its module's code. They tell functions
            apart, and can be stored without naming anything that could be run.
        seconds: the limit on one call.
        limit_flag: the flag that sets that limit, for the message.
    """

    def __init__(self, function: Function, name: str, path: Path | None = None) -> None:
        module = path.stem if path else getattr(function, "__module__", "").rpartition(".")[2]
        self.name = name
        self.name_digest = _digest(f"{module}:{name}".encode())
        self.source_digest = _digest(name.encode() + (path.read_bytes() if path else _source_of(function)))
        self.seconds = FUNCTION_SECONDS
        self.limit_flag: str | None = None
        self._function = function
        self._cache: dict[str, float] = {}

    @classmethod
    def of(cls, function: Function | str, flag: str) -> "TextFunction":
        """Takes a callable, or runs the file that "FILE.py:NAME" names. Never pass a name that was stored."""
        if isinstance(function, TextFunction):
            return function
        if isinstance(function, str):
            return cls(*user_code.load(function, flag))
        if not callable(function):
            raise UserError(f"{flag} takes a function, or its FILE.py:NAME; got {reprlib.repr(function)}.")
        return cls(function, getattr(function, "__name__", type(function).__name__))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """float64 [N], all finite. Raises `FunctionError` for whatever the function does wrong."""
        new = [text for text in dict.fromkeys(texts) if text not in self._cache]
        for start in range(0, len(new), BATCH_TEXTS):
            batch = new[start : start + BATCH_TEXTS]
            self._cache.update(zip(batch, self._score(batch), strict=True))
        scores = np.array([self._cache[text] for text in texts], np.float64)
        if len(self._cache) > _CACHED_TEXTS:
            self._cache = dict(itertools.islice(self._cache.items(), len(self._cache) - _CACHED_TEXTS // 2, None))
        return scores

    def _score(self, texts: list[str]) -> list[float]:
        def call() -> object:
            returned = self._function(list(texts))
            # A generator does its work, and raises its errors, as it is read.
            return list(itertools.islice(returned, len(texts) + 1)) if isinstance(returned, Iterator) else returned

        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
                returned = _within(self.seconds, call)
        except _OutOfTime:
            remedy = f" Make it faster, or raise {self.limit_flag}." if self.limit_flag else ""
            raise FunctionError(
                f"The function {self.name} took more than {self.seconds:g} seconds for {len(texts)} texts.{remedy}"
            ) from None
        except (Exception, SystemExit) as error:
            trace = user_code.own_traceback(error, __file__, futures.Future.result.__code__.co_filename)
            raise FunctionError(f"The function {self.name} failed. {_CONTRACT}\n{trace}") from error
        return self._numbers(returned, texts)

    def _numbers(self, returned: object, texts: list[str]) -> list[float]:
        if hasattr(returned, "numpy") and not hasattr(returned, "tolist"):  # A TensorFlow tensor.
            returned = returned.numpy()
        if hasattr(returned, "tolist"):
            returned = returned.tolist()
        if not isinstance(returned, Sequence) or isinstance(returned, str | bytes | Mapping):
            raise FunctionError(f"The function {self.name} returned {reprlib.repr(returned)}. {_CONTRACT}")
        if len(returned) != len(texts):
            raise FunctionError(
                f"The function {self.name} returned a list of length {len(returned)} for {len(texts)} texts. "
                f"{_CONTRACT}"
            )
        numbers = [_as_float(value) for value in returned]
        for text, value, number in zip(texts, returned, numbers, strict=True):
            if not math.isfinite(number):
                raise FunctionError(
                    f"The function {self.name} returned {reprlib.repr(value)} for {text[:200]!r}. Every score must be "
                    "one finite number, not a list, NaN, infinity or None: give a text that cannot be scored a low one."
                )
        return numbers


def _as_float(value: object) -> float:
    """NaN for whatever is no number. A list of one number, as in an array of shape [N, 1], is that number."""
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, SupportsFloat) and not isinstance(value, str):
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
            return float(value)
    return math.nan


def _source_of(function: Function) -> bytes:
    """The file that defines a function. Empty if there is none, as at Python's prompt."""
    try:
        return Path(inspect.getfile(function)).read_bytes()
    except (TypeError, OSError):
        return b""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _within(seconds: float, call: Callable[[], Result]) -> Result:
    """Raises `_OutOfTime` after so many seconds. Only the main thread can be interrupted; others stop waiting."""
    if threading.current_thread() is not threading.main_thread():
        return _in_a_thread(seconds, call)

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    previous_handler = signal.signal(signal.SIGALRM, interrupt)
    previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)  # It repeats, in case one is swallowed.
    try:
        return call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)
        signal.signal(signal.SIGALRM, previous_handler)


def _in_a_thread(seconds: float, call: Callable[[], Result]) -> Result:
    future: futures.Future[Result] = futures.Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # An executor's thread would keep the program from ending.
    if not futures.wait([future], seconds).done:
        raise _OutOfTime
    return future.result()
