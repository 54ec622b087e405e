"""Taking the model's settings and copying them for another engine, in Chromium."""

import json

from playwright.sync_api import expect

from tests.models.support import copied
from tests.ui.explore_page import Explore
from tests.ui.support import serving


def test_the_models_settings_are_taken_in_a_click_and_the_copy_follows_the_sliders(page, tmp_path):
    folder = copied("safetensors-qwen2", tmp_path)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 0.6, "top_k": 3}))
    with serving(str(folder)) as server:
        explore = Explore(page, server.url)
        expect(page.get_by_role("slider", name="temperature")).to_have_value("0.8")
        explore.unfold("The model's settings")
        explore.button("Use the model's settings").click()
        expect(page.get_by_role("slider", name="temperature")).to_have_value("0.6")

        explore.unfold("Copy for…")
        panel = page.locator("details", has_text="Copy for…")
        expect(panel.locator("code")).to_contain_text('"samplers": ["temperature", "top_k"]')
        page.get_by_label("Engine to copy for").select_option("Ollama")
        expect(panel.locator("code")).to_contain_text('{"options": {"temperature": 0.6, "top_k": 3, "top_p": 1.0')
        expect(panel).not_to_contain_text("Not carried")
        explore.slide("top_p", 0.5)
        expect(panel).to_contain_text("Not carried. Ollama runs top-p before temperature")
