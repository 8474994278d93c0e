import logging
import multiprocessing
import operator
import os
import pickle
import signal
import tempfile

import nbclient
import nbformat
import pytest

from maskgan_tf import Infiller
from maskgan_tf.store.run import Run
from maskgan_tf.training.loop import StageLoop
from tests import helpers


def test_interrupted_quiet_training_gives_a_model_and_leaves_nothing_behind(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    logger = logging.getLogger("maskgan_tf")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logging.root, "handlers", [])
    before = logger.level, logger.propagate, list(logging.root.handlers)
    monkeypatch.setattr(StageLoop, "_log", lambda *_: os.kill(os.getpid(), signal.SIGINT))

    settings = {"stages": "mle", "mle_steps": 999, "rnn_size": 8, "log_every": 2, "description": "<b>Toy</b> reviews"}
    infiller = Infiller.train(helpers.reviews(100), quiet=True, **settings)
    assert "".join(capfd.readouterr()) == "warning: Training was interrupted, so this is the best model so far.\n"
    assert [path for path in tmp_path.rglob("*") if path.suffix not in (".py", ".pyc") and path.is_file()] == []
    assert (logger.handlers, logger.level, logger.propagate, logging.root.handlers) == ([], *before)
    assert "&#60;b&#62;Toy" in infiller._repr_html_()
    saved = Infiller.load(infiller.save("mine.maskgan"))
    helpers.assert_same_arrays(saved.model.weights, infiller.model.weights)


def test_sigterm_saves_tells_the_scripts_own_handler_and_then_ends_the_script(tmp_path, monkeypatch):
    handled = []
    monkeypatch.setattr(StageLoop, "_log", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    previous = signal.signal(signal.SIGTERM, lambda number, _: handled.append(number))
    settings = {"stages": "mle", "mle_steps": 999, "rnn_size": 2, "log_every": 1, "base_directory": tmp_path}
    try:
        with pytest.raises(SystemExit, match="143"):
            Infiller.train(helpers.reviews(30), quiet=True, **settings)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert Run(tmp_path).checkpoint_header("mle").state.step > 0
    assert handled == [signal.SIGTERM]


def test_a_pickle_holds_no_path_and_no_name_of_a_column(infiller, trained):
    assert infiller.model.config.data.label_field == "mood"
    pickled = pickle.dumps(infiller)
    for private in (trained.parent.name, "reviews.csv", "mood"):
        assert private.encode() not in pickled


def test_an_infiller_works_in_a_spawned_process(infiller):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (words,) = pool.map(operator.methodcaller("gap_log_probs", [("The plot ", " good.")]), [infiller])
    assert infiller.model.vocabulary.tokens[words[0].argmax()] == "was"


def test_the_quickstart_runs_in_a_real_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(helpers.ROOT))
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    notebook = nbformat.read(helpers.ROOT / "examples/quickstart.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.text for output in outputs if output.output_type == "stream")
    html = "".join(output.data.get("text/html", "") for output in outputs if "data" in output)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert "%|" in printed
    assert "restores a hidden word" in printed
    assert "<mark>cancel</mark>" in html
    assert "The text is missing." in html
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.maskgan"]
