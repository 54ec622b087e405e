"""The basics and a teacher's own lesson, in a browser."""

from playwright.sync_api import expect

from playground.lessons.basics.course import basics, own_lessons
from tests.support import EXPORTS
from tests.ui.support import serving
from tests.ui.tabs.test_basics_routes import SOLUTIONS

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def test_a_newcomer_answers_each_question_and_solves_each_challenge(page, server):
    page.goto(server.url)
    page.get_by_role("tab", name="Learn").click()
    tab = page.locator(".lp.learn")
    challenge, formulas = tab.get_by_test_id("challenge"), tab.locator(".formulas")
    for number, lesson in enumerate(basics(), 1):
        expect(tab.get_by_role("heading", level=2)).to_have_text(lesson.title)
        expect(formulas).to_be_hidden()
        tab.locator(".vote").nth(lesson.question.right[0]).click()
        expect(tab.locator(".answer")).to_contain_text("You were right")
        expect(challenge.get_by_label("not met").first).to_be_visible()
        at_first = formulas.inner_text()

        if prompt := SOLUTIONS[lesson.id].get("prompt"):
            tab.get_by_role("textbox", name="prompt").fill(prompt)
        for value in SOLUTIONS[lesson.id].get("values", {}).values():
            tab.get_by_role("slider").first.fill(str(value))
        expect(challenge.get_by_role("status")).to_have_text("✓ Solved")
        expect(tab.locator(".step.solved")).to_have_count(number)
        assert formulas.inner_text() != at_first
        for part in (challenge, tab.locator(".panels")):
            expect(part).to_be_in_viewport(ratio=1)
        expect(tab.locator(".onward")).to_contain_text("Next course: Pitfalls" if number == 8 else "Next: ")
        tab.get_by_role("button", name="Next lesson").click()

    expect(tab.get_by_role("slider", name="softmax")).to_be_visible()
    page.go_back()
    expect(tab.get_by_role("slider", name="repetition")).to_have_value("1.1")
    tab.get_by_role("button", name="Open in Explore").click()
    expect(page.locator(".explore").get_by_role("slider", name="repetition")).to_have_value("1.1")
    page.go_back()
    expect(tab.get_by_role("heading", level=2)).to_have_text("Penalties")
    page.go_forward()
    expect(page.get_by_role("tab", name="Explore")).to_have_attribute("aria-selected", "true")
    page.go_back()

    tab.get_by_role("button", name="Present").click()
    expect(page.get_by_role("tab", name="Explore")).to_be_hidden()
    tab.get_by_role("slider").first.press("PageUp")
    expect(tab.locator(".vote").first).to_be_visible()
    page.keyboard.press("PageUp")
    expect(tab.get_by_role("heading", level=2)).to_have_text("Top-p and min-p")
    page.keyboard.press("Escape")
    expect(page.get_by_role("tab", name="Explore")).to_be_visible()


def test_the_grid_of_samples_is_the_lessons_own_experiment_and_back_returns(page, tmp_path):
    (tmp_path / "mine.md").write_text(
        "---\nversion: 1\ntitle: Mine\nmodel: safetensors-llama3\nprompt: a cat\n"
        "settings: {presence_penalty: 1.5, preset: llama.cpp, logit_bias: {70: 4}, seed: 11}\n"
        "controls: [prompt, top_k, boost]\n---\n## Lesson\n[More](?tab=search&view=samples&setting=top_p)"
    )
    models = [str(EXPORTS / name) for name in ("safetensors-gpt2", "safetensors-llama3")]
    with serving(*models, hosted=True, lessons=own_lessons(tmp_path)) as server:
        page.goto(f"{server.url}?lesson=mine")
        tab = page.locator(".lp.learn")
        tab.get_by_role("button", name="Show it on safetensors-llama3").click()
        expect(tab.get_by_text("This lesson was written for")).to_be_hidden()
        tab.get_by_role("slider", name="top_k").fill("7")
        tab.get_by_role("slider", name="added to one logit").fill("2")
        tab.get_by_role("textbox", name="prompt").fill("the dog")
        expect(tab.locator(".sample[aria-busy=false] .given")).to_have_text("the dog")
        text, link = tab.locator(".sample .new").text_content(), tab.get_by_role("link", name="Compare many samples")
        copied = link.get_attribute("href")

        def expect_the_text_in(column):
            cell = page.get_by_role("region", name=column, exact=True).locator(".sample").first
            expect(cell.get_by_role("button", name="Open in Explore")).to_be_visible()
            assert cell.locator(".written").text_content().rstrip("\ufffd") == text  # A character may be unfinished.
            expect(page.locator(".search summary", has_text="every column")).to_contain_text("presence penalty 1.5")

        for way, column in ((link, "top-k 7"), (tab.get_by_role("link", name="More"), "top-p 1")):
            way.click()
            expect_the_text_in(column)
            page.go_back()

        tab.get_by_role("textbox", name="prompt").fill("a " * 5000)
        tab.get_by_role("button", name="Open in Explore").click()
        expect(page.locator(".notice.error")).to_contain_text("tokens")
        expect(tab).to_be_visible()
        page.goto(server.url + copied)
        expect_the_text_in("top-k 7")


def test_a_teachers_lesson_opens_first_fits_a_phone_and_its_text_stays_text(new_page, tmp_path):
    sections = "".join(f"## {heading}\n{MARKUP}\n" for heading in ("Answer", "Lesson", "Challenge", "Hint"))
    (tmp_path / "mine.md").write_text(
        f"---\nversion: 1\ntitle: {MARKUP}\nmodel: {MARKUP}\nprompt: <img src=x>\ncontrols: [top_k]\n"
        "goal: {kept: 2}\nshow: [tokens, draw, candidates, text]\n"
        f"---\n## Question\n{MARKUP}\n- [ ] {MARKUP}\n- [x] b\n{sections}"
    )
    page = new_page(viewport={"width": 390, "height": 760})
    with serving(str(EXPORTS / "safetensors-gpt2"), hosted=True, lessons=own_lessons(tmp_path)) as server:
        page.goto(f"{server.url}?tab=pitfalls")
        tab = page.locator(".lp.learn")
        expect(tab.get_by_role("heading", level=2)).to_have_text(MARKUP)
        tab.get_by_role("button", name=MARKUP).click()
        expect(tab.locator(".answer")).to_have_text(f"✗ You chose “{MARKUP}”. {MARKUP}")
        tab.get_by_role("slider", name="top_k").fill("2")
        expect(tab.get_by_test_id("challenge")).to_contain_text("Solved")
        expect(tab.locator(".sample .given")).to_have_text("<img src=x>")
        expect(tab.get_by_text("This lesson was written for")).to_contain_text(MARKUP)
        expect(tab.locator("img, script")).to_have_count(0)
        assert not overflows(page)
