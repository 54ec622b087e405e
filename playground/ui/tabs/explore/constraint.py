"""Checking a constraint before it is used, and reporting what it does along a text."""

from pydantic import Field

from playground.errors import PlaygroundError
from playground.models import Model
from playground.sampling.constraints.matcher import Matcher, matcher_for
from playground.sampling.maths import Floats
from playground.ui.json_types import SettingValues
from playground.ui.routes import Request, long
from playground.ui.services import Services
from playground.ui.tabs.explore.position import TextRequest
from playground.views.explore.constraint import MaskReport, mask_report

#: How many positions one request reports on, so that a long text does not hold up others.
AT_ONCE = 64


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
    places = range(request.start, min(request.start + AT_ONCE, len(ids) + 1))
    rows: list[Floats | None] = [None] * len(places)  # A top list does not say how much the mask removes.
    if model.can("whole_vocabulary"):
        rows = list(services.cache.rows(model, ids[: places.stop], places.start))
        rows += [services.logits(model, ids)] if len(rows) < AT_ONCE else []
    return [
        mask_report(matcher, model, logits, ids[first:place], ids[place] if place < len(ids) else None)
        for place, logits in zip(places, rows, strict=True)
    ]


ROUTES = (long(check_constraint, "check_constraint"), long(masks, "masks"))
