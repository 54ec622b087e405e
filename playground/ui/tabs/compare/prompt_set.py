"""Two models' replies to a set of prompts."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.batch import BatchLimit
from playground.decoding.prompt import Prompt
from playground.decoding.prompt_sets.reading import PromptSetReader
from playground.diagnosis.compare import ModelSide
from playground.diagnosis.compare.prompt_set.comparison import PromptSetComparison
from playground.diagnosis.compare.prompt_set.report import PromptSetReport
from playground.errors import PlaygroundError
from playground.lru_cache import MEGABYTE
from playground.models import Model
from playground.text_files import decode_text
from playground.ui.json_types import FractionDone
from playground.ui.routes import Request, long, upload
from playground.ui.services import Services
from playground.views.prompt_set import PromptSetView, prompt_set_view
from playground.views.summaries import summary_html

_PROGRESS_SECONDS = 0.1
#: Each answer holds every finished case, so answers come less often as there are more.
_SECONDS_PER_CASE = 0.01
_UNFINISHED = "The others have not ended yet."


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
    limits = _HOSTED if services.hosting.hosted else _LOCAL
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


ROUTES = long(prompts, "prompts"), upload(read_prompts, "read_prompts")
