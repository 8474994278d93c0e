"""The LSTM recurrence over packed sequences, with a hand-written gradient.

Only the product with the previous state has to wait for the step before, so only it is in the loop:
the caller projects all inputs in one product, and the backward pass gathers the recurrent kernel's
gradient into one product too. Rows come sorted from longest to shortest and step after step, so the
rows still running at a step are a leading slice, and nothing is computed past a row's end.

The loops are not unrolled: one trace serves every batch size and length, and every layer of a width.
"""

import functools
from collections.abc import Callable

import tensorflow as tf

from maskgan_tf.models.compute import Compute, Size, dimension


def cell(z: tf.Tensor, c: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tuple[tf.Tensor, ...]]:
    """One step from the pre-activations z [B, 4H], in Keras's order: new h, new c and the gates."""
    i, f, g, o = tf.split(z, 4, axis=1)
    i = tf.sigmoid(i)
    f = tf.sigmoid(f)
    g = tf.tanh(g)
    o = tf.sigmoid(o)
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
    compute: Compute,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs one layer.

    Args:
        projected: [N, 4H], the input's share of the pre-activations, packed.
        kernel: [H, 4H]. Both are in the type that products use, and so are their gradients.
        h0, c0: float32 [B, H], the first state.
        mask: [B, H] dropout on the previous h, or None.
        sizes: int32 [steps], rows running at each step; they sum to N. At least one step.
        compute: unless it is `packed`, every size is B, which keeps shapes fixed.

    Returns:
        h and c after every step, each [N, H], packed like the input.
    """
    loops = _loops(h0.shape[1], compute, mask is not None)
    masks = () if mask is None else (mask,)
    packed_shape = [projected.shape[0], h0.shape[1]]

    def layer(*inputs: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], Callable]:
        projected, kernel, h0, c0 = map(tf.stop_gradient, inputs)
        hs, cs, tapes = loops.forward(projected, kernel, h0, c0, sizes, masks)

        def gradient(d_hs: tf.Tensor, d_cs: tf.Tensor) -> tuple[tf.Tensor, ...]:
            found = loops.backward(d_hs, d_cs, kernel, h0, sizes, masks, tapes)
            return tuple(tf.ensure_shape(d, x.shape) for d, x in zip(found, inputs, strict=True))

        return (tf.ensure_shape(hs, packed_shape), tf.ensure_shape(cs, packed_shape)), gradient

    inputs = (projected, kernel, h0, c0)
    return tf.custom_gradient(layer)(*inputs) if compute.trains else layer(*inputs)[0]


class _Loops:
    """The two passes for one width. `masks` holds the dropout mask, or nothing."""

    def __init__(self, width: int, compute: Compute, masked: bool) -> None:
        self._width = width
        self._compute = compute
        # What the gradient needs of each step: the h and c that it read, the four gates, tanh(c).
        self._tape_types = (compute.dtype, *["float32"] * 6)
        self.forward: Callable = self._forward
        self.backward: Callable = self._backward
        if compute.packed:  # XLA needs to see the fixed shapes, so there each use is traced anew.
            state = tf.TensorSpec([None, width])
            kernel = tf.TensorSpec([width, 4 * width], compute.dtype)
            sizes = tf.TensorSpec([None], tf.int32)
            masks = (state,) * masked
            tapes = (tf.TensorSpec([], tf.variant),) * len(self._tape_types)
            forward = [tf.TensorSpec([None, 4 * width], compute.dtype), kernel, state, state, sizes, masks]
            self.forward = tf.function(self._forward, input_signature=forward, autograph=False)
            backward = [state, state, kernel, state, sizes, masks, tapes]
            self.backward = tf.function(self._backward, input_signature=backward, autograph=False)

    def _by_step(self, x: tf.Tensor, sizes: tf.Tensor, h0: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        """Cuts packed rows [N, D] into steps, once. A step then reads its size off a shape, with no wait for a GPU."""
        if not self._compute.packed:
            steps = tf.reshape(x, [-1, dimension(h0, 0), x.shape[1]])
            return lambda t: tf.gather(steps, t)
        shape = [-1, x.shape[1]]
        steps = tf.raw_ops.TensorListSplit(tensor=x, element_shape=shape, lengths=tf.cast(sizes, tf.int64))
        return lambda t: tf.raw_ops.TensorListGetItem(
            input_handle=steps, index=t, element_shape=shape, element_dtype=x.dtype
        )

    def _first(self, x: tf.Tensor, rows: Size) -> tf.Tensor:
        """The rows of x [B, H] that are still running."""
        return tf.slice(x, [0, 0], [rows, x.shape[1]]) if self._compute.packed else x

    def _loop(self, step: Callable, steps: tf.Tensor, a: tf.Tensor, b: tf.Tensor, kept: list[tuple[str, int]]) -> tuple:
        """Runs `step(n, a, b) -> a, b, place, values`. Returns the last a and b, and the values' arrays.

        `kept` has the type and width of each value to keep.
        """
        rows = None if self._compute.packed else a.shape[0]

        def body(n: tf.Tensor, a: tf.Tensor, b: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple:
            a, b, place, values = step(n, a, b)
            return n + 1, a, b, [array.write(place, value) for array, value in zip(arrays, values, strict=False)]

        arrays = [tf.TensorArray(dtype, steps, element_shape=[rows, width], infer_shape=False) for dtype, width in kept]
        state = tf.TensorShape([rows, self._width])
        shapes = (tf.TensorShape([]), state, state, [None] * len(arrays))
        return tf.while_loop(lambda n, *_: n < steps, body, (0, a, b, arrays), shapes, parallel_iterations=1)[1:]

    def _forward(
        self, projected: tf.Tensor, kernel: tf.Tensor, h0: tf.Tensor, c0: tf.Tensor, sizes: tf.Tensor, masks: tuple
    ) -> tuple:
        projected_at = self._by_step(projected, sizes, h0)

        def step(t: tf.Tensor, h: tf.Tensor, c: tf.Tensor) -> tuple:
            z = projected_at(t)
            size = dimension(z, 0)
            h = self._first(h, size)
            c = self._first(c, size)
            for mask in masks:
                h *= self._first(mask, size)
            h = self._compute.operand(h)
            z += tf.matmul(h, kernel)
            new_h, new_c, gates = cell(tf.cast(z, tf.float32), c)
            return new_h, new_c, t, (new_h, new_c, h, c, *gates)

        dtypes = ("float32", "float32", *(self._tape_types if self._compute.trains else ()))
        hs, cs, *tapes = self._loop(step, tf.size(sizes), h0, c0, [(dtype, self._width) for dtype in dtypes])[-1]
        return hs.concat(), cs.concat(), tuple(tape.flow if self._compute.packed else tape for tape in tapes)

    def _backward(
        self,
        d_hs: tf.Tensor,
        d_cs: tf.Tensor,
        kernel: tf.Tensor,
        h0: tf.Tensor,
        sizes: tf.Tensor,
        masks: tuple,
        tapes: tuple,
    ) -> tuple:
        compute = self._compute
        steps = tf.size(sizes)
        d_h_at = self._by_step(d_hs, sizes, h0)
        d_c_at = self._by_step(d_cs, sizes, h0)
        transposed = tf.transpose(kernel)  # Once: a product that transposes runs at half the speed.

        def read(tape: tf.Tensor | tf.TensorArray, dtype: str, t: tf.Tensor) -> tf.Tensor:
            if not compute.packed:
                return tape.read(t)
            shape = [-1, self._width]
            return tf.raw_ops.TensorListGetItem(input_handle=tape, index=t, element_shape=shape, element_dtype=dtype)

        def grown(x: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
            """Going backwards, rows join the batch. They bring no gradient yet."""
            return tf.pad(x, [[0, size - tf.shape(x)[0]], [0, 0]]) if compute.packed else x

        def step(n: tf.Tensor, dh: tf.Tensor, dc: tf.Tensor) -> tuple:
            t = steps - 1 - n
            h, c, i, f, g, o, squashed = (read(*each, t) for each in zip(tapes, self._tape_types, strict=True))
            size = dimension(c, 0)
            dh = grown(dh, size) + d_h_at(t)
            dc = grown(dc, size) + d_c_at(t) + tf.raw_ops.TanhGrad(y=squashed, dy=dh * o)
            gates = [
                tf.raw_ops.SigmoidGrad(y=i, dy=dc * g),
                tf.raw_ops.SigmoidGrad(y=f, dy=dc * c),
                tf.raw_ops.TanhGrad(y=g, dy=dc * i),
                tf.raw_ops.SigmoidGrad(y=o, dy=dh * squashed),
            ]
            dz = tf.concat([compute.operand(gate) for gate in gates], axis=1)
            dh = compute.matmul(dz, transposed)
            for mask in masks:
                dh *= self._first(mask, size)
            return dh, dc * f, t, (dz, h)

        zeros = self._first(tf.zeros_like(h0), 0)
        kept = [(compute.dtype, 4 * self._width), (compute.dtype, self._width)]
        dh, dc, (dzs, read_hs) = self._loop(step, steps, zeros, zeros, kept)
        d_projected = dzs.concat()
        d_kernel = tf.matmul(read_hs.concat(), d_projected, transpose_a=True)
        return d_projected, d_kernel, grown(dh, tf.shape(h0)[0]), grown(dc, tf.shape(h0)[0])


_loops = functools.cache(_Loops)
