"""Recording what a site shows before its model is loaded, by sending the page's requests to the real handlers.

Two things are kept. The logits that the handlers read let the browser's Python follow every slider. The handlers'
answers let the page draw before that Python has started. They also hold the lessons' texts, whose logits would be too
large.
"""

import html
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from playground.convert.names import LOGITS, Progress
from playground.errors import PlaygroundError
from playground.models import Model
from playground.models.runtime.decoder import Decoder
from playground.models.runtime.graph import CacheSlot
from playground.models.runtime.session import Array
from playground.sampling import SPECS
from playground.static_site.bundle import Bundle, SiteServices
from playground.static_site.recorded_session import ROWS, RecordedSession, row_name
from playground.ui.routes import ROUTES

Json = Any

#: Step works this many times on the first screen before it needs the model.
FIRST_STEPS = 8
#: A pitfall's texts are recorded at every stop of a dial that has no more stops than this.
_MOST_DIAL_STOPS = 10


class Answers(TypedDict):
    """assets/js/site/answers.js looks a request up in this."""

    #: By route: the values of the fields that a request may leave out.
    defaults: dict[str, dict[str, Json]]
    #: The model's. A request means the same with it and without it.
    fingerprint: str
    #: By file: the route and the request of each answer in it.
    files: dict[str, list[tuple[str, Json]]]


def record(bundle: Bundle, model: Model, folder: Path, progress: Progress) -> Answers:
    """Write the logits and the answers into `folder`."""
    recorder = _Recorder(bundle, model, folder)
    progress("Recording the first screen", None)
    _first_screen(recorder)
    lessons = list(lesson_ids(recorder.answer("pitfalls/contents")))
    recorder.end_file()
    for done, lesson in enumerate(lessons):
        progress("Recording the lessons", done / len(lessons))
        view = recorder.answer("pitfalls/lesson", lesson=lesson)
        with suppress(PlaygroundError):  # Such as a prompt that is too long for this model. The page will say so.
            (_markdown_lesson if view["kind"] == "markdown" else _pitfall)(recorder, view)
        recorder.end_file()
    return recorder.answers


class RecordingSession(RecordedSession):
    """Runs the real session, with the real KV cache that each hash stands for, and writes the logits to files."""

    def __init__(self, decoder: Decoder, folder: Path) -> None:
        super().__init__(decoder, lambda name: None)
        self._folder = folder
        #: By a token's entry in a slot: the real tensor from the pass that read it, and how many tokens that held.
        self._tensors: dict[int, tuple[Array, int]] = {}

    def _logits(self, keys: list[int], feeds: Mapping[str, Array], cache: Array) -> Array:
        graph = self._graph
        past = {slot.past.name: self._real(slot, feeds[slot.past.name][0]) for slot in graph.slots}
        names = [graph.outputs[LOGITS], *(slot.present for slot in graph.slots)]
        logits, *presents = graph.session.run({**feeds, **past}, names)
        for slot, entries, tensor in zip(graph.slots, cache, presents, strict=True):
            for entry in entries[feeds[slot.past.name].shape[1] :].tolist():
                self._tensors[entry] = tensor, len(entries)
        rows = logits.reshape(1, len(keys), -1)
        for key, row in zip(keys, rows[0], strict=True):
            (self._folder / row_name(key)).write_bytes(row.astype("<f4").tobytes())
        return rows

    def _real(self, slot: CacheSlot, entries: Array) -> Array:
        if not len(entries):
            return slot.empty(1)
        tensor, length = self._tensors[int(entries[-1])]
        return tensor if length == len(entries) else tensor.take(range(len(entries)), slot.time_axis)


class _Recorder:
    def __init__(self, bundle: Bundle, model: Model, folder: Path) -> None:
        self.model_name, self._folder = bundle.listed["name"], folder
        for name in (ROWS, "answers"):
            (folder / name).mkdir()
        session = RecordingSession(model.decoder, folder / ROWS)
        self._with_logits = SiteServices.of(bundle, bundle.model(session.decoder, model.tokenizer))
        self._answers_only = SiteServices.of(bundle, bundle.model(model.decoder, model.tokenizer))
        self.answers: Answers = {"defaults": {}, "fingerprint": bundle.fingerprint, "files": {}}
        self._unwritten: list[tuple[str, Json, str]] = []

    def logits(self, route: str, **request: Json) -> Json:
        """Keep the logits that the request reads, and return its answer."""
        return json.loads(self._call(route, request, self._with_logits))

    def answer(self, route: str, **request: Json) -> Json:
        """Keep its answer as well."""
        return json.loads(self._keep(route, request, self._call(route, request, self._with_logits)))

    def text(self, route: str, **request: Json) -> None:
        """Keep only the answer of a route that writes a text."""
        self._keep(route, request, self._call(route, request, self._answers_only))

    def end_file(self) -> None:
        """The page fetches the answers since the last call together."""
        name = f"answers/{len(self.answers['files'])}.json"
        (self._folder / name).write_text(json.dumps([lines for *_, lines in self._unwritten]), encoding="utf-8")
        self.answers["files"][name] = [(route, request) for route, request, _ in self._unwritten]
        self._unwritten = []

    def _call(self, name: str, request: Json, services: SiteServices) -> str:
        return b"".join(line for line, _ in ROUTES[name].results(json.dumps(request), services)).decode()

    def _keep(self, route: str, request: Json, lines: str) -> str:
        fields = ROUTES[route].request_type.model_fields.items()
        self.answers["defaults"][route] = {
            name: field.get_default(call_default_factory=True) for name, field in fields if not field.is_required()
        }
        self._unwritten.append((route, request, lines))
        return lines


def _first_screen(recorder: _Recorder) -> None:
    name = recorder.model_name
    recorder.answer("shell/config")
    recorder.answer("explore/bugs")
    details = recorder.answer("shell/model", model=name)
    opening, settings = details["opening_example"], details["opening_settings"]
    for example in details["examples"] or [opening]:
        send = recorder.answer if example == opening else recorder.logits
        with suppress(PlaygroundError):
            ids = send("explore/prompt", model=name, **example)["ids"]
            text = {"model": name, "ids": ids, "prompt_length": len(ids)}
            send("explore/score", **text, start=1)
            send("explore/text", **text)
            send("explore/view", **text, settings=settings)
            for _ in range(FIRST_STEPS if example == opening else 0):
                text["ids"] = [*text["ids"], recorder.logits("explore/step", **text, settings=settings)["id"]]


def lesson_ids(contents: Json) -> Iterator[str]:
    """Every id in the table of contents, however it is grouped."""
    if isinstance(contents, dict) and "id" in contents:
        yield contents["id"]
    elif isinstance(contents, dict | list):
        for part in contents.values() if isinstance(contents, dict) else contents:
            yield from lesson_ids(part)


def _pitfall(recorder: _Recorder, view: Json) -> None:
    dial = view["dial"]
    stops = range(dial["low"], dial["high"] + 1) if dial and dial["high"] - dial["low"] < _MOST_DIAL_STOPS else ()
    for variant in view["variants"]:
        request = {"lesson": view["id"], "model": recorder.model_name, "prompt": view["prompt"]}
        request |= {"variant": variant["name"], "settings": variant["settings"]}
        for amount in {dial and dial["start"], *(stops if variant is view["variants"][0] else ())}:
            recorder.answer("pitfalls/compare", **request, amount=amount)
            recorder.text("pitfalls/texts", **request, amount=amount)


def _markdown_lesson(recorder: _Recorder, view: Json) -> None:
    request = {"lesson": view["id"], "model": recorder.model_name, "prompt": view["prompt"]}
    values = view["values"]
    goals = recorder.answer("pitfalls/experiment", **request, values=values)["goals"]
    for name, slider in view["own_sliders"].items():  # One of them writes tokens, and so reads more logits.
        recorder.logits("pitfalls/experiment", **request, values=values | {name: slider["range"]["high"]})
    if "prompt" in view["controls"]:  # Its words may suggest other prompts to type.
        for quoted in re.findall("“(.+?)”", json.dumps([view["question"], view["html"]], ensure_ascii=False)):
            recorder.logits("pitfalls/experiment", **request | {"prompt": html.unescape(quoted)}, values=values)
    if "text" in view["panels"] and not view["has_steps"]:
        recorder.text("pitfalls/writing", **request, values=values)
        if any(goal["is_met"] is None for goal in goals):  # Its challenge is to change the text.
            for moved in _each_slider_moved(values):
                recorder.text("pitfalls/writing", **request, values=moved)


def _each_slider_moved(values: Mapping[str, float]) -> Iterator[dict[str, float]]:
    for name, start in values.items():
        if name in SPECS and (slider := SPECS[name].slider):
            low, high, step = slider
            for value in np.arange(low, high + step / 2, step).round(6).tolist():
                if value != start:
                    yield {**values, name: value}
