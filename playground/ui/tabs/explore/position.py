"""A place in a text and the sampler in force there: what most of Explore's requests carry."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from playground.decoding.prompt import checked_ids
from playground.decoding.step import outcome_at
from playground.diagnosis.pitfalls import faulty_hooks
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models import Model
from playground.sampling import Outcome, SamplerHooks, Settings
from playground.ui.server.routes import Request
from playground.ui.server.services import Services
from playground.views.candidates import Scale


class TextRequest(Request):
    model: str
    ids: list[int]
    prompt_length: int


class PositionRequest(TextRequest):
    """`ids` are the tokens before the place."""

    settings: dict[str, Any] = Field(default_factory=dict)
    bugs: list[str] = Field(default_factory=list, max_length=32)
    top: int = Field(10, ge=1)
    scale: Scale = "prob"
    #: The token that the text has here, if it goes on, and the random number that drew it, if one did.
    token: int | None = None
    number: float | None = Field(None, ge=0, lt=1)


@dataclass(frozen=True)
class Position:
    request: PositionRequest
    services: Services
    model: Model
    ids: tuple[int, ...]
    settings: Settings
    hooks: SamplerHooks

    @classmethod
    def of(cls, request: PositionRequest, services: Services) -> Self:
        services.limits.check("top", request.top)
        settings = services.settings(request.settings)
        if settings.strategy not in ("sample", "greedy"):
            raise PlaygroundError(f"Explore chooses one token at a time. For {settings.strategy}, use the Search tab.")
        model = services.model(request.model)
        checked_ids(model, [] if request.token is None else [request.token])
        ids = services.text(model, request.ids, request.prompt_length)
        return cls(request, services, model, ids, settings, faulty_hooks(request.bugs))

    @lazy
    def outcome(self) -> Outcome:
        return self.under(self.settings)

    def under(self, settings: Settings) -> Outcome:
        raw = self.services.distribution(self.model, self.ids)
        return outcome_at(self.model, raw, settings, self.ids, self.request.prompt_length, self.hooks)

    @property
    def number(self) -> float:
        """The random number that was used here, or else the one that Step would use."""
        return self.fresh_number if self.request.number is None else self.request.number

    @property
    def fresh_number(self) -> float:
        return self.hooks.random_number(self.settings.seed or 0, len(self.ids))

    @lazy
    def picked(self) -> int:
        return self.outcome.draw(self.number)

    @property
    def chosen(self) -> int:
        """The token to draw attention to: the text's own, or else the one that Step would draw."""
        return self.picked if self.request.token is None else self.request.token

    def label(self, token: int) -> str:
        return self.model.tokenizer.label(token)
