"""The page's models, as visitors share them."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakValueDictionary

from playground.errors import PlaygroundError
from playground.models import Model, Progress, Tokenizer
from playground.models.machine import total_memory
from playground.sampling.formatting import plural
from playground.serving.hosting import Hosting
from playground.serving.jobs import current_job, paused
from playground.serving.shared_queue import SharedQueue
from playground.ui.model_list import ModelList, ModelSpec

# More than one, so that a download holds up no other model. Few, since each checks the free memory only as it starts.
_LOADS_AT_ONCE = 2
_ONLY_LISTED = "This server offers only the models in its list. Run your own to open any other."

_log = logging.getLogger("playground")


class ModelPool(ModelList):
    """Each model gets a `SharedQueue`. When hosted, it keeps the host's files and keys from the visitors."""

    def __init__(
        self, hosting: Hosting, first: Sequence[ModelSpec], with_catalogue: bool, on_unload: Callable[[Model], None]
    ) -> None:
        self._hosting = hosting
        self._loading: WeakValueDictionary[ModelSpec, threading.Lock] = WeakValueDictionary()
        self._loads_at_once = threading.Semaphore(_LOADS_AT_ONCE)
        held = {spec.name for spec in first if spec.loaded}  # These take the place of the catalogue's.
        listed = [spec for spec in ModelSpec.listed(hosting.hosted) if spec.name not in held] if with_catalogue else []
        super().__init__([*first, *listed], on_unload, _ONLY_LISTED if hosting.hosted else None, total_memory() // 3)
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

    def loaded(self, name: str) -> Model | None:
        model = super().loaded(name)
        return model and self._for_this_visitor(model)

    def get(self, name: str, progress: Progress | None = None) -> Model:
        if model := self.loaded(name):
            return model
        spec = self.spec(name)

        def name_only(text: str, fraction: float | None) -> None:
            if progress:
                progress(f"Preparing {name}", fraction)

        with self._loader_hidden(name):
            return self._for_this_visitor(self._load(spec, name_only if self._hosting.hosted else progress))

    def tokenizer(self, name: str) -> Tokenizer:
        self.spec(name)  # An unknown name is the visitor's mistake, which they may see.
        with self._loader_hidden(name):
            return super().tokenizer(name)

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

    def _load(self, spec: ModelSpec, progress: Progress | None, reload: bool = False) -> Model:
        with self._lock:
            loading = self._loading.setdefault(spec, threading.Lock())
        with paused(), loading, self._loads_at_once:
            return super()._load(spec, progress, reload)

    def _read(self, spec: ModelSpec, progress: Progress | None) -> Model:
        model = spec.load(progress, self._hosting.provider)
        if self._hosting.hosted and spec.has_key:
            model.limit_requests(self._hosting.max_requests)
        return model.for_page().with_queue(SharedQueue(model.queue))
