"""Policy gradients against exact enumeration, through the real networks."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.noise import Noise
from maskgan_tf.objectives import losses
from maskgan_tf.objectives.adversarial import Adversarial
from maskgan_tf.objectives.baselines import BASELINES
from tests import helpers

VOCABULARY = helpers.letters(3)
FILLS = [[a, 1, b] for a, b in itertools.product(range(3), repeat=2)]
EVERY = helpers.batch_of([[0, *fill] for fill in FILLS], [[1, 0, 1]] * 9)
REAL = Rollout(EVERY.targets[:, None], EVERY.missing[:, None])


def objective_of(anchor=None, **settings):
    model, config = helpers.random_model(VOCABULARY, **{"rl_discount_rate": 1.0, "advantage_clipping": 1e6} | settings)
    model.generator.embedding.table.assign(model.generator.embedding.table / 2)
    return Adversarial(model, config.gan, anchor)


def distributions(generator):
    return tf.reshape(tf.nn.log_softmax(generator.read_window(EVERY)[0]), [9, 2, 3])


def probabilities(generator):
    chosen = tf.gather(distributions(generator), tf.reshape(EVERY.targets[EVERY.missing], [9, 2]), batch_dims=2)
    return tf.exp(tf.reduce_sum(chosen, axis=1))


def rewards(objective):
    logits = objective.family.discriminator(EVERY, *REAL).logits[:, 0]
    return tf.stop_gradient(tf.where(EVERY.missing, losses.log_realness(logits), 0.0))


def generator_loss(objective, batch, fake):
    context = objective.encode(batch, helpers.noise())
    feedback = objective.feedback(batch, context, fake, helpers.noise())
    return objective.generator_loss(batch, context, fake, feedback, tf.constant(-2.0))


def expected_gradient(objective, rows):
    """The mean gradient of training's loss for each fill, over every way to draw `rows` fills."""
    variables, copies = objective.family.trained_by("generator"), objective.settings.num_rollouts
    batch, weights = (
        tf.nest.map_structure(lambda x: x[: rows // copies], EVERY),
        probabilities(objective.family.generator).numpy(),
    )

    @tf.function(autograph=False)
    def gradient(tokens):
        with tf.GradientTape() as tape:
            tokens = tf.reshape(tokens, [rows // copies, copies, 3])
            loss = generator_loss(objective, batch, Rollout(tokens, tf.repeat(batch.missing[:, None], copies, 1)))[0]
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [v.value for v in variables.values()])]

    total = dict.fromkeys(variables, 0.0)
    for draw in itertools.product(range(9), repeat=rows):
        for name, value in zip(total, gradient(tf.gather(EVERY.targets, draw)), strict=True):
            total[name] += weights[list(draw)].prod() * value.numpy() * copies / rows
    return total


@pytest.mark.filterwarnings("ignore:Converting sparse")
@pytest.mark.parametrize(
    "settings",
    [
        *({"baseline_method": name, "num_rollouts": 2 if name == "leave_one_out" else 1} for name in BASELINES),
        {"reward": "full_vocabulary"},
        {"reward": "full_vocabulary", "architecture": "paper", "baseline_method": "leave_one_out", "num_rollouts": 2},
    ],
    ids=str,
)
def test_every_estimator_is_unbiased(settings):
    objective = objective_of(**settings)
    with tf.GradientTape() as tape:
        exact = -tf.reduce_sum(probabilities(objective.family.generator) * tf.reduce_sum(rewards(objective), axis=1))
    want = helpers.gradients(tape, exact, objective.family.trained_by("generator"))
    assert max(np.abs(g).max() for g in want.values()) > 0.01
    helpers.assert_same_arrays(expected_gradient(objective, rows=2), want, atol=2e-5)


@pytest.mark.filterwarnings("ignore:Converting sparse")
def test_full_vocabulary_keeps_the_mean_gradient_of_a_discriminator_that_looks_ahead():
    objective = objective_of(reward="full_vocabulary", discriminator="bidirectional")
    sampled = Adversarial(objective.family, helpers.random_model(rl_discount_rate=1.0, advantage_clipping=1e6)[1].gan)
    helpers.assert_same_arrays(expected_gradient(objective, 1), expected_gradient(sampled, 1), atol=2e-5)


@pytest.mark.filterwarnings("ignore:Converting sparse")
def test_shuffled_rewards_teach_nothing():
    gradients = expected_gradient(objective_of(shuffle_rewards=True), rows=2)
    assert max(np.abs(g).max() for g in gradients.values()) < 2e-5


@pytest.mark.filterwarnings("ignore:Converting sparse")
def test_rewards_shuffled_among_words_teach_nothing(monkeypatch):
    objective, each_shift = objective_of(shuffle_rewards=True, reward="full_vocabulary"), []
    for shift in range(3):
        monkeypatch.setattr(Noise, "uniform", lambda *_, shift=shift: tf.constant([(shift + 0.5) / 3]))
        each_shift.append(np.concatenate([g.ravel() for g in expected_gradient(objective, rows=2).values()]))
    assert np.abs(each_shift[1]).max() > 0.01
    np.testing.assert_allclose(np.mean(each_shift, axis=0), 0, atol=2e-5)


def test_roll_outs_estimate_the_expected_reward_of_the_whole_sequence():
    objective = objective_of(reward="monte_carlo", discriminator="pooled_cnn", monte_carlo_rollouts=256)
    whole, weights = (rewards(objective).numpy(), probabilities(objective.family.generator).numpy().reshape(3, 3))
    np.testing.assert_allclose(whole[:, 0], whole[:, 2])
    signal = generator_loss(objective, EVERY, REAL)[1]
    expected = (weights * whole[:, 0].reshape(3, 3)).sum(axis=1) / weights.sum(axis=1)
    np.testing.assert_allclose(signal.returns[:, 0, 0], np.repeat(expected, 3), atol=whole[:, 0].std() / 4)
    np.testing.assert_allclose(signal.returns[:, 0, 2], whole[:, 2], atol=1e-5)


def test_anchors_and_the_entropy_bonus_add_their_terms():
    def loss_of(objective):
        return generator_loss(objective, EVERY, REAL)[0]

    plain, anchor = objective_of(), helpers.random_model(VOCABULARY)[0].generator
    ours, theirs = distributions(plain.family.generator).numpy(), distributions(anchor).numpy()
    terms = {
        "entropy_weight": (np.exp(ours) * ours).sum(),
        "kl_weight": (np.exp(ours) * (ours - theirs)).sum(),
        "likelihood_weight": -np.log(probabilities(plain.family.generator)).sum(),
    }
    for name, term in terms.items():
        assert float(loss_of(objective_of(anchor, **{name: 0.5})) - loss_of(plain)) == pytest.approx(
            0.5 * term, abs=1e-4
        )


def test_returns_and_advantages_worked_by_hand():
    returns = losses.discounted_returns(tf.constant([[1.0, 0.0, 4.0]]), 0.5)
    np.testing.assert_allclose(returns, [[2, 2, 4]])
    np.testing.assert_allclose(losses.discounted_returns(returns, 0.0), returns)
    np.testing.assert_allclose(
        losses.advantages(returns, tf.constant([[3.0, 0, 0]]), [[True, False, True]], 1.5), [[-1, 0, 1.5]]
    )
