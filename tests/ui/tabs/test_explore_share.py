"""Links, files, exports, reloads and restarts, in Chromium."""

import csv
import io
import json

import pytest
from playwright.sync_api import expect

from tests.processes import free_port, serve_command, started
from tests.support import SAMPLES
from tests.ui.explore_page import Explore

FILE = (SAMPLES / "run-v1.json").read_bytes()
LINK = (SAMPLES / "link-v1.txt").read_text().strip()
SAMPLE_TOKENS = ["This", "·is", "·a", "·test", "·of", "·whether", "·the"]


@pytest.fixture
def explore(page, server):
    return Explore(page, server.url)


def expect_the_sample(explore):
    page = explore.page
    expect(explore.tokens).to_have_text(SAMPLE_TOKENS)
    expect(explore.tokens.nth(5)).to_have_attribute("aria-selected", "true")
    expect(page.get_by_label("Model", exact=True)).to_have_value("distilgpt2")
    expect(page.get_by_role("slider", name="top_k")).to_have_value("5")
    expect(page.get_by_text("broken on purpose")).to_be_visible()
    expect(page.get_by_text("198 banned")).to_be_attached()
    expect(explore.view("Branches")).to_contain_text("·potential")


def test_a_version_1_link_opens(page, server):
    expect_the_sample(Explore(page, f"{server.url}#run={LINK}"))


def test_a_version_1_file_opens_and_saves_whole(explore):
    explore.open_run(FILE)
    expect_the_sample(explore)
    saved, sample = json.loads(explore.download("Save run")), json.loads(FILE)
    probs = [[node.pop("prob", 0) for node in run["nodes"]] for run in (saved, sample)]
    assert saved.pop("fingerprint")
    assert saved == sample | {"version": 4}
    assert probs[0] == pytest.approx(probs[1], rel=3e-3)


def test_a_link_opens_on_another_instance_and_a_reload_loses_nothing(explore, page, new_page, hosted):
    explore.step(3)
    explore.slide("temperature", 1.25)
    explore.tokens.nth(8).click()
    expect(explore.chart).to_contain_text("drawn")
    tokens, bars, link = explore.tokens.all_inner_texts(), explore.bars(), explore.share()
    page.reload()
    for copy in (explore, Explore(new_page(), hosted.url + link[link.index("#") :])):
        expect(copy.tokens).to_have_text(tokens)
        expect(copy.chart).to_contain_text("drawn")
        expect(copy.page.get_by_role("slider", name="temperature")).to_have_value("1.25")
        assert copy.bars()[1] == pytest.approx(bars[1], abs=1e-3)


def test_a_damaged_or_newer_run_is_refused_and_the_present_one_stays(explore, page):
    explore.step()
    tokens = explore.tokens.all_inner_texts()
    for content, message in [
        (FILE[:200], "cut short"),
        (FILE.replace(b'"version": 1', b'"version": 5'), "newer Logit Playground"),
        (FILE.replace(b'"distilgpt2"', b'"/some/folder"'), "no model named"),
    ]:
        explore.open_run(content)
        expect(explore.error).to_contain_text(message)
    page.evaluate("link => location.hash = link", f"run={LINK[:-20]}")
    expect(explore.error).to_contain_text("link is damaged")
    expect(explore.tokens).to_have_text(tokens)


def test_exports(explore, page, new_page, tmp_path):
    explore.prompt("</script><img src=x onerror=alert(1)> x=1")
    tokens = explore.tokens.all_inner_texts()
    explore.tokens.nth(len(tokens) - 2).click()
    expect(explore.chart).to_contain_text("in the text")
    rows = list(csv.DictReader(io.StringIO(explore.download("CSV").decode("utf-8-sig"))))
    assert (rows[0]["model"], rows[0]["text_before"]) == (
        "SmolLM2-135M-Instruct",
        "</script><img src=x onerror=alert(1)> x",
    )
    assert json.loads(rows[0]["settings"]) == {"temperature": 0.8, "top_p": 0.9, "seed": 7}
    assert "'=" in [row["token"] for row in rows]
    assert [float(row["prob"]) for row in rows] == pytest.approx(explore.bars()[0][:-1])

    explore.candidates.first.hover()
    assert explore.download("PNG").startswith(b"\x89PNG")
    assert b"After the sampler" in explore.download("SVG")

    report = tmp_path / "run.html"
    report.write_bytes(explore.download("HTML"))
    offline = Explore(new_page(offline=True), report.as_uri())
    expect(offline.tokens).to_have_text(tokens)
    assert offline.bars()[0] == pytest.approx(explore.bars()[0])


def test_a_signed_in_page_carries_on_when_the_server_is_killed_and_restarted(page):
    port = free_port()
    command = serve_command(port, "--model", "distilgpt2", "--hosted", "--password", "open sesame")
    with started(command, port):
        page.goto(f"http://127.0.0.1:{port}/")
        page.locator("input[type=text]").fill("a student")
        page.locator("input[type=password]").fill("open sesame")
        page.keyboard.press("Enter")
        explore = Explore(page)
        expect(explore.chart).to_contain_text("next")
        explore.step(3)
        tokens = explore.tokens.all_inner_texts()
        explore.button("Back").click()
        expect(explore.tokens).to_have_text(tokens[:-1])
    explore.slide("top_k", 100)
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    with started(command, port):
        explore.slide("top_k", 0)
        explore.step()
        expect(explore.tokens).to_have_text(tokens)
