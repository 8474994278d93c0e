"""The layers of a pretrained Transformer. They work on packed rows [N, H], so that padding costs nothing."""

from collections.abc import Callable

import tensorflow as tf

from maskgan_tf.models.compute import Compute
from maskgan_tf.models.layers import Layer
from maskgan_tf.models.settings import Sizes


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


def is_by_rows(inputs: int, outputs: int) -> bool:
    """A kernel's longer side comes first: results with rows of 3,072 floats collide in the cache, at half the speed."""
    return outputs > inputs


class Dense(Layer):
    def __init__(self, compute: Compute, inputs: int, outputs: int) -> None:
        super().__init__(compute)
        self.by_rows = is_by_rows(inputs, outputs)
        self.kernel = self.weight((outputs, inputs) if self.by_rows else (inputs, outputs))
        self.bias = self.weight((outputs,))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(matmul(x, self.kernel, self.compute, self.by_rows), self.bias)


class LayerNorm(Layer):
    def __init__(self, compute: Compute, sizes: Sizes) -> None:
        super().__init__(compute)
        self.epsilon = sizes.epsilon
        self.gain = self.weight((sizes.width,))
        self.bias = self.weight((sizes.width,))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
        return tf.nn.bias_add(centred * tf.math.rsqrt(variance + self.epsilon) * self.gain, self.bias)


class Block(Layer):
    """One Transformer layer, but for the attention itself, which needs to know how the rows are laid out."""

    def __init__(self, compute: Compute, sizes: Sizes) -> None:
        super().__init__(compute)
        self.query = Dense(compute, sizes.width, sizes.width)
        self.key_value = Dense(compute, sizes.width, 2 * sizes.width)
        self.mix = Dense(compute, sizes.width, sizes.width)
        self.attention_norm = LayerNorm(compute, sizes)
        self.expand = Dense(compute, sizes.width, sizes.inner_width)
        self.contract = Dense(compute, sizes.inner_width, sizes.width)
        self.output_norm = LayerNorm(compute, sizes)

    def call(self, x: tf.Tensor, attended: tf.Tensor) -> tf.Tensor:
        """The layer's output [N, H], from its input and what attention found."""
        x = self.attention_norm(x + self.mix(attended))
        return self.output_norm(x + self.contract(tf.nn.gelu(self.expand(x))))
