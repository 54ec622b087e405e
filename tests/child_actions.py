"""What test_child_process.py runs in a child. The child loads this file, so it imports little."""

import os
import time

from playground.errors import PlaygroundError


def act(action="", value=None):
    print("What a function prints is no part of its answer.")
    match action:
        case "loop":
            while True:
                pass
        case "sleep":
            time.sleep(60)
        case "allocate":
            return len(b"a" * 2**30)
        case "exit":
            os._exit(3)
        case "raise":
            raise KeyError("a mistake")
        case "refuse":
            raise PlaygroundError("The file is empty.")
    return os.getpid(), value
