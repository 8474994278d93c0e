"""Word accuracy, its baseline, and the plain lines."""

import itertools
import json
import math
import shutil
import types
from unittest import mock

import numpy as np
import pytest

from maskgan_tf.data.corpus import Split
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.evaluation import samples, summary, summary_text, word_accuracy
from maskgan_tf.evaluation.temperature import choose_temperature
from maskgan_tf.evaluation.word_accuracy import NO_ID
from maskgan_tf.models import softmax
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.run import Run
from maskgan_tf.text.tokenizer import tokenizer_for
from tests import helpers


def tokenizer_of(*tokens, kind="whitespace"):
    return tokenizer_for(helpers.letters(tokens=["<eos>", "<unk>", *tokens], tokenizer=kind, layout="records"))


def split_of(*records):
    return Split.of([np.array(record) for record in records], np.zeros(len(records), int))


def by_place(gaps):
    return sorted((gap.before.tolist(), gap.answer, gap.after.tolist()) for gap in gaps)


def test_words_are_hidden_and_marks_are_not_and_an_unknown_word_has_no_answer():
    gaps = word_accuracy.draw_gaps(split_of([2, 4, 1, 0], [3, 0]), tokenizer_of("a", "b", "."))
    assert by_place(gaps) == [([], 2, [4, 1, 0]), ([], 3, [0]), ([2, 4], NO_ID, [0])]


def test_a_word_of_several_pieces_is_hidden_whole():
    gaps = word_accuracy.draw_gaps(split_of([2, 3, 3, 2, 0]), tokenizer_of("a", "##b", kind="wordpiece"))
    assert by_place(gaps) == [([], NO_ID, [2, 0]), ([2, 3, 3], 2, [0])]


def test_the_baseline_reads_both_neighbours_and_never_guesses_a_mark_or_the_unknown_word():
    tokenizer = tokenizer_of("a", "b", "c", "x", "y", ".")
    a, b, c, x, y, stop = range(2, 8)
    records = [[a, x, b, 0]] * 20 + [[a, y, c, 0]] * 10 + [[a, 1, c, 0], [a, stop, c, 0]] * 30
    text = samples.running_text(split_of(*records), tokenizer.vocabulary)
    gaps = [
        word_accuracy.HiddenWord(np.array([a]), np.array([right]), word) for right, word in ((b, x), (c, y), (c, NO_ID))
    ]
    guesses = word_accuracy.guess_by_counting(text, tokenizer, gaps)
    assert guesses.guessed[:, 0].tolist() == [x, y, y]
    assert guesses.accuracy(1) == guesses.accuracy(5) == pytest.approx(2 / 3)


def test_a_copy_must_match_to_its_own_end():
    training = np.array([0, 2, 3, 4, 0, 5, 0])
    texts = [[2, 3, 4, 0], [2, 3], [2, 3, 0], [3, 4, 0], [5, 0, 2, 3, 4]]
    assert samples.are_copies(texts, training, end=0).tolist() == [True, True, False, False, False]


def test_guesses_are_the_fills_that_a_user_gets(trained, infiller):
    gaps = word_accuracy.draw_gaps(Run(trained).split("valid"), infiller.tokenizer, 30)
    shown = word_accuracy.examples(infiller.tokenizer, gaps, word_accuracy.guess(infiller, gaps), 30)
    shown = [example for example in shown if "..." not in example.text]
    words = [token for token in infiller.model.vocabulary.tokens if token.isalpha()]
    fills = infiller.fill_many([example.text for example in shown], allow=words)
    assert len(shown) > 20
    assert [example.guess for example in shown] == [best.blanks[0] for (best,) in fills]


def test_the_summary_is_stored_without_text_and_shrinks_to_its_time(trained, tmp_path):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    corpus = load_corpus(run.config().data, run.vocabulary())
    corpus.splits["valid"] = corpus.splits["train"].head(900)  # Enough words for a comparison.
    measured = summary.summarize(run, corpus)
    quality = measured.quality
    assert 0.5 < quality["word_accuracy"] < quality["word_accuracy_in_five"]
    assert 0.5 < quality["baseline_word_accuracy"] < 1
    assert quality["adversarial"]["after"]["word_accuracy"] == quality["word_accuracy"]
    assert min(quality["copied_share"], quality["most_copied_label"]["share"]) > 0.3
    assert 0.7 <= quality["sampling_temperature"] <= 1
    assert helpers.eager_infiller(run.path).temperature == quality["sampling_temperature"]
    assert 0 < quality["calibration"]["slope"] <= 1
    assert open_model(run.path).card["quality"] == quality
    assert not {"acting", "plot", "music", "ending"} & set(json.dumps(quality).replace('"', " ").split())
    assert sum("___" in line for line in measured.lines()) == 3

    hurried = summary.summarize(run, corpus, seconds=0)
    assert 0 < hurried.quality["hidden_words"] < quality["hidden_words"]
    assert hurried.quality["copied_share"] > 0.3
    assert any("of its texts copy the training text" in line for line in hurried.lines())
    assert "restores a hidden word" in hurried.lines()[0]

    past_the_limit = summary.summarize(run, corpus, seconds=0, most_seconds=0).quality
    assert 0 < past_the_limit["hidden_words"] < summary_text.FEWEST_WORDS_TO_COMPARE <= hurried.quality["hidden_words"]
    assert past_the_limit["copied_share"] == hurried.quality["copied_share"]


def test_word_accuracy_goes_past_its_first_deadline_to_reach_500_words(trained, infiller):
    gaps = word_accuracy.draw_gaps(Run(trained).split("valid"), infiller.tokenizer, 50) * 20
    assert 500 <= len(word_accuracy.guess(infiller, gaps, [(500, 0), (0, math.inf)])) < 700


def test_copies_are_counted_as_if_each_text_were_written_to_its_end(infiller, monkeypatch):
    end = infiller.model.vocabulary.end
    openers = [end] * 12
    texts = samples.draw_for_users(infiller, openers, 1.0, 0, math.inf)
    # Three texts are there whole, and three others but for their last tokens.
    training = np.concatenate([[end], *texts[:3], *([*text[:-1], 1, end] for text in texts[3:6])])
    copies = samples.draw_copies(infiller, openers, 1.0, 0, math.inf, training)
    assert copies.tolist() == samples.are_copies(texts, training, end).tolist()
    assert copies[:3].all()
    assert not copies[3:6].all()

    draws = mock.Mock(wraps=softmax.draw)
    monkeypatch.setattr(softmax, "draw", draws)
    assert not samples.draw_copies(infiller, openers, 1.0, 0, math.inf, np.array([end, 1, end])).any()
    assert draws.call_count == 1


def test_texts_that_a_deadline_cuts_short_are_left_out(infiller, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(samples, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    assert samples.draw_for_users(infiller, [infiller.model.vocabulary.end] * 4, 1.0, 0, deadline=2) == []
    assert next(clock) < 6


def test_the_label_that_copies_most_is_found_among_many_and_named(infiller, monkeypatch):
    labels = {f"label{n}": 100 + n for n in range(77)}
    vocabulary = types.SimpleNamespace(end=0, labels=labels)
    model = types.SimpleNamespace(vocabulary=vocabulary, settings=infiller.model.settings)
    rng = np.random.default_rng(0)

    def draw(_, bos_ids, temperature, seed, deadline, training):
        chances = [0 if bos_id == 0 or temperature == 1 else 0.4 if bos_id == 150 else 0.05 for bos_id in bos_ids]
        return rng.random(len(chances)) < chances

    monkeypatch.setattr(samples, "draw_copies", draw)
    arguments = (types.SimpleNamespace(model=model, runtime=infiller.runtime), np.array([0, 2, 0]), 0.7)
    quality = summary.copied_share(*arguments) | summary.most_copied_label(*arguments)
    assert quality["copied_share"] == 0
    assert quality["most_copied_label"] == {"label": "label50", "share": pytest.approx(0.4, abs=0.08)}
    assert "label50" in summary_text.lines(quality)[1]


@pytest.mark.parametrize(("as_varied_at", "chosen"), [(0.5, 0.7), (0.85, 0.74), (1.0, 0.87), (2.0, 1.0)])
def test_the_temperature_is_the_lowest_that_is_nearly_as_varied_as_real_text(
    infiller, monkeypatch, as_varied_at, chosen
):
    def draw(_, bos_ids, temperature, seed, deadline):
        distinct = int(1_200 * temperature / as_varied_at)
        return [[number % distinct] * 3 for number in range(len(bos_ids))]

    monkeypatch.setattr(samples, "draw_for_users", draw)
    monkeypatch.setattr(samples, "openings", lambda *_: [[number] * 3 for number in range(1_200)])
    assert choose_temperature(infiller, None, np.zeros(1, int)) == chosen
    assert choose_temperature(infiller, None, np.zeros(1, int), deadline=0) == 0.8
    monkeypatch.setattr(samples, "are_copies", lambda texts, *_: np.ones(len(texts), bool))
    assert choose_temperature(infiller, None, None) == max(chosen, 0.8)


@pytest.mark.parametrize(
    ("changes", "tokens", "step"),
    [
        ({"unknown_share": 0.9}, 100, "characters"),
        ({}, 10**6, "train_longer"),
        ({"copied_share": 0.6}, 100, "add_text"),
        ({}, 100, "pretrained"),
        ({"unit": "character"}, 100, "add_text"),
    ],
)
def test_the_advice_follows_the_figures(trained, infiller, changes, tokens, step):
    run = Run(trained)
    run.metrics = lambda: [{"stage": "mle", "step": 250, "valid_perplexity": 3.0}]
    quality = {"unit": "word", "word_accuracy": 0.2, "baseline_word_accuracy": 0.1}
    quality |= {"unknown_share": 0.0, "copied_share": 0.0} | changes
    assert summary.next_step(quality, infiller.model, run, split_of(np.zeros(tokens))) == step
    assert step in summary_text.NEXT_STEPS


def test_the_lines_say_when_a_model_is_no_better_than_counting_and_survive_a_damaged_card():
    quality = {"hidden_words": 1000, "word_accuracy": 0.03, "word_accuracy_in_five": 0.1}
    quality |= {"baseline_word_accuracy": 0.08, "baseline_word_accuracy_in_five": 0.2}
    assert "worse than that" in summary_text.lines(quality)[1]
    assert "too few words" in summary_text.lines(quality | {"hidden_words": 199})[1]
    assert "than that" not in " ".join(summary_text.lines(quality | {"hidden_words": 199}))
    assert (
        summary_text.lines({"word_accuracy": "x", "adversarial": {"before": 3}, "next_step": [], "copied_share": 7})
        == []
    )
