import re

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller, UserError
from maskgan_tf.data import tokenizers
from maskgan_tf.inference.codec import Codec
from tests import helpers

MARKER = r"(?i)<m(?::[^<>]*)?>|_{3,}"
awkward = st.text(
    st.sampled_from("Thewas .,!\"'(\t\n\x00\x01\xa0éß’汉😀\\%1")
    | st.characters(codec="utf-8", exclude_characters="<_"),
    max_size=12,
)


@given(st.lists(st.tuples(awkward, st.sampled_from(["<m>", "___ ", "<m:2>", "<M:1-2>"])), max_size=3), awkward)
def test_everything_outside_the_blanks_comes_back_byte_for_byte(infiller, parts, tail):
    text = "".join(before + marker for before, marker in parts) + tail
    for fill in infiller.fill(text, 2):
        blanks = iter(fill.blanks)
        assert re.sub(MARKER, lambda _, blanks=blanks: next(blanks), text) == fill.text
        assert len(fill.blanks) == len(parts)
        assert all(blank.strip() and "<" not in blank for blank in fill.blanks)


@pytest.mark.parametrize(
    ("tokenizer", "pattern"), [("word", None), ("whitespace", None), ("char", None), ("regex", "Th|[a-z]+")]
)
def test_the_graph_splits_as_tensorflow_text_does(tokenizer, pattern):
    codec = Codec(helpers.letters(tokenizer=tokenizer, token_pattern=pattern))

    @given(awkward.map(lambda text: text.replace("\0", " ")))
    def check(text):
        corpus_tokens = tokenizers.split([text], tokenizers.token_pattern(tokenizer, pattern))[0]
        assert codec.encode(tf.constant([text.encode()]))[2].numpy().tolist() == corpus_tokens.to_list()[0]

    check()


@given(st.lists(st.text("abéA", min_size=1, max_size=7), min_size=1, max_size=4))
def test_the_graph_finds_the_word_pieces_that_tensorflow_text_does(words):
    vocabulary = helpers.letters(
        tokens=["<eos>", "<unk>", "a", "ab", "é", "##a", "##b", "##éa"], tokenizer="wordpiece", lowercase=True
    )
    codec = Codec(vocabulary)
    assert (
        codec.known(codec.encode(tf.constant([" ".join(words)]))[1]).numpy().tolist()
        == tokenizers.lookup(words, vocabulary).flat_values.numpy().tolist()
    )


@pytest.mark.parametrize(
    ("text", "word", "want"),
    [
        ("___ plot. ___ music! (___ end", "the", "The plot. The music! (The end"),
        ("was___and <m><m>.", "good", "was good and good good."),
        ('a "___", b,___', "good", 'a "good", b, good'),
        ("was good___ Next", ".", "was good. Next"),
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


def test_samples_stop_at_the_end_and_follow_the_prompt(infiller):
    samples = infiller.sample(150, 40, temperature=0.5, seed=0)
    assert len(samples) == 150
    assert sum(bool(re.fullmatch(r"The \w+ was (very )?\w+( and the \w+ was \w+)?\.", text)) for text in samples) > 130
    assert samples == infiller.sample(150, 40, temperature=0.5, seed=0)
    assert infiller.sample(2, 1, prompt="The  PLOT", top_k=1) == ["The  PLOT was"] * 2


def test_a_stream_samples_past_its_training_length(tmp_path):
    (text,) = Infiller(helpers.random_run(tmp_path, helpers.letters(tokens=list("abc")))).sample(1, 100, seed=0)
    assert len(text.split()) == 100


def test_the_discriminator_scores_tokens_and_reranks(infiller, trained):
    tokens, probabilities = zip(*infiller.looks_real("The plot was good."), strict=True)
    assert tokens == ("The", "plot", "was", "good", ".")
    assert all(0 < p < 1 for p in probabilities)
    plain, reranked = (
        {f.blanks[0]: f.score for f in infiller.fill("The plot was ___.", 8, rerank=w)} for w in (0.0, 2.0)
    )
    odds = probabilities[3] / (1 - probabilities[3])
    assert reranked["good"] - plain["good"] == pytest.approx(2 * float(tf.math.log(odds)), abs=1e-4)
    assert list(reranked.values()) == sorted(reranked.values(), reverse=True)
    with pytest.raises(UserError, match="no discriminator"):
        Infiller.load(trained, "mle").looks_real("The plot")


def test_augmentation_redraws_the_asked_share(infiller):
    (variants,) = infiller.augment(["q r s t u v w x"], variants=5, share=0.25, seed=0, ban=["."])
    assert [sum(a != b for a, b in zip(v.split(), "qrstuvwx", strict=True)) for v in variants] == [2] * 5
