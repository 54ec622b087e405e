"""Telling logits, log-probabilities and probabilities apart, allowing for how they were rounded."""

from typing import Literal

import numpy as np

from playground.sampling.maths import Floats, log

ScoreKind = Literal["logits", "logprobs", "probs"]
KINDS: dict[ScoreKind, str] = {"logits": "logits", "logprobs": "log-probabilities", "probs": "probabilities"}

#: How far from 1 float32 can leave the sum over a large vocabulary.
_SUM_ERROR = 1e-3
#: Real logits over this many tokens never all lie within a span of 1.
LARGE_VOCABULARY = 100
#: The top few tokens hold at least this much. Less suggests logits that are all far below 0, as GPT-2's are.
_LEAST_LISTED = 0.02
#: Models pad their output to a round size; Qwen2.5 adds 399 rows.
MOST_PADDING = 1024


@np.errstate(all="ignore")  # Misread bytes may be NaNs that signal.
def rounding_error(row: Floats) -> Floats:
    """How far each number may be from what it was before it was printed, or stored in 16 bits."""
    row = np.asarray(row, dtype=np.float64)
    finite = row[np.isfinite(row)]
    decimals = next((n for n in range(9) if np.allclose(finite, finite.round(n), rtol=1e-7, atol=0)), None)
    if decimals in (0, 1):  # Numbers this short were typed, and mean what they say.
        return np.zeros(row.shape)
    printed = np.maximum(0.5 * 10.0**-decimals if decimals else 0, significant_digits_error(row))
    is_bfloat16 = not np.any(finite.astype(np.float32).view(np.uint32) & 0xFFFF)
    is_16_bits = is_bfloat16 or np.array_equal(finite, finite.astype(np.float16))
    # Large 16-bit numbers have few decimals too. A few printed ones may fit 16 bits by chance, but many do not.
    if is_16_bits and (not printed.any() or len(np.unique(finite)) >= LARGE_VOCABULARY):
        return np.abs(np.nan_to_num(row, posinf=0, neginf=0)) * (2.0**-8 if is_bfloat16 else 2.0**-11) + 2.0**-25
    return printed


def significant_digits_error(row: Floats) -> Floats:
    """The error of a format such as %.2g or %.3e. Zero if the numbers have over five significant digits."""
    has_digits = np.isfinite(row) & (row != 0)
    scale = np.where(has_digits, 10.0 ** np.floor(np.log10(np.abs(row)) + 1e-7), 0)
    mantissas = row[has_digits] / scale[has_digits]
    for digits in range(2, 6):
        if np.allclose(mantissas, mantissas.round(digits - 1), rtol=1e-7, atol=0):
            return scale * (0.5 * 10.0 ** (1 - digits))
    return np.zeros(row.shape)


def kind_of_row(row: Floats) -> ScoreKind:
    row = row[~np.isnan(row)].astype(np.float64)
    if row.min() >= 0 and row.max() <= 1 + 1e-6:
        total = row.sum()
        if abs(total - 1) <= _SUM_ERROR + min(rounding_error(row).sum(), 0.05):
            return "probs"
        if len(row) >= LARGE_VOCABULARY and 0 < total < 1.1:
            return "probs"
    if row.max() <= 1e-6:
        probs = np.exp(row)
        if abs(probs.sum() - 1) <= _SUM_ERROR + (probs * rounding_error(row)).sum():
            return "logprobs"
    return "logits"


def kind_of_list(row: Floats) -> ScoreKind:
    """The kind of these numbers if they are only some of the tokens, so that they need not add up to 1."""
    row = row[~np.isnan(row)].astype(np.float64)
    if row.min() >= 0 and _LEAST_LISTED <= row.sum() <= 1.01:
        return "probs"
    return "logprobs" if row.max() <= 1e-6 and _LEAST_LISTED <= np.exp(row).sum() <= 1.01 else "logits"


def missing_mass(row: Floats, kind: ScoreKind) -> float:
    """How far the probabilities fall short of 1. It is 0 for logits, and where rounding explains the gap."""
    if kind == "logits":
        return 0.0
    with np.errstate(over="ignore"):
        probs = np.exp(as_logits(row, kind))
    gap = 1 - float(probs.sum())
    if gap <= _SUM_ERROR:
        return 0.0
    error = rounding_error(row)[probs > 0] * (probs[probs > 0] if kind == "logprobs" else 1)
    return gap if gap > _SUM_ERROR + min(float(error.sum()), 0.02) else 0.0


def is_informative(row: Floats) -> bool:
    """False for a row of padding, or one that is all NaN."""
    return bool(np.any(np.isfinite(row) & (row != 0)) or (np.any(row == 0) and np.any(row == -np.inf)))


def as_logits(row: Floats, kind: ScoreKind) -> Floats:
    """Numbers that softmax turns into the row's probabilities. NaN and +inf become -inf."""
    with np.errstate(invalid="ignore"):
        logits = log(row.astype(np.float64)) if kind == "probs" else row.astype(np.float64)
    return np.where(logits < np.inf, logits, -np.inf)
