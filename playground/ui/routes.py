"""The page's tabs, and the routes that their scripts call.

The page talks to the server by plain POST requests, not through Gradio's queue. A request carries all that is needed
to answer it, so any instance can answer, before or after a restart, and a slider costs the server one function call.
"""

import typing
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import to_json

from playground.lazy import lazy
from playground.medium import for_the_page
from playground.ui import uploads
from playground.ui.json_types import Request
from playground.ui.services import Services
from playground.ui.tabs import compare, doctor, search, shell
from playground.ui.tabs.explore import panels, share, steps, text_input
from playground.ui.tabs.learn import basics, contents, pitfalls

#: Titles by id, in the order of the page. A tab's script is assets/js/<id>/main.js.
TABS = {"explore": "Explore", "learn": "Learn", "search": "Search", "compare": "Compare", "doctor": "Doctor"}

#: quick:   for a slider. A few milliseconds of work, plus whatever `services.model` and `.logits` must do.
#: instant: a quick route that visitors call all the time. A server tries it on its event loop, and does nothing else
#:          meanwhile, so its own work must be brief for every request that `services` lets by.
#: click:   it usually runs the model, so it is not tried on the cache alone first, as a quick route is.
#: long:    anything slower. It may stream, and then stops when the visitor leaves.
#: upload:  a long route whose body is a file, the handler's third argument. The request is in the query parameter `q`.
RouteKind = Literal["instant", "quick", "click", "long", "upload"]


@dataclass(frozen=True)
class Route:
    """`handler(request, services)` returns what JSON can hold, or yields such things to stream them.

    What a generator returns, if anything, is its last result. That ends the response a turn sooner than yielding it.
    The page's types are generated from the handler's annotations. A result is not validated at run time.
    """

    handler: Callable[..., Any]
    kind: RouteKind

    @lazy
    def request_type(self) -> type[Request]:
        return typing.get_type_hints(self.handler)["request"]

    def results(self, request: str | bytes, services: Services, *files: bytes) -> Iterator[tuple[bytes, bool]]:
        """Answer a request in JSON. Each result comes as a line of JSON, with whether more may follow."""
        result = for_the_page(self.handler, self.request_type.model_validate_json(request), services, *files)
        while isinstance(result, Generator):
            try:
                yield _encode(for_the_page(next, result)) + b"\n", True
            except StopIteration as end:
                if (result := end.value) is None:
                    return
        yield _encode(result) + b"\n", False


def _encode(result: Any) -> bytes:
    """A result as JSON, which has null for infinity and NaN."""
    return to_json(result, inf_nan_mode="null", fallback=lambda array: array.tolist())


#: By the name that a script passes to `call`, which is the route's path under /live/.
ROUTES = {
    "shell/config": Route(shell.config, "quick"),
    "shell/model": Route(shell.model, "quick"),
    "shell/prepare": Route(shell.prepare, "long"),
    "shell/open_model": Route(shell.open_model, "long"),
    "shell/add_audio": Route(shell.add_audio, "upload"),
    "shell/heard": Route(shell.heard, "long"),
    "explore/prompt": Route(text_input.prompt, "quick"),
    "explore/text": Route(text_input.text, "instant"),
    "explore/converse": Route(text_input.converse, "quick"),
    "explore/typed": Route(text_input.typed, "quick"),
    "explore/bugs": Route(steps.bugs, "quick"),
    "explore/score": Route(steps.score, "click"),
    "explore/view": Route(steps.view, "instant"),
    "explore/explain": Route(steps.explain, "quick"),
    "explore/step": Route(steps.step, "click"),
    "explore/replay": Route(steps.replay, "long"),
    "explore/stages": Route(panels.stages, "quick"),
    "explore/engines": Route(panels.engines, "quick"),
    "explore/draw": Route(panels.draw, "quick"),
    "explore/find": Route(panels.find, "quick"),
    "explore/sweep": Route(panels.sweep, "long"),
    "explore/positions": Route(panels.positions, "long"),
    "explore/along": Route(panels.along, "long"),
    "explore/layers": Route(panels.layers, "long"),
    "explore/rank": Route(panels.rank_texts, "long"),
    "explore/check_constraint": Route(panels.check_constraint, "long"),
    "explore/masks": Route(panels.masks, "long"),
    "explore/settings_for": Route(panels.for_engine, "quick"),
    "explore/link": Route(share.link, "quick"),
    "explore/save": Route(share.save, "quick"),
    "explore/open_link": Route(share.open_link, "quick"),
    "explore/admit": Route(share.admit, "quick"),
    "explore/csv": Route(share.csv, "quick"),
    "explore/open_file": Route(share.open_file, "upload"),
    "explore/report": Route(share.report, "long"),
    "pitfalls/contents": Route(contents.contents, "quick"),
    "pitfalls/lesson": Route(contents.lesson, "quick"),
    "pitfalls/compare": Route(pitfalls.compare, "quick"),
    "pitfalls/texts": Route(pitfalls.texts, "long"),
    "pitfalls/experiment": Route(basics.experiment, "quick"),
    "pitfalls/writing": Route(basics.writing, "long"),
    "search/beams": Route(search.beams, "long"),
    "search/beam_step": Route(search.beam_step, "quick"),
    "search/contrastive": Route(search.contrastive, "long"),
    "search/contrastive_step": Route(search.contrastive_step, "quick"),
    "search/result": Route(search.result, "long"),
    "search/samples": Route(search.samples, "long"),
    "compare/partner": Route(compare.partner, "long"),
    "compare/models": Route(compare.models, "long"),
    "compare/cache": Route(compare.cache, "long"),
    "compare/samplers": Route(compare.samplers, "long"),
    "compare/file": Route(compare.file, "long"),
    "compare/prompts": Route(compare.prompts, "long"),
    "compare/read_prompts": Route(compare.read_prompts, "upload"),
    "doctor/read": Route(uploads.read, "upload"),
    "doctor/ids": Route(uploads.ids, "upload"),
    "doctor/view": Route(doctor.view, "quick"),
    "doctor/why": Route(doctor.why, "quick"),
    "doctor/code": Route(doctor.code, "quick"),
    "doctor/verdict": Route(doctor.verdict, "long"),
    "doctor/loop": Route(doctor.loop, "long"),
}
