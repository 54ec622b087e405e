"""Explore as a visitor uses it."""

from pathlib import Path

from playwright.sync_api import expect


class Explore:
    def __init__(self, page, url=None):
        self.page = page
        self.tokens = page.get_by_test_id("token")
        self.chart = page.get_by_test_id("candidates")
        self.candidates = page.get_by_role("listbox", name="Candidates").get_by_role("option")
        self.status = page.locator(".explore .status")
        self.error = page.locator(".notice.error")
        if url:
            page.goto(url)
            expect(self.chart.locator(".candidate, .main-svg").first).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def step(self, times=1):
        """From the end of the text."""
        count = self.tokens.count()
        for _ in range(times):
            self.button("Step").click()
        expect(self.tokens).to_have_count(count + times)

    def slide(self, name, value):
        self.page.get_by_role("slider", name=name).fill(str(value))

    def type(self, prompt):
        box = self.page.get_by_role("textbox", name="Prompt")
        box.fill(prompt)
        box.press("Enter")

    def prompt(self, text):
        self.type(text)
        expect(self.page.get_by_label("The text so far")).to_have_text(text)

    def view(self, name):
        self.page.get_by_role("tablist", name="More views").get_by_role("tab", name=name, exact=True).click()
        return self.page.get_by_role("tabpanel", name=name, exact=True)

    def bars(self):
        """The model's values and the sampler's, unrounded. The HTML report draws them with Plotly."""
        return self.chart.evaluate(
            """chart => chart.data?.map(trace => trace.x) ?? ["model", "sampler"].map(name =>
                [...chart.querySelectorAll(`.cell.${name}`)].map(cell => JSON.parse(cell.dataset.value)))"""
        )

    def unfold(self, summary):
        self.page.locator(".explore summary", has_text=summary).evaluate("summary => summary.parentNode.open = true")

    def download(self, name):
        if name in ("CSV", "HTML"):
            self.unfold("Open or export")
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name, exact=True).first.click()
        return Path(download.value.path()).read_bytes()

    def share(self):
        self.button("Share link").click()
        box = self.page.get_by_label("Link to this run")
        expect(box).to_be_visible()
        return box.input_value()

    def open_run(self, content):
        self.unfold("Open or export")
        with self.page.expect_file_chooser() as chooser:
            self.button("Open run").click()
        chooser.value.set_files({"name": "run.json", "mimeType": "application/json", "buffer": content})

    def open_model(self, source):
        self.page.get_by_role("combobox", name="Model", exact=True).select_option(label="Open another model…")
        self.page.get_by_label("Folder, file or Hugging Face repo id").fill(str(source))
        self.page.get_by_role("dialog").get_by_role("button", name="Open", exact=True).click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def constrain(self, kind, text):
        """It is typed, and not yet applied."""
        self.unfold("Constraint")
        control = self.page.locator(".explore details.constraint")
        control.get_by_label("kind of constraint").select_option(kind)
        control.get_by_role("textbox").fill(text)
