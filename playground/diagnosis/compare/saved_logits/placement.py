"""Where in a text a file's rows belong, found by trying each usual placement against the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from playground.diagnosis.compare.saved_logits.experiment import CLOSE, EXACT, MAX_STEPS, row_distance
from playground.diagnosis.compare.sides import FileSide, ModelSide
from playground.diagnosis.prompts.padding import end_runs, padding_of
from playground.logits.kinds import as_logits
from playground.models import Tokenizer
from playground.sampling.formatting import plural
from playground.sampling.maths import log_softmax

#: How many of a file's rows each placement is tried on.
_TRIAL_ROWS = 4
#: Tokens that a loop drew from its rows have a mean `surprise` below this, unless its temperature is high.
DRAWN = 2.0


@dataclass(frozen=True, eq=False)
class Placement:
    file: FileSide
    text: tuple[int, ...]
    #: The position of the file's first row.
    first: int
    #: What the rows then are, to follow "They are".
    meaning: str
    #: Whether the text ends in the tokens that these rows chose.
    text_includes_new_tokens: bool = False
    #: Whether the model's rows show that it is right.
    fits: bool = False

    @property
    def note(self) -> str:
        name, rows, length = self.file.name, len(self.file.values), len(self.text)
        if rows == 1:
            return f"{name} has one row, which is taken to be {self.meaning}."
        if self.fits:
            return f"The rows of {name} fit from position {self.first} on: they are {self.meaning}."
        added = " Did your program add a start token, or a chat template?" if rows > length else ""
        return (
            f"{name} has {plural(rows, 'row')} for a text of {plural(length, 'token')}, and they fit none of the "
            f"usual placements closely.{added} They are taken to be {self.meaning}, from position {self.first} on. "
            "If they belong elsewhere, give the position of the first as the start."
        )


def usual_placements(file: FileSide, text: tuple[int, ...]) -> list[Placement]:
    """The ways in which programs save the logits of a text, the likeliest first.

    Other offsets are left out on purpose: rows that are off by one are a bug to report, not a placement.
    """
    rows, length = len(file.values), len(text)

    def at(first: int, meaning: str, text_includes_new_tokens: bool = False) -> Placement:
        return Placement(file, text, first, meaning, text_includes_new_tokens)

    if rows == 1:
        last = at(length - 1, "the text's last position, which scores the next token")
        # A loop that fails at its second call leaves one row, and ids that end in the token which it chose.
        chose_last = 1 < length == len(file.ids) and file.ids[-1] == file.row(0).argmax()
        step = at(length - 2, "the one step of a decode loop, which wrote the last token", True)
        return [last, step] if chose_last else [last]
    steps = at(length - 1, "the steps of a decode loop, a row for each new token")
    if rows == length:
        found = [at(0, "every position of the text"), steps]
    elif rows > length:
        found = [steps, at(0, "every position of the text, and then the steps of a decode loop")]
    else:
        start = at(0, "the first positions of the text")
        wrote = at(length - rows - 1, f"the steps of a decode loop that wrote the last {rows:,} tokens", True)
        ending = [wrote if wrote.first else start, at(length - rows, "the last positions of the text")]
        found = [*ending, steps, start] if file.ids else [steps, *ending, start]
    return list({each.first: each for each in found}.values())


def best_placement(side: ModelSide, file: FileSide, text: tuple[int, ...]) -> Placement:
    """The one under which most rows match the model's. It may leave out padding that the loop masked."""
    trials: dict[Placement, list[float]] = {}
    for reading in _readings(side.model.tokenizer, file, text):
        usual = usual_placements(*reading)
        room = side.model.context_length - len(reading[0].values)
        for each in [each for each in usual if each.first <= room] or usual[:1]:
            trials[each] = _distances(side, each)
            if max(trials[each]) < EXACT:
                return replace(each, fits=True)
    best = max(trials, key=lambda each: sum(distance < CLOSE / 10 for distance in trials[each]))
    if min(trials[best]) < CLOSE / 10:
        return replace(best, fits=True)
    # A quantised model's rows are only near ours, so all whose tokens are known must be, and under no other placement.
    worst = {each: max(distances[: len(each.text) - each.first]) for each, distances in trials.items()}
    best = min(worst, key=worst.__getitem__)
    if worst[best] < min([CLOSE, *(distance / 2 for distance in worst.values() if distance > 1.01 * worst[best])]):
        return replace(best, fits=True)
    # Wrong rows fit nowhere, but they still chose the tokens that follow them.
    as_saved = [each for each in trials if each.file is file]
    followed = (each for each in as_saved if each.first + 1 < len(text))
    return next((each for each in followed if surprise(file, text[each.first + 1 :]) < DRAWN), as_saved[0])


def other_start(side: ModelSide, file: FileSide, text: tuple[int, ...]) -> Placement | None:
    """Where the model gives the file's first row, if that is not where it was placed. It fits if the next rows do."""
    rows = enumerate(islice(side.rows(list(text), 0), len(text)))
    first = next((place for place, row in rows if row_distance(row, file.row(0)) < EXACT), None)
    if first is None or first == file.first:
        return None
    found = Placement(file, text, first, "")
    return replace(found, fits=max(_distances(side, found)) < EXACT)


def surprise(file: FileSide, tokens: Sequence[int], first_row: int = 0, temperature: float = 1) -> float:
    """How much less likely these tokens are than draws from their rows, in nats a token. Top tokens are below 0."""
    gaps = []
    for index, token in zip(range(first_row, len(file.values))[:MAX_STEPS], tokens, strict=False):
        logits = as_logits(file.row(index), "logits")
        if token >= len(logits) or logits[token] == -np.inf:
            return np.inf
        logprobs = log_softmax(logits / temperature)
        gaps.append(np.exp(logprobs) @ np.maximum(logprobs, -1e3) - logprobs[token])
    return float(np.mean(gaps))


def _readings(tokenizer: Tokenizer, file: FileSide, ids: tuple[int, ...]) -> Iterator[tuple[FileSide, tuple[int, ...]]]:
    """The file and its text as they are, and less each padding that they may have, with rows for it and without."""

    def cut(left: int, right: int, rows: slice) -> tuple[FileSide, tuple[int, ...]]:
        text, count = ids[left : len(ids) - right], plural(left + right, "id")
        notes = *file.notes, f"The rows of {file.name} fit the text without its padding ({count}), so that is left out."
        return replace(file, values=file.values[rows], ids=text if file.ids else (), notes=notes), text

    # Padding on the right changes no earlier row, so it shows only in its own, which nobody reads.
    if len(file.values) == len(ids) and (right := padding_of(tokenizer, ids)[1]):
        yield cut(0, right, slice(-right))
    yield file, ids
    left, right = (
        count if end == 0 or tokenizer.is_special(end) else 0
        for count, end in zip(end_runs(ids), (ids[0], ids[-1]), strict=True)
    )
    if ids[0] == tokenizer.bos_id != tokenizer.eos_id:
        left = 0
    for before, after in dict.fromkeys([(left, right), (left, 0), (0, right)]):
        if 0 < before + after < len(ids):
            yield cut(before, after, slice(None))
            if len(file.values) >= len(ids) - 1 and len(file.values) > before:
                yield cut(before, after, slice(before, len(ids) - after if after else None))


def _distances(side: ModelSide, placement: Placement) -> list[float]:
    """Of the file's first rows from the model's. Past its end, the text goes on with the file's top tokens."""
    file, first = placement.file, placement.first
    count = max(1, min(_TRIAL_ROWS, len(file.values), side.model.context_length - first))
    text = list(placement.text[: first + count])
    while len(text) < first + count:
        text.append(int(file.row(len(text) - 1 - first)[: side.width].argmax()))
    found = [row_distance(row, file.row(index)) for index, row in enumerate(islice(side.rows(text, first), count))]
    # The rows after any lone token are alike, so a near miss at position 0 is no reason to place a file there.
    return [max(found[:2]), *found[1:]] if first == 0 and found[0] >= EXACT else found
