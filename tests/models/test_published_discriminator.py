"""A published masked model as the discriminator: what it reads, and to which token each logit goes."""

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import Config
from maskgan_tf.data.batching import Windows
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models.families import family_of
from maskgan_tf.objectives.adversarial import Adversarial
from maskgan_tf.store.loading import open_model
from maskgan_tf.text.vocabulary import Vocabulary
from maskgan_tf.training import resolver
from maskgan_tf.training.control.checkpoints import load_published_discriminator
from tests import helpers, tiny_bert, tiny_layouts

WORDS = ["<eos>", "<unk>", "the", "acting", "was", "great", "."]


def family_with(name, folder, tokens=WORDS, tokenizer="word", **fields):
    config = Config().replace(discriminator=f"hf://{name}", rnn_size=4, base_directory=folder / "run", data_path="a")
    config, _ = resolver.resolve(config, {})
    vocabulary = Vocabulary(tokens=tokens, tokenizer=tokenizer, layout="records", glued_left=["."], **fields)
    family = family_of(config.model)(config.model, vocabulary, adversarial=True)
    family.initialize(0)
    load_published_discriminator(family)
    head = family.discriminator.head.kernel
    head.assign(np.random.default_rng(0).normal(size=head.shape).astype(np.float32))
    return family


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert.write(tmp_path_factory.mktemp("bert"))


def logits_of(family, tokens, missing=None):
    ids = [family.vocabulary.tokens.index(token) for token in [*tokens, "<eos>"]]
    missing = np.ones(len(ids), bool) if missing is None else np.isin(range(len(ids)), missing)
    batch = helpers.batch_of([[0, *ids]], [missing])
    return family.discriminator(batch, batch.targets[:, None], batch.missing[:, None]).logits.numpy()[0, 0]


def piece_logits(family, pieces):
    ids = [tiny_bert.PIECES.index(piece) for piece in ["[CLS]", *pieces, "[SEP]"]]
    discriminator = family.discriminator
    return 0.25 * discriminator.head(discriminator.encoder.read(tf.constant([ids]))[0]).numpy()


def test_each_pieces_logit_goes_to_the_fill_in_which_its_word_ends(bert, tmp_path):
    family = family_with(bert, tmp_path)
    text = ["the", "acting", "was", "<unk>", "great", "."]
    of_pieces = piece_logits(family, ["the", "act", "##ing", "was", "[UNK]", "gr", "##eat", "."])
    np.testing.assert_allclose(logits_of(family, text), np.add.reduceat(of_pieces, [0, 2, 4, 5, 6, 8, 9]), atol=1e-5)
    first, second = np.add.reduceat(of_pieces, [0, 6])
    np.testing.assert_allclose(logits_of(family, text, [1, 4]), [0, first, 0, 0, second, 0, 0], atol=1e-5)


def test_a_generator_of_letters_is_read_in_whole_words(bert, tmp_path):
    text = "the acting"
    family = family_with(bert, tmp_path, ["<eos>", "<unk>", *sorted(set(text))], "char", spaced=False)
    start, the, act, ing, end = piece_logits(family, ["the", "act", "##ing"])
    np.testing.assert_allclose(logits_of(family, text), [start, 0, the, *[0] * 6, act + ing, end], atol=1e-5)


@pytest.mark.parametrize("write", [tiny_bert.write, tiny_layouts.write_modernbert, tiny_layouts.write_xlm_roberta])
def test_it_has_the_published_models_layers_and_ignores_padding(write, tmp_path):
    folder = write(tmp_path / "published")
    family = family_with(folder, tmp_path)
    model = open_model(f"hf://{folder}")
    published = model.vocabulary.published
    blank = Windows(np.array([[0, 0, 0]], np.int32), np.array([2]), np.zeros(1, np.int32)).hiding(
        np.array([[1, 0]], bool)
    )
    expected = model.load_generator().transformer.read_context(blank.as_tensors()).first_query[0]
    pieces = tf.constant([[published.start, published.mask, published.end, -1, -1], [published.start] * 5])
    np.testing.assert_allclose(family.discriminator.encoder.read(pieces)[0, 1], expected, atol=1e-5)
    assert np.count_nonzero(logits_of(family, ["the", "acting", "."])) == 4


def test_the_critic_has_not_seen_the_token_or_a_later_one(bert, tmp_path):
    family = family_with(bert, tmp_path)
    batch = helpers.batch_of([[0, 2, 3, 4, 0]], [[True] * 4])
    fills = tf.constant([[[2, 3, 4, 0], [2, 3, 5, 6]]])
    judged = family.discriminator(batch, fills, tf.ones_like(fills, tf.bool))
    one, other = family.critic(judged, tf.ones([1, 1, 4])).numpy()[0]
    np.testing.assert_array_equal(one[:3], other[:3])
    assert one[3] != other[3]


def test_its_loss_is_that_of_whole_texts_whatever_their_length(bert, tmp_path):
    family = family_with(bert, tmp_path)
    batch = helpers.batch_of([[0, 2, 3, 4, 0], [0, 5, 0, 0, 0]], [[1, 1, 1, 1], [1, 1, 0, 0]], [4, 2])
    fake = Rollout(tf.constant([[[5, 0, 0, 0]], [[3, 3, 6, 0]]]), tf.constant([[[1, 1, 0, 0]], [[1] * 4]]) > 0)
    loss, _, _ = Adversarial(family, Config().gan).discriminator_losses(batch, fake, None)
    real = [logits_of(family, text).sum() for text in (["the", "acting", "was"], ["great"])]
    filled = [logits_of(family, text).sum() for text in (["great"], ["acting", "acting", "."])]
    assert float(loss) / 6 == pytest.approx(np.logaddexp(0, [*filled, *np.negative(real)]).mean(), rel=1e-5)
