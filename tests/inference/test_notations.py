import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.inference.filling.notations import NOTATIONS, MarkedText


@pytest.mark.parametrize(
    ("notation", "text", "blanks"),
    [
        ("leiden", "my ca[..] and [...] th[---]t", "my <w:ca??> and <w:???> <w:th?*t>"),
        ("leiden", "[. .]r[.3] ca[rd] ___ [c. 5]", "<w:??r???> card ___ <w:?*>"),
        ("leiden", "[Ca]ẹs[..]", "<w:Caẹs??>"),
        ("eebo", "h••ds 〈◊〉 of 〈…〉 ha∣th", "<w:h??ds> ___ of <m:1-4> hath"),
        ("tei", '<l>ca<gap quantity="2" unit="character"/> &amp; <gap extent="2 words"/></l>', "<w:ca??> & <m:2>"),
    ],
)
def test_marks_become_blanks_of_their_lengths(notation, text, blanks):
    assert MarkedText(text, notation).with_blanks == blanks


@pytest.mark.parametrize(
    ("notation", "text", "want", "letters"),
    [
        ("leiden", "The p[.]o[.] ___ [....].", "The p[l]o[t] was [good].", ["l", "t", "was", "good"]),
        ("eebo", "The m••ic 〈◊〉 good.", "The m[us]ic [was] good.", ["us", "was"]),
        (
            "tei",
            'The <hi>pl<gap quantity="2" unit="character"/></hi> was',
            "The <hi>pl<supplied>ot</supplied></hi> was",
            ["ot"],
        ),
    ],
)
def test_what_is_supplied_is_written_in_the_same_convention(infiller, notation, text, want, letters):
    (result,) = infiller.results([text], notation=notation, ban="dull,very")
    (fill,) = result.fills
    assert (result.input, fill.text, fill.blanks) == (text, want, letters)
    assert [fill.text[start:end] for start, end in fill.spans] == letters
    assert [ranked[0].text for ranked in fill.alternatives] == letters


@pytest.mark.parametrize(
    ("text", "name"), [("ca[..]", "leiden"), ("h••ds", "eebo"), ("a □□", "eebo"), ("<gap/>", "tei")]
)
def test_without_the_flag_a_notice_names_it(infiller, text, name):
    assert f"notation={name}" in infiller.results([text])[0].notices[0]


PARTS = ["pl", "ot", " ", "[..]", "[", "]", "•", "〈◊〉", "<gap/>", "<hi>", "___", "<m>", ".", "\n"]


@given(st.sampled_from(list(NOTATIONS)), st.lists(st.sampled_from(PARTS), max_size=6).map("".join))
def test_all_else_comes_back_in_order(infiller, notation, text):
    (result,) = infiller.results([text], notation=notation, partial=True)
    assert result.input == text
    for fill in result.fills:
        assert [fill.text[start:end] for start, end in fill.spans] == fill.blanks
        assert fill.blanks or fill.text == text
