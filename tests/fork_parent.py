"""What the parent of the processes of `forking.py` imports."""

from maskgan_tf.cli import console
from tests import quick_tensorflow

console.set_up()
quick_tensorflow.set_up()

import maskgan_tf.training.pipeline  # noqa: E402, F401
