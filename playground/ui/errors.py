"""How a failed request is answered: a status code, and `{"error": a sentence, "kind": a word for the page}`.

A route raises `PlaygroundError` for a mistake in the request, which is answered with 400 and the kind "invalid". It
raises one of the classes here when the page or a client can do something more than show the sentence.
"""

import logging
from typing import ClassVar

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.responses import Response

from playground.decoding.caches.lru_cache import MEGABYTE
from playground.errors import PlaygroundError, describe_invalid
from playground.sampling.stages.processors import ProcessorError
from playground.servers.client import ServerError

_log = logging.getLogger("playground")


class HttpError(PlaygroundError):
    status: ClassVar[int] = 400
    kind: ClassVar[str] = "invalid"


class SignInError(HttpError):
    status, kind = 401, "sign-in"

    def __init__(self) -> None:
        super().__init__("This server needs its password. Reload the page to sign in.")


class CrossSiteError(HttpError):
    status = 403

    def __init__(self) -> None:
        super().__init__("This server answers its own page and programs, not the pages of other sites.")


class NoRouteError(HttpError):
    status = 404

    def __init__(self) -> None:
        super().__init__("This server has nothing at that address.")


class UnknownModelError(HttpError):
    """After a restart, the page answers this by opening the user's own model again."""

    status, kind = 404, "unknown-model"


class ForgottenError(HttpError):
    """A result has left the server's cache. The page answers by repeating the request that made it."""

    status, kind = 410, "forgotten"


class TooLargeError(HttpError):
    status = 413

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"The {what} is larger than the {limit / MEGABYTE:g} MB that this server takes. Send less.")


class ServerFaultError(HttpError):
    """Stands in for an unexpected exception, whose details are for the host's log and not for a visitor."""

    status, kind = 500, "fault"

    def __init__(self) -> None:
        super().__init__("Something went wrong on the server; its log has the details.")


class ModelServerError(HttpError):
    """The server that runs the model failed. The same request may work later, so the page offers to repeat it."""

    status, kind = 502, "model-server"


class ProcessorFaultError(HttpError):
    """The host's own processor failed. The page reports that even from a replay, where it ignores other mistakes."""

    kind = "processor"


class ProcessorTimeoutError(Exception):
    """No `PlaygroundError`, which a sweep or a report would note as a gap before it called the processor again."""


class BusyError(HttpError):
    status, kind = 503, "busy"

    def __init__(self) -> None:
        super().__init__("The server is busy with other visitors. Try again in a moment.")


class StoppingError(HttpError):
    """The page waits for the server to come back, and then sends the request again."""

    status, kind = 503, "away"

    def __init__(self) -> None:
        super().__init__("The server has stopped. Nothing on this page is lost: try again when it is back.")


def error_response(error: Exception) -> Response:
    """The answer for any exception. A stream that has already begun sends its body as the last line."""
    known = _as_http_error(error)
    sentence = str(known).encode(errors="replace").decode()  # It may quote half of a surrogate pair.
    return Response(to_json({"error": sentence, "kind": known.kind}), known.status, media_type="application/json")


def _as_http_error(error: Exception) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, ServerError):
        return ModelServerError(str(error))
    if isinstance(error, ProcessorError | ProcessorTimeoutError):
        return ProcessorFaultError(str(error))
    if isinstance(error, PlaygroundError):
        return HttpError(str(error))
    if isinstance(error, ValidationError):
        return HttpError(f"The request is not valid: {describe_invalid(error)}")
    _log.error("A request failed.", exc_info=error)
    return ServerFaultError()
