"""Which text a file's rows belong to, and where in it. Position i holds the logits of the token after ids[i]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from playground.decoding.prefill import common_length
from playground.diagnosis.compare.sides import FileSide, Side
from playground.errors import PlaygroundError
from playground.sampling.formatting import plural


@dataclass(frozen=True)
class Alignment:
    sides: tuple[Side, ...]
    #: Empty if the text is not known.
    ids: tuple[int, ...]
    prompt_length: int
    positions: range
    notes: tuple[str, ...]


def align(sides: Sequence[Side], given: Sequence[int], start: int | None) -> Alignment:
    """For sides of which at least one is a file. `start` places a file that does not hold its own text."""
    files = [side for side in sides if isinstance(side, FileSide)]
    if empty := next((file for file in files if len(file.values) == 0), None):
        raise PlaygroundError(f"{empty.name} holds no positions. Save at least one.")
    ids, prompt_length, notes = _text(files, tuple(given), needed=len(files) < len(sides))
    if start is not None and all(file.ids for file in files):
        notes.append("The start has no effect, as the file holds its own token ids.")
    # A plain file with as many rows as one that holds the text is taken to be of the same positions.
    known = {len(file.values): file.first for file in files if file.ids}
    placed = {file: _first_position(file, len(ids), start, known, notes) for file in files}
    first = max(placed.values())
    stop = min(place + len(file.values) for file, place in placed.items())

    texts = [file.ids for file in files if file.ids]
    if len(texts) == 2 and (agreed := common_length(*texts)) < min(map(len, texts)):
        stop = min(stop, agreed)
        notes.append(f"The files' texts differ from token {agreed} on, so later positions cannot be compared.")
    elif len(files) == 2 and len(files[0].values) != len(files[1].values):
        if not ids and start is None:
            sizes = " and ".join(f"{file.name} has {plural(len(file.values), 'position')}" for file in files)
            raise PlaygroundError(f"{sizes}. Give the text, or a start of 0 if both begin at the same position.")
        notes.append("The files differ in length, so only the positions that both hold are compared.")
    if first >= stop:
        raise PlaygroundError("The two files have no position of one text in common. Save both from the same prompt.")
    if ids and stop > len(ids):
        last = files[-1]
        ids += tuple(last.values[len(ids) - 1 - placed[last] : stop - 1 - placed[last]].argmax(axis=1).tolist())
        notes.append(
            f"The rows run past the text, which is carried on with the top tokens of {last.name}. That is right only "
            f"for greedy decoding: if the loop sampled, give all its token ids, and a start of {placed[last]}."
        )
    aligned = tuple(replace(side, first=placed[side]) if isinstance(side, FileSide) else side for side in sides)
    return Alignment(aligned, ids, prompt_length, range(first, stop), tuple(notes))


def _text(files: Sequence[FileSide], given: tuple[int, ...], needed: bool) -> tuple[tuple[int, ...], int, list[str]]:
    holders = [file for file in files if file.ids]
    for file in holders:
        own = file.ids or ()
        agreed = common_length(own, given)
        if given and agreed < min(len(own), len(given)):
            raise PlaygroundError(
                f"{file.name} was made from another text: its token {agreed} is id {own[agreed]}, and the prompt's is "
                f"{given[agreed]}. Leave the prompt out, and the file's own ids are used."
            )
    if holders:
        longest = max(holders, key=lambda file: len(file.ids or ()))
        return longest.ids or (), longest.prompt_length, []
    if needed and not given:
        raise PlaygroundError(f"{files[0].name} holds no token ids. Give the prompt that it was made from.")
    return given, len(given), []


def _first_position(
    file: FileSide, length: int, start: int | None, known: dict[int, int | None], notes: list[str]
) -> int:
    rows = len(file.values)
    if file.first is not None:
        return file.first
    if start is not None:
        if length and not -length <= start < length:
            raise PlaygroundError(f"The start must be a position of the text, from 0 to {length - 1}, not {start}.")
        return start % length if length else max(start, 0)
    if (same := known.get(rows)) is not None:
        return same
    if length in (0, rows):
        return 0
    if rows == 1:
        notes.append(f"{file.name} has one position, which is taken to be the last: that of the next token.")
        return length - 1
    added = " Did your program add a start token, or a chat template?" if rows > length else ""
    whole = f" If the text includes the new tokens, that is {length - rows - 1}." if rows < length else ""
    raise PlaygroundError(
        f"{file.name} has {plural(rows, 'position')}, but the text has {plural(length, 'token')}.{added} "
        "Give the same token ids, or set the start to the position of the file's first row: "
        f"0 for the first token, or the prompt's last (-1) if it has a row for each new token.{whole}"
    )
