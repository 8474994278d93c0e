"""Words that the vocabulary does not list: their scores, and writing them."""

import collections
import fnmatch
import itertools
import math
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller
from maskgan_tf.decoding.patterns import START
from maskgan_tf.inference.allowed import allowed_words
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.propose.new_words import NewWords
from maskgan_tf.inference.propose.pieces import PieceSearch
from maskgan_tf.store.loading import open_model
from maskgan_tf.text.letter_model import LetterModel
from tests import helpers, tiny_bert, tiny_layouts


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return Infiller(open_model(f"hf://{tiny_bert.write(tmp_path_factory.mktemp('bert'))}"), eager_calls=999)


def by_pieces(bert, before, pieces, after):
    """Kauf and Ivanova's score, from one pass of the published model for each piece."""
    vocabulary = bert.model.vocabulary
    ids = vocabulary.word_ids()
    numbers = [tiny_bert.PIECES.index(piece) for piece in pieces]
    total = 0.0
    for done, number in enumerate(numbers):
        shown = [vocabulary.unknown, *(vocabulary.output_size + each for each in numbers[:done])] if done else []
        left = [ids[word] for word in before] + shown
        right = [ids[word] for word in after] + [vocabulary.end]
        missing = [False] * len(left) + [True] * (len(numbers) - done) + [False] * len(right)
        batch = helpers.batch_of([[vocabulary.end, *left, *[0] * (len(numbers) - done), *right]], [missing])
        total += float(bert.generator.piece_log_probs(batch)[0, number])
    return total


def test_a_word_of_several_pieces_has_one_score_on_every_route(bert):
    want = by_pieces(bert, ["the"], ["act", "##ing", "##a"], ["was", "good"])
    assert bert.score("the ___ was good", ["actinga"])[0].score == pytest.approx(want, abs=1e-4)
    assert bert.fill("the ___ was good", allow=["actinga"])[0].score == pytest.approx(want, abs=1e-4)
    assert bert.fill("the <w:actinga> was good")[0].score == pytest.approx(want, abs=1e-4)
    assert math.log(bert.word_probabilities("the actinga was good")[1].probability) == pytest.approx(want, abs=1e-4)


def test_a_pattern_that_no_listed_word_fits_is_spelt_from_pieces(bert):
    endings = ["##ing", "##eat", "##ll", "##a"]
    spellings = [["gr", *rest] for count in (1, 2, 3) for rest in itertools.product(endings, repeat=count)]
    scores = {"".join(pieces).replace("#", ""): pieces for pieces in spellings}
    scores = {word: by_pieces(bert, ["the"], pieces, ["plot"]) for word, pieces in scores.items() if len(word) == 5}
    (fill, *_) = bert.fill("the <w:gr???> plot", 3)
    assert (fill.blanks, fill.score) == ([max(scores, key=scores.get)], pytest.approx(max(scores.values()), abs=1e-4))
    assert fill.alternatives[0][0].text == fill.blanks[0]
    assert 0 < fill.probability < 1
    assert fill.blanks[0] not in [each.blanks[0] for each in bert.fill("the <w:gr???> plot", 3, ban=fill.blanks)]


def test_words_from_pieces_join_the_other_blanks_and_keep_the_typed_letters(bert):
    for options in ({}, {"decode": "greedy"}, {"seed": 0, "temperature": 2.0}):
        (fill,) = bert.fill("The ___ was GR___T and <w:Du??>.", **options)
        assert re.fullmatch(r"The \w+ was GR[A-Z]+T and Du\w\w\.", fill.text)
    assert "fits <w:zz?>" in bert.results(["the gr___t <w:zz?>"])[0].error
    (fill,) = bert.fill("the gr___t <w:zz?>", partial=True)
    assert (fill.text[-9:], fill.unfilled) == ("t <w:zz?>", (1,))
    assert "_" not in fill.text


@pytest.mark.parametrize(
    ("pieces", "best_words", "is_searched"),
    [
        ("English pairs", [("cat", 0.3), ("Dont", 0.1)], True),
        ("English pairs", [("cat", 0.3), ("dont", 0.001)], False),
        ("English pairs", [("cat", 0.3), ("want", 0.1)], False),
        ("English WordPiece", [("cat", 0.3)], False),
        ("other pairs", [("cat", 0.3)], True),
    ],
)
def test_with_english_pieces_a_plain_blank_tries_them_only_for_a_contraction(
    pieces, best_words, is_searched, tmp_path, monkeypatch
):
    if pieces == "English pairs":
        monkeypatch.setattr(tiny_layouts, "MERGES", [*tiny_layouts.MERGES, "' t"])
        monkeypatch.setattr(tiny_layouts, "BYTE_PIECES", [*tiny_layouts.BYTE_PIECES, "'t"])
    if pieces == "English WordPiece":
        folder = tiny_bert.write(tmp_path, [*tiny_bert.PIECES, "shouldn"])
    else:
        folder = tiny_layouts.write_modernbert(tmp_path)
    runtime = Infiller.load(f"hf://{folder}").runtime
    allowed = allowed_words(runtime, Decoding(), writes_unlisted=True)
    results = runtime.search(["the ___ cat"], Decoding(), allowed.mask)
    results[0].best_tokens = [best_words]
    searched = []
    monkeypatch.setattr(PieceSearch, "__call__", lambda _, blanks: searched.extend(blanks))
    NewWords(runtime)(results, Decoding(), allowed)
    assert len(searched) == is_searched


def test_a_masked_model_gives_its_first_answers_without_tracing(bert):
    infiller = Infiller(bert.model)
    for _ in range(5):
        assert infiller.fill("the ___ was good") == bert.fill("the ___ was good")
    assert [each.traced.experimental_get_tracing_count() for each in infiller.runtime._searches.values()] == [0]


def test_a_model_from_nothing_judges_an_unknown_word_by_its_letters(infiller):
    likely, unlikely = infiller.score("The plot was ___.", ["acding", "xqzvkj"])
    assert (likely.blanks, unlikely.unknown) == (["acding"], ("xqzvkj",))
    assert likely.score > unlikely.score + 5
    (fill,) = infiller.fill("The plot was ___.", allow=["acding"])
    assert (fill.text, fill.score) == ("The plot was acding.", pytest.approx(likely.score, abs=1e-4))
    assert dict(infiller.looks_real("The plot was goqd."))["goqd"] < 0.1


def test_the_letter_model_follows_witten_and_bell():
    words = ["abba", "ab", "baa", "b1"]
    padded = [f"^^^{word.replace('1', '0')}$" for word in words]
    grams = collections.Counter(w[end - n : end] for w in padded for end in range(4, len(w) + 1) for n in range(1, 5))

    def probability(history, letter):
        lower = probability(history[1:], letter) if history else 1 / 200
        after = [count for gram, count in grams.items() if gram[:-1] == history]
        return (grams[history + letter] + len(after) * lower) / (sum(after) + len(after)) if after else lower

    tried = ["abba", "BAb", "é7", "a"]
    want = []
    for word in tried:
        spelt = f"^^^{word.lower().replace('7', '0')}$"
        want.append(sum(math.log(probability(spelt[at - 3 : at], spelt[at])) for at in range(3, len(spelt))))
    np.testing.assert_allclose(LetterModel(words)(tf.constant(tried)), want, rtol=1e-5)


PIECES = ["".join(letters) for size in (1, 2, 3) for letters in itertools.product("ab", repeat=size)]


@pytest.fixture(scope="module")
def read_pieces(bert):
    return Infiller(bert.model).runtime.piece_reader(PIECES, most_pieces=2)


@given(st.lists(st.text("ab?*", min_size=1, max_size=5), min_size=1, max_size=2))
def test_two_pieces_pass_the_search_just_if_their_word_matches(read_pieces, choices):
    pattern = "|".join(choices).encode()
    first = read_pieces(pattern, START)
    found = set()
    for piece, state in zip(first.tokens[first.may_go_on], first.states[first.may_go_on], strict=True):
        second = read_pieces(pattern, state)
        found |= {(PIECES[piece], PIECES[other]) for other in second.tokens[second.is_match]}
    pairs = itertools.product(PIECES, repeat=2)
    assert found == {pair for pair in pairs if any(fnmatch.fnmatchcase("".join(pair), each) for each in choices)}
