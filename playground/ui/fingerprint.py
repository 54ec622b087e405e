"""Telling models of one name apart, so that a run is never shown with another model's numbers.

A fingerprint is a digest of where the weights come from, or "-" if that does not settle it, and then the logits of a
few tokens after a fixed text. So it holds no path, and it is the same for two copies of one model.
"""

import hashlib
from contextlib import suppress

import numpy as np

from playground.errors import PlaygroundError
from playground.models import Model

_UNKNOWN = "-"
_TOKENS = 8
#: Above what two processors' rounding does to a logit, and below what another quantisation or more training does.
_TOLERANCE = 0.01


def fingerprint_of(model: Model, repo: str | None) -> str:
    """A server is sent no request for it."""
    origin = model.identity if model.is_remote else repo
    parts = [hashlib.blake2b(origin.encode(errors="replace"), digest_size=8).hexdigest() if origin else _UNKNOWN]
    if not model.is_remote:
        ids = [model.vocab_size * (place + 1) // (_TOKENS + 1) for place in range(_TOKENS)]
        with suppress(PlaygroundError):  # The first real request reports what is wrong with the model.
            model = model.with_source(model.trial_source) if model.needs_source else model
            parts += [f"{logit:.6g}" for logit in model.distribution(ids[: model.context_length]).logits[ids].round(3)]
    return " ".join(parts)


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
