"""A pytest plugin with the servers and the browser that tests/ui/ and tests/serving/ share."""

from urllib.parse import urlparse

import pytest
from playwright.sync_api import Error, sync_playwright

from tests.browser import NO_CHROMIUM, PATIENCE, launch_chromium
from tests.support import missing


@pytest.fixture(scope="session")
def server():
    """A local server in this process, with the catalogue's models."""
    from tests.ui.support import serving  # Not at the top, since importing Gradio would slow every run of tests.

    with serving() as running:
        yield running


@pytest.fixture(scope="session")
def hosted():
    """A hosted server that lists the default model alone."""
    from tests.ui.support import serving

    with serving(hosted=True) as running:
        yield running


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        try:
            chromium = launch_chromium(playwright)
        except Error:
            missing(NO_CHROMIUM)
        yield chromium


@pytest.fixture
def new_page(browser):
    """Opens a page for a new visitor. A script error, a dialog or a request to another host fails the test."""
    contexts, faults = [], []

    def watch(request):
        url = urlparse(request.url)
        if url.scheme in ("http", "https", "ws", "wss") and url.hostname != "127.0.0.1":
            faults.append(f"contacted {request.url}")

    def open_page(**options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1366, "height": 768}, **options}))
        contexts[-1].set_default_timeout(PATIENCE)
        page = contexts[-1].new_page()
        page.on("request", watch)
        page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
        page.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()
