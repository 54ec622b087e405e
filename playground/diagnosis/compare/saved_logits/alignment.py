"""Which text a file's rows belong to, and where in it. Position i holds the logits of the token after ids[i]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from playground.diagnosis.compare.saved_logits.placement import try_placements, usual_placements
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side
from playground.errors import PlaygroundError
from playground.models.readers import common_length
from playground.sampling.formatting import plural


@dataclass(frozen=True)
class Alignment:
    """Two sides on one text. Every file among them has been given the position of its first row."""

    sides: tuple[Side, ...]
    #: Empty if the text is not known. The positions may run past its end.
    ids: tuple[int, ...]
    prompt_length: int
    positions: range
    notes: tuple[str, ...]
    doubts: tuple[str, ...]


def shared_text(sides: Sequence[Side], given: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """The longest of the `given` ids and those that the files hold, and how many of them are the prompt."""
    files = [side for side in sides if isinstance(side, FileSide)]
    if empty := next((file for file in files if len(file.values) == 0), None):
        raise PlaygroundError(f"{empty.name} holds no positions. Save at least one.")
    for file in files:
        agreed = common_length(file.ids, given)
        if agreed < min(len(file.ids), len(given)):
            raise PlaygroundError(
                f"{file.name} was made from another text: its token {agreed} is id {file.ids[agreed]}, and the "
                f"prompt's is {given[agreed]}. Leave the prompt out, and the file's own ids are used."
            )
    longest = max(files, key=lambda file: len(file.ids))
    if len(longest.ids) >= max(len(given), 1):
        return longest.ids, longest.prompt_length or len(given) or len(longest.ids)
    if len(files) < len(sides) and not given:
        raise PlaygroundError(f"{files[0].name} holds no token ids. Give the prompt that it was made from.")
    return tuple(given), longest.prompt_length or len(given)


def align(sides: Sequence[Side], ids: tuple[int, ...], prompt_length: int, start: int | None) -> Alignment:
    """Place the files among `sides`. `start` is the position of a file's first row, if the user gave it."""
    files = [side for side in sides if isinstance(side, FileSide)]
    model = next((side for side in sides if isinstance(side, ModelSide)), None)
    notes = []
    placed = {file: file.first for file in files if file.first is not None}
    unplaced = [file for file in files if file.first is None]
    if start is not None:
        placed |= dict.fromkeys(unplaced, _checked_start(start, len(ids)))
        if not unplaced:
            notes.append("The start has no effect, as the file says which positions it holds.")
    elif model and unplaced:
        (file,) = unplaced
        placement, distances = try_placements(model, file, ids)
        placed[file] = placement.first
        prompt_length = placement.first + 1 if placement.text_includes_new_tokens else prompt_length
        notes.append(_placement_note(file, len(ids), placement.first, placement.meaning, bool(distances)))
    else:
        placed |= {file: _assumed_start(file, files, len(ids), notes) for file in unplaced}

    first = max(placed.values())
    stop = min(place + len(file.values) for file, place in placed.items())
    doubts = []
    if len(files) == 2:
        held, stop = stop, _end_of_shared_text(files[0], files[1], stop, notes)
        # Two loops may draw different tokens, but they were meant to read one prompt.
        if first == 0 and stop < min(held, prompt_length):
            doubts.append(
                f"The files' ids differ from token {stop} on, so the rows from there could not be compared. "
                "Save both from the same text."
            )
    if first >= stop:
        raise PlaygroundError("The two files have no position of one text in common. Save both from the same prompt.")
    aligned = tuple(replace(side, first=placed[side]) if isinstance(side, FileSide) else side for side in sides)
    return Alignment(aligned, ids[:stop], prompt_length, range(first, stop), tuple(notes), tuple(doubts))


def _checked_start(start: int, length: int) -> int:
    if not length:
        return max(start, 0)
    if not -length <= start < length:
        raise PlaygroundError(f"The start must be a position of the text, from 0 to {length - 1}, not {start}.")
    return start % length


def _placement_note(file: FileSide, length: int, first: int, meaning: str, fits: bool) -> str:
    rows = len(file.values)
    if rows == 1:
        return f"{file.name} has one row, which is taken to be {meaning}."
    if fits:
        return f"The rows of {file.name} fit from position {first} on: they are {meaning}."
    added = " Did your program add a start token, or a chat template?" if rows > length else ""
    return (
        f"{file.name} has {plural(rows, 'row')} for a text of {plural(length, 'token')}, and they fit none of the "
        f"usual placements closely.{added} They are taken to be {meaning}, from position {first} on. "
        "If they belong elsewhere, give the position of the first as the start."
    )


def _assumed_start(file: FileSide, files: Sequence[FileSide], length: int, notes: list[str]) -> int:
    """For two files, where there is no model to try placements against."""
    rows, (other,) = len(file.values), (each for each in files if each is not file)
    is_as_long = rows == len(other.values)
    if is_as_long and other.first is not None:
        return other.first
    if not is_as_long and (not length or rows not in (1, length)) and not file.ids:
        sizes = " and ".join(f"{each.name} has {plural(len(each.values), 'position')}" for each in files)
        raise PlaygroundError(f"{sizes}. Give a start of 0 if both begin at the same position.")
    if not length:
        return 0
    placement = usual_placements(other if is_as_long and other.ids else file, len(file.ids) or length)[0]
    if rows != length:
        notes.append(f"{file.name} is taken to hold {placement.meaning}. Without a model, that cannot be checked.")
    return placement.first


def _end_of_shared_text(a: FileSide, b: FileSide, stop: int, notes: list[str]) -> int:
    agreed = common_length(a.ids, b.ids)
    if agreed < min(len(a.ids), len(b.ids), stop):
        notes.append(f"The files' texts differ from token {agreed} on, so later positions cannot be compared.")
        return agreed
    if len(a.values) != len(b.values):
        notes.append("The files differ in length, so only the positions that both hold are compared.")
    return stop
