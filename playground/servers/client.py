"""JSON requests to one server, each with a deadline and a few retries, and a clear message for each way to fail.

Requests go straight to the server. No redirect is followed and no proxy is used, so a key reaches nobody else.
"""

import itertools
import json
import logging
import math
import os
import re
import threading
import time
import weakref
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import httpx
import tenacity

from playground.errors import PlaygroundError
from playground.models.urls import ServerAddress

TIMEOUT_VARIABLE = "LOGIT_PLAYGROUND_SERVER_TIMEOUT"
#: Seconds for a request that runs the model, retries included. A server may first have to load a large model.
DEFAULT_TIMEOUT = 120.0
#: Seconds to connect, and for a request that only asks what the server is.
QUICK_TIMEOUT = 10.0
#: Seconds to wait before each retry, unless the server names a time.
RETRY_WAITS = (0.5, 1.0, 2.0)
#: A server that asks for a longer wait than this, in seconds, is not tried again.
LONGEST_WAIT = 10.0
#: The whole of a vocabulary of 262,144 tokens takes about 30 MB.
MAX_BYTES = 128 * 2**20

_log = logging.getLogger("playground")
_RETRIED = (429, 502, 503, 504)
_ABOUT_KEY = re.compile(r"^(?!.*logprobs).*(key|authenticat|credential)", re.I)
_OUT_OF_CONTEXT = re.compile(r"context[ _](size|length|window)|max_model_len|maximum model length", re.I)


class ServerError(PlaygroundError):
    """The server did not give what was asked for."""

    def __init__(self, message: str, status: int | None = None, said: str = "") -> None:
        super().__init__(message)
        #: The HTTP status. None if no answer came.
        self.status = status
        #: The server's own words, without any secret.
        self.said = said
        #: The server is working, but has no such route or does not accept this request.
        self.is_refusal = status in (400, 404, 405, 422, 501)
        #: The request's field that the server blames, if it says so apart from its message.
        self.param = ""
        #: None if another try would not help. Otherwise, the least number of seconds to wait before it.
        self.retry_after: float | None = None


class BudgetError(PlaygroundError):
    """One more request would pass the client's `max_requests`."""


@dataclass(frozen=True)
class _Answer:
    method: str
    status: int
    headers: httpx.Headers
    body: bytes


class ServerClient:
    """Threads may share it."""

    def __init__(self, address: ServerAddress, timeout: float | None = None, max_requests: int | None = None) -> None:
        self.address, self.max_requests = address, max_requests
        self.timeout = timeout or _configured_timeout()
        #: How many requests were sent, retries included.
        self.requests = 0
        #: Messages go to visitors. The server's own words may name the host's files or account, so they go to the log.
        self.is_for_visitors = False
        self._counting = threading.Lock()
        # A bare transport, since httpx's Client reads proxies from the environment and logs each URL with its query.
        self._transport = httpx.HTTPTransport()
        weakref.finalize(self, self._transport.close)

    def get(self, url: str, query: dict[str, str] | None = None, *, may_load: bool = False) -> Any:
        """With `may_load`, the server has time to load a model first."""
        seconds = self.timeout if may_load else min(self.timeout, QUICK_TIMEOUT)
        return self._request("GET", f"{url}?{urlencode(query)}" if query else url, None, seconds)

    def post(self, url: str, body: dict[str, Any]) -> Any:
        """The JSON that the server answers with."""
        return self._request("POST", url, body, self.timeout)

    def require_budget(self, requests: int) -> None:
        """Refuse work that takes this many requests, if fewer are left."""
        if not requests or self.max_requests is None or requests <= (left := self.max_requests - self.requests):
            return
        budget = f"budget of {self.max_requests:,} requests to {self.address.host}"
        if left <= 0:
            raise BudgetError(f"The {budget} is spent. Only positions that were already asked for can be shown.")
        raise BudgetError(f"That takes {requests:,} requests, and the {budget} has {left:,} left. Use a shorter text.")

    def error(self, problem: str, status: int | None = None, said: str = "") -> ServerError:
        """`problem` follows the words "The server at URL"."""
        message = f"The server at {self.address.origin} {problem}"
        quoted = f"{message} It said: {said!r}" if said else message
        if said and self.is_for_visitors:
            _log.warning("%s", quoted)
        return ServerError(message if self.is_for_visitors else quoted, status, said)

    def _request(self, method: str, url: str, body: Any, seconds: float) -> Any:
        if not url.startswith(f"{self.address.root}/"):
            raise ValueError("A client sends requests only to its own server.")
        deadline = time.monotonic() + seconds

        def is_time_to_stop(state: tenacity.RetryCallState) -> bool:
            longest_wait = min(LONGEST_WAIT, deadline - time.monotonic())
            return state.attempt_number > len(RETRY_WAITS) or state.upcoming_sleep > longest_wait

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: getattr(error, "retry_after", None) is not None),
            wait=_wait,
            stop=is_time_to_stop,
            reraise=True,
        )
        tries = itertools.count(1)
        return retrying(lambda: self._try(method, url, body, seconds, deadline, next(tries)))

    def _try(self, method: str, url: str, body: Any, seconds: float, deadline: float, tries: int) -> Any:
        try:
            answer = self._send_by(deadline, method, url, body)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = self.address.redact(re.sub(r"^\[Errno -?\d+\] ", "", str(error))) or "no answer"
            raise self.error(f"cannot be reached ({cause[:150]}). Check the URL, and that it runs.") from None
        except (TimeoutError, httpx.TimeoutException):
            way_out = f", or set {TIMEOUT_VARIABLE} to more seconds" if seconds == self.timeout else ""
            raise self.error(f"did not answer within {seconds:g} s. Try again{way_out}.") from None
        except (httpx.InvalidURL, UnicodeError):
            raise self.error("cannot be reached, since its URL has a character that is not allowed.") from None
        except httpx.HTTPError:
            closed = self.error("closed the connection, or does not speak HTTP. Check the URL and its log.")
            closed.retry_after = 0
            raise closed from None
        if answer.status != 200:
            raise self._failure(answer, tries)
        return self._parsed(answer)

    def _send_by(self, deadline: float, method: str, url: str, body: Any) -> _Answer:
        """A socket's timeout starts afresh with each byte and leaves out the name lookup. A thread's does neither."""
        result: Future[_Answer] = Future()

        def send() -> None:
            try:
                result.set_result(self._send(deadline, method, url, body))
            except Exception as error:
                result.set_exception(error)

        with self._counting:
            self.require_budget(1)
            self.requests += 1
        threading.Thread(target=send, daemon=True).start()
        return result.result(deadline - time.monotonic())

    def _send(self, deadline: float, method: str, url: str, body: Any) -> _Answer:
        address, left = self.address, max(deadline - time.monotonic(), 0.001)
        request = httpx.Request(
            method,
            f"{url}{'&' if '?' in url else '?'}{address.query}" if address.query else url,
            headers={"User-Agent": "logit-playground"}
            | ({"Authorization": address.authorization} if address.authorization else {}),
            json=body,
            extensions={"timeout": httpx.Timeout(left, connect=min(left, QUICK_TIMEOUT)).as_dict()},
        )
        response, received = self._transport.handle_request(request), bytearray()
        try:
            for chunk in response.iter_raw():
                received += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(received) > MAX_BYTES:
                    raise self.error(f"sent more than {MAX_BYTES >> 20} MB in one answer. Check the URL.")
        finally:
            response.close()
        return _Answer(method, response.status_code, response.headers, bytes(received))

    def _parsed(self, answer: _Answer) -> Any:
        try:
            document = json.loads(answer.body.decode(errors="replace"))
        except (ValueError, RecursionError):
            said, _ = self._said(answer)
            raise self.error("answered with something that is not JSON.", 200, said[:80]) from None
        if isinstance(document, dict) and document.get("error"):
            raise self._failure(answer, 1)
        return document

    def _said(self, answer: _Answer) -> tuple[str, str]:
        """The server's message, and the `param` beside it."""
        text, param = answer.body[:100_000].decode(errors="replace"), None
        try:
            said = json.loads(text)
        except (ValueError, RecursionError):
            said = text
        for name in ("error", "message", "detail"):
            if isinstance(said, dict):
                said, param = said.get(name) or said, said.get("param") or param
        return " ".join(self.address.redact(str(said)).split())[:300], str(param or "")

    def _failure(self, answer: _Answer, tries: int) -> ServerError:
        status, (said, param), variable = answer.status, self._said(answer), self.address.api_key_env
        # A 403 is also how a server refuses a good key one feature, such as logprobs, or one model.
        is_about_key = status == 401 or (status == 403 and (answer.method == "GET" or bool(_ABOUT_KEY.search(said))))
        tried = f" after {tries} tries" if tries > 1 else ""
        if 300 <= status < 400:
            problem = "redirects to another address, and redirects are not followed. Give the final URL."
        elif is_about_key and self.address.authorization:
            problem = f"refused {f'the key in {variable}' if variable else 'the credentials in the URL'}."
        elif is_about_key:
            problem = (
                "wants a key. Put it in an environment variable, and name the variable with --api-key-env, or as "
                "api_key_env in Python or the catalogue."
            )
        elif status == 429:
            when = f"in {math.ceil(wait):,} s" if (wait := _retry_after(answer)) else "later"
            problem = f"is limiting the rate of requests, and refused this one{tried}. Try again {when}."
        elif status == 503 and "load" in said.lower() and "overload" not in said.lower():
            problem = f"is still loading its model{tried}. Try again when it has finished."
        elif status in _RETRIED:
            problem = f"is busy or not ready (HTTP {status}{tried}). Try again later."
        elif _OUT_OF_CONTEXT.search(said):
            problem = "has no room for this text in its context. Shorten the text, or give the server a longer context."
        else:
            problem = f"{'refused the request' if 400 <= status < 500 else 'failed'} (HTTP {status})."
        error = self.error(problem, status, "" if 300 <= status < 400 else said)
        error.param, error.retry_after = param, _retry_after(answer) if status in _RETRIED else None
        error.is_refusal |= status == 403 and not is_about_key
        return error


def _wait(state: tenacity.RetryCallState) -> float:
    """The seconds before the next try: the usual wait, or longer if the server asks for that."""
    error: Any = state.outcome and state.outcome.exception()
    return max([*RETRY_WAITS[: state.attempt_number], error.retry_after])


def _retry_after(answer: _Answer) -> float:
    """In seconds, and 0 if the server names no number."""
    stated = answer.headers.get("retry-after", "")
    return float(stated) if re.fullmatch(r"\d{1,9}(\.\d+)?", stated) else 0.0


def _configured_timeout() -> float:
    try:
        seconds = float(os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise PlaygroundError(f"{TIMEOUT_VARIABLE} must be a number of seconds, above 0 and at most 86,400.")
    return seconds
