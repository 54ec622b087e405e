"""What a route may use: models, caches and limits. None of it belongs to a visitor."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from playground.decoding.prefix_cache import MEGABYTE, CacheBudget, LRUCache, PrefixCache
from playground.decoding.prompt import Prompt, checked_ids, prepare_prompt
from playground.errors import PlaygroundError
from playground.models import Model
from playground.sampling import Settings
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats
from playground.ui.server.hosting import Hosting, Limits
from playground.ui.server.model_pool import ModelPool, ModelSpec


class WouldWaitError(Exception):
    """A quick route needs the model after all, and is run again in the lane that may wait for it."""


@dataclass(frozen=True)
class Services:
    hosting: Hosting
    models: ModelPool
    cache: PrefixCache
    #: For whatever else a tab wants to remember. Any entry may be gone at any time.
    memo: LRUCache[Any] = field(default_factory=lambda: LRUCache(256 * MEGABYTE))
    #: The positions that visitors have selected.
    selected: LRUCache[Distribution] = field(default_factory=lambda: LRUCache(32 * MEGABYTE))
    may_wait: bool = True

    @classmethod
    def create(
        cls,
        hosting: Hosting,
        first: Sequence[ModelSpec],
        with_catalogue: bool = True,
        budget: CacheBudget | None = None,
    ) -> Self:
        cache = PrefixCache(budget)
        return cls(hosting, ModelPool(hosting, first, with_catalogue, cache.forget), cache)

    @property
    def limits(self) -> Limits:
        return self.hosting.limits

    def will_wait(self) -> None:
        """Call this before slow work in a quick route."""
        if not self.may_wait:
            raise WouldWaitError

    def model(self, name: str) -> Model:
        if model := self.models.loaded(name):
            return model
        self.will_wait()
        return self.models.get(name)

    def logits(self, model: Model, ids: Sequence[int]) -> Floats:
        """[vocab], read-only: the scores of the token after `ids`, from the cache if they are there."""
        logits = self.cache.cached_logits(model, ids)
        if logits is None:
            self.will_wait()
            logits = self.cache.logits(model, ids)
        return logits

    def distribution(self, model: Model, ids: Sequence[int]) -> Distribution:
        """`logits`, for a position that a slider may be moved at."""
        key = self.cache.key(model, ids)
        if (found := self.selected.get(key)) is None:
            found = Distribution(self.logits(model, ids))
            self.selected.put(key, found, 2 * found.logits.nbytes)
        return found

    def prompt(self, model: Model, prompt: str | Sequence[int], chat: bool = False) -> Prompt:
        """A visitor's prompt as ids, within the limits."""
        if len(prompt) > 20_000:
            self.will_wait()
        prepared = prepare_prompt(model, prompt, chat)
        self.limits.check("prompt_tokens", len(prepared.ids))
        return prepared

    def text(self, model: Model, ids: Sequence[int], prompt_length: int) -> tuple[int, ...]:
        """A prompt and what was written after it, within the limits."""
        if not 1 <= prompt_length <= len(ids):
            raise PlaygroundError(f"The prompt's length must be from 1 to {len(ids):,}, not {prompt_length:,}.")
        self.limits.check("prompt_tokens", prompt_length)
        self.limits.check("new_tokens", len(ids) - prompt_length)
        if len(ids) > model.context_length:
            raise PlaygroundError(
                f"The text has {len(ids):,} tokens, but {model.name} reads at most {model.context_length:,}."
            )
        return checked_ids(model, ids)

    def settings(self, values: dict[str, Any]) -> Settings:
        """A visitor's settings, within the limits."""
        settings = Settings.from_dict(values)
        self.limits.check("beams", settings.num_beams)
        if settings.strategy == "contrastive":
            self.limits.check("beams", settings.top_k)  # Its candidates run as a batch, just as beams do.
        return settings
