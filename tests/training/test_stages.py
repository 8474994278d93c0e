import errno
import functools
import json
import os
import shutil
import signal
import time
import zipfile
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import maskgan_tf
from maskgan_tf import Config, Infiller, UserError, files
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.evaluation import summary, summary_text
from maskgan_tf.store import snapshots
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import write_model_file
from maskgan_tf.store.run import Run
from maskgan_tf.training import run_corpus
from maskgan_tf.training.control import checkpoints
from maskgan_tf.training.control.selection import BestPerplexity, CollapseGuard
from maskgan_tf.training.runtime import hardware
from maskgan_tf.training.runtime.logs import literal
from tests import forking, helpers, tiny_bert

train = functools.partial(maskgan_tf.train, summarize=False)
pytestmark = pytest.mark.usefixtures("shared_graphs")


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
        process = forking.Training(*helpers.as_flags(config))
        while process.returncode is None and not any(e["stage"] == stage and e["step"] > 9 for e in run.metrics()):
            time.sleep(0.01)
        process.send_signal(number)
        errors = process.communicate()[1]
        assert process.returncode == (130 if number == signal.SIGTERM else -9), errors
    assert f"(gan): saved at step {run.metrics()[-1]['step']}" in errors
    assert "Traceback" not in errors
    train(config)
    whole = Run(train(config.replace(base_directory=tmp_path / "whole")))
    for stage in ("mle", "gan"):
        helpers.assert_same_arrays(run.checkpoint(stage).arrays, whole.checkpoint(stage).arrays)
        helpers.assert_same_arrays(run.model(stage).arrays, whole.model(stage).arrays)
        assert max(Counter(events(run.path / "tensorboard" / stage)).values()) == 1
    assert [(e["stage"], e["step"]) for e in run.metrics()] == [(e["stage"], e["step"]) for e in whole.metrics()]


class Crash(Exception):
    pass


def crash_at(progress):
    def listen(stage, reached, measured):
        if reached >= progress:
            raise Crash

    return listen


def test_crashes_and_a_damaged_checkpoint_lose_nothing(text_file, tmp_path, said):
    config = helpers.tiny(text_file, tmp_path / "run", mle_steps=12, checkpoint_every=4, validate_every=1)
    run = Run(tmp_path / "run")
    for progress in (0.25, 0.9):  # With a model but no checkpoint; then with a model that is ahead of it.
        with pytest.raises(Crash):
            train(config, listener=crash_at(progress))
    newest = run.path / "checkpoints" / "mle-000000008.npz"
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = b"x" * 200
    newest.write_bytes(content)
    train(config)
    assert "damaged" in said.text
    assert "resumes at step 4" in said.text
    assert [entry["step"] for entry in run.metrics()] == list(range(1, 13))
    whole = Run(train(config.replace(base_directory=tmp_path / "whole")))
    helpers.assert_same_arrays(run.model().arrays, whole.model().arrays)


def test_without_checkpoints_a_model_is_replaced_only_by_a_better_one(copy, said):
    run = Run(copy.run_directory())
    shutil.rmtree(run.path / "checkpoints")
    before = contents(run.path)
    train(copy.replace(stages="mle", mle_steps=10))
    train(copy)
    assert contents(run.path) == before
    step = run.model_header("mle").metadata["step"]
    train(copy.replace(stages="mle", mle_steps=260, learning_rate=5.0))
    assert f"resumes at step {step}" in said.text
    assert contents(run.path / "models").items() <= before.items()


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"torn")])
def test_a_lost_model_comes_back_from_its_checkpoint(copy, harm):
    run = Run(copy.run_directory())
    harm(run.path / "models" / "mle.npz")
    with pytest.raises(UserError, match=r"mle\.npz is"):
        run.model("mle")
    train(copy.replace(stages="mle"))
    checkpoint = run.checkpoint("mle").arrays
    assert all(np.array_equal(array, checkpoint[name]) for name, array in run.model("mle").arrays.items())


def test_training_for_another_task_is_judged_by_that_task(copy):
    run = Run(copy.run_directory())
    before = (run.path / "models" / "mle.npz").read_bytes()
    train(copy.replace(stages="mle", mle_steps=330, mask_strategy="all", learning_rate=0.01))
    assert run.model_header().metadata["step"] > 250
    assert (run.path / "superseded" / "mle.npz").read_bytes() == before


def test_a_large_stage_keeps_no_arrays_once_it_ends_and_can_still_go_on(text_file, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_CHECKPOINT", 0)
    config = helpers.tiny(text_file, tmp_path / "run", checkpoint_every=2, learning_rate=0.05)
    run = Run(train(config))
    assert len(list(run.path.glob("checkpoints/*"))) == 1
    assert not run.checkpoint("mle").arrays
    train(config.replace(mle_steps=30))
    perplexities = [entry["valid_perplexity"] for entry in run.metrics() if "valid_perplexity" in entry]
    assert perplexities == sorted(perplexities, reverse=True)
    assert [entry["step"] for entry in run.metrics()] == list(range(1, 31))


def test_training_ends_with_a_card_and_only_the_run_folder_holds_its_text_or_paths(tmp_path, cli):
    folder = tmp_path / "secret-folder"
    rows = [f"{text},x" for text in helpers.reviews(60)] + ["My card is 4111222233334444.,x"]
    files.write_text(folder / "secret-file.csv", "\n".join(["secret-column,other", *rows]))
    config = helpers.tiny(folder / "secret-file.csv", folder / "run", text_field="secret-column", valid_fraction=0.3)
    printed = cli("train", *helpers.as_flags(config))
    model = open_model(folder / "run")
    assert model.card["data"]["records"] == 61
    assert summary_text.lines(model.card["quality"])[0] in printed.err
    assert b"4111222233334444" not in b"".join(contents(folder / "run").values())
    with zipfile.ZipFile(write_model_file(model, tmp_path / "a.maskgan")) as archive:
        stored = b"".join(map(archive.read, archive.namelist()))
    assert [text for text in ["4111222233334444", "secret", *helpers.reviews(60)] if text.encode() in stored] == []
    from_file, from_run = (Infiller(each, eager_calls=9) for each in (open_model(tmp_path / "a.maskgan"), model))
    assert from_file.fill("The ___ was <m:1-2>.", 3) == from_run.fill("The ___ was <m:1-2>.", 3)


def test_a_gpu_that_lies_idle_is_reported(copy, tmp_path, monkeypatch, said):
    monkeypatch.setattr(hardware, "_NVIDIA_DEVICES", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    (tmp_path / "nvidia0").touch()
    for visible, is_reported in (("", False), ("0", True)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        hardware.report(copy, 1)
        assert ("and-cuda" in said.text) == is_reported


def test_held_out_text_and_events_are_the_owners_alone(trained):
    private = [*trained.glob("data/*"), *trained.glob("tensorboard/*/events.*"), trained / "tensorboard"]
    assert len(private) == 7
    assert [path for path in private if path.stat().st_mode & 0o077] == []


def test_a_finished_run_is_left_alone_and_a_stale_stage_begins_again(copy, said):
    run = Run(copy.run_directory())
    before = contents(run.path)
    train(copy.replace(learning_rate=0.5, mask_strategy="all"))
    assert contents(run.path) == before
    train(copy.replace(dis_steps=6))
    assert "(gan) begins again" in said.text
    assert "gan takes over from dis" in said.text
    assert (run.path / "superseded" / "gan.npz").read_bytes() == before[run.path / "models" / "gan.npz"]
    assert (run.path / "models" / "mle.npz").read_bytes() == before[run.path / "models" / "mle.npz"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rnn_size": 16}, "rnn_size=32, not 16"),
        ({"discriminator": "cnn"}, "another architecture"),
        ({"vocab_size": 8}, "another corpus"),
        ({"data_path": "other.csv"}, "another corpus"),
    ],
)
def test_a_resume_that_does_not_fit_harms_nothing(copy, changes, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.csv").write_text("text,mood\n" + "".join(f"{text},pos\n" for text in helpers.reviews(400, 1)))
    before = contents(copy.run_directory())
    with pytest.raises(UserError, match=message):
        train(copy.replace(**changes))
    assert contents(copy.run_directory()) == before


def test_a_pretrained_run_keeps_its_minimum_count_and_remakes_its_frozen_weights(text_file, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_SMALLEST_POOLED", 64)
    bert = tiny_bert.write(tmp_path / "bert")
    config = Config().replace(
        data_path=text_file, base_directory=tmp_path / "run", pretrained=bert, trained_layers=1, stages="mle"
    )
    run = Run(train(config.replace(mle_steps=1, sequence_length=8)))
    weights = run.model().arrays
    for name, value in (("min_count", 5), ("min_count", 1), ("vocab_size", 50)):
        with pytest.raises(UserError, match=f"Use its {name}="):
            train(config.replace(mle_steps=4, **{name: value}))

    damaged, lost, *_ = (run.path / "frozen").iterdir()
    damaged.write_bytes(b"cut short")
    lost.unlink()
    train(config)
    helpers.assert_same_arrays(run.model().arrays, weights)
    shutil.rmtree(run.path / "frozen")
    shutil.rmtree(bert)
    with pytest.raises(UserError, match=r"frozen are missing.*Restore"):
        train(config)


@pytest.mark.parametrize(("min_count", "advises_it"), [(1, False), (2, True)])
def test_a_run_is_not_advised_to_use_the_minimum_count_that_it_has(min_count, advises_it, said):
    split = Split.of([np.array([1, 1, 2, 0])], np.zeros(1, int))
    corpus = Corpus(helpers.letters(), {"train": split, "valid": split}, min_count=min_count)
    run_corpus.describe(corpus, Config(), is_borrowed=False)
    assert "are unknown" in said.text
    assert ("--min_count=1" in said.text) == advises_it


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
    assert f"mle takes over from {trained.name}" in said.text
    assert "out of time" in said.text
    assert "unknown" in said.text
    metrics = {"unit": "word", "word_accuracy": 0.2, "baseline_word_accuracy": 0.1}
    metrics |= {"unknown_share": 0.0, "copied_share": 0.0}
    step = summary.next_step(metrics, open_model(run.path), run, Split.of([np.zeros(10**6, int)], np.zeros(1, int)))
    assert "higher --max_minutes" in summary_text.NEXT_STEPS[step]
    steps = len(run.metrics())
    train(config)
    assert len(run.metrics()) == steps


def test_a_start_that_does_not_fit_is_refused_before_anything_is_written(trained, text_file, tmp_path):
    with pytest.raises(UserError, match="rnn_size=32"):
        train(helpers.tiny(text_file, tmp_path / "run", init_from=trained))
    assert not (tmp_path / "run").exists()


def test_a_stage_that_has_no_time_is_skipped_until_it_is_named(text_file, tmp_path, said):
    config = Config().replace(data_path=text_file, base_directory=tmp_path / "run", rnn_size=8, sequence_length=8)
    run = Run(train(config.replace(max_minutes=0.001), started=time.monotonic() - 1))
    assert run.stages() == ["mle"]
    assert said.text.count("is skipped") == 3
    train(config.replace(stages="dis", max_minutes=0.001))
    assert run.stages() == ["mle", "dis"]


def test_the_profiler_writes_a_trace(text_file, tmp_path):
    folder = train(helpers.tiny(text_file, tmp_path / "run", profile=True, sampled_softmax=3))
    assert list(folder.glob("tensorboard/mle/plugins/profile/*/*.xplane.pb"))


def test_the_collapse_guard_stops_and_keeps_the_last_good_generator(copy, said):
    run = Run(train(copy.replace(stages="gan", gan_steps=99, gan_learning_rate=1.0, validate_every=3)))
    assert "Collapse guard" in said.text
    assert run.checkpoint("gan").metadata["step"] == 9
    assert run.model().metadata["step"] == 4


def test_selection_rules(copy):
    guard = CollapseGuard(copy)
    guard.compare_with({"valid_perplexity": 100.0, "unique_4grams": 99.0, "real_unique_4grams": 90.0})
    metrics = [(102, 86), (104, 90), (90, 84), (float("nan"), 90)]
    kept = [guard.keeps({"valid_perplexity": perplexity, "unique_4grams": share}) for perplexity, share in metrics]
    assert kept == [True, False, False, False]
    for patience in (2, 0):
        best = BestPerplexity(copy.replace(patience=patience))
        assert [best.keeps({"valid_perplexity": p}) for p in (9, 7, 8, 7)] == [True, True, False, False]
        assert best.gives_up() == bool(patience)
