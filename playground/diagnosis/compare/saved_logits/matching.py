"""Whether the model gives a saved row, and which of the mistakes that were tried come nearest to giving it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from playground.diagnosis.compare.difference import FEWEST_SHARED
from playground.diagnosis.compare.wording import amount
from playground.diagnosis.report import Finding
from playground.sampling.maths import Floats, log_softmax

#: For `row_distance`. Below `EXACT`, two rows differ by rounding. Below `CLOSE`, quantisation could explain it.
EXACT, CLOSE = 2e-3, 0.3
#: For `rms_distance`. A text gives a row if they are this close, beyond the rounding of the file.
MATCH = 0.01
#: A mistake is run for at most this many of the saved steps.
MAX_STEPS = 12
#: A logit this far below the best is a mask, such as -1e9, and says nothing about the model.
_MASKED = 1e3


class Cause(NamedTuple):
    """A mistake that was run on the model."""

    finding: Finding
    #: The `rms_distance` of the saved rows from those that the mistake gives, and from the right ones.
    distance: float
    error: float
    #: Which of the saved rows it gives.
    rows: str = "its first row"


def nearest(causes: Sequence[Cause], file_name: str) -> list[Finding]:
    """Those that explain the rows about equally well, with their evidence. A pitfall is named in one form only."""
    limit = max(1.5 * min((cause.distance for cause in causes), default=0), 1e-3)
    found: dict[str, Finding] = {}
    for finding, distance, error, rows in causes:
        if distance <= limit:
            cause = (
                f"{finding.cause} With that bug, the model matches {file_name} in {rows}: logits differ by "
                f"{amount(distance)}, against {amount(error)} without it (root mean square)."
            )
            found.setdefault(finding.id or finding.cause, replace(finding, cause=cause))
    return list(found.values())


def rms_distance(one: Floats, other: Floats) -> float:
    """The root mean square of the logits' difference, less any shift of a whole row and the tokens that are cut."""
    width = min(len(one), len(other))
    with np.errstate(invalid="ignore"):
        difference = log_softmax(one[:width].astype(np.float64)) - other[:width]
    finite = difference[np.isfinite(difference)]
    return float(finite.std()) if len(finite) >= min(width, 16) else np.inf


def row_distance(one: Floats, other: Floats) -> float:
    """How unlike two rows of logits are, ignoring an offset and a temperature: 0 if alike, about 1.4 if unrelated.

    It tells which position or token a row belongs to. Only the tokens that both rows allow count.
    """
    width = min(len(one), len(other))
    shared = _unmasked(one[:width]) & _unmasked(other[:width])
    if np.count_nonzero(shared) < min(FEWEST_SHARED, width):
        return math.inf
    return float(np.std(standardised(one[:width][shared]) - standardised(other[:width][shared])))


def standardised(row: Floats) -> Floats:
    """With a mean of 0 and a standard deviation of 1. Masked tokens get 0."""
    kept, result = _unmasked(row), np.zeros(len(row))
    values = row[kept].astype(np.float64)
    if values.size and (spread := values.std()):
        result[kept] = (values - values.mean()) / spread
    return result


def _unmasked(row: Floats) -> NDArray[np.bool_]:
    finite = np.isfinite(row)
    return finite & (row > row.max(where=finite, initial=-np.inf) - _MASKED)
