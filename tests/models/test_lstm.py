"""The packed LSTM and its hand-written gradient, against a plain loop under automatic differentiation."""

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.models.compute import Compute
from maskgan_tf.models.lstm.stack import LSTM, LayerState
from maskgan_tf.models.noise import Dropout
from tests import helpers


def plain(lstm, x, lengths, state, masks, backwards):
    x = tf.reverse_sequence(x, lengths, 1) if backwards else x
    final = []
    for n, (h, c) in enumerate(state):
        outputs = []
        for t in range(x.shape[1]):
            z = (
                (x[:, t] * masks[n].input) @ lstm.cells[n].kernel.value
                + (h * masks[n].state) @ lstm.cells[n].recurrent.value
                + lstm.cells[n].bias.value
            )
            i, f, g, o = tf.split(z, 4, 1)
            new_c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            live = (t < lengths)[:, None]
            h, c = tf.where(live, tf.sigmoid(o) * tf.tanh(new_c), h), tf.where(live, new_c, c)
            outputs.append(tf.where(live, h, 0.0))
        x = tf.stack(outputs, 1)
        final.append(LayerState(h, c))
    return tf.reverse_sequence(x, lengths, 1) if backwards else x, tuple(final)


@pytest.mark.parametrize(
    ("compute", "lengths", "backwards", "tolerance"),
    [
        (Compute(), [2, 5, 0, 5], False, 1e-5),
        (Compute(), [2, 4, 0, 1], True, 1e-5),
        (Compute(), [0, 0, 0, 0], False, 1e-5),
        (Compute(packed=False), [2, 5, 0, 5], True, 1e-5),
        (Compute("bfloat16"), [2, 5, 0, 5], False, 0.1),
    ],
)
def test_values_and_gradients_equal_the_plain_loop(compute, lengths, backwards, tolerance):
    rng = np.random.default_rng(0)

    def random(*shape):
        return tf.constant(rng.normal(0, 0.5, shape), tf.float32)

    lstm = LSTM(compute, 3, 5, 2, drops_state=True)
    for variable in lstm.weights:
        variable.assign(random(*variable.shape))
    x, lengths = random(4, 5, 3), tf.constant(lengths)
    state = tuple(LayerState(random(4, 5), random(4, 5)) for _ in range(2))
    masks = lstm.draw_masks(Dropout(helpers.noise(), 0.7), 4)
    sources = [x, *tf.nest.flatten(state), *(v.value for v in lstm.weights)]

    def results(read):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = tf.nest.flatten(read(lstm, x, lengths, state, masks, backwards))
            loss = tf.add_n([tf.reduce_sum(tf.sin(output + n)) for n, output in enumerate(outputs)])
        return outputs + tape.gradient(loss, sources)

    for got, want in zip(tf.function(results, autograph=False)(LSTM.read), results(plain), strict=True):
        np.testing.assert_allclose(got, want, atol=tolerance)
