"""An encoder-decoder's source, through the page's handlers."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile

import playground
from playground import PlaygroundError, Settings
from playground.decoding.formats.run_file import read_file, read_link
from playground.decoding.formats.saving import saved_run
from playground.resources import SPEECH
from playground.ui.audio import keep_source
from playground.ui.errors import RequestError
from playground.ui.model_list import ModelSpec
from playground.ui.routes import ROUTES
from playground.ui.services import Services
from tests.models.encoder_decoder.support import count_encoder_runs, expected, load
from tests.support import SAMPLES

CLIP = "speech.flac#t=0.5,1.5"


class Page:
    def __init__(self, name):
        self.model = load(name)
        self.services = Services.create([ModelSpec.holding(self.model)])
        self.name = self.services.models.default

    def __call__(self, name, *files, **request):
        *_, (last, _) = ROUTES[name].results(json.dumps(request), self.services, *files)
        return json.loads(last)

    def write(self, source, count):
        ids = self("explore/prompt", model=self.name, text=source)["ids"]
        place = {"model": self.name, "source": source, "prompt_length": len(ids), "settings": {"seed": 1}}
        for _ in range(count):
            ids.append(self("explore/step", ids=ids, **place)["id"])
        return ids


@pytest.mark.parametrize(
    ("name", "typed", "source"), [("t5-merged", "the cat", "the cat"), ("whisper-merged", CLIP, f"{SPEECH}#t=0.5,1.5")]
)
def test_steps_and_searches_write_what_generate_writes(name, typed, source, monkeypatch):
    page = Page(name)
    run = playground.generate(load(name), source, Settings(seed=1), 4)
    beams = Settings(strategy="beam", num_beams=2)
    best = playground.generate(load(name), source, beams, 3)
    encoder_runs = count_encoder_runs(monkeypatch)
    assert page.write(typed, 4) == run.prompt_ids + run.token_ids
    search = {"model": page.name, "prompt": typed, "steps": 3, "settings": beams.to_dict()}
    assert page("search/beams", search=search)["beams"][0]["token_ids"] == best.token_ids
    assert page("search/samples", search=search | {"settings": {}}, setting="top_k", values=[1], seeds=[1])["columns"]
    assert page("compare/cache", model=page.name, prompt=typed, new_tokens=2)["positions"]
    assert len(encoder_runs) == 1


def test_text_is_never_a_path_on_the_server():
    page = Page("whisper-merged")
    for route, request in [("explore/prompt", "text"), ("shell/heard", "source"), ("compare/cache", "prompt")]:
        with pytest.raises(PlaygroundError, match="speech, not text"):
            page(route, model=page.name, **{request: f"{SPEECH}#t=0,1"})


@pytest.mark.process
def test_an_upload_is_heard_in_the_part_that_is_chosen():
    page, file = Page("whisper-merged"), io.BytesIO()
    samples = np.sin(np.arange(3 * 6400) ** 1.1 / 9) / 2
    soundfile.write(file, samples, 6400, format="wav")
    digest = page("shell/add_audio", file.getvalue())
    with pytest.raises(PlaygroundError, match=r"talk.wav lasts 3.00 seconds.* from 0 to 1\."):
        page.write(f"talk.wav sha256:{digest}", 0)
    wav = page("shell/heard", model=page.name, source=f"talk.wav#t=1,2 sha256:{digest}")
    heard, rate = soundfile.read(io.BytesIO(base64.b64decode(wav)))
    assert rate == 6400
    np.testing.assert_allclose(heard, samples[6400:12_800], atol=1e-3)
    with pytest.raises(PlaygroundError, match=r"notes.wav is not audio"):
        page.write(f"notes.wav sha256:{page('shell/add_audio', b'some notes')}", 0)


def test_a_saved_run_holds_its_text_source():
    saved, page = read_file((SAMPLES / "run-v4-source.json").read_bytes()), Page("t5-merged")
    assert saved.source == read_link(saved.to_link()).source == "the cat"
    assert page.write(saved.source, 4) == [node.id for node in saved.path()]
    assert saved_run(playground.generate(page.model, "the cat", Settings(seed=1), 4), page.name) == saved
    assert "<h2>The source</h2>" in page("explore/report", run=saved.model_dump(exclude_none=True))


def test_ids_are_saved_only_if_their_text_encodes_to_them():
    model = load("random-marian")
    assert saved_run(playground.generate(model, model.encode("the cat"), None, 1), "m").source == "the cat"
    with pytest.raises(PlaygroundError, match="no text encodes to"):
        saved_run(playground.generate(model, model.encode("the cat")[:-1], None, 1), "m")


def test_a_saved_run_names_its_audio_and_opens_without_it():
    page = Page("random-whisper")
    run = playground.generate(page.model, expected("random-whisper")["source"], Settings(seed=1), 2)
    saved = saved_run(run, page.name)
    assert saved.source.startswith("log-mel features sha256:")
    assert page("explore/admit", run=saved.model_dump(exclude_none=True))
    with pytest.raises(RequestError, match="log-mel features", check=lambda error: error.kind == "missing-audio"):
        page.write(saved.source, 2)
    keep_source(page.services.memo, run.model.source)
    assert page.write(saved.source, 2) == run.prompt_ids + run.token_ids
    report = page("explore/report", run=saved.model_dump(exclude_none=True))
    assert '"label": "suppressed tokens", "allowed"' in report.replace('":"', '": "').replace('","', '", "')
