import logging
import math
import re

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller, UserError
from maskgan_tf.errors import WorkLimitError
from tests import helpers

MARKER = r"(?i)<m(?::[^<>]*)?>|_{3,}"
awkward = st.text(
    st.sampled_from("Thewas .,!\"'(\t\n\x00\x01\xa0éß’汉😀\\%1")
    | st.characters(codec="utf-8", exclude_characters="<_＿"),
    max_size=12,
)


@given(st.lists(st.tuples(awkward, st.sampled_from(["<m>", " ___ ", "<m:2>", "<M:1-2>"])), max_size=3), awkward)
def test_everything_outside_the_blanks_comes_back_byte_for_byte(infiller, parts, tail):
    text = "".join(before + marker for before, marker in parts) + tail
    for fill in infiller.fill(text, 2):
        assert [fill.text[start:end] for start, end in fill.spans] == fill.blanks
        blanks = iter(fill.blanks)
        assert re.sub(MARKER, lambda _, blanks=blanks: next(blanks), text) == fill.text
        assert len(fill.blanks) == len(parts)
        assert all(blank.strip() and "<" not in blank for blank in fill.blanks)


@pytest.mark.parametrize(
    ("text", "word", "want"),
    [
        ("___ plot. ___ music! (___ end", "the", "The plot. The music! (The end"),
        ("was<m>and <m><m>.", "good", "was good and good good."),
        ('a "___", b,___', "good", 'a "good", b, good'),
        ("was good<m> Next", ".", "was good. Next"),
        ("was  ______\t!", "good", "was  good\t!"),
    ],
)
def test_fills_are_spaced_and_capitalised(infiller, text, word, want):
    assert infiller.fill(text, allow=[word])[0].text == want


def test_a_trained_model_uses_both_sides_and_its_label(infiller):
    assert infiller.fill("The plot ___ good ___ the music was great.")[0].blanks == ["was", "and"]
    assert infiller.fill("The plot was <m:1-6> music was dull.")[0].blanks[0].endswith("and the")
    assert infiller.fill("The plot was ___.", label="POS")[0].blanks[0] in ("good", "great")
    assert infiller.fill("The plot was ___.", label="neg")[0].blanks[0] in ("bad", "dull")
    with pytest.raises(UserError, match="neg, pos"):
        infiller.fill("___", label="meh")


def test_unknown_words_are_reported_and_the_marker_can_change(infiller):
    fill = infiller.fill("The Zorblax [?] good ___", blank="[?]")[0]
    assert fill.unknown == ("Zorblax", "_")
    assert fill.text == f"The Zorblax {fill.blanks[0]} good ___"


@pytest.mark.parametrize(
    "text", ["<m:0>", "<m:4-1>", "<m:x>", "<m:999>", "<m:1-99>", "<m:>", "a " * 60_000], ids=range(7)
)
def test_bad_blanks_and_huge_texts_are_refused(infiller, text):
    with pytest.raises(UserError, match=r"is not a blank|past the limit"):
        infiller.fill(text)


def test_a_bad_text_gets_an_error_and_costs_its_mates_nothing(infiller):
    results = infiller.results(["The plot ___ good.", "<m:0>", "half \ud83d ___", "no blank"])
    assert [[fill.text for fill in result.fills] for result in results] == [
        ["The plot was good."],
        [],
        [],
        ["no blank"],
    ]
    assert [bool(result.error) for result in results] == [False, True, True, False]
    with pytest.raises(TypeError, match="several texts"):
        infiller.results("The ___")


def test_one_string_is_one_candidate(infiller):
    assert [fill.blanks for fill in infiller.score("The plot was ___.", "good")] == [["good"]]


def test_each_word_has_its_probability_when_it_alone_is_hidden(infiller):
    text = "😀 The plot was  good."
    words = infiller.word_probabilities(text)
    assert [text[word.start : word.end] for word in words] == ["😀", "The", "plot", "was", "good", "."]
    assert [word.known for word in words] == [False] + [True] * 5
    (scored,) = infiller.score("😀 The ___ was good.", ["plot"])
    assert math.log(words[2].probability) == pytest.approx(scored.score, abs=1e-4)
    (log_probs,) = infiller.gap_log_probs([("😀 The ", " was good.")])
    assert log_probs[infiller.model.vocabulary.tokens.index("plot")] == pytest.approx(scored.score, abs=1e-4)
    assert infiller.word_probabilities("") == []


def test_samples_stop_at_the_end_and_follow_the_prompt(infiller):
    samples = infiller.sample(150, 40, temperature=0.5, seed=0)
    assert len(samples) == 150
    assert sum(bool(re.fullmatch(r"The \w+ was (very )?\w+( and the \w+ was \w+)?\.", text)) for text in samples) > 130
    assert samples == infiller.sample(150, 40, temperature=0.5, seed=0)
    assert infiller.sample(2, 1, prompt="The  PLOT", temperature=1, top_k=1) == ["The  PLOT was"] * 2


def test_a_stream_samples_past_its_training_length(tmp_path):
    (text,) = Infiller.load(helpers.random_run(tmp_path, helpers.letters(tokens=list("abc"))).path).sample(
        1, 100, seed=0
    )
    assert len(text.split()) == 100


def test_looks_real_finds_a_swapped_word_with_no_discriminator(trained):
    infiller = Infiller.load(trained, "mle")
    tokens, real = zip(*infiller.looks_real("The plot was good."), strict=True)
    assert tokens == ("The", "plot", "was", "good", ".")
    assert min(real) > 0.5
    assert dict(infiller.looks_real("The plot was acting."))["acting"] < 0.1
    assert infiller.looks_real("") == []


def test_looks_real_has_the_odds_of_the_words_own_probability(infiller):
    """The odds are that probability over the word's frequency, which is the same wherever the word stands."""
    text = "The plot was good. The was plot good. " * 8  # More windows than are judged at once.
    frequencies = [
        word.probability * (1 - probability) / probability
        for word, (_, probability) in zip(infiller.word_probabilities(text), infiller.looks_real(text), strict=True)
        if word.text == "plot"
    ]
    assert frequencies == pytest.approx([frequencies[0]] * 16, rel=1e-2)


def test_the_discriminator_reranks(infiller, trained):
    plain, reranked = (
        {f.blanks[0]: f.score for f in infiller.fill("The plot was ___.", 8, rerank=w)} for w in (0.0, 2.0)
    )
    (text,) = infiller.runtime.encode(["The plot was good."])
    end = infiller.tokenizer.end
    batch = helpers.batch_of([[end, *text.ids, end]], [[0, 0, 0, 1, 0, 0]])
    batch = batch._replace(labels=tf.constant([end]))
    discriminator = infiller.model.load_family(with_discriminator=True).discriminator
    logit = discriminator(batch, batch.targets[:, None], batch.missing[:, None]).logits[0, 0, 3]
    assert reranked["good"] - plain["good"] == pytest.approx(2 * float(logit), abs=1e-4)
    assert list(reranked.values()) == sorted(reranked.values(), reverse=True)
    with pytest.raises(UserError, match="no discriminator"):
        Infiller.load(trained, "mle").fill("The ___", rerank=1)


def test_a_text_with_no_blank_has_a_notice_and_no_probability(infiller, trained, cli, caplog, monkeypatch):
    (result,) = infiller.results(["The plot was good."])
    assert result.to_json()["fills"][0]["probability"] is None
    assert "has no blank" in result.to_json()["notices"][0]
    assert "has no blank" in cli("infill", f"--model={trained}", "The plot was good.").err
    monkeypatch.setattr(logging.getLogger("maskgan_tf"), "propagate", True)
    assert infiller.fill("The plot was good.")[0].probability is None
    assert "has no blank" in caplog.text


def test_words_that_allow_and_ban_ignore_are_named(infiller):
    (result,) = infiller.results(["The plot was ___."], ban=["good", "zebra"])
    assert result.notices == infiller.notices(ban=["good", "zebra"])
    assert result.notices[0].endswith(": zebra.")


@pytest.mark.parametrize(
    ("call", "task"),
    [
        (lambda infiller: infiller.score("I <m:200> " * 10, [["a"] * 10]), "10 blanks of up to 2,000 words"),
        (lambda infiller: infiller.fill("I <m:1-16> " * 10), "8 fills of 10 blanks"),
        (lambda infiller: infiller.score("The ___.", ["good bad"] * 9_000), "weigh 18,000 words"),
        (lambda infiller: infiller.word_probabilities("good " * 9_000), "weigh 9,000 words"),
        (lambda infiller: infiller.sample(100, 1_000), "write 100 texts"),
        (lambda infiller: infiller.augment(["good " * 100], 1_000), "1,000 variants of 100 words"),
    ],
)
def test_every_kind_of_call_is_charged_before_its_work(infiller, call, task):
    with infiller.work_limit(50_000) as meter:
        infiller.fill("The plot ___ good.")
        assert 0 < meter.spent < 1_000
        with pytest.raises(WorkLimitError, match=task):
            call(infiller)


@pytest.mark.usefixtures("optimized_graphs")
def test_eager_calls_give_what_the_traced_graph_does(infiller):
    eager = Infiller(infiller.model, eager_calls=9)
    text = "The <w:p*> was <m:1-2>."
    for call in (lambda each: each.fill(text, 3), lambda each: each.score(text, [["plot", "very good"]])):
        assert [(f.text, pytest.approx(f.score, abs=1e-4)) for f in call(eager)] == [
            (f.text, f.score) for f in call(infiller)
        ]
    assert eager.sample(3, seed=0) == infiller.sample(3, seed=0)
    assert [each.traced.experimental_get_tracing_count() for each in eager.runtime._searches.values()] == [0]
