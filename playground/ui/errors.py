"""How a failed request is answered: `{"error": a sentence, "kind": a word for the page}`.

A handler raises `PlaygroundError` for a mistake in the request, which has the kind "invalid". It raises one of the
classes here when the page or a client can do something more than show the sentence.
"""

import logging
from typing import ClassVar

from pydantic import ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from playground.errors import ModelChangedError, PlaygroundError, describe_invalid
from playground.sampling.stages.processors import ProcessorError
from playground.servers.client import ServerError

_log = logging.getLogger("playground")


class ErrorResponse(TypedDict):
    error: str
    kind: str


class RequestError(PlaygroundError):
    kind: ClassVar[str] = "invalid"

    def to_json(self) -> bytes:
        sentence = str(self).encode(errors="replace").decode()  # It may quote half of a surrogate pair.
        return to_json(ErrorResponse(error=sentence, kind=self.kind))


class UnknownModelError(RequestError):
    """After a restart, the page answers this by opening the user's own model again."""

    kind = "unknown-model"


class OtherModelError(RequestError):
    """Explore answers this by looking for the model that wrote its run."""

    kind = "other-model"


class ForgottenError(RequestError):
    """A result has left the server's cache. The page answers by repeating the request that made it."""

    kind = "forgotten"


class MissingAudioError(RequestError):
    """The page answers this by uploading the file again, if it still has it."""

    kind = "missing-audio"


class ServerFaultError(RequestError):
    """Stands in for an unexpected exception, whose details are for the host's log and not for a visitor."""

    kind = "fault"

    def __init__(self) -> None:
        super().__init__("Something went wrong on the server; its log has the details.")


class ModelServerError(RequestError):
    """The server that runs the model failed. The same request may work later, so the page offers to repeat it."""

    kind = "model-server"


class ProcessorFaultError(RequestError):
    """The host's own processor failed. The page reports that even from a replay, where it ignores other mistakes."""

    kind = "processor"


def as_request_error(error: Exception) -> RequestError:
    """What the page is told of any exception."""
    if isinstance(error, RequestError):
        return error
    if isinstance(error, ServerError):
        return ModelServerError(str(error))
    if isinstance(error, ModelChangedError):
        return OtherModelError(str(error))
    if isinstance(error, ProcessorError):
        return ProcessorFaultError(str(error))
    if isinstance(error, PlaygroundError):
        return RequestError(str(error))
    if isinstance(error, ValidationError):
        return RequestError(f"The request is not valid: {describe_invalid(error)}")
    _log.error("A request failed.", exc_info=error)
    return ServerFaultError()
