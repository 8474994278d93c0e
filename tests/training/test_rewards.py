"""Training towards a user's reward function, from end to end."""

import json
import shutil

import numpy as np
import pytest

import maskgan_tf
import tests.tiny_family  # noqa: F401 - lists the family
from maskgan_tf import Config, Infiller, UserError
from maskgan_tf.data.corpus import Split
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.run import Run
from maskgan_tf.training import resolver
from maskgan_tf.training.control.selection import CollapseGuard
from maskgan_tf.training.prompts import Prompts
from tests import forking, helpers, tiny_bert

pytestmark = pytest.mark.usefixtures("shared_graphs")

RULE = """
import pathlib
pathlib.Path(__file__).with_name("imported").touch()
def dull(texts):
    return [1e6 + 1e-3 * ("dull" in text) for text in texts]
"""


def dull(texts):
    return ["dull" in text for text in texts]


def test_a_start_and_a_rule_are_enough(trained, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rule.py").write_text(RULE)
    quick = ["--gan_steps=40", "--gan_learning_rate=0.01", "--validate_every=40"]
    printed = cli("train", f"--init_from={trained}", "--reward_function=rule.py:dull", *quick)
    run = Run(printed.out.strip())
    assert run.path.name == "trained-dull"
    assert run.stages() == ["gan"]
    assert all(words in printed.err for words in ("whole samples", "fills of", "best temperature", "distinct", "new"))
    assert {"samples_reward", "samples_reward_before", "fills_new_at_best_temperature"} <= run.metrics()[-1].keys()

    infiller = Infiller(open_model(run.path), eager_calls=9)
    samples = infiller.sample(100, seed=0)
    assert sum(dull(samples)) > 70
    assert len(set(samples)) > 25
    assert infiller.fill("The plot was ___.")[0].blanks == ["dull"]

    (tmp_path / "imported").unlink()
    assert "name it again" in cli("train", f"--base_directory={run.path}", "--gan_steps=50", status=2).err
    assert not (tmp_path / "imported").exists()
    assert not any(b"rule.py" in path.read_bytes() for path in run.path.rglob("*") if path.is_file())
    assert run.config().gan.baseline_method == "leave_one_out"

    def again(file, *flags, status=0):
        return cli("train", f"--init_from={trained}", f"--reward_function={file}:dull", *flags, status=status).err

    assert "has changed" not in again("rule.py")
    opposite = 'def dull(texts):\n    return ["dull" not in text for text in texts]'
    (tmp_path / "opposite.py").write_text(opposite)
    assert "another reward function" in again("opposite.py", "--gan_steps=41", status=2)
    (tmp_path / "rule.py").write_text(opposite)
    finished = again("rule.py")
    assert "has changed" in finished
    assert "mean reward" not in finished
    assert "has changed" in again("rule.py", "--gan_steps=41")
    assert run.model_header().state.selection["samples_reward_before"] < 0.4  # It was about a million.


def test_a_failing_function_leaves_a_checkpoint_that_resumes_exactly(text_file, tmp_path):
    """With a family that only the tests know."""
    config = Config().replace(data_path=text_file, tiny_width=8, batch_size=8, sequence_length=8)
    start = maskgan_tf.train(config.replace(stages="mle", mle_steps=2, base_directory=tmp_path / "a"), summarize=False)
    config = Config().replace(init_from=start, gan_steps=5, gan_batch_size=4, log_every=1, gan_keep_prob=0.9)

    def train(folder, function):
        return Run(maskgan_tf.train(config.replace(base_directory=folder), reward_function=function, summarize=False))

    def length(texts):
        assert not any("<" in text for text in texts)
        return [len(text) for text in texts]

    def fails_at_once(texts):
        raise KeyError("its own error")

    def fails_on_samples(texts):
        return fails_at_once(texts) if broken.exists() else length(texts)

    def fails_later(texts):
        return [np.nan] * len(texts) if len(broken.metrics()) > 3 else length(texts)

    broken = Run(tmp_path / "broken")
    with pytest.raises(UserError, match=r"(?s)fails_at_once.*its own error"):
        train(broken.path, fails_at_once)
    assert not broken.exists()
    with pytest.raises(UserError, match="its own error"):
        train(broken.path, fails_on_samples)
    assert broken.checkpoint("gan").metadata["step"] == 0
    with pytest.raises(UserError, match="returned nan"):
        train(broken.path, fails_later)
    assert broken.checkpoint("gan").metadata["step"] == 3
    resumed = train(broken.path, length).checkpoint("gan")
    helpers.assert_same_arrays(resumed.arrays, train(tmp_path / "whole", length).checkpoint("gan").arrays)


def test_a_pretrained_model_learns_from_texts_with_no_markers(text_file, tmp_path):
    tiny_bert.write(tmp_path / "bert")
    seen = []
    config = Config().replace(
        init_from=f"hf://{tmp_path / 'bert'}",
        data_path=text_file,
        base_directory=tmp_path / "run",
        sequence_length=10,
        gan_steps=25,
        gan_batch_size=8,
        gan_learning_rate=0.003,
        validate_every=25,
        guard_variety_share=0,
    )
    folder = maskgan_tf.train(config, reward_function=lambda texts: seen.extend(texts) or dull(texts), summarize=False)
    last = Run(folder).metrics()[-1]
    assert last["samples_reward"] > last["samples_reward_before"] + 0.2
    assert not any(marker in text for text in seen for marker in ("<unk>", "<eos>", "##", "[UNK]", "\n"))


def test_two_replicas_match_one(trained, tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    rule = f"{tmp_path}/rule.py:dull"
    config = Config().replace(init_from=trained, gan_steps=2, log_every=1, gan_keep_prob=0.9, gan_batch_size=4)
    mirrored = config.replace(strategy="mirrored", base_directory=tmp_path / "mirrored")
    process = forking.Training(*helpers.as_flags(mirrored), f"--reward_function={rule}", "--json")
    single = maskgan_tf.train(config.replace(base_directory=tmp_path / "single"), reward_function=rule, summarize=False)
    out, err = process.communicate()
    assert process.returncode == 0, err
    last = {"single": Run(single).metrics()[-1], "mirrored": json.loads(out)["stages"]["gan"]}
    for name in ("gen_loss", "generator_gradient_norm", "critic_gradient_norm", "discriminator_gradient_norm"):
        assert last["mirrored"][name] == pytest.approx(last["single"][name], rel=1e-3)


def test_what_cannot_work_is_refused(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "copy")
    with pytest.raises(UserError, match=r"without a reward function.*init_from"):
        resolver.resolve(Config().replace(base_directory=tmp_path / "copy"), {}, function_name="rule")
    for name in ("reward_weight", "dis_reward_weight", "whole_text_share"):
        with pytest.raises(UserError, match=f"{name}`? needs .*reward_function"):
            resolver.resolve(Config().replace(base_directory=tmp_path / "new", **{name: 0.5}), {})
    with pytest.raises(UserError, match="one machine"):
        resolver.check_strategy(Config().replace(strategy="multi_worker"), "rule")


def test_an_unknown_word_is_never_given():
    split = Split.of([np.array([2, 1, 3, 1, 2, 0])] * 4, np.zeros(4, int))
    prompts = Prompts(split, helpers.letters(layout="records"), 8, [0])
    batch = prompts.with_blanks(0, 16, "random", 0.9, np.random.default_rng(0))
    assert batch.missing[:, [1, 3]].all()
    assert batch.given[:, [0, 2]].mean() > 0.7


def test_the_guard_allows_drift_and_catches_repetition():
    guard = CollapseGuard(Config().replace(guard_perplexity_ratio=100), has_user_reward=True)
    start = {"valid_perplexity": 10, "samples_distinct": 90, "samples_unique_4grams": 80, "samples_reward": 0}
    guard.compare_with(start)
    assert guard.keeps(start | {"valid_perplexity": 50, "samples_unique_4grams": 60, "samples_reward": 1})
    assert not guard.keeps(start | {"samples_distinct": 10, "samples_reward": 2})
    assert not guard.keeps(start | {"samples_unique_4grams": 10, "samples_reward": 2})
    assert guard.reference["samples_reward_kept"] == 1
