import dataclasses
import json
import math
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import maskgan_tf
from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation import measures, ngrams, samples
from maskgan_tf.evaluation.likelihood import LikelihoodScorer
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model_file import write_model_file
from maskgan_tf.store.run import Run
from maskgan_tf.text.tokenizer import tokenizer_for
from maskgan_tf.training.reverse_lm import reverse_perplexity
from tests import helpers


def self_bleu(texts):
    return ngrams.Diversity(texts).self_bleu(np.ones(len(texts), bool))


@given(st.lists(st.tuples(st.text("abc", max_size=7), st.booleans()), min_size=1, max_size=8))
def test_a_part_of_the_texts_measures_as_it_would_alone(rows):
    texts = ["ab", *(text for text, _ in rows)]
    included = np.array([True, *(is_in for _, is_in in rows)])
    part = [text for text, is_in in zip(texts, included, strict=True) if is_in]
    measured = ngrams.Diversity(texts).measure(included)
    assert all(map(math.isfinite, measured.values()))
    assert measured == pytest.approx(ngrams.Diversity(part).measure(np.ones(len(part), bool)))


def test_ngram_metrics_worked_by_hand():
    # Bigrams ab ba ab | ab bc; trigrams aba bab | abc; one 4-gram.
    assert ngrams.unique_ngrams(["abab", "abc"]) == {"unique_2grams": 60, "unique_3grams": 100, "unique_4grams": 100}
    assert ngrams.ngram_match(["abab", "abc"], ["xabc"]) == pytest.approx(
        {"matched_2grams": 40, "matched_3grams": 100 / 3, "matched_4grams": 0}
    )
    assert ngrams.copied([range(1, 10), range(1, 9), [0] * 8, [1]], np.arange(9)) == {"copied_8grams": 50}


def test_self_bleu_worked_by_hand():
    # "abcde" against "abcx" alone: 3/5, 2/4, 1/3 and a smoothed 0.1/2. The shorter pays exp(1 - 5/4).
    long, short = self_bleu(["abcde", "abcx"])
    assert long == pytest.approx(100 * (3 / 5 * 2 / 4 * 1 / 3 * 0.1 / 2) ** 0.25)
    assert short == pytest.approx(100 * math.exp(-0.25) * (3 / 4 * 2 / 3 * 1 / 2 * 0.1) ** 0.25)
    assert self_bleu(["abcd", "abcd", "wxyz"]) == pytest.approx([100, 100, 0])
    # A repeated n-gram matches only as often as one other text has it.
    assert self_bleu(["aaaa", "aabb"])[0] == pytest.approx(100 * (2 / 4 * 1 / 3 * 0.1 / 2 * 0.1) ** 0.25)


def test_bleu_worked_by_hand():
    assert measures.bleu(measures.bleu_counts([[1, 2, 3, 4, 9]], [[1, 2, 3, 4, 5]])) == pytest.approx(
        100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    )


def test_intervals_have_the_width_that_theory_gives():
    coins = np.arange(400) % 2
    assert measures.ratio_intervals(coins[None], np.ones(400))[0] == pytest.approx((0.451, 0.549), abs=0.008)
    assert measures.percentage_intervals(lambda included: {"mean": coins[included].mean()}, 400, 200)[
        "mean"
    ] == pytest.approx((0.451, 0.549), abs=0.008)


def test_perplexity_and_accuracy_worked_by_hand():
    model = helpers.random_model(helpers.letters(8))[0]
    model.generator.embedding.table.assign(np.zeros((8, 8), np.float32))
    model.generator.softmax_bias.assign(
        np.log([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64, 1 / 128, 1 / 128]).astype(np.float32)
    )
    split = Split.of([np.array([1, 5, 0]), np.array([0])], np.zeros(2, int))
    summary = (
        LikelihoodScorer(model.generator, helpers.letters(8, layout="records"), 2, False)
        .score(split, "all", 0)
        .summary()
    )
    assert summary == pytest.approx(
        {"infill_perplexity": (4 * 64 * 2 * 2) ** 0.25, "blanks": 4, "top1_accuracy": 0.5, "top5_accuracy": 0.75}
    )


def test_carrying_state_equals_one_long_window():
    generator, split = (
        helpers.random_model()[0].generator,
        Split.of([np.random.default_rng(0).integers(0, 6, 30)], np.zeros(1, int)),
    )
    carried, whole, cold = (
        LikelihoodScorer(generator, helpers.letters(), n, carry).score(split, "all", 0).perplexity
        for n, carry in ((4, True), (30, False), (4, False))
    )
    assert carried == pytest.approx(whole, rel=1e-5)
    assert cold != pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize(
    ("perplexity", "diversity", "outcome"),
    [(70, 85, "better"), (101, 85, "same"), (140, 85, "worse"), (70, 60, "unknown")],
)
def test_the_verdict_reads_the_curve_at_equal_diversity(perplexity, diversity, outcome):
    curve = [{"unique_3grams": 80, "judge_perplexity": 50}, {"unique_3grams": 90, "judge_perplexity": 200}]
    bounds = {"judge_perplexity": (perplexity - 2, perplexity + 2), "unique_3grams": (diversity - 0.2, diversity + 0.2)}
    verdict = measures.verdict({"unique_3grams": diversity, "judge_perplexity": perplexity, "intervals": bounds}, curve)
    assert verdict["outcome"] == outcome
    assert verdict.get("ratio", perplexity / 100) == pytest.approx(perplexity / 100)


def test_the_reverse_score_punishes_a_collapsed_sampler(trained, infiller):
    real = samples.openings(Run(trained).split("valid"), infiller.model.vocabulary, infiller.length, 99)
    drawn = samples.draw(infiller, 300, 1.0, 0)
    assert reverse_perplexity(infiller.model, drawn[:1] * 300, real, 0) > 1.5 * reverse_perplexity(
        infiller.model, drawn, real, 0
    )


def test_a_judge_with_other_tokens_reads_the_text():
    words = tokenizer_for(helpers.letters(tokens=["<eos>", "<unk>", "ab", "ba"]))
    letters = tokenizer_for(helpers.letters(tokens=["<unk>", "<eos>", " ", "a", "b"], tokenizer="char"))
    assert measures.translated([[2, 3, 0], [0, 3]], words, letters) == [[3, 4, 2, 4, 3, 1], [1, 4, 3]]


def test_the_command_prints_what_the_library_returns_and_needs_no_corpus(trained, tmp_path, cli):
    results = maskgan_tf.evaluate(trained)
    assert min(results["word_accuracy"], results["baseline_word_accuracy"]) > 0.5
    assert json.loads(cli("evaluate", f"--model={trained}", "--json").out) == results

    run = Run(shutil.copytree(trained, tmp_path / "moved"))
    (run.path / "card.json").unlink(missing_ok=True)
    moved = run.model()
    run.save_model(dataclasses.replace(moved, config=moved.config.replace(data_path=tmp_path / "gone.csv")))
    assert maskgan_tf.evaluate(run.path)["baseline_word_accuracy"] is None


def test_a_model_file_is_scored_on_given_text_and_an_unknown_word_is_a_miss(trained, tmp_path, cli):
    model = write_model_file(open_model(trained), tmp_path / "m.maskgan")
    assert "--data_path" in cli("evaluate", f"--model={model}", status=2).err
    text = tmp_path / "\x1b[2J.txt"
    text.write_text("Zebras\nyodel.\n\nQuietly.\n")
    printed = cli(
        "evaluate", f"--model={model}", f"--data_path={text}", "--layout=paragraphs", "--is_present_rate=0"
    ).out
    assert printed.startswith(
        "The model restores a hidden word 0% of the time at the first try, and 0% in five (3 words"
    )
    assert re.search(r"blanks +7\n", printed)
    assert "\x1b" not in printed


def test_outputs_replace_nothing_of_the_users(trained, text_file, tmp_path, cli):
    page = tmp_path / "rate.html"
    page.write_text("<!doctype html><title>Mine</title>")
    before = {path: path.read_bytes() for path in (text_file, page, trained / "run.json")}
    for path in (*before, tmp_path):
        cli("evaluate", f"--model={trained}", f"--data_path={text_file}", f"--report={path}", status=2)
    for path in (tmp_path, page):
        cli("human_eval", f"--systems={text_file},{trained}", f"--output={path}", "--pairs=2", status=2)
    assert {path: path.read_bytes() for path in before} == before


def test_a_single_file_is_scored_whole(trained, tmp_path, cli):
    (tmp_path / "a.txt").write_text("The plot was good.\n\n" * 3 + "very " * 29)
    result = json.loads(
        cli("evaluate", f"--model={trained}", f"--data_path={tmp_path}/a.txt", "--is_present_rate=0", "--json").out
    )
    assert result["blanks"] == 3 * 6 + 30
    assert "no test split" in cli("evaluate", f"--model={trained}", "--split=test", status=2).err
