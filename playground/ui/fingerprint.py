"""Telling models of one name apart, so that a run is never shown with another model's numbers.

A fingerprint is a digest of the weights or of where they come from, or "-" if there is none, and then the logits of a
few tokens after a fixed text. Either part is enough. The digest holds on any processor, though logits in 8 or 16 bits
do not. The logits hold for a copy in another format, and for a model in Python.
"""

import hashlib
from contextlib import suppress

import numpy as np

from playground.errors import PlaygroundError
from playground.models import Model

_UNKNOWN = "-"
_TOKENS = 8
#: Above what two processors' rounding does to a float32 logit, and below what quantisation or more training does.
_TOLERANCE = 0.01


def fingerprint_of(model: Model, repo: str | None) -> str:
    """A server is sent no request for it."""
    origin = model.identity if model.is_remote else repo or _digest(model)
    parts = [hashlib.blake2b(origin.encode(errors="replace"), digest_size=8).hexdigest() if origin else _UNKNOWN]
    if not model.is_remote:
        ids = [model.vocab_size * (place + 1) // (_TOKENS + 1) for place in range(_TOKENS)]
        with suppress(PlaygroundError):  # The first real request reports what is wrong with the model.
            model = model.with_source(model.trial_source) if model.needs_source else model
            parts += [f"{logit:.7g}" for logit in model.distribution(ids[: model.context_length]).logits[ids].round(3)]
    return " ".join(parts)


def _digest(model: Model) -> str:
    with suppress(OSError, PlaygroundError):  # A file was deleted after the model was opened.
        if model.info.digest:
            return model.info.digest()
    return ""


def matches(first: str, second: str) -> bool:
    """A model that could not be run has an empty fingerprint, which rules nothing out."""
    if first == second or _UNKNOWN in (first, second):
        return True
    (origin, *logits), (other_origin, *other_logits) = first.split(" "), second.split(" ")
    if origin == other_origin != _UNKNOWN:
        return True
    with suppress(ValueError):
        if logits and len(logits) == len(other_logits):
            return np.allclose(np.array(logits, float), np.array(other_logits, float), 0, _TOLERANCE, equal_nan=True)
    return False
