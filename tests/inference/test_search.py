import collections
import itertools
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import Infiller, UserError
from maskgan_tf.decoding import sampling, search
from maskgan_tf.inference.calibration import Calibration
from tests import helpers

WORDS = "abc"


def load(folder, architecture):
    infiller = Infiller.load(helpers.random_run(folder, helpers.letters(5), architecture=architecture).path)
    infiller.fill("<m:1-2>")  # This one graph then serves texts with and without ranges.
    return infiller


@pytest.fixture(scope="module")
def aligned(tmp_path_factory):
    return load(tmp_path_factory.mktemp("run"), "aligned")


@pytest.fixture(scope="module", params=["aligned", "paper"])
def either(request, aligned, tmp_path_factory):
    return aligned if request.param == "aligned" else load(tmp_path_factory.mktemp("run"), "paper")


def log_probs(infiller, texts, missing):
    """[text, position], for texts of one length."""
    tokens = [[0, *(WORDS.index(word) + 2 if word in WORDS else 1 for word in words)] for words in texts]
    return helpers.log_probs(infiller.generator, helpers.batch_of(tokens, [missing] * len(texts))).numpy()


def whole_text_scores(infiller, texts):
    scores = {}
    for length, group in itertools.groupby(sorted(texts, key=len), len):
        same = list(group)
        scores.update(zip(map(" ".join, same), log_probs(infiller, same, [1] * length).sum(axis=1), strict=True))
    return scores


def assert_ranking(fills, scores):
    assert sorted(fill.text for fill in fills) == sorted(scores)
    np.testing.assert_allclose([fill.score for fill in fills], [scores[fill.text] for fill in fills], atol=1e-4)
    assert [fill.score for fill in fills] == sorted((fill.score for fill in fills), reverse=True)
    assert [fill.probability for fill in fills] == sorted((fill.probability for fill in fills), reverse=True)
    assert sum(fill.probability for fill in fills) <= 1


def test_a_wide_beam_ranks_as_brute_force_does(either):
    texts = [[x, "a", y, z, "b"] for x, y, z in itertools.product(WORDS, repeat=3)]
    scores = dict(zip(map(" ".join, texts), log_probs(either, texts, [1, 0, 1, 1, 0]).sum(axis=1), strict=True))
    assert_ranking(either.fill("___ a <m:2> b", num_fills=40), scores)
    assert_ranking(either.score("___ a <m:2> b", [[w[0], f"{w[2]} {w[3]}"] for w in texts]), scores)


def test_lengths_compete_on_the_whole_text(either):
    gaps = [list(words) for n in (1, 2) for words in itertools.product(WORDS, repeat=n)]
    pairs = list(itertools.product(gaps, gaps))
    scores = whole_text_scores(either, [["c", *first, "a", *second, "b"] for first, second in pairs])
    assert_ranking(either.fill("c <m:1-2> a <m:1-2> b", num_fills=200), scores)
    scored = either.score("c <m:1-2> a <m:1-2> b", [list(map(" ".join, pair)) for pair in pairs])
    assert_ranking(list({fill.text: fill for fill in scored}.values()), scores)


def test_ranges_that_take_two_rounds_are_still_exact(aligned):
    def gaps(most):
        return [list(words) for n in range(1, most + 1) for words in itertools.product("ab", repeat=n)]

    texts = [[*x, "c", *y, "c", *z] for x, y, z in itertools.product(gaps(3), gaps(3), gaps(2))]
    fills = aligned.fill("<m:1-3> c <m:1-3> c <m:1-2>", num_fills=len(texts), ban="c")
    assert_ranking(fills, whole_text_scores(aligned, texts))


def test_a_probability_is_the_share_of_all_that_fits_unknown_words_included(aligned):
    texts = [["a", word, "b"] for word in "abc?"]
    *known, unknown = np.exp(log_probs(aligned, texts, [0, 1, 0])[:, 1])
    want = sorted(np.array(known) / (sum(known) + unknown + Calibration().unknown), reverse=True)
    for fills in (aligned.fill("a ___ b", 3), aligned.score("a ___ b", list(WORDS))):
        assert [fill.probability for fill in fills] == pytest.approx(want, rel=1e-4)
        assert [each.text for each in fills[0].alternatives[0]] == [fill.blanks[0] for fill in fills]
        assert [each.probability for each in fills[0].alternatives[0]] == pytest.approx(want, rel=1e-4)


def test_alternatives_average_over_the_blanks_before(aligned):
    fills = aligned.fill("a ___ ___ b", 9)
    marginal = collections.Counter()
    for fill in fills:
        marginal[fill.blanks[1]] += fill.probability
    listed = {each.text: each.probability for each in fills[0].alternatives[1]}
    ratios = [listed[word] / marginal[word] for word in WORDS]
    assert ratios == pytest.approx([ratios[0]] * 3, rel=1e-4)  # The fills also bear the first blank's unknown word.
    assert sum(listed.values()) < 1


def test_greedy_takes_the_likeliest_word_each_time(aligned):
    first = WORDS[log_probs(aligned, [["a", x, "a", "b"] for x in WORDS], [0, 1, 1, 0])[:, 1].argmax()]
    second = WORDS[log_probs(aligned, [["a", first, y, "b"] for y in WORDS], [0, 1, 1, 0])[:, 2].argmax()]
    assert [fill.text for fill in aligned.fill("a <m:2> b", 3, decode="greedy")] == [f"a {first} {second} b"]


def test_sampling_follows_temperature_top_k_top_p_and_seed(aligned):
    one, same, other = (aligned.fill("<m:1-9> a", 5, temperature=9.0, seed=seed) for seed in (1, 1, 2))
    assert one == same != other
    ranked = aligned.fill("a ___ b", 3)
    weights = np.exp([fill.score / 3 for fill in ranked])
    drawn = collections.Counter(fill.text for fill in aligned.fill("a ___ b", 2000, temperature=3.0, seed=0))
    np.testing.assert_allclose([drawn[fill.text] / 2000 for fill in ranked], weights / weights.sum(), atol=0.04)
    assert {f.text for f in aligned.fill("a ___ b", 200, temperature=50.0, top_k=2)} == {f.text for f in ranked[:2]}
    assert {f.text for f in aligned.fill("a ___ b", 50, top_p=0.01)} == {ranked[0].text}


def test_draws_are_independent_in_later_rounds_and_for_repeated_texts(aligned):
    text = "a ___ " + "b " * 20 + "___ c"
    pairs = collections.Counter(tuple(fill.blanks) for fill in aligned.fill(text, 900, temperature=100.0, seed=0))
    np.testing.assert_allclose(list(pairs.values()), [100] * 9, atol=35)
    repeated = aligned.fill_many(["<m:8>"] * 200, temperature=100.0, seed=0)
    assert len({fills[0].text for fills in repeated}) > 180


def test_long_texts_and_many_ranges_lose_no_blank(either):
    for text, sizes in [
        ("a b ___ c " * 40, [{1}] * 40),
        ("a <m:1-4> " * 12, [{1, 2, 3, 4}] * 12),
        ("<m:28-30> a <m:25>", [{28, 29, 30}, {25}]),
    ]:
        fills = either.fill(text, 3)
        assert len({fill.text for fill in fills}) == 3
        for fill in fills:
            assert all(len(blank.split()) in size for blank, size in zip(fill.blanks, sizes, strict=True))
            assert set(fill.text.split()) <= set(WORDS)


def test_a_long_text_scores_as_it_was_filled(aligned):
    text = "a ___ b <m:2> " * 5 + "c " * 40 + "___"
    fills = aligned.fill(text, 4)
    scored = aligned.score(text, [fill.blanks for fill in fills])
    assert [(f.text, pytest.approx(f.score, abs=1e-4)) for f in fills] == [(f.text, f.score) for f in scored]


def test_a_far_blank_is_filled_from_the_window_around_it(either):
    near, far = (either.fill(f"{'c ' * n}a b a b a ___ b c a{' c' * n}", 3) for n in (5, 300))
    assert [(f.blanks, pytest.approx(f.score, abs=1e-5)) for f in near] == [(f.blanks, f.score) for f in far]


TEXTS = ["___", "", "a <m:1-3> b", "a b c " * 9 + "<m:2> a", "no blank", "<m:0>", "b ___ " * 9, "a <m:1-4> " * 4]


def summary(result):
    """With numbers that compare loosely."""
    listed = [each for fill in result.fills for ranked in fill.alternatives for each in ranked]
    numbers = [each.probability or 0 for each in (*result.fills, *listed)]
    return result.error, [each.text for each in (*result.fills, *listed)], pytest.approx(numbers, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"temperature": 2.0, "seed": 3}], ids=["beam", "sample"])
def test_batch_mates_change_nothing_and_nothing_retraces(aligned, options):
    together = aligned.results(TEXTS, 2, **options)
    for text, result in zip(TEXTS, together, strict=True):
        (alone,) = aligned.results([text], 2, **options)
        error, texts, numbers = summary(alone)
        assert summary(result) == (error, texts, numbers.expected)
    functions = aligned.runtime._searches.values()
    assert [each.traced.experimental_get_tracing_count() for each in functions] in ([1], [1, 1])


def test_chunks_change_nothing_and_grow_with_the_model(aligned, monkeypatch):
    whole = [summary(each)[:2] for each in aligned.results(TEXTS, 2)]
    monkeypatch.setattr(search, "LOGITS_AT_ONCE", 1)
    chunks = []
    for weights in (0, 10**9):
        infiller = Infiller(aligned.model, eager_calls=1)
        monkeypatch.setattr(type(infiller.generator), "count_params", lambda _, weights=weights: weights)
        with mock.patch.object(search, "BeamSearch", wraps=search.BeamSearch) as beam_search:
            assert [summary(result)[:2] for result in infiller.results(TEXTS, 2)] == whole
        chunks.append(beam_search.call_count)
    assert chunks[0] > chunks[1]


def test_allowed_and_banned_words(aligned):
    assert {fill.text for fill in aligned.fill("___", 9, allow=["a", "B", "zebra", "<unk>"])} == {"a", "b", "zebra"}
    (only,) = aligned.fill("___", 9, ban="a,c")
    assert only.probability == pytest.approx({fill.text: fill.probability for fill in aligned.fill("___", 3)}["b"])
    with pytest.raises(UserError, match="no word"):
        aligned.fill("___", allow=["a"], ban=["a"])


def test_a_traced_graph_draws_the_noise_that_eager_code_does():
    def noise(keys):
        return sampling.gumbel(sampling.fork(keys, 1))

    keys = tf.range(5, dtype=tf.int64)
    np.testing.assert_allclose(tf.function(noise)(keys), noise(keys), rtol=1e-6)
