"""Whether the tokens that a loop wrote are what its own rows would choose."""

import math
from collections.abc import Sequence

import numpy as np

from playground.sampling.maths import Floats, log_softmax

#: A rule must fit this many times better than any temperature, so under one sampling loop in 20,000 seems to have one.
_CONVINCING = math.log(100_000)
_TEMPERATURES = (0.5, 1, 2, 4, 100)


def rule_behind(rows: Sequence[Floats], tokens: Sequence[int]) -> str | None:
    """What the tokens are that were not their row's top one, if a rule fits them far better than draws do."""
    tops = [int(row.argmax()) for row in rows]
    odd = [step for step, row in enumerate(rows) if tops[step] != tokens[step] < len(row)]
    if len(odd) < 2:  # One may have been forced.
        return None
    # Given that the top token was not taken, so that a greedy loop with a penalty or a ban fits as well.
    rests = {step: np.where(np.arange(len(rows[step])) == tops[step], -1e9, rows[step]) for step in odd}
    drawn = max(sum(log_softmax(rests[step] / each)[tokens[step]] for step in odd) for each in _TEMPERATURES)
    origins = {
        "id 0": [0] * len(rows),
        "the row's top id": tops,
        "the top id of the row before": [tops[0], *tops],
        "the id with the lowest logit": [int(row.argmin()) for row in rows],
    }
    for name, ids in origins.items():
        offset, *others = {tokens[step] - ids[step] for step in odd}
        # Each offset has a prior chance of 1 / (|offset| + 2)², and those add up to about 1.
        if not others and -2 * math.log(abs(offset) + 2) - drawn > _CONVINCING:
            return f"id {tokens[odd[0]]}" if name == "id 0" else name + (f" {offset:+}" if offset else "")
    return None
