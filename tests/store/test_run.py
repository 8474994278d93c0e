import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from maskgan_tf import Config, UserError, files
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.store import migrations
from maskgan_tf.store.run import Run
from maskgan_tf.store.snapshots import Snapshot
from tests import helpers

RELEASED = Path(__file__).parent.parent / "released"


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path / "run")
    run.create(Config(), Corpus(helpers.letters(), {}), False)
    return run


def test_format_1_keeps_its_family_and_what_its_settings_meant():
    assert "encoder_reads" not in Run(RELEASED / "finished").config().values()
    assert Run(RELEASED / "imported").model_header().config.values()["encoder_reads"] == "inputs"
    assert migrations.settings({"reward": "full_vocabulary"}, 1)["dis_word_head"]
    assert migrations.settings({"seed": 3}, migrations.FORMAT) == {"seed": 3}


def test_an_unknown_setting_is_named(tmp_path):
    run = Run(shutil.copytree(RELEASED / "finished", tmp_path / "run"))
    run.update(config=run.manifest()["config"] | {"colour": "red"})
    with pytest.raises(UserError, match="'colour', which this version"):
        run.config()


def test_frozen_weights_are_stored_once(run):
    frozen = np.random.default_rng(0).random((300, 300), np.float32)
    for step, stage in enumerate(("mle", "dis", "gan")):
        arrays = {"generator.table": frozen, "generator.bias": np.full(3, step)}
        snapshot = Snapshot(arrays, Config(), {"stage": stage, "step": step}, {"generator.table"})
        run.save_model(snapshot)
        run.save_checkpoint(snapshot)
        helpers.assert_same_arrays(run.model().arrays, arrays)
        helpers.assert_same_arrays(run.checkpoint(stage).arrays, arrays)
    assert sum(path.stat().st_size for path in run.path.rglob("*.npz")) < 1.2 * frozen.nbytes


def test_every_superseded_model_is_kept(run):
    for step in range(3):
        run.save_model(Snapshot({"a": np.full(1, step)}, Config(), {"stage": "gan", "step": step}))
        run.set_aside("gan")
    assert sorted(np.load(path)["a"][0] for path in run.path.glob("superseded/*")) == [0, 1, 2]


def test_quality_belongs_to_the_weights_that_were_measured(run):
    run.update_card(data={"records": 5})
    run.save_quality({"digest": "a"}, {"word_accuracy": 0.5})
    assert run.card({"digest": "a"}) == {"data": {"records": 5}, "quality": {"word_accuracy": 0.5}}
    assert run.card({"digest": "b"}) == {"data": {"records": 5}}


@pytest.mark.parametrize("name", ["vocabulary.json", "run.json", "data/valid.npz", "models/mine.bin", "card.json"])
def test_a_folder_with_a_users_file_of_the_same_name_is_not_claimed(tmp_path, name):
    files.write_text(tmp_path / name, json.dumps({"mine": 1}))
    before = list(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=name.split("/")[0]), Run(tmp_path).locked():
        pass
    assert list(tmp_path.rglob("*")) == before


def test_only_our_own_scratch_files_are_cleared(run):
    for name in (".12ab.partial", ".thesis.partial"):
        (run.path / name).write_text("begun")
    with run.locked():
        assert [path.name for path in run.path.glob(".*.partial")] == [".thesis.partial"]
