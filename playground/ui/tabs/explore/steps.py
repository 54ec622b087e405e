"""A position in a text, and the sampler to use there: showing it, taking a step, and replaying the steps."""

import math
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NotRequired, Self

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.prompt import checked_ids
from playground.decoding.step import DecodeStep, cut_off_note, decode_step, describe_finish, finish_at, sampler_for
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.pitfalls import SAMPLER_BUGS, faulty_hooks
from playground.models import Model, NoCandidatesError
from playground.models.readers import CHUNK
from playground.sampling import Outcome, Sampler, Settings
from playground.sampling.distribution import Distribution
from playground.sampling.maths import bits, rank
from playground.sampling.settings import STEPWISE
from playground.ui.json_types import LessonTitle, Request, SettingValues
from playground.ui.services import Services
from playground.views.candidates import (
    CandidatesView,
    Scale,
    candidates_view,
    draw_sentence,
    shown_tokens,
    token_sentence,
)
from playground.views.figures import NoView

_ENDED = "The text has ended, so nothing is drawn here. The chart shows what the model would give if it went on."


class TextRequest(Request):
    model: str
    #: Of the model that wrote the text.
    fingerprint: str | None = Field(None, max_length=200)
    #: An encoder-decoder's: text, or a reference to audio.
    source: str | None = None
    ids: list[int]
    prompt_length: int

    def opened(self, services: Services) -> tuple[Model, tuple[int, ...]]:
        """The model and the ids, both checked."""
        model = services.bound(services.same_model(self.model, self.fingerprint), self.source)
        return model, services.text(model, self.ids, self.prompt_length)


class PositionRequest(TextRequest):
    """`ids` are the tokens before the position."""

    settings: SettingValues = Field(default_factory=dict)
    bugs: list[str] = Field(default_factory=list, max_length=32)
    #: The server's processors that run, with the values of their numeric arguments.
    processors: dict[str, dict[str, float]] = Field(default_factory=dict)
    top: int = Field(10, ge=1)
    scale: Scale = "prob"
    #: The token at this position, unless the sequence ends here, and the random number that drew it, if one did.
    token: int | None = None
    number: float | None = Field(None, ge=0, lt=1)

    @property
    def is_drawn(self) -> bool:
        """A random number picks the token here: it was not typed or forced."""
        return self.token is None or self.number is not None


class ScoreRequest(TextRequest):
    start: int = Field(ge=1)


class StepRequest(PositionRequest):
    """With neither of these, the token is drawn with the seed's random number for the position."""

    force: int | None = None
    #: A recorded random number to use again.
    redraw: float | None = Field(None, ge=0, lt=1)


class ExplainRequest(PositionRequest):
    candidate: int


class RecordedDraw(Request):
    position: int = Field(ge=1)
    #: None to take the one that the present seed gives.
    number: float | None = Field(None, ge=0, lt=1)
    #: XTC's coin was tossed with it.
    seed: int = 0


class ReplayRequest(PositionRequest):
    """`ids` are a prompt and all that was written after it."""

    draws: list[RecordedDraw]


class Rating(TypedDict):
    """How likely the model found a token."""

    prob: float
    #: In bits. JSON has no infinity, so the page gets null for it.
    surprisal: float | None
    rank: int
    is_estimate: bool


class PositionChart(CandidatesView):
    sentence: str
    draw: str
    finish: str | None
    estimate_reason: str | None
    #: If `draw` names another token than the text's: the model's rank of it, by which presenter mode hides it.
    redrawn_rank: int | None


class EndWithoutChart(NoView):
    """The text has ended, and the model or the settings give no candidates after it."""

    finish: str


class TakenStep(TypedDict):
    id: int
    label: str
    #: None if the token was forced.
    number: float | None
    rating: Rating | None
    #: Of the position after it.
    view: PositionChart | EndWithoutChart | None


class ReplayProgress(TypedDict):
    checked: int


class WhatIf(TypedDict):
    #: None if the present settings write the same text.
    position: int | None
    #: The token that they pick there, or else why they end the text there.
    id: NotRequired[int]
    label: NotRequired[str]
    rank: NotRequired[int]
    finish: NotRequired[str]
    is_estimate: bool


@dataclass(frozen=True)
class Position:
    request: PositionRequest
    services: Services
    model: Model
    ids: tuple[int, ...]
    sampler: Sampler

    @classmethod
    def of(cls, request: PositionRequest, services: Services) -> Self:
        services.limits.check("top", request.top)
        extra = services.processor_stages(request.processors)
        settings = services.settings(request.settings, extra)
        if settings.strategy not in STEPWISE:
            raise PlaygroundError(f"Explore chooses one token at a time. For {settings.strategy}, use the Search tab.")
        model, ids = request.opened(services)
        checked_ids(model, [] if request.token is None else [request.token])
        return cls(request, services, model, ids, sampler_for(model, settings, faulty_hooks(request.bugs), extra))

    @property
    def settings(self) -> Settings:
        return self.sampler.settings

    @lazy
    def raw(self) -> Distribution:
        return self.services.distribution(self.model, self.ids)

    @lazy
    def step(self) -> DecodeStep:
        """With the random number that was recorded here, or else the one that Step would use."""
        return self.decode(self.sampler, self.request.number)

    def decode(self, sampler: Sampler, number: float | None = None) -> DecodeStep:
        return decode_step(sampler, self.raw, self.ids, self.request.prompt_length, number)

    @property
    def outcome(self) -> Outcome:
        return self.step.outcome

    def under(self, settings: Settings) -> Outcome:
        """What other settings would make of the same logits."""
        return self.decode(self.sampler.with_settings(settings)).outcome

    def with_argument(self, processor: str, argument: str, value: float) -> Outcome:
        """The same for another value of one processor's argument."""
        wanted = self.request.processors
        extra = self.services.processor_stages(wanted | {processor: wanted[processor] | {argument: value}})
        return self.decode(sampler_for(self.model, self.settings, self.sampler.hooks, extra)).outcome

    @property
    def chosen(self) -> int | None:
        """The token that the sequence has here, or else the one that Step would draw. None once the text has ended."""
        if self.request.token is not None or self.finish:
            return self.request.token
        return self.step.token

    @lazy
    def finish(self) -> str | None:
        """If the sequence ends here and no token may follow: why."""
        if self.request.token is not None:
            return None
        model, settings, prompt_length = self.model, self.settings, self.request.prompt_length
        if finish := finish_at(model, settings, self.ids, prompt_length):
            note = cut_off_note(model, settings, self.ids[prompt_length:])
            return describe_finish(finish, model, settings) + (f" {note}" if note else "")
        limit = self.services.limits.new_tokens
        return f"This page writes at most {limit:,} new tokens." if len(self.ids) - prompt_length >= limit else None

    def shown_tokens(self, top: int) -> list[int]:
        return shown_tokens(self.outcome, top, self.chosen)

    def label(self, token: int) -> str:
        return self.model.tokenizer.label(token)


def bugs(request: Request, services: Services) -> list[LessonTitle]:
    return [{"id": bug.id, "title": bug.title} for bug in SAMPLER_BUGS.values()]


def score(request: ScoreRequest, services: Services) -> list[Rating | None]:
    """Rate one chunk of tokens from `start` on. Each chunk is a request, so a long prompt does not hold up others."""
    model, ids = request.opened(services)
    if not model.can("prompt_scores"):  # Scoring would take a request for each token.
        rows = services.cache.known_rows(model, ids[: request.start + CHUNK], request.start)
        return [
            _rating_in(raw, ids[at]) if isinstance(raw, Distribution) else None
            for at, raw in enumerate(rows, request.start)
        ]
    scores = services.cache.scores(model, ids, request.start, request.start + CHUNK)
    return [_rating(found.logprob, found.rank) for found in scores]


def _rating_in(raw: Distribution, token: int) -> Rating | None:
    is_known = raw.unlisted is not None and raw.lists(token)
    return _rating(raw.logprob(token), rank(raw.logits, token), raw.is_estimate) if is_known else None


def _rating(logprob: float, place: int, is_estimate: bool = False) -> Rating:
    return {"prob": math.exp(logprob), "surprisal": bits(abs(logprob)), "rank": place, "is_estimate": is_estimate}


def view(request: PositionRequest, services: Services) -> PositionChart | EndWithoutChart:
    return _view(Position.of(request, services))


def _view(at: Position) -> PositionChart | EndWithoutChart:
    try:
        return _chart(at)
    except PlaygroundError:
        if at.finish is None:
            raise
        return {"problem": "No token follows. Select one to see the choice that it came from.", "finish": at.finish}


def _chart(at: Position) -> PositionChart:
    request, outcome, chosen = at.request, at.outcome, at.chosen
    mark, sentence, draw = "", _ENDED, ""
    if chosen is not None:
        mark = "next" if request.token is None else "in the text" if request.number is None else "drawn"
        sentence = token_sentence(outcome, at.label, chosen)
        draw = draw_sentence(outcome, at.label, at.step.number, request.token) if request.is_drawn else ""
        if request.token is None:
            at.services.expect(at.model, (*at.ids, chosen))
    return {
        **candidates_view(outcome, at.label, request.top, request.scale, chosen, mark),
        "redrawn_rank": rank(outcome.raw_logits, at.step.token) if draw and at.step.token != chosen else None,
        "sentence": sentence,
        "draw": draw,
        "finish": at.finish,
        "estimate_reason": outcome.estimate_reason,
    }


def explain(request: ExplainRequest, services: Services) -> str:
    at = Position.of(request, services)
    return token_sentence(at.outcome, at.label, *checked_ids(at.model, [request.candidate]))


def step(request: StepRequest, services: Services) -> TakenStep:
    """Draw or force one token, and show the position after it."""
    at = Position.of(request, services)
    if at.finish:
        raise PlaygroundError(f"{at.finish} Select an earlier token, or go back, to try another way.")
    number: float | None
    if request.force is None:
        drawn = at.decode(at.sampler, request.redraw)
        number, token = drawn.number, drawn.token
    else:
        number, (token,) = None, checked_ids(at.model, [request.force])
    after = replace(at, ids=(*at.ids, token), request=request.model_copy(update={"token": None, "number": None}))
    if not after.finish:
        with suppress(NoCandidatesError):
            services.distribution(at.model, after.ids)
    try:
        next_view = _view(after)
    except PlaygroundError:
        next_view = None  # The step stands, even if the settings leave no token to follow it.
    rating = _rating_in(at.raw, token) if at.model.knows(at.ids) else None
    return {"id": token, "label": at.label(token), "number": number, "rating": rating, "view": next_view}


def replay(request: ReplayRequest, services: Services) -> Generator[ReplayProgress, None, WhatIf]:
    """What if: the first position at which the present settings pick another token, or have ended the text.

    The answer is an estimate if any draw on the way to it is one.
    """
    at = Position.of(request, services)
    draws = {draw.position: draw for draw in request.draws}
    prompt_length, is_estimate = request.prompt_length, False
    for position, logits in enumerate(services.cache.known_rows(at.model, at.ids, prompt_length), prompt_length):
        if (position - prompt_length) % 16 == 15:
            yield {"checked": position}  # A chance to stop, if the slider has moved on.
        if finish := finish_at(at.model, at.settings, at.ids[:position], prompt_length):
            ending = describe_finish(finish, at.model, at.settings)
            return {"position": position, "finish": ending, "is_estimate": is_estimate}
        if draw := draws.get(position):
            if logits is None:  # A slider never asks a server.
                raise PlaygroundError(f"The server has not been asked about position {position}. Select it first.")
            sampler = at.sampler
            if at.settings.xtc_probability:
                sampler = sampler.with_settings(at.settings.replace(seed=draw.seed))
            redrawn = decode_step(sampler, logits, at.ids[:position], prompt_length, draw.number)
            is_estimate |= not redrawn.outcome.is_exact or redrawn.outcome.falls_in_unlisted(redrawn.number)
            if (token := redrawn.token) != at.ids[position]:
                return {
                    "position": position,
                    "id": token,
                    "label": at.label(token),
                    "rank": rank(redrawn.outcome.raw_logits, token),
                    "is_estimate": is_estimate,
                }
    return {"position": None, "is_estimate": is_estimate}
