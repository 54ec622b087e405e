"""Telling logits, log-probabilities and probabilities apart, and noticing what is wrong with them."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from playground.sampling.distribution import MAX_TOTAL
from playground.sampling.formatting import percent, plural
from playground.sampling.maths import Floats, log, softmax

ScoreKind = Literal["logits", "logprobs", "probs"]
KINDS: dict[ScoreKind, str] = {"logits": "logits", "logprobs": "log-probabilities", "probs": "probabilities"}

#: How far from 1 float32 can leave the sum over a large vocabulary.
_SUM_ERROR = 1e-3
#: Real logits over this many tokens never all lie within a span of 1.
_LARGE_VOCABULARY = 100
_WIDEST_LAYER = 16_384
#: The top few tokens hold at least this much. Less suggests logits that are all far below 0, as GPT-2's are.
_LEAST_LISTED = 0.02
#: Models pad their output to a round size; Qwen2.5 adds 399 rows.
MOST_PADDING = 1024
#: Padding that holds this much probability is drawn often enough to matter.
_PADDING_MASS = 0.01


def rounding_error(row: Floats) -> Floats:
    """How far each number may be from what it was before it was printed, or stored in 16 bits."""
    row = np.asarray(row, dtype=np.float64)
    finite = row[np.isfinite(row)]
    with np.errstate(all="ignore"):
        for decimals in range(9):
            if np.allclose(finite, finite.round(decimals), rtol=1e-7, atol=0):
                # Numbers this short were typed, and mean what they say.
                if decimals <= 1:
                    return np.zeros(row.shape)
                return np.maximum(0.5 * 10.0**-decimals, _significant_digits_error(row))
        if (error := _significant_digits_error(row)).any():
            return error
        is_bfloat16 = not np.any(finite.astype(np.float32).view(np.uint32) & 0xFFFF)
        if is_bfloat16 or np.array_equal(finite, finite.astype(np.float16)):
            return np.abs(np.nan_to_num(row, posinf=0, neginf=0)) * (2.0**-8 if is_bfloat16 else 2.0**-11) + 2.0**-25
    return np.zeros(row.shape)


def _significant_digits_error(row: Floats) -> Floats:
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
        if len(row) >= _LARGE_VOCABULARY and 0 < total < 1.1:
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


def looks_softmaxed_twice(logits: Floats) -> bool:
    """Whether the logits, give or take a constant, are themselves probabilities."""
    if len(logits) < 3 or logits.min() == -np.inf or not 0 < logits.max() - logits.min() <= 1.02:
        return False
    return len(logits) >= _LARGE_VOCABULARY or 0.85 <= (logits - logits.min()).sum() <= 1.02


def looks_like_hidden_state(row: Floats) -> bool:
    """Whether these could be a layer's output: a round, modest number of values, spread evenly around 0."""
    if len(row) % 32 or not 64 <= len(row) <= _WIDEST_LAYER or not np.isfinite(row).all():
        return False
    return bool(0.3 < np.mean(row > 0) < 0.7)


def list_troubles(row: Floats, kind: ScoreKind) -> Iterator[tuple[str, str]]:
    """What is wrong with the values of some tokens: the kind of trouble, and a sentence."""
    if broken := int(np.count_nonzero(~(row < np.inf))):
        yield "NaN", f"NaN or +inf in {plural(broken, 'value')}. Those tokens are left out here; a sampler would fail."
    if kind != "logits" and (total := _total(row, kind)) > MAX_TOTAL:
        yield "sum", f"The probabilities sum to {total:.3g}, which is over 1. They are shown as shares of the list."


def _total(row: Floats, kind: ScoreKind) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(as_logits(row, kind)).sum())


def troubles(row: Floats, kind: ScoreKind, tokens: int | None = None) -> Iterator[tuple[str, str]]:
    """What is wrong with one position: the kind of trouble, and a sentence. `tokens` is the tokenizer's size."""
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
    elif kind != "logits" and looks_softmaxed_twice(logits) and not missing_mass(row, kind):
        sentence = "No token is even e = 2.72 times as likely as any other, so these look softmaxed twice."
        yield "twice", f"{sentence} Apply softmax once, to the logits (double-softmax)."
    elif kind != "logits" and (total := _total(row, kind)) > 1.01:
        yield "sum", f"The probabilities sum to {total:.3g}, not 1. They are rescaled here."
    elif logits.min() == -np.inf and (gap := missing_mass(row, kind)) > 0.01:
        cause = "rounded, or cut and not renormalised"
        yield "short", f"The probabilities sum to {1 - gap:.3g}, not 1: {cause}. The rest is shown as unlisted."
    elif kind == "logits" and len(finite) >= _LARGE_VOCABULARY and np.ptp(finite) <= 1:
        yield "narrow", "All values lie within a span of 1. Real logits span tens: are these scaled, or from a sigmoid?"
    if finite.size and finite.max() > 1e6:
        yield "huge", f"A value is {finite.max():.3g}, which no model gives. Check the dtype and the byte order."
    if kind != "probs" and len(row) >= _LARGE_VOCABULARY and 0 < len(finite) <= np.count_nonzero(row == -np.inf) / 4:
        yield (
            "cut",
            (
                f"All but {len(finite):,} of the {len(row):,} values are -inf: a sampler has already cut them, as in "
                "the scores that transformers' generate returns. For the model's own, pass it output_logits=True."
            ),
        )
    if logits.max() > -np.inf and (start := _start_of_padding(row, tokens)) < len(row):
        mass = float(softmax(logits)[start:].sum())
        if mass >= _PADDING_MASS:
            what = "are past the tokenizer's end" if start == tokens else "all have one value, as padding does,"
            yield (
                "padding",
                (
                    f"The ids from {start} up {what} and hold {percent(mass)} of the probability. "
                    f"If they are no tokens, keep only logits[..., :{start}] before sampling."
                ),
            )


def _start_of_padding(row: Floats, tokens: int | None) -> int:
    """Where the tokenizer ends, or else where a run of equal values starts that ends the row. The length if neither."""
    if tokens is not None and 0 <= len(row) - tokens <= min(MOST_PADDING, tokens // 2):
        return tokens
    others = np.flatnonzero(row != row[-1])
    start = int(others[-1]) + 1 if len(others) else 0
    is_padding = start >= _LARGE_VOCABULARY and 2 <= len(row) - start <= min(MOST_PADDING, start // 4)
    return start if is_padding and np.count_nonzero(row[:start] == row[-1]) < start / 100 else len(row)
