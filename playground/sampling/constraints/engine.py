"""The limits that llguidance runs under, and its error messages in plainer words."""

import re
import subprocess
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llguidance import LLParserLimits

# Without this, llguidance allows just one way to split text that has no alternative. With it, a token is allowed
# exactly if its text fits, so the mask's numbers and explanations are about the constraint alone.
ANY_SPLIT = '\n%llguidance {"no_forcing": true}\n'

MAX_COMPILE_SECONDS = 3
# A grammar must be longer than this to chain enough definitions to overflow llguidance's stack.
_SAFE_CHARACTERS = 2000
# It measures processor time where it can, so that a busy machine does not refuse what an idle one takes.
_TRIAL = f"""
import sys, threading
from llguidance import LLMatcher
if sys.platform != "win32":
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, ({MAX_COMPILE_SECONDS}, {MAX_COMPILE_SECONDS}))
threading.stack_size(2**20)
threading.Thread(target=LLMatcher.validate_grammar, args=[sys.stdin.buffer.read().decode()]).start()
"""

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
        trial = [sys.executable, "-P", "-c", _TRIAL]
        try:
            ended = subprocess.run(trial, input=lark.encode(), capture_output=True, timeout=4 * MAX_COMPILE_SECONDS)
        except subprocess.TimeoutExpired:
            ended = None
        if ended is None or ended.returncode not in (0, 1):  # 1 is a Python error, which says nothing of the grammar.
            return f"its definitions are chained too deeply, or take over {MAX_COMPILE_SECONDS} seconds to compile"
    return compile_error_here(lark)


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
