"""What a user does in the playground, for the tests that drive Chromium. Their fixtures are in conftest.py."""

import contextlib
import threading

import requests
from playwright.sync_api import expect

PATIENCE_MS = 30_000
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}
OTHER_MACHINE = "other.test"  # The browser takes this for 127.0.0.1, but does not trust it as it does that.

expect.set_options(timeout=PATIENCE_MS)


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


@contextlib.contextmanager
def holding(proxy, answer=lambda route, body: None, is_held=lambda body: True):
    """Holds back the answers to posts until the block ends."""
    release = threading.Event()

    def hold(route, body):
        if body and is_held(body):
            release.wait(PATIENCE_MS / 1000)
        return answer(route, body)

    proxy.answer = hold
    try:
        yield
    finally:
        release.set()
