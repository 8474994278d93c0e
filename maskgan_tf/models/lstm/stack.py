"""A stack of LSTM layers with variational dropout, run over whole sequences or a step at a time."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.models.compute import Compute, Size, dimension
from maskgan_tf.models.layers import Layer, constant, glorot
from maskgan_tf.models.lstm.recurrence import cell, recur
from maskgan_tf.models.noise import Dropout, dropped


class LayerState(NamedTuple):
    h: tf.Tensor  # [B, H]
    c: tf.Tensor


class LayerMasks(NamedTuple):
    input: tf.Tensor | None
    state: tf.Tensor | None


class Operands(NamedTuple):
    """A layer's weights, read and cast. A loop over steps does that once, outside."""

    kernel: tf.Tensor
    recurrent: tf.Tensor
    bias: tf.Tensor


LstmState = tuple[LayerState, ...]
Masks = tuple[LayerMasks, ...]


class _Packing:
    """The order in which `recur` wants the first `lengths` positions of rows [B, T].

    Rows go from longest to shortest, step after step. With lengths [1, 3, 2], the (row, step) pairs are
    (1, 0) (2, 0) (0, 0), (1, 1) (2, 1), (1, 2), and `sizes` is [3, 2, 1].
    """

    def __init__(self, lengths: tf.Tensor, width: Size, backwards: bool, compute: Compute) -> None:
        self._take = compute.take
        self._batch = dimension(lengths, 0)
        self._width = width
        if compute.packed:
            self.order = tf.math.top_k(lengths, self._batch).indices
            longest = tf.maximum(tf.reduce_max(lengths), 1)
            running = tf.range(longest)[:, None] < tf.gather(lengths, self.order)
            self.sizes = tf.reduce_sum(tf.cast(running, tf.int32), axis=1)
            steps, ranks = tf.unstack(tf.cast(tf.where(running), tf.int32), 2, axis=1)
            rank_of_row = tf.math.invert_permutation(self.order)
        else:
            self.order = rank_of_row = tf.range(self._batch)
            self.sizes = tf.fill([width], self._batch)
            steps = tf.range(width * self._batch) // self._batch
            ranks = tf.range(width * self._batch) % self._batch
        self.rows = tf.gather(self.order, ranks)
        self._live = None if compute.packed else steps < tf.gather(lengths, self.rows)
        if backwards:
            steps = (tf.gather(lengths, self.rows) - 1 - steps) % width
        self._flat = self.rows * width + steps
        step_starts = tf.cumsum(self.sizes, exclusive=True)
        last = tf.gather(step_starts, tf.maximum(lengths - 1, 0)) + rank_of_row
        self._last = tf.where(lengths > 0, self._batch + last, tf.range(self._batch))

    def pack(self, x: tf.Tensor, alike: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
        """The distinct inputs in packed order, the row of each, and which of them each step reads."""
        flat = self._flat
        reads = None
        if alike is not None:
            first_alike = tf.reduce_min(tf.where(alike, tf.range(self._width), self._width), axis=1)
            stand_in = tf.gather(first_alike + tf.range(self._batch) * self._width, self.rows)
            flat, reads = tf.unique(tf.where(tf.gather(tf.reshape(alike, [-1]), flat), stand_in, flat))
        return self._take(tf.reshape(x, [-1, x.shape[2]]), flat), flat // self._width, reads

    def unpack(self, values: tf.Tensor) -> tf.Tensor:
        if self._live is not None:
            values = tf.where(self._live[:, None], values, 0.0)
        spread = tf.scatter_nd(self._flat[:, None], values, [self._batch * self._width, values.shape[1]])
        return tf.reshape(spread, [self._batch, self._width, values.shape[1]])

    def final(self, first: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Each row's value after its last step; `first` for a row with none."""
        return self._take(tf.concat([first, values], 0), self._last)


class Cell(Layer):
    """The weights of one layer. The gates are in Keras's order: input, forget, candidate, output."""

    def __init__(self, compute: Compute, input_size: int, size: int) -> None:
        super().__init__(compute)
        self.kernel = self.weight((input_size, 4 * size), glorot)
        self.recurrent = self.weight((size, 4 * size), glorot)
        self.bias = self.weight((4 * size,), constant(np.repeat([0.0, 1.0, 0.0, 0.0], size)))


class LSTM(Layer):
    def __init__(self, compute: Compute, input_size: int, size: int, layers: int, drops_state: bool) -> None:
        super().__init__(compute)
        self.size = size
        self.drops_state = drops_state
        self.cells = [Cell(compute, size if number else input_size, size) for number in range(layers)]

    def zero_state(self, rows: Size) -> LstmState:
        zeros = tf.zeros([rows, self.size])
        return tuple(LayerState(zeros, zeros) for _ in self.cells)

    def draw_masks(self, dropout: Dropout, rows: Size) -> Masks:
        masks = []
        for each in self.cells:
            on_input = dropout.mask(rows, each.kernel.shape[0])
            on_state = dropout.mask(rows, self.size) if self.drops_state else None
            masks.append(LayerMasks(on_input, on_state))
        return tuple(masks)

    def operands(self) -> list[Operands]:
        cast = self.compute.operand
        return [Operands(cast(each.kernel), cast(each.recurrent), cast(each.bias)) for each in self.cells]

    def read(
        self,
        x: tf.Tensor,
        lengths: tf.Tensor,
        state: LstmState | None,
        masks: Masks,
        backwards: bool = False,
        alike: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, LstmState]:
        """Runs over the first `lengths` [B] positions of x [B, T, D].

        `alike` [B, T] marks inputs that are equal within their row, such as an encoder's hidden
        tokens. Dropout is constant over time, so one projection serves them all.

        Returns:
            The top layer's outputs [B, T, H], zero past a row's length, and each row's last state.
        """
        compute = self.compute
        packing = _Packing(lengths, dimension(x, 1), backwards, compute)
        x, rows, reads = packing.pack(x, alike if compute.packed else None)
        state = state or self.zero_state(dimension(lengths, 0))
        final = []
        for first, mask, weights in zip(state, masks, self.operands(), strict=True):
            projected = self._project(dropped(x, mask.input, rows), weights)
            if reads is not None:  # Only the first layer's inputs are alike.
                projected = compute.take(projected, reads)
                rows = packing.rows
                reads = None
            x, cs = recur(
                projected,
                weights.recurrent,
                compute.take(first.h, packing.order),
                compute.take(first.c, packing.order),
                None if mask.state is None else tf.gather(mask.state, packing.order),
                packing.sizes,
                compute,
            )
            final.append(LayerState(packing.final(first.h, x), packing.final(first.c, cs)))
        return packing.unpack(x), tuple(final)

    def step(self, x: tf.Tensor, state: LstmState, masks: Masks, operands: list[Operands]) -> LstmState:
        """One position, x [B, D]. The output is the last layer's h."""
        after = []
        for (h, c), mask, weights in zip(state, masks, operands, strict=True):
            z = self._project(dropped(x, mask.input), weights)
            z += self.compute.product(dropped(h, mask.state), weights.recurrent)
            x, c, _ = cell(tf.cast(z, tf.float32), c)
            after.append(LayerState(x, c))
        return tuple(after)

    def _project(self, x: tf.Tensor, weights: Operands) -> tf.Tensor:
        """Stays in the products' type: these are the largest tensors, and the bias then fuses with the product."""
        return tf.nn.bias_add(self.compute.product(x, weights.kernel), weights.bias)
