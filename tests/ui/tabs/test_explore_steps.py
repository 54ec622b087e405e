"""The first screen of Explore, in Chromium, on the default model."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import playground
from tests.support import EXPORTS, MODELS, SMOL
from tests.ui.explore_page import Explore

CASE = next(case for case in MODELS[SMOL] if not case["chat"])
CHAT = next(case for case in MODELS[SMOL] if case["chat"])
EXAMPLE = "For breakfast I had a cup of"


@pytest.fixture
def explore(page, server):
    return Explore(page, server.url)


def reference_probs(position):
    return np.exp(np.array(CASE["top_logits"][position]) - CASE["logsumexp"][position])


def test_it_opens_on_an_example_with_all_that_matters_in_view(explore, page):
    expect(explore.tokens).to_have_count(7)
    sliders = page.get_by_role("slider")
    expect(sliders).to_have_count(4)
    for element in [*sliders.all(), explore.chart, explore.tokens.last, explore.button("Step")]:
        expect(element).to_be_in_viewport(ratio=1)


def test_the_chart_has_transformers_numbers_at_the_end_and_at_a_clicked_token(explore):
    explore.prompt(CASE["prompt"])
    np.testing.assert_allclose(explore.bars()[0][:5], reference_probs(-1), rtol=3e-3)
    assert [sum(bars) for bars in explore.bars()] == pytest.approx([1, 1])
    explore.tokens.nth(2).click()
    expect(explore.chart).to_contain_text("in the text")
    np.testing.assert_allclose(explore.bars()[0][:5], reference_probs(1), rtol=3e-3)
    explore.tokens.first.click()
    expect(explore.page.get_by_text("The first token has no probability")).to_be_visible()


def test_sliders_reshape_and_cut(explore):
    explore.prompt(CASE["prompt"])
    explore.button("All off").click()
    explore.slide("temperature", 0.5)
    explore.slide("top_k", 3)
    expect(explore.page.get_by_text("3 of 49,152 tokens survive")).to_be_visible()
    squares = reference_probs(-1)[:3] ** 2
    np.testing.assert_allclose(explore.bars()[1][:4], [*squares / squares.sum(), 0], rtol=6e-3)
    expect(explore.candidates.nth(3)).to_have_accessible_name(re.compile("cut by top-k"))


def test_the_page_writes_what_generate_writes(explore, smol):
    run = playground.generate(smol, EXAMPLE, playground.Settings(temperature=0.8, top_p=0.9, seed=7), 20)
    explore.button("Run 20").click()
    expect(explore.page.get_by_label("The text so far")).to_have_text(EXAMPLE + run.text)


def test_back_forcing_and_keys(explore, page):
    explore.step(2)
    written = explore.tokens.all_inner_texts()
    explore.button("Back").click()
    expect(explore.tokens).to_have_text(written[:-1])
    page.keyboard.press("s")
    expect(explore.tokens).to_have_text(written)
    page.keyboard.press("b")
    page.keyboard.press("b")
    expect(explore.candidates.first).to_have_accessible_name(re.compile("^·coffee"))
    explore.candidates.nth(1).click()
    expect(explore.tokens).to_have_text([*written[:7], "·black"])
    expect(explore.tokens.last).to_have_class(re.compile("forced"))


def test_stop_ends_a_run_and_reroll_takes_a_new_seed(explore, page):
    page.get_by_label("Tokens to run").fill("3000")
    explore.button("Run 3000").click()
    expect(explore.tokens.nth(9)).to_be_attached()
    explore.button("Stop").click()
    expect(explore.button("Run 3000")).to_be_enabled()
    explore.tokens.nth(7).click()
    explore.button("Re-roll").click()
    expect(explore.tokens).to_have_count(8)
    expect(page.get_by_role("spinbutton", name="seed")).not_to_have_value("7")


def test_a_chat_turn_goes_through_the_template_and_stops_at_end_of_text(explore, page):
    page.get_by_role("radio", name="chat").check()
    explore.type(CHAT["prompt"])
    expect(explore.tokens).to_have_count(len(CHAT["ids"]))
    panel = explore.view("Find")
    panel.get_by_role("searchbox").fill("<|im_end|>")
    panel.get_by_role("row", name="im_end").get_by_role("button", name="Force").click()
    expect(explore.status).to_have_text("The model wrote its end-of-text token.")
    expect(explore.button("Step")).to_be_disabled()


def test_text_stays_text(explore, page):
    prompt = r"<img src=x onerror=alert(1)> ${6*7} C:\users <b>%{x}</b> $a$ 😀 灯台"
    explore.prompt(prompt)
    shown = "".join(explore.tokens.all_inner_texts()).replace("·", " ")
    assert shown.startswith(prompt[: prompt.index("😀")])
    assert "<0x" in shown
    assert "\ufffd" not in shown
    expect(explore.view("All positions")).to_contain_text("1: < →")
    assert page.locator(".explore img").count() == 0


def test_bad_input_is_explained_and_the_run_survives(explore, page):
    explore.step()
    before = explore.tokens.all_inner_texts()
    explore.type("word " * 9000 + "end")
    expect(explore.error).to_contain_text(re.compile("9,001 tokens.*8,192"))
    box = page.get_by_label("top-p (top_p), exact value")
    box.fill("7")
    box.press("Enter")
    expect(page.get_by_text("top-p must be a number from 0 to 1, not 7.")).to_be_visible()
    page.get_by_label("Model", exact=True).select_option(label="Open another model…")
    page.get_by_label("Folder, file or Hugging Face repo id").fill("/no/such/folder")
    explore.button("Open").click()
    expect(page.get_by_role("dialog")).to_contain_text("/no/such/folder")
    explore.button("Cancel").click()
    expect(explore.tokens).to_have_text(before)
    explore.button("Restore the earlier prompt").click()
    explore.step()


def test_an_empty_prompt_uses_the_start_token_and_the_old_text_can_be_had_back(explore, page):
    explore.step()
    explore.type("")
    expect(page.get_by_text("The prompt is empty, so the start token")).to_be_visible()
    expect(explore.tokens).to_have_count(1)
    explore.button("Undo").click()
    expect(explore.tokens).to_have_count(8)


def test_the_offer_to_undo_does_not_follow_to_another_tab(explore, page):
    explore.step()
    explore.type("Another prompt")
    expect(explore.button("Undo")).to_be_visible()
    page.get_by_role("tab", name="Learn").click()
    expect(page.locator(".notice", has_text="Earlier runs")).to_have_count(0)


def test_a_trailing_space_is_pointed_out_and_removed(explore):
    explore.type("The capital of France is ")
    expect(explore.status).to_contain_text("ends in a space")
    explore.button("Remove it").click()
    expect(explore.tokens).to_have_text(["The", "·capital", "·of", "·France", "·is"])


def test_a_bug_runs_in_the_chain_under_a_banner(explore, page):
    explore.button("All off").click()
    page.get_by_text("Switch on a bug").click()
    page.locator("input[value=double-softmax]").check()
    expect(page.get_by_role("alert").filter(has_text="broken on purpose")).to_be_in_viewport()
    expect(page.get_by_text("15.58 from the sampler")).to_be_visible()  # log2(49,152)
    explore.button("Switch bugs off").click()
    expect(page.get_by_text("broken on purpose")).to_be_hidden()


def test_the_users_own_export_opens_from_the_picker(explore, page):
    page.get_by_label("Model", exact=True).select_option(label="Open another model…")
    page.get_by_label("Folder, file or Hugging Face repo id").fill(f'"{EXPORTS / "genai-last-only"}"')
    explore.button("Open").click()
    expect(page.get_by_text("of 300 tokens surviv")).to_be_visible()
    explore.step()
    expect(explore.view("Model")).to_contain_text("genai-last-only")


def test_a_phone_never_scrolls_sideways(new_page, server):
    page = new_page(viewport={"width": 390, "height": 844}, color_scheme="dark", is_mobile=True)
    explore = Explore(page, server.url)
    explore.step()
    expect(explore.view("All positions").locator(".main-svg").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".view .plot").evaluate("plot => plot._fullLayout.paper_bgcolor") == "#0f141b"


def test_pointing_at_a_candidate_says_why_until_the_pointer_leaves(explore, page):
    why = page.locator(".explore .why p").first
    explore.slide("top_k", 1)
    expect(why).to_contain_text("100% from the sampler")
    explore.candidates.nth(1).hover()
    expect(why).to_contain_text("is cut by top-k 1")
    page.mouse.move(0, 0)
    expect(why).to_contain_text("100% from the sampler")
