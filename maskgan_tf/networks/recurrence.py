"""The LSTM recurrence over packed sequences, with a hand-written gradient.

Only the product with the previous state has to wait for the step before, so only it is in the loop:
the caller projects all inputs in one product, and the backward pass gathers the recurrent kernel's
gradient into one product too. Rows come sorted from longest to shortest and step after step, so the
rows still running at a step are a leading slice, and nothing is computed past a row's end.

The loops are not unrolled: one trace serves every batch size and length.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from maskgan_tf.networks import ops


def cell(z: tf.Tensor, c: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tuple[tf.Tensor, ...]]:
    """One step from the pre-activations z [B, 4H], in Keras's order: new h, new c and the gates."""
    i, f, g, o = tf.split(z, 4, axis=1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    c = f * c + i * g
    squashed = tf.tanh(c)
    return o * squashed, c, (i, f, g, o, squashed)


def recur(
    projected: tf.Tensor,
    kernel: tf.Tensor,
    h0: tf.Tensor,
    c0: tf.Tensor,
    mask: tf.Tensor | None,
    sizes: tf.Tensor,
    engine: ops.Engine,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs one layer.

    Args:
        projected: float32 [N, 4H], the input's share of the pre-activations, packed.
        kernel: [H, 4H], in the type that products use.
        h0, c0: float32 [B, H], the first state.
        mask: [B, H] dropout on the previous h, or None.
        sizes: int32 [steps], rows running at each step; they sum to N. At least one step.
        engine: unless it is `packed`, every size is B, which keeps shapes fixed.

    Returns:
        h and c after every step, each [N, H], packed like the input.
    """
    steps, offsets = tf.size(sizes), tf.cumsum(sizes, exclusive=True)
    width, shrinks = h0.shape[1], engine.packed
    rows = None if shrinks else h0.shape[0]

    def running(x: tf.Tensor, start: Any, size: Any) -> tf.Tensor:
        size = size if shrinks else ops.dimension(h0, 0)
        return tf.slice(x, [start, 0], [size, x.shape[1]])

    def tape(columns: int = width) -> tf.TensorArray:
        return tf.TensorArray(
            tf.float32, steps, element_shape=[rows, columns], infer_shape=False, clear_after_read=False
        )

    def loop(goes_on: Callable, body: Callable, *start: Any) -> tuple:
        state = tf.TensorShape([rows, width])
        shapes = (tf.TensorShape([]), state, state, [None] * len(start[-1]))
        return tf.while_loop(lambda t, *_: goes_on(t), body, start, shapes, parallel_iterations=1)

    def product(x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.matmul(tf.cast(x, matrix.dtype), matrix), tf.float32)

    def layer(*inputs: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable]:
        projected, kernel, h0, c0 = map(tf.stop_gradient, inputs)

        def forward(t: tf.Tensor, h: tf.Tensor, c: tf.Tensor, tapes: list) -> tuple:
            size = tf.gather(sizes, t)
            h, c = running(h, 0, size), running(c, 0, size)
            if mask is not None:
                h *= running(mask, 0, size)
            new_h, new_c, gates = cell(running(projected, tf.gather(offsets, t), size) + product(h, kernel), c)
            values = (new_h, new_c, h, c, *gates)[: len(tapes)]
            return t + 1, new_h, new_c, [a.write(t, v) for a, v in zip(tapes, values, strict=True)]

        tapes = [tape() for _ in range(9 if engine.trains else 2)]
        hs, cs, *kept = loop(lambda t: t < steps, forward, 0, h0, c0, tapes)[-1]

        def gradient(d_hs: tf.Tensor, d_cs: tf.Tensor) -> tuple[tf.Tensor, ...]:
            read_hs, *saved = kept
            transposed = tf.transpose(kernel)  # Once: a product that transposes runs at half the speed.

            def grown(x: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
                return tf.pad(x, [[0, size - tf.shape(x)[0]], [0, 0]]) if shrinks else x

            def backward(t: tf.Tensor, dh: tf.Tensor, dc: tf.Tensor, tapes: list) -> tuple:
                size, start = tf.gather(sizes, t), tf.gather(offsets, t)
                c, i, f, g, o, squashed = (array.read(t) for array in saved)
                dh = grown(dh, size) + running(d_hs, start, size)
                dc = grown(dc, size) + running(d_cs, start, size) + tf.raw_ops.TanhGrad(y=squashed, dy=dh * o)
                dz = tf.concat(
                    [
                        tf.raw_ops.SigmoidGrad(y=i, dy=dc * g),
                        tf.raw_ops.SigmoidGrad(y=f, dy=dc * c),
                        tf.raw_ops.TanhGrad(y=g, dy=dc * i),
                        tf.raw_ops.SigmoidGrad(y=o, dy=dh * squashed),
                    ],
                    axis=1,
                )
                dh = product(dz, transposed)
                if mask is not None:
                    dh *= running(mask, 0, size)
                return t - 1, dh, dc * f, [tapes[0].write(t, dz)]

            zeros = running(tf.zeros_like(h0), 0, 0)
            _, dh, dc, (dzs,) = loop(lambda t: t >= 0, backward, steps - 1, zeros, zeros, [tape(4 * width)])
            d_projected = tf.ensure_shape(dzs.concat(), projected.shape)
            read = tf.transpose(tf.cast(read_hs.concat(), kernel.dtype))
            d_kernel = tf.matmul(read, tf.cast(d_projected, kernel.dtype))
            return d_projected, d_kernel, grown(dh, tf.shape(h0)[0]), grown(dc, tf.shape(h0)[0])

        packed_shape = [projected.shape[0], width]
        return (tf.ensure_shape(hs.concat(), packed_shape), tf.ensure_shape(cs.concat(), packed_shape)), gradient

    inputs = (projected, kernel, h0, c0)
    return tf.custom_gradient(layer)(*inputs) if engine.trains else layer(*inputs)[0]
