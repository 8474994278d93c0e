"""A base for hand-written Keras layers, and the names under which weights are stored."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from maskgan_tf.models.compute import Compute

Initializer = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
Variables = dict[str, keras.Variable]
Weights = Mapping[str, np.ndarray]

# Keras's own lists of all that a layer holds. They name only what no other attribute does.
_KERAS_LISTS = ("_layers", "_trainable_variables", "_non_trainable_variables")


def values_of(variables: Mapping[str, keras.Variable | tf.Variable]) -> dict[str, np.ndarray]:
    """Read-only arrays of the present values. On a CPU they take no memory until their variables next change."""
    return {name: np.asarray(tf.convert_to_tensor(variable)) for name, variable in variables.items()}


class Part(keras.layers.Layer):
    """A layer that makes its weights at once, as zeros, so that loading a model draws no random numbers."""

    def __init__(self, compute: Compute) -> None:
        super().__init__(dtype="float32")
        self.compute = compute
        self.built = True

    def weight(self, shape: Sequence[int], initial: Initializer | None = None) -> keras.Variable:
        """Adds a weight, whose first value `Family.initialize` draws from `initial`."""
        variable = self.add_weight(shape=tuple(shape), initializer="zeros")
        variable.initial = initial
        return variable


class Score(Part):
    """A linear map of features [N, H] to one number [N]."""

    def __init__(self, compute: Compute, size: int) -> None:
        super().__init__(compute)
        self.kernel = self.weight((size, 1), normal(0.01))
        self.bias = self.weight((1,))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(features * tf.transpose(self.kernel), axis=1) + self.bias


def glorot(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    limit = np.sqrt(6 / (np.prod(shape[:-1]) + shape[-1]))
    return rng.uniform(-limit, limit, shape)


def normal(deviation: float) -> Initializer:
    return lambda rng, shape: rng.normal(0, deviation, shape)


def constant(value: float | np.ndarray) -> Initializer:
    return lambda rng, shape: np.broadcast_to(value, shape)


def contents(root: keras.Layer) -> dict[str, keras.Layer | keras.Variable]:
    """Every layer and weight under `root`, by its path of attributes, such as `generator.embedding.table`.

    Keras's own names depend on how many layers a process has made. What is shared goes by its first path.
    """
    seen = {id(root)}

    def children(value: object) -> list[tuple[str, object]]:
        if isinstance(value, keras.Layer):
            attributes = sorted(vars(value).items(), key=lambda item: item[0] in _KERAS_LISTS)
            return [(name.lstrip("_"), item) for name, item in attributes if not name.startswith("_self_")]
        if isinstance(value, Mapping):
            return [(str(key), item) for key, item in value.items()]
        if isinstance(value, list | tuple):
            return [(str(index), item) for index, item in enumerate(value)]
        return []

    def walk(prefix: str, parent: object) -> Iterator[tuple[str, keras.Layer | keras.Variable]]:
        for name, child in children(parent):
            if isinstance(child, keras.Layer | keras.Variable):
                if id(child) in seen:
                    continue
                seen.add(id(child))
                yield prefix + name, child
            yield from walk(f"{prefix}{name}.", child)

    return dict(walk("", root))
