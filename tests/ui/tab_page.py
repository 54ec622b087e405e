"""The Search and Compare tabs as a visitor uses them. Each action waits for its result."""

from playwright.sync_api import expect


class TabPage:
    def __init__(self, page, server, tab):
        self.page, self.root = page, page.locator(f".lp.{tab}")
        page.goto(f"{server.url}?tab={tab}")
        self.settle()

    def settle(self):
        expect(self.root.locator(".outcome")).to_have_attribute("aria-busy", "false")

    def check(self, name):
        self.root.get_by_role("radio", name=name, exact=True).check()
        self.settle()

    def _enter(self, box, text):
        box.fill(text)
        box.press("Enter")
        self.settle()

    def type(self, name, value):
        self._enter(self.root.get_by_role("spinbutton", name=name).first, str(value))

    def prompt(self, text):
        self._enter(self.root.get_by_role("textbox", name="Prompt", exact=True), text)

    def fits(self):
        """Whether the page needs no sideways scrolling."""
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
