import dataclasses
import shutil
from pathlib import Path

import pytest

from maskgan_tf import Config, UserError
from maskgan_tf.config import TrainingConfig
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import write_model_file
from maskgan_tf.store.run import Run
from maskgan_tf.training import recipe, resolver
from maskgan_tf.training.stages import chosen_stages
from tests import tiny_bert

RELEASED = Path(__file__).parent.parent / "released"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(RELEASED / "interrupted", tmp_path / "run")


def resolved(defaults=None, **values):
    return resolver.resolve(Config().replace(**values), defaults or {})[0].values()


@pytest.mark.parametrize("as_file", [False, True])
def test_a_new_run_keeps_the_shape_of_its_start(run, tmp_path, as_file):
    start = write_model_file(open_model(run), tmp_path / "a.maskgan") if as_file else run
    values = resolved(init_from=start, base_directory=tmp_path / "new", data_path="a.txt", attention="luong")
    assert (values["architecture"], values["rnn_size"], values["sequence_length"]) == ("paper", 4, 12)
    assert values["attention"] == "luong"  # Given, though it is the default.
    assert values["learning_rate"] is None
    assert values["data_path"] == str(Path("a.txt").absolute())


def test_a_resume_keeps_what_is_not_given_but_for_what_one_command_asked(run):
    values = resolved(base_directory=run, seed=4)
    assert (values["mle_steps"], values["architecture"], values["min_count"], values["seed"]) == (100, "paper", 1, 4)
    assert values["stages"] == Config().training.stages


def test_sections_built_by_hand_give_what_differs_from_the_defaults(run):
    config = Config(training=TrainingConfig(base_directory=str(run), patience=9))
    config = dataclasses.replace(config, data=DataConfig(encoding="latin-1"))
    values = resolver.resolve(config, {})[0].values()
    assert (values["patience"], values["encoding"], values["architecture"]) == (9, "latin-1", "paper")


def test_the_callers_defaults_yield_to_the_start_but_for_a_discriminator_that_it_lacks(run, tmp_path):
    defaults = {"rnn_size": 740, "discriminator": "rnn", "batch_size": 20}
    for folder in (tmp_path / "new", run):
        values = resolved(defaults, init_from=run, base_directory=folder)
        assert (values["rnn_size"], values["discriminator"], values["batch_size"]) == (4, "rnn", 20)


def test_a_run_that_has_begun_does_not_need_its_start(run, tmp_path):
    config = Config().replace(base_directory=run, init_from=tmp_path / "gone")
    assert resolver.resolve(config, {})[1] is None
    with pytest.raises(UserError, match="gone"):
        resolver.resolve(config.replace(base_directory=tmp_path / "new"), {})


@pytest.mark.parametrize("change", [{"min_count": 5}, {"lowercase": False}, {"token_pattern": "."}])
def test_what_a_starts_vocabulary_cannot_honour_is_refused(run, tmp_path, change):
    with pytest.raises(UserError, match=f"{next(iter(change))}=.* cannot change the vocabulary"):
        resolved(init_from=run, base_directory=tmp_path / "new", **change)


def test_a_recipes_vocabulary_size_yields_to_the_start_and_is_not_recorded(run, tmp_path, said):
    values = resolved(init_from=run, base_directory=tmp_path / "new", vocab_size=77)
    assert values["vocab_size"] == Run(run).config().data.vocabulary_limit
    assert "--vocab_size=77 is not used" in said.text


def test_new_text_is_guarded_though_that_of_the_start_was_not(run, tmp_path):
    start = {"init_from": run, "base_directory": tmp_path / "new"}
    assert resolved(**start)["min_count"] == 1
    assert resolved(**start, data_path="tickets.txt")["min_count"] == 2
    assert resolved(**start, data_path="tickets.txt", min_count=1)["min_count"] == 1


def test_a_start_brings_its_text_and_names_the_folder(run, tmp_path):
    values = resolved(init_from=run, stages="dis,gan")
    assert (values["data_path"], values["base_directory"]) == (Run(run).config().data.data_path, "runs/run-gan")
    with pytest.raises(UserError, match="does not say which text"):
        resolved(init_from=write_model_file(open_model(run), tmp_path / "a.maskgan"), stages="dis,gan")


def steps_of_stages(function=None, **values):
    """What a command would train, on the text of the released runs."""
    config = Config().replace(data_path=RELEASED / "version_0_3/notes.txt", **values)
    asked = config.given_values()
    config, start = resolver.resolve(config, {}, function)
    corpus = load_corpus(config.data, start.vocabulary if start else None)
    config = recipe.settle(config, corpus, asked.get("stages", ()))
    return {stage.name: stage.steps(config) for stage in chosen_stages(config) if stage.steps(config)}


@pytest.mark.parametrize(
    ("asked", "stages"),
    [
        ({}, "mle"),
        ({"stages": "mle,dis,gan"}, "mle dis gan"),
        ({"stages": "lm,mle,dis,gan"}, "lm mle dis gan"),
        ({"gan_steps": 5}, "mle dis gan"),
        ({"function": "rule"}, "mle gan"),
        ({"function": "rule", "stages": "dis,gan"}, "dis gan"),
    ],
)
def test_a_published_model_gets_the_adversarial_stages_when_they_are_asked_for(tmp_path, asked, stages):
    start = tiny_bert.write(tmp_path / "bert")
    assert list(steps_of_stages(pretrained=str(start), base_directory=tmp_path / "new", **asked)) == stages.split()


def test_the_lstm_keeps_every_stage(tmp_path):
    assert list(steps_of_stages(base_directory=tmp_path / "new")) == ["lm", "mle", "dis", "gan"]


def test_a_stage_that_had_no_steps_gets_some_when_it_is_named_later(tmp_path):
    run = Run(shutil.copytree(RELEASED / "version_0_3/modernbert", tmp_path / "run"))
    run.update(config=run.config().replace(dis_steps=0, gan_steps=0).values())  # As 0.3.0 stored for a deep model.
    assert steps_of_stages(base_directory=run.path, stages="dis,gan") == {"dis": 20, "gan": 10}
    assert steps_of_stages(base_directory=run.path, stages="dis,gan", dis_steps=0) == {"gan": 10}


@pytest.mark.parametrize(("start", "passes"), [("gpt2", 2), ("xlm_roberta", 5.5), ("../format2/lstm", 20)])
def test_a_small_corpus_gets_no_extra_passes(tmp_path, start, passes):
    records = len((RELEASED / "version_0_3/notes.txt").read_text("utf-8").splitlines())
    steps = steps_of_stages(init_from=RELEASED / "version_0_3" / start, base_directory=tmp_path / "new", batch_size=16)
    assert 0.8 * passes < steps["mle"] * 16 / records <= 1.05 * passes  # A long record takes two windows.


def test_a_stage_to_start_from_needs_a_start(tmp_path):
    with pytest.raises(UserError, match="Give .*init_from"):
        resolved(base_directory=tmp_path / "new", init_stage="mle")
