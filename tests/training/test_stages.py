import errno
import json
import logging
import os
import shutil
import signal
import time
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import Infiller, UserError, train
from maskgan_tf.run import Run
from maskgan_tf.training.selection import Selection
from maskgan_tf.training.summaries import literal
from tests import helpers


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("maskgan_tf"), "propagate", True)
    caplog.set_level(logging.INFO, "maskgan_tf")
    return caplog


@pytest.fixture
def copy(trained, tmp_path):
    """The trained run's settings, pointed at a copy of it."""
    return Run(trained).config().replace(base_directory=shutil.copytree(trained, tmp_path / "copy"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def events(folder):
    for path in folder.glob("events.*"):
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            event = tf.compat.v1.Event.FromString(record)
            yield from ((value.tag, event.step) for value in event.summary.value)


def test_every_stage_logs_what_tensorboard_should_show(trained):
    tags = {stage: {tag for tag, _ in events(trained / "tensorboard" / stage)} for stage in ("lm", "mle", "dis", "gan")}
    for stage in tags:
        assert {"samples", "train/tokens_per_second", "_hparams_/session_start_info"} <= tags[stage]
    assert {"train/loss", "validation/valid_perplexity", "gradients/generator_gradient_norm"} <= tags["mle"]
    assert {"discriminator/dis_accuracy", "critic/critic_explained_variance", "rewards_by_token"} <= tags["dis"]
    assert {"reinforce/reward", "reinforce/advantage", "reinforce/entropy", "validation/unique_4grams"} <= tags["gan"]
    assert literal("*a* <b>|") == "&#42;a&#42; &#60;b&#62;&#124;"


def test_after_kills_and_signals_the_weights_are_bit_identical(text_file, tmp_path):
    settings = {
        "stages": "mle,gan",
        "mle_steps": 120,
        "gan_steps": 60,
        "checkpoint_every": 7,
        "layout": "stream",
        "gen_keep_prob": 0.8,
    }
    settings |= {
        "curriculum_start": 3,
        "curriculum_window": 5,
        "baseline_method": "ema",
        "kl_weight": 0.1,
        "discriminator": "rnn",
    }
    config, run = (
        helpers.tiny(text_file, tmp_path / "broken", patience=0, guard_patience=9, **settings),
        Run(tmp_path / "broken"),
    )
    for stage, number in (("mle", signal.SIGKILL), ("gan", signal.SIGTERM)):
        process = helpers.start("train", *helpers.as_flags(config))
        while process.poll() is None and not any(e["stage"] == stage and e["step"] > 9 for e in run.metrics()):
            time.sleep(0.01)
        process.send_signal(number)
        errors = process.communicate()[1]
        assert process.returncode == (130 if number == signal.SIGTERM else -9), errors
    assert f"gan saved at step {run.metrics()[-1]['step']}" in errors
    assert "Traceback" not in errors
    train(config)
    whole = Run(train(config.replace(base_directory=tmp_path / "whole")))
    for stage in ("mle", "gan"):
        helpers.assert_same_arrays(run.checkpoint(stage).arrays, whole.checkpoint(stage).arrays)
        helpers.assert_same_arrays(run.model(stage).arrays, whole.model(stage).arrays)
        assert max(Counter(events(run.path / "tensorboard" / stage)).values()) == 1
    assert [(e["stage"], e["step"]) for e in run.metrics()] == [(e["stage"], e["step"]) for e in whole.metrics()]


def test_a_damaged_checkpoint_falls_back_and_a_higher_budget_continues(text_file, tmp_path, said):
    config = helpers.tiny(text_file, tmp_path / "run", checkpoint_every=3)
    run = Run(train(config))
    newest = run.path / "checkpoints" / "mle-000000006.npz"
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = b"x" * 200
    newest.write_bytes(content)
    train(config)
    assert "damaged" in said.text
    assert "resumes at step 3" in said.text
    train(config.replace(mle_steps=9))
    assert [entry["step"] for entry in run.metrics()] == list(range(1, 10))


def test_a_finished_run_is_left_alone_and_a_stale_stage_begins_again(copy, said):
    run = Run(copy.run_directory())
    before = contents(run.path / "models")
    train(copy)
    assert contents(run.path / "models") == before
    train(copy.replace(dis_steps=6))
    assert "gan begins again" in said.text
    assert "gan takes over from dis" in said.text
    assert (run.path / "superseded" / "gan.npz").read_bytes() == before[run.path / "models" / "gan.npz"]
    assert (run.path / "models" / "mle.npz").read_bytes() == before[run.path / "models" / "mle.npz"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rnn_size": 16}, "--rnn_size=32, not 16"),
        ({"discriminator": "cnn"}, "another architecture"),
        ({"vocab_size": 8}, "another corpus"),
    ],
)
def test_a_resume_that_does_not_fit_harms_nothing(copy, changes, message):
    before = contents(copy.run_directory())
    with pytest.raises(UserError, match=message):
        train(copy.replace(**changes))
    assert contents(copy.run_directory()) == before


def test_a_second_trainer_is_kept_out(copy):
    with Run(copy.run_directory()).locked(), pytest.raises(UserError, match="already training"):
        train(copy)


def test_a_full_disk_is_a_clear_error_and_harms_nothing(copy, cli, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(copy.run_directory())
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in cli("train", f"--base_directory={copy.run_directory()}", "--mle_steps=999", status=2).err
    assert contents(copy.run_directory()) == before


def test_a_newer_format_or_a_pickle_is_refused(copy):
    folder = copy.run_directory()
    np.savez(folder / "models" / "gan.npz", about=np.array([{}], object))
    with pytest.raises(UserError, match="damaged"):
        Infiller.load(folder)
    (folder / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="newer"):
        Infiller.load(folder)


def test_fine_tuning_keeps_the_vocabulary_and_a_time_limit_ends_it(trained, tmp_path, said):
    (tmp_path / "new.txt").write_text("The music was novel and new.\n" * 20)
    config = helpers.tiny(
        tmp_path / "new.txt",
        tmp_path / "run",
        init_from=trained,
        rnn_size=None,
        mle_steps=10**6,
        max_minutes=0.01,
        profile=True,
    )
    run = Run(train(config))
    assert run.vocabulary() == Run(trained).vocabulary()
    assert f"mle takes over from {trained}" in said.text
    assert "out of time" in said.text
    assert "unknown" in said.text
    steps = len(run.metrics())
    train(config)
    assert len(run.metrics()) == steps


def test_the_profiler_writes_a_trace(text_file, tmp_path):
    folder = train(helpers.tiny(text_file, tmp_path / "run", profile=True, sampled_softmax=3))
    assert list(folder.glob("tensorboard/mle/plugins/profile/*/*.xplane.pb"))


def test_the_collapse_guard_stops_and_keeps_the_last_good_generator(copy, said):
    run = Run(train(copy.replace(stages="gan", gan_steps=99, gan_learning_rate=1.0, validate_every=3)))
    assert "Collapse guard" in said.text
    assert run.checkpoint("gan").facts["step"] == 9
    assert run.model().facts["step"] == 4


def test_selection_rules(copy):
    guard = Selection(perplexity=100.0, diversity=90.0)
    figures = [(102, 86), (104, 90), (90, 84), (float("nan"), 90)]
    assert [guard.keeps("gan", {"valid_perplexity": p, "unique_4grams": d}, copy) for p, d in figures] == [
        True,
        False,
        False,
        False,
    ]
    best = Selection()
    assert [best.keeps("mle", {"valid_perplexity": p}, copy) for p in (9, 7, 8, 7)] == [True, True, False, False]
    assert best.gives_up("mle", copy.replace(patience=2))
    assert not best.gives_up("mle", copy.replace(patience=0))
