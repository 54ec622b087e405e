"""The models that a page may use, each under a name. A request holds only that name, never a path or a repo id."""

import hashlib
import math
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, Self
from weakref import WeakKeyDictionary

import numpy as np
from typing_extensions import TypedDict

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.loading import load_files, provider_for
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
from playground.models.catalogue import Example, shipped_entries
from playground.models.urls import ServerAddress, is_hub_link, is_server_url, short_form
from playground.ui.errors import RequestError

_UNKNOWN = "-"
_FINGERPRINT_TOKENS = 8
#: Above what two processors' rounding does to a float32 logit, and below what quantisation or more training does.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class ModelSpec:
    """The arguments of `load_files`. Requests make these, so one never runs a Python file."""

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
    def listed(cls, hosted: bool = False) -> list[Self]:
        """The catalogue's models. Visitors get the built-in ones, since the user's own entries are private."""
        entries = shipped_entries() if hosted else read_catalogue()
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
    def repo(self) -> str | None:
        """Where the catalogue gets the weights, if it pins them and they are used as published."""
        entry = None if self.loaded or self.adapter else self.entry
        is_pinned = entry and entry.repo and entry.revision and not entry.adapter
        return f"{entry.repo}@{entry.revision}:{entry.file}" if entry and is_pinned else None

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

    def load(self, progress: Progress | None, provider: str | None = None) -> Model:
        arguments = self.source, self.precision, self.adapter, self.tokenizer
        if self.loaded:
            return self.loaded
        return load_files(
            *arguments, provider=provider_for(self.source, provider), api_key_env=self.api_key_env, progress=progress
        )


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


class ListedModel(TypedDict):
    """What the picker shows before a model is loaded."""

    name: str
    loaded: bool
    description: str
    size: NotRequired[str]
    ready: bool
    #: What tells it from others, where its name does not: a server's kind and model, or a path.
    detail: NotRequired[str]
    examples: Sequence[Example]


class ModelList:
    """Loads a model when it is first asked for, and keeps it while there is room. Threads may share it."""

    def __init__(
        self,
        specs: Sequence[ModelSpec],
        on_unload: Callable[[Model], None] = lambda model: None,
        refusal: str | None = None,
        max_bytes: float = math.inf,
    ) -> None:
        """With a `refusal`, no other model can be opened, and that sentence says so."""
        self._on_unload, self._refusal, self._max_bytes = on_unload, refusal, max_bytes
        self._lock = threading.Lock()
        self._specs: dict[str, ModelSpec] = {}
        #: The least recently used comes first.
        self._loaded: OrderedDict[ModelSpec, Model] = OrderedDict()
        self._fingerprints: WeakKeyDictionary[Model, str] = WeakKeyDictionary()
        for spec in specs:
            self._add(spec)

    @property
    def default(self) -> str:
        return next(iter(self._specs))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._specs)

    def spec(self, name: str) -> ModelSpec:
        """By its name in the picker, or as `load` takes a catalogue's model: in any case, or by repo id."""
        if spec := self._specs.get(name):
            return spec
        for listed, spec in self._specs.items():
            if spec.entry and listed == spec.entry.name and name.lower() in _aliases(spec.entry):
                return spec
        advice = self._refusal or "To use your own, choose “Open another model…” in the picker."
        sentence = f"This page has no model named {name[:100]!r}. It has {', '.join(self._specs)}. {advice}"
        raise RequestError(sentence, "unknown-model")

    def loaded(self, name: str) -> Model | None:
        """The model if it is in memory, and otherwise None."""
        spec = self.spec(name)
        with self._lock:
            if model := self._loaded.get(spec):
                self._loaded.move_to_end(spec)
            return model

    def get(self, name: str, progress: Progress | None = None) -> Model:
        return self.loaded(name) or self._load(self.spec(name), progress)

    def open(self, spec: ModelSpec, progress: Progress | None = None, name: str = "") -> str:
        """Load the user's own model and give it a name: `name`, which it had before a restart, if that is free."""
        if self._refusal:
            raise PlaygroundError(self._refusal)
        entry = spec.entry
        may_have_changed = entry is None or bool(entry.path or entry.url or spec.adapter or spec.tokenizer)
        self._load(spec, progress, reload=may_have_changed)
        with self._lock:
            return self._add(spec, name)

    def unload(self, name: str) -> None:
        with self._lock:
            self._drop(self.spec(name))

    def fingerprint(self, name: str, model: Model, will_wait: Callable[[], None]) -> str:
        """Of the model that is loaded under that name. The first call runs it, after `will_wait`."""
        if (found := self._fingerprints.get(model)) is None:
            will_wait()
            found = self._fingerprints[model] = fingerprint_of(model, self.spec(name).repo)
        return found

    def namesakes(self, name: str) -> list[str]:
        """The names of the models that would have this one, but for a number: "onnx" and "onnx #2"."""
        plain = re.sub(r" #\d+$", "", name)
        return [listed for listed, spec in self._specs.items() if spec.name == plain]

    def tokenizer(self, name: str) -> Tokenizer:
        """A model's tokenizer, without loading its weights."""
        spec, model = self.spec(name), self.loaded(name)
        return model.tokenizer if model else load_tokenizer(spec.tokenizer or spec.source)

    def describe(self, name: str) -> ListedModel:
        spec = self.spec(name)
        entry, is_loaded = spec.entry, spec in self._loaded
        if entry is None:
            return {"name": name, "loaded": is_loaded, "description": "", "ready": True, "examples": []}
        return {
            "name": name,
            "loaded": is_loaded,
            "description": entry.description,
            "size": entry.size,
            "ready": is_loaded or is_cached(entry, spec.precision),
            "examples": entry.examples,
        }

    def _add(self, spec: ModelSpec, wanted: str = "") -> str:
        is_numbered = re.fullmatch(rf"{re.escape(spec.name)} #\d+", wanted)
        listed = next((name for name, other in self._specs.items() if other == spec), spec.name)
        name, number = wanted if is_numbered else listed, 1
        while self._specs.get(name, spec) != spec:
            number += 1
            name = f"{spec.name} #{number}"
        self._specs = self._specs | {name: spec}  # A new dict, since a server's threads read it with no lock.
        return name

    def _load(self, spec: ModelSpec, progress: Progress | None, reload: bool = False) -> Model:
        """`reload` reads the files again, since people export over a model that they are debugging."""
        if not reload and (model := self._loaded.get(spec)):
            return model
        model = self._read(spec, progress)
        with self._lock:
            self._drop(spec)
            self._loaded[spec] = model
            # Two always stay, for Compare. So does one that holds no weights: a server's made-up ids would be lost.
            for oldest in list(self._loaded)[:-2]:
                is_over = sum(kept.info.nbytes for kept in self._loaded.values()) > self._max_bytes
                if is_over and self._loaded[oldest].info.nbytes:
                    self._drop(oldest)
        return model

    def _read(self, spec: ModelSpec, progress: Progress | None) -> Model:
        return spec.load(progress)

    def _drop(self, spec: ModelSpec) -> None:
        if model := self._loaded.pop(spec, None):
            self._on_unload(model)


def fingerprint_of(model: Model, repo: str | None) -> str:
    """Tells models of one name apart, so that a run is never shown with another model's numbers.

    It is a digest of the weights or of where they come from, or "-" if there is none, and then the logits of a few
    tokens after a fixed text. Either part is enough. The digest holds on any processor, though logits in 8 or 16 bits
    do not. The logits hold for a copy in another format, and for a model in Python. A server is sent no request for it.
    """
    origin = model.identity or repo or _digest(model)
    parts = [hashlib.blake2b(origin.encode(errors="replace"), digest_size=8).hexdigest() if origin else _UNKNOWN]
    if model.can("logits"):
        ids = [model.vocab_size * (place + 1) // (_FINGERPRINT_TOKENS + 1) for place in range(_FINGERPRINT_TOKENS)]
        with suppress(PlaygroundError):  # The first real request reports what is wrong with the model.
            model = model.with_source(model.trial_source) if model.needs_source else model
            parts += [f"{logit:.7g}" for logit in model.distribution(ids[: model.context_length]).logits[ids].round(3)]
    return " ".join(parts)


def _digest(model: Model) -> str:
    with suppress(OSError, PlaygroundError):  # A file was deleted after the model was opened.
        if model.info.digest:
            return model.info.digest()
    return ""


def matches(first: str, second: str) -> bool:
    """A model that could not be run has an empty fingerprint, which rules nothing out."""
    if first == second or _UNKNOWN in (first, second):
        return True
    (origin, *logits), (other_origin, *other_logits) = first.split(" "), second.split(" ")
    if origin == other_origin != _UNKNOWN:
        return True
    with suppress(ValueError):
        if logits and len(logits) == len(other_logits):
            return np.allclose(np.array(logits, float), np.array(other_logits, float), 0, _TOLERANCE, equal_nan=True)
    return False
