"""The panels around Explore's chart. Each is asked for only while it is open."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.prefix_cache import TOP, score_of
from playground.decoding.prompt import check_characters
from playground.decoding.scoring.scorer import HEADERS, score
from playground.errors import PlaygroundError
from playground.models import Model
from playground.sampling.candidate import Candidate
from playground.sampling.constraints.matcher import Matcher, matcher_for
from playground.sampling.engine_settings import EngineSettings, settings_for
from playground.sampling.formatting import marked, number
from playground.sampling.maths import Floats, rank
from playground.ui.json_types import Request, SettingValues
from playground.ui.services import Services
from playground.ui.tabs.explore.steps import Position, PositionRequest, TextRequest
from playground.views.candidates import model_text, sampler_text
from playground.views.explore.constraint import MaskReport, mask_report
from playground.views.explore.draw import DrawView, draw_view
from playground.views.explore.positions import (
    AlongView,
    LayersView,
    PositionsView,
    along_view,
    layers_view,
    positions_view,
)
from playground.views.explore.stages import (
    EngineRow,
    StagesView,
    SweptValue,
    engines_table,
    setting_sweep,
    stages_view,
    sweep_figure,
)
from playground.views.figures import Figure, NoView

_SWEPT_TOKENS = 6
_FOUND_TOKENS = 12
MAX_TEXTS = 100
#: How many positions one request reports on, so that a long text does not hold up others.
MASKS_AT_ONCE = 64


class DrawRequest(PositionRequest):
    draws: int = Field(0, ge=0, le=10_000)
    #: Each batch of draws has random numbers of its own.
    batch: int = Field(0, ge=0, le=1_000_000)


class SweepRequest(PositionRequest):
    #: A setting, or a processor's argument as "my_filter.strength".
    setting: str


class FindRequest(PositionRequest):
    query: str = Field(max_length=200)


class LayersRequest(PositionRequest):
    ranks: int = Field(5, ge=1, le=TOP)


class PositionsRequest(TextRequest):
    first: int = Field(1, ge=1)
    count: int = Field(50, ge=1, le=200)
    ranks: int = Field(5, ge=1, le=TOP)


class FoundToken(TypedDict):
    id: int
    label: str
    rank: str
    logit: str
    prob: str
    sampler: str


def stages(request: PositionRequest, services: Services) -> StagesView:
    at = Position.of(request, services)
    return stages_view(at.outcome, at.label, request.top, request.scale, at.chosen)


def engines(request: PositionRequest, services: Services) -> list[EngineRow]:
    at = Position.of(request, services)
    return engines_table(at.under, at.settings, [stage.name for stage in at.sampler.extra])


def draw(request: DrawRequest, services: Services) -> DrawView | NoView:
    at = Position.of(request, services)
    if at.finish:
        return {"problem": f"{at.finish} So nothing is drawn here. Select a token to see its draw."}
    first = len(at.ids) + request.batch * request.draws
    numbers = [at.sampler.random_number(first + index) for index in range(request.draws)]
    used = at.step.number if request.is_drawn else None
    return draw_view(at.outcome, at.label, used, request.token, request.top, numbers)


def sweep(request: SweepRequest, services: Services) -> Figure:
    at = Position.of(request, services)
    tokens = at.shown_tokens(_SWEPT_TOKENS)
    name, is_argument, argument = request.setting.rpartition(".")
    if not is_argument:
        return sweep_figure(setting_sweep(at.under, at.settings, request.setting), at.label, tokens, at.chosen)
    processor = next((stage.value for stage in at.sampler.extra if stage.name == name), None)
    if processor is None or argument not in processor.arguments:
        raise PlaygroundError(f"Switch on a processor that has {request.setting[:80]} to sweep it.")
    declared = processor.arguments[argument]
    outcome_at = partial(at.with_argument, name, argument)
    swept = SweptValue(
        f"{argument} of {name}", declared.slider, declared.kind.whole, processor.all_values[argument], outcome_at
    )
    return sweep_figure(swept, at.label, tokens, at.chosen)


def find(request: FindRequest, services: Services) -> list[FoundToken]:
    services.will_wait()
    at = Position.of(request, services)
    found = at.model.tokenizer.search(request.query, _FOUND_TOKENS)
    return [_found_token(at, token) for token in found if token < at.model.vocab_size]


def _found_token(at: Position, token: int) -> FoundToken:
    row = Candidate.of(at.outcome, token, at.label)
    if not at.outcome.raw.lists(token):
        return FoundToken(
            id=token, label=row.label, rank="unlisted", logit="unknown", prob="unknown", sampler="unknown"
        )
    return {
        "id": token,
        "label": row.label,
        "rank": f"{rank(at.outcome.raw_logits, token):,}",
        "logit": marked(number(row.logit), at.outcome.raw.caveat is not None),
        "prob": model_text(at.outcome, row),
        "sampler": sampler_text(row),
    }


def positions(request: PositionsRequest, services: Services) -> PositionsView:
    """One page of positions. The last position of all is the next one, which has no token yet."""
    model, ids = request.opened(services)
    first = min(request.first, len(ids))
    scores = list(services.cache.scores(model, ids, first, first + request.count))
    if len(scores) < request.count:
        scores.append(replace(score_of(services.logits(model, ids), 0), token=-1, rank=0))
    before, label = ids[first - 1 : first - 1 + len(scores)], model.tokenizer.label
    return positions_view(scores, before, first, label, request.ranks)


def along(request: TextRequest, services: Services) -> AlongView | NoView:
    model, ids = request.opened(services)
    if len(ids) == 1:
        return {"problem": "The first token has no probability. Take a step to have something to show."}
    return along_view(list(services.cache.scores(model, ids)), request.prompt_length, model.tokenizer.label)


def layers(request: LayersRequest, services: Services) -> LayersView:
    at = Position.of(request, services)
    key = ("lens", services.cache.key(at.model, at.ids))
    lens = services.remember(key, lambda: at.model.lens(list(at.ids)), lambda lens: lens.nbytes)
    token = int(lens[-1].argmax()) if at.chosen is None else at.chosen
    return layers_view(lens, at.label, token, request.ranks)


class RankRequest(TextRequest):
    texts: list[str] = Field(min_length=1)
    #: The prompt as it was typed. If `ids` are its tokens, each text is encoded together with all of it.
    typed: str = ""


class RankedText(TypedDict):
    text: str
    cells: list[str]


class Ranking(TypedDict):
    headers: Sequence[str]
    rows: list[RankedText]
    notes: Sequence[str]


def rank_texts(request: RankRequest, services: Services) -> Ranking:
    model, ids = request.opened(services)
    if len(request.texts) > MAX_TEXTS:
        raise PlaygroundError(f"That is {len(request.texts):,} texts, and the page ranks at most {MAX_TEXTS}.")
    for text in (request.typed, *request.texts):
        check_characters(model, len(text))
    services.limits.check("new_tokens", sum(len(model.tokenizer.encode_text(text, False)) for text in request.texts))
    is_typed = request.typed and tuple(model.encode(request.typed)) == ids
    scores = score(model, request.typed if is_typed else ids, request.texts)
    rows: list[RankedText] = [{"text": each.text, "cells": each.cells()} for each in scores.ranked]
    return {"headers": HEADERS, "rows": rows, "notes": scores.notes}


class ConstraintRequest(Request):
    model: str
    settings: SettingValues


class MasksRequest(TextRequest):
    settings: SettingValues
    start: int = Field(ge=1)


def _matcher(model: Model, settings: SettingValues, services: Services) -> Matcher:
    constraint = services.settings(settings).constraint
    if constraint is None:
        raise PlaygroundError("The settings hold no constraint.")
    return matcher_for(model.tokenizer, constraint)


def check_constraint(request: ConstraintRequest, services: Services) -> bool:
    """Compiling it here also keeps that work out of the quick routes."""
    _matcher(services.model(request.model), request.settings, services)
    return True


def masks(request: MasksRequest, services: Services) -> list[MaskReport]:
    """A report for each position from `start` on. The last position of all is the next one, which has no token yet."""
    (model, ids), first = request.opened(services), request.prompt_length
    if not first <= request.start <= len(ids):
        raise PlaygroundError(f"start must be from {first:,} to {len(ids):,}, not {request.start:,}.")
    matcher = _matcher(model, request.settings, services)
    places = range(request.start, min(request.start + MASKS_AT_ONCE, len(ids) + 1))
    rows: list[Floats | None] = [None] * len(places)  # A top list does not say how much the mask removes.
    if model.can("whole_vocabulary"):
        rows = list(services.cache.rows(model, ids[: places.stop], places.start))
        rows += [services.logits(model, ids)] if len(rows) < MASKS_AT_ONCE else []
    return [
        mask_report(matcher, model, logits, ids[first:place], ids[place] if place < len(ids) else None)
        for place, logits in zip(places, rows, strict=True)
    ]


class EngineRequest(Request):
    engine: str
    settings: SettingValues = Field(default_factory=dict)
    bugs: list[str] = Field(default_factory=list, max_length=32)
    processors: dict[str, dict[str, float]] = Field(default_factory=dict)


def for_engine(request: EngineRequest, services: Services) -> EngineSettings:
    extra = services.processor_stages(request.processors)
    settings = services.settings(request.settings, extra)
    result = settings_for(request.engine, settings, processors=[stage.name for stage in extra])
    if request.bugs:
        bugs = "The chart has a bug switched on, and the engine runs these settings without it."
        result = replace(result, not_carried=(bugs, *result.not_carried))
    return result
