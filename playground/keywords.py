"""A "did you mean" hint for a misspelt name or keyword argument."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar

from playground.errors import PlaygroundError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class UnknownKeywordError(PlaygroundError, TypeError):
    """It is a `TypeError` too, as Python's own error for an unknown keyword is."""


def closest(name: object, known: Collection[str]) -> str | None:
    """The known name that was probably meant."""
    return next(iter(difflib.get_close_matches(str(name)[:100], known, n=1)), None)


def did_you_mean(name: object, known: Collection[str], otherwise: str = "") -> str:
    """A sentence on the known name that was probably meant, or else `otherwise`."""
    return f"Did you mean {meant}?" if (meant := closest(name, known)) else otherwise


def no_such(noun: str, name: object, known: Collection[str]) -> str:
    hint = did_you_mean(name, known, f"Choose from {', '.join(known)}.")
    return f"There is no {noun} {str(name)[:80]!r}. {hint}"


def explains_unknown_keywords(
    message: Callable[[str, Collection[str]], str],
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Make a function refuse an unknown keyword with `message(keyword, the function's parameters)`."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        known = dict.fromkeys(name for name in inspect.signature(function).parameters if name != "self")

        @functools.wraps(function)
        def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            for name in keywords:
                if name not in known:
                    raise UnknownKeywordError(message(name, known))
            return function(*arguments, **keywords)

        return checked

    return decorate
