import numpy as np
import tensorflow as tf

from maskgan_tf.models import softmax


def test_a_word_with_no_probability_is_never_drawn():
    logits = tf.constant([[-np.inf, 0, 1, -np.inf, 0, -np.inf, -np.inf]] * 2)
    assert softmax.draw(logits, tf.constant([[0.0, 0.0], [1.0, 1.0]])).numpy().tolist() == [1, 4]


def test_the_fused_log_probability_and_its_gradient():
    logits, ids = tf.constant([[0.0, 200.0, -1.0], [1.0, 2.0, 3.0]]), tf.constant([0, 2])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        fused, plain = (
            softmax.log_prob_of(logits, ids) * [2, 3],
            tf.gather(tf.nn.log_softmax(logits), ids, batch_dims=1) * [2, 3],
        )
    np.testing.assert_allclose(fused, plain, atol=1e-5)
    np.testing.assert_allclose(tape.gradient(fused, logits), tape.gradient(plain, logits), atol=1e-6)


def test_the_shortlist_is_unbiased_for_the_whole_sum():
    logits = tf.constant(np.random.default_rng(0).normal(size=(3, 50)), tf.float32)
    targets = tf.constant([31, 2, 7])
    inverses = []
    for uniform in (np.arange(400) + 0.5) / 400:
        words = softmax.shortlist(50, tf.constant(5), tf.constant(uniform))
        assert len(words.ids) <= 10
        inverses.append(np.exp(-words.log_prob(softmax.shortlisted(logits, targets, words.ids), targets)))
    np.testing.assert_allclose(np.mean(inverses, axis=0), np.exp(-softmax.log_prob_of(logits, targets)), rtol=0.01)


def test_a_shortlist_of_every_word_is_exact():
    logits = tf.constant([[0.0, 2.0, -1.0], [1.0, 2.0, 3.0]])
    targets = tf.constant([0, 2])
    words = softmax.shortlist(3, tf.constant(3), tf.constant(0.999999))
    estimate = words.log_prob(softmax.shortlisted(logits, targets, words.ids), targets)
    np.testing.assert_allclose(estimate, softmax.log_prob_of(logits, targets), atol=1e-6)
