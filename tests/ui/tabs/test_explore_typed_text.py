"""Typing a continuation in Explore. The log-probabilities are transformers', from tests/reference/scores.json."""

from playwright.sync_api import expect

from tests.ui.explore_page import Explore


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
