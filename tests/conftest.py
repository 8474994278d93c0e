import gc
import hashlib
import os
import shutil
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Tiny models gain nothing from threads, and the tests run side by side. With one thread, training is also repeatable.
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
os.environ["TF_NUM_INTEROP_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"

import filelock
import hypothesis
import pytest

import maskgan_tf
from maskgan_tf import errors
from maskgan_tf.cli.main import main
from tests import helpers, quick_tensorflow

quick_tensorflow.set_up()

_NOT_TRAINING = ("cli", "inference", "serving", "compat", "tuning")

# The files whose tests neither train nor trace much. `make test-quick` runs them.
_QUICK = (
    "test_files.py",
    "test_layout.py",
    "cli/test_change_list.py",
    "cli/test_flags.py",
    "correction/test_parts.py",
    "data/test_batching.py",
    "data/test_documents.py",
    "data/test_tables.py",
    "data/test_writing.py",
    "documents/test_editions.py",
    "documents/test_markup.py",
    "documents/test_scans.py",
    "models/test_lstm.py",
    "models/test_softmax.py",
    "objectives/test_function.py",
    "text/test_spelling.py",
    "text/test_tokenizer.py",
    "training/test_resolver.py",
)

# Folders that share traced graphs run in one worker, which traces them once. Any other file stays in one worker too.
_WORKER_GROUPS = {"training": "steps"} | dict.fromkeys(
    ("cli", "correction", "documents", "evaluation", "inference", "library", "serving"), "infiller"
)

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups.
def pytest_collection_modifyitems(items):
    for item in items:
        path = item.path.relative_to(Path(__file__).parent)
        if path.as_posix() in _QUICK:
            item.add_marker(pytest.mark.quick)
        item.add_marker(pytest.mark.xdist_group(_WORKER_GROUPS.get(path.parts[0], path.as_posix())))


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


@pytest.fixture(autouse=True)
def _messages_for_python(monkeypatch):
    """A command that ran in this process would leave later messages worded for the command line."""
    monkeypatch.setattr(errors, "is_command_line", False)


@pytest.fixture(autouse=True)
def _same_rounding(monkeypatch):
    """A server that ran in this process would give later commands more threads and other kernels."""
    monkeypatch.setenv("TF_NUM_INTEROP_THREADS", "1")
    had_choice = "TF_ENABLE_ONEDNN_OPTS" in os.environ
    yield
    if not had_choice:
        os.environ.pop("TF_ENABLE_ONEDNN_OPTS", None)


@pytest.fixture
def optimized_graphs():
    """TensorFlow optimizes graphs, as it does for users."""
    quick_tensorflow.optimize_graphs(True)
    yield
    quick_tensorflow.optimize_graphs(False)


@pytest.fixture
def eager_adversarial_steps(monkeypatch):
    """They run as a deep model's do. For a few steps, that is quicker than tracing them."""
    from maskgan_tf.training.steps import AdversarialSteps

    traced = AdversarialSteps.traced

    def as_if_deep(steps, function, signature):
        with monkeypatch.context() as patch:
            patch.setattr(type(steps.config.model), "is_slow_to_optimize", True)
            return traced(steps, function, signature)

    monkeypatch.setattr(AdversarialSteps, "traced", as_if_deep)


def _training_code():
    """A digest of the files that decide what training writes."""
    package = Path(maskgan_tf.__file__).parent
    paths = [path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in _NOT_TRAINING]
    paths += [package / "inference/calibration.py", *map(Path, (__file__, helpers.__file__, quick_tensorflow.__file__))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:16]


@pytest.fixture(scope="session")
def trained(pytestconfig):
    """A run with every stage, on labelled toy reviews. It is kept in pytest's cache: copy it to change it."""
    root = pytestconfig.cache.mkdir(f"trained-{_training_code()}")
    with filelock.FileLock(root / "trained.lock"):
        if not (root / "finished").exists():
            shutil.rmtree(root / "trained", ignore_errors=True)
            rows = [f"{text},{helpers.mood_of(text)}" for text in helpers.reviews(400)]
            (root / "reviews.csv").write_text("\n".join(["text,mood", *rows]))
            steps = {"lm_steps": 20, "mle_steps": 250, "dis_steps": 4, "gan_steps": 4}
            config = helpers.tiny(
                root / "reviews.csv", root / "trained", label_field="mood", rnn_size=32, batch_size=32, **steps
            )
            maskgan_tf.train(config.replace(stages="lm,mle,dis,gan", sequence_length=12, learning_rate=0.02))
            (root / "finished").touch()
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
