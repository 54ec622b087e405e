"""The Compare tab's routes, and the tab in a browser."""

import io

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.edited_exports import edited_export
from tests.models.support import SAMPLES
from tests.support import EXPORTS
from tests.ui.support import CLIENT, serving
from tests.ui.tab_page import TabPage

TINY, OTHER = "safetensors-llama3", "safetensors-qwen2"
EXPECTED = np.load(EXPORTS / TINY / "expected.npz")
TEXT = "the cat sat on the mat and the dog ran to the park"
EXTRAS = {"models": {"other": OTHER}, "cache": {}, "samplers": {"settings": [{}, {}], "seed": 1}}


@pytest.fixture(scope="module")
def small():
    with serving(str(EXPORTS / TINY), str(EXPORTS / OTHER), "distilgpt2", hosted=True) as running:
        yield running


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("route", EXTRAS)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"new_tokens": 513}, "allows at most 512"),
        ({"model": str(EXPORTS / "safetensors-gpt2")}, "no model named"),
        pytest.param({"model": "distilgpt2", "prompt": "cat " * 1100}, "1,024", marks=pytest.mark.model),
    ],
)
def test_hosted_limits_hold_on_every_route(small, route, changes, message):
    request = {"model": TINY, "prompt": TEXT, "new_tokens": 1} | EXTRAS[route] | changes
    assert message in small.refusal(f"compare/{route}", **request)


@pytest.mark.model
def test_a_long_text_is_not_run_without_a_cache(small):
    assert "at most 128" in small.refusal("compare/cache", model="distilgpt2", prompt="Hi", new_tokens=128)


@pytest.mark.parametrize(
    ("arrays", "more", "message"),
    [
        ({"logits": np.zeros((1100, 300)), "input_ids": np.ones(1100, int)}, {}, "allows at most 1,024"),
        ({"logits": EXPECTED["logits"]}, {"ids": "1,two"}, "'two' is not one"),
        ({"logits": EXPECTED["logits"]}, {"kind": "odds"}, "kind must be"),
    ],
)
def test_a_file_is_refused_with_the_cause(small, arrays, more, message):
    headers = {"content-type": "application/octet-stream"}
    sent = CLIENT.post(f"{small.url}live/doctor/read", content=npz(**arrays), headers=headers).json()
    assert message in small.refusal("compare/file", model=TINY, prompt=TEXT, name="mine", key=sent["key"], **more)


def test_stacked_steps_are_all_compared_on_the_files_own_ids(small):
    ids = small.services.model(TINY).encode(TEXT)
    content = npz(logits=EXPECTED["logits"][-3:, None], input_ids=np.array(ids))
    headers = {"content-type": "application/octet-stream"}
    key = CLIENT.post(f"{small.url}live/doctor/read", content=content, headers=headers).json()["key"]
    view = small.call("compare/file", model=TINY, prompt="other", name="mine", key=key, start=len(ids) - 3)
    assert len(view["positions"]) == 3
    assert "float32 rounding" in " ".join(view["findings"])


def test_a_sampler_slider_runs_no_model_while_the_text_stays_the_same(small, monkeypatch):
    request = {"model": TINY, "prompt": TEXT, "new_tokens": 4, "seed": 1}
    small.call("compare/samplers", **request, settings=[{"top_k": 1}, {"top_k": 1}])
    monkeypatch.setattr(type(small.services.model(TINY).start()), "feed", None)
    view = small.call("compare/samplers", **request, settings=[{"top_k": 1}, {"top_k": 1, "temperature": 2}])
    assert view["totals"][0] == ["largest KL", "0"]


def test_it_opens_on_two_models_and_a_click_shows_that_positions_candidates(small, page):
    tab = TabPage(page, small, "compare")
    tab.prompt(TEXT)
    tab.type("new tokens", 0)
    page.reload()
    tab.settle()
    chart = tab.root.get_by_test_id("differences")
    bar = chart.locator(".point").nth(7).bounding_box()
    page.mouse.click(bar["x"] + bar["width"] / 2, chart.bounding_box()["y"] + 14, delay=100)
    expect(tab.root.get_by_role("heading", name="Candidates at position 7,")).to_be_visible()
    logits = [np.load(EXPORTS / name / "expected.npz")["logits"][7] for name in (TINY, OTHER)]
    shown = tab.root.get_by_test_id("paired").evaluate("plot => plot.data.map(trace => trace.x[0])")
    assert shown == pytest.approx([np.exp(row[logits[0].argmax()]) / np.exp(row).sum() for row in logits], rel=1e-2)

    tab.root.get_by_role("button", name="Later").click()
    tab.root.get_by_text("All positions").click()
    expect(tab.root.locator(".everywhere .chosen td").first).to_have_text("8")
    tab.root.get_by_label("Model B").select_option("distilgpt2")
    expect(tab.root.get_by_role("alert")).to_contain_text("different tokenizers: one has 300 tokens")
    expect(chart).to_be_hidden()
    tab.check("With and without the cache")
    expect(tab.root.locator(".verdict")).to_contain_text("The two agree")


def test_a_file_is_compared_once_its_shape_is_given(small, new_page):
    tab = TabPage(new_page(viewport={"width": 390, "height": 800}), small, "compare")
    tab.prompt(TEXT)
    tab.check("Model and logits file")
    logits = EXPECTED["logits"].astype("<f4")
    logits[5, logits[5].argmin()] = 50
    name = "<img src=x onerror=alert(1)>.bin"
    tab.root.locator("[type=file]:not([accept])").set_input_files(
        {"name": name, "mimeType": "", "buffer": logits.tobytes()}
    )
    expect(tab.root.get_by_role("alert")).to_contain_text("give its shape")
    tab.root.get_by_text("How to read it").click()
    tab.root.get_by_label("Shape").fill("-1,300")
    tab.page.keyboard.press("Enter")
    expect(tab.root.locator(".headline")).to_contain_text("first differs at position 5,")
    expect(tab.root.locator(".side-1")).to_contain_text(name)
    assert tab.fits()

    for key, _ in small.services.memo.items():
        small.services.memo.pop(key)
    tab.root.get_by_text("Which text it belongs to").click()
    tab.type("Start", 1)
    expect(tab.root.locator(".verdict")).to_contain_text("one position later")
    tab.page.reload()
    expect(tab.root.locator(".verdict")).to_contain_text("one position later")


def test_two_samplers_follow_their_sliders_and_open_in_explore(small, page):
    tab = TabPage(page, small, "compare")
    tab.check("Two samplers")
    tab.type("temperature", 1)
    expect(tab.root.locator(".headline")).to_contain_text("both draw the same token")
    tab.type("top_k", 2)
    expect(tab.root.locator(".verdict")).to_contain_text("KL is infinite")
    expect(tab.root.get_by_role("radio", name="probability moved")).to_be_checked()
    text = tab.root.locator(".side-1 .text").text_content()
    tab.root.get_by_role("button", name="Open in Explore").last.click()
    expect(page.get_by_label("The text so far").locator("strong")).to_have_text(text)


def test_the_model_offered_as_b_shares_the_tokenizer(page):
    stranger = SAMPLES / "optimum-opt"
    with serving(str(EXPORTS / TINY), str(stranger), str(EXPORTS / OTHER), hosted=True) as running:
        assert running.call("compare/partner", model=TINY) == {"name": OTHER, "ready": True}
        tab = TabPage(page, running, "compare")
        expect(tab.root.get_by_label("Model B")).to_have_value(OTHER)
        tab.root.get_by_label("Model A", exact=True).select_option(stranger.name)
        expect(tab.root.get_by_label("Model B")).to_have_value(stranger.name)


def test_a_model_against_itself_says_that_nothing_could_differ(small):
    assert "cannot differ" in small.call("compare/models", model=TINY, other=TINY, prompt=TEXT)["notes"][0]


def test_a_bad_cache_shows_beside_the_picker_and_in_the_verdict(tmp_path, page, monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_CACHE", str(tmp_path / "cache"))
    with serving(str(edited_export(tmp_path / "bad", "present.0.key", "Neg")), hosted=True) as running:
        tab = TabPage(page, running, "compare")
        expect(tab.root.locator(".model-warning")).to_contain_text("KV cache is wrong")
        tab.check("With and without the cache")
        expect(tab.root.locator(".headline")).to_have_text("The model's KV cache is wrong.")


def test_a_conversation_is_read_whole_and_its_totals_cover_the_reply(server, smol):
    earlier = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    view = server.call(
        "compare/cache", model="SmolLM2-135M-Instruct", prompt="c", chat=True, system="s", earlier=earlier
    )
    messages = [{"role": "system", "content": "s"}, *earlier, {"role": "user", "content": "c"}]
    assert view["prompt_ids"] == smol.encode(messages)
    assert view["reply_from"] == len(view["prompt_ids"]) - 1


def test_each_sampler_runs_its_own_processors():
    def only(input_ids, logits, token=5):
        return np.where(np.arange(len(logits)) == token, logits, -np.inf)

    request = {"model": TINY, "prompt": TEXT, "new_tokens": 2, "settings": [{}, {}], "seed": 1}
    with serving(str(EXPORTS / TINY), processors=[only]) as running:
        view = running.call("compare/samplers", **request, processors=[{"only": {}}, {"only": {"token": 9}}])
    assert [each["token_ids"] for each in view["written"]] == [[5, 5], [9, 9]]
