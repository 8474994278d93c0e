import json
import math
import multiprocessing
import os

import pytest

from maskgan_tf import Config, UserError, files
from maskgan_tf.cli import flag_files
from maskgan_tf.store.run import Run
from maskgan_tf.tuning import space
from maskgan_tf.tuning.sweep import Sweep
from tests import helpers


def sweep_in(folder, trials):
    lines = ["--learning_rate=log:1e-4..1", "--num_layers=1 .. 3", "--architecture=aligned, Paper"]
    return Sweep(folder, Config(), space.parse(lines, "a.space"), trials)


def toy(sweep, config, report):
    if config.model.num_layers == 3:
        raise RuntimeError("too deep")
    value = abs(math.log10(config.training.learning_rate) + 2)
    report(50, value)
    config.run_directory().mkdir(parents=True)
    return value


def test_a_hundred_and_fifty_trials_with_failures_and_pruning(tmp_path):
    sweep = sweep_in(tmp_path, 150)
    assert sweep.work(60, toy) + sweep.work(999, toy) == 150
    assert {trial.state.name for trial in sweep.study().trials} == {"COMPLETE", "PRUNED", "FAIL"}
    best = sweep.publish(flag_files.write)
    assert best.params["learning_rate"] == pytest.approx(0.01, rel=0.05)
    assert f"--learning_rate={best.params['learning_rate']}" in flag_files.read(tmp_path / "best.flags")
    assert [path.name for path in (tmp_path / "trials").iterdir()] == [str(best.number)]
    assert len(list(tmp_path.glob("tensorboard/*/events.*"))) == 150


def test_a_killed_trial_does_not_count(tmp_path):
    sweep = sweep_in(tmp_path, 3)
    process = multiprocessing.get_context("fork").Process(target=sweep.work, args=(1, lambda *_: os._exit(9)))
    process.start()
    process.join()
    assert sweep.work(9, toy) == 3
    assert sweep.study().trials[0].state.name == "FAIL"
    assert [trial.number for trial in sweep.counted(sweep.study())] == [1, 2, 3]
    with pytest.raises(UserError, match="has -*seed=0"):
        Sweep(tmp_path, Config().replace(seed=1), sweep.space, 3)


def test_a_torn_line_in_the_journal_costs_nothing(tmp_path):
    sweep = sweep_in(tmp_path, 4)
    sweep.work(2, toy)
    journal = tmp_path / "journal.log"
    journal.write_bytes(journal.read_bytes() + b'{"op_code":4,"wor')
    assert sweep.work(9, toy) == 2
    assert [trial.state.is_finished() for trial in sweep_in(tmp_path, 4).study().trials] == [True] * 4


@pytest.mark.parametrize("name", ["journal.log", "best.flags", "trials/1/notes.txt", "best/notes.txt"])
def test_a_users_files_are_not_taken_for_a_studys(tmp_path, name):
    files.write_text(tmp_path / name, "mine\n")
    with pytest.raises(UserError, match="did not make it"):
        sweep_in(tmp_path, 1)
    assert (tmp_path / name).read_text() == "mine\n"


@pytest.mark.parametrize(
    "line", ["--nope=1,2", "--learning_rate=log:0..1", "--is_present_rate=0..2", "--rnn_size=8,big", ""]
)
def test_a_bad_space_is_refused(line):
    with pytest.raises(UserError, match=r"a\.space"):
        space.parse([line] if line else [], "a.space")


def test_two_workers_leave_a_winner_that_gan_starts_from(text_file, tmp_path, cli):
    flags = helpers.as_flags(helpers.tiny(text_file, None, discriminator="rnn"))
    result = json.loads(cli("sweep", *flags, f"--study={tmp_path}/s", "--trials=3", "--workers=2", "--json").out)
    assert result["trials"] == {"complete": 3}
    assert Run(result["run"]).metrics()[-1]["valid_perplexity"] == result["value"]
    printed = cli(
        "train",
        f"--flagfile={tmp_path}/s/best.flags",
        f"--base_directory={result['run']}",
        "--stages=gan",
        "--gan_steps=1",
        "--verbose",
    )
    assert "gan takes over from mle" in printed.err


def test_a_grid_runs_each_combination_with_each_seed_once_and_gives_intervals(tmp_path, monkeypatch):
    monkeypatch.setattr("maskgan_tf.tuning.sweep.kept_metrics", lambda run: json.loads((run.path / "m").read_text()))

    def attempt(sweep, config, report):
        if (config.model.num_layers, config.training.seed) == (3, 1):
            raise RuntimeError("too deep")
        value = 10 * config.model.num_layers + config.training.seed
        report(50, value)
        config.run_directory().mkdir(parents=True)
        (config.run_directory() / "m").write_text(json.dumps({"valid_perplexity": value, "loss": 0}))
        return value

    choices = space.parse(["--num_layers=1,2,3", "--seed=0,1,2"], "a.space")
    assert Sweep(tmp_path, Config(), choices, None).work(4, attempt) == 4
    sweep = Sweep(tmp_path, Config(), choices, None)
    assert sweep.work(99, attempt) == 5
    assert [row["seeds"] for row in sweep.tabulate()] == [3, 3, 2]
    assert (tmp_path / "results.csv").read_text().splitlines()[:2] == [
        "num_layers,seeds,trials,valid_perplexity_mean,valid_perplexity_low,valid_perplexity_high",
        "1,3,0 1 2,11,8.51586,13.4841",  # Student's t for two degrees of freedom is 4.3027.
    ]
    later = Sweep(tmp_path, Config(), space.parse(["--num_layers=1,2,3", "--seed=1,2,3,4"], "a.space"), None)
    assert later.work(99, attempt) == 6
    assert [row["seeds"] for row in later.tabulate()] == [4, 4, 3]
    with pytest.raises(UserError, match="not a range"):
        Sweep(tmp_path / "other", Config(), space.parse(["--num_layers=1..3"], "a.space"), None)


def test_seeds_are_compared_and_never_searched(cli, tmp_path):
    (tmp_path / "a.space").write_text("--seed=0,1,2")
    assert "--grid" in cli("sweep", f"--space={tmp_path}/a.space", f"--study={tmp_path}/s", status=2).err
