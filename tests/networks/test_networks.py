import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.networks import ops, sampling, softmax
from maskgan_tf.networks.ops import Dropout, Engine
from maskgan_tf.networks.trunks import DISCRIMINATORS
from tests import helpers
from tests.helpers import batch_of, noise, random_batch, random_model

ARCHITECTURES = [{"architecture": "aligned"}, {"architecture": "paper", "num_layers": 2}]
JUDGES = [
    *({"discriminator": name} for name in DISCRIMINATORS),
    {"architecture": "paper"},
    {"architecture": "paper", "critic_context": False},
    {"architecture": "paper", "reward": "full_vocabulary"},
]


@pytest.mark.parametrize("settings", [*ARCHITECTURES, {"architecture": "paper", "encoder_reads": "inputs"}], ids=str)
def test_a_hidden_token_never_changes_a_fill_but_the_last_given_one_does(settings):
    generator, batch = random_model(**settings)[0].generator, random_batch()
    changed = tf.where(batch.given, batch.targets, (batch.targets + 1) % 6)
    other = batch._replace(targets=changed, inputs=sampling.preceding(batch, changed))
    fills = [sampling.sample(generator, generator.encode(b), b, noise(), None) for b in (batch, other)]
    np.testing.assert_array_equal(*(fill.tokens[fill.chosen] for fill in fills))
    first, second = (generator.read_window(batch_of([[0, 2, 3, last]], [[1, 0, 0]]))[0] for last in (4, 5))
    assert np.allclose(first, second) == ("encoder_reads" in settings)


@pytest.mark.parametrize("settings", ARCHITECTURES, ids=str)
def test_a_hidden_ending_does_not_betray_its_length(settings):
    generator = random_model(**settings)[0].generator
    short, long = (batch_of([[0, 2, 3, 4, 5, 0]], [[0] + [1] * (n - 1) + [0] * (5 - n)], [n]) for n in (3, 5))
    np.testing.assert_allclose(generator.read_window(short)[0], generator.read_window(long)[0][:2], atol=1e-6)


@pytest.mark.parametrize("settings", ARCHITECTURES, ids=str)
def test_sampled_frequencies_match_the_softmax(settings):
    generator, rows = random_model(helpers.letters(5), **settings)[0].generator, 20_000
    pairs = list(itertools.product(range(5), repeat=2))
    every = batch_of([[0, 3, a, 2, b] for a, b in pairs], [[0, 1, 0, 1]] * 25)
    dropout = Dropout(noise(), 0.8, recurrent=True)
    context = generator.encode(tf.nest.map_structure(lambda x: x[:1], every), dropout)
    features, wanted = generator.teacher_forced(context.rows([0] * 25), every.inputs, every.missing)
    exact = np.exp(wanted.put(generator.log_probs(features, wanted.take(every.targets))).numpy().sum(axis=1))
    batch = tf.nest.map_structure(lambda x: tf.gather(x, [0] * rows), every)
    drawn = sampling.sample(generator, context.rows([0] * rows), batch, noise(1), None).tokens.numpy()
    counts = collections.Counter(map(tuple, drawn[:, [1, 3]]))
    assert exact.sum() == pytest.approx(1, abs=1e-5)
    assert np.all(np.abs([counts[pair] / rows for pair in pairs] - exact) < 4 * np.sqrt(exact / rows) + 1e-4)
    assert (drawn[:, [0, 2]] == [3, 2]).all()


def test_a_record_stops_at_its_sampled_end_marker():
    generator, batch = (
        random_model(helpers.letters(3))[0].generator,
        batch_of([[0, 2, 2, 0, 0, 0]] * 200, [[0, 1, 1, 0, 0]] * 200, [3] * 200),
    )
    tokens, chosen = (x.numpy() for x in sampling.sample(generator, generator.encode(batch), batch, noise(), end=0))
    for row, kept in zip(tokens, chosen, strict=True):
        assert kept.sum() == min([*(np.flatnonzero(row[1:] == 0) + 1), 4])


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
    mass, targets, sums = np.random.default_rng(0).random(50), tf.constant([31, 2, 31]), []
    for offset in range(9):
        ids, log_weights, places = softmax.shortlist(targets, 50, tf.constant(5), tf.constant((offset + 0.5) / 9))
        np.testing.assert_array_equal(tf.gather(ids, tf.gather(places, targets)), targets)
        sums.append((mass[ids] * np.exp(log_weights)).sum())
    assert len(ids) <= 11
    assert np.mean(sums) == pytest.approx(mass.sum())


def critic_values(model, batch, tokens):
    verdict = model.discriminator.judge(batch, tokens, batch.missing)
    return model.critic.values(
        verdict, tokens, tf.ones_like(verdict.logits), ops.NO_DROPOUT
    ).numpy(), verdict.logits.numpy()


@pytest.mark.parametrize("settings", JUDGES, ids=str)
def test_the_critic_at_t_ignores_the_samples_from_t_on(settings):
    model, batch = random_model(**settings)[0], batch_of([[0, 2, 3, 4, 5, 2]], [[0, 1, 1, 1, 1]])
    (values, logits), (later, other_logits) = (
        critic_values(model, batch, tf.constant([t])) for t in ([2, 3, 4, 5, 2], [2, 3, 5, 2, 3])
    )
    np.testing.assert_allclose(values[0, :3], later[0, :3], atol=1e-6)
    assert abs(values[0, 3] - later[0, 3]) > 1e-5
    assert abs(logits[0, 2] - other_logits[0, 2]) > 1e-5


@pytest.mark.parametrize("settings", ARCHITECTURES, ids=str)
def test_discriminator_and_critic_see_the_masked_context(settings):
    model, tokens = random_model(**settings)[0], [[0, 2, 3, 4]]
    one, two = (
        critic_values(model, batch_of(tokens, [mask]), tf.constant([[2, 3, 4]])) for mask in ([0, 1, 0], [1, 1, 0])
    )
    assert all(abs(a[0, 1] - b[0, 1]) > 1e-5 for a, b in zip(one, two, strict=True))


@pytest.mark.parametrize("settings", [*JUDGES[:6], {"architecture": "paper", "attention": "bahdanau"}], ids=str)
def test_skipping_dead_work_changes_no_value_and_no_gradient(settings):
    from maskgan_tf.training.objectives import Adversarial, likelihood

    def results(engine):
        model, config = random_model(
            engine=engine, gan_keep_prob=0.8, dis_keep_prob=0.8, recurrent_dropout=True, **settings
        )
        game, batch, numbers = (Adversarial(model, config, helpers.letters(layout="records")), random_batch(), noise())
        fake = game.sample(batch, game.encode(batch, numbers), numbers)
        with tf.GradientTape() as tape:
            loss = sum(game.discriminator_losses(batch, fake, numbers)[:2])
            loss += likelihood(model.generator, batch, *model.generator.read_window(batch, Dropout(numbers, 0.8))[:2])
        return helpers.gradients(tape, loss, model.weights) | {"loss": loss, "fill": fake.tokens[fake.chosen]}

    helpers.assert_same_arrays(results(Engine()), results(Engine(packed=False)), atol=3e-4)


def test_the_word_head_scores_every_word_as_it_scores_one():
    discriminator, batch = random_model()[0].discriminator, random_batch()
    verdict = discriminator.judge(batch, batch.targets, batch.missing)
    every = discriminator.word_head.score_vocabulary(verdict.before)
    np.testing.assert_allclose(
        tf.gather(every, batch.targets[batch.missing], batch_dims=1), verdict.logits[batch.missing], atol=1e-5
    )


def test_one_embedding_is_shared_unless_the_width_differs():
    model = random_model()[0]
    assert model.discriminator.embedding is model.generator.encoder.embedding is model.generator.embedding
    assert [name for name in model.named() if "embedding" in name] == ["generator.embedding.table"]
    assert "discriminator.embedding.table" in random_model(dis_rnn_size=6)[0].named()
