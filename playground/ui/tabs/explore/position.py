"""A position in a token sequence, and the sampler to use there: what most of Explore's requests carry."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field

from playground.decoding.prompt import checked_ids
from playground.decoding.step import DecodeStep, cut_off_note, decode_step, describe_finish, finish_at, sampler_for
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.pitfalls import faulty_hooks
from playground.models import Model
from playground.sampling import Outcome, Sampler, Settings
from playground.sampling.distribution import Distribution
from playground.ui.json_types import Request, SettingValues
from playground.ui.services import Services
from playground.views.candidates import Scale, shown_tokens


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
        if settings.strategy not in ("sample", "greedy"):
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
