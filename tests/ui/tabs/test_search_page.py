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


def test_the_tree_opens_at_its_first_step_and_says_why_each_text_was_pruned(server, page):
    tab = TabPage(page, server, "search")
    tree = tab.root.get_by_test_id("beam-tree")
    expect(tree.get_by_text("step 1", exact=True)).to_be_in_viewport()
    summary = tab.root.locator(".step-summary")
    expect(tree.get_by_text(summary.text_content().partition(":")[0].lower(), exact=True)).to_be_in_viewport(ratio=1)
    tree.get_by_text("step 2", exact=True).click(force=True)
    expect(summary).to_contain_text("Step 2:")
    tab.root.get_by_role("slider", name="Tree after").fill("7")
    expect(tab.root.locator(".reasons")).to_contain_text("(-7.62) is pruned: it ends with a stop string")
    expect(tree.get_by_text("step 7", exact=True)).to_be_in_viewport()


def test_groups_that_do_not_fit_the_beams_are_announced_and_come_back(small, page):
    tab = TabPage(page, small, "search")
    tree, note = tab.root.get_by_test_id("beam-tree"), tab.root.locator(".group-note")
    tab.type("num_beam_groups", 2)
    expect(tab.root.locator(".reasons")).to_contain_text("Group 2: The diversity penalty takes")
    tab.type("num_beams", 5)
    expect(note).to_contain_text("5 beams do not split into 2 equal groups, so this search has no groups.")
    expect(tree).not_to_contain_text("group 2")
    tab.type("num_beams", 6)
    expect(note).to_be_hidden()
    expect(tree).to_contain_text("group 2")
    tab.type("num_beam_groups", 4)
    expect(note).to_have_text("6 beams do not split into 4 equal groups, so there are now 8 beams.")


def test_a_link_opens_a_grid_of_samples_and_explore_writes_a_cell_again(server, page):
    link = "search&view=samples&setting=top_k&values=1,40&seeds=2&steps=6&temperature=1.2&prompt=My+%3Cb%3Ecat"
    page.goto(f"{server.url}?tab={link}")
    column = page.get_by_role("region", name="top-k 40")
    expect(page.get_by_role("region", name="top-k 1")).to_contain_text("diversity 0%")
    expect(column.get_by_role("button", name="Open in Explore")).to_have_count(2)
    assert page.url == f"{server.url}?tab=search"
    text = column.locator(".written").last.text_content()
    column.get_by_role("button", name="Open in Explore").last.click()
    so_far = page.get_by_label("The text so far")
    expect(so_far).to_have_text(f"My <b>cat{text}".replace("↵", "\n"))
    for _ in range(6):
        page.get_by_role("button", name="Back", exact=True).click()
    expect(so_far).to_have_text("My <b>cat")
    for _ in range(6):
        page.get_by_role("button", name="Step", exact=True).click()
    expect(so_far).to_have_text(f"My <b>cat{text}".replace("↵", "\n"))


def test_the_grid_names_a_wrong_value_and_fits_a_phone(small, new_page):
    tab = TabPage(new_page(viewport={"width": 390, "height": 800}), small, "search")
    tab.check("Samples by setting")
    expect(tab.root.locator(".sample")).to_have_count(12)
    assert tab.fits()
    tab.root.get_by_label("its values").fill("0.5, hot")
    tab.page.keyboard.press("Enter")
    expect(tab.root.get_by_role("alert")).to_contain_text("“hot” is not a number.")
    tab.root.get_by_label("setting to vary").select_option("presence_penalty")
    expect(tab.root.locator(".sample-grid h3")).to_have_text([f"presence penalty {value}" for value in (0, 0.5, 1)])


def test_a_processors_slider_keeps_the_result_in_view_on_a_phone(new_page):
    def favour(input_ids, logits, strength=1.0):
        logits[7] += strength
        return logits

    results = {"Side by side": ".strategies", "Contrastive search": ".token-list", "Beam search": ".tree"}
    with serving(str(EXPORTS / "safetensors-llama3"), processors=[favour]) as server:
        tab = TabPage(new_page(viewport={"width": 390, "height": 600}), server, "search")
        slider = tab.root.get_by_role("slider", name="strength")
        for view, selector in results.items():
            tab.check(view)
            tab.page.evaluate("scrollTo(0, 0)")
            expect(tab.root.locator(selector)).not_to_be_in_viewport()
            slider.press("ArrowRight")
            expect(tab.root.locator(selector)).to_be_in_viewport()
            expect(slider).to_be_in_viewport()
            tab.page.mouse.click(1, 1)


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
    tab.root.get_by_label("Model", exact=True).select_option("optimum-past")
    tab.check("Contrastive search")
    expect(tab.root.get_by_role("alert")).to_contain_text("compares hidden states")
    tab.check("Side by side")
    expect(tab.root.get_by_role("button", name="Open in Explore")).to_have_count(5)
    expect(tab.root.locator(".strategies .problem")).to_contain_text("compares hidden states")
    assert tab.fits()


def test_markup_in_a_prompt_stays_text_and_a_limit_is_stated(small, page):
    tab = TabPage(page, small, "search")
    tab.check("Contrastive search")
    tab.prompt("<img src=x onerror=alert(1)>${6*7}")
    expect(tab.root.locator(".token-list")).to_contain_text("<img·src=x·onerror=alert(1)>${6*7}")
    tab.type("top_k", 9)
    expect(tab.root.get_by_role("alert")).to_have_text("Type a whole number from 1 to 8.")
