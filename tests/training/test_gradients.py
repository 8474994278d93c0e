"""Policy gradients against exact enumeration, through the real networks."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import losses
from maskgan_tf.networks import ops
from maskgan_tf.networks.sampling import Rollout
from maskgan_tf.training.baselines import BASELINES
from maskgan_tf.training.objectives import Adversarial
from tests import helpers

VOCABULARY = helpers.letters(3)
FILLS = [[a, 1, b] for a, b in itertools.product(range(3), repeat=2)]
EVERY = helpers.batch_of([[0, *fill] for fill in FILLS], [[1, 0, 1]] * 9)


def game_of(anchor=None, **settings):
    model, config = helpers.random_model(VOCABULARY, **{"rl_discount_rate": 1.0, "advantage_clipping": 1e6} | settings)
    model.generator.embedding.table.assign(model.generator.embedding.table / 2)
    return Adversarial(model, config, VOCABULARY, anchor)


def distributions(generator):
    features, wanted = generator.teacher_forced(generator.encode(EVERY), EVERY.inputs, EVERY.missing)
    return tf.reshape(tf.nn.log_softmax(generator.logits(features)), [9, 2, 3])


def probabilities(generator):
    chosen = tf.gather(distributions(generator), tf.reshape(EVERY.targets[EVERY.missing], [9, 2]), batch_dims=2)
    return tf.exp(tf.reduce_sum(chosen, axis=1))


def rewards(game):
    logits = game.model.discriminator.judge(EVERY, EVERY.targets, EVERY.missing).logits
    return tf.stop_gradient(tf.where(EVERY.missing, losses.reward(logits), 0.0))


def expected_gradient(game, rows):
    """The mean gradient of training's loss for each fill, over every way to draw `rows` fills."""
    variables, copies = game.model.trained_by("generator"), game.gan.num_rollouts
    batch, weights = (
        tf.nest.map_structure(lambda x: x[: rows // copies], EVERY),
        probabilities(game.model.generator).numpy(),
    )

    @tf.function(autograph=False)
    def gradient(tokens):
        with tf.GradientTape() as tape:
            fake = Rollout(tokens, ops.tile(batch.missing, copies))
            loss = game.generator_loss(
                tape, batch, game.encode(batch, helpers.noise()), fake, helpers.noise(), tf.constant(-2.0)
            )[0]
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [v.value for v in variables])]

    total = {v.name: 0.0 for v in variables}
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
    game = game_of(**settings)
    with tf.GradientTape() as tape:
        exact = -tf.reduce_sum(probabilities(game.model.generator) * tf.reduce_sum(rewards(game), axis=1))
    want = helpers.gradients(tape, exact, game.model.trained_by("generator"))
    assert max(np.abs(g).max() for g in want.values()) > 0.01
    helpers.assert_same_arrays(expected_gradient(game, rows=2), want, atol=2e-5)


@pytest.mark.filterwarnings("ignore:Converting sparse")
def test_full_vocabulary_keeps_the_mean_gradient_of_a_discriminator_that_looks_ahead():
    game = game_of(reward="full_vocabulary", discriminator="bidirectional")
    sampled = Adversarial(game.model, helpers.random_model(rl_discount_rate=1.0, advantage_clipping=1e6)[1], VOCABULARY)
    helpers.assert_same_arrays(expected_gradient(game, 1), expected_gradient(sampled, 1), atol=2e-5)


@pytest.mark.filterwarnings("ignore:Converting sparse")
def test_shuffled_rewards_teach_nothing():
    gradients = expected_gradient(game_of(shuffle_rewards=True), rows=2)
    assert max(np.abs(g).max() for g in gradients.values()) < 2e-5


@pytest.mark.filterwarnings("ignore:Converting sparse")
def test_rewards_shuffled_among_words_teach_nothing(monkeypatch):
    game, each_shift = game_of(shuffle_rewards=True, reward="full_vocabulary"), []
    for shift in range(3):
        monkeypatch.setattr(ops.Noise, "uniform", lambda *_, shift=shift: tf.constant([(shift + 0.5) / 3]))
        each_shift.append(np.concatenate([g.ravel() for g in expected_gradient(game, rows=2).values()]))
    assert np.abs(each_shift[1]).max() > 0.01
    np.testing.assert_allclose(np.mean(each_shift, axis=0), 0, atol=2e-5)


def test_roll_outs_estimate_the_expected_reward_of_the_whole_sequence():
    game = game_of(reward="monte_carlo", discriminator="pooled_cnn", monte_carlo_rollouts=256)
    whole, weights = (rewards(game).numpy(), probabilities(game.model.generator).numpy().reshape(3, 3))
    np.testing.assert_allclose(whole[:, 0], whole[:, 2])
    with tf.GradientTape() as tape:
        signal = game.generator_loss(
            tape,
            EVERY,
            game.encode(EVERY, helpers.noise()),
            Rollout(EVERY.targets, EVERY.missing),
            helpers.noise(),
            0.0,
        )[1]
    expected = (weights * whole[:, 0].reshape(3, 3)).sum(axis=1) / weights.sum(axis=1)
    np.testing.assert_allclose(signal.returns[:, 0], np.repeat(expected, 3), atol=whole[:, 0].std() / 4)
    np.testing.assert_allclose(signal.returns[:, 2], whole[:, 2], atol=1e-5)


def test_anchors_and_the_entropy_bonus_add_their_terms():
    def loss_of(game):
        with tf.GradientTape() as tape:
            return game.generator_loss(
                tape,
                EVERY,
                game.encode(EVERY, helpers.noise()),
                Rollout(EVERY.targets, EVERY.missing),
                helpers.noise(),
                0.0,
            )[0]

    plain, anchor = game_of(), helpers.random_model(VOCABULARY)[0].generator
    ours, theirs = distributions(plain.model.generator).numpy(), distributions(anchor).numpy()
    terms = {
        "entropy_weight": (np.exp(ours) * ours).sum(),
        "kl_weight": (np.exp(ours) * (ours - theirs)).sum(),
        "likelihood_weight": -np.log(probabilities(plain.model.generator)).sum(),
    }
    for name, term in terms.items():
        assert float(loss_of(game_of(anchor, **{name: 0.5})) - loss_of(plain)) == pytest.approx(0.5 * term, abs=1e-4)


def test_returns_and_advantages_worked_by_hand():
    returns = losses.discounted_returns(tf.constant([[1.0, 0.0, 4.0]]), 0.5)
    np.testing.assert_allclose(returns, [[2, 2, 4]])
    np.testing.assert_allclose(losses.discounted_returns(returns, 0.0), returns)
    np.testing.assert_allclose(
        losses.advantages(returns, tf.constant([[3.0, 0, 0]]), [[True, False, True]], 1.5), [[-1, 0, 1.5]]
    )
