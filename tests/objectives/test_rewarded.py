"""The estimator with a reward function, against exact enumeration."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.objectives import losses
from maskgan_tf.objectives.adversarial import Adversarial
from tests import helpers

# The generator may write the words 2 and 3 alone, as 0 and 1 are the markers.
FILLS = [[a, b, 2] for a, b in itertools.product((2, 3), repeat=2)]
EVERY = helpers.batch_of([[0, *fill] for fill in FILLS], [[1, 1, 0]] * 4)
FAKE = Rollout(EVERY.targets[:, None], EVERY.missing[:, None])
OUTCOMES = tf.constant([1.0, -2.0, 0.5, 3.0])


def objective_of(vocabulary=None, **settings):
    settings = {"rl_discount_rate": 1.0, "advantage_clipping": 1e6, "dis_reward_weight": 0.3} | settings
    model, config = helpers.random_model(vocabulary or helpers.letters(4), **settings)
    model.generator.embedding.table.assign(model.generator.embedding.table / 2)
    return Adversarial(model, config.gan, has_user_reward=True)


def probabilities(generator):
    distributions = tf.reshape(tf.nn.softmax(generator.read_window(EVERY)[0][:, 2:]), [4, 2, 2])
    return tf.reduce_prod(tf.gather(distributions, EVERY.targets[:, :2] - 2, batch_dims=2), axis=1)


@pytest.mark.filterwarnings("ignore:Converting sparse")
@pytest.mark.parametrize("baseline", ["critic", "corrected_critic", "leave_one_out"])
def test_the_estimator_is_unbiased(baseline):
    objective = objective_of(baseline_method=baseline, num_rollouts=2)
    variables = objective.family.trained_by("generator")
    realness = losses.log_realness(objective.family.discriminator(EVERY, *FAKE).logits[:, 0, :2])
    earned = OUTCOMES + 0.3 * tf.reduce_sum(realness, axis=1)
    with tf.GradientTape() as tape:
        chances = probabilities(objective.family.generator)
        exact = -tf.reduce_sum(chances * earned)
    want = helpers.gradients(tape, exact, variables)
    assert max(np.abs(gradient).max() for gradient in want.values()) > 0.01

    batch = tf.nest.map_structure(lambda rows: rows[:1], EVERY)

    @tf.function(autograph=False)
    def gradients(draw):
        fake = Rollout(*(tf.gather(part[:, 0], draw)[None] for part in FAKE))
        with tf.GradientTape() as tape:
            context = objective.encode(batch, helpers.noise())
            feedback = objective.feedback(batch, context, fake, helpers.noise())
            feedback = feedback._replace(outcomes=tf.gather(OUTCOMES, draw)[None])
            loss = objective.generator_loss(batch, context, fake, feedback, tf.constant(0.0))[0]
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, [v.value for v in variables.values()])]

    got = dict.fromkeys(variables, 0.0)
    for draw in itertools.product(range(4), repeat=2):
        for name, gradient in zip(got, gradients(tf.constant(draw)), strict=True):
            got[name] += chances.numpy()[list(draw)].prod() * gradient.numpy()
    helpers.assert_same_arrays(got, want, atol=2e-5)


def test_fills_are_drawn_from_the_distribution_that_the_estimator_assumes():
    objective = objective_of()
    batch = tf.nest.map_structure(lambda rows: rows[:1], EVERY)
    tokens = objective.sample(batch, objective.encode(batch, helpers.noise()), helpers.noise(), 20_000).tokens.numpy()[
        0
    ]
    shares = [np.all(tokens == fill, axis=1).mean() for fill in FILLS]
    assert sum(shares) == pytest.approx(1)
    np.testing.assert_allclose(shares, probabilities(objective.family.generator), atol=0.015)


def test_a_text_ends_only_after_its_first_token_and_all_given_ones():
    objective = objective_of(helpers.letters(4, layout="records"))
    batch = helpers.batch_of([[0, 2, 3, 2, 0]] * 2, [[1, 1, 1, 1], [1, 1, 0, 1]])
    fake = objective.sample(batch, objective.encode(batch, helpers.noise()), helpers.noise(), 2_000)
    ends_at = ((fake.tokens == 0) & fake.chosen).numpy().any(axis=1)
    assert ends_at.tolist() == [[False, True, True, True], [False, False, False, True]]
