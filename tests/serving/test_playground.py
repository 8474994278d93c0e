"""The playground, end to end in Chromium, with a real mouse and keyboard. Proofread has a file of its own."""

import re
import threading
from urllib.parse import quote

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from maskgan_tf.serving.model_card import common_words
from maskgan_tf.text.vocabulary import Vocabulary
from tests.serving.browser import (
    OTHER_MACHINE,
    PATIENCE_MS,
    PHONE,
    alternatives,
    button,
    changed_card,
    copied,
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
from tests.serving.proxy import proxying
from tests.serving.servers import running

HOSTILE = '<img src=x onerror="document.title=1">'
POEM = "The acting was g___d.\nThe pl___ was d___l___.\n" + "The music was very good.\n" * 11 + "The end___ was ___."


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
    place = page.get_by_label("Starts with").bounding_box()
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
    assert page.get_by_label("Starts with").bounding_box() == place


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
    press(page, "Enter", "Enter")
    expect(page.locator("#result")).to_be_focused()
    for _ in range(4):
        press(page, "Enter")
        expect(page.locator("#fill .count")).to_have_text("Every blank is chosen")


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
    expect(page.locator("#fill .card .waiting")).to_be_hidden()
    button(page, "Download").click()
    expect(page.locator("#fill .files .notice")).to_contain_text("1 blank is not filled")
    proxy.answer = lambda route, body: None
    button(page, "Try again").press("Enter")
    expect(page.locator("#result")).to_have_text("The plot was dull.")
    expect(button(page, "Download anyway")).to_be_hidden()


def test_a_number_that_is_pressed_early_waits_for_its_list(page, proxy, infiller):
    with holding(proxy):
        paste(page, "The plot was ___.")
        press(page, "Escape", "n", "2")
        expect(page.locator("#fill .card .waiting")).to_be_visible()
    expect(page.locator("#result .chosen")).to_have_text(infiller.fill("The plot was ___.")[0].alternatives[0][1].text)


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, PHONE])
def test_the_card_and_its_blank_stay_in_view_when_the_list_arrives(page, proxy, size):
    page.set_viewport_size(size)
    lines = "The music was very good.\n" * 40
    with holding(proxy):
        open_file(page, f"{lines}The plot was ___.\n{lines}The acting was ___.\n{lines}".encode())
        expect(page.locator("#fill .file-name")).to_have_text("book.txt")  # The example has two blanks too.
        expect(page.locator("#fill .count")).to_have_text("2 of 2 blanks left")
        press(page, "n", "n")
        expect(page.locator("#fill .card h2")).to_have_text("Blank 2 of 2")
    expect(alternatives(page)).to_have_count(6)
    expect(page.locator("#fill .card")).to_be_in_viewport(ratio=1)
    press(page, "Shift+N")
    bar, blank = (page.locator(selector).bounding_box() for selector in ("#fill .bar", "#result .active"))
    assert blank["y"] >= bar["y"] + bar["height"]


def test_a_gap_that_opens_a_line_of_verse_gets_a_capital(page):
    line = "The acting was good, and the plot was great, and the music was dull\n"
    put(page, f"{line * 4}___ was very good\n{line * 2}")
    expect(page.locator("#result .filled")).to_have_text(re.compile("^[A-Z]"))


def test_underscores_can_be_kept_and_hiding_keeps_a_line_break(page, proxy):
    put(page, "Signed: ________\n___ plot was dull.")
    button(page, "Keep as typed").click()
    expect(page.locator("#fill .count")).to_have_text("1 of 2 blanks left")
    settled(page)
    assert proxy.log[-1][1]["texts"][0].count("___") == 1
    page.reload()
    settled(page)
    assert re.fullmatch(r"Signed: ________\n\w+ plot was dull\.", copied(page))

    put(page, "The plot was very\ngood.")
    page.locator("#text").evaluate("box => box.setSelectionRange(9, 22)")
    button(page, "Hide selection").click()
    expect(page.locator("#text")).to_have_value("The plot <m:2>\n___.")


def test_a_made_up_word_stays_out_of_the_text_until_it_is_chosen(page, proxy):
    fill = {"blanks": ["xqueen"], "alternatives": [[{"text": "xqueen", "probability": 1e-6}]]}
    proxy.answer = lambda route, body: body and (200, {"results": [{"fills": [fill]}]})
    put(page, "The <w:xq*> spoke.")
    expect(page.locator("#result")).to_have_text("The xq… spoke.")
    expect(page.locator("#fill .card .error")).to_contain_text("may be made up")
    expect(page.locator("#fill .percent")).to_have_text("")
    alternatives(page).click()
    expect(page.locator("#result")).to_have_text("The xqueen spoke.")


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


def test_variants_of_a_foreign_text_have_a_warning_and_taking_a_text_can_be_undone(page):
    page.click("#tab-variants")
    page.fill("#source", "映画はとても良かった。")
    button(page, "Make variants").click()
    expect(page.locator("#variants .note")).to_contain_text("That is most of the text")
    for undo in (button(page, "Undo").click, lambda: press(page, "Control+z")):
        button(page, "Take the text from Fill").click()
        expect(page.locator("#source")).to_have_value(re.compile("^The"))
        undo()
        expect(page.locator("#source")).to_have_value("映画はとても良かった。")


def test_the_card_shows_the_labels_and_common_words_but_no_name_or_rare_word(page):
    page.click("#tab-about")
    for part in ("neg, pos", r"Common words[^.]*\bwas\b", "--description"):
        expect(page.locator("#about")).to_contain_text(re.compile(part))
    tokens = ["the", "<eos>", "quenneville", "738291", "card", "payment", "zorblat", *"abcde"]
    vocabulary = Vocabulary(tokens=tokens, tokenizer="word", layout="records", spellings={"quenneville": "Quenneville"})
    assert common_words(vocabulary, 1_000_000) == ["payment", "the", "card"]
    assert common_words(vocabulary, 300) == ["the"]
    assert common_words(vocabulary, "many") == []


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

    earlier = written.all_inner_texts()
    with holding(proxy, lambda route, body: body and (200, {"texts": [body["prompt"]] * 5})):
        button(page, "Write").click()
        expect(page.locator("#write .note")).to_contain_text("Waiting")
    expect(page.locator("#write .note")).to_contain_text("adds nothing")
    expect(written).to_have_text(earlier)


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
            with page.expect_response(lambda response: response.url.endswith("/v1/model") and response.ok):
                page.evaluate("location.assign('#token=nope')")
            page.reload()
            expect(alternatives(page).first).to_be_visible()
        paste(page, "The plot ___ dull.")
        expect(page.locator("#stopped")).to_be_visible()
        with running(service, token=token) as proxy.target:
            expect(page.locator("#result")).to_have_text("The plot was dull.")
            expect(page.locator("#stopped")).to_be_hidden()
