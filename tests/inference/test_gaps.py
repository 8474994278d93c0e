"""Filling the gaps that editors have marked, in a text and in a whole document."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.documents.readers import NOTATIONS

SUPPLIED = r'<supplied reason="lost" resp="urn:maskgan:model" cert="[01]\.\d\d">'


def lost(count):
    return f'<gap reason="lost" quantity="{count}" unit="character"/>'


@pytest.mark.parametrize(
    ("notation", "text", "want", "letters"),
    [
        ("leiden", "The p[.]o[.] ___ [....].", "The p[l]o[t] was [good].", ["l", "t", "was", "good"]),
        ("leiden", "The m[us..] ẉ[ - - ] good.", "The m[usic] ẉ[as] good.", ["ic", "as"]),
        ("eebo", "The m••ic 〈◊〉 good.", "The m[us]ic [was] good.", ["us", "was"]),
        ("tei", f"The <hi>p</hi>l{lost(2)}</l> was", "The <hi>p</hi>l<supplied>ot</supplied></l> was", ["ot"]),
    ],
)
def test_what_is_supplied_is_written_in_the_same_convention(infiller, notation, text, want, letters):
    (result,) = infiller.results([text], notation=notation, ban="dull,very")
    (fill,) = result.fills
    assert (result.input, re.sub(SUPPLIED, "<supplied>", fill.text), fill.blanks) == (text, want, letters)
    assert [fill.text[start:end] for start, end in fill.spans] == letters
    assert [ranked[0].text for ranked in fill.alternatives] == letters


def test_a_long_gap_is_filled_with_several_words(infiller):
    (fill,) = infiller.fill("The plot [.7] good.", notation="leiden")
    assert fill.text == "The plot [was very] good."
    assert 0.5 < fill.probability <= 1


@pytest.mark.parametrize(
    ("text", "name"), [("ca[..]", "leiden"), ("h••ds", "eebo"), ("a □□", "eebo"), ("<gap/>", "tei")]
)
def test_without_the_flag_a_notice_names_it(infiller, text, name):
    assert f"notation={name}" in infiller.results([text])[0].notices[0]


def test_marks_that_stay_get_a_notice(infiller):
    (result,) = infiller.results(["The pl[..] [3] was [------]"], notation="leiden")
    assert result.fills[0].text == "The pl[ot] [3] was [------]"
    assert [notice[:12] for notice in result.notices] == ["[3] is not a", "1 of its gap"]


def test_a_lost_digit_is_not_guessed(infiller):
    (result,) = infiller.results(["The pl•t was 1•."], notation="eebo")
    assert result.fills[0].text == "The pl[o]t was 1•."
    assert [notice[:12] for notice in result.notices] == ["1 of its gap"]


def test_too_many_gaps_in_one_text_are_refused(infiller):
    assert "past the limit" in infiller.results(["[.9] " * 500], notation="leiden")[0].error


PARTS = ["pl", "ot", " ", "[..]", "[", "]", "•", "〈◊〉", "<gap/>", "<hi>", "___", "<m>", ".", "\n", "<", "_"]


@given(st.sampled_from(list(NOTATIONS)), st.lists(st.sampled_from(PARTS), max_size=6).map("".join))
def test_all_else_comes_back_in_order(infiller, notation, text):
    (result,) = infiller.results([text], notation=notation, partial=True)
    assert result.input == text
    for fill in result.fills:
        assert [fill.text[start:end] for start, end in fill.spans] == fill.blanks
        assert fill.blanks or fill.text == text


def test_the_command_fills_an_edition_with_no_other_flag(trained, cli, tmp_path):
    page = '<gap reason="lost" extent="1 page"/>'
    sentences = f"The <hi>pl</hi>{lost(2)} was good. Signed ____. {page} The zq{lost(1)} was bad. " * 30
    source = f"<TEI><teiHeader>{lost(2)}</teiHeader><text><p>{sentences}</p><p>No gap.</p></text></TEI>"
    (tmp_path / "a.xml").write_text(source)
    printed = cli("infill", f"--model={trained}", f"--input={tmp_path}/a.xml", f"--output={tmp_path}/b.xml")
    got = re.sub(SUPPLIED, "<supplied>", (tmp_path / "b.xml").read_text())
    assert got == source.replace(f"</hi>{lost(2)}", "</hi><supplied>ot</supplied>")
    assert "Filled 30 of the 90 gaps and blanks. No word fits 30. 30 were not tried" in printed.err
    assert "--min_count=1" in printed.err


def test_the_command_fills_the_blanks_of_prose_and_not_of_code(trained, cli, tmp_path):
    source = "# The *pl___* <m> good\n\n___\n\nRun `___`, as the music ___ bad.\n\n    ___\n"
    (tmp_path / "a.md").write_text(source)
    want = source.replace("pl___* <m>", "plot* was").replace("music ___", "music was")
    assert cli("infill", f"--model={trained}", f"--input={tmp_path}/a.md").out == want


@pytest.mark.parametrize(
    ("elsewhere", "flags", "want"),
    [
        ("The zorb was good.", [], "z<supplied>or</supplied>b"),
        ("The zarb, the zorb and the Zorb.", [], "z<supplied>or</supplied>b"),
        ("The zorb was good.", ["--ban=zorb"], None),
        ("The zorb was good.", ["--allow=good"], None),
        (f"The zorb{lost(1)} was good.", [], None),  # It is only a part of a word.
    ],
)
def test_a_rare_word_is_restored_from_the_rest_of_the_document(trained, cli, tmp_path, elsewhere, flags, want):
    damaged = f"z{lost(2)}b"
    source = f"<TEI><text><p>The {damaged} was bad.</p><p>{elsewhere}</p></text></TEI>"
    (tmp_path / "a.xml").write_text(source)
    printed = cli("infill", f"--model={trained}", f"--input={tmp_path}/a.xml", *flags)
    assert re.sub(SUPPLIED, "<supplied>", printed.out) == source.replace(damaged, want or damaged)
