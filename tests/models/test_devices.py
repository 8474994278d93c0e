"""Training must not send its arithmetic back to the host. No GPU is needed: the kernel registry says what would run."""

import functools

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.store.loading import open_model
from maskgan_tf.training import recipe, stages, trainers
from tests import helpers, tiny_bert

# The runtime replaces these by other ops, or they compute nothing.
STRUCTURE = {"While", "StatelessWhile", "If", "StatelessIf", "PartitionedCall", "StatefulPartitionedCall", "NoOp"}


def nodes_of(function):
    graph = function.get_concrete_function().graph.as_graph_def()
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


@functools.cache
def kernels_of(op):
    return kernels.get_registered_kernels_for_op(op).kernel


def has_gpu_kernel(node):
    def fits(constraint):
        if constraint.name not in node.attr:  # It has its default.
            return True
        value = node.attr[constraint.name]
        return set(value.list.type or [value.type]) <= set(constraint.allowed_values.list.type) | {0}

    registered = kernels_of(node.op)
    return any(kernel.device_type in ("GPU", "DEFAULT") and all(map(fits, kernel.constraint)) for kernel in registered)


@pytest.mark.parametrize("family", ["lstm", "masked_lm"])
def test_every_op_of_training_has_a_gpu_kernel(family, text_file, tmp_path):
    if not any(kernel.device_type == "GPU" for kernel in kernels_of("MatMul")):
        pytest.skip("this TensorFlow was built without GPU kernels")
    config, vocabulary = helpers.tiny(text_file, tmp_path, layout="stream", sampled_softmax=3), None
    if family == "masked_lm":
        start = open_model(f"hf://{tiny_bert.write(tmp_path / 'bert')}")
        config, vocabulary = start.config.replace(data_path=text_file, trained_layers=1), start.vocabulary
    corpus = load_corpus(config.data, vocabulary)
    config = recipe.settle(config, corpus)
    mle, gan = (trainers.build_trainer(stage, config, corpus).steps for stage in (stages.MLE, stages.GAN))
    nodes = [node for step in (mle.update, gan.update_discriminator, gan.update_generator) for node in nodes_of(step)]
    assert len(nodes) > 1000
    lacking = [node for node in nodes if node.op not in STRUCTURE and not has_gpu_kernel(node)]
    assert {(node.op, *(value.type for value in node.attr.values() if value.type)) for node in lacking} == set()


def test_the_check_finds_an_op_that_has_none():
    arg_max = tf.function(lambda x: tf.argmax(x), input_signature=[tf.TensorSpec([3], tf.int32)], autograph=False)
    assert "ArgMax" in [node.op for node in nodes_of(arg_max) if not has_gpu_kernel(node)]
