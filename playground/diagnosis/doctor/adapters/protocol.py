"""The doctor's protocol: a request in, and probabilities, a token or "unsupported" out."""

import json
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from playground.diagnosis.doctor.answers import Fault
from playground.sampling.formatting import shortened
from playground.sampling.maths import Floats

#: Probabilities, a token, a fault, or None for "unsupported".
Reply = Floats | int | Fault | None

_FORMS = '{"probs": [...]}, {"token": 3} or {"unsupported": true}'
# As C, C#, Go, Rust and Python print them.
_NOT_FINITE = re.compile(r'(?<=[\[,:\s])"?[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?|∞)"?(?=\s*[,\]}])', re.IGNORECASE)


class SamplerUnderTest(Protocol):
    def ask(self, requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        """A reply to each request, all of one vocabulary, up to and including the first fault."""


def excerpt(value: object) -> str:
    text = repr(value)
    return shortened(text, 160)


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


def _probs(probs: Any, vocab_size: int) -> Reply:
    probs = probs.tolist() if hasattr(probs, "tolist") else probs
    if isinstance(probs, list | tuple) and len(probs) == 1 and isinstance(probs[0], list):
        probs = probs[0]  # A batch of one.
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
