from playwright.sync_api import expect

from tests.convert.gguf.support import SAMPLES
from tests.models.support import own_cache  # noqa: F401
from tests.ui.explore_page import Explore
from tests.ui.support import serving


def test_the_page_shows_a_gguf_files_quantisation(new_page):
    with serving(str(SAMPLES / "qwen2.gguf")) as server:
        page = new_page()
        explore, badge = Explore(page, server.url), page.locator(".explore .model-picker .badge")
        expect(badge).to_have_text("F16")
        page.get_by_label("Model", exact=True).select_option(label="Open another model…")
        page.get_by_label("Folder, file or Hugging Face repo id").fill(str(SAMPLES / "llama-Q4_0.gguf"))
        explore.button("Open").click()
        expect(badge).to_have_text("Q4_0")
        expect(explore.view("Model")).to_contain_text("54% Q4_0")
        page.get_by_role("tab", name="Compare").click()
        in_compare = page.locator(".field .model-picker .badge:visible").first
        expect(in_compare).to_be_visible()
        assert in_compare.bounding_box()["width"] < 80
        page.close()
