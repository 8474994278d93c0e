"""What users stored with a release must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from maskgan_tf import Config, Infiller
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.run import Run
from maskgan_tf.tuning import space
from maskgan_tf.tuning.sweep import Sweep
from tests import helpers

HERE = Path(__file__).parent
RULE = "format2/rules.py:mentions_plot"
EXPECTED = json.loads((HERE / "expected.json").read_text("utf-8"))
for name, stored in json.loads((HERE / "format2/expected.json").read_text("utf-8")).items():
    EXPECTED[f"format2/{name}"] = EXPECTED[f"format2/{name}.maskgan"] = stored
for name, stored in json.loads((HERE / "version_0_3/expected.json").read_text("utf-8")).items():
    EXPECTED[f"version_0_3/{name}"] = stored
RUNS_OF_0_3 = ["version_0_3/modernbert", "version_0_3/xlm_roberta", "version_0_3/gpt2"]
NOTES = "--data_path=version_0_3/notes.txt"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of the folders, and the working folder that their data paths start from."""
    monkeypatch.chdir(shutil.copytree(HERE, tmp_path / "released"))


@pytest.mark.parametrize("name", EXPECTED)
def test_every_stored_fill_keeps_its_place_and_its_score(name):
    fills_by_text = EXPECTED[name]["fills"]
    results = Infiller(open_model(HERE / name), eager_calls=1).results(list(fills_by_text), 3)
    for result, fills in zip(results, fills_by_text.values(), strict=True):
        assert [fill.text for fill in result.fills] == [fill["text"] for fill in fills]
        assert [fill.score for fill in result.fills] == pytest.approx([fill["score"] for fill in fills], abs=1e-4)


@pytest.mark.parametrize("name", ["finished", "interrupted", "imported"])
def test_an_export_gives_the_stored_fills(released, cli, name):
    cli("export", f"--model={name}", "--output=export", "--signatures=serving_default")
    model = tf.saved_model.load("export")
    texts = model.signatures["serving_default"](text=tf.constant(list(EXPECTED[name]["fills"])))["text"]
    assert [text.decode() for text in texts.numpy()] == [fills[0]["text"] for fills in EXPECTED[name]["fills"].values()]


@pytest.mark.parametrize("name", ["finished", "interrupted", "format2/lstm", "format2/pretrained", *RUNS_OF_0_3])
def test_the_held_out_text_keeps_its_perplexity(released, cli, name):
    result = json.loads(cli("evaluate", f"--model={name}", "--json").out)
    assert result["blanks"] == EXPECTED[name]["blanks"]
    assert result["infill_perplexity"] == pytest.approx(EXPECTED[name]["infill_perplexity"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "flags", "stage", "step"),
    [
        ("finished", ["--gan_steps=5"], "gan", 5),
        ("interrupted", ["--stages=mle", "--patience=0"], "mle", 100),
        ("format2/lstm", ["--data_path=reviews.csv", "--gan_steps=4"], "gan", 4),
        ("format2/pretrained", ["--data_path=format2/notes.txt", "--gan_steps=3"], "gan", 3),
        ("format2/rewarded", ["--data_path=reviews.csv", "--gan_steps=8", f"--reward_function={RULE}"], "gan", 8),
        ("version_0_3/modernbert", [NOTES, "--stages=mle", "--mle_steps=32"], "mle", 32),
        ("version_0_3/xlm_roberta", [NOTES, "--stages=mle", "--mle_steps=32"], "mle", 32),
        ("version_0_3/gpt2", [NOTES, "--gan_steps=3"], "gan", 3),
    ],
)
@pytest.mark.usefixtures("eager_adversarial_steps")
def test_training_resumes_with_the_stored_vocabulary_and_held_out_text(released, cli, name, flags, stage, step):
    before = Run(HERE / name)
    assert f"Stages that ran: {stage}." in cli("train", f"--base_directory={name}", *flags).err
    after = Run(name)
    assert after.checkpoint(stage).metadata["step"] == step
    assert after.vocabulary().tokens == before.vocabulary().tokens
    assert after.split("valid").ids.tolist() == before.split("valid").ids.tolist()
    assert not Path(name, "superseded").exists()
    assert "Stages that ran: none. Trained earlier:" in cli("train", f"--base_directory={name}", *flags).err


@pytest.mark.parametrize("name", ["finished", "format2/lstm", "format2/pretrained"])
def test_a_stored_model_file_holds_the_model_of_its_run(name):
    stored = open_model(HERE / f"{name}.maskgan")
    model = open_model(HERE / name)
    helpers.assert_same_arrays(stored.weights, model.weights)
    assert stored.vocabulary == model.vocabulary
    unnamed = {"pretrained": None}  # A file does not reveal the name of the local folder that its model started from.
    assert vars(stored.config.model) | unnamed == vars(model.config.model) | unnamed
    assert stored.config.training.sequence_length == model.config.training.sequence_length


def test_a_stored_list_of_changes_gives_the_stored_text(released, cli):
    cli("correct", "--input=version_0_3/page.txt", "--apply=version_0_3/changes.csv", "--output=again.txt")
    assert Path("again.txt").read_bytes() == Path("version_0_3/mended.txt").read_bytes()


def test_held_out_records_stay_out_of_training(released):
    run = Run("finished")
    corpus = load_corpus(run.config().data, run.vocabulary(), run.split("valid"))
    trained = {tuple(record) for record in corpus.splits["train"].records()}
    assert len(trained) > 50
    assert trained.isdisjoint(tuple(record) for record in run.split("valid").records())


def test_another_corpus_is_refused(released, cli):
    Path("other.csv").write_text("text,mood\n" + "".join(f"{text},pos\n" for text in helpers.reviews(126, seed=5)))
    flags = ["--base_directory=format2/lstm", "--data_path=other.csv", "--mle_steps=999"]
    assert "another corpus" in cli("train", *flags, status=2).err


def test_a_sweep_goes_on_with_its_settings_and_its_winner_trains_further(released, cli):
    cli("train", "--flagfile=sweep/best.flags", "--base_directory=sweep/best", "--stages=mle", "--mle_steps=7")
    assert Run("sweep/best").checkpoint_header("mle").metadata["step"] == 7
    choices = space.parse(["--learning_rate=log:0.01..0.1"], "rate.space")
    sweep = Sweep(Path("sweep"), Config().replace(stages="mle", rnn_size=2), choices, 2)
    assert sweep.work(9, lambda sweep, config, report: float(config.data.min_count)) == 1
    assert sweep.study().trials[1].value == 1
