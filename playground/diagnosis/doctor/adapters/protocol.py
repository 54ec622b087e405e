"""The doctor's protocol: a request in, and probabilities, a token or "unsupported" out."""

import json
import queue
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import Case
from playground.sampling.formatting import shortened
from playground.sampling.maths import Floats
from playground.sampling.values import Number

#: Probabilities, a token, a fault, or None for "unsupported".
Reply = Floats | int | Fault | None

SECONDS = Number(0, 3600, above=True)
_FORMS = '{"probs": [...]}, {"token": 3} or {"unsupported": true}'
# As C, C#, Go, Rust and Python print them.
_NOT_FINITE = re.compile(r'(?<=[\[,:\s])"?[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|∞)"?(?=\s*[,\]}])', re.IGNORECASE)


class Adapter(ABC):
    """A sampler under test."""

    #: The settings that it says it has, so that ignoring one is a fault.
    declared: Collection[str] = ()
    #: What keeps one of those from being tested.
    doubts: Sequence[str] = ()

    def __init__(self, timeout: float) -> None:
        self._timeout = SECONDS.check("timeout", timeout)
        #: The work for the thread that asks it. Starting a thread takes longer than most answers, so one is kept.
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] | None = None

    def ask(self, cases: Sequence[Case]) -> list[Reply]:
        """A reply to each case, up to and including the first fault. They come in a thread, since it may hang."""
        if self._jobs is None:
            self._jobs = queue.SimpleQueue()
            threading.Thread(target=_run_all, args=[iter(self._jobs.get, None)], daemon=True).start()
        jobs, answered = self._jobs, -1
        replies: list[Reply] = []
        outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def work() -> None:
            try:
                for reply in self._replies(cases):
                    replies.append(reply)
                    if isinstance(reply, Fault) or self._jobs is not jobs:
                        break
                outcome.put(None)
            except BaseException as error:  # Such as pytest's own outcomes, which are the caller's to see.
                outcome.put(error)

        jobs.put(work)
        while answered < (answered := len(replies)):
            try:
                error = outcome.get(timeout=self._timeout)
            except queue.Empty:
                continue
            if error is not None:
                raise error
            return replies
        self._leave_thread()
        return [*replies, Fault("hung", self._why_silent())]

    def close(self) -> None:
        self._leave_thread()

    def _leave_thread(self) -> None:
        """The thread ends once the sampler returns. A later question gets a new one."""
        if self._jobs is not None:
            self._jobs.put(None)
            self._jobs = None

    def notes(self, has_failed: bool) -> list[str]:
        return []

    @abstractmethod
    def _replies(self, cases: Sequence[Case]) -> Iterator[Reply]: ...

    @abstractmethod
    def _why_silent(self) -> str: ...


def _run_all(jobs: Iterator[Callable[[], None]]) -> None:
    for job in jobs:
        job()


def excerpt(value: object) -> str:
    return shortened(repr(value), 160)


def read_line(line: str, vocab_size: int) -> Reply:
    try:
        reply = json.loads(_NOT_FINITE.sub("NaN", line))
    except (ValueError, RecursionError):
        advice = "Print one JSON object a line, with a point for decimals, and send everything else to stderr."
        return Fault("rubbish", f"It printed {excerpt(line)}, which is not JSON. {advice}")
    if not isinstance(reply, dict):
        return Fault("rubbish", f"It printed {excerpt(line)}, but an answer is {_FORMS}.")
    return read_reply(reply, vocab_size)


def read_reply(reply: Mapping[str, Any], vocab_size: int) -> Reply:
    if reply.get("unsupported") is True:
        return None
    if reply.get("probs") is not None:
        return _probs(reply["probs"], vocab_size)
    if reply.get("error"):
        return Fault("failed", f"It reported the error {excerpt(reply['error'])}.")
    if "token" in reply:
        return _token(reply["token"], vocab_size)
    return Fault("rubbish", f"It answered {excerpt(reply)}, but an answer is {_FORMS}.")


def unwrapped(value: Any) -> Any:
    """In plain Python, and out of a batch of one, or a draw as torch.multinomial gives it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return unwrapped(value[0]) if isinstance(value, list) and len(value) == 1 else value


def _probs(probs: Any, vocab_size: int) -> Reply:
    probs = [probs] if isinstance(probs := unwrapped(probs), Real) else probs
    # JavaScript writes NaN as null.
    if not isinstance(probs, list | tuple) or not all(issubclass(kind, Real | None) for kind in set(map(type, probs))):
        return Fault("rubbish", f"Its probabilities are {excerpt(probs)}, which is not a list of numbers.")
    if len(probs) != vocab_size:
        advice = "Give one for every token, in the same order, with 0 where it is cut."
        return Fault("failed", f"It gave {len(probs):,} probabilities for {vocab_size:,} logits. {advice}")
    try:
        return np.array(probs, dtype=np.float64)
    except OverflowError:
        return Fault("rubbish", "One of its probabilities is too large to be a number.")


def _token(token: Any, vocab_size: int) -> Reply:
    token = int(token) if isinstance(token, float) and token.is_integer() else token
    if isinstance(token, Integral) and not isinstance(token, bool) and 0 <= int(token) < vocab_size:
        return int(token)
    return Fault("failed", f"It drew the token {excerpt(token)}, but the ids run from 0 to {vocab_size - 1}.")
