"""The Compare tab's routes: on one prompt, and on a set of prompts.

For one prompt, the answer holds every position's candidates, so a click asks nothing of the server.
"""

import time
import weakref
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.batch import BatchLimit
from playground.decoding.prompt import Prompt
from playground.decoding.prompt_sets.cases import PromptSetReader
from playground.diagnosis.compare import Comparison, FileSide, LoopComparison, ModelSide, comparison_of
from playground.diagnosis.compare.prompt_set.comparison import PromptSetComparison
from playground.diagnosis.compare.prompt_set.report import PromptSetReport
from playground.diagnosis.compare.sides import with_cache, without_cache
from playground.errors import PlaygroundError
from playground.logits.files import parse_ids
from playground.lru_cache import MEGABYTE
from playground.models import Model
from playground.sampling.draw import MAX_SEED
from playground.sampling.maths import Floats
from playground.text_files import decode_text
from playground.ui.json_types import FractionDone, Request, SettingValues, TypedPrompt
from playground.ui.services import Services
from playground.ui.uploads import contents_of
from playground.views.compare import ComparisonView, comparison_view
from playground.views.prompt_set import PromptSetView, prompt_set_view
from playground.views.summaries import summary_html

#: More than this makes an answer of many megabytes. The command has no limit.
MAX_POSITIONS = 2048
#: Without a cache, the work grows with the square of the length.
MAX_UNCACHED = 128
_BYTES_PER_POSITION = 20_000
_PROGRESS_SECONDS = 0.1
_OWN_IDS = "The file holds its own token ids, which are used in place of the prompt."
#: Each answer holds every finished case, so answers come less often as there are more.
_SECONDS_PER_CASE = 0.01
_UNFINISHED = "The others have not ended yet."


class PartnerRequest(Request):
    model: str


class ContinuedRequest(TypedPrompt):
    new_tokens: int = Field(0, ge=0)


class ModelsRequest(ContinuedRequest):
    other: str


class SamplersRequest(ContinuedRequest):
    settings: tuple[SettingValues, SettingValues]
    #: For each sampler, the server's processors that run, with their arguments.
    processors: tuple[dict[str, dict[str, float]], dict[str, dict[str, float]]] = ({}, {})
    seed: int = Field(ge=0, le=MAX_SEED)


class FileRequest(TypedPrompt):
    #: From the route doctor/read.
    key: str
    name: str = Field(max_length=1024)
    #: In place of the prompt.
    ids: str = ""
    start: int | None = None
    batch: int | None = None
    kind: str | None = None


class Partner(TypedDict):
    name: str
    ready: bool


Comparing = Generator[FractionDone, None, ComparisonView]


def partner(request: PartnerRequest, services: Services) -> Partner:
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
    return {"name": name, "ready": name in ready}


def models(request: ModelsRequest, services: Services) -> Comparing:
    a, b = (ModelSide(name, services.model(name)) for name in (request.model, request.other))
    return (yield from _of_models(request, services, a, b))


def cache(request: ContinuedRequest, services: Services) -> Comparing:
    model = services.model(request.model)
    a = ModelSide("one token at a time, through the KV cache", model, with_cache)
    b = ModelSide("the whole text again for every position", model, without_cache)
    return (yield from _of_models(request, services, a, b, MAX_UNCACHED))


def samplers(request: SamplersRequest, services: Services) -> Comparing:
    def cached_logits(model: Model, ids: list[int], first: int) -> Iterator[Floats]:
        return (services.logits(model, ids[: position + 1]) for position in count(first))

    model = services.model(request.model)
    stages = [tuple(services.processor_stages(wanted)) for wanted in request.processors]
    a, b = (
        ModelSide(request.model, model, cached_logits, services.settings(values, extra), extra)
        for values, extra in zip(request.settings, stages, strict=True)
    )
    return (yield from _of_models(request, services, a, b))


def file(request: FileRequest, services: Services) -> Comparing:
    model = services.model(request.model)
    saved = FileSide.of(request.name, contents_of(request.key, services), request.batch, request.kind)
    if saved.ids:
        services.text(model, saved.ids, saved.prompt_length or len(saved.ids))
    has_own_ids = bool(saved.ids) and not request.ids
    prompt = None if has_own_ids else parse_ids(request.ids) or request.prompt_input
    side = ModelSide(request.model, model)
    comparison = LoopComparison(side, saved, prompt, request.start, chat=request.chat or None, prepare=services.prompt)
    services.limits.check("new_tokens", comparison.unknown_tokens)
    view = yield from _compare(comparison, MAX_POSITIONS)
    return view | {"notes": [_OWN_IDS, *view["notes"]]} if has_own_ids else view


def _of_models(
    request: ContinuedRequest, services: Services, a: ModelSide, b: ModelSide, most: int = MAX_POSITIONS
) -> Comparing:
    """Compare two models, or one in two ways. The answer is cached, since a class opens the same example."""

    def work() -> Comparing:
        services.limits.check("new_tokens", request.new_tokens)
        seed = request.seed if isinstance(request, SamplersRequest) else 0
        comparison = comparison_of(a, b, request.prompt_input, request.new_tokens, seed, prepare=services.prompt)
        return (yield from _compare(comparison, most))

    key = "compare", weakref.ref(a.model), weakref.ref(b.model), request.model_dump_json()
    return (yield from services.memo.get_or_stream(key, work, lambda it: _BYTES_PER_POSITION * len(it["positions"])))


def _compare(comparison: Comparison[Any], most: int) -> Comparing:
    planned = len(comparison.positions)
    if planned > most:
        raise PlaygroundError(
            f"That is {planned:,} positions, and this page compares at most {most:,} in this way. "
            "Shorten the text, or use the compare command, which has no limit."
        )
    due = 0.0
    for fraction in comparison:
        if time.monotonic() >= due:
            yield {"fraction": fraction}
            due = time.monotonic() + _PROGRESS_SECONDS
    return comparison_view(comparison.report())


@dataclass(frozen=True)
class SetLimits:
    cases: int
    #: Over all the cases, for each model.
    prompt_tokens: int
    new_tokens: int
    batch: BatchLimit


_LOCAL = SetLimits(1000, prompt_tokens=10**7, new_tokens=10**6, batch=BatchLimit())
_HOSTED = SetLimits(50, prompt_tokens=8192, new_tokens=4096, batch=BatchLimit(8, 48 * MEGABYTE))


class PromptSetRequest(Request):
    model: str
    other: str
    #: As in a file: JSON Lines, CSV, or a prompt on each line.
    prompts: str
    chat: bool = False
    system: str = ""
    new_tokens: int = Field(ge=1)


class ComparedSet(PromptSetView):
    #: The same as one HTML file.
    report: str


class PromptsText(TypedDict):
    text: str


def prompts(request: PromptSetRequest, services: Services) -> Generator[FractionDone | ComparedSet, None, ComparedSet]:
    """Yields the finished cases as they grow, so that Stop or a failing server loses none."""
    work = _checked(request, services)
    progress_due, cases_due, sent = 0.0, 0.0, 0
    try:
        for fraction in work:
            now = time.monotonic()
            if work.finished > sent and fraction < 1 and now >= cases_due:
                yield _view(work.result(_UNFINISHED))
                sent, cases_due = work.finished, now + _SECONDS_PER_CASE * work.finished
            if now >= progress_due:
                yield {"fraction": fraction}
                progress_due = now + _PROGRESS_SECONDS
    except PlaygroundError as error:
        if not work.finished:
            raise
        return _view(work.result(str(error)))
    return _view(work.result())


def _checked(request: PromptSetRequest, services: Services) -> PromptSetComparison:
    limits = _HOSTED if services.hosted else _LOCAL
    services.limits.check("new_tokens", request.new_tokens)
    system = request.system if request.chat and request.system else None
    try:
        prompt_set = PromptSetReader(request.chat, system, max_cases=limits.cases).parse(request.prompts)
    except PlaygroundError as error:
        raise PlaygroundError(f"The set of prompts cannot be used. {error}") from None
    if (tokens := len(prompt_set.cases) * request.new_tokens) > limits.new_tokens:
        raise PlaygroundError(
            f"That is {tokens:,} new tokens for each model, but this page writes at most {limits.new_tokens:,} for "
            "one set. Ask for fewer prompts or new tokens."
        )
    read = 0

    def prepare(model: Model, prompt: Any) -> Prompt:
        nonlocal read
        prepared = services.prompt(model, prompt)
        read += len(prepared.ids) + (prepared.source.values.shape[-1] if prepared.source else 0)
        if read > 2 * limits.prompt_tokens:
            raise PlaygroundError(f"The prompts pass this page's limit of {limits.prompt_tokens:,} tokens in all.")
        return prepared

    a, b = (ModelSide(name, services.model(name)) for name in (request.model, request.other))
    return PromptSetComparison(a, b, prompt_set, request.new_tokens, prepare=prepare, limit=limits.batch)


def _view(report: PromptSetReport | None) -> ComparedSet:
    assert report is not None
    return {**prompt_set_view(report), "report": summary_html(report)}


def read_prompts(request: Request, services: Services, data: bytes) -> PromptsText:
    """A file's text, for the page to show and send back."""
    most = services.limits.request_bytes // 2
    if len(data) > most:
        raise PlaygroundError(f"This page takes a file of prompts of at most {most // MEGABYTE} MB.")
    if "\0" in (text := decode_text(data)):
        raise PlaygroundError("That file is not text. Save a spreadsheet as CSV first.")
    return {"text": text}
