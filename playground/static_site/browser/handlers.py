"""Answering the page's requests in the browser: from recorded logits at first, and from the model once it is open."""

import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import browser_host

from playground.child_process import ChildError, ChildLimits, ChildProcess
from playground.errors import PlaygroundError
from playground.models.runtime.decoder import Decoder, Lens
from playground.models.tokenization.tokenizer_files import read_tokenizer
from playground.static_site.browser.session import BrowserSession
from playground.static_site.bundle import Bundle, SiteServices
from playground.static_site.recorded_session import ROWS, NeedsModelError, RecordedSession
from playground.ui.errors import RequestError, as_request_error
from playground.ui.routes import ROUTES


class Handlers:
    def __init__(self, folder: Path) -> None:
        ChildProcess.start_child = _InThisWorker
        self._bundle: Bundle = pickle.loads((folder / "bundle.pickle").read_bytes())
        self._tokenizer = read_tokenizer({name: folder / name for name in self._bundle.tokenizer_files})
        self._services = self._services_on(RecordedSession(self._bundle.decoder, _read_row).decoder)

    def use_model(self) -> None:
        """Called once the graphs are open. What was uploaded meanwhile is kept."""
        bundle = self._bundle
        lens = Lens(partial(BrowserSession, bundle.lens)) if bundle.lens else None
        self._services = replace(self._services_on(replace(bundle.decoder, lens=lens)), memo=self._services.memo)

    def answer(self, name: str, request: str, *files: Any) -> Iterator[tuple[str, bool]]:
        """Each line of the response, and whether more may follow. A file is a JavaScript array of bytes."""
        try:
            for line, may_go_on in ROUTES[name].results(request, self._services, *(file.to_bytes() for file in files)):
                yield line.decode(), may_go_on
        except Exception as error:
            yield _as_request_error(error).to_json().decode(), False

    def work_ahead(self) -> None:
        """Compute the logits that the next click will probably want. If that fails, the click will say why."""
        services = self._services
        if services.expected:
            with suppress(NeedsModelError, PlaygroundError, MemoryError):
                services.distribution(services.model(services.models.default), services.expected.pop())

    def _services_on(self, decoder: Decoder) -> SiteServices:
        return SiteServices.of(self._bundle, self._bundle.model(decoder, self._tokenizer))


def _read_row(name: str) -> bytes | None:
    if not browser_host.isRecorded(name):
        return None
    if not (row := browser_host.fetchNow(f"{ROWS}/{name}")):
        sentence = "The recorded logits could not be downloaded. Check your connection, or reload the page."
        raise RequestError(sentence, "fault")  # Like a server that is away, but the page does not keep asking.
    return bytes(row.to_bytes())


def _as_request_error(error: Exception) -> RequestError:
    if isinstance(error, NeedsModelError):  # The page has its own sentence for this.
        return RequestError("This needs the model.", "needs-model")
    if isinstance(error, MemoryError):
        return RequestError("The browser has too little memory for that. Close other tabs, or use a shorter text.")
    return as_request_error(error, details_in="The browser's console")


class _InThisWorker:
    """A browser has no processes. The call is made here, and the page ends this whole worker if it takes too long."""

    def __init__(self, function: Callable[..., Any], limits: ChildLimits) -> None:
        self._function, self._limits = function, limits

    def is_usable(self) -> bool:
        return True

    def kill(self) -> None:
        pass

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        browser_host.limitTime(self._limits.wall_seconds)
        try:
            return self._function(*arguments, **keywords)
        except PlaygroundError:
            raise
        except MemoryError:
            raise ChildError("memory") from None
        except Exception:
            raise ChildError("exception", traceback.format_exc()) from None
        finally:
            browser_host.limitTime(0)
