import dataclasses
import shutil
from pathlib import Path

import pytest

from maskgan_tf import Config, UserError
from maskgan_tf.config import TrainingConfig
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import write_model_file
from maskgan_tf.store.run import Run
from maskgan_tf.training import resolver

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
    with pytest.raises(UserError, match=f"--{next(iter(change))}=.* cannot change the vocabulary"):
        resolved(init_from=run, base_directory=tmp_path / "new", **change)


def test_a_recipes_vocabulary_size_yields_to_the_start_and_is_not_recorded(run, tmp_path, said):
    values = resolved(init_from=run, base_directory=tmp_path / "new", vocab_size=77)
    assert (values["vocab_size"], values["min_count"]) == (Run(run).config().data.vocabulary_limit, 1)
    assert "--vocab_size=77 is not used" in said.text


def test_a_stage_to_start_from_needs_a_start(tmp_path):
    with pytest.raises(UserError, match="Give .*init_from"):
        resolved(base_directory=tmp_path / "new", init_stage="mle")
