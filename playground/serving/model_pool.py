"""The models that a page may use, each under a name. A request holds only that name, never a path or a repo id."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from playground.errors import PlaygroundError
from playground.jobs import current_job, paused
from playground.lazy import lazy
from playground.loading import load
from playground.models import (
    CatalogueEntry,
    Model,
    Progress,
    Tokenizer,
    find_entry,
    is_cached,
    load_tokenizer,
    read_catalogue,
)
from playground.models.catalogue import shipped_entries
from playground.models.hub_links import is_hub_link, short_form
from playground.models.machine import total_memory
from playground.models.server_address import ServerAddress, is_server_url
from playground.sampling.formatting import plural
from playground.serving.hosting import Hosting
from playground.serving.scheduling.shared_queue import SharedQueue
from playground.ui.errors import UnknownModelError

# More than one, so that a download holds up no other model. Few, since each checks the free memory only as it starts.
_LOADS_AT_ONCE = 2

_log = logging.getLogger("playground")


@dataclass(frozen=True)
class ModelSpec:
    """The arguments of `load`."""

    #: A URL may hold credentials.
    source: str = field(repr=False)
    precision: str = "fp32"
    adapter: str | None = None
    tokenizer: str | None = None
    api_key_env: str | None = field(default=None, repr=False)
    #: A model that the caller has loaded already. The other fields then only name it.
    loaded: Model | None = None

    @classmethod
    def holding(cls, model: Model) -> Self:
        return cls(model.name, "int8" if model.info.precision.startswith("int8") else "fp32", loaded=model)

    @classmethod
    def listed(cls, hosting: Hosting) -> list[Self]:
        """The catalogue's models. Visitors get the built-in ones, since the user's own entries are private."""
        entries = shipped_entries() if hosting.hosted else read_catalogue()
        return [cls(entry.name) for entry in entries] + [cls(entry.name, "int8") for entry in entries if not entry.url]

    @classmethod
    def of(
        cls,
        source: str | None,
        precision: str = "fp32",
        adapter: str | None = None,
        tokenizer: str | None = None,
        api_key_env: str | None = None,
    ) -> Self:
        entry = shipped_entries()[0] if source is None else find_entry(source)
        return cls(entry.name if entry else str(source), precision, adapter or None, tokenizer or None, api_key_env)

    @lazy
    def entry(self) -> CatalogueEntry | None:
        """Looked up once, so that no request reads the user's catalogue."""
        return find_entry(self.source)

    @property
    def has_key(self) -> bool:
        if self.loaded:
            return self.loaded.has_key
        url, variable = (self.entry.url, self.entry.api_key_env) if self.entry else (self.source, None)
        return is_server_url(url) and ServerAddress.parse(str(url), self.api_key_env or variable).has_key

    @property
    def name(self) -> str:
        """The name in the picker. It goes into share links, so it shows only the last part of a path."""
        name = self.source if self.loaded or self.entry else _last_part(self.source)
        name += f" + {_last_part(self.adapter)}" if self.adapter else ""
        name += f" with {_last_part(self.tokenizer)}" if self.tokenizer else ""
        return name if self.precision == "fp32" else f"{name} ({self.precision})"


def _last_part(source: str) -> str:
    if is_server_url(source):
        return ServerAddress.parse(source).name
    if is_hub_link(source):
        repo, _, file = short_form(source).partition(":")
        if not file:
            return repo.split("/", 1)[-1] or source
        source = f"{repo.partition('@')[2]}/{file}"  # As the link ends.
    path = Path(source)
    return f"{path.parent.name}/{path.name}".lstrip("/") if path.suffix in (".onnx", ".xml") else path.name or source


def _aliases(entry: CatalogueEntry) -> list[str]:
    return [entry.name.lower(), *([entry.repo.lower()] if entry.repo and not (entry.adapter or entry.file) else [])]


class ModelPool:
    """Loads a model when it is first asked for, and unloads the least recently used when memory runs short."""

    def __init__(
        self, hosting: Hosting, first: Sequence[ModelSpec], with_catalogue: bool, on_unload: Callable[[Model], None]
    ) -> None:
        self._hosting = hosting
        self._on_unload = on_unload
        self._budget = total_memory() // 3
        self._specs: dict[str, ModelSpec] = {}
        self._loaded: OrderedDict[ModelSpec, Model] = OrderedDict()
        self._lock = threading.Lock()
        self._loading: WeakValueDictionary[ModelSpec, threading.Lock] = WeakValueDictionary()
        self._loads_at_once = threading.Semaphore(_LOADS_AT_ONCE)
        listed = ModelSpec.listed(hosting) if with_catalogue else []
        held = {spec.name for spec in first if spec.loaded}
        for spec in (*first, *(spec for spec in listed if spec.name not in held)):
            self._add(spec)
        self._budgeted = [name for name, spec in self._specs.items() if hosting.hosted and spec.has_key]
        if self._budgeted and not hosting.password:
            raise PlaygroundError(
                f"Anyone who reached this page could use your key for {self._budgeted[0]}. Give the page a password "
                "with --password or LOGIT_PLAYGROUND_PASSWORD, or with password= in launch."
            )

    def start(self, progress: Progress | None = None) -> None:
        """Open the first model, and each that has a budget: opening sends requests, which visitors must not repeat."""
        for name in (self.default, *self._budgeted):
            self._load(self._specs[name], progress)

    def describe_budgets(self) -> list[str]:
        """For the host: a sentence on each model whose key visitors will use."""
        return [
            f"Visitors may make {plural(self._hosting.max_requests, 'request')} in all to {name} with your key, until "
            "the next start. --max-requests changes that, or max_requests= in launch."
            for name in self._budgeted
        ]

    @property
    def default(self) -> str:
        return next(iter(self._specs))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._specs)

    def loaded(self, name: str) -> Model | None:
        """The model if it is in memory, and otherwise None."""
        spec = self._spec(name)
        with self._lock:
            if spec in self._loaded:
                self._loaded.move_to_end(spec)
            model = self._loaded.get(spec)
        return model and self._for_this_visitor(model)

    def get(self, name: str, progress: Progress | None = None) -> Model:
        if model := self.loaded(name):
            return model
        spec = self._spec(name)

        def name_only(text: str, fraction: float | None) -> None:
            if progress:
                progress(f"Preparing {name}", fraction)

        with self._loader_hidden(name):
            return self._for_this_visitor(self._load(spec, name_only if self._hosting.hosted else progress))

    def open(self, spec: ModelSpec, progress: Progress | None = None) -> str:
        """Load the user's own model and give it a name. Only a local server does this."""
        if self._hosting.hosted:
            raise PlaygroundError("This server offers only the models in its list. Run your own to open any other.")
        entry = spec.entry
        self._load(
            spec, progress, reload=entry is None or bool(entry.path or entry.url or spec.adapter or spec.tokenizer)
        )
        return self._add(spec)

    def tokenizer(self, name: str) -> Tokenizer:
        """A model's tokenizer, without loading its weights."""
        spec, model = self._spec(name), self.loaded(name)
        with self._loader_hidden(name):
            return model.tokenizer if model else load_tokenizer(spec.tokenizer or spec.source)

    def entry(self, name: str) -> CatalogueEntry | None:
        return self._spec(name).entry

    def describe(self, name: str) -> dict[str, Any]:
        """What the picker shows before a model is loaded."""
        spec = self._spec(name)
        entry = spec.entry
        basics = {"name": name, "loaded": spec in self._loaded}
        if entry is None:
            return basics | {"description": "", "ready": True, "examples": []}
        return basics | {
            "description": entry.description,
            "size": entry.size,
            "ready": spec in self._loaded or is_cached(entry, spec.precision),
            "examples": [{"text": example.text, "chat": example.chat} for example in entry.examples],
        }

    def _for_this_visitor(self, model: Model) -> Model:
        """A server's model remembers words and texts, so each visitor has a copy."""
        if self._hosting.hosted and (job := current_job()):
            return model.for_visitor(job.visitor)
        return model

    @contextmanager
    def _loader_hidden(self, name: str) -> Iterator[None]:
        """The loader's errors, like its progress, name the host's files and URLs. Visitors see neither."""
        try:
            yield
        except PlaygroundError as error:
            if not self._hosting.hosted:
                raise
            _log.warning("%s could not be opened: %s", name, error)
            raise PlaygroundError(f"{name} could not be opened. The host can see why in the server's log.") from None

    def _spec(self, name: str) -> ModelSpec:
        """By its name in the picker, or as `load` takes a catalogue's model: in any case, or by repo id."""
        spec = self._specs.get(name) or next(
            (
                spec
                for listed, spec in self._specs.items()
                if spec.entry and listed == spec.entry.name and name.lower() in _aliases(spec.entry)
            ),
            None,
        )
        if spec is None:
            way_out = "" if self._hosting.hosted else " To use your own, choose “Open another model…” in the picker."
            raise UnknownModelError(
                f"This server has no model named {name[:100]!r}. It has {', '.join(self._specs)}.{way_out}"
            )
        return spec

    def _add(self, spec: ModelSpec) -> str:
        with self._lock:
            name, number = spec.name, 1
            while self._specs.get(name, spec) != spec:
                number += 1
                name = f"{spec.name} #{number}"
            self._specs = self._specs | {name: spec}  # A new dict, since readers take no lock.
            return name

    def _load(self, spec: ModelSpec, progress: Progress | None, reload: bool = False) -> Model:
        """`reload` reads the files again, since people export over a model that they are debugging."""
        with self._lock:
            loading = self._loading.setdefault(spec, threading.Lock())
        with paused(), loading, self._loads_at_once:
            if not reload and (model := self._loaded.get(spec)):
                return model
            arguments = spec.source, spec.precision, spec.adapter, spec.tokenizer
            model = spec.loaded or load(
                *arguments, provider=self._hosting.provider, api_key_env=spec.api_key_env, progress=progress
            )
            if self._hosting.hosted and spec.has_key:
                model.limit_requests(self._hosting.max_requests)
            model = model.with_queue(SharedQueue(model.queue))
            with self._lock:
                if replaced := self._loaded.pop(spec, None):
                    self._on_unload(replaced)
                self._loaded[spec] = model
                # Two always stay, for Compare. So does a server's model, whose made-up ids would be lost.
                for oldest in list(self._loaded)[:-2]:
                    is_over = sum(kept.info.nbytes for kept in self._loaded.values()) > self._budget
                    if is_over and not self._loaded[oldest].is_remote:
                        self._on_unload(self._loaded.pop(oldest))
            return model
