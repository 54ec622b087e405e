"""What a route may use: models, caches and limits. None of it belongs to a visitor."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from playground.decoding.caches.lru_cache import MEGABYTE, LRUCache
from playground.decoding.caches.prefix_cache import CacheBudget, PrefixCache
from playground.decoding.prompt import Prompt, PromptInput, checked_ids, prepare_prompt
from playground.errors import PlaygroundError
from playground.lessons.basics.lesson import MarkdownLesson
from playground.models import Model, TemplateOptions, Tokenizer
from playground.models.machine import total_memory
from playground.sampling import Settings, Stage
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats
from playground.sampling.order import with_order_for
from playground.sampling.settings import SPECS
from playground.sampling.stages.processors import Processor, ProcessorValues, running_stages
from playground.sampling.values import Number, OneOf
from playground.serving.hosting import Hosting, Limits
from playground.serving.model_pool import ModelPool, ModelSpec
from playground.serving.open_jobs import OpenJobs
from playground.serving.processor_calls import ProcessorCalls
from playground.serving.step_ahead import StepAhead

Value = TypeVar("Value")
# Text and lists can take any time, as a constraint's can. DRY searches the vocabulary for its breakers.
_INSTANT_SETTINGS = {name for name, spec in SPECS.items() if isinstance(spec.kind, Number | OneOf)} - {"dry_multiplier"}
#: About what the largest tokenizers take for each token.
TOKEN_BYTES = 300


class WouldWaitError(Exception):
    """A quick route has met slow work. It is run again from the start, on a thread that has the time."""


@dataclass(frozen=True)
class Services:
    hosting: Hosting
    models: ModelPool
    cache: PrefixCache
    #: The tabs' own results: see `remember`. Any entry may be evicted at any time.
    memo: LRUCache[Any] = field(default_factory=lambda: LRUCache(256 * MEGABYTE))
    #: The distributions at the positions that visitors have selected.
    selected: LRUCache[Distribution] = field(default_factory=lambda: LRUCache(128 * MEGABYTE))
    #: For a selected position: a hash of the newest chart's sampler and random number, and the token that they draw.
    next_tokens: WeakKeyDictionary[Distribution, tuple[int, int]] = field(default_factory=WeakKeyDictionary)
    ahead: StepAhead = field(default_factory=StepAhead)
    jobs: OpenJobs = field(default_factory=OpenJobs)
    may_wait: bool = True
    #: The route runs on the event loop, so it may not call code whose time is not ours to bound.
    is_instant: bool = False
    #: Those of the person who started the server. A request can name them, and never add one.
    processors: tuple[Processor, ...] = ()
    processor_calls: tuple[ProcessorCalls, ...] = ()
    #: A teacher's own, from `serve --lessons`.
    lessons: tuple[MarkdownLesson, ...] = ()

    @classmethod
    def create(
        cls,
        hosting: Hosting,
        first: Sequence[ModelSpec],
        with_catalogue: bool = True,
        budget: CacheBudget | None = None,
    ) -> Self:
        cache = PrefixCache(budget or CacheBudget(contexts_in_use=total_memory() // 8 if hosting.hosted else 0))
        return cls(hosting, ModelPool(hosting, first, with_catalogue, cache.forget), cache)

    def with_processors(self, processors: Sequence[Processor]) -> Self:
        calls = tuple(ProcessorCalls(each.name) for each in processors)
        offered = (each.for_visitors() if self.hosting.hosted else each for each in processors)
        limited = tuple(replace(each, caller=call.run) for each, call in zip(offered, calls, strict=True))
        return replace(self, processors=limited, processor_calls=calls)

    def stop(self, seconds: float) -> None:
        """End every request, and wait at most `seconds` for that."""
        for calls in self.processor_calls:
            calls.close()
        self.jobs.stop(seconds)

    @property
    def limits(self) -> Limits:
        return self.hosting.limits

    def will_wait(self) -> None:
        """Call this before slow work in a quick route."""
        if not self.may_wait:
            raise WouldWaitError

    def _needs_a_thread_if(self, may_take_long: bool) -> None:
        if may_take_long and self.is_instant:
            raise WouldWaitError

    def remember(self, key: Hashable, compute: Callable[[], Value], size: Callable[[Value], int]) -> Value:
        """`compute()`, run once for everyone who asks with this key. `size` gives the result's bytes.

        Start the key with a word of your own. Put a model in it as `weakref.ref(model)`, since a name can be reused.
        """
        return self.memo.get_or_compute(key, compute, size, self.will_wait)

    def model(self, name: str) -> Model:
        if model := self.models.loaded(name):
            self._needs_a_thread_if(model.is_remote)
            return model
        self.will_wait()
        return self.models.get(name)

    def tokenizer(self, name: str) -> Tokenizer:
        """A listed model's tokenizer. A catalogue's model is not loaded for it, unless it is on a server."""
        entry = self.models.entry(name)
        if self.models.loaded(name) or entry is None or entry.url:
            return self.model(name).tokenizer
        return self.remember(("tokenizer", name), lambda: self.models.tokenizer(name), lambda it: it.size * TOKEN_BYTES)

    def logits(self, model: Model, ids: Sequence[int]) -> Floats:
        """[vocab], read-only: the logits of the token after `ids`, from the cache if they are there."""
        return self.cache.logits(model, ids, self.will_wait)

    def expect(self, model: Model, ids: Sequence[int]) -> None:
        """Say that the next click will probably want the logits after `ids`. An idle server computes them now."""
        if not model.is_remote:
            self.ahead.offer(lambda: self.cache.read_ahead(model, ids))

    def distribution(self, model: Model, ids: Sequence[int]) -> Distribution:
        """The logits after `ids`, with their softmax and order kept for the next move of a slider."""
        key = self.cache.key(model, ids)
        if (found := self.selected.get(key)) is not None:
            return found
        if model.is_remote:
            will_wait = None if model.knows(ids) else self.will_wait
            return self.selected.get_or_compute(key, lambda: model.distribution(ids), _bytes_with_probs, will_wait)
        found = Distribution(self.logits(model, ids))
        self.selected.put(key, found, _bytes_with_probs(found))
        return found

    def prompt(
        self, model: Model, prompt: PromptInput, chat: bool = False, template_options: TemplateOptions | None = None
    ) -> Prompt:
        """A visitor's prompt as ids, within the limits."""
        # A chat template may take seconds, and so may a server that is asked to encode.
        if chat or not isinstance(prompt, str) or len(prompt) > 20_000 or model.is_remote:
            self.will_wait()
        prepared = prepare_prompt(model, prompt, chat, template_options)
        self.limits.check("prompt_tokens", len(prepared.ids))
        return prepared

    def text(self, model: Model, ids: Sequence[int], prompt_length: int) -> tuple[int, ...]:
        """Check a sequence, which is a prompt's ids and then the generated ones, against the limits."""
        if not 1 <= prompt_length <= len(ids):
            raise PlaygroundError(f"The prompt's length must be from 1 to {len(ids):,}, not {prompt_length:,}.")
        self.limits.check("prompt_tokens", prompt_length)
        self.limits.check("new_tokens", len(ids) - prompt_length)
        if len(ids) > model.context_length:
            raise PlaygroundError(
                f"The text has {len(ids):,} tokens, but {model.name} reads at most {model.context_length:,}."
            )
        return checked_ids(model, ids)

    def processor_stages(self, wanted: ProcessorValues | None) -> list[Stage]:
        """The stages of the `wanted` processors, or with None, of them all with their defaults."""
        offered = self.processors
        stages = running_stages(offered, {each.name: {} for each in offered} if wanted is None else wanted)
        if stages:
            self.will_wait()
        return stages

    def settings(self, values: dict[str, Any], extra: Sequence[Stage] = ()) -> Settings:
        """A visitor's settings, within the limits, for a sampler with these `extra` stages."""
        self._needs_a_thread_if(not values.keys() <= _INSTANT_SETTINGS)
        settings = with_order_for(Settings.from_dict(values), [stage.name for stage in extra])
        self.limits.check("beams", settings.num_beams)
        if settings.strategy == "contrastive":
            self.limits.check("beams", settings.top_k)  # Its candidates run as a batch, just as beams do.
        return settings


def _bytes_with_probs(raw: Distribution) -> int:
    return 2 * raw.logits.nbytes
