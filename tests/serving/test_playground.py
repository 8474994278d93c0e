"""The playground, end to end in Chromium, with a real mouse and keyboard."""

import csv
import io
import re
import shutil
import threading
from urllib.parse import quote

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.serving.proxy import proxying
from tests.serving.servers import running

HOSTILE = '<img src=x onerror="document.title=1">'
PATIENCE_MS = 30_000
DESKTOP = {"width": 1280, "height": 800}
OTHER_MACHINE = "other.test"  # The browser takes this for 127.0.0.1, but does not trust it as it does that.
POEM = "The acting was g___d.\nThe pl___ was d___l___.\n" + "The music was very good.\n" * 11 + "The end___ was ___."

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        flags = [f"--host-resolver-rules=MAP {OTHER_MACHINE} 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_context(ignore_https_errors=True, viewport=DESKTOP).new_page()
        tab.set_default_timeout(PATIENCE_MS)
        tab.problems = []
        own = re.compile(rf"//(127\.0\.0\.1|{OTHER_MACHINE}):")
        tab.on("pageerror", lambda error: tab.problems.append(error.stack))
        tab.on("console", lambda message: "Content Security" in message.text and tab.problems.append(message.text))
        tab.on("request", lambda request: own.search(request.url) or tab.problems.append(request.url))
        tab.on("dialog", lambda dialog: dialog.accept())
        yield tab


@pytest.fixture
def proxy(url):
    """Each has a port of its own, so the browser has nothing stored for it."""
    with proxying(url) as proxy:
        yield proxy


@pytest.fixture
def page(tab, proxy):
    tab.problems.clear()
    tab.set_viewport_size(DESKTOP)
    tab.goto(proxy.url)
    expect(alternatives(tab).first).to_be_visible()
    yield tab
    assert tab.problems == []


def word(page, text):
    return page.locator(".prose:visible").get_by_text(text, exact=True).first


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def alternatives(page):
    return page.locator(".alternatives bdi:visible")


def settled(page):
    expect(page.locator(".prose:visible")).to_have_attribute("aria-busy", "false")


def paste(page, text):
    page.locator("textarea:visible").press("Control+a")
    page.keyboard.insert_text(text)


def put(page, text):
    paste(page, text)
    settled(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def copied(page, name="Copy"):
    """Presses the button, and pastes."""
    button(page, name).click()
    expect(button(page, "Copied")).to_be_visible()
    page.evaluate("document.body.append(Object.assign(document.createElement('textarea'), {id: 'pasted'}))")
    page.press("#pasted", "Control+v")
    return page.locator("#pasted").evaluate("area => (area.remove(), area.value)")


def downloaded(page, name):
    with page.expect_download() as event:
        button(page, name).click()
    return event.value.suggested_filename, event.value.path().read_bytes()


def open_file(page, content, name="book.txt"):
    with page.expect_file_chooser() as event:
        button(page, "Open a file").click()
    event.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


def changed_card(proxy, **changes):
    card = requests.get(f"{proxy.target}/v1/model").json() | changes
    proxy.answer = lambda route, body: route == "/v1/model" and (200, card)


def has_focus_in(page, selector):
    expect(page.locator(f"{selector}:focus-within")).to_have_count(1)


def test_hiding_choosing_undoing_and_copying(page, infiller):
    text = page.locator("#text")
    assert "___" in text.input_value()
    put(page, "😀 The acting was good and the plot was great.")
    word(page, "great").click()
    word(page, "good").click()
    expect(text).to_have_value("😀 The acting was ___ and the plot was ___.")
    best = infiller.fill(text.input_value())[0]
    expect(page.locator("#result .filled")).to_have_text(best.blanks)
    expect(page.locator("#fill .about")).to_contain_text("good")
    expect(alternatives(page)).to_have_text([each.text for each in best.alternatives[0][:6]])

    other = "dull" if best.blanks[0] in ("good", "great") else "great"
    page.locator("#fill .card").get_by_role("button", name=other).click()
    refilled = infiller.fill(f"😀 The acting was {other} and the plot was ___.")[0]
    assert refilled.blanks != best.blanks[1:]
    expect(page.locator("#result")).to_have_text(refilled.text)
    expect(page.locator("#fill .count")).to_have_text("1 of 2 blanks left")
    assert copied(page) == refilled.text

    button(page, "Undo").click()
    expect(page.locator("#result")).to_have_text(best.text)
    text.press("Control+Home")
    text.press_sequentially("So ")
    button(page, "Put back").click()
    expect(text).to_have_value("So 😀 The acting was good and the plot was ___.")

    put(page, "I was good.")
    word(page, "I").click()
    put(page, "___ plot was good.")
    expect(page.locator("#fill .about")).to_have_text("")


def test_a_reload_loses_nothing_until_the_work_is_cleared(page):
    example = page.input_value("#text")
    page.select_option("#label", "neg")
    put(page, POEM)
    press(page, "n", "Enter")
    page.click("#tab-write")
    expect(page.locator("#write .texts p").first).to_be_visible()
    written = page.locator("#write .texts p").all_inner_texts()
    page.locator("#prompt").press_sequentially("The")
    other_tab = page.context.new_page()  # It starts from the same work, and what is done there stays there.
    other_tab.goto(page.url)
    expect(other_tab.locator("#prompt")).to_have_value("The")
    other_tab.fill("#prompt", "Another")
    other_tab.close()

    page.reload()
    expect(page.locator("#write .texts p:visible")).to_have_text(written)
    assert (page.input_value("#label"), page.input_value("#prompt")) == ("neg", "The")
    page.click("#tab-fill")
    expect(page.locator("#result .chosen")).to_have_text("good")
    press(page, "Control+z")
    expect(page.locator("#fill .count")).to_have_text("5 of 5 blanks left")
    button(page, "Clear my work").click()
    expect(page.locator("#text")).to_have_value(example)
    assert page.input_value("#label") == ""


def test_a_poem_has_one_view_and_its_gaps_are_whole_words(page):
    put(page, POEM.replace("d___l___", "d___l___l"))
    expect(page.locator("#text")).to_be_hidden()
    assert page.locator("#result").evaluate("view => view.scrollHeight === view.clientHeight")
    expect(page.locator("#result .blank").nth(2)).to_have_text("d…l…l")
    button(page, "Edit text").click()
    put(page, POEM.replace("d___l___", "___r___at"))
    expect(page.locator("#result .blank").nth(2).locator("mark")).to_have_text(["g", "e"])

    ending = page.locator("#result .blank").nth(3)
    ending.click(position={"x": 4, "y": 10})  # On its given letters.
    expect(alternatives(page)).to_have_text(["ending"])
    expect(alternatives(page).locator("mark")).to_have_text("ing")
    assert abs(page.locator("#fill .card").bounding_box()["y"] - ending.bounding_box()["y"]) < 20
    expect(button(page, "Remove")).to_be_hidden()
    page.click("#fill summary")
    expect(page.get_by_label("Starts with")).to_have_value("end")
    alternatives(page).click()
    expect(button(page, "Remove")).to_be_hidden()
    button(page, "Choose again").click()
    assert "The end___ was" in page.input_value("#text")


def test_a_blank_that_nothing_fits_costs_only_itself(page):
    put(page, "The <w:re??zz> was <m:1-40> and the plot <w:a|b c> fr___zq was d___l.")
    expect(page.locator("#result .filled")).to_have_text("dull")
    problem = page.locator("#fill .card .error")
    expect(problem).to_have_text(re.compile("No word .* starts with “.re.”, ends with “.zz.” and has 6 letters"))
    press(page, "Tab", "n", "n")
    expect(problem).to_contain_text("From 1, it can go up to 16 words")
    button(page, "Copy").click()
    expect(page.locator("#fill .files .notice")).to_contain_text("4 blanks are not filled")
    page.get_by_role("textbox", name="Your own words").fill("fine")
    press(page, "Enter")
    settled(page)
    button(page, "Copy").click()
    assert copied(page, "Copy anyway") == "The <w:re??zz> was fine and the plot <w:a|b c> fr___zq was dull."


def test_dragging_and_double_clicks(page):
    text = page.locator("#text")
    put(page, "The acting was very good.")
    word(page, "very").hover(position={"x": 2, "y": 10})
    page.mouse.down()
    word(page, "good").hover()
    page.mouse.up()
    expect(text).to_have_value("The acting was <m:2>.")

    put(page, "The ___ ___ was ___.")
    button(page, "Remove").dblclick()
    expect(text).to_have_value("The ___ was ___.")
    word(page, "was").dblclick()
    expect(text).to_have_value("The ___ ___ ___.")
    settled(page)
    page.locator("#fill .percent").nth(1).dblclick()
    expect(page.locator("#fill .count")).to_have_text("2 of 3 blanks left")

    put(page, "The plot was dull.")
    press(page, "ArrowLeft", "ArrowLeft", "Shift+ArrowLeft", "Shift+ArrowLeft")
    button(page, "Hide selection").click()
    expect(text).to_have_value("The plot was d___l.")


def test_shaping_a_blank(page):
    text = page.locator("#text")
    put(page, "The acting was ___.")
    page.click("#fill summary")
    page.get_by_role("spinbutton", name="Fewest words").fill("3")
    page.locator("[name=most]").press("Control+a")
    page.keyboard.type("12")
    expect(text).to_have_value("The acting was <m:3-12>.")
    page.get_by_label("Letters", exact=True).fill("4")
    page.get_by_label("Starts with").press_sequentially("du")
    expect(page.locator("#result")).to_have_text("The acting was dull.")
    page.keyboard.type("lly")
    settled(page)
    expect(page.locator("#fill .card .error")).to_contain_text("more than 4 letters")
    expect(alternatives(page)).to_have_count(0)
    expect(page.get_by_label("Starts with")).to_be_focused()


def test_the_keyboard_alone(page):
    text = page.locator("#text")
    put(page, "The music was ___.\nThe plot was dull.")
    press(page, "Tab", "Home", "ArrowDown", "ArrowRight", "Enter")
    expect(text).to_have_value("The music was ___.\nThe ___ was dull.")
    second = alternatives(page).nth(1).inner_text()
    press(page, "ArrowDown", "Enter")
    expect(text).to_have_value(f"The music was ___.\nThe {second} was dull.")
    press(page, "Control+z")
    expect(text).to_have_value("The music was ___.\nThe ___ was dull.")
    has_focus_in(page, "#fill .card")
    press(page, "2", "Enter")
    expect(page.locator("#blank-title")).to_have_text("Blank 1 of 2")
    settled(page)
    press(page, "Enter", "Escape")
    expect(page.locator("#fill .count")).to_have_text("Every blank is chosen")
    expect(page.locator("#result")).to_be_focused()


def test_nothing_is_offered_or_copied_while_its_answer_is_awaited(page, proxy):
    is_held, release = threading.Event(), threading.Event()

    def hold(route, body):
        if body and "acting" in body["texts"][0]:
            is_held.set()
            release.wait(PATIENCE_MS / 1000)

    proxy.answer = hold
    paste(page, "The acting ___ good.")
    assert is_held.wait(PATIENCE_MS / 1000)
    expect(alternatives(page)).to_have_count(0)
    button(page, "Download").click()
    expect(page.locator("#fill .files .notice")).to_contain_text("1 blank is not filled")
    put(page, "___ plot was dull.")
    release.set()
    page.wait_for_timeout(200)
    assert page.inner_text("#result") == "The plot was dull."


def test_a_refused_request_can_be_tried_again(page, proxy):
    proxy.answer = lambda route, body: body and (503, {"error": "The server is busy."})
    put(page, "___ plot was dull.")
    expect(page.locator("#fill .bar")).to_contain_text("The server is busy.")
    proxy.answer = lambda route, body: None
    button(page, "Try again").click()
    expect(page.locator("#result")).to_have_text("The plot was dull.")


def test_a_long_file_is_filled_from_the_screen_outwards_and_keeps_its_form(page, proxy):
    lines = [f"The plot was {'d___l' if number % 20 == 0 else 'good'} {number}.\r\n" for number in range(600)]
    content = "\ufeff" + "".join(lines) + "😀\n"
    proxy.answer = lambda route, body: body and (503, {"error": "Wait."})
    open_file(page, content.encode())
    word(page, "400").scroll_into_view_if_needed()
    expect(button(page, "Try again")).to_be_visible()
    proxy.reset(proxy.target)
    button(page, "Try again").click()
    expect(page.locator("#result .filled")).to_have_count(30)
    assert re.search("d___l (380|400)", proxy.log[0][1]["texts"][0])
    assert {status for _, _, status in proxy.log} == {200}

    button(page, "Edit text").click()
    press(page, "Control+Home", "A", "Enter", "Escape")
    settled(page)
    expected = content.replace("d___l", "dull").replace("\ufeff", "\ufeffA\r\n")
    assert downloaded(page, "Download") == ("book-filled.txt", expected.encode())
    open_file(page, "café".encode("latin-1"))
    expect(page.locator("#fill .files .notice")).to_contain_text("UTF-8")
    expect(page.locator("#result .filled")).to_have_count(30)


def test_a_part_that_is_too_much_work_is_cut(page, proxy):
    proxy.answer = lambda route, body: body and body["texts"][0].count("___") > 1 and (413, {"error": "Too much."})
    put(page, "The pl___ was d___l and the mus___ was b___d.")
    expect(page.locator("#result")).to_have_text("The plot was dull and the music was bad.")


def suggestion(text, was, *alternatives):
    listed = [{"text": now, "probability": probability} for now, probability in alternatives]
    start = text.index(was)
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


def test_results_stay_until_new_ones_are_asked_for(page, proxy):
    source = "The acting was very bad and the plot was dull."
    put(page, source)
    page.click("#tab-variants")
    variants = page.locator("#variants .texts p")
    expect(variants.locator("mark").first).to_be_visible()
    first = variants.all_inner_texts()
    assert copied(page, "Copy all") == "\n".join(first)
    button(page, "Open in Fill").first.click()
    expect(page.locator("#text")).to_have_value(first[0])
    page.select_option("#label", "pos")
    page.click("#tab-variants")
    expect(page.locator("#variants .old")).to_contain_text("with no label")
    assert page.input_value("#source") == source

    proxy.answer = lambda route, body: (502, None)
    button(page, "Make variants").click()
    expect(page.locator("#stopped")).to_be_visible()
    assert variants.all_inner_texts() == first
    proxy.answer = lambda route, body: None
    expect(page.locator("#variants .old")).to_have_text("")
    changed_card(proxy, fingerprint="another")
    page.reload()
    expect(page.locator("#variants .old")).to_contain_text("an earlier model")


def test_variants_of_a_text_that_is_too_much_for_one_request(page, service, monkeypatch):
    monkeypatch.setattr(service.batcher, "max_work", 2_000)
    page.click("#tab-variants")
    page.fill("#source", "The acting was very bad and the plot was dull. " * 12 + "Zebras.")
    button(page, "Make variants").click()
    expect(page.locator("#variants .texts p").first).to_have_text(re.compile(r"([^.]+\. ){12}Zebras"))


def test_writing_and_text_that_looks_like_markup(page, proxy):
    page.select_option("#label", "neg")
    put(page, f"{HOSTILE} The plot was ___.")
    expect(page.locator("#result")).to_have_text(re.compile(f"{re.escape(HOSTILE)} The plot was (bad|dull)"))
    page.click("#tab-write")
    page.fill("#prompt", f"{HOSTILE} The")
    page.get_by_label("Words to leave out").fill("bad, plot")
    button(page, "Write").click()
    written = page.locator("#write .texts p")
    expect(written.first).to_contain_text(HOSTILE)
    assert not re.search("bad|plot", " ".join(written.all_inner_texts()))
    assert downloaded(page, "Download")[1].decode().splitlines() == written.all_inner_texts()
    assert page.locator("img").count() == 0
    assert "temperature" not in proxy.log[-1][1]

    page.fill("#prompt", "The")
    page.get_by_label("Words to include").fill("music")
    page.press("#min-length", "End")
    page.press("#temperature", "Home")
    button(page, "Write").click()
    expect(page.locator("#write .notice")).to_contain_text("“Fewest words” (50) is more than “Most words” (12).")
    page.press("#min-length", "Home")
    button(page, "Try again").click()
    expect(written.first).not_to_contain_text(HOSTILE)
    assert all("music" in text for text in written.all_inner_texts())
    assert proxy.log[-1][1]["temperature"] == 0.1

    proxy.answer = lambda route, body: body and (200, {"texts": [body["prompt"]] * 5})
    button(page, "Write").click()
    expect(page.locator("#write .note")).to_contain_text("adds nothing")
    expect(written).to_have_count(0)


def test_a_blank_for_a_sentence_is_offered_where_the_model_can_write_one(page, proxy, infiller):
    put(page, "The plot was good. The music was great.")
    press(page, "Home")
    button(page, "Add a sentence").click()
    text = "The plot was good. <m:sentence> The music was great."
    expect(page.locator("#text")).to_have_value(text)
    expect(page.locator("#result")).to_have_text(infiller.fill(text)[0].text)
    changed_card(proxy, writes_sentences=False)
    page.reload()
    expect(page.locator("#fill .card .error")).to_contain_text("cannot write a sentence")
    expect(button(page, "Add a sentence")).to_be_hidden()


def test_a_phone_with_other_scripts(page):
    page.set_viewport_size({"width": 320, "height": 640})
    put(page, "<m:2> שלום עולם " + "א" * 80)
    expect(page.locator("#result")).to_have_attribute("dir", "rtl")
    put(page, "我喜欢电影")
    word(page, "电影").click()
    expect(page.locator("#text")).to_have_value("我喜欢<m:2>")
    settled(page)
    blank, card = (page.locator(selector).bounding_box() for selector in ("#result .blank", "#fill .card"))
    assert 0 < card["y"] - (blank["y"] + blank["height"]) < 20
    names = [tab.bounding_box() for tab in page.get_by_role("tab").all()]
    assert all(right["x"] - left["x"] - left["width"] >= 8 for left, right in zip(names, names[1:], strict=False))
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_every_tab_is_accessible_and_the_card_says_where_the_model_is_from(page, proxy):
    changed_card(proxy, pretrained="someone/published", description=f"Reviews. {HOSTILE}")
    page.reload()
    put(page, "The pl___ was gocd and the <w:zz> was ___.")
    page.click("#fill summary")
    for name in ("fill", "proofread", "write", "variants", "about"):
        page.click(f"#tab-{name}")
        expect(page.locator(f"#{name} [aria-busy=true]")).to_have_count(0)
        assert Axe().run(page).response["violations"] == []
    for name in ("Temperature", "Fewest words", "Most words", "Words to change", "At least this sure"):
        expect(page.get_by_role("slider", name=name, include_hidden=True)).to_have_count(1)
    expect(page.locator("#about")).to_contain_text("started from the published model someone/published")
    expect(page.locator("#about")).to_contain_text(f"Reviews. {HOSTILE}")


def test_copying_over_plain_http_from_another_machine(page, proxy):
    page.goto(proxy.url.replace("127.0.0.1", OTHER_MACHINE))
    assert page.evaluate("navigator.clipboard") is None
    put(page, "___ music was great.")
    assert copied(page) == "The music was great."


def test_a_token_and_a_restart_behind_a_proxy_with_tls(page, service):
    token = 'se<sa"me%'
    refusal = page.locator("#token-error")
    with proxying(None, tls=True) as proxy:
        with running(service, token=token) as proxy.target:
            page.goto(f"{proxy.url}#token=nope")
            expect(refusal).to_contain_text("that link")
            page.fill("#token", "wrong")
            press(page, "Enter")
            expect(refusal).to_contain_text("That is not")
            page.evaluate("link => location.assign(link)", f"#token={quote(token)}")
            expect(alternatives(page).first).to_be_visible()
            assert page.evaluate("location.href") == proxy.url
        paste(page, "The plot ___ dull.")
        expect(page.locator("#stopped")).to_be_visible()
        with running(service, token=token) as proxy.target:
            expect(page.locator("#result")).to_have_text("The plot was dull.")
            expect(page.locator("#stopped")).to_be_hidden()
