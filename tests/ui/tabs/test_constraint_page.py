import json
import re

from playwright.sync_api import expect

from tests.ui.explore_page import Explore
from tests.ui.tab_page import TabPage


def open_control(page):
    page.locator("details.constraint:visible > summary").click()
    return page.locator("details.constraint:visible")


def test_an_example_writes_valid_json_that_a_link_reopens_with_its_marks(page, new_page, server):
    explore = Explore(page, server.url)
    open_control(page)
    explore.button("A person, as JSON").click()
    line = page.locator(".mask-line [role=status]")
    expect(line).to_contain_text("The schema allows")
    page.get_by_role("button", name=re.compile(r"^Run \d+$")).click()
    expect(line).to_have_text("The text has ended, and satisfies the schema.")
    written = page.get_by_label("The text so far").locator("strong")
    expect(written).to_contain_text("}")
    assert list(json.loads(written.inner_text().rpartition("<")[0])) == ["name", "age"]

    other = Explore(new_page(), explore.share())
    expect(other.page.locator('[data-mask*="="]', has_text=re.compile("^age$"))).to_have_count(1)
    expect(other.page.locator("details.constraint .badge")).to_have_text("JSON schema")


def test_a_mistake_keeps_what_was_typed_and_a_token_that_breaks_it_can_be_taken_back(page, server):
    explore = Explore(page, server.url)
    explore.step()
    control = open_control(page)
    control.get_by_label("kind of constraint").select_option("regex")
    box = control.get_by_role("textbox")
    box.fill("#(1")
    explore.button("Apply").click()
    expect(control.get_by_role("alert")).to_contain_text("at character 2: unclosed group")
    expect(box).to_have_value("#(1")

    box.fill("#1")
    explore.button("Apply").click()
    expect(explore.tokens.last).to_have_attribute("data-mask", "✕")
    expect(page.locator(".mask-line")).to_contain_text(
        "New token 1 breaks the regex: at the start the regex needs `#1`"
    )
    explore.button("Back").click()
    explore.step()
    expect(explore.tokens.last).to_have_attribute("data-mask", "▲=")
    control.get_by_label("kind of constraint").select_option("")
    expect(page.locator("[data-mask], .mask-line:visible")).to_have_count(0)


def test_every_beam_of_a_search_keeps_to_the_constraint(page, server):
    tab = TabPage(page, server, "search")
    expect(tab.root.get_by_test_id("beam-tree")).to_contain_text("·lighthouse")
    open_control(page)
    tab.root.get_by_role("button", name="Three cities").click()
    ended = re.compile(r"^\d\s*(New Haven|New Delhi|Chicago)\s*end of text")
    expect(tab.root.locator(".beams tbody tr")).to_have_text([ended] * 4)
