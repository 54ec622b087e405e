"""A static site as a visitor uses it."""

import re

from playwright.sync_api import expect

from tests.ui.explore_page import Explore

_CALL = """async ([route, request, text]) => {
    const { call } = await import(new URL("../lib/api.js", document.querySelector("script[type=module]").src));
    const file = text === null ? undefined : new Blob([text]);
    return call(route, request, { file }).catch(({ message, kind }) => ({ error: message, kind }));
}"""


class SitePage(Explore):
    def __init__(self, page, url=None):
        super().__init__(page, url)
        self.load_button = page.get_by_role("button", name=re.compile("^Load the model"))
        self.model_status = page.locator(".model-status")

    def call(self, route, file=None, **request):
        """A route's answer or its error, by the way that the page's own requests take."""
        return self.page.evaluate(_CALL, [route, request, file])

    def wait_for_python(self):
        error = self.call("pitfalls/lesson", lesson="none")["error"]
        assert error.startswith("There is no lesson"), error

    def expect_status(self, text):
        expect(self.model_status).to_contain_text(text)

    def load_model(self):
        self.load_button.click()
        self.expect_status(re.compile("The model runs|Load the model"))  # So that a failure shows at once.
        assert "The model runs in your browser." in self.model_status.inner_text()
