import json

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import Infiller, UserError
from maskgan_tf.models.wrappers import Guided
from tests import helpers


@pytest.mark.parametrize("layers", [1, 2])
def test_each_word_gains_the_discriminators_logit(layers):
    model, batch = helpers.random_model(num_layers=layers)[0], helpers.random_batch()
    guided, plain = (each.read_window(batch)[0] for each in (Guided(model, 1.5), model.generator))
    before = model.discriminator(batch, batch.targets[:, None], batch.missing[:, None]).before
    want = plain + 1.5 * model.discriminator.score_words(before)
    np.testing.assert_allclose(tf.nn.log_softmax(guided), tf.nn.log_softmax(want), atol=1e-4)


def test_the_search_scores_fills_as_the_guided_model_does(tmp_path):
    vocabulary = helpers.letters()
    run = helpers.random_run(tmp_path / "run", vocabulary)
    model = helpers.random_model(vocabulary)[0]
    words = vocabulary.tokens
    (fill,) = Infiller.load(run.path, guidance=2).fill(f"{words[2]} <m> <m> {words[3]}")
    batch = helpers.batch_of([[vocabulary.end, 2, *map(words.index, fill.blanks), 3]], [[0, 1, 1, 0]])
    guided, plain = (
        float(tf.reduce_sum(helpers.log_probs(each, batch))) for each in (Guided(model, 2), model.generator)
    )
    assert fill.score == pytest.approx(guided, abs=1e-4)
    assert abs(guided - plain) > 0.01


def test_the_commands_take_guidance(trained, cli):
    arguments = [f"--model={trained}", "--guidance=1.5"]
    sweep = [f"--judge={trained}:mle", "--samples=50", "--temperatures=0.5,2", f"--compare={trained}:mle", "--json"]
    results = json.loads(cli("evaluate", *arguments, *sweep).out)
    assert list(results["curves"]) == ["trained:guided gan", "trained:mle"]
    assert "guided gan" in results["verdict"]["text"]
    assert "no discriminator" in cli("sample", *arguments, "--stage=mle", status=2).err


@pytest.mark.parametrize("settings", [{"architecture": "paper"}, {"discriminator": "cnn"}], ids=str)
def test_another_discriminator_is_refused(settings):
    with pytest.raises(UserError, match="guidance`? needs"):
        Guided(helpers.random_model(**settings)[0], 1.0)
