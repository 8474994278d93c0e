"""Sets TensorFlow up for tiny models that take few steps. The kernels stay those that users have."""

import functools
import typing

from maskgan_tf.cli import console


def set_up():
    console.load_tensorflow()
    from tensorflow.python.framework import ops

    from maskgan_tf.training.runtime import hardware

    # Such a graph repays neither optimizing it, nor recording where each op was made, nor huge pages.
    optimize_graphs(False)
    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)
    hardware.keep_freed_memory = lambda: None
    if hasattr(typing, "_get_protocol_attrs"):  # Python 3.11 works these out again for every tensor that is traced.
        typing._get_protocol_attrs = functools.cache(typing._get_protocol_attrs)


def optimize_graphs(is_on):
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not is_on})
