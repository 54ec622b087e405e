"""The Learn tab in a browser."""

import re

import pytest
from playwright.sync_api import expect

from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.registry import COURSE

LESSONS = [*COURSE, *(pitfall for pitfall in PITFALLS.values() if pitfall not in COURSE)]
BARS_END_ON_THE_LINE = """plot => {
    const line = plot.querySelector(".shapelayer path").getBoundingClientRect().x;
    const ends = [...plot.querySelectorAll(".bars path")].map((bar) => bar.getBoundingClientRect().right);
    return ends.length === 9 && ends.every((end) => Math.abs(end - line) < 2);
}"""
IS_UNCOVERED = """element => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2) === element;
}"""


def open_lesson(page, server, name):
    page.goto(f"{server.url}?lesson={name}&question=off")
    return shown(page, name)


def shown(page, name):
    """The tab, once it holds this lesson's charts."""
    expect(page.locator(f'.learn .results[data-lesson="{name}"] .guarded-body[aria-busy=false]')).to_be_visible()
    return page.locator(".lp.learn")


def texts(tab):
    expect(tab.locator(".sample[aria-busy=false]")).to_have_count(2)
    return tab.locator(".sample .new").all_text_contents()


def damage(tab):
    return tab.get_by_test_id("damage").locator("strong")


def bar_lengths(chart):
    return chart.evaluate("plot => [...plot.querySelectorAll('.bars path')].map(bar => bar.getBBox().width)")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def test_next_goes_through_every_lesson_and_each_is_whole(page, server):
    open_lesson(page, server, LESSONS[0].id)
    for pitfall in LESSONS:
        tab = shown(page, pitfall.id)
        if pitfall.lesson.has_source:
            tab.get_by_role("button", name="Show it on t5-small").click()
            expect(tab.get_by_test_id("lesson-chart").first).to_be_visible()
        expect(tab.get_by_role("heading", level=2)).to_have_text(pitfall.title)
        assert page.url == f"{server.url}?lesson={pitfall.id}&question=off"
        expect(tab.locator(".question")).to_be_visible(visible=pitfall in COURSE)
        assert all(texts(tab)) and not overflows(page)
        expect(damage(tab)).to_have_text(re.compile("Same texts" if pitfall.id == "raw-or-processed" else r"[\d.]+%$"))
        for chart in tab.get_by_test_id("lesson-chart").all():
            expect(chart.locator(".ytick")).to_have_count(9)
        expect(tab.locator(".diff :is(del, ins)").first).to_be_visible()
        expect(tab.get_by_text("def test_")).to_be_visible()
        links = tab.locator(".report a").evaluate_all("links => links.map(link => link.href)")
        assert links == [pitfall.report] * bool(pitfall.report)
        expect(page.locator(".notice.error")).to_have_count(0)
        if pitfall is not LESSONS[-1]:
            tab.get_by_role("button", name="Next lesson").click()
    expect(tab.get_by_role("button", name="Next lesson")).to_be_disabled()


def test_a_lesson_opens_on_a_question_and_the_softmax_slider_goes_past_it(page, server):
    page.goto(f"{server.url}?lesson=double-softmax")
    tab = page.locator(".lp.learn")
    expect(tab.locator(".vote")).to_have_count(3)
    slider, (right, wrong) = tab.get_by_role("slider", name="softmax"), tab.get_by_test_id("lesson-chart").all()
    for giveaway in (wrong, tab.get_by_text("no longer says"), tab.get_by_text("Why it happens"), tab.locator(".diff")):
        expect(giveaway).to_be_hidden()

    slider.press("ArrowLeft")
    expect(damage(tab)).to_have_text("0%")
    for part in (slider, right, wrong, tab.locator(".sample").last):
        expect(part).to_be_in_viewport(ratio=1)
    expect(tab.get_by_text("After two, the best token")).to_be_hidden()
    once, also_once = texts(tab)
    assert once == also_once

    slider.press("End")
    expect(tab.locator("th.marked")).to_have_text("4×")
    still_once, four_times = texts(tab)
    assert still_once == once != four_times
    page.wait_for_function(BARS_END_ON_THE_LINE, arg=wrong.element_handle())
    assert max(bar_lengths(right)) - min(bar_lengths(right)) > 100

    tab.get_by_role("button", name="Ask again").click()
    expect(wrong).to_be_hidden()
    tab.get_by_role("button", name="They change a little").click()
    expect(tab.locator(".answer")).to_contain_text("✗ You chose “They change a little”. A lot.")
    expect(wrong).to_be_visible()


def test_the_offered_model_shows_the_bug_for_that_lesson_alone_and_survives_a_reload(page, server):
    tab = open_lesson(page, server, "penalty-sign")
    expect(damage(tab)).to_have_text("0%")
    tab.get_by_role("slider", name="repetition").fill("1")  # That would hide it on any model.
    tab.get_by_role("button", name="Show it on distilgpt2").click()
    expect(damage(tab)).to_have_text(">99.9%")
    page.reload()
    expect(damage(shown(page, "penalty-sign"))).to_have_text(">99.9%")
    expect(tab.get_by_label("Model", exact=True)).to_have_value("distilgpt2")
    tab.get_by_role("link", name="Lesson 4").click()
    expect(shown(page, "history-lost").get_by_label("Model", exact=True)).to_have_value("SmolLM2-135M-Instruct")


def test_without_that_model_the_last_slider_shows_the_bug_and_goes_along_to_explore(page, hosted):
    tab = open_lesson(page, hosted, "penalty-sign")
    expect(tab.get_by_test_id("damage")).to_contain_text("distilgpt2 shows it, but is not offered here")
    expect(tab.get_by_role("button", name="Show it on")).to_have_count(0)
    tab.get_by_role("slider").last.press("Home")
    expect(damage(tab)).to_have_text(">99.9%")
    best = tab.get_by_test_id("lesson-chart").last.evaluate("plot => Math.max(...plot.data[0].x)")

    tab.get_by_role("slider", name="repetition").fill("1")
    expect(tab.get_by_test_id("damage")).to_contain_text("that stage is off, so the charts agree")
    expect(tab.get_by_test_id("damage").get_by_role("button")).to_have_count(0)
    tab.get_by_role("slider", name="repetition").fill("1.2")
    tab.get_by_role("button", name="Open in Explore").click()
    expect(page.locator(".bug-banner")).to_contain_text("-100 is added to every logit")
    expect(page.get_by_test_id("candidates")).to_contain_text(f"{best:.1%}")


def test_choices_survive_a_reload_and_a_button_brings_the_bug_back(page, server):
    tab = open_lesson(page, server, "top-k-off-by-one")
    tab.get_by_label("variant").select_option("fewer")
    expect(tab.locator(".diff del")).to_contain_text("k - 2")
    tab.get_by_role("textbox", name="prompt").fill("Up and")
    tab.get_by_role("slider", name="top_k").press("End")
    expect(tab.get_by_test_id("damage")).to_contain_text("With top-k at 100, the charts nearly agree.")
    page.reload()
    expect(shown(page, "top-k-off-by-one").get_by_role("textbox", name="prompt")).to_have_value("Up and")
    tab.get_by_role("button", name="Show the difference").click()
    expect(tab.locator(".facts")).to_contain_text(["2 tokens possible", "1 token possible"])


def test_a_prompt_stays_text_and_one_too_long_is_kept_and_explained(page, server):
    tab = open_lesson(page, server, "double-softmax")
    box, prompt = tab.get_by_role("textbox", name="prompt"), "<img src=x onerror=alert(1)> ${6*7} <b>"
    box.fill(" a" * 600)
    expect(tab.get_by_role("alert")).to_contain_text("out of date. The prompt has 600 tokens")
    expect(box).to_have_value(" a" * 600)
    expect(tab.locator(".guarded-body")).to_have_attribute("aria-busy", "true")
    box.fill(prompt)
    expect(tab.locator(".sample .given")).to_have_text([prompt, prompt])
    # The table comes with the charts, in another request, which may be answered after the texts have begun.
    expect(tab.locator(".guarded-body")).to_have_attribute("aria-busy", "false")
    assert "".join(tab.locator("td:first-child").all_text_contents()) == prompt.replace(" ", "·")
    expect(page.locator(".notice.error, .learn img")).to_have_count(0)


def test_an_unknown_lesson_says_so_and_no_chart_outlives_its_prompt_or_its_lesson(page, server):
    page.goto(f"{server.url}?lesson=penalty-sine&question=off")
    tab = page.locator(".lp.learn")
    expect(tab.get_by_role("alert")).to_contain_text("Did you mean penalty-sign?")
    tab.get_by_role("link", name="Pitfalls").click()
    shown(page, "double-softmax")

    held = []
    page.route("**/pitfalls/compare", lambda route: held.append(route))
    with page.expect_request("**/pitfalls/compare"):
        tab.get_by_role("textbox", name="prompt").fill("Another prompt")
    expect(tab.locator(".guarded-body")).not_to_have_css("opacity", "1")
    page.route("**/pitfalls/compare", lambda route: route.fulfill(status=400, json={"error": "No.", "kind": "invalid"}))
    tab.get_by_role("button", name="Next lesson").click()
    expect(tab.get_by_role("heading", level=2)).to_have_text("A second softmax hidden in top-p")

    held[0].continue_()  # The last lesson's answer arrives late.
    expect(tab.get_by_role("alert")).to_contain_text("No.")
    expect(tab.get_by_test_id("lesson-chart").first).to_be_hidden()
    expect(tab.get_by_test_id("damage")).to_have_text("")
    page.unroute("**/pitfalls/compare")
    tab.get_by_role("button", name="Try again").click()
    shown(page, "top-p-softmax")


def test_a_lesson_opens_in_explore_with_its_bug_switched_on(page, server):
    tab = open_lesson(page, server, "top-p-softmax")
    tab.get_by_role("slider", name="top_p").press("ArrowLeft")
    tab.get_by_role("button", name="Open in Explore").click()
    expect(page.locator(".bug-banner")).to_contain_text("A second softmax hidden in top-p")
    expect(page.get_by_role("slider", name="top_p")).to_have_value("0.89")
    expect(page.get_by_test_id("token").filter(has_text="breakfast")).to_be_visible()


def test_the_headline_waits_for_the_texts_which_can_be_stopped_and_no_redraw_takes_the_focus(page, server):
    page.route("**/pitfalls/texts", lambda route: None)  # It is never answered.
    tab = open_lesson(page, server, "mask-changes-answer")
    tab.get_by_role("slider", name="temperature").press("Home")
    expect(tab.get_by_test_id("damage")).to_contain_text("With temperature at 0, the charts agree.")
    expect(tab.get_by_test_id("damage")).not_to_contain_text("texts")
    tab.get_by_role("button", name="Stop").last.click()
    expect(tab.locator(".sample .note")).to_have_text(["Stopped."] * 2)
    page.unroute("**/pitfalls/texts")
    page.keyboard.press("Enter")  # Stop has become Write again.
    expect(damage(tab)).to_have_text("Texts differ")
    assert tab.locator(".parting").evaluate_all("marks => marks.map(m => m.previousSibling.data)") == [" New "] * 2
    tab.get_by_role("button", name="Reset").click()
    expect(damage(tab)).to_contain_text("%")
    expect(tab.get_by_role("button", name="Reset")).to_be_focused()


@pytest.mark.parametrize(
    ("address", "chart"),
    [
        ("lesson=penalty-sign", "lesson-chart"),
        ("lesson=bos-or-template", "lesson-chart"),
        ("lesson=top-p", "lesson-candidates"),
        ("tab=search", "beam-tree"),
    ],
)
def test_on_a_phone_the_chart_is_in_view_while_any_slider_moves(new_page, server, address, chart):
    page = new_page(viewport={"width": 390, "height": 664}, color_scheme="dark")
    page.goto(f"{server.url}?{address}&question=off")
    chart = page.get_by_test_id(chart).last
    expect(chart).to_contain_text(re.compile(r"\d"))
    for slider in page.locator(".knobs:visible").get_by_role("slider").all():
        if slider.evaluate("slider => !slider.closest('[inert]')"):
            slider.evaluate("slider => slider.scrollIntoView({block: 'center'})")
            slider.press("ArrowRight")
            top, bottom = chart.evaluate("e => [e.getBoundingClientRect().top, e.getBoundingClientRect().bottom]")
            assert 0 <= top < bottom <= 665 and slider.evaluate(IS_UNCOVERED)
    assert not overflows(page)
