"""The Search tab in a browser."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support import EXPORTS, MODELS, SMOL
from tests.ui.support import serving
from tests.ui.tab_page import TabPage

CASE = MODELS[SMOL][1]


@pytest.fixture(scope="module")
def small():
    with serving(str(EXPORTS / "safetensors-llama3"), str(EXPORTS / "optimum-past"), hosted=True) as running:
        yield running


def test_it_opens_on_a_tree_and_every_strategy_writes_transformers_text(server, page, smol):
    tab = TabPage(page, server, "search")
    expect(tab.root.get_by_test_id("beam-tree")).to_contain_text("·lighthouse")
    tab.check("Side by side")
    rows = tab.root.locator(".strategies tbody tr")
    for row, name in ((0, "greedy"), (2, "beam"), (5, "contrastive")):
        assert rows.nth(row).locator(".written").text_content() == smol.decode(CASE["searches"][name]["token_ids"])
    rows.nth(2).get_by_role("button", name="Open in Explore").click()
    written = page.get_by_label("The text so far").locator("strong")
    expect(written).to_have_text(smol.decode(CASE["searches"]["beam"]["token_ids"]))


def test_8_beams_and_30_steps_stay_readable_and_survive_a_reload(small, page):
    tab = TabPage(page, small, "search")
    tab.root.get_by_label("end a text at its first full stop").uncheck()
    tab.root.get_by_text("Penalties").click()
    for name, value in (("min_new_tokens", 30), ("num_beams", 7), ("num_beam_groups", 4), ("new tokens", 30)):
        tab.type(name, value)
    page.reload()
    tab.settle()
    tree = tab.root.get_by_test_id("beam-tree")
    expect(tab.root.locator(".beams tbody tr")).to_have_count(8)  # Seven do not make four groups.
    expect(tree).to_contain_text("group 4")
    boxes = tree.locator(".textpoint text").evaluate_all(
        "texts => texts.map(text => text.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) == 2 * 16 * 30
    assert min(box["height"] for box in boxes) >= 12
    boxes.sort(key=lambda box: (round(box["top"] / 8), box["left"]))
    assert not [a for a, b in pairwise(boxes) if abs(a["top"] - b["top"]) < 4 and a["right"] > b["left"] > a["left"]]
    assert tab.fits()


def test_the_tree_goes_back_to_any_step_even_when_the_server_has_forgotten_it(small, page):
    tab = TabPage(page, small, "search")
    for key, _ in small.services.memo.items():
        small.services.memo.pop(key)
    tab.root.get_by_role("slider", name="Tree after").fill("2")
    expect(tab.root.locator(".step-summary")).to_contain_text("Step 2:")
    expect(tab.root.get_by_test_id("beam-tree")).not_to_contain_text("step 3")
    tab.root.get_by_role("button", name="Replay").click()
    expect(tab.root.locator(".step-summary")).to_contain_text("Step 4:")


def test_the_live_alpha_changes_the_winner_and_the_keys_move_along_the_text(small, page):
    tab = TabPage(page, small, "search")
    tab.check("Contrastive search")
    first = tab.root.locator(".weighed tbody tr").first
    expect(first).not_to_have_class("chosen")
    tab.root.get_by_role("slider", name="alpha for this token").fill("0")
    expect(first).to_have_class("chosen")
    tab.root.locator(".token-list [aria-disabled=false]").nth(4).click()
    page.keyboard.press("ArrowRight")
    expect(tab.root.get_by_role("heading", name="The choice of new token 6")).to_be_visible()


def test_a_model_without_hidden_states_runs_every_other_strategy(small, new_page, monkeypatch):
    monkeypatch.setitem(small.services.model("optimum-past").info.missing, "hidden_states", "The graph has none.")
    tab = TabPage(new_page(viewport={"width": 390, "height": 800}), small, "search")
    tab.root.get_by_label("Model").select_option("optimum-past")
    tab.check("Contrastive search")
    expect(tab.root.get_by_role("alert")).to_contain_text("compares hidden states")
    tab.check("Side by side")
    expect(tab.root.get_by_role("button", name="Open in Explore")).to_have_count(5)
    expect(tab.root.locator(".problem")).to_contain_text("compares hidden states")
    assert tab.fits()


def test_markup_in_a_prompt_stays_text_and_a_limit_is_stated(small, page):
    tab = TabPage(page, small, "search")
    tab.check("Contrastive search")
    tab.prompt("<img src=x onerror=alert(1)>${6*7}")
    expect(tab.root.locator(".token-list")).to_contain_text("<img·src=x·onerror=alert(1)>${6*7}")
    tab.type("top_k", 9)
    expect(tab.root.get_by_role("alert")).to_have_text("Type a whole number from 1 to 8.")
