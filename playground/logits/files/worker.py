"""Reading a large upload in a process of its own.

Python's JSON and regular expression engines hold the interpreter's lock while they run. In the server's own process,
one visitor's upload would freeze every other visitor's sliders.
"""

import os
import pickle
import subprocess
import sys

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
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    try:
        # Both pickles are written by this module. The visitor's bytes are only ever a value inside one.
        finished = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((data, name, hints)),
            stdout=subprocess.PIPE,
            env=environment,
            timeout=MAX_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise PlaygroundError(f"Reading it took over {MAX_SECONDS} s. Save fewer positions, or .npy.") from None
    except (subprocess.CalledProcessError, OSError):
        raise PlaygroundError("The reader stopped, perhaps for lack of memory. Save it as .npy.") from None
    result: Contents | str = pickle.loads(finished.stdout)
    if isinstance(result, str):
        raise PlaygroundError(result)
    return result


def _main() -> None:
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        result: Contents | str = read_bytes(*pickle.load(sys.stdin.buffer))
    except PlaygroundError as error:
        result = str(error)
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
