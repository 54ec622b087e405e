"""Where in a text a file's rows belong, found by trying each usual placement against the model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from playground.diagnosis.compare.saved_logits.matching import CLOSE, EXACT, row_distance
from playground.diagnosis.compare.sides import FileSide, ModelSide
from playground.diagnosis.prompts.padding import end_runs, padding_of
from playground.models import Tokenizer
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats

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
    #: Of the first rows from the model's, if it was tried and fits clearly.
    distances: tuple[float, ...] = ()

    def note(self, file: FileSide, length: int) -> str:
        rows = len(file.values)
        if rows == 1:
            return f"{file.name} has one row, which is taken to be {self.meaning}."
        if self.distances:
            return f"The rows of {file.name} fit from position {self.first} on: they are {self.meaning}."
        added = " Did your program add a start token, or a chat template?" if rows > length else ""
        return (
            f"{file.name} has {plural(rows, 'row')} for a text of {plural(length, 'token')}, and they fit none of the "
            f"usual placements closely.{added} They are taken to be {self.meaning}, from position {self.first} on. "
            "If they belong elsewhere, give the position of the first as the start."
        )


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


def best_placement(model: ModelSide, file: FileSide, ids: tuple[int, ...]) -> Placement:
    """The one under which most rows match the model's."""
    usual = usual_placements(file, len(ids))
    usual = [each for each in usual if each.first + len(file.values) <= model.model.context_length] or usual[:1]
    trials: dict[Placement, list[float]] = {}
    for placement in usual:
        trials[placement] = _distances(model, file, ids, placement.first)
        if max(trials[placement]) < EXACT:
            return replace(placement, distances=tuple(trials[placement]))
    for placement in usual[1:]:
        # The rows after any lone token are alike, so a near miss at position 0 is no reason to place a file there.
        if placement.first == 0 and len(trials[placement]) > 1 and trials[placement][0] >= EXACT:
            trials[placement][0] = max(trials[placement][:2])
    nearest = {placement: min(distances) for placement, distances in trials.items()}
    matching = max(EXACT, 2.5 * min(nearest.values()))
    best = max(trials, key=lambda each: (sum(found <= matching for found in trials[each]), -nearest[each]))
    runner_up = min((found for each, found in nearest.items() if each is not best), default=math.inf)
    if nearest[best] < max(EXACT, min(CLOSE, runner_up / 2)):
        return replace(best, distances=tuple(trials[best]))
    return best if nearest[best] < 0.7 * nearest[usual[0]] else usual[0]


def without_padding(model: ModelSide, file: FileSide, ids: tuple[int, ...]) -> tuple[FileSide, tuple[int, ...]] | None:
    """The file and its text less the padding at the text's ends, if the rows show that the loop masked it."""
    readings = list(_unpadded(model.model.tokenizer, file, ids)) if ids else []
    if not readings:
        return None
    as_saved = best_placement(model, file, ids)
    best, to_beat = None, as_saved.distances or (math.inf,)
    if max(to_beat) < EXACT:
        # Padding on the right changes no earlier row, so it shows only in its own, which nobody reads.
        has_every_row = as_saved.first == 0 and len(file.values) == len(ids)
        right = padding_of(model.model.tokenizer, ids)[1] if has_every_row else 0
        return _cut(file, ids, 0, right, file.values[:-right]) if right else None
    for reading in readings:
        distances = best_placement(model, *reading).distances
        if distances and any(max(EXACT, 2 * each(distances)) < each(to_beat) for each in (min, max)):
            best, to_beat = reading, distances
    return best


def _unpadded(tokenizer: Tokenizer, file: FileSide, ids: tuple[int, ...]) -> Iterator[tuple[FileSide, tuple[int, ...]]]:
    """Each way in which the text may be padded, with rows for the padding and without."""
    left, right = (
        count if end == 0 or tokenizer.is_special(end) else 0
        for count, end in zip(end_runs(ids), (ids[0], ids[-1]), strict=True)
    )
    if ids[0] == tokenizer.bos_id != tokenizer.eos_id:
        left = 0
    for before, after in dict.fromkeys([(left, right), (left, 0), (0, right)]):
        if 0 < before + after < len(ids):
            yield _cut(file, ids, before, after, file.values)
            if len(file.values) >= len(ids) - 1:
                yield _cut(file, ids, before, after, file.values[before : len(ids) - after if after else None])


def _cut(
    file: FileSide, ids: tuple[int, ...], left: int, right: int, values: Floats
) -> tuple[FileSide, tuple[int, ...]]:
    text = ids[left : len(ids) - right]
    note = (
        f"The rows of {file.name} fit the text without its padding ({plural(left + right, 'id')}), so that is left out."
    )
    return replace(file, values=values, ids=text if file.ids else (), notes=(*file.notes, note)), text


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
