import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.models.compute import Compute


@pytest.mark.parametrize("compute", [Compute(), Compute(trains=False), Compute("bfloat16")])
def test_each_way_to_multiply_by_rows_gives_the_product_and_its_gradient(compute):
    rng = np.random.default_rng(0)
    x, table, weights = (tf.constant(rng.integers(-3, 4, shape), tf.float32) for shape in [(2, 3), (5, 3), (2, 5)])
    with tf.GradientTape() as tape:
        tape.watch([x, table])
        product = compute.matmul_rows(x, table)
    of_x, of_table = tape.gradient(product, [x, table], weights)
    np.testing.assert_array_equal(product, x.numpy() @ table.numpy().T)
    np.testing.assert_array_equal(of_x, weights.numpy() @ table.numpy())
    np.testing.assert_array_equal(of_table, weights.numpy().T @ x.numpy())
