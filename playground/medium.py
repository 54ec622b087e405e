"""Advice in the words of whoever reads it: a command's flags, or the controls of the page.

A sentence that tells the reader what to set gives the options as data, and these functions word them.
"""

import shlex
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")
#: Values by the names of their options, such as {"dtype": "float16", "shape": (1, 32000)}.
Options = Mapping[str, Any]

_IS_FOR_THE_PAGE = ContextVar("is_for_the_page", default=False)

#: For each option, the label of its control, and the control's words for the values that it does not show as they are.
CONTROLS: Mapping[str, tuple[str, Mapping[Any, str]]] = {
    "shape": ("Shape", {}),
    "dtype": ("Raw bytes", {}),
    "key": ("Name", {}),
    "header": ("First row", {True: "a header", False: "numbers"}),
    "index": ("First column", {True: "token ids", False: "no token ids"}),
    "decimal_comma": ("Decimals", {True: "after a comma", False: "after a point"}),
    "transpose": ("Tokens run", {True: "down the columns"}),
    "kind": ("Input is", {"logprobs": "log-probabilities", "probs": "probabilities"}),
}


def for_the_page(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call `work`, with every sentence that it makes worded for the page."""
    token = _IS_FOR_THE_PAGE.set(True)
    try:
        return work(*arguments)
    finally:
        _IS_FOR_THE_PAGE.reset(token)


def is_for_the_page() -> bool:
    return _IS_FOR_THE_PAGE.get()


def worded(command: str, page: str) -> str:
    """`command` is for the command line and Python."""
    return page if _IS_FOR_THE_PAGE.get() else command


def spelt(*choices: Options) -> str:
    """Such as "--header or --no-header", or on the page, "“First row: a header” or “First row: numbers”"."""
    flags = (" ".join(_flag(*option) for option in choice.items()) for choice in choices)
    controls = (" and ".join(_control(*option) for option in choice.items()) for choice in choices)
    return worded(" or ".join(flags), " or ".join(controls))


def choose(**options: Any) -> str:
    """A clause that tells the reader to set these options."""
    return f"{worded('pass', 'choose')} {spelt(options)}"


def _flag(name: str, value: Any) -> str:
    flag = name.replace("_", "-")
    if value is False:
        return "--decimal-point" if name == "decimal_comma" else f"--no-{flag}"
    return f"--{flag}" if value is True else f"--{flag} {shlex.quote(_typed(value))}"


def _control(name: str, value: Any) -> str:
    label, words = CONTROLS[name]
    return f"“{label}: {words.get(value) or _typed(value)}”"


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
