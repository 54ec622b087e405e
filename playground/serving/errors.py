"""A server's own refusals, and the HTTP answer for any error."""

from starlette.responses import Response

from playground.lru_cache import MEGABYTE
from playground.ui.errors import (
    ForgottenError,
    ModelServerError,
    ProcessorFaultError,
    RequestError,
    ServerFaultError,
    UnknownModelError,
    as_request_error,
)


class SignInError(RequestError):
    kind = "sign-in"

    def __init__(self) -> None:
        super().__init__("This server needs its password. Reload the page to sign in.")


class CrossSiteError(RequestError):
    def __init__(self) -> None:
        super().__init__("This server answers its own page and programs, not the pages of other sites.")


class NoRouteError(RequestError):
    def __init__(self) -> None:
        super().__init__("This server has nothing at that address.")


class TooLargeError(RequestError):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"The {what} is larger than the {limit / MEGABYTE:g} MB that this server takes. Send less.")


class ProcessorTimeoutError(Exception):
    """No `PlaygroundError`, which a sweep or a report would note as a gap before it called the processor again."""


class BusyError(RequestError):
    kind = "busy"

    def __init__(self) -> None:
        super().__init__("The server is busy with other visitors. Try again in a moment.")


class StoppingError(RequestError):
    """The page waits for the server to come back, and then sends the request again."""

    kind = "away"

    def __init__(self) -> None:
        super().__init__("The server has stopped. Nothing on this page is lost: try again when it is back.")


#: Any other error has the status 400.
_STATUSES = {
    SignInError: 401,
    CrossSiteError: 403,
    NoRouteError: 404,
    UnknownModelError: 404,
    ForgottenError: 410,
    TooLargeError: 413,
    ServerFaultError: 500,
    ModelServerError: 502,
    BusyError: 503,
    StoppingError: 503,
}


def error_response(error: Exception) -> Response:
    """The answer for any exception. A stream that has already begun sends its body as the last line."""
    known = ProcessorFaultError(str(error)) if isinstance(error, ProcessorTimeoutError) else as_request_error(error)
    return Response(known.to_json(), _STATUSES.get(type(known), 400), media_type="application/json")
