"""The one experiment on saved logits: make a mistake on the model, and see whether that gives the saved rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from playground.diagnosis.compare.difference import FEWEST_SHARED, ROUNDING
from playground.diagnosis.compare.wording import amount
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.pitfalls.cached_loop import CachedLoop
from playground.lessons.pitfalls.loop import Loop
from playground.models import Model
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats

#: For `row_distance`. Below `EXACT`, two rows differ by rounding. Below `CLOSE`, quantisation could explain it.
EXACT, CLOSE = 2e-3, 0.3
#: For `rms_distance`. A text gives a row if they are this close, beyond the rounding of the file.
MATCH = 0.01
#: A mistake explains a row only if it leaves at most this share of its distance from the right one.
LEFT_OVER = 0.15
#: A mistake is run for at most this many of the saved steps.
MAX_STEPS = 12
#: A logit this far below the best is a mask, such as -1e9, and says nothing about the model.
_MASKED = 1e3

#: What to report, and the rows that a loop with that mistake saves. They may be computed as they are asked for.
Mistake = tuple[Finding, Iterable[Floats]]
#: A mistake that gives the saved rows, and the `rms_distance` that it leaves.
Cause = tuple[Finding, float]


@dataclass(frozen=True, eq=False)
class Steps:
    """Part of a loop: it read `prompt`, saved `rows[0]`, fed `tokens[0]`, saved `rows[1]`, and so on."""

    model: Model
    prompt: Sequence[int]
    rows: Sequence[Floats]
    tokens: Sequence[int] = ()

    def run(self, loop: Loop, prompt: Sequence[int] | None = None) -> Iterator[Floats]:
        """The rows that this loop saves, perhaps after another prompt."""
        if isinstance(loop, CachedLoop):
            loop.stepped_tokens = 0
        context = loop.start()
        for tokens in (prompt or self.prompt, *([token] for token in self.tokens)):
            yield loop.next_logits(loop.forward(context, tokens))

    @lazy
    def right(self) -> list[Floats]:
        return list(self.run(Loop(self.model)))

    @lazy
    def errors(self) -> list[float]:
        return list(map(rms_distance, self.right, self.rows))

    @property
    def error(self) -> float:
        return max(self.errors)

    def causes(
        self, mistakes: Iterable[Mistake], tolerance: float = math.inf, share: float = LEFT_OVER
    ) -> Iterator[Cause]:
        """Those that come within `tolerance` of the rows, and leave at most this `share` of their error."""
        # A row with too few finite numbers is infinitely far from every mistake's, and so shows none of them.
        for finding, rows in mistakes if 5 * ROUNDING <= self.error < math.inf else ():
            if (distance := self._fit(rows, min(tolerance, share * self.error))) is not None:
                yield self.cause(finding, distance)

    def cause(self, finding: Finding, distance: float) -> Cause:
        """With the evidence for it."""
        rows = f"the saved row for position {len(self.prompt) - 1:,}"
        if self.tokens:
            rows = f"{plural(len(self.rows), 'saved step')} after a prompt of {plural(len(self.prompt), 'token')}"
        evidence = (
            f"With that bug, the model {'matches' if distance < MATCH else 'comes near'} {rows}: logits differ by "
            f"{amount(distance)}, against {amount(self.error)} without it (root mean square)."
        )
        return replace(finding, cause=f"{finding.cause} {evidence}"), distance

    def _fit(self, rows: Iterable[Floats], limit: float) -> float | None:
        """The largest distance of these rows from the saved ones, or None as soon as one is too far."""
        distances: list[float] = []
        try:
            for row, saved in zip(rows, self.rows, strict=True):
                distances.append(rms_distance(row, saved))
                if not distances[-1] <= limit:
                    return None
        except PlaygroundError:  # This graph refuses the mistake's inputs, so the user's loop would have failed too.
            return None
        # One large difference must not excuse the others: each row has to be explained.
        noise = max(ROUNDING, 4 * min(distances))
        is_each_explained = all(
            left <= max(noise, LEFT_OVER * error) for left, error in zip(distances, self.errors, strict=True)
        )
        # The rows after any lone token are alike, so there only rounding may be left.
        is_lookalike = len(self.prompt) == 1 and not self.model.source and distances[0] > 5 * ROUNDING
        return max(distances) if is_each_explained and not is_lookalike else None


def nearest(causes: list[Cause]) -> list[Finding]:
    """Those that explain the rows about equally well. A pitfall is named in one form only."""
    limit = max(1.5 * min((distance for _, distance in causes), default=0), 1e-3)
    found: dict[str, Finding] = {}
    for finding, distance in causes:
        if distance <= limit:
            found.setdefault(finding.id or finding.cause, finding)
    return list(found.values())


def least(distance: Callable[[int], float], most: int) -> int:
    """The count from 1 to `most` with the least distance, such as of padding, with which a row changes gradually."""
    measured = cache(distance)
    best = min((min(2**power, most) for power in range(most.bit_length() + 1)), key=measured)
    for power in reversed(range(best.bit_length())):
        best = min((count for count in (best, best - 2**power, best + 2**power) if 1 <= count <= most), key=measured)
    return best


def rms_distance(one: Floats, other: Floats) -> float:
    """The root mean square of the logits' difference, less any shift of a whole row and the tokens that are cut."""
    width = min(len(one), len(other))
    shared = np.isfinite(one[:width]) & np.isfinite(other[:width])
    if np.count_nonzero(shared) < min(width, 16):
        return math.inf
    mine, theirs = (row[:width][shared].astype(np.float64) for row in (one, other))
    # Each is shifted first, or a row of one huge number would swallow the other whole.
    return float(np.std((mine - mine.max()) - (theirs - theirs.max())))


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
