"""Running a call on another thread, and waiting for a state. The deadlines only turn a hang into a failure."""

import threading
import time
from concurrent.futures import Future
from contextlib import nullcontext

from playground.serving.jobs import running


def in_thread(function, *arguments, job=None):
    future = Future()

    def run():
        try:
            with running(job) if job else nullcontext():
                future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "The state never came about."
        time.sleep(0.002)
