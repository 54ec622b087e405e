"""docs/workshop.md, step by step, as a teacher follows it in presenter mode with a mouse and a remote."""

import re

from playwright.sync_api import expect

from tests.support import ROOT
from tests.ui.explore_page import Explore

PLAN = (ROOT / "docs" / "workshop.md").read_text(encoding="utf-8")


class Teacher:
    """`at` takes the rows of one part of the plan in turn, so that none can be skipped."""

    def __init__(self, page, url, part):
        rows = re.findall(r"^\| (\d+) \| (.+?) \|", PLAN.split("## Part ")[part], re.MULTILINE)
        self.rows = [(int(minute), title) for minute, title in rows]
        self.page, self.tab, self.explore = page, page.locator(".lp.learn"), Explore(page)
        self.headline, self.texts = self.tab.get_by_test_id("damage"), self.tab.locator(".sample .new")
        self.answer = self.tab.locator(".question details .lesson-prose")
        page.goto(url)
        self.press("Present")

    def at(self, minute):
        """The next row of the plan. For a numbered lesson, check that it is open, and show its result and answer."""
        planned, title = self.rows.pop(0)
        assert planned == minute
        expect(self.page.get_by_role("button", name="Leave presenter mode")).to_be_attached()
        if numbered := re.fullmatch(r"\d\. (.+)", title):
            expect(self.tab.get_by_role("heading", level=2)).to_have_text(numbered[1])
            expect(self.tab.locator(".vote").last).to_be_in_viewport(ratio=1)
            self.page.keyboard.press("PageDown")
            expect(self.tab.locator(".vote")).to_have_count(0)
            self.wait()
            for part in self.tab.locator(".knobs, .charted, .candidates, .token-tiles, .verdict").all():
                expect(part).to_be_in_viewport(ratio=0.99)
            expect(self.answer).to_be_hidden()
            self.page.keyboard.press("PageDown")
            expect(self.answer).to_be_in_viewport(ratio=1)

    def next_lesson(self, minute):
        """Through what is left of the open lesson: at most its result, answer, texts and three screens."""
        menu = self.tab.locator(".all select")
        opened = menu.input_value()
        for _ in range(7):
            if menu.input_value() == opened:
                self.page.keyboard.press("PageDown")
        self.at(minute)

    def wait(self):
        expect(self.tab.locator("[aria-busy=true]")).to_have_count(0)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def slide(self, name, value):
        self.tab.get_by_role("slider", name=name).fill(str(value))
        self.wait()

    def type(self, prompt):
        self.tab.get_by_role("textbox", name="prompt").fill(prompt)
        self.wait()

    def solve(self, name, value):
        self.type(value) if name == "prompt" else self.slide(name, value)
        expect(self.tab.get_by_test_id("challenge").get_by_text("✓ Solved")).to_be_in_viewport()

    def sees(self, text):
        expect(self.tab.get_by_text(text).first).to_be_visible()

    def new_seed(self):
        """The texts that it writes. They are on the screen, with no click to show them."""
        self.press("New seed")
        self.wait()
        expect(self.texts.last).to_be_visible()
        return self.texts.all_text_contents()

    def uncover(self):
        """The last text, which starts hidden."""
        expect(self.texts.last).to_be_hidden()
        self.page.keyboard.press("PageDown")
        expect(self.texts.last).to_be_in_viewport()
        return self.texts.last.text_content()


def test_part_1(page, server):
    teacher = Teacher(page, f"{server.url}?lesson=tokens", 1)
    tab, explore = teacher.tab, teacher.explore
    teacher.at(0)
    teacher.solve("prompt", "supercalifragilistic")
    teacher.type("1234567")
    teacher.sees("cut into 7 tokens")

    teacher.next_lesson(4)  # With the focus still in the prompt box.
    teacher.solve("logit", 2.4)
    odds = []
    for boost in (0, 1):
        teacher.slide("logit", boost)
        shares = dict(
            re.findall(r"·(red|blue).*?(\d?\d\.\d+)%", tab.get_by_test_id("lesson-candidates").inner_text(), re.DOTALL)
        )
        odds.append(float(shares["red"]) / float(shares["blue"]))
    assert round(odds[1] / odds[0], 1) == 2.7

    teacher.next_lesson(9)
    teacher.solve("tokens written", 14)
    for steps, share in ((0, 40), (15, 74)):
        teacher.slide("tokens written", steps)
        assert round(float(re.search(r"“·likes” ([\d.]+)%", tab.locator(".formulas").inner_text())[1])) == share

    teacher.next_lesson(14)
    teacher.solve("random number", 0.42)
    teacher.press("Roll")
    teacher.sees(f"{float(tab.get_by_role('slider').input_value()):.3f} picks")

    teacher.next_lesson(19)
    teacher.solve("temperature", 0.55)
    teacher.slide("temperature", 2)
    wild = teacher.uncover()
    teacher.slide("temperature", 0)
    assert teacher.new_seed() == teacher.new_seed() != [wild]
    teacher.press("Reset")

    teacher.next_lesson(24)
    teacher.solve("top_k", 5)
    teacher.slide("top_k", 1)
    assert teacher.new_seed() == teacher.new_seed()

    teacher.next_lesson(28)
    teacher.solve("top_p", 0.42)
    teacher.slide("top_p", 0.9)
    for prompt, kept in (("I would like a cup of", "2"), ("My name is", r"(9\d\d|1,0\d\d)")):
        teacher.type(prompt)
        teacher.sees(re.compile(f"Top-p keeps {kept} tokens"))

    teacher.next_lesson(34)
    teacher.solve("repetition", 1.1)
    teacher.slide("repetition", 1)
    teacher.slide("frequency", 0.1)
    assert teacher.texts.inner_text().split("↵")[0].count("likes fish") == 4
    teacher.press("Open in Explore")
    page.locator(".explore summary", has_text="More samplers").click()
    expect(page.get_by_role("slider", name="frequency")).to_have_value("0.1")
    explore.slide("presence", 1)
    expect(explore.chart).to_be_in_viewport(ratio=1)
    page.keyboard.press("PageUp")

    teacher.at(39)
    tab.get_by_role("link", name="Lesson 5").click()
    tab.get_by_role("link", name="Compare many samples").click()
    cold, hot = (page.get_by_role("region", name=f"temperature {value}", exact=True) for value in (0, 1.5))
    expect(cold).to_contain_text("diversity 0%")
    expect(cold.locator(".written").first).to_be_in_viewport()
    expect(hot.locator(".written").first).to_be_hidden()
    page.keyboard.press("PageDown")
    expect(hot.locator(".written").first).to_be_in_viewport()
    page.keyboard.press("PageDown")
    expect(tab.get_by_role("heading", level=2)).to_have_text("Temperature")
    assert not teacher.rows


def test_part_2(page, server):
    teacher = Teacher(page, f"{server.url}?lesson=double-softmax", 2)
    tab, explore, headline = teacher.tab, teacher.explore, teacher.headline
    teacher.at(0)
    teacher.press("Explore")
    expect(explore.candidates.first).to_be_visible()
    explore.step(5)
    explore.slide("temperature", 1.2)
    explore.slide("top_p", 0.5)
    expect(page.locator(".explore .why")).to_be_in_viewport(ratio=1)
    explore.candidates.first.hover()
    expect(page.get_by_role("button", name="PNG")).to_have_count(0)

    page.keyboard.press("PageDown")
    teacher.at(4)
    for times, said in ((0, "not probabilities"), (1, "Once is right"), (4, "forgotten"), (2, "past 0.0055%")):
        teacher.slide("softmaxes", times)
        expect(headline).to_contain_text(said)
    teacher.uncover()
    teacher.type("One, two, three, four, five,")
    teacher.uncover()
    page.reload()
    expect(headline).to_contain_text("The texts part")
    expect(teacher.texts.last).to_be_hidden()
    for _ in range(2):
        page.keyboard.press("PageDown")
    for shown in (teacher.texts.last, teacher.answer, headline):
        expect(shown).to_be_visible()
        page.keyboard.press("PageUp")
        expect(shown).to_be_hidden()

    teacher.next_lesson(11)
    teacher.slide("top_p", 1)
    expect(headline).to_contain_text("The texts are the same")
    teacher.slide("top_p", 0.99)
    right, wrong = (float(facts.split()[1]) for facts in tab.locator(".facts").all_inner_texts())
    assert wrong > right + 1

    teacher.next_lesson(16)
    expect(headline).to_contain_text("The texts are the same")
    teacher.slide("added to every logit", -100)
    expect(headline).to_contain_text(">99.9%")
    teacher.press("Reset")
    teacher.press("Show it on distilgpt2")
    expect(headline).to_contain_text(">99.9%")

    teacher.next_lesson(21)
    teacher.slide("repetition", 2.5)
    assert teacher.uncover().count("chased the ball") > 1

    teacher.next_lesson(25)
    right, wrong = zip(*(teacher.new_seed() for _ in range(3)), strict=True)
    assert len(set(wrong)) == 1 < len(set(right))

    teacher.next_lesson(28)
    for temperature, kept in ((1.8, r"(9\d\d|1,0\d\d) tokens"), (1, "9 tokens"), (0.5, "1 token")):
        teacher.slide("temperature", temperature)
        expect(tab.locator(".facts")).to_contain_text([re.compile(f"; {kept} "), "; 9 tokens"])

    teacher.next_lesson(32)
    for padding, said in ((0, "The texts are the same"), (1, "The texts part")):
        teacher.slide("padding", padding)
        expect(headline).to_contain_text(said)

    teacher.next_lesson(35)
    for prompt, said in (("The opposite of hot is", "The texts part"), ("The Second World War ended in", "No harm")):
        teacher.type(prompt)
        expect(headline).to_contain_text(said)
    assert teacher.uncover().startswith("1945")

    teacher.at(38)
    teacher.press("Explore")
    explore.slide("temperature", 0.8)
    explore.slide("top_p", 0.9)
    page.locator(".explore summary", has_text="Switch on a bug").click()
    page.get_by_role("checkbox", name="Top-k, then argmax").check()
    count = explore.tokens.count()
    teacher.press("Run 20")
    expect(explore.tokens).to_have_count(count + 20)

    teacher.at(43)
    page.keyboard.press("PageUp")
    expect(headline).to_be_visible()
    page.keyboard.press("PageDown")
    expect(tab.get_by_role("heading", name="The fix")).to_be_in_viewport()
    teacher.press("Copy")
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    assert not teacher.rows
