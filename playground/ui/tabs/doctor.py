"""The Doctor tab: explain my logits, and name a sampler's or a loop's bug. It never runs anyone's code."""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from playground.diagnosis.compare import FileSide, LoopComparison, ModelSide
from playground.diagnosis.compare.saved_logits.sources import saved_source
from playground.diagnosis.doctor.answers import Output
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.one_case import diagnose, given_logits, given_probabilities, given_tokens
from playground.diagnosis.doctor.report import DoctorReport
from playground.diagnosis.prompts.check import check_prompt_ids
from playground.errors import PlaygroundError
from playground.logits.explanation import Explanation, checked_strategy, explain, places
from playground.logits.files import parse_ids
from playground.logits.files.contents import RowIndex
from playground.logits.kinds import missing_mass
from playground.logits.snippets import snippet
from playground.sampling import Outcome, Settings
from playground.ui.json_types import FractionDone, Request, SettingValues
from playground.ui.services import Services
from playground.ui.uploads import contents_of, tokenizer_key, tokenizer_of, uploaded
from playground.views.candidates import CandidatesView, Scale, candidates_view, token_sentence
from playground.views.doctor import (
    LoopView,
    VerdictView,
    WrittenToken,
    page_of,
    prompt_view,
    saved_loop_view,
    verdict_view,
    written_tokens,
)

#: A loop's bug shows in its first steps, so the page needs no more of a file. The command has no limit.
MAX_ROWS = 2048


class RowRequest(Request):
    #: The key that `read` gave.
    logits: str = Field(max_length=64)
    kind: str = Field("", max_length=20)
    tokenizer: str = Field("", max_length=4096)
    batch: int = 0
    #: By default a response's first, and the last of any other file.
    position: int | None = None
    settings: SettingValues = Field(default_factory=dict)
    #: Token ids, as typed. If there are none, the file's own are used.
    history: str = ""
    prompt_length: int = Field(0, ge=0)


class ViewRequest(RowRequest):
    top: int = Field(10, ge=1)
    scale: Scale = "prob"


class WhyRequest(RowRequest):
    candidate: int = Field(ge=0)


class VerdictRequest(RowRequest):
    output_is: Literal["probs", "logits", "tokens"] = "probs"
    #: The key that `read` gave, or the ids of drawn tokens as typed.
    output: str


class CodeRequest(Request):
    settings: SettingValues = Field(default_factory=dict)
    language: str = Field(max_length=20)


class StepperRange(TypedDict):
    at: int
    count: int


class LogitsView(TypedDict):
    kind: str
    written: list[WrittenToken]
    summary: str
    warnings: Sequence[str]
    notes: list[str]
    batch: StepperRange
    position: StepperRange
    #: None if no token is possible at this position.
    candidates: CandidatesView | None


def view(request: ViewRequest, services: Services) -> LogitsView:
    services.limits.check("top", request.top)
    explanation, (batch, position), outcome = _selected_row(request, services)
    page = page_of(explanation, batch, position)
    key = "doctor text", request.logits, request.kind, tokenizer_key(request.tokenizer, services), batch, page
    written = services.remember(key, lambda: written_tokens(explanation, batch, page), lambda it: 500 * len(it) + 500)
    # The chart always has the token that was written, if the file gives its probability.
    token = explanation.written((batch, position))
    chosen = token.id if token and not math.isnan(token.prob) else None
    notes, candidates = list(explanation.notes), None
    if outcome is not None:
        candidates = candidates_view(outcome, explanation.label, request.top, request.scale, chosen, "written")
        if idle := explanation.idle_penalties(outcome.context.settings, parse_ids(request.history)):
            notes.append(idle)
    return {
        "kind": explanation.kind,
        "written": written,
        "summary": explanation.summary,
        "warnings": explanation.warnings,
        "notes": notes,
        "batch": {"at": batch, "count": len(explanation.contents.values)},
        "position": {"at": position, "count": explanation.contents.length(batch)},
        "candidates": candidates,
    }


def why(request: WhyRequest, services: Services) -> str:
    explanation, _, outcome = _selected_row(request, services)
    if outcome is None or request.candidate >= len(outcome.probs):
        raise PlaygroundError(f"Token {request.candidate} is not a candidate here.")
    return token_sentence(outcome, explanation.label, request.candidate)


def code(request: CodeRequest, services: Services) -> str:
    return snippet(_settings(request.settings, services), request.language)


def verdict(request: VerdictRequest, services: Services) -> VerdictView:
    explanation, place, outcome = _selected_row(request, services)
    if outcome is None:
        raise PlaygroundError("No token is possible at this position, so there is nothing to judge. Choose another.")
    step = outcome.context
    case = Case(
        explanation.logits(place), step.settings, tuple(step.history.tolist()), step.prompt_length, step.breaker_ids
    )
    answer = _answer(request, services, case, explanation, place)
    report = diagnose(case, answer)
    if outcome.estimate_reason and report.verdict in ("bug", "unknown"):
        needs = f"The right output is only an estimate. {outcome.estimate_reason} Give the logits of every token."
        report = DoctorReport(doubts=[needs])
    return verdict_view(report, explanation.label)


def _answer(
    request: VerdictRequest, services: Services, case: Case, explanation: Explanation, place: RowIndex
) -> Output:
    if request.output_is == "tokens":
        return given_tokens(case, parse_ids(request.output))
    output = uploaded(request.output, services).as_steps()
    values = output.values
    if values.shape[:2] not in ((1, 1), explanation.contents.values.shape[:2]):
        raise PlaygroundError("Give the output for the chosen position alone, or for every position of the logits.")
    place = (0, 0) if values.shape[:2] == (1, 1) else place
    if output.leaves_out(len(case.logits)) and (request.output_is == "logits" or missing_mass(values[place], "probs")):
        raise PlaygroundError(
            "The output lists only some tokens, and the others may or may not have been cut. "
            "Give a value for every token, or probabilities that add up to 1."
        )
    row = output.spread(place, len(case.logits), missing=0)
    return given_logits(case, row) if request.output_is == "logits" else given_probabilities(case, row)


def _selected_row(request: RowRequest, services: Services) -> tuple[Explanation, RowIndex, Outcome | None]:
    contents = uploaded(request.logits, services).as_steps()
    tokenizer = tokenizer_of(request.tokenizer, services)
    key = "doctor explanation", request.logits, request.kind, tokenizer_key(request.tokenizer, services)

    def examine() -> tuple[Any, ...]:
        first = explain(contents, tokenizer, request.kind or None)
        return first.kind, first.warnings, first.notes

    # Only the findings are kept under this key: the numbers and the tokenizer are counted under their own.
    kind, warnings, notes = services.remember(key, examine, lambda _: 4096)
    explanation = Explanation(contents, kind, warnings, notes, tokenizer)
    position = (0 if contents.source else -1) if request.position is None else request.position
    (place,) = places(contents, request.batch, position)
    history = parse_ids(request.history) or None
    longest = services.limits.prompt_tokens + services.limits.new_tokens
    if history and len(history) > longest:
        raise PlaygroundError(f"The history has {len(history):,} tokens. This page allows at most {longest:,}.")
    settings = _settings(request.settings, services)
    return explanation, place, explanation.outcome(place, settings, history, request.prompt_length)


def _settings(values: SettingValues, services: Services) -> Settings:
    return checked_strategy(services.settings(values))


class LoopRequest(Request):
    model: str
    #: From the route doctor/read. Without it, only the ids are checked.
    logits: str | None = None
    name: str = Field("The pasted text", max_length=1024)
    ids: str = ""
    prompt: str = ""
    chat: bool | None = None


def loop(request: LoopRequest, services: Services) -> Generator[FractionDone, None, LoopView]:
    model, ids = services.model(request.model), list(parse_ids(request.ids))
    if ids:
        services.text(model, ids, len(ids))
    if request.prompt:  # The page's limit on a prompt's length holds even where only the ids are checked.
        services.prompt(model, request.prompt, bool(request.chat))
    if request.logits is None:
        if not ids:
            raise PlaygroundError("Give the prompt's ids, or a file of the logits that your loop saved.")
        return prompt_view(check_prompt_ids(model.tokenizer, ids, request.prompt or None, request.chat))

    saved = FileSide.of(request.name, contents_of(request.logits, services))
    if saved.ids:
        services.text(model, saved.ids, saved.prompt_length or len(saved.ids))
    if len(saved.values) > MAX_ROWS:
        raise PlaygroundError(f"This page reads at most {MAX_ROWS:,} rows. Save the loop's first dozen steps.")
    if not (ids or saved.ids or request.prompt or model.needs_source):
        raise PlaygroundError("The saved steps hold no token ids. Give the ids that you fed, or the prompt's text.")
    shared = min(len(ids), len(saved.ids))
    if ids[:shared] != list(saved.ids[:shared]):
        raise PlaygroundError("The saved steps hold other token ids than those that you typed. Empty that box.")
    if model.needs_source:
        source = saved_source(model, saved)
        services.limits.check("prompt_tokens", len(source.values) if source and source.kind == "text" else 0)
    side, saved = ModelSide(request.model, model), replace(saved, ids=max(tuple(ids), saved.ids, key=len))
    comparison = LoopComparison(side, saved, request.prompt or None, chat=request.chat, prepare=services.prompt)
    services.limits.check("new_tokens", comparison.unknown_tokens)
    for fraction in comparison:
        yield {"fraction": fraction}
    return saved_loop_view(comparison.report(), model.warnings)
