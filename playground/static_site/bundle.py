"""What the writer of a site hands to the Python in the browser, and the services that both run the handlers with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from playground.decoding.prefix_cache import CacheBudget, PrefixCache
from playground.lessons.basics.lesson import MarkdownLesson
from playground.lru_cache import MEGABYTE, LRUCache
from playground.models import Model, ModelInfo, Tokenizer
from playground.models.runtime.context import GraphModel
from playground.models.runtime.decoder import Decoder
from playground.static_site.browser import RUN_IT_YOURSELF
from playground.ui.model_list import ListedModel, ModelList, ModelSpec
from playground.ui.services import Limits, Services

#: A browser's Python has at most 4 GB, and a phone gives it far less.
SITE_LIMITS = Limits(2048, new_tokens=2048, beams=8, upload_bytes=64 * MEGABYTE, request_bytes=32 * MEGABYTE)
_CACHE_BUDGET = CacheBudget(logits=64 * MEGABYTE, contexts=192 * MEGABYTE, scores=8 * MEGABYTE)
_OTHER_CACHE_BYTES = 48 * MEGABYTE


@dataclass(frozen=True)
class Bundle:
    """It is pickled. Both ends run the same source, and the pickle comes from where that source comes from."""

    listed: ListedModel
    #: As a server has it, so that runs pass between the two.
    fingerprint: str
    #: Its sessions are `BrowserSession`s.
    decoder: Decoder
    info: ModelInfo
    eos_ids: tuple[int, ...]
    bos_id: int | None
    #: The name of the logit lens's graph, if there is one.
    lens: str | None
    tokenizer_files: tuple[str, ...]
    lessons: tuple[MarkdownLesson, ...]

    def model(self, decoder: Decoder, tokenizer: Tokenizer) -> Model:
        return GraphModel(self.listed["name"], decoder, tokenizer, self.info, self.eos_ids, self.bos_id)


class _OneModel(ModelList):
    def __init__(self, model: Model, bundle: Bundle) -> None:
        refusal = f"This site cannot open another model. {RUN_IT_YOURSELF}"
        super().__init__([ModelSpec(model.name, loaded=model)], refusal=refusal)
        self._bundle = bundle
        self.get(self.default)

    def describe(self, name: str) -> ListedModel:
        return self._bundle.listed

    def fingerprint(self, name: str, model: Model, will_wait: Callable[[], None]) -> str:
        return self._bundle.fingerprint


@dataclass(frozen=True, kw_only=True)
class SiteServices(Services):
    #: The ids whose logits the next click will probably want, if there are any.
    expected: list[tuple[int, ...]]

    @classmethod
    def of(cls, bundle: Bundle, model: Model) -> "SiteServices":
        return cls(
            models=_OneModel(model, bundle),
            cache=PrefixCache(_CACHE_BUDGET),
            hosted=True,
            limits=SITE_LIMITS,
            memo=LRUCache(3 * _OTHER_CACHE_BYTES),
            selected=LRUCache(_OTHER_CACHE_BYTES),
            lessons=bundle.lessons,
            expected=[],
        )

    def expect(self, model: Model, ids: Sequence[int]) -> None:
        self.expected[:] = [tuple(ids)] if len(ids) <= model.context_length else []
