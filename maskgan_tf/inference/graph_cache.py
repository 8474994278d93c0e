"""Traced graphs kept in the cache, so that a short command need not trace them again.

A graph holds operations and small constants. Weights, lookup tables and large constants are its *captures*: it takes
them as further arguments. An entry stores where each was found, as a path of attributes, and the next process passes
its own. So one entry serves a model however long it is trained.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import context  # The public ways to load a graph take as long as tracing it.

from maskgan_tf.data import cache
from maskgan_tf.text.vocabulary import Vocabulary

_GRAPH = "graph.pb"
_CAPTURES = "captures.json"
_MOST_INLINED = 128  # TensorFlow writes a tensor of so few numbers into the graph, even one that was made of weights.


def cached_graph(function: Any, owner: object, key: str) -> Callable[..., list[tf.Tensor]]:
    """A `tf.function` with an input signature, as a function that returns its outputs flat.

    Args:
        owner: what holds all that the function captures.
        key: everything else that its graph depends on, but for the program itself.
    """
    tensors = dict(_tensors(owner, "", set()))
    small = [each for each in tensors.values() if each.dtype.is_floating and each.shape.num_elements() <= _MOST_INLINED]
    key = f"{key}{tf.__version__}{_program()}{[each.numpy().tobytes() for each in small]}"
    name = "cached_" + hashlib.sha256(key.encode()).hexdigest()[:16]
    specs = tf.nest.flatten(function.input_signature)

    def write(folder: Path) -> None:
        traced = function.get_concrete_function()
        paths = {id(tensor): path for path, tensor in tensors.items()}
        (folder / _CAPTURES).write_text(json.dumps([paths[id(tensor)] for tensor in traced.captured_inputs]))
        (folder / _GRAPH).write_bytes(_renamed(traced, name).SerializeToString())

    def read(folder: Path) -> Callable[..., list[tf.Tensor]]:
        if (folder / _GRAPH).stat().st_uid != os.getuid():  # A graph is a program, and a cache may be shared.
            raise PermissionError(folder)
        captures = [tensors[path] for path in json.loads((folder / _CAPTURES).read_text())]
        functions = tf.compat.v1.GraphDef.FromString((folder / _GRAPH).read_bytes()).library.function
        (main,) = (each for each in functions if each.signature.name == name)
        for each in functions:
            if not context.context().has_function(each.signature.name):
                context.context().add_function_def(each)

        def call(*arguments: object) -> list[tf.Tensor]:
            flat = tf.__internal__.nest.flatten_up_to(list(function.input_signature), list(arguments))
            inputs = [tf.convert_to_tensor(value, spec.dtype) for value, spec in zip(flat, specs, strict=True)]
            return context.context().call_function(name.encode(), inputs + captures, len(main.signature.output_arg))

        return call

    try:
        return cache.cached("graph", key, write, read)
    except (OSError, KeyError):  # The cache is not ours to write, or a capture lies out of reach.
        return lambda *arguments: tf.nest.flatten(function(*arguments))


def _program() -> list[tuple[int, int]]:
    """Changes whenever the source does, which in a checkout the version does not."""
    files = (path.stat() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))
    return [(file.st_size, file.st_mtime_ns) for file in files]


def _tensors(value: object, path: str, seen: set[int]) -> Iterator[tuple[str, tf.Tensor]]:
    """Every tensor and resource that the value holds, by its path."""
    if isinstance(value, str | Vocabulary) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, tf.Tensor):
        yield path, value
    elif isinstance(value, keras.Variable):
        yield path, value.value.handle
    elif isinstance(value, tf.lookup.StaticHashTable):
        yield path, value.resource_handle
        yield f"{path}.default", value.default_value
    else:
        for name, part in _parts(value).items():
            yield from _tensors(part, f"{path}.{name}", seen)


def _parts(value: object) -> dict[Any, object]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    is_ours = isinstance(value, keras.Layer) or type(value).__module__.startswith("maskgan_tf.")
    return getattr(value, "__dict__", {}) if is_ours else {}


def _renamed(traced: Any, name: str) -> tf.compat.v1.GraphDef:
    """The function and those that it calls. Their own names are numbered anew in each process, and would clash."""
    graph = tf.compat.v1.GraphDef(library=traced.graph.as_graph_def().library)
    functions = graph.library.function
    names = {each.signature.name: f"{name}_{number}" for number, each in enumerate(functions)}
    names[traced.function_def.signature.name] = name
    functions.append(traced.function_def)
    for function in functions:
        function.signature.name = names[function.signature.name]
        attributes = [attribute for node in function.node_def for attribute in node.attr.values()]
        for attribute in attributes:
            for callee in [attribute.func] if attribute.HasField("func") else attribute.list.func:
                callee.name = names[callee.name]
    return graph
