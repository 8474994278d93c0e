"""A base for hand-written Keras layers, and the names under which weights are stored."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar

import keras
import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.models.compute import Compute

Initializer = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
Variables = dict[str, keras.Variable]
Weights = Mapping[str, np.ndarray]

LARGE = 100_000  # A weight of more numbers than this is worth not copying.
_SPARE_NUMBERS = 100_000  # Room for the critic, which a stored model may lack.
_ALIGNMENT = 64  # In bytes.
_numbers_left: ContextVar[float] = ContextVar("numbers_left", default=math.inf)


def values_of(variables: Mapping[str, keras.Variable | tf.Variable]) -> dict[str, np.ndarray]:
    """Read-only arrays of the present values. On a CPU they take no memory until their variables next change."""
    return {name: np.asarray(tf.convert_to_tensor(variable)) for name, variable in variables.items()}


def moved(value: np.ndarray, variable: keras.Variable) -> np.ndarray:
    """Assigns an array, and returns an equal one that shares the variable's memory."""
    # TensorFlow copies an array twice to convert it, and not at all to borrow one that is aligned.
    # NumPy would ask for huge pages, which a virtual machine is slow to hand out.
    buffer = np.frombuffer(bytearray(value.nbytes + _ALIGNMENT), np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    aligned = buffer[start : start + value.nbytes].view(value.dtype).reshape(value.shape)
    aligned[...] = value
    variable.assign(tf.experimental.dlpack.from_dlpack(aligned.__dlpack__()))
    return np.asarray(tf.convert_to_tensor(variable))


@contextlib.contextmanager
def no_larger_than(weights: Weights) -> Iterator[None]:
    """Refuses to build more than the stored weights can fill, so that a file's settings cannot use up the memory."""
    previous = _numbers_left.set(sum(array.size for array in weights.values()) + _SPARE_NUMBERS)
    try:
        yield
    finally:
        _numbers_left.reset(previous)


class Layer(keras.layers.Layer):
    """A layer that makes its weights at once, as zeros, so that loading a model draws no random numbers."""

    def __init__(self, compute: Compute) -> None:
        super().__init__(dtype="float32")
        self.compute = compute
        self.built = True

    def weight(
        self, shape: Sequence[int], initial: Initializer | None = None, rate_factor: float = 1
    ) -> keras.Variable:
        """Adds a weight.

        Args:
            initial: what `Family.initialize` draws its first value from.
            rate_factor: multiplies its learning rate. A new weight among pretrained ones has further to go.
        """
        _numbers_left.set(_numbers_left.get() - math.prod(shape))
        if _numbers_left.get() < 0:
            raise UserError("The model's weights do not fit its settings, which ask for more. Restore it from a copy.")
        will_be_loaded = _numbers_left.get() < math.inf and math.prod(shape) > LARGE
        variable = self.add_weight(shape=tuple(shape), initializer=_untouched if will_be_loaded else "zeros")
        variable.initial = initial
        variable.rate_factor = rate_factor
        return variable


class Score(Layer):
    """A linear map of features [N, H] to one number [N]."""

    def __init__(self, compute: Compute, size: int) -> None:
        super().__init__(compute)
        self.kernel = self.weight((size, 1), normal(0.01))
        self.bias = self.weight((1,))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(features * tf.transpose(self.kernel), axis=1) + self.bias


def _untouched(shape: Sequence[int], dtype: str) -> tf.Tensor:
    """Unlike zeros, it takes no memory before it is assigned."""
    return tf.raw_ops.Empty(shape=shape, dtype=dtype, init=False)


def glorot(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    limit = np.sqrt(6 / (np.prod(shape[:-1]) + shape[-1]))
    return rng.uniform(-limit, limit, shape)


def normal(deviation: float) -> Initializer:
    return lambda rng, shape: rng.normal(0, deviation, shape)


def constant(value: float | np.ndarray) -> Initializer:
    return lambda rng, shape: np.broadcast_to(value, shape)


def contents(root: keras.Layer) -> dict[str, keras.Layer | keras.Variable]:
    """Every layer and weight under `root`, by its path of attributes, such as `generator.embedding.table`.

    Keras's own names depend on how many layers a process has made. What is shared goes by its first path. A weight that
    no public attribute holds, as in most stock layers, goes by its place among its layer's weights.
    """
    found: dict[int, tuple[str, keras.Layer | keras.Variable]] = {}

    def visit(path: str, value: object) -> None:
        if isinstance(value, keras.Layer | keras.Variable):
            if id(value) in found:
                return
            found[id(value)] = path, value
        for name, child in _children(value):
            visit(f"{path}.{name}" if path else name, child)

    visit("", root)
    return {path: part for path, part in found.values() if part is not root}


def _children(value: object) -> list[tuple[str, object]]:
    if isinstance(value, keras.Layer):
        public = [(name, item) for name, item in vars(value).items() if not name.startswith("_")]
        return public + [(f"{weight.name}_{index}", weight) for index, weight in enumerate(value.weights)]
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [(str(index), item) for index, item in enumerate(value)]
    return []
