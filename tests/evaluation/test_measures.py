import json
import math

import numpy as np
import pytest

from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation import intervals, measures, metrics
from maskgan_tf.evaluation.likelihood import Scorer
from maskgan_tf.evaluation.subject import Subject
from maskgan_tf.run import Run
from maskgan_tf.training.reverse import reverse_perplexity
from tests import helpers


@pytest.mark.parametrize("name", metrics.METRICS)
def test_every_metric_is_finite_on_a_tiny_corpus(name):
    assert all(map(math.isfinite, metrics.METRICS[name]([[1], []], [[1, 2]]).values()))


def test_ngram_metrics_worked_by_hand():
    # Bigrams ab ba ab | ab bc; trigrams aba bab | abc; one 4-gram.
    assert metrics.unique_ngrams(["abab", "abc"]) == {"unique_2grams": 60, "unique_3grams": 100, "unique_4grams": 100}
    assert metrics.ngram_match(["abab", "abc"], ["xabc"]) == pytest.approx(
        {"matched_2grams": 40, "matched_3grams": 100 / 3, "matched_4grams": 0}
    )
    assert metrics.copied(["abcdefghi", "abcdefgh", "zzzzzzzz"], ["xabcdefgh"]) == {"copied_8grams": 50}


def test_self_bleu_worked_by_hand():
    # "abcde" against "abcx" alone: 3/5, 2/4, 1/3 and a smoothed 0.1/2. The shorter pays exp(1 - 5/4).
    long, short = metrics.self_bleu_scores(["abcde", "abcx"])
    assert long == pytest.approx(100 * (3 / 5 * 2 / 4 * 1 / 3 * 0.1 / 2) ** 0.25)
    assert short == pytest.approx(100 * math.exp(-0.25) * (3 / 4 * 2 / 3 * 1 / 2 * 0.1) ** 0.25)
    assert metrics.self_bleu_scores(["abcd", "abcd", "wxyz"]) == pytest.approx([100, 100, 0])


def test_bleu_worked_by_hand():
    assert measures.bleu([[1, 2, 3, 4, 9]], [[1, 2, 3, 4, 5]]) == pytest.approx(
        100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    )


def test_intervals_have_the_width_that_theory_gives():
    coins = np.arange(400) % 2
    assert intervals.of_ratio(coins, np.ones(400)) == pytest.approx((0.451, 0.549), abs=0.008)
    assert intervals.of_statistics(lambda some: {"mean": np.mean(some)}, coins, 200)["mean"] == pytest.approx(
        (0.451, 0.549), abs=0.008
    )


def test_perplexity_and_accuracy_worked_by_hand():
    model = helpers.random_model(helpers.letters(8))[0]
    model.generator.embedding.table.assign(np.zeros((8, 8), np.float32))
    model.generator.bias.assign(
        np.log([1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64, 1 / 128, 1 / 128]).astype(np.float32)
    )
    split = Split.of([np.array([1, 5, 0]), np.array([0])], np.zeros(2, int))
    summary = (
        Scorer(model.generator, helpers.letters(8, layout="records"), 2, False, False).score(split, "all", 0).summary()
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
        Scorer(generator, helpers.letters(), n, carry, False).score(split, "all", 0).perplexity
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


def test_the_reverse_score_punishes_a_collapsed_sampler(trained):
    subject = Subject(Run(trained))
    real, samples = subject.openings(subject.run.split("valid"), 99), subject.sample(300, 1.0, 0)
    assert reverse_perplexity(subject, samples[:1] * 300, real, 0) > 1.5 * reverse_perplexity(subject, samples, real, 0)


def test_a_single_file_is_scored_whole(trained, tmp_path, cli):
    (tmp_path / "a.txt").write_text("The plot was good.\n\n" * 3 + "very " * 29)
    result = json.loads(
        cli("evaluate", f"--model={trained}", f"--data_path={tmp_path}/a.txt", "--is_present_rate=0", "--json").out
    )
    assert result["blanks"] == 3 * 6 + 30
    assert "no test split" in cli("evaluate", f"--model={trained}", "--split=test", status=2).err
