import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller, UserError
from maskgan_tf.inference.augmentation import drawing, protection
from maskgan_tf.inference.augmentation.candidates import CandidateFinder, Original, Place
from maskgan_tf.inference.augmentation.lexicon import Lexicon
from maskgan_tf.inference.options import Sampling
from tests import helpers, tiny_bert


def free_words(text, keep=None):
    mask = protection.protected(text, protection.compiled(keep), is_prose=True)
    return " ".join(word[0] for word in re.finditer(r"[^\W\d_]+", text) if not mask[slice(*word.span())].any())


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ("Hi {first name}, see https://example.org/help now", "Hi see now"),
        ("write to josé@example.org or www.example.org, or see example.com.", "write to or or see"),
        ("use %s, %(name)s, $USER, {{ user name }}, <b>, [your name] and :id", "use and"),
        ("pay £20 or twenty by 3pm to @bank #help", "pay or by to"),
        ("It isn't, cannot and never dont. It is not", "It and It is"),
        ("She lives in Baker Street. He uses top-up", "She lives in He uses"),
        ("ALL IN CAPITALS", "ALL IN CAPITALS"),
    ],
)
def test_what_is_protected(text, free):
    assert free_words(text) == free


def test_keep_is_a_regular_expression():
    assert free_words("my credit card and cards", r"credit cards?") == "my and cards"
    with pytest.raises(UserError, match="keep="):
        protection.compiled("(")
    assert free_words("my Credit card", re.compile("CREDIT CARD", re.IGNORECASE)) == "my"


def test_a_keep_that_would_match_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(protection, "_KEEP_SECONDS", 0.05)
    with pytest.raises(UserError, match="takes too long"):
        free_words("! " + "a" * 60, r"(a|aa)+\1b|(a|aa)+$x")


def place(start, end, candidates, **fields):
    size = len(candidates)
    return Place(start, end, 0, candidates=candidates, fits=np.zeros(size), likeness=np.zeros(size), **fields)


def drawn(text, places, count=50, share=1.0, **options):
    return set(drawing.variants(Original(text, places), count, share, Sampling(**options), np.random.default_rng(0)))


def test_a_word_is_replaced_and_nothing_is_added_or_doubled():
    assert drawn("My card", [place(0, 2, ["our"], own_fit=-20)]) == {"Our card"}
    assert drawn("a b", [place(0, 1, ["card"]), place(2, 3, ["cards"])]) == {"card b", "a cards"}
    assert drawn("我的卡", [place(2, 3, ["钱"], in_name=True)]) == {"我的钱"}


def test_words_that_carry_the_label_and_neighbours_change_last():
    places = [place(0, 1, ["x"]), place(2, 3, ["y"], in_name=True), place(4, 5, ["z"], own_fit=-20)]
    assert drawn("a b c", places, count=1, share=0.3) == {"x b c"}
    places[2].own_fit = 0
    assert drawn("a b c", places, count=1, share=0.6) == {"x b z"}


def test_the_share_and_top_k_hold_and_variants_run_out():
    places = [place(0, 1, ["x", "y"]), place(2, 3, ["z"])]
    assert drawn("a b", places, share=0.5) == {"x b", "y b", "a z"}
    assert drawn("a b", places, top_k=1) == {"x z"}


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    tokens = ["<eos>", "<unk>", "card", "fee", "lost", "spam", "happy", "unhappy", "not", "7", "."]
    vocabulary = helpers.letters(tokens=tokens, tokenizer="word", layout="records", lowercase=True)
    return Infiller.load(helpers.random_run(tmp_path_factory.mktemp("run") / "run", vocabulary).path)


def test_candidates_are_other_words_and_the_words_of_a_name_are_marked(unlabelled):
    finder = CandidateFinder(
        unlabelled.runtime, Lexicon(unlabelled.tokenizer, unlabelled.generator), Sampling(ban=("Lost",)), None
    )
    (described,) = finder.find(["happy card"], ["CardFee_not_lost"])
    assert set(described.places[0].candidates) == {"fee", "spam"}
    assert described.places[1].in_name


@given(st.lists(st.sampled_from(["card", "Fee", "é", "😀", "\udcff", " ", " ", ".", "\n", "not", "7", "___", "{a}"])))
def test_everything_but_words_comes_back_as_it_was(unlabelled, parts):
    text = "".join(parts)
    (variants,) = unlabelled.augment([text], 3, seed=0)
    assert len({text, *variants}) == len(variants) + 1
    fixed = r"\bnot\b|\{a\}|[^\w ]|[\d_]"
    assert all(re.findall(fixed, variant) == re.findall(fixed, text) for variant in variants)


def test_variants_follow_the_label_and_the_seed_and_not_the_other_rows(infiller):
    text = "The plot was good."
    (alone,) = infiller.augment([text], 6, label="pos", seed=1, keep="The plot was")
    assert alone[0] == "The plot was great."
    texts = ["The music was very bad and the ending was dull.", "", text]
    together = infiller.augment(texts, 6, labels=["neg", None, "POS"], seed=1, keep="The plot was")
    assert together[1:] == [[], alone]
    assert infiller.augment([text], 2, labels=["neither"], seed=1) == infiller.augment([text], 2, seed=1)
    with pytest.raises(TypeError, match="list of texts"):
        infiller.augment(text)


def test_a_pretrained_model_changes_whole_words_of_a_long_text(tmp_path):
    tiny_bert.write(tmp_path)
    text = "the plot was gloaming, 42 times. " * 30
    (variants,) = Infiller.load(f"hf://{tmp_path}").augment([text], 2, seed=0)
    assert [variant.count(", 42 ") for variant in variants] == [30, 30]
    assert not any("#" in variant or variant[-150:] == text[-150:] for variant in variants)


def test_the_command_reports_missing_variants_and_keeps_an_empty_rows_place(trained, tmp_path, cli):
    (tmp_path / "a.csv").write_text(
        "id,text,mood\n1,The plot was good.,pos\n2,,neg\n3,42 plot,neg\n4,It was bad.,neg\n"
    )
    flags = [f"--input={tmp_path}/a.csv", "--augment=2", "--label_field=mood", "--keep=plot", "--seed=0"]
    printed = cli("infill", f"--model={trained}", *flags)
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    ids = "".join(row["id"] for row in rows)
    assert ids in ("1224", "11224", "12244", "112244")
    assert all("plot" in row["text"] and row["text"] != "The plot was good." for row in rows if row["id"] == "1")
    assert f"Wrote {len(ids) - 2} variants, fewer than the 6 asked for" in printed.err
