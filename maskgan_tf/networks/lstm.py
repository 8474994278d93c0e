"""A stack of LSTM layers with variational dropout, run over whole sequences or a step at a time."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.networks import ops
from maskgan_tf.networks.ops import Dropout, Engine, Part
from maskgan_tf.networks.recurrence import cell, recur


class LayerState(NamedTuple):
    h: Any  # [B, H]
    c: Any


class LayerMasks(NamedTuple):
    input: tf.Tensor | None
    state: tf.Tensor | None


State = tuple[LayerState, ...]
Masks = tuple[LayerMasks, ...]


class _Packing:
    """The order in which `recur` wants the first `lengths` positions of rows [B, T]."""

    def __init__(self, lengths: tf.Tensor, width: Any, backwards: bool, engine: Engine) -> None:
        self._take, packed = engine.take, engine.packed
        self._batch, self._width = ops.dimension(lengths, 0), width
        if packed:
            self.order = tf.math.top_k(lengths, self._batch).indices
            longest = tf.maximum(tf.reduce_max(lengths), 1)
            running = tf.range(longest)[:, None] < tf.gather(lengths, self.order)
            self.sizes = tf.reduce_sum(tf.cast(running, tf.int32), axis=1)
            steps, places = tf.unstack(tf.cast(tf.where(running), tf.int32), 2, axis=1)
            place_of_row = tf.math.invert_permutation(self.order)
        else:
            self.order = place_of_row = tf.range(self._batch)
            self.sizes = tf.fill([width], self._batch)
            index = tf.range(width * self._batch)
            steps, places = index // self._batch, index % self._batch
        self.rows = tf.gather(self.order, places)
        self._live = None if packed else steps < tf.gather(lengths, self.rows)
        if backwards:
            steps = (tf.gather(lengths, self.rows) - 1 - steps) % width
        self._flat = self.rows * width + steps
        offsets = tf.cumsum(self.sizes, exclusive=True)
        last = tf.gather(offsets, tf.maximum(lengths - 1, 0)) + place_of_row
        self._last = tf.where(lengths > 0, self._batch + last, tf.range(self._batch))

    def pack(self, x: tf.Tensor, alike: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
        """The distinct inputs in packed order, the row of each, and which of them each step reads."""
        flat, copies = self._flat, None
        if alike is not None:
            first = tf.argmax(tf.cast(alike, tf.int32), 1, tf.int32) + tf.range(self._batch) * self._width
            flat, copies = tf.unique(
                tf.where(tf.gather(tf.reshape(alike, [-1]), flat), tf.gather(first, self.rows), flat)
            )
        return self._take(tf.reshape(x, [-1, x.shape[2]]), flat), flat // self._width, copies

    def unpack(self, values: tf.Tensor) -> tf.Tensor:
        if self._live is not None:
            values = tf.where(self._live[:, None], values, 0.0)
        spread = tf.scatter_nd(self._flat[:, None], values, [self._batch * self._width, values.shape[1]])
        return tf.reshape(spread, [self._batch, self._width, values.shape[1]])

    def final(self, first: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Each row's value after its last step; `first` for a row with none."""
        return self._take(tf.concat([first, values], 0), self._last)


class LSTM(Part):
    def __init__(self, name: str, engine: Engine, input_size: int, size: int, layers: int) -> None:
        super().__init__(name, engine)
        self.size = size
        forget_open = ops.constant(np.repeat([0.0, 1.0, 0.0, 0.0], size))
        inputs = [input_size] + [size] * (layers - 1)
        self.kernels = [self.weight(f"{n}.kernel", (d, 4 * size), ops.glorot) for n, d in enumerate(inputs)]
        self.recurrent_kernels = [self.weight(f"{n}.recurrent", (size, 4 * size), ops.glorot) for n in range(layers)]
        self.biases = [self.weight(f"{n}.bias", (4 * size,), forget_open) for n in range(layers)]

    def zero_state(self, rows: Any) -> State:
        zeros = tf.zeros([rows, self.size])
        return tuple(LayerState(zeros, zeros) for _ in self.kernels)

    def state_spec(self) -> State:
        spec = tf.TensorSpec([None, self.size])
        return tuple(LayerState(spec, spec) for _ in self.kernels)

    def draw_masks(self, dropout: Dropout, rows: Any) -> Masks:
        return tuple(
            LayerMasks(
                dropout.mask(rows, kernel.shape[0]), dropout.mask(rows, self.size) if dropout.recurrent else None
            )
            for kernel in self.kernels
        )

    def read(
        self,
        x: tf.Tensor,
        lengths: tf.Tensor,
        state: State | None,
        masks: Masks,
        backwards: bool = False,
        alike: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, State]:
        """Runs over the first `lengths` [B] positions of x [B, T, D].

        `alike` [B, T] marks inputs that are equal within their row, such as an encoder's hidden
        tokens. Dropout is constant over time, so one projection serves them all.

        Returns:
            The top layer's outputs [B, T, H], zero past a row's length, and each row's last state.
        """
        engine = self.engine
        packing = _Packing(lengths, ops.dimension(x, 1), backwards, engine)
        x, rows, copies = packing.pack(x, alike if engine.packed else None)
        final = []
        layers = zip(state or self.zero_state(ops.dimension(lengths, 0)), masks, self.operands(), strict=True)
        for (h0, c0), mask, (kernel, recurrent, bias) in layers:
            projected = self._project(ops.dropped(x, mask.input, rows), kernel, bias)
            if copies is not None:
                projected, rows, copies = engine.take(projected, copies), packing.rows, None
            x, cs = recur(
                projected,
                recurrent,
                engine.take(h0, packing.order),
                engine.take(c0, packing.order),
                None if mask.state is None else tf.gather(mask.state, packing.order),
                packing.sizes,
                engine,
            )
            final.append(LayerState(packing.final(h0, x), packing.final(c0, cs)))
        return packing.unpack(x), tuple(final)

    def operands(self) -> list[tuple[tf.Tensor, ...]]:
        """Each layer's weights, read and cast. A caller of `step` does that once, outside its loop."""
        layers = zip(self.kernels, self.recurrent_kernels, self.biases, strict=True)
        return [tuple(map(self.engine.operand, layer)) for layer in layers]

    def _project(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        """Stays in the products' type: these are the largest tensors, and the bias then fuses with the product."""
        return tf.nn.bias_add(self.engine.product(x, kernel), bias)

    def step(self, x: tf.Tensor, state: State, masks: Masks, operands: list[tuple[tf.Tensor, ...]]) -> State:
        """One position, x [B, D]. The output is the last layer's h."""
        after = []
        for (h, c), mask, (kernel, recurrent, bias) in zip(state, masks, operands, strict=True):
            z = self._project(ops.dropped(x, mask.input), kernel, bias)
            z += self.engine.product(ops.dropped(h, mask.state), recurrent)
            x, c, _ = cell(tf.cast(z, tf.float32), c)
            after.append(LayerState(x, c))
        return tuple(after)
