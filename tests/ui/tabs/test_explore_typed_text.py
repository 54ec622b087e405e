"""Typing a continuation in Explore. The log-probabilities are transformers', from tests/reference/scores.json."""

import json

import pytest
from playwright.sync_api import expect

from tests.support import REFERENCE
from tests.ui.explore_page import Explore

CASES = [case for case in json.loads((REFERENCE / "scores.json").read_bytes()) if isinstance(case["prompt"], str)]


def test_typed_text_is_forced_token_by_token_and_joins_a_trailing_space(server, page):
    explore = Explore(page, server.url)
    explore.prompt("The capital of France is")
    explore.unfold("Force your own text")
    box, result = page.get_by_label("Text to force"), page.locator(".typed-text [role=status]")
    box.fill(" a city on the Seine")
    box.press("Enter")
    box.press("Enter")
    expect(result).to_have_text("Forced 6 tokens. The model's log-probability is -12.34, or -2.06 per token.")
    expect(explore.tokens).to_have_count(11)
    explore.button("Back").click()
    expect(result).to_contain_text("token by token")

    explore.prompt("The capital of France is ")
    box.fill("Paris")
    explore.button("Force text").click()
    expect(result).to_contain_text("is -0.76. Your text merges with the “·” before it")
    expect(explore.tokens).to_have_count(6)
    expect(page.get_by_label("The text so far")).to_have_text("The capital of France is Paris")

    explore.type("The capital of France is ")
    box.fill("1")
    explore.button("Force text").click()
    expect(result).to_contain_text("is -8.65, or -4.33 per token. The “·” before your text is counted too")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["prompt"])
def test_a_ranking_has_the_figures_of_score(server, case):
    model = server.services.models.default
    ids = server.call("explore/prompt", model=model, text=case["prompt"])["ids"]
    totals = {each["text"]: sum(each["logprobs"]) for each in case["scores"]}
    text = {"model": model, "ids": ids, "prompt_length": len(ids), "texts": list(totals)}
    for typed in (case["prompt"], "another text"):
        rows = server.call("explore/rank", **text, typed=typed)["rows"]
        assert [row["text"] for row in rows] == sorted(totals, key=totals.get, reverse=True)
        assert {row["text"]: float(row["cells"][2]) for row in rows} == pytest.approx(totals, abs=0.006)


def test_the_rank_view_lists_continuations_and_forces_one(server, page):
    explore = Explore(page, server.url)
    explore.prompt("The capital of France is ")
    view = explore.view("Rank")
    view.get_by_role("textbox").fill("1\nParis\n Paris")
    expect(view.locator("tbody td:nth-child(3)")).to_have_text(["-0.76", "-8.65", "-9.81"])
    expect(view).to_contain_text("keeps the scores comparable")
    view.get_by_role("button", name="Force").first.click()
    expect(page.get_by_label("The text so far")).to_have_text("The capital of France is Paris")
