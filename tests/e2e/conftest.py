"""Fixtures for the tests that drive the labelling page in a browser."""

import os

import pytest
from playwright.sync_api import sync_playwright
from support.browser import TIMEOUT_MS, ServerThread, Tab
from support.chromium import launch_chromium

FIREFOX_PATH = os.environ.get("TEST_FIREFOX")
# The browser's clock is paused at this time, in seconds since the epoch.
START_TIME = 1_000_000_000


@pytest.fixture(scope="module")
def browser():
    """Chromium, or the Firefox at the path in TEST_FIREFOX.

    Its scope is the module, because Playwright occupies the main thread's event loop, which other tests may need.
    """
    with sync_playwright() as playwright:
        if FIREFOX_PATH:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX_PATH)
        else:
            yield launch_chromium(playwright)


@pytest.fixture
def server(image_project):
    """An in-process server on `image_project`, which has an open batch of four items."""
    image_project.select(4)
    server = ServerThread(image_project).start()
    yield server
    server.stop()


@pytest.fixture
def open_tab(browser, server):
    """A function that opens a `Tab` at a URL fragment. A script error, or a request to another host, fails the test."""
    context = browser.new_context(has_touch=not FIREFOX_PATH)
    context.set_default_timeout(TIMEOUT_MS)
    context.clock.install(time=0)
    context.clock.pause_at(START_TIME)
    script_errors = []
    requested_urls = []

    def open_tab(fragment=""):
        page = context.new_page()
        page.on("pageerror", lambda error: script_errors.append(error))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(server.url + fragment)
        tab = Tab(page, server)
        tab.wait_until_ready()
        return tab

    yield open_tab
    context.close()
    assert script_errors == []
    assert [url for url in requested_urls if not url.removeprefix("blob:").startswith(server.url)] == []
