"""ALTO, PAGE and hOCR."""

import re

import pytest

from maskgan_tf.documents.passage import PROTECTED
from tests.documents import samples
from tests.documents.samples import edited, opened, replacing

every_format = pytest.mark.parametrize("name", samples.SCANS)


def passage_of(folder, name, source):
    return next(opened(folder, name, source).texts()).passage


def boxes_of(passage):
    boxes = [box for line in passage.lines for box in line.boxes]
    return [(passage.text[box.start : box.end], box.element.get("id"), *box.rectangle[::2]) for box in boxes]


@every_format
def test_a_split_divides_a_box_and_a_join_merges_two(tmp_path, name):
    file = opened(tmp_path, name, samples.SCANS[name]([["hewas", "y", "pro", "perty", "שלוםלך"]]))
    source = edited(file, replacing({"hewas": "he was", "y pro perty": "property", "שלוםלך": "שלום לך"}))
    assert boxes_of(passage_of(tmp_path, name, source)) == [
        ("he", "w0_0", 0, 30),
        ("was", "w0_0_2", 45, 90),
        ("property", "w0_2", 200, 390),
        ("שלום", "w0_4", 439, 490),
        ("לך", "w0_4_2", 400, 426),
    ]


@every_format
def test_a_word_is_read_across_a_hyphen_and_no_line_is_emptied(tmp_path, name):
    file = opened(tmp_path, name, samples.SCANS[name]([["on", "Sat-"], ["urdav"], ["y"]]))
    assert next(file.texts()).passage.prose() == "on Saturdav y"
    source = edited(file, replacing({"Sat-\nurdav": "Sat-\nurday", "\ny": "\n"}))
    assert source == file.path.read_text().replace("urdav", "urday")


def test_alto_keeps_the_whole_of_a_hyphenated_word_in_step(tmp_path):
    source = (
        '<alto><TextBlock><TextLine><String ID="a" CONTENT="onSat" SUBS_TYPE="HypPart1" SUBS_CONTENT="onSaturdav" '
        'CC="12345" WC="0.25"><ALTERNATIVE>on5at</ALTERNATIVE></String><HYP CONTENT="-"/></TextLine>'
        '<TextLine><String CONTENT="urdav" SUBS_TYPE="HypPart2" SUBS_CONTENT="onSaturdav"/></TextLine>'
        "</TextBlock></alto>"
    )
    file = opened(tmp_path, "a.xml", source)
    (placed,) = file.texts()
    assert (placed.passage.text, placed.passage.words[0]) == ("onSat-\nurdav", (0, 5, "a", 0.25, ("on5at",)))
    assert edited(file, replacing({"urdav": "urday"})) == source.replace("urdav", "urday")
    strings = re.findall("<String[^>]*>", edited(file, replacing({"onSat": "on Sat"})))
    assert strings == [
        '<String ID="a" CONTENT="on" WC="0.25">',
        '<String ID="a_2" CONTENT="Sat" SUBS_TYPE="HypPart1" SUBS_CONTENT="Saturdav" WC="0.25">',
        '<String CONTENT="urdav" SUBS_TYPE="HypPart2" SUBS_CONTENT="Saturdav"/>',
    ]


def test_page_keeps_lines_regions_and_tags_in_step(tmp_path):
    source = samples.page([["hewas", "in", "Bern"], ["tbe", "pro", "perty"]])
    source = source.replace('id="l0"', 'id="l0" custom="place {offset:9; length:4;}"')
    result = edited(opened(tmp_path, "a.xml", source), replacing({"hewas": "he was", "tbe pro ": "the pro"}))
    assert [text for text in re.findall("(?s)<Unicode>(.*?)<", result) if " " in text] == [
        "he was in Bern",
        "the property",
        "he was in Bern\nthe property",
    ]
    assert "place {offset:10; length:4;}" in result


def test_page_with_lines_alone_has_its_text_with_the_lowest_index_edited(tmp_path):
    source = (
        '<pc:PcGts xmlns:pc="urn:x"><pc:TextRegion><pc:TextLine id="l"><pc:TextEquiv index="2"><pc:Unicode>other'
        '</pc:Unicode></pc:TextEquiv><pc:TextEquiv index="1" conf="0.8"><pc:Unicode>hewas in</pc:Unicode>'
        "</pc:TextEquiv></pc:TextLine><pc:TextEquiv><pc:Unicode/></pc:TextEquiv></pc:TextRegion></pc:PcGts>"
    )
    file = opened(tmp_path, "a.xml", source)
    assert next(file.texts()).passage.words == [(0, 8, "l", 0.8, ())]
    assert edited(file, replacing({"hewas": "he was"})) == source.replace("hewas", "he was")


def test_hocr_gives_confidences_and_alternatives(tmp_path):
    word = "<span class=alternatives><ins class=alt><strong>tbe</strong></ins><del class=alt>the</del></span>"
    source = samples.hocr([["a", "WORD"]]).replace("WORD", word)
    file = opened(tmp_path, "a.html", source)
    assert next(file.texts()).passage.words[1] == (2, 5, "w0_1", 0.5, ("the",))
    assert edited(file, replacing({"tbe": "the"})) == source.replace("tbe", "the")


@pytest.mark.parametrize(("software", "confidence"), [("Tesseract", 0.05), ("tesseract 4.1", 0.05), ("ABBYY", 0.5)])
def test_tesseracts_alto_has_whole_percentages_after_the_point(tmp_path, software, confidence):
    source = samples.alto([["word"]]).replace("<Layout>", f"<softwareName>{software}</softwareName><Layout>")
    assert next(opened(tmp_path, "a.xml", source).texts()).passage.words[0].confidence == confidence


def test_a_word_that_goes_on_in_the_next_block_is_protected(tmp_path):
    source = samples.alto([["on", "Sat-"], ["urday", "last"]]).replace(
        "</TextLine>", "</TextLine></TextBlock><TextBlock>"
    )
    passages = [placed.passage for placed in opened(tmp_path, "a.xml", source).texts()]
    assert [each.text[slice(*span)] for each in passages for span in each.spans(PROTECTED)] == ["Sat-", "urday"]
