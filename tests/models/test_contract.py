"""What every family must do."""

import collections
import itertools
import tempfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tests.tiny_family  # noqa: F401 - lists the family
from maskgan_tf.decoding import rollout
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.noise import Dropout
from maskgan_tf.models.positions import Positions, for_each_fill
from maskgan_tf.models.settings import Sizes
from maskgan_tf.models.wrappers import CausalOnly, Guided
from maskgan_tf.objectives.adversarial import Adversarial
from maskgan_tf.objectives.losses import likelihood_loss
from maskgan_tf.text.pretrained import vocabulary_from, with_words
from tests import helpers, tiny_bert
from tests.helpers import batch_of, noise, random_batch

FAMILIES = {
    "aligned": {},
    "paper": {"architecture": "paper", "num_layers": 2, "recurrent_dropout": True},
    "original": {"architecture": "paper", "attention": "bahdanau", "encoder_reads": "inputs", "critic_context": False},
    "masked_lm": {
        "pretrained_sizes": Sizes(
            layers=2, width=8, heads=2, inner_width=12, positions=40, pieces=9, epsilon=1e-5
        ).to_json(),
        "trained_layers": 1,
        "neighbour_counts": 900,
    },
    "gpt2": {
        "causal_sizes": Sizes(2, 8, 2, 12, 40, 6, 1e-5, norm_first=True, activation="gelu_tanh").to_json(),
        "trained_layers": 1,
    },
    "llama": {
        "causal_sizes": Sizes(2, 8, 4, 12, 40, 6, 1e-5, "rms", True, False, "silu", True, 2, 100.0).to_json(),
        "trained_layers": 1,
    },
    "tiny": {"tiny_width": 8},
}


def build(name, **options):
    vocabulary = helpers.letters(layout="records")
    if name == "masked_lm":  # Also six words, the last of two pieces.
        with tempfile.TemporaryDirectory() as folder:
            vocabulary = vocabulary_from(tiny_bert.write(Path(folder), [*tiny_bert.SPECIALS, "a", "b", "c", "##a"]))
        vocabulary = with_words(vocabulary, ["ba"])
    return helpers.random_model(vocabulary, **FAMILIES[name] | options)


@pytest.fixture(scope="module", params=FAMILIES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def family(name):
    return build(name)[0]


def test_stepping_equals_the_teacher_forced_pass(family):
    generator, batch = family.generator, random_batch()
    where = for_each_fill(batch.missing, 2)
    tokens = tf.where(where, np.random.default_rng(0).integers(0, 6, where.shape, np.int32), batch.targets[:, None])
    context = generator.encode(batch, Dropout(noise(), 0.8))
    want = Positions(where, family.compute).put(generator(context, tokens, where))
    decoder = generator.decoder(context, batch, batch.missing, 2)
    path, state = decoder.path, decoder.start()
    for step in range(path.steps):
        live = Positions(path.cut(where, axis=2)[:, :, step] & path.inside[:, step, None], family.compute)
        got = decoder.logits(state, tf.constant(step), live)
        np.testing.assert_allclose(got, live.take(path.cut(want, axis=2)[:, :, step]), atol=1e-4)
        state = decoder.advance(state, tf.constant(step), path.cut(tokens, axis=2)[:, :, step])
    np.testing.assert_allclose(generator.read_window(batch)[0], family(batch), atol=1e-6)


def test_a_hidden_token_changes_nothing(family):
    generator, batch = family.generator, random_batch()
    changed = tf.where(batch.given, batch.targets, (batch.targets + 1) % 6)
    other = batch._replace(targets=changed, inputs=tf.concat([batch.inputs[:, :1], changed[:, :-1]], 1))
    one, two = (rollout.sample(generator, generator.encode(each), each, noise(), None) for each in (batch, other))
    np.testing.assert_array_equal(one.tokens[one.chosen], two.tokens[two.chosen])
    np.testing.assert_allclose(*(family.discriminator(each, *one).logits for each in (batch, other)), atol=1e-6)


@pytest.mark.parametrize("end", [None, 0])
def test_a_rollout_that_is_stopped_draws_the_same_tokens_so_far(family, end):
    generator = family.generator
    batch = batch_of([[0] * 6] * 3, [[1] * 5] * 3)
    seen = []

    def after_two(so_far):
        seen.append(so_far)
        return so_far.shape[2] == 2

    whole, unstopped, stopped = (
        rollout.sample(generator, generator.encode(batch), batch, noise(), end, stop=stop).tokens
        for stop in (None, lambda _: False, after_two)
    )
    np.testing.assert_array_equal(unstopped, whole)
    np.testing.assert_array_equal(seen[-1], whole[:, :, :2])
    np.testing.assert_array_equal(stopped, np.pad(whole[:, :, :2], [(0, 0), (0, 0), (0, 3)]))


def test_the_text_after_a_blank_counts(family):
    generator = family.generator

    def preference(word):
        """A generator that reads from left to right alone prefers a fill by the score of the whole text."""
        batch = batch_of([[0, 2, 3, word, 2]], [[1, 0, 0, 0]])
        if not generator.causal_only:
            return family(batch)
        fills = tf.constant([[[fill, 3, word, 2] for fill in range(1, 6)]])
        return tf.nn.log_softmax(generator.text_score(batch, fills, batch.given | batch.missing))

    assert not np.allclose(preference(4), preference(5), atol=1e-4)


def test_a_hidden_ending_does_not_betray_its_length(family):
    short, long = (batch_of([[0, 2, 3, 4, 5, 0]], [[0] + [1] * (n - 1) + [0] * (5 - n)], [n]) for n in (3, 5))
    np.testing.assert_allclose(family(short), family(long)[:2], atol=1e-5)


def test_the_critic_sees_neither_its_own_token_nor_a_later_one(family):
    batch = batch_of([[0, 2, 3, 4, 5, 2]], [[0, 1, 1, 1, 1]])
    tokens = tf.constant([[[2, 3, 4, 5, 2], [2, 3, 5, 2, 3]]])
    verdict = family.discriminator(batch, tokens, for_each_fill(batch.missing, 2))
    values, later = family.critic(verdict, tf.ones([1, 1, 5])).numpy()[0]
    np.testing.assert_allclose(values[:3], later[:3], atol=1e-5)
    assert abs(values[3] - later[3]) > 1e-5
    assert abs(verdict.logits[0, 0, 2] - verdict.logits[0, 1, 2]) > 1e-5


def test_sampled_frequencies_match_the_softmax(family):
    generator, draws = family.generator, 5_000
    batch = batch_of([[0, 3, 0, 2, 0]], [[0, 1, 0, 1]])
    pairs = list(itertools.product(range(generator.vocab_size), repeat=2))
    context = generator.encode(batch, Dropout(noise(), 0.8))
    every = tf.constant([[[3, a, 2, b] for a, b in pairs]])
    exact = np.exp(generator.log_probs(context, every, for_each_fill(batch.missing, len(pairs))).numpy()[0].sum(axis=1))
    drawn = rollout.sample(generator, context, batch, noise(1), None, num_samples=draws).tokens.numpy()[0]
    counts = collections.Counter(map(tuple, drawn[:, [1, 3]]))
    assert exact.sum() == pytest.approx(1, abs=1e-4)
    assert np.all(np.abs([counts[pair] / draws for pair in pairs] - exact) < 4 * np.sqrt(exact / draws) + 1e-3)
    assert (drawn[:, [0, 2]] == [3, 2]).all()


def test_skipping_dead_work_changes_no_value_and_no_gradient(name):
    def results(compute):
        family, config = build(name, compute=compute)
        game, batch = Adversarial(family, config.gan), random_batch()
        fake = game.sample(batch, game.encode(batch, noise()), noise())
        with tf.GradientTape() as tape:
            loss = sum(game.discriminator_losses(batch, fake, None)[:2])
            loss += likelihood_loss(family.generator, batch, Dropout(noise(), 0.8))[0]
        trained = {key: weight for key, weight in family.named_weights().items() if weight.trainable}
        return helpers.gradients(tape, loss, trained) | {"loss": loss, "fill": fake.tokens[fake.chosen]}

    helpers.assert_same_arrays(results(Compute()), results(Compute(packed=False)), atol=5e-4)


def test_each_weight_has_one_name_and_one_owner(family):
    names = family.named_weights()
    assert len(names) == len({id(weight) for weight in family.weights})
    owners = [key for network in ("generator", "discriminator", "critic") for key in family.trained_by(network)]
    assert sorted(owners + family.frozen()) == sorted(names)
    assert family.trained_by("critic").keys() == {"critic.head.kernel", "critic.head.bias"}


def outputs(network, role, family):
    batch = random_batch()
    fills = batch.targets[:, None], batch.missing[:, None]
    if role == "family":
        return network(batch)
    if role == "generator":
        return network.read_window(batch)[0]
    if role == "discriminator":
        return network(batch, *fills).logits
    verdict = family.discriminator(batch, *fills)
    return network(verdict, tf.ones_like(verdict.logits))


def saved_and_loaded(network, folder):
    network.save(folder / "network.keras")
    twin = keras.saving.load_model(folder / "network.keras")
    assert type(twin) is type(network)
    return twin


@pytest.mark.parametrize("role", ["family", "generator", "discriminator", "critic"])
def test_keras_saves_and_loads_each_network(family, role, tmp_path):
    network = family if role == "family" else getattr(family, role)
    twin = saved_and_loaded(network, tmp_path)
    assert twin.get_config() == network.get_config()
    np.testing.assert_array_equal(outputs(twin, role, family), outputs(network, role, family))
    if role == "family":
        helpers.assert_same_arrays(twin.arrays(), family.arrays())


def test_a_wrapped_generator_is_saved_too_and_has_the_same_word_vectors(tmp_path):
    family = build("aligned")[0]
    for wrapped in (CausalOnly(family.generator), Guided(family, 1.5)):
        twin = saved_and_loaded(wrapped, tmp_path)
        np.testing.assert_array_equal(outputs(twin, "generator", family), outputs(wrapped, "generator", family))
        np.testing.assert_array_equal(wrapped.word_vectors(), family.generator.word_vectors())


@pytest.mark.parametrize("name", ["aligned", "paper"])
def test_a_plain_language_model_ignores_the_text_after_a_blank(name):
    generator = CausalOnly(build(name)[0].generator)
    batches = [batch_of([[0, 2, 3, word, 2]], [[1, 0, 0, 0]]) for word in (4, 5)]
    np.testing.assert_array_equal(*(generator.read_window(batch)[0] for batch in batches))
    np.testing.assert_array_equal(*(helpers.log_probs(generator, batch) for batch in batches))


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("paper", "original", "llama")])
@pytest.mark.usefixtures("optimized_graphs")
def test_the_export_equals_python(name, tmp_path, cli):
    run = helpers.random_run(tmp_path / "run", build(name)[0].vocabulary, **FAMILIES[name])
    texts = ["a <m> b <m:2>", "<m:1-2> c", "no blank"]
    cli("export", f"--model={run.path}", f"--output={tmp_path}/export", "--signatures=serving_default")
    model = tf.saved_model.load(str(tmp_path / "export"))
    exported = model.signatures["serving_default"](text=tf.constant(texts))["text"].numpy()
    filled = helpers.eager_infiller(run.path).fill_many(texts)
    assert [text.decode() for text in exported] == [fills[0].text for fills in filled]
