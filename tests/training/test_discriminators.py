"""Training with a published discriminator or the user's own, and what the stages say of it."""

import json
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest

from maskgan_tf import Config, Infiller, UserError, train, user_code
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.inference.options import Sampling
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import write_model_file
from maskgan_tf.store.run import Run
from maskgan_tf.training import discriminator_checks, recipe, resolver
from tests import helpers, tiny_bert
from tests.training.test_stages import events

OWN_CODE = """
import keras

class Scorer(keras.Layer):
    def __init__(self, vocab_size):
        super().__init__()
        self.scores = keras.layers.Embedding(vocab_size, 1)

    def call(self, tokens, is_filled):
        return self.scores(tokens)[..., 0]

def seven(episode):
    return 0 * episode.dis_output.logits + 7

def broken(vocab_size):
    return 1 / 0
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its generator has hardly learnt, so that a tiny discriminator can tell. The published model is then deleted."""
    folder = tmp_path_factory.mktemp("published")
    (folder / "reviews.txt").write_text("\n".join(helpers.reviews(200)))
    bert = tiny_bert.write(folder / "private-name")
    steps = {"mle_steps": 20, "dis_steps": 60, "gan_steps": 3, "log_every": 1000, "sequence_length": 12}
    config = helpers.tiny(folder / "reviews.txt", folder / "run", stages="mle,dis,gan", **steps)
    train(config.replace(discriminator=f"hf://{bert}", dis_learning_rate=0.003), summarize=False)
    shutil.rmtree(bert)
    return Run(folder / "run")


def test_it_learns_and_the_stage_shows_that_at_fifty_points(run):
    points = Counter(tag for tag, _ in events(run.path / "tensorboard" / "dis"))
    assert min(points[tag] for tag in ("discriminator/dis_valid_accuracy", "judged_samples")) >= 50
    tags = {tag for tag, _ in events(run.path / "tensorboard" / "gan")}
    assert {"reinforce/advantage_variance", "reinforce/reward", "discriminator/dis_valid_realness"} <= tags
    (line,) = discriminator_checks.closing_lines(run.metrics(), run.config())
    assert int(line.split("%")[0].split()[-1]) > 75
    assert "held-out lines" in line


def test_a_discriminator_near_chance_is_reported_with_the_flag_that_helps():
    history = [{"stage": "dis", "dis_valid_accuracy": 0.53}, {"stage": "gan", "dis_valid_accuracy": 0.9}]
    first, second = discriminator_checks.closing_lines(history, Config())
    assert "53% of held-out tokens" in first
    assert "--discriminator=hf://distilbert/distilbert-base-uncased" in second


def test_it_chooses_samples_by_default_and_a_temperature_gives_raw_draws(run):
    infiller = helpers.eager_infiller(run.path)
    chosen = infiller.sample(12, seed=0)
    plain = infiller.sample(12, seed=0, best_of=1)
    assert len(set(chosen)) == 12
    assert infiller.runtime.realness(chosen, 0).mean() > infiller.runtime.realness(plain, 0).mean()
    assert infiller.sample(5, seed=0, temperature=1) == infiller.sample(5, seed=0, temperature=1, best_of=1)
    assert set(infiller.runtime.record_lengths) == {5, 6, 10, 11}


@pytest.mark.usefixtures("eager_adversarial_steps")
def test_it_does_not_choose_by_default_if_a_pretrained_generator_fools_it(run, tmp_path):
    assert open_model(run.path).card["discriminator_accuracy"] == discriminator_checks.last_accuracy(run.metrics())
    (tmp_path / "reviews.txt").write_text("\n".join(helpers.reviews(40)))
    bert = tiny_bert.write(tmp_path / "bert")
    settings = {"pretrained": str(bert), "discriminator": f"hf://{bert}", "stages": "dis", "dis_steps": 1}
    config = Config().replace(data_path=tmp_path / "reviews.txt", base_directory=tmp_path / "run", **settings)
    fooled = Run(train(config, summarize=False))
    for accuracy, usual in ((0.56, 1), (0.7, 8)):
        fooled.update_card(discriminator_accuracy=accuracy)
        runtime = helpers.eager_infiller(fooled.path).runtime
        assert [runtime.best_of(Sampling(best_of=each)) for each in (None, 4)] == [usual, 4]
    lines = discriminator_checks.closing_lines([{"stage": "dis", "dis_valid_accuracy": 0.56}], fooled.config())
    assert "it does not choose the samples" in lines[1]


def test_it_chooses_variants(run):
    infiller = helpers.eager_infiller(run.path)
    text = "The plot was good and the music was great."
    (tried,) = infiller.augment([text], 8, seed=0, best_of=1)
    best = tried[infiller.runtime.realness(tried, 0).argmax()]
    assert infiller.augment([text], 1, seed=0) == [[best]]


def test_a_model_file_holds_it_only_if_asked_and_never_its_path(run, tmp_path):
    model = open_model(run.path)
    small = open_model(write_model_file(model, tmp_path / "small.maskgan"))
    assert small.weights.keys() == model.generator_weights().keys()
    with pytest.raises(UserError, match="needs a discriminator"):
        Infiller(small).sample(best_of=2)
    whole = write_model_file(model, tmp_path / "whole.maskgan", with_discriminator=True)
    assert helpers.eager_infiller(whole).sample(3, seed=1) == helpers.eager_infiller(run.path).sample(3, seed=1)
    for path in tmp_path.glob("*.maskgan"):
        with zipfile.ZipFile(path) as archive:
            assert not any(b"private-name" in archive.read(name) for name in archive.namelist())


def test_a_run_keeps_its_discriminator_and_a_new_one_may_change_it(run, tmp_path):
    with pytest.raises(UserError, match=r"another architecture.*init_from"):
        resolver.resolve(Config().replace(base_directory=run.path, discriminator="rnn"), {})
    config, _ = resolver.resolve(Config().replace(init_from=run.path, base_directory=tmp_path, discriminator="rnn"), {})
    assert (config.model.discriminator, config.model.dis_sizes) == ("rnn", None)
    for changes in ({"discriminator": "mine"}, {"discriminator": "rnn", "pretrained": "a"}, {"reward": "hf://a"}):
        with pytest.raises(UserError):
            Config().replace(**changes)


@pytest.mark.usefixtures("eager_adversarial_steps")
def test_a_secret_does_not_reach_its_weights(tmp_path, shared_graphs):
    bert = tiny_bert.write(tmp_path / "bert", [*tiny_bert.PIECES, *"1234", *(f"##{digit}" for digit in "1234")])
    weights = []
    for secret in ("1234123", "3214321"):
        data = tmp_path / f"{secret}.txt"
        data.write_text("\n".join([f"The end was {secret}."] * 2 + helpers.reviews(20)))
        (tmp_path / "valid.txt").write_text("The plot was good.\n")
        settings = {"tokenizer": "char", "sequence_length": 24, "valid_path": tmp_path / "valid.txt", "dis_steps": 8}
        config = helpers.tiny(data, tmp_path / secret, stages="dis", discriminator=f"hf://{bert}", **settings)
        arrays = Run(train(config, summarize=False)).model().arrays
        weights.append({name: array for name, array in arrays.items() if name.startswith("discriminator.")})
    assert np.any(weights[0]["discriminator.head.kernel"])
    helpers.assert_same_arrays(*weights)


def test_the_users_own_discriminator_and_reward_are_trained_with_and_recorded(text_file, tmp_path, monkeypatch):
    code = tmp_path / "mine.py"
    code.write_text(OWN_CODE)
    monkeypatch.chdir(tmp_path)
    config = helpers.tiny(text_file, tmp_path / "run", stages="gan", gan_steps=2, guard_perplexity_ratio=9)
    run = Run(train(config.replace(discriminator="mine.py:Scorer", reward="mine.py:seven"), summarize=False))
    assert run.metrics()[-1]["reward"] > 3
    assert "discriminator.layer.scores.embeddings_0" in run.model().arrays
    manifest = json.loads((run.path / "run.json").read_text())
    assert manifest["config"]["reward"] == f"{code}:seven"
    assert manifest["user_code"].keys() == {"discriminator", "reward"}

    # Nothing that is stored makes the file run again.
    monkeypatch.setattr(user_code, "_provided", {})
    code.write_text("raise SystemExit('It ran.')")
    with pytest.raises(UserError, match="only when a command names it"):
        train(config.replace(gan_steps=3))
    with pytest.raises(UserError, match="only training runs"):
        helpers.eager_infiller(run.path).sample(best_of=2)
    assert resolver.resolve(Config().replace(init_from=run.path), {})[0].model.discriminator == "seq2seq"
    exported = open_model(write_model_file(open_model(run.path), tmp_path / "a.maskgan"))
    assert (exported.has_discriminator, exported.settings.discriminator) == (False, "seq2seq")


@pytest.mark.parametrize(("name", "message"), [("broken", "ZeroDivisionError"), ("absent", "It has: Scorer")])
def test_a_fault_in_the_users_discriminator_is_shown_before_any_training(text_file, tmp_path, name, message):
    (tmp_path / "mine.py").write_text(OWN_CODE)
    config = helpers.tiny(text_file, tmp_path / "run", stages="mle,dis", discriminator=f"{tmp_path}/mine.py:{name}")
    with pytest.raises(UserError, match=message):
        train(config)
    assert not Run(tmp_path / "run").has_trained()


def test_leave_one_out_may_be_named_beside_a_reward_function(text_file):
    config = Config().replace(data_path=text_file, baseline_method="leave_one_out")
    corpus = load_corpus(config.data)
    assert recipe.settle(config.replace(reward_weight=1), corpus).gan.num_rollouts == 4
    with pytest.raises(UserError, match="num_rollouts"):
        recipe.settle(config, corpus)
