"""The layers of a pretrained Transformer. They work on packed rows [N, H], so that padding costs nothing."""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.models.compute import Compute, Size
from maskgan_tf.models.layers import Layer, normal
from maskgan_tf.models.positions import Positions
from maskgan_tf.models.settings import Sizes

ACTIVATIONS = {"gelu": tf.nn.gelu, "gelu_tanh": functools.partial(tf.nn.gelu, approximate=True), "silu": tf.nn.silu}
_ADAPTER_RATE_FACTOR = 16
_ROW_MULTIPLE = 32


def padded_rows(x: tf.Tensor, compute: Compute) -> tf.Tensor:
    """x [N, ...] with some rows of zeros after it, so that bfloat16 products come in few shapes.

    oneDNN compiles each shape, which takes a millisecond and holds 0.7 MB, and it keeps over a thousand of them.
    """
    if compute.dtype == "float32" or not compute.packed:
        return x
    return tf.pad(x, [[0, -tf.shape(x)[0] % _ROW_MULTIPLE], *[[0, 0]] * (len(x.shape) - 1)])


def first_rows(x: tf.Tensor, count: Size) -> tf.Tensor:
    """x[:count] for x [N, W]. The gradient of `tf.slice` is several times as quick as that of indexing."""
    return tf.slice(x, [0, 0], [count, x.shape[1]])


class PaddedPositions(Positions):
    """Positions whose list has `padded_rows`. The spare rows repeat the first place, and `put` drops them."""

    def __init__(self, mask: tf.Tensor, compute: Compute) -> None:
        super().__init__(mask, compute)
        self._exact = copy.copy(self)
        self.flat = padded_rows(self.flat, compute)

    def put(self, values: tf.Tensor) -> tf.Tensor:
        if self.flat is not self._exact.flat:
            values = first_rows(values, tf.size(self._exact.flat))
        return Positions.put(self._exact, values)


def matmul(x: tf.Tensor, kernel: tf.Tensor, compute: Compute, by_rows: bool) -> tf.Tensor:
    """x [N, I] times a kernel [I, O] or, `by_rows`, [O, I]. Neither it nor its gradient transposes the kernel.

    On a CPU without oneDNN, TensorFlow's own gradients here and in the word head make a step a quarter slower.
    """

    def with_gradient(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            if by_rows:
                return compute.matmul(dy, kernel), compute.matmul(tf.transpose(dy), x)
            return compute.matmul_rows(dy, kernel), compute.matmul(tf.transpose(x), dy)

        return compute.matmul_rows(x, kernel) if by_rows else compute.matmul(x, kernel), gradient

    kernel = tf.convert_to_tensor(kernel)
    return tf.custom_gradient(with_gradient)(x, kernel) if compute.trains else with_gradient(x, kernel)[0]


def frozen_matmul(x: tf.Tensor, kernel: tf.Tensor, compute: Compute, by_rows: bool) -> tf.Tensor:
    """`matmul` for a kernel that needs no gradient, which makes a smaller graph."""
    kernel = compute.operand(kernel)
    forward, backward = (compute.matmul_rows, compute.matmul) if by_rows else (compute.matmul, compute.matmul_rows)
    if not compute.trains:
        return forward(x, kernel)
    return tf.custom_gradient(lambda x: (forward(x, kernel), lambda dy: backward(dy, kernel)))(x)


def is_by_rows(inputs: int, outputs: int) -> bool:
    """A kernel's longer side comes first: results with rows of 3,072 floats collide in the cache, at half the speed."""
    return outputs > inputs


def stored_kernel(matrix: np.ndarray) -> np.ndarray:
    """A matrix [outputs, inputs], which is how PyTorch's `Linear` has it, as `Dense` stores it."""
    outputs, inputs = matrix.shape
    return matrix if is_by_rows(inputs, outputs) else matrix.T


class Adapter(Layer):
    """A low-rank update of a frozen kernel: LoRA (Hu et al., 2021). It starts as no change."""

    def __init__(self, compute: Compute, inputs: int, outputs: int, rank: int) -> None:
        super().__init__(compute)
        self.down = self.weight((inputs, rank), normal(inputs**-0.5), _ADAPTER_RATE_FACTOR)
        self.up = self.weight((rank, outputs), None, _ADAPTER_RATE_FACTOR)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.matmul(x, self.down), self.up)


class Dense(Layer):
    def __init__(
        self, compute: Compute, inputs: int, outputs: int, has_bias: bool = True, adapter_rank: int = 0
    ) -> None:
        super().__init__(compute)
        self.by_rows = is_by_rows(inputs, outputs)
        self.kernel = self.weight((outputs, inputs) if self.by_rows else (inputs, outputs))
        self.bias = self.weight((outputs,)) if has_bias else None
        self.adapter = Adapter(compute, inputs, outputs, adapter_rank) if adapter_rank else None
        self._is_merged = False

    def call(self, x: tf.Tensor) -> tf.Tensor:
        multiply = matmul if self.kernel.trainable else frozen_matmul
        y = multiply(x, self.kernel, self.compute, self.by_rows)
        if self.adapter is not None and not self._is_merged:
            y += self.adapter(x)
        return _with_bias(y, self.bias)

    def merge_adapter(self) -> None:
        """Moves the adapter's update into the kernel, where it costs nothing. It can then learn no more."""
        if self.adapter is not None:
            update = tf.matmul(self.adapter.down, self.adapter.up)
            self.kernel.assign_add(tf.transpose(update) if self.by_rows else update)
            self.adapter.up.assign(tf.zeros(self.adapter.up.shape))
            self._is_merged = True


class Norm(Layer):
    """LayerNorm or RMSNorm, as `sizes` says. RMSNorm does not centre, and has no bias."""

    def __init__(self, compute: Compute, sizes: Sizes) -> None:
        super().__init__(compute)
        self.epsilon = sizes.epsilon
        self.centres = sizes.norm == "layer"
        self.gain = self.weight((sizes.width,))
        self.bias = self.weight((sizes.width,)) if self.centres and sizes.biases else None

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if self.centres:
            x -= tf.reduce_mean(x, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(x), axis=1, keepdims=True)
        return _with_bias(x * tf.math.rsqrt(variance + self.epsilon) * self.gain, self.bias)


def _with_bias(x: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    return x if bias is None else tf.nn.bias_add(x, bias)


class Rotation(NamedTuple):
    """The rotary positions of N rows. Feature i of a head's first half turns with feature i of its second half."""

    cos: tf.Tensor  # [N, 1, head width / 2]
    sin: tf.Tensor

    @classmethod
    def at(cls, positions: tf.Tensor, head_width: int, base: float) -> "Rotation":
        """For positions int32 [N]."""
        frequencies = (base ** (-np.arange(0, head_width, 2) / head_width)).astype(np.float32)
        angles = tf.cast(positions, tf.float32)[:, None, None] * frequencies
        return cls(tf.cos(angles), tf.sin(angles))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Turns queries or keys [N, heads * head width]."""
        width = x.shape[1]
        head_width = 2 * self.cos.shape[2]
        first, second = tf.split(tf.reshape(x, [-1, width // head_width, head_width]), 2, axis=2)
        turned = tf.concat([first * self.cos - second * self.sin, second * self.cos + first * self.sin], axis=2)
        return tf.reshape(turned, [-1, width])


class Block(Layer):
    """One Transformer layer, but for the attention itself, which needs to know how the rows are laid out:

    source = block.attention_input(x)
    keys, values = block.keys_and_values(source, rotation)
    x = block(x, attention(block.queries(source, rotation), keys, values))
    """

    def __init__(self, compute: Compute, sizes: Sizes, has_attention_norm: bool = True, adapter_rank: int = 0) -> None:
        """ModernBERT's first layer has no norm for attention, since its embedding ends in one."""
        super().__init__(compute)
        self.sizes = sizes
        dense = functools.partial(Dense, compute, has_bias=sizes.biases)
        self.query = dense(sizes.width, sizes.width)
        self.key_value = dense(sizes.width, 2 * sizes.key_width, adapter_rank=adapter_rank)
        self.mix = dense(sizes.width, sizes.width)
        self.attention_norm = Norm(compute, sizes) if has_attention_norm else None
        self.expand = dense(sizes.width, sizes.inner_width, adapter_rank=adapter_rank)  # Before the activation.
        self.multiplier = dense(sizes.width, sizes.inner_width) if sizes.gated else None
        self.contract = dense(sizes.inner_width, sizes.width, adapter_rank=adapter_rank)
        self.output_norm = Norm(compute, sizes)  # That of the feed-forward layer.

    def train_only_adapters(self) -> None:
        adapters = [dense.adapter for dense in self._adaptable() if dense.adapter is not None]
        kept = {id(weight) for adapter in adapters for weight in adapter.weights}
        for weight in self.weights:
            weight.trainable = id(weight) in kept

    def merge_adapters(self) -> None:
        for dense in self._adaptable():
            dense.merge_adapter()

    def _adaptable(self) -> tuple[Dense, ...]:
        return self.key_value, self.expand, self.contract

    def attention_input(self, x: tf.Tensor) -> tf.Tensor:
        """[N, H]: what queries, keys and values are made from."""
        return self.attention_norm(x) if self.sizes.norm_first and self.attention_norm is not None else x

    def keys_and_values(self, source: tf.Tensor, rotation: Rotation | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Each [N, key width]."""
        keys, values = tf.split(self.key_value(source), 2, axis=1)
        return keys if rotation is None else rotation(keys), values

    def queries(self, source: tf.Tensor, rotation: Rotation | None = None) -> tf.Tensor:
        """[N, H], already scaled. With grouped keys, query head h attends with key head h // (heads / key heads)."""
        queries = self.query(source) * self.sizes.head_width**-0.5
        return queries if rotation is None else rotation(queries)

    def call(self, x: tf.Tensor, attended: tf.Tensor) -> tf.Tensor:
        """The layer's output [N, H], from its input and what attention found."""
        x += self.mix(attended)
        if self.sizes.norm_first:
            return x + self._feed_forward(self.output_norm(x))
        if self.attention_norm is not None:
            x = self.attention_norm(x)
        return self.output_norm(x + self._feed_forward(x))

    def _feed_forward(self, x: tf.Tensor) -> tf.Tensor:
        inner = ACTIVATIONS[self.sizes.activation](self.expand(x))
        return self.contract(inner if self.multiplier is None else inner * self.multiplier(x))
