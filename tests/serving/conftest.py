import json
import re
import shutil

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from maskgan_tf.serving.service import Service
from maskgan_tf.serving.settings import ServerSettings
from tests.serving.browser import DESKTOP, OTHER_MACHINE, PATIENCE_MS, alternatives
from tests.serving.proxy import proxying
from tests.serving.servers import running


@pytest.fixture(scope="session")
def service(infiller):
    return Service(infiller, ServerSettings())


@pytest.fixture(scope="session")
def url(service):
    with running(service) as address:
        yield address


@pytest.fixture
def post(url):
    """Posts JSON, checks the status, and returns the reply, which must be strict JSON."""

    def send(route, body, status=200, **options):
        response = requests.post(url + route, body if isinstance(body, bytes) else json.dumps(body), **options)
        assert response.status_code == status, response.text
        return json.loads(response.content, parse_constant=pytest.fail)

    return send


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
