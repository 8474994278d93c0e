"""The parts of the corrector that need no model."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.documents.passage import Verbatim
from maskgan_tf.inference.correction import excerpts, weights
from maskgan_tf.inference.correction.edits import EditModel, edits_between
from maskgan_tf.inference.correction.features import ChangeFeatures
from maskgan_tf.inference.correction.lattice import marginals
from tests.helpers import ROOT


def test_marginals_equal_a_sum_over_all_paths():
    edges = [(0, 1), (0, 1), (0, 2), (1, 2), (1, 4), (2, 3), (2, 4), (3, 4), (3, 4)]
    scores = np.random.default_rng(0).normal(size=len(edges))
    totals = np.zeros(len(edges))
    total = 0.0
    for taken in itertools.product([False, True], repeat=len(edges)):
        path = list(itertools.compress(edges, taken))
        if [first for first, _ in path] + [4] == [0] + [stop for _, stop in path]:
            weight = math.exp(scores @ taken)
            totals += weight * np.array(taken)
            total += weight
    np.testing.assert_allclose(marginals(4, *zip(*edges, strict=True), scores), totals / total)


def test_edits_are_learnt_from_examples_and_scaled_to_the_document():
    assert edits_between("modern times", "rnodern tim- es") == (("m", "rn"), ("", "- "))
    pairs = [("rnodern tirnes", "modern times"), ("modern times", "modern times")] * 5_000
    examples = EditModel.of_examples(pairs, EditModel())
    stored = EditModel.of_counts(*examples.counts(least=1))
    assert stored.log_prob([("m", "rn")]) == pytest.approx(math.log(0.5), abs=0.1)
    assert math.exp(examples.log_prob([("m", "rn")])) == pytest.approx(0.5, abs=0.08)
    assert examples.log_prob([("m", "x")]) < math.log(1e-3)
    clean = EditModel(examples)
    clean.see("modern times ", 1_000)
    assert clean.log_prob([("m", "rn")]) < examples.log_prob([("m", "rn")]) - 3


@given(st.lists(st.sampled_from(["word", "é", "7", " ", " ", ". ", "\n", "-\n", "'", "汉", "\r\n\r\n"]), max_size=40))
def test_excerpts_hold_every_word_once_in_its_place(parts):
    text = "".join(parts)
    cut = list(excerpts.cut(Verbatim(text), 0, [], most_words=8))
    tokens = [token for excerpt in cut for token in excerpt.tokens]
    assert [token.text for token in tokens] == [text[each.start : each.end].replace("-\n", "") for each in tokens]
    assert [token.text.lower() for token in tokens] == excerpts.words_of(text)
    assert all(len(excerpt.gaps) == len(excerpt.tokens) + 1 <= 9 for excerpt in cut)


@pytest.mark.parametrize(
    ("was", "words", "want"),
    [
        ("ThP", ["the"], "The"),
        ("EDWARn", ["edward"], "EDWARD"),
        ("RO BBERY", ["robbery"], "ROBBERY"),
        ("ofSirRobert", ["of", "sir", "robert"], "of Sir Robert"),
        ("Iiave", ["have"], "have"),
        ("1ondon", ["London"], "London"),
        ("doo’t", ["don't"], "don’t"),
        ("pri-\r\nsouer", ["prisoner"], "pri-\r\nsoner"),
        ("well-\nknown", ["well", "known"], "well-\nknown"),
        ("pri«\r\nsoner", ["prisoner"], "pri-\r\nsoner"),
        ("l ' Etat", ["l'etat"], "l'Etat"),
        ("l'm", ["i'm"], "I'm"),
    ],
)
def test_a_mended_word_keeps_capitals_and_line_breaks(was, words, want):
    assert excerpts.in_form_of(was, [(word.casefold(), word) for word in words], opens_sentence=False) == want


def test_a_run_of_a_million_full_stops_is_one_gap():
    """In quadratic time this would take hours."""
    first, *_ = excerpts.cut(
        Verbatim("My card is lost, and so is" + "." * 1_000_000 + "my new phone"), 0, [], most_words=8
    )
    assert len(first.tokens) == 8


def test_a_text_with_few_edits_is_less_noisy_than_one_with_many_and_a_short_one_is_presumed_clean():
    def noise(words, errors):
        edits = EditModel(weights.fitted().edits)
        edits.see("the ", words)
        edits.count([("h", "b")], errors)
        return edits.noise

    assert noise(5_000, 0) < noise(5, 0) < 0.15 < noise(5_000, 200) < noise(5_000, 1_000)


def test_the_stored_weights_fit_the_features_and_say_how_they_were_made():
    stored = json.loads(Path(weights.__file__).with_suffix(".json").read_text("utf-8"))
    assert (ROOT / stored["made_by"]["script"]).is_file()
    network = weights.fitted().network
    features = np.random.default_rng(0).uniform(network.lowest, network.highest)
    scaled = [*(2 * (features - network.lowest) / (network.highest - network.lowest) - 1), 1]
    units = [math.tanh(sum(scaled * column)) for column in network.hidden.T]
    assert network.log_odds(features[None])[0] == pytest.approx(sum([*scaled, *units] * network.output))
    assert len(features) == len(ChangeFeatures._fields)
