"""Opening documents in the playground, and getting the same files back."""

import base64
import re

import pytest
from playwright.sync_api import expect

from tests.documents import samples
from tests.serving.browser import button, downloaded, open_file, press, settled

WRONG = [["The", "mu", "sic", "was", "very", "good."], ["The", "plot", "wasgood."]]
GAP = '<gap reason="illegible" extent="2 letters"><desc>••</desc></gap>'
EDITION = f"<TEI><text><p>😀 The <hi>pl</hi>{GAP} was good.</p>\n<p>The music was ba{GAP}.</p></text></TEI>"


def request_for(name, source):
    return {"name": name, "content": base64.b64encode(source.encode()).decode()}


@pytest.mark.parametrize("name", sorted(samples.FILES.keys() - {"a.txt"}))
def test_a_file_comes_back_with_just_the_changes_to_its_text(post, tmp_path, name):
    source = samples.FILES[name](WRONG)
    file = request_for(name, source)
    text = post("/v1/documents/read", file)["text"]
    assert text == samples.one_text(WRONG)
    assert post("/v1/documents/write", file | {"runs": [{"text": text}]})["content"] == file["content"]
    changes = {"mu sic": "music", "wasgood": "was good"}
    edited = text.replace("mu sic", "music").replace("wasgood", "was good")
    written = base64.b64decode(post("/v1/documents/write", file | {"runs": [{"text": edited}]})["content"])
    assert written.decode() == samples.edited(samples.opened(tmp_path, name, source), samples.replacing(changes))


@pytest.mark.parametrize("text", ["One Two", "One\n\nTwo\n\nThree", "One\n\nTwo `y`"])
def test_a_change_to_the_markup_is_refused(post, text):
    file = request_for("a.md", "# One\nTwo `x`")
    assert "cannot be written" in post("/v1/documents/write", file | {"runs": [{"text": text}]}, 400)["error"]


def test_a_refusal_names_the_users_file(post):
    error = post("/v1/documents/read", request_for("../book.xml", "<TEI>\n<p></TEI>"), 400)["error"]
    assert error.startswith("../book.xml, line 2: this is not well-formed XML")


def test_the_page_fills_an_edition_and_says_who_supplied_what(page):
    open_file(page, EDITION.encode(), "book.xml")
    expect(page.locator("#text")).to_have_value("😀 The <w:pl??> was good.\n\nThe music was <w:ba??>.")
    settled(page)
    page.locator("#fill .blank").nth(1).click()
    page.locator("#fill .own input").fill("base")
    press(page, "Enter")
    page.reload()
    settled(page)
    name, content = downloaded(page, "Download")
    by_model = '<supplied reason="illegible" resp="urn:maskgan:model" cert="">ot</supplied>'
    want = EDITION.replace(GAP, by_model, 1).replace(GAP, '<supplied reason="illegible">se</supplied>')
    assert (name, re.sub(r"[01]\.\d\d", "", content.decode())) == ("book-filled.xml", want)


def test_the_page_gives_back_an_edition_whose_lost_words_touch_other_things(page):
    lost = '<gap reason="illegible" extent="1 word"/>'
    open_file(page, f"<TEI><text><p>The {lost}sic was [{lost}] and {lost}{lost}.</p></text></TEI>".encode(), "a.xml")
    expect(page.locator("#text")).to_have_value("The <w:?*sic> was [<w:?*>] and ___<w:?*>.")
    settled(page)
    content = downloaded(page, "Download")[1].decode()
    assert ">mu</supplied>sic was [<supplied" in content
    assert content.count("<supplied") == 4


def test_the_page_proofreads_a_scan_and_its_list_fits_the_file(page, cli, tmp_path):
    (tmp_path / "scan.xml").write_text(samples.alto(WRONG))
    page.click("#tab-proofread")
    open_file(page, (tmp_path / "scan.xml").read_bytes(), "scan.xml")
    expect(page.locator("#proofread .count")).to_have_text("2 of 2 changes left")
    page.locator("#sure").fill(page.locator("#sure").get_attribute("min"))
    button(page, "Accept 2 changes").click()
    mended = downloaded(page, "Download")[1].decode()
    assert samples.texts_of(samples.opened(tmp_path, "mended.xml", mended)) == [
        "The music was very good.\nThe plot was good."
    ]
    (tmp_path / "list.csv").write_bytes(downloaded(page, "List of changes")[1])
    assert ",w0_1" in (tmp_path / "list.csv").read_text()
    assert cli("correct", f"--input={tmp_path}/scan.xml", f"--apply={tmp_path}/list.csv").out == mended
