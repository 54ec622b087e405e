"""The candidates chart and presenter mode, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.ui.explore_page import Explore

FAULT = {"status": 500, "json": {"error": "Something broke.", "kind": "fault"}}


def test_the_first_chart_needs_no_plotly_shows_a_cut_and_recovers_from_a_failed_request(page, server):
    explore = Explore(page, server.url)
    assert page.evaluate("typeof Plotly") == "undefined"
    expect(explore.chart.locator(".heading strong")).to_have_text(
        ["Token", "Logit", "Probability", "After the sampler"]
    )
    expect(page.get_by_role("slider").first).to_have_accessible_name("temperature")
    expect(page.get_by_role("combobox", name="engine")).to_be_hidden()
    expect(page.get_by_role("link", name="basics")).to_have_attribute("href", "?lesson=tokens")
    for element in (explore.button("Save run"), page.get_by_role("tab", name="Branches")):
        expect(element).to_be_in_viewport(ratio=1)

    # The line lies on top of the first cut row, and both columns of bars have one scale.
    first_cut = explore.candidates.filter(has_text="cut by top-p").first
    assert page.locator(".cut-line").bounding_box()["y"] == pytest.approx(first_cut.bounding_box()["y"], abs=2)
    page.emulate_media(reduced_motion="reduce")
    widths = [bar.bounding_box()["width"] for bar in explore.candidates.first.locator(".bar").all()]
    model, sampler = explore.bars()
    assert widths[1] / widths[0] == pytest.approx(sampler[0] / model[0], rel=0.02)
    expect(explore.chart.locator(".bar").first).to_have_css("transition-duration", "0s")

    body, message = (
        page.locator(".explore .candidates .guarded-body"),
        page.get_by_role("alert").filter(has_text="out of date"),
    )
    page.route("**/explore/view", lambda route: route.fulfill(**FAULT))
    explore.slide("top_k", 1)
    expect(message).to_contain_text("Something broke.")
    expect(body).to_have_css("opacity", "0.3")
    page.unroute("**/explore/view")
    expect(explore.chart).to_contain_text("100% ◀ next")  # With no help from the visitor.
    expect(message).to_be_hidden()
    expect(body).to_have_css("opacity", "1")

    explore.candidates.first.focus()
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(explore.tokens.last).to_have_text("·black")


def test_the_views_are_true_to_a_forced_token_and_a_penalty_is_named(page, server):
    explore = Explore(page, server.url)
    explore.prompt("One, two, one, two, one,")
    explore.slide("repetition_penalty", 2.5)
    explore.slide("top_k", 2)
    expect(explore.chart).to_contain_text("repetition penalty 2.5, then temperature 0.8, then top-k 2")
    explore.candidates.filter(has_text="·two").hover()
    expect(page.locator(".explore .why")).to_contain_text(re.compile("cut by top-k 2.*under repetition penalty 2.5"))

    panel = explore.view("Find")
    panel.get_by_role("searchbox").fill(" banana")
    panel.get_by_role("row", name="banana").first.get_by_role("button", name="Force").click()
    explore.tokens.filter(has_text="·banana").click()
    expect(explore.candidates.filter(has_text="·banana")).to_contain_text(re.compile("<0.001%.*◀ in the text"))
    panel = explore.view("Draw")
    expect(panel).to_contain_text("Nothing was drawn here: “·banana” was typed or forced.")
    expect(panel.locator(".bartext").first).to_be_attached()
    expect(panel.get_by_role("img", name="The draw")).not_to_contain_text("picks")
    expect(explore.view("Sweep").locator(".legend")).to_contain_text("·banana ◀")


def test_a_presenter_can_type_a_prompt_see_logits_reach_branches_and_leave(page, server):
    explore = Explore(page, server.url)
    height = explore.tokens.first.bounding_box()["height"]
    explore.button("Present").click()
    expect(page.get_by_role("tab", name="Learn")).to_be_hidden()
    assert explore.tokens.first.bounding_box()["height"] > 1.3 * height
    for element in [explore.chart, page.get_by_role("tab", name="Branches"), *page.get_by_role("slider").all()]:
        expect(element).to_be_in_viewport(ratio=1)

    explore.type("The capital of France is")
    expect(explore.candidates.first).to_contain_text("·Paris")
    page.get_by_role("radio", name="logit").check()
    expect(explore.chart.locator(".heading strong")).to_have_text(["Token", "Logit", "After the sampler"])
    expect(explore.view("Branches")).to_contain_text("·France")

    page.get_by_label("Tokens to run").fill("3000")
    explore.button("Run 3000").click()
    expect(explore.button("Stop")).to_be_enabled()
    page.keyboard.press("Escape")
    expect(explore.button("Stop")).to_be_disabled()
    expect(explore.button("Leave presenter mode")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("tab", name="Learn")).to_be_visible()


def test_bars_glide_after_a_pause_and_keep_up_with_a_drag(server, page):
    explore = Explore(page, server.url)
    for now, top_k, duration in ((1e9, 3, "0.18s"), (1e9 + 50, 2, "0s"), (1e9 + 5000, 1, "0.18s")):
        page.evaluate("now => { performance.now = () => now }", now)
        explore.slide("top_k", top_k)
        expect(page.locator(".explore .summary")).to_contain_text(f"{top_k} of 49,152")
        expect(explore.chart.locator(".bar").first).to_have_css("transition-duration", duration)
