"""The playground, end to end in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving.servers import running

HOSTILE = '<img src=x onerror="document.title=1">'
PATIENCE_MS = 30_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        tab.set_default_timeout(PATIENCE_MS)
        tab.problems = []
        tab.on("pageerror", lambda error: tab.problems.append(error))
        tab.on("console", lambda message: "Content Security" in message.text and tab.problems.append(message.text))
        tab.on("request", lambda request: "//127.0.0.1:" in request.url or tab.problems.append(request.url))
        yield tab


@pytest.fixture
def page(tab, url):
    tab.problems.clear()
    tab.goto(url)
    expect(tab.locator(".alternatives button").first).to_be_visible()
    yield tab
    assert tab.problems == []


def word(page, text):
    return page.locator("#result").get_by_text(text, exact=True).first


def test_hiding_choosing_undoing_and_copying(page, infiller):
    text = page.locator("#text")
    assert "___" in text.input_value()
    text.fill("😀 The acting was good and the plot was great.")
    word(page, "good").click()
    word(page, "great").click()
    expect(text).to_have_value("😀 The acting was ___ and the plot was ___.")
    best = infiller.fill(text.input_value())[0]
    expect(page.locator("#result mark")).to_have_text(best.blanks)
    first = page.locator(".card").first
    expect(first).to_contain_text("was good")
    expect(first.locator(".alternatives bdi")).to_have_text([each.text for each in best.alternatives[0][:6]])

    other = "dull" if best.blanks[0] in ("good", "great") else "great"
    first.get_by_role("button", name=other).click()
    refilled = infiller.fill(f"😀 The acting was {other} and the plot was ___.")[0]
    assert refilled.blanks != best.blanks[1:]
    expect(page.locator("#result")).to_have_text(refilled.text)
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == refilled.text

    page.click("#undo")
    expect(page.locator("#result")).to_have_text(best.text)
    text.press("Control+Home")
    text.press_sequentially("So ")
    first.get_by_role("button", name="Put back").click()
    expect(text).to_have_value("So 😀 The acting was good and the plot was ___.")


def test_selecting_and_shaping_a_blank(page):
    text = page.locator("#text")
    text.fill("The acting was very good.")
    word(page, "very").hover()
    page.mouse.down()
    word(page, "good").hover()
    page.mouse.up()
    expect(text).to_have_value("The acting was <m:2>.")
    page.click("summary")
    page.get_by_label("Fewest words").fill("1")
    expect(text).to_have_value("The acting was <m:1-2>.")
    page.get_by_label("Starts with").press_sequentially("du")
    page.get_by_label("Letters", exact=True).fill("4")
    expect(text).to_have_value("The acting was <w:du??>.")
    expect(page.locator("#result")).to_have_text("The acting was dull.")
    page.get_by_label("Ends with").fill("x")
    expect(page.locator(".card .error")).to_contain_text("<w:du?x>")
    expect(page.locator("#result")).to_have_text("The acting was .")
    text.fill("The plot was dull.")
    text.evaluate("area => area.setSelectionRange(14, 16)")
    page.click("#hide")
    expect(text).to_have_value("The plot was d___l.")


def test_the_keyboard_alone(page):
    text = page.locator("#text")
    text.fill("The plot was dull.")
    for key in ("Tab", "Home", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(text).to_have_value("The ___ was dull.")
    second = page.locator(".alternatives bdi").nth(1).inner_text()
    for key in ("Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(text).to_have_value(f"The {second} was dull.")
    page.keyboard.press("Control+z")
    expect(text).to_have_value("The ___ was dull.")
    page.locator("#tab-fill").press("End")
    expect(page.locator("#about")).to_contain_text("Vocabulary")


def test_the_other_tabs_and_text_that_looks_like_markup(page):
    page.fill("#text", f"{HOSTILE} The plot was ___.")
    page.select_option("#label", "neg")
    expect(page.locator("#result mark")).to_have_text(re.compile("bad|dull"))
    expect(page.locator("#result")).to_contain_text(HOSTILE)
    page.click("#tab-write")
    page.fill("#prompt", f"{HOSTILE} The")
    page.get_by_role("button", name="Write").click()
    expect(page.locator("#written .given")).to_have_text([f"{HOSTILE} The"] * 5)
    page.click("#tab-variants")
    page.fill("#source", "The acting was very bad and the plot was dull.")
    page.get_by_role("button", name="Make variants").click()
    expect(page.locator("#varied[aria-busy=false] mark").first).to_be_visible()
    page.click("#tab-surprise")
    page.fill("#judged", "😀😀 The plot was the.")
    words = page.locator("#coloured .word")
    expect(words).to_have_text(["😀", "😀", "The", "plot", "was", "the", "."])
    heat = words.evaluate_all("all => all.map(word => parseFloat(word.style.getPropertyValue('--heat')))")
    assert heat[5] > heat[2]
    assert page.locator("img").count() == 0


def test_a_phone_with_other_scripts(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.fill("#text", "<m:2> שלום עולם " + "א" * 80)
    expect(page.locator("#result")).to_have_attribute("dir", "rtl")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.fill("#text", "我喜欢电影")
    word(page, "电影").click()
    expect(page.locator("#text")).to_have_value("我喜欢<m:2>")
    page.set_viewport_size({"width": 1280, "height": 720})


def test_a_late_answer_never_overwrites_a_newer_one(page, infiller):
    # The first answer is held back, and cannot be called off.
    page.evaluate("""() => {
        const original = fetch;
        window.fetch = async (route, options) => {
            if (!options.body?.includes("acting")) return original(route, options);
            const response = new Response(await (await original(route, {...options, signal: null})).text());
            await new Promise(resolve => { window.release = resolve; document.title = "held"; });
            return response;
        };
    }""")
    page.fill("#text", "The acting ___ good.")
    expect(page).to_have_title("held")
    page.fill("#text", "___ plot was dull.")
    expect(page.locator("#result")).to_have_text("The plot was dull.")
    page.evaluate("release(), new Promise(resolve => setTimeout(resolve, 200))")
    assert page.inner_text("#result") == "The plot was dull."


def test_a_token_is_asked_for_and_a_stopped_server_is_said_to_be(page, service):
    with running(service, token="sesame") as url:
        page.goto(url)
        for token, outcome in (("wrong", "#token-error"), ("sesame", ".alternatives button")):
            page.fill("#token", token)
            page.press("#token", "Enter")
            expect(page.locator(outcome).first).to_be_visible()
    page.fill("#text", "The plot ___ dull.")
    expect(page.locator("#stopped")).to_be_visible()
    with running(service, token="sesame", port=int(url.rpartition(":")[2])):
        expect(page.locator("#result")).to_have_text("The plot was dull.")
        expect(page.locator("#stopped")).to_be_hidden()
