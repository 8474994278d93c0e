"""Sets TensorFlow up for tiny models that take few steps. Run as a module, it is `maskgan` with those settings."""

import functools
import sys

from maskgan_tf.cli import console
from maskgan_tf.cli.main import main


def set_up():
    console.load_tensorflow()
    from tensorflow.python.framework import ops

    from maskgan_tf.training.runtime import hardware

    # Such a graph repays neither optimizing it, nor recording where each op was made, nor huge pages.
    optimize_graphs(False)
    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)
    hardware.keep_freed_memory = lambda: None


def optimize_graphs(is_on):
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not is_on})


if __name__ == "__main__":
    console.set_up()
    set_up()
    sys.exit(main())
