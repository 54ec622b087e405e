"""What a handler may use: models, caches and the checks on a request. None of it belongs to a visitor."""

from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from weakref import ref

from typing_extensions import TypedDict

from playground.decoding.prefix_cache import PrefixCache
from playground.decoding.prompt import Prompt, PromptInput, checked_ids, prepare_prompt
from playground.errors import ModelChangedError, PlaygroundError
from playground.lessons.basics.lesson import MarkdownLesson
from playground.lru_cache import MEGABYTE, LRUCache
from playground.models import Model, Progress, TemplateOptions, Tokenizer
from playground.models.encoder_decoder.source import EncoderSource
from playground.sampling import Settings, Stage
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats
from playground.sampling.settings import with_order_for
from playground.sampling.stages.processors import Processor, ProcessorValues, running_stages
from playground.ui.audio import audio_of
from playground.ui.model_list import ModelList, ModelSpec, matches

Value = TypeVar("Value")
#: About what the largest tokenizers take for each token.
TOKEN_BYTES = 300
MEMO_BYTES = 256 * MEGABYTE
SELECTED_BYTES = 128 * MEGABYTE


class LoadProgress(TypedDict):
    progress: str
    fraction: float | None


@dataclass(frozen=True)
class Limits:
    """Every route checks these. The model's own context length applies as well."""

    prompt_tokens: int
    new_tokens: int
    beams: int
    upload_bytes: int
    request_bytes: int
    #: Candidates shown for one position.
    top: int = 100

    def check(self, name: str, asked: int) -> None:
        """Refuse more than the limit of that name allows."""
        limit = getattr(self, name)
        if asked > limit:
            what = name.replace("_", " ").replace("top", "candidates")
            raise PlaygroundError(f"That is {asked:,} {what}, but this page allows at most {limit:,}. Ask for fewer.")


LOCAL_LIMITS = Limits(131_072, new_tokens=8192, beams=32, upload_bytes=256 * MEGABYTE, request_bytes=32 * MEGABYTE)


@dataclass(frozen=True, kw_only=True)
class Services:
    """For one user, who makes one request at a time. It starts no thread. A server extends it for many."""

    models: ModelList
    cache: PrefixCache
    #: Visitors are strangers: they get the listed models only, and see nothing of the host's machine.
    hosted: bool = False
    limits: Limits = LOCAL_LIMITS
    #: The tabs' own results: see `remember`. Any entry may be evicted at any time.
    memo: LRUCache[Any] = field(default_factory=lambda: LRUCache(MEMO_BYTES))
    #: The distributions at the positions that visitors have selected.
    selected: LRUCache[Distribution] = field(default_factory=lambda: LRUCache(SELECTED_BYTES))
    #: Those of the person who started the page. A request can name them, and never add one.
    processors: tuple[Processor, ...] = ()
    #: A teacher's own, from `serve --lessons`.
    lessons: tuple[MarkdownLesson, ...] = ()

    @classmethod
    def create(cls, models: Sequence[ModelSpec]) -> Self:
        cache = PrefixCache()
        return cls(models=ModelList(models, cache.forget), cache=cache)

    def will_wait(self) -> None:
        """Call this before slow work in a quick route. A server then starts the handler again where it may wait."""

    def expect(self, model: Model, ids: Sequence[int]) -> None:
        """Say that the next click will probably want the logits after `ids`. An idle server computes them now."""

    def with_progress(self, work: Callable[[Progress | None], Value]) -> Generator[LoadProgress, None, Value]:
        """For work that reports to a callback: `result = yield from ...`. Only a server yields the reports."""
        yield from ()
        return work(None)

    def remember(self, key: Hashable, compute: Callable[[], Value], size: Callable[[Value], int]) -> Value:
        """`compute()`, run once for everyone who asks with this key. `size` gives the result's bytes.

        Start the key with a word of your own. Put a model in it as `weakref.ref(model)`, since a name can be reused.
        """
        return self.memo.get_or_compute(key, compute, size, self.will_wait)

    def model(self, name: str) -> Model:
        if model := self.models.loaded(name):
            return model
        self.will_wait()
        return self.models.get(name)

    def fingerprint(self, name: str) -> str:
        return self.models.fingerprint(name, self.model(name), self.will_wait)

    def same_model(self, name: str, fingerprint: str | None) -> Model:
        """As `model`, for a run. A name can pass to another model, and the run's fingerprint shows if it has."""
        model = self.model(name)
        if fingerprint and not matches(fingerprint, self.models.fingerprint(name, model, self.will_wait)):
            raise ModelChangedError(f"This run was made with another model than the one now called {name[:100]}.")
        return model

    def source(self, model: Model, typed: str) -> EncoderSource:
        """What an encoder-decoder's prompt box holds, within the limits: text, or a reference to audio."""

        def read() -> EncoderSource:
            if model.source_kind == "audio":
                return model.read_source(audio_of(self.memo, typed))
            source = model.read_source(typed)
            self.limits.check("prompt_tokens", len(source.values))
            return source

        return self.remember(("source", ref(model), typed), read, lambda source: source.nbytes)

    def bound(self, model: Model, source: str | None) -> Model:
        """The model, bound to the source if it needs one."""
        if source is None or not model.needs_source:
            return model
        return model.with_source(self.source(model, source), self.will_wait)

    def tokenizer(self, name: str) -> Tokenizer:
        """A listed model's tokenizer. A catalogue's model is not loaded for it, unless it is on a server."""
        entry = self.models.spec(name).entry
        if self.models.loaded(name) or entry is None or entry.url:
            return self.model(name).tokenizer
        return self.remember(("tokenizer", name), lambda: self.models.tokenizer(name), lambda it: it.size * TOKEN_BYTES)

    def logits(self, model: Model, ids: Sequence[int]) -> Floats:
        """[vocab], read-only: the logits of the token after `ids`, from the cache if they are there."""
        return self.cache.logits(model, ids, self.will_wait)

    def distribution(self, model: Model, ids: Sequence[int]) -> Distribution:
        """The logits after `ids`, with their softmax and order kept for the next move of a slider."""
        key = self.cache.key(model, ids)
        if (found := self.selected.get(key)) is not None:
            return found
        if not model.can("logits"):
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
        is_short_text = not chat and isinstance(prompt, str) and len(prompt) <= 20_000
        if not is_short_text or model.needs_source or not model.can("local_tokenizer"):
            self.will_wait()
        if model.needs_source and isinstance(prompt, str) and not chat:
            prompt = self.source(model, prompt)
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
        settings = with_order_for(Settings.from_dict(values), [stage.name for stage in extra])
        self.limits.check("beams", settings.num_beams)
        if settings.strategy == "contrastive":
            self.limits.check("beams", settings.top_k)  # Its candidates run as a batch, just as beams do.
        return settings


def _bytes_with_probs(raw: Distribution) -> int:
    return 2 * raw.logits.nbytes
