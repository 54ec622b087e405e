"""How long a click's step waits for others to share its forward pass.

A pass costs nearly the same for one row as for eight. Run at once, a crowd's steps keep a core busy with small batches,
and the sliders need that core. So the model rests between passes, for longer the more texts are being written.
"""

import time
from collections.abc import Callable, Hashable

#: A text counts as being written for this many seconds after its last step.
MEMORY = 3.0
#: Seconds of rest for each text besides one's own, so a lone visitor never waits.
REST_PER_TEXT = 0.001
LONGEST_REST = 0.12


class Crowd:
    """Not thread-safe: the scheduler calls it under its lock."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        #: When each text last took a step, oldest first.
        self._steps: dict[Hashable, float] = {}
        self._pass_ended = -LONGEST_REST

    def note_step(self, text: Hashable) -> None:
        now = self._clock()
        self._steps.pop(text, None)
        self._steps[text] = now
        while self._steps[oldest := next(iter(self._steps))] < now - MEMORY:
            del self._steps[oldest]

    def note_end_of_pass(self) -> None:
        self._pass_ended = self._clock()

    def rest_left(self) -> float:
        """In seconds."""
        rest = min((len(self._steps) - 1) * REST_PER_TEXT, LONGEST_REST)
        return max(self._pass_ended + rest - self._clock(), 0.0)
