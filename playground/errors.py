"""The one exception that a user's mistake raises."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class PlaygroundError(Exception):
    """A mistake in what was asked. The message names the cause and the way out."""

    #: If it stopped `generate` or `stream` after the first token: the `Run` as far as it got.
    run: Any = None


class ModelChangedError(PlaygroundError):
    """A name or a server's address now stands for another model than it did."""


def describe_invalid(error: "ValidationError") -> str:
    """The first thing that pydantic found wrong, as one sentence."""
    first = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(map(str, first["loc"]))[:100]
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {message[0].lower()}{message[1:]}." if place else f"{message}."
