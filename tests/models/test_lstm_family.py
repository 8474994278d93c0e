"""What is particular to the LSTM family. `test_contract.py` has the rest."""

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.decoding import rollout
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.lstm.discriminator import DISCRIMINATORS
from maskgan_tf.models.noise import Dropout
from maskgan_tf.models.positions import for_each_fill
from tests import helpers
from tests.helpers import batch_of, noise, random_batch, random_model

JUDGES = [*({"discriminator": name} for name in DISCRIMINATORS), {"architecture": "paper", "reward": "full_vocabulary"}]


def test_a_record_stops_at_its_sampled_end_marker():
    generator = random_model(helpers.letters(3))[0].generator
    batch = batch_of([[0, 2, 2, 0, 0, 0]], [[0, 1, 1, 0, 0]], [3])
    tokens, chosen = rollout.sample(generator, generator.encode(batch), batch, noise(), end=0, num_samples=200)
    for row, kept in zip(tokens.numpy()[0], chosen.numpy()[0], strict=True):
        assert kept.sum() == min([*(np.flatnonzero(row[1:] == 0) + 1), 4])


def judged(model, batch, fills):
    """The critic's values and the discriminator's logits, for each fill."""
    verdict = model.discriminator(batch, tf.constant([fills]), for_each_fill(batch.missing, len(fills)))
    return model.critic(verdict, tf.ones_like(verdict.logits)).numpy()[0], verdict.logits.numpy()[0]


@pytest.mark.parametrize("settings", JUDGES, ids=str)
def test_with_every_discriminator_the_critic_ignores_the_samples_from_t_on(settings):
    batch = batch_of([[0, 2, 3, 4, 5, 2]], [[0, 1, 1, 1, 1]])
    values, logits = judged(random_model(**settings)[0], batch, [[2, 3, 4, 5, 2], [2, 3, 5, 2, 3]])
    np.testing.assert_allclose(values[0, :3], values[1, :3], atol=1e-6)
    assert abs(values[0, 3] - values[1, 3]) > 1e-5
    assert abs(logits[0, 2] - logits[1, 2]) > 1e-5


@pytest.mark.parametrize("settings", JUDGES[1:5], ids=str)
def test_every_discriminator_can_skip_dead_work(settings):
    batch = random_batch()
    fills = for_each_fill(batch.targets, 2), for_each_fill(batch.missing, 2)
    models = (random_model(compute=Compute(packed=packed), **settings)[0] for packed in (True, False))
    logits = (model.discriminator(batch, *fills, dropout=Dropout(noise(), 0.8)).logits for model in models)
    np.testing.assert_allclose(*logits, atol=1e-5)


@pytest.mark.parametrize("architecture", ["aligned", "paper"])
def test_discriminator_and_critic_see_the_masked_context(architecture):
    model = random_model(architecture=architecture)[0]
    one, two = (judged(model, batch_of([[0, 2, 3, 4]], [mask]), [[2, 3, 4]]) for mask in ([0, 1, 0], [1, 1, 0]))
    assert all(abs(a[0, 1] - b[0, 1]) > 1e-5 for a, b in zip(one, two, strict=True))


def test_the_word_head_scores_every_word_as_it_scores_one():
    discriminator, batch = random_model()[0].discriminator, random_batch()
    verdict = discriminator(batch, batch.targets[:, None], batch.missing[:, None])
    of_true = tf.gather(discriminator.score_words(verdict.before), batch.targets[batch.missing], batch_dims=1)
    np.testing.assert_allclose(of_true, verdict.logits[verdict.where], atol=1e-5)


def test_one_embedding_is_shared_unless_the_width_differs():
    model = random_model()[0]
    assert model.discriminator.embedding is model.generator.trunk.encoder.embedding is model.generator.embedding
    assert [name for name in model.named_weights() if "embedding" in name] == ["generator.embedding.table"]
    assert "discriminator.embedding.table" in random_model(dis_rnn_size=6)[0].named_weights()
