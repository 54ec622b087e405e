"""An encoder-decoder in Chromium, on the tiny samples."""

import json

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

import playground
from tests.models.encoder_decoder.support import SAMPLES, load
from tests.ui.explore_page import Explore
from tests.ui.support import serving

TEXT, SPEECH = (str(SAMPLES / name) for name in ("t5-merged", "whisper-merged"))


def assert_shows(explore, model, ids):
    wanted = np.sort(playground.apply(model.logits(ids)[-1]).probs)[::-1][:3]
    expect(explore.chart.locator(".cell.model").first).to_be_visible()
    explore.page.wait_for_function(
        "([chart, top]) => Math.abs(chart.querySelector('.cell.model').dataset.value / top - 1) < 1e-3",
        arg=[explore.chart.element_handle(), float(wanted[0])],
    )
    np.testing.assert_allclose(explore.bars()[0][:3], wanted, rtol=1e-3)


def choose_audio(explore, name, content):
    with explore.page.expect_file_chooser() as chooser:
        explore.button("Choose audio…").click()
    chooser.value.set_files({"name": name, "mimeType": "audio/wav", "buffer": content})


def test_the_prompt_box_holds_a_text_source_which_a_link_keeps(page, new_page):
    with serving(TEXT) as running:
        explore = Explore(page, running.url)
        explore.type("the cat")
        assert_shows(explore, load("t5-merged").with_source("the cat"), [1])
        explore.step(2)
        ids = [node["id"] for node in json.loads(explore.download("Save run"))["nodes"]]
        copy = Explore(new_page(), explore.share())
        expect(copy.page.get_by_role("textbox", name="Prompt")).to_have_value("the cat")
        assert_shows(copy, load("t5-merged").with_source("the cat"), ids)


@pytest.mark.process
def test_audio_is_chosen_played_and_asked_for_again(page, new_page, tmp_path):
    soundfile.write(file := tmp_path / "talk.wav", np.sin(np.arange(3 * 8000) ** 1.1 / 9) / 2, 8000)
    model = load("whisper-merged").with_source(f"{file}#t=2,2.5")
    with serving(SPEECH) as running:
        explore = Explore(page, running.url)
        choose_audio(explore, "notes.wav", b"some notes")
        expect(explore.error).to_contain_text("notes.wav is not audio")
        choose_audio(explore, "talk.wav", file.read_bytes())
        expect(explore.error).to_contain_text("talk.wav lasts 3.00 seconds")
        for name, value in (("From second", "2"), ("To second", "2.5")):
            page.get_by_role("spinbutton", name=name).fill(value)
            page.keyboard.press("Enter")
        assert_shows(explore, model, [1])
        page.wait_for_function("document.querySelector('.explore audio').duration === 0.5")

        for key, _ in running.services.memo.items():  # As after a restart.
            running.services.memo.pop(key)
        explore.step()
        saved = explore.download("Save run")
    assert json.loads(saved)["source"] == model.source.reference
    with serving(SPEECH) as elsewhere:
        copy = Explore(new_page(), elsewhere.url)
        copy.open_run(saved)
        expect(copy.page.get_by_text("This needs the audio file talk.wav").first).to_be_visible()
        choose_audio(copy, "renamed.wav", file.read_bytes())
        assert_shows(copy, model, [node["id"] for node in json.loads(saved)["nodes"]])
