"""The signatures of graph code, and tracing it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import tensorflow as tf

from maskgan_tf.inference import work

TEXTS = tf.TensorSpec([None], tf.string)
IDS = tf.TensorSpec([None], tf.int32)
ROWS = tf.TensorSpec([None, None], tf.int32)
MASKS = tf.TensorSpec([None, None], tf.bool)
TEXT = tf.TensorSpec([], tf.string)
NUMBER = tf.TensorSpec([], tf.int32)
REAL = tf.TensorSpec([], tf.float32)
FLAG = tf.TensorSpec([], tf.bool)
FLAGS = tf.TensorSpec([None], tf.bool)

UNTIL_TRACED = -1  # As `eager_calls`, for a program whose callers must never wait for a graph.
_TRACER = ThreadPoolExecutor(1, "tracer")

Nest = TypeVar("Nest")


def compiled(function: Callable, *specs: object) -> Callable:
    """A function that is traced when it is first called, once for all sizes."""
    return tf.function(function, input_signature=specs, autograph=False)


class GraphFunction:
    """Graph code that takes and returns NumPy arrays.

    Tracing a graph takes a second or two, and one eager call a fraction of that. So a program that may make only a few
    calls asks for the first `eager_calls` to run eagerly. With `UNTIL_TRACED`, the second call starts the tracing in
    another thread, and calls run eagerly until that is done.
    """

    def __init__(self, function: Callable, specs: list[object], eager_calls: int = 0) -> None:
        self.traced = compiled(function, *specs)
        self._function = function
        self._specs = specs
        self._eager_calls = eager_calls
        self._calls = 0
        self._tracing: Future | None = None

    def __call__(self, *arguments: Any, is_long: bool = False) -> Any:
        """A call that `is_long` runs so many steps that it is worth tracing at once."""
        work.give_way()
        self._calls += 1
        if self._tracing and self._tracing.done():
            self._eager_calls = 0
        if is_long or (self._eager_calls != UNTIL_TRACED and self._calls > self._eager_calls):
            result = as_numpy(self.traced(*arguments))
            self._eager_calls = 0  # Only now, so that another thread's short call does not wait for the tracing.
            return result
        result = as_numpy(self._function(*map(_as_tensors, self._specs, arguments)))
        if self._eager_calls == UNTIL_TRACED and self._calls >= 2 and not self._tracing:
            self._tracing = _TRACER.submit(self.traced, *arguments)  # A graph's first run is slow too.
        return result


def _as_tensors(spec: Any, value: Any) -> Any:
    if isinstance(spec, tf.TensorSpec):
        return tf.convert_to_tensor(value, spec.dtype)
    return type(spec)(*map(_as_tensors, spec, value))


def as_numpy(nest: Nest) -> Nest:
    return tf.nest.map_structure(lambda tensor: None if tensor is None else tensor.numpy(), nest)
