"""The playground's Proofread tab, in Chromium. No decision may be lost, or applied twice."""

import csv
import io
import json
import re

import pytest
import requests
from playwright.sync_api import expect

from tests.serving.browser import (
    PHONE,
    alternatives,
    button,
    downloaded,
    has_focus_in,
    holding,
    open_file,
    paste,
    press,
    put,
    settled,
    word,
)

SLIPS = {
    "magistrat": [("magistrate", 0.99)],
    "risoner": [("prisoner", 0.99), ("poisoner", 0.01)],
    "pri-\r\nsouer": [("pri-\r\nsouter", 0.5)],
    "~ ": [("", 0.95)],
    "gocd": [("good", 0.6)],
    "Tbe": [("The", 0.95)],
    "Pring": [("Bring", 0.04)],
}
KNOWN = {"the", "was", "together", "police", "court"}
SCAN = (
    "The magistrat said that the risoner was guilty.\r\n"
    "~ He had been gocd for a year.\r\n"
    "Nobody in the court would speak for him.\n"
    "Tbe case was adjourned until Monday.\r\n"
)
MENDED = SCAN.replace("magistrat", "magistrate").replace("risoner", "prisoner").replace("~ ", "").replace("Tbe", "The")
BOM = "\ufeff"


def stand_in(route, body):
    """A corrector that knows the `SLIPS`, and a model that knows few words."""
    if route == "/v1/correct":
        (text,) = body["texts"]
        found = re.finditer(rf"(?<!\w)(?:~ |(?:{'|'.join(SLIPS)})\b)", text)
        listed = [suggestion(text, match[0], *SLIPS[match[0]], start=match.start()) for match in found]
        changes = [each for each in listed if each["probability"] >= 0.4]
        return 200, {"results": [{"changes": changes, "doubts": [each for each in listed if each not in changes]}]}
    if route == "/v1/surprise":
        words = [
            {
                "text": each[0],
                "start": each.start(),
                "end": each.end(),
                "probability": 0.1,
                "known": each[0].lower() in KNOWN,
            }
            for each in re.finditer(r"\w+", body["texts"][0])
        ]
        return 200, {"results": [{"words": words}]}
    return None


def proofread(page, proxy, text):
    proxy.answer = stand_in
    page.click("#tab-proofread")
    open_file(page, (BOM + text).encode(), "scan.txt")
    expect(page.locator("#proofread .file-name")).to_have_text("scan.txt")
    settled(page)


@pytest.fixture
def reviewed(page, proxy):
    """`SCAN`, with four changes accepted and one rejected."""
    proofread(page, proxy, SCAN)
    button(page, "Accept 4 changes").click()
    press(page, "n", "r")
    expect(page.locator("#proofread .count")).to_have_text("Every change is decided")
    return page


def notice(page):
    return page.locator("#proofread .files .notice")


def result(page):
    settled(page)
    return downloaded(page, "Download")[1].decode().removeprefix(BOM)


def decisions(page):
    return page.locator("#marked :is(.accepted, .rejected)")


def select(page, words, start=0, end=None):
    """Selects some of these words in the box."""
    box = page.locator("#judged")
    at = box.input_value().index(words)
    box.evaluate(
        "(box, ends) => box.setSelectionRange(...ends)", [at + start, at + (len(words) if end is None else end)]
    )


def suggestion(text, was, *alternatives, start=None):
    listed = [{"text": now, "probability": probability} for now, probability in alternatives]
    start = text.index(was) if start is None else start
    return {"start": start, "end": start + len(was), "now": listed[0]["text"], **listed[0], "alternatives": listed}


def test_proofreading_a_dropped_file_gives_a_list_that_the_command_applies(page, proxy, cli, tmp_path):
    text = "😀 The pl0t was gocd.\r\nThe rnusic =was bacl.\r\nThe ~ acting was clull.\r\nThe ending was grcat.\r\n"
    changes = [
        suggestion(text, "pl0t", ("plot", 0.7)),
        suggestion(text, "gocd", ("good", 0.7)),
        suggestion(text, "rnusic", ("magic", 0.6), ("music", 0.3)),
        suggestion(text, "=was", ("was", 0.99)),
        suggestion(text, "~ ", ("", 0.95)),
        suggestion(text, "grcat", ("great", 0.7)),
    ]
    result = {"changes": changes, "doubts": [suggestion(text, "bacl", ("back", 0.3))]}
    proxy.answer = lambda route, body: (
        route == "/v1/correct" and body["texts"] == [text] and (200, {"results": [result]})
    )
    page.click("#tab-proofread")
    page.evaluate(
        """text => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File(["\\ufeff", text], "scan.txt"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
        }""",
        text,
    )
    count = page.locator("#proofread .count")
    expect(count).to_have_text("7 of 7 changes left")
    button(page, "Accept 2 changes").click()
    press(page, "n", "a", "r", "2", "e")
    page.keyboard.type('"bad"\n')
    expect(count).to_have_text("1 of 7 changes left")
    has_focus_in(page, "#proofread .card")
    word(page, "clull").click()
    page.keyboard.type("dull\n")
    page.reload()
    expect(count).to_have_text("1 of 8 changes left")

    button(page, "Download").click()
    expect(page.locator("#proofread .files .notice")).to_contain_text("1 suggestion would be left out")
    mended = '\ufeff😀 The plot was gocd.\r\nThe music was "bad".\r\nThe acting was dull.\r\nThe ending was grcat.\r\n'
    assert downloaded(page, "Download anyway") == ("scan-corrected.txt", mended.encode())
    _, listed = downloaded(page, "List of changes")
    rows = list(csv.DictReader(io.StringIO(listed.decode("utf-8-sig"))))
    assert [(row["was"], row["apply"]) for row in rows[1:4]] == [("gocd", "no"), ("rnusic", "yes"), ("'=was", "yes")]
    scan, changes_file, output = (tmp_path / name for name in ("scan.txt", "changes.csv", "mended.txt"))
    scan.write_bytes(f"\ufeff{text}".encode())
    changes_file.write_bytes(listed)
    cli("correct", f"--input={scan}", f"--apply={changes_file}", f"--output={output}")
    assert output.read_bytes() == mended.encode()


def test_the_correctors_own_changes_and_the_surprise_of_an_unknown_word(page, infiller):
    page.click("#tab-proofread")
    text = "😀 The actinq was very good."
    put(page, text)
    changes = infiller.correct(text).changes
    assert changes
    expect(page.locator("#marked .suggested del")).to_have_text([change.was for change in changes])
    expect(page.locator("#marked .suggested mark")).to_have_text([change.now for change in changes])

    paste(page, "The plot was banana and the music was dull")
    press(page, ".", "Tab")
    settled(page)
    expect(page.locator("#marked")).to_be_focused()
    heat = dict(
        page.locator("#marked > span").evaluate_all(
            "all => all.map(word => [word.textContent, parseFloat(word.style.getPropertyValue('--heat') || 0)])"
        )
    )
    assert max(heat, key=heat.get) == "banana"
    word(page, "plot").hover()
    expect(page.locator("#proofread .verdict")).to_contain_text("plot")
    expect(page.locator(".legend .unknown")).to_be_visible()


def test_the_box_has_the_accepted_changes_and_what_is_typed_there_is_what_is_downloaded(reviewed):
    page = reviewed
    button(page, "Edit text").click()
    expect(page.locator("#judged")).to_have_value(MENDED.replace("\r", ""))
    for words, at, typed in [
        ("magistrate", 10, "s"),
        ("prisoner", 0, "ex-"),
        ("He had", 0, "S"),
        ("The case", 2, "os"),
    ]:
        select(page, words, at, at)
        page.keyboard.type(typed)
    press(page, "Escape")
    edited = (
        MENDED.replace("trate", "trates").replace("pris", "ex-pris").replace("He", "SHe").replace("The c", "Those c")
    )
    assert result(page) == edited
    expect(decisions(page)).to_have_count(4)


def test_a_trip_through_an_editor_keeps_the_decisions_and_the_file(reviewed):
    def edited(text):
        return f"Page 1\r\n{text}".replace("was guilty", "lied")

    for pasted, expected in [(MENDED, MENDED), (SCAN, MENDED), (edited(SCAN), edited(MENDED)), (MENDED, MENDED)]:
        button(reviewed, "Edit text").click()
        put(reviewed, pasted.replace("\r", ""))
        expect(decisions(reviewed)).to_have_count(5)
        name, content = downloaded(reviewed, "Download")
        assert (name, content.decode().splitlines()) == ("scan-corrected.txt", (BOM + expected).splitlines())
        assert content.endswith(b"\r\n")


def test_decisions_move_with_what_is_cut_and_pasted(reviewed):
    page = reviewed
    button(page, "Edit text").click()
    press(page, "Control+a", "Control+x", "Control+v")
    assert result(page) == MENDED
    button(page, "Edit text").click()
    press(page, "Control+Home", "Shift+ArrowDown", "Shift+ArrowDown", "Control+x")
    expect(notice(page)).to_contain_text("4 decisions went")
    press(page, "Control+End", "Control+v", "Escape")
    expect(decisions(page)).to_have_text(["The", "magistrate", "prisoner", "", "gocd"])
    lines = MENDED.splitlines()
    assert result(page).splitlines() == lines[2:] + lines[:2]


def test_another_text_says_what_it_has_replaced_and_can_be_taken_back(reviewed):
    page = reviewed
    for replace in (
        button(page, "Take the text from Fill").click,
        lambda: open_file(page, b"Something else."),
        lambda: (button(page, "Edit text").click(), paste(page, "Something else altogether.")),
    ):
        replace()
        expect(notice(page)).to_contain_text("5 decisions went")
        expect(page.locator("#proofread .file-name")).not_to_have_text("scan.txt")
        button(page, "Bring that text back").click()
        assert result(page) == MENDED


def test_the_first_tap_on_a_touch_screen_hits_its_word(page, proxy):
    with page.context.browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        phone = context.new_page()
        phone.goto(proxy.url)
        proofread(phone, proxy, SCAN)
        word(phone, "court").scroll_into_view_if_needed()
        box = word(phone, "court").bounding_box()
        phone.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(phone.locator("#change-about")).to_contain_text("court")
        expect(phone.locator("#proofread .verdict")).to_contain_text("court")
        button(phone, "Close").tap()
        button(phone, "Next").tap()
        button(phone, "Accept").tap()
        expect(decisions(phone)).to_have_text(["The"])


def test_own_words_keep_the_line_breaks(page, proxy):
    proofread(page, proxy, "The pri-\r\nsouer spoke.")
    press(page, "n", "e")
    expect(page.locator("#proofread .own input")).to_have_value("prisouer")
    page.keyboard.type("prisoner\n")
    assert result(page) == "The pri-\r\nsoner spoke."
    cases = [
        ("pri-\nsouer", "pri- soner", "pri-\nsoner"),
        ("rnagis¬\n  trate", "magistrate", "magis¬\n  trate"),
        ("Police-\nconrt", "Police-court", "Police-\ncourt"),
        ("tbe-\nman", "the man", "the\nman"),
        ("in tbe\r\nrnan ", "in a man", "in a\r\nman "),
        ("a-\nb", "I", "I\n"),
        ("~\n~", "", "\n"),
    ]
    script = """async cases => {
        const { inLinesOf } = await import("./playground/scripts/words.js");
        return cases.map(([was, words]) => inLinesOf(was, words));
    }"""
    assert page.evaluate(script, cases) == [now for _, _, now in cases]


def test_accept_gives_only_what_the_card_lists(page, proxy):
    proofread(page, proxy, "The risoner spoke.")
    press(page, "n", "e")
    page.keyboard.type("witness\n")
    word(page, "witness").click()
    press(page, "r", "Enter")
    expect(page.locator("#proofread .shown bdi")).to_have_text("prisoner")
    button(page, "Accept").click()
    word(page, "spoke").click()
    page.keyboard.type("wept\n")
    word(page, "wept").click()
    button(page, "Reject").click()
    press(page, "Enter")
    expect(button(page, "Accept")).to_be_hidden()
    press(page, "Escape", "Enter", "Tab", "a")
    assert result(page) == "The prisoner spoke."


def test_a_list_of_a_text_that_is_partly_read_has_a_warning(page, proxy):
    page.click("#tab-proofread")
    with holding(proxy, stand_in, lambda body: "Tbe" in body["texts"][0]):
        open_file(page, ("The risoner spoke.\n" + "Nobody in the court would speak.\n" * 200 + "Tbe end.").encode())
        expect(page.locator("#proofread .count")).to_contain_text("1 of 1 change left, ")
        button(page, "List of changes").click()
        expect(notice(page)).to_contain_text("has not read all")
        assert downloaded(page, "Download anyway")[1].count(b",no,") == 1
        button(page, "List of changes").click()
    expect(notice(page)).not_to_contain_text("has not read all")
    assert downloaded(page, "List of changes")[1].count(b",no,") == 2


def test_a_guess_at_a_doubtful_word_is_taken_only_by_choosing_it(page, proxy):
    proofread(page, proxy, "Pring, Pring, Pring and Pring.")
    press(page, "n")
    expect(button(page, "Accept")).to_be_hidden()
    press(page, "a", "Enter")
    button(page, "Keep the word").click()
    press(page, "1")
    decisions(page).first.click()
    press(page, "a")
    assert result(page) == "Pring, Pring, Pring and Bring."


def test_a_word_that_is_hyphenated_across_lines_is_judged_whole(page, proxy):
    proofread(page, proxy, "😀 The Police-\r\ncourt was to-\n  gether, the zor-\nblat was")
    expect(page.locator("#marked .unknown")).to_have_text(["zor", "blat"])
    expect(word(page, "gether")).to_have_attribute("title", re.compile("together"))


def test_sentences_are_in_view_and_about_the_text_that_is_open(page, proxy):
    proofread(page, proxy, SCAN * 40 + "The end.")
    word(page, "end").hover()
    page.locator("#proofread [type=file]").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": b"\xe9"}
    )
    expect(notice(page)).to_contain_text("UTF-8")
    expect(notice(page)).to_be_in_viewport(ratio=1)
    word(page, "court").hover()
    expect(page.locator("#proofread .verdict")).to_contain_text("court")
    open_file(page, b"Another.")
    expect(page.locator("#proofread .verdict")).to_have_text("")


def test_the_list_of_an_edited_text_is_applied_to_that_text_which_keeps_its_bom(reviewed, cli, tmp_path):
    page = reviewed
    button(page, "Edit text").click()
    select(page, "Monday")
    page.keyboard.type("Friday")
    press(page, "Escape")
    for was, now in [("Nobody", "TRUE"), ("would", "#N/A"), ("speak", "1e5"), ("him", "him?"), ("year", "1st")]:
        word(page, was).click()
        page.keyboard.type(f"{now}\n")
    expected = BOM + result(page)
    edited, changes, output = (tmp_path / name for name in ("edited.txt", "changes.csv", "mended.txt"))
    changes.write_bytes(downloaded(page, "List of changes")[1])
    edited.write_bytes(downloaded(page, "Download that text")[1])
    rows = list(csv.DictReader(io.StringIO(changes.read_text("utf-8-sig"))))
    assert [row["now"] for row in rows[4:9]] == ["1st", "'TRUE", "'#N/A", "'1e5", "'him?"]
    cli("correct", f"--input={edited}", f"--apply={changes}", f"--output={output}")
    assert output.read_bytes() == expected.encode()


def test_full_storage_costs_the_steps_to_undo_first_and_then_says_so(page, proxy):
    proofread(page, proxy, "A long text that stays in the history.\n" * 100)
    open_file(page, SCAN.encode())
    expect(button(page, "Accept 4 changes")).to_be_visible()
    fill_up = """() => {
        for (const store of [localStorage, sessionStorage]) {
            for (let size = 1 << 23; size; size >>= 1) {
                try { store.setItem(`filler${store.length}`, "x".repeat(size)); } catch {}
            }
        }
    }"""
    page.evaluate(fill_up)
    button(page, "Accept 4 changes").click()
    expect(page.locator("#unsaved")).to_be_hidden()
    page.reload()
    page.click("#tab-fill")
    page.click("#tab-proofread")
    expect(page.locator("#proofread .count")).to_have_text("1 of 5 changes left")

    page.evaluate(fill_up)
    press(page, "n", "a")
    expect(page.locator("#unsaved")).to_be_visible()
    assert result(page) == MENDED.replace("gocd", "good")
    page.evaluate("[localStorage, sessionStorage].forEach(store => store.clear())")
    word(page, "good").click()
    press(page, "r")
    expect(page.locator("#unsaved")).to_be_hidden()


def test_work_that_release_0_3_stored_opens(page, proxy):
    def change(now, accepted):
        return {
            "now": now,
            "probability": None,
            "alternatives": [{"text": "good", "probability": 0.6}],
            "accepted": accepted,
        }

    def stored(file, *segments):
        now = json.dumps({"file": file, "segments": segments})
        return json.dumps({"now": now, "past": [{"head": 0, "tail": 0, "middle": now}], "future": []})

    file = {"name": "scan.txt", "hasBom": True, "checksum": "c00000000"}
    chosen = {"source": "___", "original": "bad", "runs": ["", "dull"]}
    work = {
        "proofread": stored(
            file, ["A "], ["gocd", change("fine", True)], [", "], ["gocd", change("odd", False)], [".\r\n"]
        ),
        "fill": stored(None, ["The plot was "], ["dull", chosen], ["."]),
    }
    proxy.answer = stand_in
    page.evaluate(
        "work => { sessionStorage.clear(); for (const tab in work) localStorage[`maskgan.1.${tab}`] = work[tab]; }",
        work,
    )
    page.reload()
    expect(page.locator("#result .chosen")).to_have_text("dull")
    page.click("#tab-proofread")
    assert result(page) == "A fine, gocd.\r\n"
    word(page, "gocd").click()
    press(page, "a")
    assert result(page) == "A fine, good.\r\n"


def test_a_pretrained_model_is_asked_in_small_parts_and_one_with_pieces_only_colours(page, proxy):
    card = requests.get(f"{proxy.target}/v1/model").json() | {"pretrained": "someone/published", "window": 128}
    card["limits"]["work"] = 30_000

    def answer(route, body):
        if body and len(body["texts"][0]) > 300:
            return 413, {"error": "Too much work."}
        return (200, card) if route == "/v1/model" else stand_in(route, body)

    proxy.answer = answer
    page.reload()
    page.click("#tab-proofread")
    text = (SCAN + "The pri-\r\nsouer spoke.\r\n") * 8
    open_file(page, text.encode())
    expect(page.locator("#proofread .count")).to_have_text("48 of 48 changes left")
    press(page, "n", "a")
    expect(alternatives(page)).to_have_text(["prisoner", "poisoner"])

    card["can_correct"] = False
    page.reload()
    expect(page.locator("#proofread .count")).to_contain_text("cannot suggest changes")
    assert result(page) == text.replace("magistrat", "magistrate", 1)
    expect(word(page, "court")).to_have_attribute("title", re.compile("10%"))
