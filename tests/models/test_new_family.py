"""A family that only the tests define goes through the whole product."""

import json

import pytest

import tests.tiny_family  # noqa: F401 - lists the family
from maskgan_tf import Config, UserError
from maskgan_tf.store.run import Run
from tests import helpers


@pytest.mark.usefixtures("eager_adversarial_steps")
def test_it_trains_resumes_fills_samples_and_evaluates(text_file, tmp_path, cli):
    folder = tmp_path / "run"
    flags = [f"--data_path={text_file}", "--tiny_width=16", "--learning_rate=0.02", "--lm_steps=2", "--mle_steps=150"]
    cli("train", f"--base_directory={folder}", *flags, "--dis_steps=2", "--stages=lm,mle,dis")
    cli("train", f"--base_directory={folder}", "--dis_steps=3", "--gan_steps=2")
    assert Run(folder).stages() == ["lm", "mle", "dis", "gan"]
    assert Run(folder).checkpoint("dis").metadata["step"] == 3
    infiller = helpers.eager_infiller(folder)
    assert infiller.fill("The plot ___ good.")[0].text == "The plot was good."
    assert sum(text.startswith("The ") for text in infiller.sample(20, temperature=0.5, seed=0)) > 15
    assert json.loads(cli("evaluate", f"--model={folder}", "--json").out)["infill_perplexity"] < 4


def test_settings_of_two_families_are_refused():
    with pytest.raises(UserError, match="different kinds of model"):
        Config().replace(tiny_width=4).replace(rnn_size=4)
