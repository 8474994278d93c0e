"""Word blanks and patterns, on each kind of tokenizer; and calibration."""

import dataclasses
import math
import re

import numpy as np
import pytest

from maskgan_tf import Infiller, UserError
from maskgan_tf.inference import calibration
from maskgan_tf.inference.calibration import Calibration
from maskgan_tf.inference.templates import Cloze
from maskgan_tf.text.markers import DEFAULT_MARKER
from tests import helpers, tiny_bert


def random_infiller(folder, tokens, **fields):
    vocabulary = helpers.letters(tokens=["<eos>", "<unk>", *tokens], **fields)
    return Infiller.load(helpers.random_run(folder, vocabulary).path)


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    tokens = ["the", "that", "thought", "theft", "contracted", "café", "l'", "amour", ".", ",", "("]
    tokens += ["1945", "19th", "can't", "βασιλεύς", "λόγος", "straße", "first", "死"]
    fields = {"tokenizer": "word", "lowercase": True, "composes": True, "glued_left": [".", ","], "glued_right": ["("]}
    infiller = random_infiller(tmp_path_factory.mktemp("run"), tokens, **fields)
    infiller.fill("<m:1-2> <w:*>")  # One graph for all.
    return infiller


def blanks_of(infiller, text, count=50, **options):
    fills = infiller.fill(text, count, **options)
    for fill in fills:
        in_place = iter(fill.blanks)
        assert re.sub(DEFAULT_MARKER, lambda _, in_place=in_place: next(in_place), text) == fill.text
        assert [fill.text[start:end] for start, end in fill.spans] == fill.blanks
    return {"|".join(fill.blanks) for fill in fills}


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("the th___t the", {"a", "ough", "ef"}),
        ("😀 the <w:TH????T>.", {"THOUGHT"}),
        ("the <w:Tho?g*> the", {"Thought"}),
        ("the <w:that|Am*r|zz*> the", {"that", "Amour"}),
        ("the 19___.", {"45", "th"}),
        ("the <w:194?>.", {"1945"}),
        ("the ca___ the", {"n't", "fé"}),
        ("the <w:can?t> <w:can’*>", {"can't|can’t"}),
        ("the <w:l?|the>", {"the"}),
        ("the am[___] the", {"our"}),
        ("the <w:ΒΑΣ*> <w:λόγ?σ>", {"ΒΑΣΙΛΕΎΣ|λόγος"}),
        ("the ſtra___ ﬁr___", {"ße|st"}),
        ("the <w:stra?e> <w:STRASSE> strass___", {"straße|STRASSE|e"}),
        ("THE A___ THE.", {"MOUR"}),
        ("the <w:th*>", {"the", "that", "thought", "theft"}),
        ("___ought the", {"Th"}),
        ("THE TH___GHT", {"OU"}),
        ("Tho___", {"ught"}),
        ("the c___tr___ed, ___fe\u0301", {"on|act|ca"}),
        ("l'am___r", {"ou"}),
    ],
)
def test_patterns_give_the_known_words_that_fit(words, text, want):
    assert blanks_of(words, text) == want
    assert blanks_of(words, text, temperature=100.0, seed=0) == want


def test_patterns_and_ranges_are_searched_together(words):
    between = ["the", "contracted", "the the", "the contracted", "contracted the", "contracted contracted"]
    got = blanks_of(words, "the <w:?h?> <m:1-2> con___", allow="the,contracted")
    assert got == {f"the|{each}|tracted" for each in between}


@pytest.mark.parametrize("marker", ["___", "[MASK]", "<mask>"])
def test_a_word_blank_is_never_a_mark(words, marker):
    assert blanks_of(words, "the <m>") - blanks_of(words, f"the {marker}") == {".", ",", "("}
    assert blanks_of(words, f"the {marker}") - blanks_of(words, f"the {marker} the") == {"l'"}


def test_when_no_known_word_fits_it_says_so(words):
    first, second, third = words.results(["the zz___ the", "<w:th??????????>", "the th___"])
    assert (first.fills, first.error) == ([], "No word that the model knows fits zz___.")
    assert second.to_json()["error"] == "No word that the model knows fits <w:th??????????>."
    assert "error" not in third.to_json()
    assert "No allowed word" in words.results(["th___"], allow="amour")[0].error


def test_with_partial_a_gap_that_no_word_fits_costs_only_itself(words):
    (result,) = words.results(["the z___z___q am___ <w:qq?>"], partial=True)
    (fill,) = result.fills
    assert (fill.text, fill.unfilled) == ("the z___z___q amour <w:qq?>", (0, 1, 3))
    assert [len(ranked) for ranked in fill.alternatives] == [0, 0, 1, 0]
    assert result.notices == (
        "No word that the model knows fits z___z___q.",
        "No word that the model knows fits <w:qq?>.",
    )


@pytest.mark.parametrize(
    ("text", "word", "want"),
    [
        ("I LOST MY ___ TODAY.", "theft", "THEFT"),
        ("THE ___\nthe theft", "theft", "THEFT"),
        ("THE THEFT\nthe ___", "theft", "theft"),
        ("I ___.", "thought", "thought"),
        ("これは私の___です。", "死", "死"),
        ("これは私の＿＿＿です。", "死", "死"),
        ("The thought of that,\n___ theft", "the", "The"),
        ("The thought\n___ theft\nThat theft", "the", "The"),
        ("The thought\n___ theft\nthat theft", "the", "the"),
    ],
)
def test_a_fill_has_the_capitals_and_spaces_of_the_text_around_it(words, text, word, want):
    assert words.fill(text, allow=[word])[0].blanks == [want]


def test_the_only_match_is_not_certain(words):
    (fill,) = words.fill("the <w:caf?>", 3)
    unconstrained = {each.blanks[0]: each.probability for each in words.fill("the ___", 20)}
    assert unconstrained["café"] < fill.probability < 1
    (scored,) = words.score("the caf___", "é")
    assert (scored.text, scored.probability) == ("the café", pytest.approx(fill.probability, rel=1e-4))
    assert words.score("the <w:STRASSE|can?t>", ["straße", "can't"])
    for misfit in ("that", "caf."):
        with pytest.raises(UserError, match="does not fit"):
            words.score("the <w:caf?>", [misfit])


def test_spaces_around_a_marker_do_not_count_against_a_mark(words):
    def score(text, mark):
        (fill,) = words.fill(text, allow=[mark])
        assert words.score(text, [mark])[0].score == pytest.approx(fill.score, abs=1e-4)
        return fill.score

    assert score("the <m> that", ".") - score("the<m> that", ".") == pytest.approx(0, abs=1e-4)
    assert score("the <m> that", "(") - score("the <m>that", "(") == pytest.approx(0, abs=1e-4)


def test_nonsense_gets_only_its_share_of_the_unknown_word(words):
    *known, last = words.score("the ___", ["qqqq", "that", "café", "amour"])
    assert (last.blanks, last.unknown) == (["qqqq"], ("qqqq",))
    assert last.probability < min(fill.probability for fill in known) / 1000


def test_a_word_may_be_several_pieces(tmp_path):
    tokens = ["th", "o", ".", "##ou", "##gh", "##t", "##e"]
    pieces = random_infiller(tmp_path, tokens, tokenizer="wordpiece")
    matching = {f"thou{two}t" for two in ("ou", "gh", "tt", "te", "et", "ee")}
    assert blanks_of(pieces, "o <w:th?u??t> o") == matching
    assert blanks_of(pieces, "o <w:th?u??t> o", decode="greedy") < matching  # No dead end, however narrow.
    assert blanks_of(pieces, "o th___ught") >= {"o"}
    several = blanks_of(pieces, "o ___ o")
    assert all(re.fullmatch("(th|o)(ou|gh|t|e)*", word) for word in several)
    assert several - {"th", "o"}
    assert pieces.results(["o x___"])[0].error


def test_a_pattern_is_spelt_in_letters_where_those_are_the_tokens(tmp_path):
    letters = random_infiller(tmp_path, "ab .", tokenizer="char", spaced=False)
    assert blanks_of(letters, "a <w:a?b>.") == {"aab", "abb"}
    assert blanks_of(letters, "a___b") == set("ab .")


def test_a_pretrained_model_counts_words(tmp_path):
    bert = Infiller.load(f"hf://{tiny_bert.write(tmp_path)}")
    assert blanks_of(bert, "The acting <w:?a?> <m:1-1> g___d.", ban=["."]) >= {"was|very|oo", "bad|very|oo"}
    text = "The acting was ___ dull."
    fills = bert.fill(text, 3, allow="good,bad,very")
    scored = bert.score(text, [fill.blanks for fill in fills] + ["dullll"])
    assert [(f.text, pytest.approx(f.score, abs=1e-4)) for f in fills] == [(f.text, f.score) for f in scored[:3]]
    hidden = bert.word_probabilities(fills[0].text)
    assert [word.text for word in hidden] == ["The", "acting", "was", fills[0].blanks[0], "dull", "."]
    assert blanks_of(bert, "The <w:plót*> was") >= {"plót"}  # This model reads ó as o.
    assert hidden[3].probability == pytest.approx(math.exp(fills[0].score), rel=1e-3)


def fitted(infiller, texts):
    """Hides the last word of each text."""
    ids = [encoded.ids for encoded in infiller.runtime.encode(texts)]
    fit = calibration.CalibrationFit(infiller.tokenizer)
    for numbers, log_probs in infiller.runtime.distributions([Cloze([row[:-1], []], [row[-1:]], 0) for row in ids]):
        fit.add(log_probs, np.array([ids[number][-1] for number in numbers]))
    return fit.numbers()


def test_calibration_learns_that_words_are_often_unknown(words):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["thought", "theft", "threat", "thrift"], 4)) for _ in range(100)]
    numbers = fitted(words, texts)
    calibrated = Calibration.of({"quality": {"calibration": numbers}})
    assert calibrated.unknown > 0.5
    assert fitted(words, texts[:2]) == {}
    before = words.fill("the th___")[0]
    after = Infiller(dataclasses.replace(words.model, card={"quality": {"calibration": numbers}})).fill("the th___")[0]
    assert (after.text, after.score) == (before.text, pytest.approx(before.score))
    assert after.probability < before.probability


def test_the_curve_recovers_a_known_overconfidence():
    rng = np.random.default_rng(0)
    claimed = rng.uniform(0.05, 0.95, 5000)
    odds = claimed / (1 - claimed) / math.e
    slope, shift = calibration._fit_curve(claimed, rng.random(5000) < odds / (1 + odds))
    assert (slope, shift) == (pytest.approx(1, abs=0.11), pytest.approx(-1, abs=0.15))


@pytest.mark.parametrize("stored", [{"slope": float("nan")}, {"other": 1}, [1], {"unknown": "x"}])
def test_a_damaged_calibration_is_ignored(stored):
    assert Calibration.of({"quality": {"calibration": stored}}) == Calibration()
