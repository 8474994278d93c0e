"""What is particular to the pretrained family. `test_contract.py` has the rest."""

import collections
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.data.batching import Batch, cut
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.families import family_of
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.models.masked_lm.neighbours import Around, Neighbours
from maskgan_tf.models.masked_lm.transformer import lay_out
from maskgan_tf.objectives.losses import likelihood_loss
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.run import Run
from maskgan_tf.text.tokenizer import tokenizer_for
from tests import helpers, tiny_bert

DISTILBERT = "hf://distilbert/distilbert-base-uncased"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return open_model(f"hf://{tiny_bert.write(tmp_path_factory.mktemp('bert'))}").load_family()


def windows_of(text, vocabulary):
    ids = np.append(tokenizer_for(vocabulary).encode(tf.constant([text])).ids, vocabulary.end)
    return cut(Split.of([ids], np.zeros(1, int)), np.zeros(1, int), np.zeros(1, int), 16, vocabulary)


def hiding_word(text, number, vocabulary):
    windows = windows_of(text, vocabulary)
    missing = np.cumsum(~windows.spelling, axis=1) == number + 1
    return Batch(*map(tf.constant, windows.hiding(missing)))


@pytest.mark.parametrize(
    ("text", "number", "want"),
    [
        ("the acting was great", 1, "[CLS] the [MASK] was gr ##eat [SEP]"),
        ("the plot was great", 1, "[CLS] the [MASK] was gr ##eat [SEP]"),
        ("dull acting .", 2, "[CLS] du ##ll act ##ing [MASK] [SEP]"),
        ("dull", 1, "[CLS] du ##ll [MASK] [MASK] [MASK] [MASK] [SEP]"),
    ],
)
def test_a_hidden_word_is_one_mask_and_given_words_are_their_pieces(tiny, text, number, want):
    batch = hiding_word(text, number, tiny.vocabulary)
    layout = lay_out(batch, tiny.generator.embedding.pieces_of, tiny.vocabulary, Compute())
    assert " ".join(tiny_bert.PIECES[piece] for piece in layout.pieces[layout.exists]) == want


@given(st.integers(0, 99), st.sampled_from(["mixed", "sparse", "random", "contiguous", "all"]))
def test_masks_hide_whole_words(tiny, seed, strategy):
    vocabulary = tiny.vocabulary
    tokens = np.array(
        [2, 1, vocabulary.output_size + 5, vocabulary.output_size + 6, 3, 1, vocabulary.output_size + 7, 0]
    )
    windows = cut(Split.of([tokens], np.zeros(1, int)), np.zeros(1, int), np.zeros(1, int), 10, vocabulary)
    batch = windows.masked(strategy, 0.5, np.random.default_rng(seed))
    is_piece = vocabulary.is_spelling(batch.targets)
    assert batch.targets[(batch.given | batch.missing) & ~is_piece].tolist() == [2, 1, 3, 1, 0]
    assert not (is_piece & (batch.missing | np.roll(batch.missing, 1))).any()
    first, second = batch.given[batch.targets == 1]
    assert is_piece.sum() == 2 * first + second


def test_an_untrained_word_has_the_score_of_its_piece(tiny):
    batch = hiding_word("the plot was great", 1, tiny.vocabulary)
    words = np.flatnonzero(tiny.vocabulary.known_without_corpus())
    of_pieces = tiny.generator.piece_log_probs(batch).numpy()[0]
    differences = tiny(batch).numpy()[0, words] - of_pieces[[tiny.vocabulary.public_id(word) for word in words]]
    assert np.exp(of_pieces).sum() == pytest.approx(1)
    assert np.ptp(differences) < 1e-4


def counts_of(records, **settings):
    vocabulary = helpers.letters(layout="records")
    split = Split.of([np.array([*record, 0]) for record in records], np.zeros(len(records), int))
    return counting.count(Corpus(vocabulary, {"train": split, "valid": split}, **settings))


@given(
    st.lists(st.lists(st.integers(2, 3), min_size=1, max_size=7), min_size=12, max_size=30), st.sampled_from([1, 12])
)
def test_counts_equal_enumeration_and_obey_min_count(records, min_count):
    holders = collections.defaultdict(set)
    for number, record in enumerate(records):
        text = [0, *record, 0]
        for at in range(1, len(text)):
            for index, pattern in enumerate(counting.PATTERNS):
                if at + pattern[0] >= 0 and at + pattern[-1] < len(text):
                    key = (index << 57) + sum(text[at + offset] << 19 * n for n, offset in enumerate(pattern))
                    holders[key, text[at]].add(number)
    least, counts = max(min_count, 10), counts_of(records, min_count=min_count)
    got = {(key, word): count for key, word, count in zip(*counts[:3], strict=True) if count}
    assert got == {entry: len(its) for entry, its in holders.items() if len(its) >= least}
    for key in counts.keys:
        assert len(set().union(*(its for entry, its in holders.items() if entry[0] == key))) >= least
    assert (np.diff(counts.keys) >= 0).all()


def test_training_text_is_scored_as_if_it_had_not_been_counted():
    records = [[2, 3, 4], [2, 3, 4, 5], [2, 3, 5], [5, 3, 4], [2, 4, 4], [2, 3, 4, 2]] * 10
    neighbours = tf.constant([[-1, 0, 2, 4, 0, -1, -1]])

    def logits(counted, left_out):
        layer = Neighbours(Compute(), 500, 6)
        for weight in layer.trainable_weights:
            weight.assign(np.random.default_rng(0).normal(0, 0.4, weight.shape).astype(np.float32))
        layer.overall.assign([0.0, 0.0, 0.0])  # The text's other words stay in the counts of single words.
        layer.from_word.assign(0 * layer.from_word)
        layer.learn(counts_of(counted))
        return layer(tf.zeros([1, 6]), neighbours, left_out=left_out).numpy()

    np.testing.assert_allclose(logits(records, tf.constant([3])), logits(records[1:], None), atol=1e-5)
    assert np.abs(logits(records, None) - logits(records[1:], None)).max() > 0.1


def test_neighbours_are_words_and_never_hidden_ones(tiny):
    batch = hiding_word("the dull plot was great .", 2, tiny.vocabulary)
    batch = batch._replace(given=batch.given & (batch.targets != tiny.vocabulary.tokens.index("was")))
    at = tf.cast(tf.where(batch.missing)[:, 1], tf.int32)
    found = Around.of(batch, tiny.vocabulary, Compute()).words(batch.targets[:, None], tf.constant([0]), at)
    spelt = [tiny.vocabulary.tokens[n] if n >= 0 else None for n in found[0]]
    assert spelt == ["<eos>", "the", "<unk>", None, "<unk>", ".", "<eos>"]


@pytest.mark.usefixtures("eager_adversarial_steps")
def test_every_stage_trains_and_the_run_then_needs_no_folder(tmp_path, cli):
    rows = [f"{text},{helpers.mood_of(text)}" for text in helpers.reviews(200)]
    (tmp_path / "a.csv").write_text("\n".join(["text,mood", *rows]))
    bert, folder = tiny_bert.write(tmp_path / "bert"), tmp_path / "run"
    flags = [f"--data_path={tmp_path}/a.csv", "--label_field=mood", "--trained_layers=1", "--learning_rate=0.002"]
    flags += ["--sequence_length=14", "--mle_steps=150"]
    cli("train", *flags, f"--pretrained={bert}", f"--base_directory={folder}", "--stages=mle")
    shutil.rmtree(bert)
    cli("train", f"--base_directory={folder}", "--dis_steps=2", "--gan_steps=2")
    run = Run(folder)
    assert run.stages() == ["mle", "dis", "gan"]
    table = tiny_bert.tensors_of(tiny_bert.PIECES)["bert.embeddings.word_embeddings.weight"]
    np.testing.assert_array_equal(run.model().arrays["generator.embedding.table"], table)

    infiller = helpers.eager_infiller(folder)
    assert {fill.blanks[0] for fill in infiller.fill("The plot was ___.", 2, label="neg")} == {"bad", "dull"}
    assert {fill.blanks[0] for fill in infiller.fill("The ___ was good.", 4)} == {"acting", "ending", "music", "plot"}
    assert infiller.fill("The plot was very good and " * 40 + "the plot ___ good.")[0].blanks == ["was"]
    assert json.loads(cli("evaluate", f"--model={folder}", "--json").out)["infill_perplexity"] < 4


def test_distilbert_gives_the_published_logits_and_whole_words():
    infiller = helpers.eager_infiller(DISTILBERT)
    vocabulary = infiller.model.vocabulary
    logits = infiller.generator.read_window(hiding_word("Paris is the capital of unbefriended France.", 0, vocabulary))[
        0
    ]
    # The logits that transformers gives.
    published = {"paris": 10.6806, "nantes": 10.3516, "marseille": 10.1881, "lyon": 9.9506}
    got = [logits[0, vocabulary.tokens.index(word)] for word in published]
    np.testing.assert_allclose(got, list(published.values()), atol=2e-3)
    for fill in infiller.fill("She <m:2> the window, and ___ was the capital of France.", 5):
        assert all(word.isalpha() for word in fill.blanks[1].split())
        assert not any(mark in fill.text for mark in ("##", "[", "<"))


def test_the_hand_written_gradients_equal_finite_differences(tmp_path):
    model = open_model(f"hf://{tiny_bert.write(tmp_path)}")
    family = family_of(model.settings)(model.settings, model.vocabulary)
    family.load_matching(model.weights)
    batch = helpers.batch_of([[0, 2, 3, 4, 5, 0]], [[0, 1, 0, 1, 0]])
    weights = family.trained_by("generator")
    with tf.GradientTape() as tape:
        loss = likelihood_loss(family.generator, batch)[0]
    gradients = helpers.gradients(tape, loss, weights)
    for name in [name for name in weights if ".blocks.0." in name and name.endswith("kernel")]:
        start, norm, losses = weights[name].numpy(), np.linalg.norm(gradients[name]), []
        for step in (0.01, -0.01):
            weights[name].assign(start + step * gradients[name] / norm)
            losses.append(float(likelihood_loss(family.generator, batch)[0]))
        weights[name].assign(start)
        assert (losses[0] - losses[1]) / 0.02 == pytest.approx(norm, rel=0.02, abs=2e-4)
