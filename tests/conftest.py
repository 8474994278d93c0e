import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Tiny models gain nothing from threads, and the tests run side by side.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")

import filelock
import hypothesis
import pytest

import maskgan_tf
from maskgan_tf.cli import console
from maskgan_tf.cli.main import main
from tests import helpers

console.load_tensorflow()

import tensorflow as tf  # noqa: E402

tf.debugging.disable_traceback_filtering()  # It slows every op that is traced.

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    os.environ["MASKGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("tfds"))


@pytest.fixture(autouse=True)
def _few_collections():
    """TensorFlow keeps millions of objects of each traced graph, and collecting among them took most of the time."""
    gc.disable()
    yield
    gc.collect(0)
    gc.freeze()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run with every stage, on labelled toy reviews. Trained once for all workers: copy it to change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with filelock.FileLock(root / "trained.lock"):
        if not (root / "trained").exists():
            rows = [f"{text},{'pos' if 'good' in text or 'great' in text else 'neg'}" for text in helpers.reviews(400)]
            (root / "reviews.csv").write_text("\n".join(["text,mood", *rows]))
            steps = {"lm_steps": 20, "mle_steps": 250, "dis_steps": 4, "gan_steps": 4}
            config = helpers.tiny(
                root / "reviews.csv", root / "trained", label_field="mood", rnn_size=32, batch_size=32, **steps
            )
            maskgan_tf.train(config.replace(stages="lm,mle,dis,gan", sequence_length=12, learning_rate=0.02))
    return root / "trained"


@pytest.fixture(scope="session")
def infiller(trained):
    return maskgan_tf.Infiller.load(trained)


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "reviews.txt"
    path.write_text("\n".join(helpers.reviews(100)))
    return path


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        got = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert got == status, printed.err
        return printed

    return run
