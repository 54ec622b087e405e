"""Telling logits, log-probabilities and probabilities apart, and noticing what is wrong with them."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from playground.sampling.formatting import plural
from playground.sampling.maths import Floats, log

ScoreKind = Literal["logits", "logprobs", "probs"]
KINDS: dict[ScoreKind, str] = {"logits": "logits", "logprobs": "log-probabilities", "probs": "probabilities"}

#: How far from 1 float32 can leave the sum over a large vocabulary.
_SUM_ERROR = 1e-3
#: Real logits over this many tokens never all lie within a span of 1.
_LARGE_VOCABULARY = 100


def rounding_error(row: Floats) -> Floats:
    """How far each number may be from what it was before it was printed, or stored in 16 bits."""
    row = np.asarray(row, dtype=np.float64)
    finite = row[np.isfinite(row)]
    with np.errstate(all="ignore"):
        for decimals in range(9):
            if np.allclose(finite, finite.round(decimals), rtol=1e-7, atol=0):
                # Numbers this short were typed, and mean what they say.
                return np.full(row.shape, 0.5 * 10.0**-decimals if decimals > 1 else 0.0)
        is_bfloat16 = not np.any(finite.astype(np.float32).view(np.uint32) & 0xFFFF)
        if is_bfloat16 or np.array_equal(finite, finite.astype(np.float16)):
            return np.abs(np.nan_to_num(row, posinf=0, neginf=0)) * (2.0**-8 if is_bfloat16 else 2.0**-11) + 2.0**-25
    return np.zeros(row.shape)


def kind_of_row(row: Floats) -> ScoreKind:
    row = row[~np.isnan(row)].astype(np.float64)
    if row.min() >= 0 and row.max() <= 1 + 1e-6:
        total = row.sum()
        if abs(total - 1) <= _SUM_ERROR + min(rounding_error(row).sum(), 0.05):
            return "probs"
        if len(row) >= _LARGE_VOCABULARY and 0 < total < 1.1:
            return "probs"
    if row.max() <= 1e-6:
        probs = np.exp(row)
        if abs(probs.sum() - 1) <= _SUM_ERROR + (probs * rounding_error(row)).sum():
            return "logprobs"
    return "logits"


def is_informative(row: Floats) -> bool:
    """Not so a row of padding, or one that is all NaN."""
    return bool(np.any(np.isfinite(row) & (row != 0)) or (np.any(row == 0) and np.any(row == -np.inf)))


def as_logits(row: Floats, kind: ScoreKind) -> Floats:
    """Numbers that softmax turns into the row's probabilities. NaN and +inf become -inf."""
    with np.errstate(invalid="ignore"):
        logits = log(row.astype(np.float64)) if kind == "probs" else row.astype(np.float64)
    return np.where(logits < np.inf, logits, -np.inf)


def looks_softmaxed_twice(logits: Floats) -> bool:
    """Whether the logits, give or take a constant, are themselves probabilities."""
    if len(logits) < 3 or logits.min() == -np.inf or not 0 < logits.max() - logits.min() <= 1.02:
        return False
    return len(logits) >= _LARGE_VOCABULARY or 0.85 <= (logits - logits.min()).sum() <= 1.02


def troubles(row: Floats, kind: ScoreKind) -> Iterator[tuple[str, str]]:
    """What is wrong with one position: the kind of trouble, and a sentence."""
    for name, broken in (("NaN", np.isnan(row)), ("+inf", row == np.inf)):
        if broken.any():
            count, first = plural(int(broken.sum()), "value"), int(broken.argmax())
            cause = "Look for float16 overflow, a temperature of 0, or a row that is masked entirely."
            effect = "Those tokens are left out here; a sampler would fail."
            yield name, f"{name} in {count}, first at id {first}. {effect} {cause}"
    finite = row[np.isfinite(row)].astype(np.float64)
    logits = as_logits(row, kind)
    if logits.max() == -np.inf:
        yield "empty", "No token is possible, so there are no candidates."
    elif len(finite) == len(row) and finite.min() == finite.max():
        yield "flat", "Every value is the same: padding, an unfilled buffer, or softmax applied three times or more."
    elif kind != "logits" and looks_softmaxed_twice(logits):
        sentence = "No token is even e = 2.72 times as likely as any other, so these look softmaxed twice."
        yield "twice", f"{sentence} Apply softmax once, to the logits (double-softmax)."
    elif kind == "probs" and abs(finite.sum() - 1) > 0.01:
        yield (
            "sum",
            f"They sum to {finite.sum():.3g}, not 1: rounded, or cut and not renormalised. They are rescaled here.",
        )
    elif kind == "logits" and len(finite) >= _LARGE_VOCABULARY and np.ptp(finite) <= 1:
        yield "narrow", "All values lie within a span of 1. Real logits span tens: are these scaled, or from a sigmoid?"
    if finite.size and finite.max() > 1e6:
        yield "huge", f"A value is {finite.max():.3g}, which no model gives. Check the dtype and the byte order."
