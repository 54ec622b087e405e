"""How a failed request is answered: `{"error": a sentence, "kind": a word for the page}`.

A handler raises `PlaygroundError` for a mistake in the request. It raises `RequestError` with another kind when the
page or a client can do something more than show the sentence.
"""

import logging

from pydantic import ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from playground.errors import ModelChangedError, PlaygroundError, describe_invalid
from playground.sampling.stages.processors import ProcessorError
from playground.servers.client import ServerError

#: Each kind of error, with its status on a server, and what the page does about it.
KINDS = {
    "invalid": 400,
    "other-model": 400,  # Explore looks for the model that wrote its run.
    "missing-audio": 400,  # It uploads the file again, if it still has it.
    "processor": 400,  # It reports this even from a replay, where it ignores other mistakes.
    "needs-model": 400,  # A static site offers to load its model.
    "sign-in": 401,
    "unknown-model": 404,  # After a restart, it opens the user's own model again.
    "forgotten": 410,  # A result has left the cache. It repeats the request that made it.
    "fault": 500,
    "model-server": 502,  # The same request may work later, so it offers to repeat it.
    "busy": 503,  # It sends the request again after a moment.
    "away": 503,  # The same, once the server is back.
}

_log = logging.getLogger("playground")


class ErrorResponse(TypedDict):
    error: str
    kind: str


class RequestError(PlaygroundError):
    def __init__(self, sentence: str, kind: str = "invalid", status: int | None = None) -> None:
        super().__init__(sentence)
        self.kind, self.status = kind, status or KINDS[kind]

    def to_json(self) -> bytes:
        sentence = str(self).encode(errors="replace").decode()  # It may quote half of a surrogate pair.
        return to_json(ErrorResponse(error=sentence, kind=self.kind)) + b"\n"


class ProcessorTimeoutError(Exception):
    """No `PlaygroundError`, which a sweep or a report would note as a gap before it called the processor again."""


def as_request_error(error: Exception, details_in: str = "The server's log") -> RequestError:
    """What the page is told of any exception. The details of an unexpected one are not for a visitor."""
    match error:
        case RequestError():
            return error
        case ServerError():
            return RequestError(str(error), "model-server")
        case ModelChangedError():
            return RequestError(str(error), "other-model")
        case ProcessorError() | ProcessorTimeoutError():
            return RequestError(str(error), "processor")
        case PlaygroundError():
            return RequestError(str(error))
        case ValidationError():
            return RequestError(f"The request is not valid: {describe_invalid(error)}")
    _log.error("A request failed.", exc_info=error)
    return RequestError(f"Something went wrong. {details_in} has the details.", "fault")
