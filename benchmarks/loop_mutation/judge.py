"""Runs a loop, and decides from what it read whether it is wrong. Nothing here uses the product."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

STEPS = 12
TEMPERATURE, TOP_K = 0.7, 40
TOLERANCE = 1e-3


@dataclass
class Trace:
    """Stands between a loop and its session, and keeps each call's inputs and each row that chose a token."""

    session: Any
    samples: bool
    feeds: list[dict[str, np.ndarray]] = field(default_factory=list)
    rows: list[np.ndarray] = field(default_factory=list)
    #: The tokens chosen since the last call, by their rows. So a loop that draws twice from one row is still right.
    chosen: dict[bytes, int] = field(default_factory=dict)

    def run(self, outputs: list[str], feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        self.feeds.append({name: np.array(value) for name, value in feeds.items()})
        self.chosen.clear()
        return self.session.run(outputs, feeds)

    def choose(self, row: np.ndarray) -> int:
        if row.tobytes() not in self.chosen:
            best = np.argsort(-row)[: TOP_K if self.samples else 1]
            # Seeded by the row, so that the order in which a loop serves its texts does not change them.
            noise = np.random.default_rng([best[0], sum(_same(row, each) for each in self.rows)]).gumbel(size=len(row))
            self.chosen[row.tobytes()] = int(best[np.argmax(row[best] / TEMPERATURE + noise[best])])
            self.rows.append(row.copy())
        return self.chosen[row.tobytes()]


def traced(source: str, session: Any, prompts: list[list[int]], samples: bool, steps: int = STEPS) -> Trace | None:
    """None if the loop raises an error."""
    ports = [port for port in session.get_inputs() if port.name.startswith("past")]
    empty = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in ports}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in empty)]
    defined: dict[str, Any] = {}
    exec(source, {"np": np}, defined)
    (loop,) = defined.values()
    trace = Trace(session, samples)
    try:
        loop(trace, tuple(map(tuple, prompts)), empty, outputs, steps, trace.choose)
    except Exception:
        return None
    return trace


def is_wrong(trace: Trace, right: Trace) -> bool:
    """The tokens follow from the rows. So a loop that reads only a right one's rows, in any order, writes its texts."""
    left = list(right.rows)
    for row in trace.rows:
        place = next((place for place, other in enumerate(left) if _same(row, other)), None)
        if place is None:
            return True
        del left[place]
    return False


def first_wrong_inputs(trace: Trace, right: Trace) -> set[str]:
    """The inputs that differ in the first call where any does. The tensors of the past count as one input."""
    for feeds, right_feeds in zip(trace.feeds, right.feeds, strict=False):
        if names := {name.partition(".")[0] for name in right_feeds if not _same(feeds[name], right_feeds[name])}:
            return names
    return set()


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=TOLERANCE)
