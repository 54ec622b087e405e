"""Where in a text a file's rows belong, found by trying each usual placement against the model."""

import math
from dataclasses import dataclass
from itertools import islice

from playground.diagnosis.compare.measures import CLOSE, EXACT, row_distance
from playground.diagnosis.compare.sides import FileSide, ModelSide

#: How many of a file's rows each placement is tried on.
_TRIAL_ROWS = 4


@dataclass(frozen=True)
class Placement:
    #: The position of the file's first row.
    first: int
    #: What the rows then are, to follow "They are".
    meaning: str
    #: Whether the text ends in the tokens that these rows chose.
    text_includes_new_tokens: bool = False


def usual_placements(file: FileSide, length: int) -> list[Placement]:
    """The ways in which programs save the logits of a text of `length` tokens, the likeliest first.

    Other offsets are left out on purpose: rows that are off by one are a bug to report, not a placement.
    """
    rows = len(file.values)
    if rows == 1:
        last = Placement(length - 1, "the text's last position, which scores the next token")
        # A loop that fails at its second call leaves one row, and ids that end in the token which it chose.
        chose_last = 1 < length == len(file.ids) and file.ids[-1] == file.row(0).argmax()
        step = Placement(length - 2, "the one step of a decode loop, which wrote the last token", True)
        return [last, step] if chose_last else [last]
    steps = Placement(length - 1, "the steps of a decode loop, a row for each new token")
    if rows == length:
        found = [Placement(0, "every position of the text"), steps]
    elif rows > length:
        found = [steps, Placement(0, "every position of the text, and then the steps of a decode loop")]
    else:
        start = Placement(0, "the first positions of the text")
        wrote = Placement(length - rows - 1, f"the steps of a decode loop that wrote the last {rows:,} tokens", True)
        ending = [wrote if wrote.first else start, Placement(length - rows, "the last positions of the text")]
        found = [*ending, steps, start] if file.ids else [steps, *ending, start]
    return list({each.first: each for each in found}.values())


def try_placements(model: ModelSide, file: FileSide, ids: tuple[int, ...]) -> tuple[Placement, bool]:
    """The placement under which most rows match the model's, and whether it fits clearly."""
    usual = usual_placements(file, len(ids))
    usual = [each for each in usual if each.first + len(file.values) <= model.model.context_length] or usual[:1]
    trials: dict[Placement, list[float]] = {}
    for placement in usual:
        trials[placement] = _distances(model, file, ids, placement.first)
        if max(trials[placement]) < EXACT:
            return placement, True
    for placement in usual[1:]:
        # The rows after any lone token are alike, so a near miss at position 0 is no reason to place a file there.
        if placement.first == 0 and len(trials[placement]) > 1 and trials[placement][0] >= EXACT:
            trials[placement][0] = max(trials[placement][:2])
    nearest = {placement: min(distances) for placement, distances in trials.items()}
    matching = max(EXACT, 2.5 * min(nearest.values()))
    best = max(trials, key=lambda each: (sum(found <= matching for found in trials[each]), -nearest[each]))
    runner_up = min((found for each, found in nearest.items() if each is not best), default=math.inf)
    fits = nearest[best] < EXACT or nearest[best] < min(CLOSE, runner_up / 2)
    return best if fits or nearest[best] < 0.7 * nearest[usual[0]] else usual[0], fits


def position_of_first_row(model: ModelSide, file: FileSide, ids: tuple[int, ...]) -> int | None:
    """The position at which the model gives the file's first row, if there is one."""
    wanted = file.row(0)
    rows = islice(model.rows(list(ids), 0), len(ids))
    return next((position for position, row in enumerate(rows) if row_distance(row, wanted) < EXACT), None)


def _distances(model: ModelSide, file: FileSide, ids: tuple[int, ...], first: int) -> list[float]:
    """Of the file's first rows from the model's. Past its end, the text goes on with the file's top tokens."""
    count = max(1, min(_TRIAL_ROWS, len(file.values), model.model.context_length - first))
    text = list(ids[: first + count])
    while len(text) < first + count:
        text.append(int(file.row(len(text) - 1 - first)[: model.width].argmax()))
    return [row_distance(row, file.row(index)) for index, row in enumerate(islice(model.rows(text, first), count))]
