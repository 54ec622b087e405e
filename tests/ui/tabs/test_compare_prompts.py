"""The Compare tab on a set of prompts."""

import json

import pytest
from playwright.sync_api import expect

from playground import Settings, generate
from tests.support import EXPORTS
from tests.ui.support import serving
from tests.ui.tab_page import TabPage

TINY, OTHER = "safetensors-llama3", "safetensors-qwen2"
REQUEST = {"model": TINY, "other": OTHER, "prompts": "the cat\na dog", "new_tokens": 4}


@pytest.fixture(scope="module")
def small():
    with serving(str(EXPORTS / TINY), str(EXPORTS / OTHER), hosted=True) as running:
        yield running


def test_each_reply_is_shown_whole_in_its_three_parts(small):
    cases = sorted(small.call("compare/prompts", **REQUEST)["cases"], key=lambda case: case["line"])
    shown = [[reply["before"] + reply["token"] + reply["after"] for reply in case["replies"]] for case in cases]
    models = [small.services.model(name) for name in (TINY, OTHER)]
    greedy = Settings(temperature=0)
    assert shown == [[generate(model, prompt, greedy, 4).text for model in models] for prompt in ("the cat", "a dog")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompts": "a\n" * 51}, "at most 50 are run"),
        ({"prompts": "a\n" * 41, "new_tokens": 100}, "at most 4,096"),
        ({"new_tokens": 513}, "allows at most 512"),
        ({"prompts": json.dumps([{"prompt": "a", "expect": "x" * 2001}])}, "may have 2,000"),
        pytest.param({"prompts": '{"prompt": "a", "expect": "(?:|){40}x"}'}, "too long", marks=pytest.mark.process),
        ({"other": str(EXPORTS / "safetensors-gpt2")}, "no model named"),
    ],
    ids=["cases", "tokens", "length", "long regex", "slow regex", "model"],
)
def test_a_hosted_server_enforces_its_limits(small, changes, message):
    assert message in small.refusal("compare/prompts", **REQUEST | changes)


def test_a_file_is_compared_and_its_report_saved(small, page):
    tab = TabPage(page, small, "compare")
    tab.check("Many prompts")
    box, run = tab.root.get_by_role("textbox", name="Prompts"), tab.root.get_by_role("button", name="Compare")
    content = "prompt;expect\r\n<img src=x> the cat;(\r\na dog;\r\n".encode("utf-16")
    tab.root.locator("[type=file]:not([accept])").set_input_files(
        {"name": "mine.csv", "mimeType": "", "buffer": content}
    )
    expect(box).to_have_value("prompt;expect\n<img src=x> the cat;(\na dog;\n")
    expect(tab.root.get_by_label("Model B")).to_have_value(OTHER)
    tab.root.get_by_role("radio", name="text").check()
    run.click()
    expect(tab.root.get_by_role("alert")).to_contain_text('Line 2: "expect" is not a regular expression')

    box.fill(box.input_value().replace("(", "."))
    run.click()
    expect(tab.root.locator(".headline")).to_have_text("2 of 2 replies changed.")
    expect(tab.root.locator(".case summary", has_text="Line 2")).to_contain_text("<img src=x> the cat")
    expect(tab.root.locator(".case mark")).to_have_count(4)
    with page.expect_download() as download:
        tab.root.get_by_role("button", name="Save report").click()
    assert "<h1>2 of 2 replies changed.</h1>" in download.value.path().read_text("utf-8")

    box.fill("the park")
    expect(tab.root.locator(".outcome.stale")).to_be_visible()
    expect(tab.root.get_by_text("out of date")).to_be_visible()
