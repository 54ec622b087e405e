"""Whether a reply meets its case's `expect`. A regular expression can run for hours, so it runs in a child process."""

from collections.abc import Iterable
from statistics import fmean

from playground.child_process import ChildError, ChildLimits, ChildProcess
from playground.decoding.prompt_sets.cases import Case, PromptSet
from playground.decoding.prompt_sets.regex_search import timed_search
from playground.errors import PlaygroundError

MAX_CHARACTERS = 2000
_LIMITS = ChildLimits(wall_seconds=20, cpu_seconds=1, memory_bytes=512 * 2**20)
#: All the searches of one run may take this many seconds, and this many more for each.
_SECONDS, _SECONDS_EACH = 2.0, 0.01
_TOO_SLOW = '"expect" takes too long to match. Simplify it: a repeat inside a repeat, as in (a+)+, is the usual cause.'


def pass_rate(passed: Iterable[bool | None]) -> float | None:
    """Among the replies that were judged."""
    judged = [each for each in passed if each is not None]
    return fmean(judged) if judged else None


class Expectations:
    def __init__(self, prompt_set: PromptSet) -> None:
        """Refuses a set in which an `expect` is no regular expression."""
        self._child = ChildProcess(timed_search, _LIMITS)
        self._seconds_left = _SECONDS
        prompt_set.map(lambda case: self._found(case.expect, ""))

    def met(self, case: Case, reply: str) -> bool | None:
        """None if the case expects nothing."""
        try:
            return self._found(case.expect, reply)
        except PlaygroundError as error:
            raise PlaygroundError(f"Line {case.line}: {error}") from None

    def _found(self, pattern: str | None, text: str) -> bool | None:
        if pattern is None:
            return None
        if len(pattern) > MAX_CHARACTERS:
            raise PlaygroundError(f'"expect" has {len(pattern):,} characters, and may have {MAX_CHARACTERS:,}.')
        try:
            found, seconds = self._child(pattern, text)
        except ChildError as error:
            if error.failure in ("start", "crash", "exception"):
                raise PlaygroundError('The process that matches "expect" failed. Try again.') from None
            raise PlaygroundError(_TOO_SLOW) from None
        if isinstance(found, str):
            raise PlaygroundError(f'"expect" is not a regular expression: {found}.')
        self._seconds_left += _SECONDS_EACH - seconds
        if self._seconds_left < 0:
            raise PlaygroundError(_TOO_SLOW)
        return found
