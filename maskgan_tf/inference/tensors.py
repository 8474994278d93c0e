"""Between Python and the graphs."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

import tensorflow as tf

TEXTS = tf.TensorSpec([None], tf.string)
IDS = tf.TensorSpec([None], tf.int32)
ROWS = tf.TensorSpec([None, None], tf.int32)
MASKS = tf.TensorSpec([None, None], tf.bool)
TEXT = tf.TensorSpec([], tf.string)
NUMBER = tf.TensorSpec([], tf.int32)

NOT_UNICODE = "The text holds half of a character (a lone surrogate)."
# Those from \udc80 to \udcff are let through: they stand for bytes of the command line that were no UTF-8.
_LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")

Nest = TypeVar("Nest")


def compiled(function: Callable, *specs: object) -> Callable:
    """Traced when it is first called, and then once for all sizes."""
    return tf.function(function, input_signature=specs, autograph=False)


def as_numpy(nest: Nest) -> Nest:
    return tf.nest.map_structure(lambda tensor: tensor.numpy(), nest)


def is_unicode(text: str) -> bool:
    """Whether `to_tensor` can take it."""
    return _LONE_SURROGATE.search(text) is None


def to_tensor(texts: Iterable[str]) -> tf.Tensor:
    return tf.constant([text.encode("utf-8", "surrogateescape") for text in texts], tf.string)


def to_text(value: bytes) -> str:
    return value.decode("utf-8", "surrogateescape")
