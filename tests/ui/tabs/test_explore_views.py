"""The views under the chart, in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import playground
from tests.support import MODELS, SMOL
from tests.ui.explore_page import Explore

CASE = next(case for case in MODELS[SMOL] if not case["chat"])


@pytest.fixture
def explore(page, server):
    explore = Explore(page, server.url)
    explore.prompt(CASE["prompt"])
    return explore


def traces(panel, name):
    plot = panel.get_by_role("img", name=name, exact=True)
    expect(plot.locator(".main-svg").first).to_be_visible()
    return plot.evaluate("plot => plot.data")


def test_stages_names_the_cut_and_follows_a_new_order(explore, page):
    explore.slide("top_k", 2)
    panel = explore.view("Stages")
    expect(panel.get_by_role("columnheader")).to_have_text(
        ["token", "model", "temperature 0.8", "top-k 2", "top-p 0.9"]
    )
    panel.get_by_role("option").nth(3).click()
    expect(panel).to_contain_text("is cut by top-k 2: it ranks 4.")
    page.get_by_text("More samplers").click()
    explore.button("Run top-k earlier").click()
    expect(panel.get_by_role("columnheader").nth(2)).to_have_text("top-k 2")


def test_an_engines_defaults_load_with_one_click(explore, page):
    panel = explore.view("Engines")
    panel.get_by_role("button", name="Use llama.cpp").click()
    explore.unfold("Engine")
    explore.button("Engine's defaults").click()
    expect(page.get_by_role("slider", name="top_k")).to_have_value("40")
    expect(panel.get_by_role("row", name="llama.cpp")).to_contain_text("top-k → top-p → min-p → temperature")


def test_a_thousand_draws_land_near_their_expectation(explore):
    panel = explore.view("Draw")
    explore.button("Draw 1,000 times").click()
    drawn, expected = (np.array(trace["y"]) for trace in traces(panel, "Drawn against expected"))
    assert drawn.sum() == 1000
    assert (np.abs(drawn - expected) < 4 * np.sqrt(expected) + 1).all()


def test_the_sweep_runs_from_greedy_through_the_models_own_probability(explore):
    explore.button("All off").click()
    best = traces(explore.view("Sweep"), "Sweep")[0]
    assert best["y"][0] == 1
    own = np.exp(CASE["top_logits"][-1][0] - CASE["logsumexp"][-1])
    assert best["y"][best["x"].index(1)] == pytest.approx(own, rel=3e-3)


def test_all_positions_surprisal_and_layers_match_the_reference(explore, smol):
    heat = traces(explore.view("All positions"), "All positions")[0]
    expected = np.exp(np.array(CASE["top_logits"]) - np.array(CASE["logsumexp"])[:, None])
    np.testing.assert_allclose(np.array(heat["z"])[:, :5], expected, rtol=3e-3)

    panel = explore.view("Surprisal")
    surprisals = traces(panel, "Entropy and surprisal")[0]["y"]
    logits = smol.logits(CASE["ids"])
    nats = [CASE["logsumexp"][place] - logits[place, token] for place, token in enumerate(CASE["ids"][1:])]
    np.testing.assert_allclose(surprisals, np.array(nats) / np.log(2), atol=5e-3)
    shown = re.search(r"model: ([\d,.]+) over", panel.inner_text())[1]
    assert float(shown.replace(",", "")) == pytest.approx(np.exp(np.mean(nats)), rel=3e-3)

    hovers = traces(explore.view("Layers"), "Top tokens by layer")[0]["hovertext"]
    labels = [row[0].rpartition(":")[0].replace("&lt;", "<").replace("&gt;", ">") for row in hovers]
    assert labels == [smol.tokenizer.label(token) for token in CASE["lens_top_id_per_layer"]]


def test_what_if_marks_the_first_change_and_continues_on_a_branch(explore, page, smol):
    explore.step(6)
    old = explore.tokens.all_inner_texts()
    settings = playground.Settings(temperature=0.8, top_p=0.9, seed=7)
    before, after = (playground.generate(smol, CASE["ids"], settings.replace(temperature=t), 6) for t in (0.8, 1.3))
    first = len(CASE["ids"]) + int(np.flatnonzero(np.array(before.token_ids) != after.token_ids)[0])
    explore.slide("temperature", 1.3)
    expect(explore.tokens.nth(first)).to_have_class(re.compile("differs"))
    explore.button("Continue from there").click()
    expect(page.get_by_label("The text so far")).to_have_text(CASE["prompt"] + after.text)

    tree = explore.view("Branches")
    expect(tree.get_by_role("group").locator("li")).to_have_count(2)
    tree.get_by_role("group").get_by_role("treeitem").first.click()
    expect(explore.tokens).to_have_text(old)


def test_a_step_before_the_what_if_mark_starts_a_branch_and_clears_it(explore):
    explore.step(6)
    explore.slide("temperature", 1.3)
    expect(explore.button("Continue from there")).to_be_visible()
    explore.tokens.nth(1).click()
    expect(explore.chart).to_contain_text("in the text")
    explore.button("Step").click()
    expect(explore.tokens).to_have_count(2)
    expect(explore.button("Continue from there")).to_be_hidden()


def test_a_token_found_by_text_can_be_biased_and_banned(explore, page):
    panel = explore.view("Find")
    panel.get_by_role("searchbox").fill(" banana")
    row = panel.get_by_role("row").nth(1)
    expect(row).to_contain_text(re.compile("banana.*cut by top-p"))
    row.get_by_role("spinbutton").fill("60")
    row.get_by_role("spinbutton").press("Enter")
    expect(explore.chart).to_contain_text("100% ◀ next")
    expect(row).to_contain_text("100%")
    row.get_by_role("button", name="Ban").click()
    expect(row).to_contain_text("cut by logit bias")


def test_no_view_is_computed_until_it_is_opened(page, server):
    routes = set()
    page.on("request", lambda request: "/live/explore/" in request.url and routes.add(request.url.split("/")[-1]))
    explore = Explore(page, server.url)
    explore.step()
    expect(page.get_by_label("The text so far").locator("strong")).not_to_be_empty()
    assert routes == {"bugs", "prompt", "score", "view", "step", "text"}
