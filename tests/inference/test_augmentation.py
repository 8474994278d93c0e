import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Infiller, UserError
from maskgan_tf.inference.augmentation import edits, judging, protection
from maskgan_tf.inference.augmentation.candidates import CandidateFinder, Original, Place
from maskgan_tf.inference.augmentation.lexicon import Lexicon, is_same_word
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
        ("Richard Hunt kommt zehn Minuten später, après deux heures", "kommt später après heures"),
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


def part_of(text, places):
    return next(edits.parts(Original(text, places)))


def edited(text, places, **options):
    part = part_of(text, places)
    return [part.edited([edit]) for edit in edits.likeliest(part, 10, Sampling(**options))]


def test_a_plural_or_a_contraction_counts_as_the_same_word():
    pairs = [("Cards", "card"), ("I", "I'd"), ("I", "Is"), ("it", "I'd")]
    assert [is_same_word(*pair) for pair in pairs] == [True, True, False, False]


def test_a_word_is_replaced_in_its_letter_case():
    assert edited("My card", [place(0, 2, ["our", "Our"])]) == ["Our card"]
    assert edited("MY CARD", [place(0, 2, ["our"])]) == ["OUR CARD"]
    assert edited("我的卡", [place(2, 3, ["钱"], in_name=True)]) == ["我的钱"]


def test_words_that_carry_the_label_and_forms_of_the_same_word_come_last_and_top_k_holds():
    places = [place(0, 1, ["x"], in_name=True), place(2, 9, ["worked", "y"])]
    assert edited("a working", places) == ["a y", "a worked", "x working"]
    assert edited("a working", places, top_k=1) == ["a worked", "x working"]


def test_combined_edits_stand_apart_within_the_share_and_are_likely_enough():
    part = part_of("a b c d e f g", [place(at, at + 1, ["x"]) for at in range(0, 13, 2)])
    log_probs = {edits.WordEdit(at, at + 1, "x", 0): -1.0 for at in (0, 2, 6, 12)}

    def combined(share, least):
        return {part.edited(its).replace(" ", "") for its in edits.combinations(part, log_probs, share, least, 9)}

    assert combined(0.1, -9) == set()
    assert combined(0.3, -9) == combined(1, -2.5) == {"xbcxefg", "xbcdefx", "axcdefx", "abcxefx"}
    assert combined(1, -9) - combined(0.3, -9) == {"xbcxefx"}


@given(st.lists(st.sampled_from(["word ", "Yes. ", "a" * 90 + " ", "\n"]), max_size=200))
def test_the_parts_of_a_text_cover_it_and_keep_its_places(pieces):
    text = "".join(pieces)
    places = [place(*word.span(), ["x"]) for word in re.finditer(r"\w+", text)]
    parts = list(edits.parts(Original(text, places)))
    assert "".join(part.edited() for part in parts) == text
    assert [each.start for part in parts for each in part.places if each.end <= part.end] == [p.start for p in places]


def test_a_word_that_spoils_what_follows_it_is_dropped(infiller):
    # Both fit after "was", but "very" is never followed by a full stop.
    part = part_of("The plot was good.", [place(13, 17, ["very", "great"])])
    judge = judging.VariantJudge(infiller.runtime, Sampling(), share=1)
    assert judge(part, infiller.model.vocabulary.labels["pos"], 2, np.random.default_rng(0)) == ["The plot was great."]


def test_a_discriminator_that_is_asked_can_veto_a_variant(infiller, monkeypatch):
    monkeypatch.setattr(infiller.runtime, "best_of", lambda sampling: sampling.best_of or 1)
    monkeypatch.setattr(infiller.runtime, "realness", lambda texts, label: -9 * np.char.endswith(texts, "great."))
    options = {"keep": "The plot was", "label": "pos"}
    assert infiller.augment(["The plot was good."], **options) == [["The plot was great."]]
    assert infiller.augment(["The plot was good."], best_of=2, **options) == [[]]


def test_no_variant_takes_a_word_of_the_other_label(infiller):
    (free,) = infiller.augment(["The plot was good."], 9, keep="The plot was", seed=0)
    assert "The plot was bad." in free or "The plot was dull." in free
    assert infiller.augment(["The plot was good."], 9, keep="The plot was", label="pos") == [["The plot was great."]]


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
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(judging, "_LEAST", -99)  # A random model finds nothing good.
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


def test_a_pretrained_model_changes_whole_words_of_a_long_text(tmp_path, monkeypatch):
    monkeypatch.setattr(judging, "_LEAST", -99)
    tiny_bert.write(tmp_path)
    text = "the plot was gloaming, 42 times. " * 30
    (variants,) = Infiller.load(f"hf://{tmp_path}").augment([text], 2, seed=0)
    assert [variant.count(" gloaming, 42 ") for variant in variants] == [30, 30]
    assert not any("#" in variant or variant[-400:] == text[-400:] for variant in variants)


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
