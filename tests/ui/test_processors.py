"""A user's processors on the page: `launch` and `serve --plugin`."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import playground
from playground import PlaygroundError, Settings
from playground.decoding.formats.run_file import read_link
from playground.serving.plugin_file import load_plugins
from tests.processes import free_port, serve_command, started
from tests.support import EXPORTS
from tests.ui.explore_page import Explore
from tests.ui.support import Running

TINY = str(EXPORTS / "safetensors-llama3")
EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin.py"
PLACE = {"model": "safetensors-llama3", "ids": [5, 6], "prompt_length": 2}


def favour(input_ids, logits, strength=50.0):
    """Lift token 7."""
    if strength > 90:
        raise ValueError("too strong")
    logits[7] += strength
    return logits


def launched(*arguments, **options):
    return playground.launch(*arguments, port=free_port(), open_browser=False, block=False, **options)


@pytest.fixture(scope="module")
def run(tiny):
    return playground.generate(tiny, "Hi", Settings(temperature=0.9, seed=3), 3, processors=[favour])


@pytest.fixture(scope="module")
def served(run):
    with launched(run) as page:
        yield page


def test_a_request_can_only_name_the_servers_processors(served):
    server = Running(served.url.partition("#")[0], None)
    assert server.call("explore/step", **PLACE, processors={"favour": {}})["id"] == 7
    assert server.call("explore/step", **PLACE, processors={"favour": {"strength": -50}})["id"] != 7
    for processors, message in [
        ({"other": {}}, "no processor named 'other'"),
        ({"favour": {"logits": 1}}, "no numeric argument"),
        ({"favour": {"strength": 95}}, "favour raised ValueError at line"),
    ]:
        assert message in server.refusal("explore/step", **PLACE, processors=processors)
    figure = server.call("explore/sweep", **PLACE, processors={"favour": {}}, setting="favour.strength")
    line = next(line for line in figure["data"] if "◀" in line["name"])
    assert (line["y"][0] < 0.1, line["y"][20], line["y"][-1]) == (True, pytest.approx(1), None)
    assert "favour raised" in figure["layout"]["annotations"][1]["text"]
    search = {"model": PLACE["model"], "prompt": "Hi", "settings": {"strategy": "beam", "num_beams": 2}, "steps": 2}
    assert "favour" in server.call("search/beams", search=search)["notes"][-1]


def test_it_has_sliders_views_and_a_place_in_the_order_and_the_run_survives_its_fault(served, run, page):
    explore = Explore(page, served.url)
    length = len(run.prompt_ids) + 3
    expect(explore.tokens).to_have_count(length)
    stages = explore.view("Stages")
    expect(stages.get_by_role("columnheader")).to_have_text(["token", "model", "favour", "temperature 0.9"])
    expect(stages).to_contain_text("under favour: with strength 50, its logit goes from")
    explore.unfold("More samplers")
    page.get_by_role("button", name="Run favour later").click()
    expect(stages.get_by_role("columnheader")).to_have_text(["token", "model", "temperature 0.9", "favour"])
    expect(explore.status).to_contain_text("write the same text")
    explore.slide("strength", 0)
    expect(explore.status).to_contain_text("would have been")

    explore.slide("strength", 95)
    expect(page.locator(".no-chart")).to_contain_text("The processor favour raised ValueError")
    expect(explore.tokens).to_have_count(length)
    page.get_by_role("checkbox", name="favour").uncheck()
    expect(stages.get_by_role("columnheader")).to_have_text(["token", "model", "temperature 0.9"])
    expect(explore.error).to_have_count(0)
    explore.step()
    saved = json.loads(explore.download("Save run"))
    assert (saved["version"], [each["processors"] for each in saved["samplers"]]) == (
        4,
        [{"favour": {"strength": 50}}, {}],
    )
    assert b"favour" in explore.download("HTML")
    explore.slide("strength", 5)
    expect(page.get_by_role("checkbox", name="favour")).to_be_checked()
    explore.button("All off").click()
    expect(stages.get_by_role("columnheader")).to_have_text(["token", "model"])


def test_a_server_without_it_says_so_and_keeps_the_tokens(served, run, tiny, page):
    with launched(tiny) as plain:
        explore = Explore(page, f"{plain.url}#{served.url.partition('#')[2]}")
        expect(page.locator(".processors")).to_contain_text("a processor that this page lacks: favour")
        explore.step()
        saved = json.loads(explore.download("Save run"))
        assert [node["id"] for node in saved["nodes"][:-1]] == [*run.prompt_ids, 7, 7, 7]
        assert saved["samplers"][0]["processors"] == {"favour": {"strength": 50}}
        assert b"processor favour strength=50" in explore.download("HTML")


@pytest.mark.parametrize(
    "settings",
    [Settings(strategy="greedy", repetition_penalty=2), Settings(strategy="beam", num_beams=3, length_penalty=2)],
)
def test_the_page_opens_on_a_search_with_its_beams_as_branches(tiny, settings):
    run = playground.generate(tiny, "Hi", settings, 4)
    with launched(tiny, run) as page:
        saved = read_link(page.url.partition("#run=")[2])
    assert [node.id for node in saved.path()] == run.prompt_ids + run.token_ids
    assert len(saved.nodes) - len({node.parent for node in saved.nodes}) + 1 == len(run.beams)
    greedy = {"temperature": 0, "repetition_penalty": 2} if settings.strategy == "greedy" else {}
    assert (saved.sampler.settings, saved.prompt.text) == ({"seed": 0} | greedy, "Hi")


@pytest.mark.process
def test_a_script_serves_until_it_is_stopped():
    port = free_port()
    script = f"import playground; playground.launch({TINY!r}, port={port}, open_browser=False)"
    with started([sys.executable, "-c", script], port):
        assert Running(f"http://127.0.0.1:{port}/", None).call("shell/config")["processors"] == {}


def test_a_plugin_file_offers_its_own_public_processors(tmp_path):
    source = (
        "def mine(input_ids, logits): return logits + 1\ndef softmax(logits, axis=0): ...\ndef _own(ids, logits): ..."
    )
    (file := tmp_path / "mine.py").write_text(f"from examples.plugin import top_a\n{source}")
    (mine,) = load_plugins([file])
    assert mine.function(None, np.zeros(1)) == 1
    (file := tmp_path / "listed.py").write_text(f"{source}\nprocessors = [_own]")
    assert [each.name for each in load_plugins([file, EXAMPLE])] == ["_own", "top_a"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "has no processor"),
        ("\n1 / 0", "ZeroDivisionError at line 2 of bad.py"),
        ("def (", "SyntaxError.*line 1"),
    ],
)
def test_a_bad_plugin_file_is_refused_with_the_cause(tmp_path, source, message):
    (file := tmp_path / "bad.py").write_text(source)
    with pytest.raises(PlaygroundError, match=message):
        load_plugins([file])


@pytest.mark.process
def test_serve_takes_a_plugin():
    port = free_port()
    with started(serve_command(port, "--model", TINY, "--hosted", "--plugin", str(EXAMPLE)), port):
        server = Running(f"http://127.0.0.1:{port}/", None)
        assert server.call("explore/stages", **PLACE, processors={"top_a": {"a": 1}})["columns"] == ["model", "top_a"]
