"""Explore under quick hands, and keeping their work."""

import json

from playwright.sync_api import expect

from tests.support import SAMPLES
from tests.ui.explore_page import Explore
from tests.ui.support import CLIENT


def test_quick_keys_double_clicks_and_the_keyboard(page, server, smol):
    explore = Explore(page, server.url)
    start = explore.tokens.count()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)  # Back would cancel every step once a wait is slow.
    page.keyboard.type("s" * 12 + "bb")
    expect(explore.tokens).to_have_count(start + 10)
    page.clock.resume()
    page.keyboard.type("bbb2")
    expect(explore.tokens.nth(start + 7)).to_contain_class("forced")
    expect(explore.tokens).to_have_count(start + 8)
    run = json.loads(explore.download("Save run"))
    before = [node["id"] for node in run["nodes"][: start + 7]]
    assert run["nodes"][run["leaf"]]["id"] == smol.logits(before)[-1].argsort()[-2]

    # The second click comes after the next list has been drawn.
    explore.candidates.first.click()
    expect(explore.tokens).to_have_count(start + 9)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    explore.candidates.first.dblclick()
    expect(explore.tokens).to_have_count(start + 10)
    explore.download("CSV")  # It waits its turn behind any further step.
    expect(explore.tokens).to_have_count(start + 10)

    tree = explore.view("Branches")
    tree.locator('[role=treeitem][tabindex="0"]').focus()
    for key in ("Home", "ArrowLeft", "ArrowRight", "ArrowRight", "Enter"):  # To the fork, and into the first branch.
        page.keyboard.press(key)
    expect(explore.tokens.nth(start + 7)).to_contain_class("drawn")
    expect(explore.tokens.nth(start + 8)).to_have_attribute("aria-selected", "true")

    page.get_by_label("Tokens to run").fill("3000")
    explore.button("Run 3000").press("Enter")
    expect(explore.tokens.nth(start + 11)).to_be_attached()
    expect(explore.button("Run 3000")).to_be_focused()
    assert "#run=4." in explore.share()
    expect(explore.button("Run 3000")).to_be_enabled()


def test_a_new_stop_string_is_marked_and_replaced_work_can_be_had_back(page, server):
    explore = Explore(page, server.url)
    start, prompt = explore.tokens.count(), page.get_by_role("textbox", name="Prompt")
    explore.step(4)
    tokens = explore.tokens.all_inner_texts()
    page.get_by_text("More samplers").click()
    stop = page.get_by_role("textbox", name="stop")
    stop.fill(tokens[start + 1].strip("·"))
    stop.blur()
    expect(explore.status).to_contain_text(f"ends before the marked “{tokens[start + 2]}”. The text reached a stop")
    explore.button("End it there").click()
    expect(explore.tokens).to_have_text(tokens[: start + 2])
    expect(explore.button("Step")).to_be_disabled()

    page.keyboard.type("bbbb")
    expect(explore.tokens.nth(start - 2)).to_have_attribute("aria-selected", "true")
    prompt.press("Enter")
    expect(page.get_by_role("option", name="next", exact=True)).to_have_attribute("aria-selected", "true")
    explore.step()

    explore.prompt("One edit")
    explore.step()
    explore.prompt("Another edit")
    page.reload()
    menu = page.get_by_label("Earlier runs")
    expect(menu.get_by_role("option")).to_have_count(3)
    menu.select_option(index=2)
    expect(explore.tokens).to_have_text(tokens[: start + 1])
    expect(explore.view("Branches")).to_contain_text(tokens[-1])
    expect(menu.get_by_role("option")).to_have_count(2)


def test_a_hosted_server_can_save_and_share_whatever_it_opens(hosted):
    def open_file(count):
        run = json.loads((SAMPLES / "run-v2.json").read_bytes())
        node = {"id": 100, "parent": 5, "how": "drawn", "number": 0.123456789012345, "sampler": 0, "prob": 1 / 3}
        run["nodes"] += [node] * count
        content, headers = json.dumps(run, indent=1), {"content-type": "application/octet-stream"}
        return CLIENT.post(f"{hosted.url}live/explore/open_file", content=content, headers=headers).json()

    assert "works with runs of up to 2 MB" in open_file(22_000)["error"]
    run = open_file(20_000)
    hosted.call("explore/admit", run=run)
    assert json.loads(hosted.call("explore/save", run=run)) == run | {"version": 4}
    assert len(hosted.call("explore/open_link", link=hosted.call("explore/link", run=run))["nodes"]) > 20_000
