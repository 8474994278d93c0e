"""Writing a SavedModel in place of an earlier one, and of nothing else."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import saved_model_pb2

from maskgan_tf import files
from maskgan_tf.errors import UserError
from maskgan_tf.inference.graph.fill import FillGraph
from maskgan_tf.inference.graph.signatures import Signatures
from maskgan_tf.store.model import Model
from maskgan_tf.text.markers import marker_pattern

_SCRATCH_PREFIX = ".export-"
_OUR_PATHS = re.compile(r"(saved_model|fingerprint)\.pb|assets|variables(/variables\.(index|data-\d+-of-\d+))?")
# The parts of an export, by which it is told from someone else's SavedModel. The second set is the first release's.
_OUR_PARTS = ({"weights", "tokenizer", "matcher", "signatures"}, {"weights", "codec", "signatures"})


def export(
    model: Model,
    output: Path,
    blank: str | None = None,
    label: str | None = None,
    only: Sequence[str] = (),
) -> None:
    """Writes a SavedModel that needs nothing but TensorFlow. `only` names the signatures to keep."""
    check_path(output)
    model = model.for_export()
    generator = model.load_generator()
    graph = FillGraph(model, generator)
    methods = Signatures(graph, marker_pattern(blank), model.vocabulary.label_id(label))
    signatures = methods.by_name()
    if unknown := set(only) - signatures.keys():
        raise UserError(f"There is no signature {unknown.pop()!r}. Choose --signatures from: {', '.join(signatures)}.")

    module = tf.Module()
    module.tokenizer = graph.tokenizer
    module.matcher = (graph.matcher, methods.unlisted)
    module.weights = [weight.value for weight in generator.weights]
    _save(module, {name: signatures[name] for name in only or signatures}, output)


def check_path(output: Path) -> None:
    files.check_outputs([files.Output(output, "--output", _is_export)])
    if output.exists() and not output.is_dir():
        raise UserError(f"{output} is a file. Give --output a folder, or a name that ends in .maskgan.")


def _save(module: tf.Module, signatures: dict, output: Path) -> None:
    """An earlier export stays until the new one is whole."""
    target = output.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_scratch(target.parent)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=_SCRATCH_PREFIX) as scratch, _lock(Path(scratch)):
        fresh = Path(scratch, "fresh")
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(fresh), signatures, options)
        except tf.errors.OpError as error:  # TensorFlow's form of an OSError. Its message ends with the system's.
            cause = error.message.rpartition("; ")[2].splitlines()[0].partition(" [")[0]
            raise OSError(errno.EIO, cause, str(output)) from error
        check_path(output)  # Again, since saving takes a while.
        if target.exists():
            target.rename(Path(scratch, "earlier"))
        fresh.rename(target)


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Yields whether it got the lock. It does not if an export holds it, or on a network disk that has no locks."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        has_lock = False
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            has_lock = True
        yield has_lock
    finally:
        os.close(descriptor)


def _remove_abandoned_scratch(parent: Path) -> None:
    """Removes what killed exports left. One that is alive locks its folder before it writes there."""
    for folder in parent.glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError):
            names = {path.name for path in folder.iterdir()}
            if names and names <= {"fresh", "earlier"}:
                with _lock(folder) as has_lock:
                    if has_lock:
                        shutil.rmtree(folder)


def _is_export(folder: Path) -> bool:
    """Whether it holds an export of this program's, and nothing more."""
    graph_file = folder / "saved_model.pb"
    if not graph_file.is_file():
        return False
    if not all(_OUR_PATHS.fullmatch(path.relative_to(folder).as_posix()) for path in folder.rglob("*")):
        return False
    try:
        root = saved_model_pb2.SavedModel.FromString(graph_file.read_bytes()).meta_graphs[0].object_graph_def.nodes[0]
    except (DecodeError, IndexError):
        return False
    return {child.local_name for child in root.children} in _OUR_PARTS
