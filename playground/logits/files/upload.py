"""Reading a large upload in a child process.

Python's JSON and regular expression engines hold the interpreter's lock while they run. In the server's own process,
one visitor's upload would freeze every other visitor's sliders.
"""

import os

from playground.child_process import ChildError, ChildLimits, call_in_child
from playground.errors import PlaygroundError
from playground.logits.files import read_bytes
from playground.logits.files.contents import Contents, Hints

#: Less than this is read sooner than a process starts.
SMALL_BYTES = 2**16
MAX_SECONDS = 60


def read_upload(data: bytes, name: str, hints: Hints) -> Contents:
    """What `read_bytes` gives, without holding up the caller's other threads."""
    if len(data) < SMALL_BYTES or data.startswith(b"\x93NUMPY"):
        return read_bytes(data, name, hints)
    try:
        return call_in_child(_read_at_low_priority, data, name, hints, limits=ChildLimits(MAX_SECONDS))
    except ChildError as error:
        if error.failure == "wall_time":
            raise PlaygroundError(f"Reading it took over {MAX_SECONDS} s. Save fewer positions, or .npy.") from None
        raise PlaygroundError("The reader stopped, perhaps for lack of memory. Save it as .npy.") from None


def _read_at_low_priority(data: bytes, name: str, hints: Hints) -> Contents:
    if hasattr(os, "nice"):
        os.nice(5)
    return read_bytes(data, name, hints)
