"""What is on Explore's screen is what its buttons act on. It waits visibly, and keeps the focus. On tiny models."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from playground.sampling.draw import random_number
from tests.servers.variants import NewOllama
from tests.stand_in import StandIn
from tests.support import EXPORTS
from tests.ui.explore_page import Explore
from tests.ui.support import serving


@pytest.fixture(scope="module")
def small(tiny):
    with serving(tiny.info.source) as running:
        yield running


@pytest.fixture
def explore(page, small):
    return Explore(page, small.url)


class Hanging(StandIn):
    """It answers only while `awake` is set."""

    def __init__(self, model):
        super().__init__(model)
        self.awake = threading.Event()
        self.awake.set()

    def answer(self, request):
        self.awake.wait()
        return super().answer(request)


def test_stop_back_and_save_work_while_a_server_hangs(page, tiny):
    with Hanging(tiny) as stand_in, serving(stand_in.url) as running:
        explore = Explore(page, running.url)
        explore.step(2)
        count = explore.tokens.count()
        stand_in.awake.clear()
        try:
            explore.button("Step").click(click_count=3)
            expect(explore.status).to_contain_text("Waiting for the model")
            explore.button("Stop").click()
            expect(explore.status).not_to_contain_text("Waiting")

            explore.button("Run 20").click()
            assert b'"drawn"' in explore.download("Save run")
            explore.button("Step").click()
            expect(explore.status).to_contain_text("Waiting for the model")
            explore.button("Back").click()
            expect(explore.tokens).to_have_count(count - 1)
            expect(explore.button("Stop")).to_be_disabled()
        finally:
            stand_in.awake.set()
        explore.step()  # Nothing that was cancelled comes late.
        explore.share()
        expect(explore.tokens).to_have_count(count)


def test_back_save_and_share_wait_for_no_step_and_quick_clicks_keep_their_order(explore, page):
    explore.step()
    count, held = explore.tokens.count(), []
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)  # No wait ever becomes a slow one.
    page.route("**/explore/step", lambda route: held.append(route))
    page.keyboard.press("r")
    assert explore.download("Save run").count(b'"drawn"') == 1
    page.keyboard.press("s")
    explore.share()
    page.keyboard.type("rb")
    expect(explore.tokens).to_have_count(count - 1)

    with page.expect_request("**/explore/step"):
        page.keyboard.type("sssbb")
    page.unroute("**/explore/step")
    expect(explore.tokens).to_have_count(count)
    page.clock.resume()
    explore.step()
    assert explore.download("Save run").count(b'"drawn"') == 2


def test_selecting_a_token_waits_for_no_step_and_holds_up_no_save(explore, page):
    explore.step(2)
    count = explore.tokens.count()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)  # No wait ever becomes a slow one.
    page.route("**/explore/step", lambda route: None)
    for place, select in (
        (count - 1, explore.tokens.last.click),
        (count - 2, lambda: page.keyboard.press("ArrowLeft")),
    ):
        with page.expect_request("**/explore/step"):
            page.keyboard.press("s")
        select()
        expect(explore.tokens.nth(place)).to_have_attribute("aria-selected", "true")
        assert json.loads(explore.download("Save run"))["selected"] == place
    expect(explore.tokens).to_have_count(count)


def test_presenter_mode_hides_a_token_that_is_drawn_from_far_down(explore, page):
    explore.button("All off").click()
    explore.slide("temperature", 2)
    explore.step(12)
    ranks = [int(re.search(r"rank (\d+)", each.get_attribute("title"))[1]) for each in explore.tokens.all()[-12:]]
    assert min(ranks) <= 100 < max(ranks)

    def hidden():
        return explore.tokens.evaluate_all(
            "all => all.map(each => getComputedStyle(each).color === 'rgba(0, 0, 0, 0)')"
        )

    assert not any(hidden())
    page.keyboard.press("p")
    assert hidden() == [False] * (explore.tokens.count() - 12) + [rank > 100 for rank in ranks]
    explore.tokens.all()[ranks.index(max(ranks)) - 12].click()
    named = [explore.chart.locator(".chosen .name"), page.locator(".explore .why")]
    for each in named:
        expect(each).to_be_hidden()
    page.keyboard.press("PageDown")
    assert not any(hidden())
    for each in named:
        expect(each).to_be_visible()


def test_presenter_mode_hides_a_far_token_that_other_settings_would_have_drawn(explore, page):
    explore.button("All off").click()
    seed = next(seed for seed in range(100) if random_number(seed, explore.tokens.count()) > 0.9)
    page.get_by_role("spinbutton", name="seed").fill(str(seed))
    explore.slide("temperature", 0)
    explore.step()
    explore.tokens.last.click()
    page.keyboard.press("p")
    what_if, why = page.locator(".explore .status > span"), page.locator(".explore .why")
    expect(why).to_be_visible()
    with page.expect_response("**/explore/replay") as replay:
        explore.slide("temperature", 3)
    assert json.loads(replay.value.text())["rank"] > 100
    expect(what_if).to_contain_text("would have been")
    expect(why).to_contain_text("With the present settings it picks")
    for each in (what_if, why):
        expect(each).to_be_hidden()
    page.keyboard.press("PageDown")
    for each in (what_if, why):
        expect(each).to_be_visible()


@pytest.mark.parametrize("width", [390, 1366])
def test_ticking_a_bug_moves_no_button(new_page, small, width):
    explore = Explore(new_page(viewport={"width": width, "height": 768}), small.url)
    explore.unfold("Switch on a bug")
    top = "step => step.getBoundingClientRect().top + scrollY"
    before = explore.button("Step").evaluate(top)
    explore.page.locator("input[value=double-softmax]").check()
    expect(explore.button("Switch bugs off")).to_be_in_viewport(ratio=1)
    assert explore.button("Step").evaluate(top) == pytest.approx(before, abs=0.5)


def test_nothing_acts_on_the_old_text_while_the_prompt_is_refused(explore, page):
    explore.step()
    tokens = explore.tokens.all_inner_texts()
    page.get_by_role("textbox", name="Prompt").fill("word " * 9000)
    for name in ("Step", "Share link", "Back"):
        explore.button(name).click()
        expect(explore.error).to_contain_text("Shorten the prompt")
        explore.error.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".explore .choice")).to_have_css("opacity", "0.3")
    expect(page.get_by_label("Link to this run")).to_be_hidden()
    expect(explore.tokens).to_have_text(tokens)

    explore.type("the cat")
    page.keyboard.press("s")
    expect(explore.tokens.last).to_contain_class("drawn")
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value("the cat")
    expect(page.locator(".explore .choice")).to_have_css("opacity", "1")
    expect(explore.error).to_have_count(0)


def test_run_waits_for_a_constraint_that_was_only_typed_and_no_button_moves(explore, page):
    explore.constrain("choices", "the cat\nthe dog")
    place = explore.button("Run 20").bounding_box()
    explore.button("Run 20").click()
    expect(page.locator(".mask-line")).to_contain_text("has ended, and satisfies")
    expect(page.get_by_label("The text so far").locator("strong")).to_have_text(re.compile("^the (cat|dog)<"))
    assert explore.button("Run 20").bounding_box() == place

    expect(page.locator(".explore .why")).to_contain_text("nothing is drawn here")
    expect(explore.chart).not_to_contain_text("next")
    expect(explore.view("Draw")).to_contain_text("nothing is drawn here")


def test_a_constraint_ends_on_a_server_that_lists_only_its_top_tokens(tiny):
    with NewOllama(tiny) as stand_in, serving(tiny.info.source) as running:
        name = running.call("shell/open_model", source=stand_in.url, tokenizer=tiny.info.source)["name"]
        ids = running.call("explore/prompt", model=name, text="the cat")["ids"]
        text = {"model": name, "ids": ids, "prompt_length": len(ids)}
        rows = running.call("explore/view", **text)["rows"]
        word = next(row for row in rows if re.fullmatch("[a-zA-Z]", row["label"]))
        settings = {"choices": [word["label"]]}
        taken = running.call("explore/step", **text, settings=settings)
        assert taken["id"] == word["id"]
        assert taken["view"]["finish"] == "The text satisfies the constraint, which allows nothing more."
        masks = running.call("explore/masks", **text | {"ids": [*ids, word["id"]]}, settings=settings, start=len(ids))
        assert masks[-1]["sentence"].endswith("tokens here. The text so far satisfies it.")


def test_the_focus_survives_a_redraw_and_the_keys_do_what_the_mouse_does(explore, page):
    count, find = explore.tokens.count(), explore.view("Find")
    find.get_by_role("searchbox").fill("t")
    boxes = find.get_by_role("spinbutton")
    boxes.first.fill("2")
    with page.expect_response("**/explore/find"):
        boxes.nth(1).click()
    page.keyboard.type("3")
    ban = find.get_by_role("button", name="Ban").nth(2)
    ban.click()
    expect(ban).to_have_attribute("aria-pressed", "true")
    expect(ban).to_be_focused()
    expect(boxes.nth(1)).to_have_value("3")
    expect(explore.tokens).to_have_count(count)
    use = explore.view("Engines").get_by_role("button", name="Use vllm", exact=True)
    use.click()
    expect(page.get_by_role("row").filter(has=page.get_by_label("Use vllm", exact=True))).to_contain_class("chosen")
    expect(use).to_be_focused()

    explore.step()
    explore.prompt("the dog")
    menu = page.get_by_label("Earlier runs")
    menu.press("ArrowDown")
    explore.share()
    expect(page.get_by_label("The text so far")).to_have_text("the dog")
    menu.press("ArrowDown")
    menu.press("Enter")
    expect(explore.tokens).to_have_count(count + 1)

    picker = page.get_by_role("combobox", name="Model", exact=True)
    picker.focus()
    explore.open_model(EXPORTS / "safetensors-gpt2")
    expect(picker).to_have_value("safetensors-gpt2")
    expect(picker).to_be_focused()


def test_a_bias_stays_only_on_a_model_where_its_id_is_the_same_token(explore, page, distilgpt2):
    find = explore.view("Find")
    find.get_by_role("searchbox").fill("the")
    find.get_by_role("button", name="Ban").first.click()
    page.get_by_role("combobox", name="Model", exact=True).select_option("distilgpt2")
    expect(page.locator(".notice", has_text="another vocabulary")).to_contain_text("the”")
    expect(page.get_by_text("banned ✕")).to_have_count(0)


def test_a_view_that_is_out_of_date_is_dimmed(explore, page):
    explore.step()
    view = explore.view("Surprisal")
    expect(view).to_contain_text("erplexity")
    held = []
    page.route("**/explore/along", lambda route: held.append(route))
    explore.step()
    expect(view.locator(".guarded-body")).to_have_css("opacity", "0.3")
    page.unroute("**/explore/along")
    expect(view.locator(".guarded-body")).to_have_css("opacity", "1")


def test_the_text_follows_the_prompt_even_if_the_model_fails(explore, page):
    page.route(
        "**/explore/score", lambda route: route.fulfill(status=502, json={"error": "Down.", "kind": "model-server"})
    )
    explore.prompt("the dog")
    expect(page.get_by_role("alert").filter(has_text="out of date")).to_contain_text("Down.")


def test_a_new_seed_gives_new_random_numbers(explore, page):
    explore.step(4)
    before = explore.tokens.all_inner_texts()
    seed = page.get_by_role("spinbutton", name="seed")
    seed.fill("8")
    seed.blur()
    expect(explore.status).to_contain_text("new random numbers of seed 8, the marked")
    would_be = re.findall("“(.*?)”", explore.status.inner_text())[-1]
    explore.button("Continue from there").click()
    expect(explore.tokens).not_to_have_text(before)
    expect(explore.tokens.nth(len(before) - 4)).to_have_text(would_be)
    assert page.evaluate("document.activeElement !== document.body")


def test_a_link_whose_request_is_cut_stays_for_a_reload(explore, new_page):
    explore.step(2)
    link, page = explore.share(), new_page()
    page.route("**/explore/admit", lambda route: route.fulfill(status=500, json={"error": "Cut.", "kind": "fault"}))
    other = Explore(page, link)
    expect(other.error).to_contain_text("The link could not be opened. Cut.")
    page.unroute("**/explore/admit")
    page.reload()
    expect(other.tokens).to_have_text(explore.tokens.all_inner_texts())
    expect(page).not_to_have_url(re.compile("#run"))


def test_the_browsers_back_and_forward_return_to_each_tab(explore, page):
    explore.step()
    tokens = explore.tokens.all_inner_texts()
    page.get_by_role("link", name="basics").click()
    expect(page).to_have_url(re.compile("lesson=tokens"))
    page.get_by_role("tab", name="Doctor").click()
    for go, name in [(page.go_back, "Learn"), (page.go_back, "Explore"), (page.go_forward, "Learn")]:
        go()
        expect(page.get_by_role("tab", name=name, exact=True)).to_have_attribute("aria-selected", "true")
    page.go_back()
    expect(explore.tokens).to_have_text(tokens)


def test_the_export_opens_from_disk_on_the_settings_that_the_page_showed(explore, page, new_page, tmp_path):
    explore.step(2)
    explore.tokens.last.click()
    explore.slide("temperature", 1.5)
    explore.slide("top_k", 4)
    expect(explore.chart).to_contain_text("top-k 4")
    (tmp_path / "run.html").write_bytes(explore.download("HTML"))
    offline = Explore(new_page(offline=True), (tmp_path / "run.html").as_uri())
    expect(offline.page.get_by_role("slider", name="temperature")).to_have_value("1.5")
    expect(offline.page.locator("#lines")).to_contain_text("It was drawn with other settings: seed 7, temperature 0.8")
    assert offline.bars()[1] == pytest.approx(explore.bars()[1], abs=1e-5)


def test_on_a_phone_the_chart_is_in_view_with_every_slider(new_page, small):
    page = new_page(viewport={"width": 390, "height": 844}, is_mobile=True)
    explore = Explore(page, small.url)
    explore.unfold("More samplers")
    for slider in page.get_by_role("slider").all()[::5]:
        slider.click()  # It fails if the chart covers the slider.
        expect(explore.chart).to_be_in_viewport(ratio=0.99)


def test_a_class_behind_a_password_opens_the_teachers_link_and_each_keeps_their_own_run(new_page, tiny):
    def signed_in(url):
        page = new_page()
        page.goto(url)
        expect(page.get_by_test_id("token")).to_have_count(0)
        page.locator("input[type=text]").fill("a student")
        page.locator("input[type=password]").fill("open sesame")
        page.keyboard.press("Enter")
        expect(page.get_by_test_id("candidates")).to_contain_text("next")
        return Explore(page)

    with serving(tiny.info.source, hosted=True, password="open sesame") as running:
        teacher = signed_in(running.url)
        teacher.prompt("the cat")
        teacher.step(2)
        tokens, link = teacher.tokens.all_inner_texts(), teacher.share()
        first, second = signed_in(link), signed_in(link)
        expect(first.tokens).to_have_text(tokens)
        first.step(3)
        second.button("Back").click()
        second.page.reload()
        expect(second.tokens).to_have_text(tokens[:-1])
        expect(teacher.tokens).to_have_text(tokens)
