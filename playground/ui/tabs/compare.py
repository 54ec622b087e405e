"""The Compare tab's routes. One answer holds every position's candidates, so a click asks nothing of the server."""

import time
import weakref
from collections.abc import Generator, Iterator
from itertools import chain, count
from typing import Any

from pydantic import Field

from playground.decoding.prompt import Prompt
from playground.diagnosis.compare import (
    Comparison,
    ComparisonReport,
    FileSide,
    ModelSide,
    tokenizing_model,
    with_cache,
    without_cache,
)
from playground.diagnosis.compare.findings import findings, headline, totals, where
from playground.diagnosis.compare.servers import prompt_differences, with_real_tokens
from playground.diagnosis.logitsfile import parse_ids
from playground.errors import PlaygroundError
from playground.models import Model, conversation_of
from playground.sampling.draw import MAX_SEED
from playground.sampling.maths import Floats
from playground.ui.server.routes import Request, Tab, long
from playground.ui.server.services import Services
from playground.ui.tabs.doctor.files import contents_of
from playground.views.compare import MEASURES, measure_figure, paired_figure, paired_table, positions_table

#: More than this makes an answer of many megabytes. The command has no limit.
MAX_POSITIONS = 2048
#: Without a cache, the work grows with the square of the length.
MAX_UNCACHED = 128
_BYTES_PER_POSITION = 20_000
_PROGRESS_SECONDS = 0.1
_SAME_MODEL = "A and B are the same model, so they cannot differ. B must be a model that shares A's tokenizer."
_OWN_IDS = "The file holds its own token ids, which are used in place of the prompt."


class PartnerRequest(Request):
    model: str


class PromptedRequest(PartnerRequest):
    prompt: str
    chat: bool = False


class ContinuedRequest(PromptedRequest):
    new_tokens: int = Field(0, ge=0)


class ModelsRequest(ContinuedRequest):
    other: str


class SamplersRequest(ContinuedRequest):
    settings: tuple[dict[str, Any], dict[str, Any]]
    seed: int = Field(ge=0, le=MAX_SEED)


class FileRequest(PromptedRequest):
    #: From the route doctor/read.
    key: str
    name: str = Field(max_length=1024)
    #: In place of the prompt.
    ids: str = ""
    start: int | None = None
    batch: int | None = None
    kind: str | None = None


def partner(request: PartnerRequest, services: Services) -> Iterator[Any]:
    """The model to offer as B: one that shares A's tokenizer, and is ready if possible. Failing that, A itself."""
    pool, model = services.models, services.model(request.model)
    ready = [name for name in pool.names if name != request.model and pool.describe(name)["ready"]]
    twins = [name for name in (f"{request.model} (int8)", request.model.removesuffix(" (int8)")) if name in pool.names]

    def shares_tokenizer(name: str) -> bool:
        try:
            return model.tokenizer.mismatch(pool.tokenizer(name)) is None
        except PlaygroundError:
            return False

    def choose() -> str:
        ready_twins = (name for name in twins if name in ready)
        return next(chain(ready_twins, filter(shares_tokenizer, ready), twins), request.model)

    name = services.remember(("compare partner", weakref.ref(model), *ready), choose, len)
    yield {"name": name, "ready": name in ready}


def models(request: ModelsRequest, services: Services) -> Iterator[Any]:
    a, b = (ModelSide(name, services.model(name)) for name in (request.model, request.other))
    yield from _of_models(request, services, with_real_tokens(a, b), with_real_tokens(b, a))


def cache(request: ContinuedRequest, services: Services) -> Iterator[Any]:
    model = services.model(request.model)
    a = ModelSide("one token at a time, through the KV cache", model, with_cache)
    b = ModelSide("the whole text again for every position", model, without_cache)
    yield from _of_models(request, services, a, b, MAX_UNCACHED)


def samplers(request: SamplersRequest, services: Services) -> Iterator[Any]:
    def cached_logits(model: Model, ids: list[int], first: int) -> Iterator[Floats]:
        return (services.logits(model, ids[: position + 1]) for position in count(first))

    model = services.model(request.model)
    a, b = (ModelSide(request.model, model, cached_logits, services.settings(each)) for each in request.settings)
    yield from _of_models(request, services, a, b)


def file(request: FileRequest, services: Services) -> Iterator[Any]:
    model = services.model(request.model)
    saved = FileSide.of(request.name, contents_of(request.key, services), request.batch, request.kind)
    if saved.ids:
        services.text(model, saved.ids, saved.prompt_length or len(saved.ids))
    if saved.ids and not request.ids:
        prompt = Prompt((), (_OWN_IDS,))
    else:
        prompt = services.prompt(model, parse_ids(request.ids) or request.prompt, request.chat)
    comparison = Comparison(ModelSide(request.model, model), saved, prompt.ids, start=request.start)
    services.limits.check("new_tokens", comparison.positions.stop - max(len(prompt.ids), len(saved.ids)))
    view = yield from _compare(comparison, prompt.notes, MAX_POSITIONS)
    yield view


def _of_models(
    request: ContinuedRequest, services: Services, a: ModelSide, b: ModelSide, most: int = MAX_POSITIONS
) -> Iterator[Any]:
    """Compare two models, or one in two ways. The answer is cached, since a class opens the same example."""

    def work() -> Generator[Any, None, dict[str, Any]]:
        services.limits.check("new_tokens", request.new_tokens)
        prompt = services.prompt(tokenizing_model([a.model, b.model]), request.prompt, request.chat)
        seed = request.seed if isinstance(request, SamplersRequest) else 0
        faults = prompt_differences(a, b, conversation_of(request.prompt, request.chat) or request.prompt)
        comparison = Comparison(a, b, prompt.ids, new_tokens=request.new_tokens, seed=seed, faults=faults)
        is_itself = isinstance(request, ModelsRequest) and a.model is b.model
        return (yield from _compare(comparison, prompt.notes + (_SAME_MODEL,) * is_itself, most))

    key = "compare", weakref.ref(a.model), weakref.ref(b.model), request.model_dump_json()
    view = yield from services.memo.get_or_stream(key, work, lambda view: _BYTES_PER_POSITION * len(view["positions"]))
    yield view


def _compare(comparison: Comparison, notes: tuple[str, ...], most: int) -> Generator[Any, None, dict[str, Any]]:
    """Yields the progress, and returns the view."""
    planned = len(comparison.positions)
    if planned > most:
        raise PlaygroundError(
            f"That is {planned:,} positions, and this page compares at most {most:,} in this way. "
            "Shorten the text, or use the compare command, which has no limit."
        )
    positions, due = [], 0.0
    for at in comparison:
        positions.append(at)
        if time.monotonic() >= due:
            yield {"fraction": len(positions) / planned}
            due = time.monotonic() + _PROGRESS_SECONDS
    return _view(comparison.report(positions), notes)


def _view(report: ComparisonReport, notes: tuple[str, ...]) -> dict[str, Any]:
    of_interest = report.first_other_draw or next(iter(report.top_changes), report.worst)
    return {
        "names": report.names,
        "notes": (*notes, *report.notes),
        "headline": headline(report),
        "findings": list(findings(report)),
        "totals": totals(report),
        "prompt_ids": report.ids[: report.prompt_length],
        "written": [{"token_ids": token_ids, "text": text} for token_ids, text in report.written],
        "measures": {measure: measure_figure(report, measure) for measure in MEASURES},
        "table": positions_table(report),
        "first": report.positions[0].index,
        "selected": of_interest.index,
        "positions": [
            {"where": where(report, at), "figure": paired_figure(report, at), "table": paired_table(report, at)}
            for at in report.positions
        ],
    }


COMPARE = Tab(
    "compare",
    "Compare",
    (
        long(partner, "partner"),
        long(models, "models"),
        long(cache, "cache"),
        long(samplers, "samplers"),
        long(file, "file"),
    ),
)
