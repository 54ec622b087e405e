"""The child process's side of `expect`. It imports little, so that the process starts quickly."""

import re
import time
import warnings


def timed_search(pattern: str, text: str) -> tuple[bool | str, float]:
    """Whether the pattern is found in the text, or why it is no pattern; and the processor time that this took."""
    started = time.process_time()
    found: bool | str
    try:
        with warnings.catch_warnings(action="error"):  # Python only warns of [[:digit:]], and then misreads it.
            found = re.search(pattern, text) is not None
    except (re.error, Warning, OverflowError, RecursionError, ValueError) as error:
        found = str(error)
    return found, time.process_time() - started
