"""Compiling a grammar with llguidance: the limits that it runs under, and its error messages in plainer words."""

import re
import threading
from typing import TYPE_CHECKING

from playground.child_process import ChildError, ChildLimits, call_in_child
from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from llguidance import LLParserLimits

# Without this, llguidance allows just one way to split text that has no alternative. With it, a token is allowed
# exactly if its text fits, so the mask's numbers and explanations are about the constraint alone.
ANY_SPLIT = '\n%llguidance {"no_forcing": true}\n'

MAX_COMPILE_SECONDS = 3
# A grammar must be longer than this to chain enough definitions to overflow llguidance's stack.
_SAFE_CHARACTERS = 2000

_OVER_LIMIT = re.compile(
    r"fuel|too (many|big|large|complex|deep)|limit|exceed|max is|stack level|unable to determine", re.IGNORECASE
)
_PLACE = re.compile(r"(?:at )?(\d+)\((\d+)\): ")
_REGEX_ERROR = re.compile(r"regex parse error:\n    (.*)\n    ( *)\^+\nerror: (.*)")


def limits() -> "LLParserLimits":
    """llguidance counts its work and gives up at these limits, which makes a refusal quick and repeatable."""
    from llguidance import LLParserLimits

    return LLParserLimits(verbose_errors=False)


def compile_error(lark: str) -> str | None:
    """Why the grammar cannot be compiled, or None if it can.

    A long grammar is first compiled in a child process, so that a crash there does not end this one.
    """
    if len(lark) > _SAFE_CHARACTERS:
        try:
            call_in_child(
                _compile_on_small_stack, lark, limits=ChildLimits(4 * MAX_COMPILE_SECONDS, MAX_COMPILE_SECONDS)
            )
        except ChildError as error:
            if error.failure == "start":
                raise PlaygroundError(f"No process could be started to compile the constraint: {error}.") from None
            if error.failure != "exception":  # An error in Python says nothing of the grammar.
                return f"its definitions are chained too deeply, or take over {MAX_COMPILE_SECONDS} seconds to compile"
    return compile_error_here(lark)


def _compile_on_small_stack(lark: str) -> None:
    """A grammar that fits this stack also fits that of the thread which uses it later."""
    from llguidance import LLMatcher

    threading.stack_size(2**20)
    thread = threading.Thread(target=LLMatcher.validate_grammar, args=[lark])
    thread.start()
    thread.join()


def compile_error_here(lark: str) -> str | None:
    """Like `compile_error`, but with no child process. Use it for a part of a grammar that was tried in one."""
    from llguidance import LLMatcher

    grammar = LLMatcher.grammar_from_lark(lark)
    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar, limits=limits())
    return messages[0] if failed else None


def is_over_limit(error: str) -> bool:
    return bool(_OVER_LIMIT.search(cause(error)))


def cause(error: str) -> str:
    """The error in one line, without its place or the quoted grammar."""
    if found := _REGEX_ERROR.search(error):
        return found[3]
    line = error.partition("\n")[0]
    line = re.sub(r'invalid regex ".*" \(in regex\): |failed to compile JSON schema: ', "", _PLACE.sub("", line))
    return line.partition(":  (")[0][:200].rstrip(". ")


def line_and_column(error: str) -> tuple[int, int] | None:
    found = _PLACE.match(error)
    return (int(found[1]), int(found[2])) if found else None


def regex_column(error: str) -> int | None:
    """How many characters of a regex come before its mistake."""
    found = _REGEX_ERROR.search(error)
    return len(found[2]) if found else None
