import collections
import itertools

import numpy as np
import pytest

from maskgan_tf import Infiller, UserError
from maskgan_tf.inference import search
from tests import helpers

WORDS = "abc"


@pytest.fixture(scope="module", params=["aligned", "paper"])
def subject(request, tmp_path_factory):
    run = helpers.random_run(tmp_path_factory.mktemp("run"), helpers.letters(5), architecture=request.param)
    return Infiller(run), helpers.random_model(helpers.letters(5), architecture=request.param)[0].generator


def log_prob(generator, words, missing):
    batch = helpers.batch_of([[0, *(WORDS.index(word) + 2 for word in words)]], [missing])
    return float(generator.log_probs(generator.read_window(batch)[0], batch.targets[batch.missing]).numpy().sum())


def assert_ranking(fills, scores):
    assert [fill.text for fill in fills] == sorted(scores, key=scores.get, reverse=True)
    np.testing.assert_allclose([fill.score for fill in fills], [scores[fill.text] for fill in fills], atol=1e-4)


def test_a_wide_beam_ranks_as_brute_force_does(subject):
    infiller, generator = subject
    texts = [[x, "a", y, z, "b"] for x, y, z in itertools.product(WORDS, repeat=3)]
    scores = {" ".join(words): log_prob(generator, words, [1, 0, 1, 1, 0]) for words in texts}
    assert_ranking(infiller.fill("___ a <m:2> b", num_fills=40), scores)
    assert_ranking(infiller.score("___ a <m:2> b", [[w[0], f"{w[2]} {w[3]}"] for w in texts]), scores)


def test_lengths_compete_on_the_whole_text(subject):
    infiller, generator = subject
    gaps = [list(words) for n in (1, 2) for words in itertools.product(WORDS, repeat=n)]
    texts = [["c", *first, "a", *second, "b"] for first, second in itertools.product(gaps, gaps)]
    scores = {" ".join(words): log_prob(generator, words, [1] * len(words)) for words in texts}
    assert_ranking(infiller.fill("c <m:1-2> a <m:1-2> b", num_fills=200), scores)


def test_greedy_takes_the_likeliest_word_each_time(subject):
    infiller, generator = subject
    first = max(WORDS, key=lambda word: _first_blank(infiller, word))
    second = max(WORDS, key=lambda word: log_prob(generator, ["a", first, word, "b"], [0, 1, 1, 0]))
    assert [fill.text for fill in infiller.fill("a <m:2> b", 3, decode="greedy")] == [f"a {first} {second} b"]


def _first_blank(infiller, word):
    generator = infiller._filler.model.generator
    batch = helpers.batch_of([[0, 2, WORDS.index(word) + 2, 2, 3]], [[0, 1, 1, 0]])
    return float(generator.log_probs(generator.read_window(batch)[0], batch.targets[batch.missing])[0])


def test_sampling_follows_temperature_top_k_top_p_and_seed(subject):
    infiller = subject[0]
    ranked = infiller.fill("a ___ b", 3)
    weights = np.exp([fill.score / 3 for fill in ranked])
    drawn = collections.Counter(fill.text for fill in infiller.fill("a ___ b", 2000, temperature=3.0, seed=0))
    np.testing.assert_allclose([drawn[fill.text] / 2000 for fill in ranked], weights / weights.sum(), atol=0.04)
    assert {f.text for f in infiller.fill("a ___ b", 200, temperature=50.0, top_k=2)} == {f.text for f in ranked[:2]}
    assert {f.text for f in infiller.fill("a ___ b", 50, top_p=0.01)} == {ranked[0].text}
    one, same, other = (infiller.fill("<m:1-9> a", 5, temperature=9.0, seed=seed) for seed in (1, 1, 2))
    assert one == same != other


def test_long_texts_and_many_ranges_lose_no_blank(subject):
    infiller = subject[0]
    for text, sizes in [
        ("a b ___ c " * 40, [{1}] * 40),
        ("a <m:1-4> " * 12, [{1, 2, 3, 4}] * 12),
        ("<m:28-30> a <m:25>", [{28, 29, 30}, {25}]),
    ]:
        fills = infiller.fill(text, 3)
        assert len({fill.text for fill in fills}) == 3
        for fill in fills:
            assert all(len(blank.split()) in size for blank, size in zip(fill.blanks, sizes, strict=True))
            assert set(fill.text.split()) <= set(WORDS)


def test_a_far_blank_is_filled_from_the_window_around_it(subject):
    infiller = subject[0]
    near, far = (infiller.fill(f"{'c ' * n}a b a b a ___ b c a{' c' * n}", 3) for n in (5, 300))
    assert [(f.blanks, pytest.approx(f.score, abs=1e-5)) for f in near] == [(f.blanks, f.score) for f in far]


def test_batch_mates_and_chunks_change_nothing_and_nothing_retraces(subject, monkeypatch, tmp_path):
    infiller = subject[0]
    texts = ["___", "", "a <m:1-3> b", "a b c " * 9 + "<m:2> a", "no blank", "b ___ ___"]
    alone = [[fill.text for fill in infiller.fill(text, 2)] for text in texts]
    assert [[fill.text for fill in fills] for fills in infiller.fill_many(texts, 2)] == alone
    assert max(function.experimental_get_tracing_count() for function in infiller._fill.values()) == 1
    if infiller._snapshot.config.model.architecture == "aligned":
        monkeypatch.setattr(search, "_LOGITS_AT_ONCE", 1)
        chunked = Infiller(helpers.random_run(tmp_path, helpers.letters(5)))
        assert [[fill.text for fill in fills] for fills in chunked.fill_many(texts, 2)] == alone


def test_allowed_and_banned_words(subject):
    infiller = subject[0]
    assert {fill.text for fill in infiller.fill("___", 9, allow=["a", "B", "zebra", "<unk>"])} == {"a", "b"}
    assert {fill.text for fill in infiller.fill("___", 9, ban="a,c")} == {"b"}
    with pytest.raises(UserError, match="no word"):
        infiller.fill("___", allow=["a"], ban=["a"])
