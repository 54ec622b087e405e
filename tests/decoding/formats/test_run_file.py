"""Saved runs and links."""

import base64
import contextlib
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import PlaygroundError
from playground.decoding.formats.run_file import read_file, read_link
from tests.support import SAMPLES

FILE = (SAMPLES / "run-v1.json").read_bytes()
LINK = (SAMPLES / "link-v1.txt").read_text().strip()


def link_of(text):
    return "1." + base64.urlsafe_b64encode(zlib.compress(text.encode())).decode().rstrip("=")


def without_probs(run):
    """A link keeps three figures of them."""
    return run.model_dump(exclude={"nodes": {"__all__": {"prob"}}})


def test_the_version_1_file_opens_whole():
    run = read_file(FILE)
    assert json.loads(run.to_json()) == json.loads(FILE) | {"version": 4}
    assert run.to_link().startswith("4.")
    assert [node.id for node in run.path()] == [1212, 318, 257, 1332, 286, 1771, 262]


def test_the_version_1_link_holds_the_same_run():
    assert without_probs(read_link(LINK)) == without_probs(read_file(FILE))


def test_the_version_3_file_holds_its_tokens_bytes():
    run = read_file((SAMPLES / "run-v3.json").read_bytes())
    assert b"".join(bytes.fromhex(run.pieces[node.id]) for node in run.path()) == b"Hi there,"
    assert read_link((SAMPLES / "link-v3.txt").read_text().strip()) == run
    assert read_link(run.to_link()) == run.model_copy(update={"version": 4})


def test_the_version_4_link_holds_its_models_fingerprint():
    run = read_link((SAMPLES / "link-v4.txt").read_text().strip())
    assert len(run.fingerprint.split()) == 9
    changes = {"version": 4, "fingerprint": run.fingerprint}
    assert without_probs(run) == without_probs(read_file(FILE)) | changes


def test_the_version_2_file_and_link_hold_a_conversation():
    file = (SAMPLES / "run-v2.json").read_bytes()
    run = read_file(file)
    assert json.loads(run.to_json()) == json.loads(file) | {"version": 4}
    assert [turn.content for turn in run.conversations[1].turns][2:] == [
        "Two plus two is equal to four.",
        "And 3+3?",
        "",
    ]
    assert without_probs(read_link((SAMPLES / "link-v2.txt").read_text().strip())) == without_probs(run)


def test_a_link_keeps_a_random_number_that_its_seed_does_not_give():
    document = json.loads(FILE)
    document["nodes"][4]["number"] = 0.25
    assert read_link(read_file(json.dumps(document).encode()).to_link()).nodes[4].number == 0.25


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_opens(encoding):
    assert read_file(FILE.decode().replace("\n", "\r\n").encode(encoding)) == read_file(FILE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run.update(version=5), "newer Logit Playground.*version 5"),
        (lambda run: run.pop("version"), "no version"),
        (lambda run: run.pop("format"), "not a saved run"),
        (lambda run: run.update(leaf=99), "selected position"),
        (lambda run: run["nodes"][2].update(parent=5), "node 2 does not follow"),
        (lambda run: run["nodes"][2].update(id=50257), "past the vocabulary"),
        (lambda run: run["nodes"][4].update(sampler=7), "not there"),
        (lambda run: run["nodes"][2].update(conversation=0), "names a conversation"),
        (lambda run: run["sampler"]["settings"].update(top_p=3), "top_p must be"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(change, message):
    document = json.loads(FILE)
    change(document)
    with pytest.raises(PlaygroundError, match=message):
        read_file(json.dumps(document).encode())


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("", "damaged"),
        (LINK[:-5], "cut short"),
        ("5" + LINK[1:], "newer"),
        ("2" + LINK[1:], "damaged"),
        (link_of("[]"), "damaged"),
        (link_of("[" * 100_000), "damaged"),
        (link_of(" " * 3_000_000), "more than the 2 MB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_damaged_link_is_refused_with_the_cause(link, message):
    with pytest.raises(PlaygroundError, match=message):
        read_link(link, 2 * 2**20)


@given(st.integers(0, len(LINK) - 1), st.text(max_size=2))
def test_a_mistyped_link_never_opens_as_another_run(place, text):
    with contextlib.suppress(PlaygroundError):
        assert read_link(LINK[:place] + text + LINK[place + 1 :]) == read_link(LINK)


def test_a_run_with_a_processor_keeps_its_name_numbers_and_place():
    run = read_file((SAMPLES / "run-v3-processors.json").read_bytes())
    assert run.sampler.processors == {"top_a": {"a": 0.2}}
    assert run.sampler.settings["order"] == ["temperature", "top_a()"]
    assert read_link(link := run.to_link()) == run.model_copy(update={"version": 4})
    assert link.startswith("4.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_an_editor_saved_again_keeps_its_text(encoding):
    document = json.loads(FILE)
    document["prompt"]["text"] = "café “au lait”"
    text = json.dumps(document, ensure_ascii=False, indent=2).replace("\n", "\r\n")
    assert read_file(text.encode(encoding)).prompt.text == "café “au lait”"


def test_a_run_whose_schema_has_a_key_that_is_now_refused_still_opens():
    document = json.loads(FILE)
    document["sampler"]["settings"]["json_schema"] = '{"type": "null", "max": 3}'
    schema = read_file(json.dumps(document).encode()).sampler.settings["json_schema"]
    assert json.loads(schema) == {"type": "null", "x-max": 3}
