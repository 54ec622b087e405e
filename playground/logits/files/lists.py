"""Building `Contents` from lists that pair tokens with values, which may leave most of the vocabulary out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.logits.files.contents import Contents, Hints, ReadLimits, TokenLists
from playground.logits.kinds import ScoreKind
from playground.medium import choose
from playground.sampling.maths import Floats, Ids

#: Sixteen times the largest vocabulary in use.
MAX_ID = 2**22
#: Names of an array that holds the ids of the values beside it.
ID_ARRAY_NAMES = ("indices", "top_ids", "topk_indices", "top_indices", "token_ids", "ids", "token_id", "id", "index")
#: No model gives a logit this large, so a whole number above it is an id.
LARGEST_LOGIT = 200
#: The most cells that lists of different lengths may be padded to.
_MAX_CELLS = 2**25


@dataclass(frozen=True, eq=False)
class TokenList:
    """One position's values, with the ids of their tokens, their bytes, or both."""

    values: Floats
    ids: NDArray[Any] | None = None
    pieces: Sequence[bytes | None] | None = None
    #: How many of the values are known to be the best of all. None: all if they are sorted, and otherwise none.
    ranked: int | None = None


def is_descending(values: Floats) -> bool:
    return bool(np.all(values[:-1] >= values[1:]))


def could_be_ids(values: NDArray[Any]) -> bool:
    """Whether these are whole numbers from 0 up, with none twice along the last axis."""
    with np.errstate(invalid="ignore"):
        if not np.all((values % 1 == 0) & (values >= 0) & (values < MAX_ID)):
            return False
    return bool(np.all(np.diff(np.sort(values, axis=-1), axis=-1) != 0))


def has_fractions(values: NDArray[Any]) -> bool:
    return bool(np.any(values[np.isfinite(values)] % 1 != 0))


def from_lists(rows: Sequence[TokenList], kind: ScoreKind | None = None, notes: Sequence[str] = ()) -> Contents:
    """One text's positions. If every one of them has every id from 0 up, the result is whole, in the order of ids."""
    contents = from_texts([rows], kind, notes)
    assert contents.lists
    ids = contents.lists.ids[0]
    if not contents.lists.has_ids or ids.min() < 0 or ids.max() >= ids.shape[1] or ids.shape[1] == 1:
        return contents
    values = np.take_along_axis(contents.values[0], np.argsort(ids), axis=1)
    return replace(contents, values=values, lists=None, is_keyed_by_id=True)


def from_texts(texts: Sequence[Sequence[TokenList]], kind: ScoreKind | None, notes: Sequence[str] = ()) -> Contents:
    """Tokens that have no ids are numbered in the order in which their names first appear."""
    rows = [row for text in texts for row in text]
    shape = len(texts), max(map(len, texts)), max(len(row.values) for row in rows)
    if np.prod(shape) > _MAX_CELLS:
        raise PlaygroundError(f"The lists are too large: the limit is {_MAX_CELLS:,} values. Save fewer positions.")
    values, ids, ranked = np.full(shape, np.nan), np.full(shape, -1), np.zeros(shape[:2], dtype=np.int64)
    has_ids = all(row.ids is not None for row in rows)
    numbers: dict[tuple[bytes | None, int], int] = {}
    pieces: dict[int, bytes] = {}
    for batch, text in enumerate(texts):
        for position, row in enumerate(text):
            own = _checked_ids(row.ids) if has_ids and row.ids is not None else _numbered(row, numbers)
            values[batch, position, : len(own)], ids[batch, position, : len(own)] = row.values, own
            if row.ranked is not None:
                ranked[batch, position] = row.ranked
            elif is_descending(row.values):
                ranked[batch, position] = len(own)
            named = zip(own.tolist(), row.pieces or (), strict=False)
            pieces.update((token, piece) for token, piece in named if piece is not None)
    return Contents(values, tuple(notes), kind=kind, lists=TokenLists(ids, ranked, has_ids), pieces=pieces)


def _checked_ids(ids: NDArray[Any]) -> Ids:
    if not could_be_ids(ids):
        raise PlaygroundError(f"A position's token ids must be whole numbers from 0 to {MAX_ID:,}, with none twice.")
    return ids.astype(np.int64)


def _numbered(row: TokenList, numbers: dict[tuple[bytes | None, int], int]) -> Ids:
    """Two tokens of one position may have the same name, as parts of characters do in Ollama. They stay apart."""
    seen: Counter[bytes | None] = Counter()
    ids = []
    for piece in row.pieces or [None] * len(row.values):
        ids.append(numbers.setdefault((piece, seen[piece]), len(numbers)))
        seen[piece] += 1
    return np.array(ids, dtype=np.int64)


def from_arrays(values: Floats, ids: NDArray[Any], kind: ScoreKind | None, notes: Sequence[str] = ()) -> Contents:
    """Values and ids of one shape, as `topk` returns them."""
    width = values.shape[-1]
    ReadLimits().check_rows(values.size // width)
    rows = [TokenList(*pair) for pair in zip(values.reshape(-1, width), ids.reshape(-1, width), strict=True)]
    if values.ndim != 3 or len(values) == 1:
        return from_lists(rows, kind, notes)
    length = values.shape[1]
    return from_texts([rows[start : start + length] for start in range(0, len(rows), length)], kind, notes)


def rows_of(contents: Contents) -> list[TokenList]:
    """The positions of one text, as `from_lists` takes them."""
    if contents.values.size == 0:
        raise PlaygroundError("One of the lists is empty. Every position needs at least one value.")
    values, lists = contents.values.reshape(-1, contents.values.shape[-1]), contents.lists
    every_id = np.broadcast_to(np.arange(values.shape[1]), values.shape) if lists is None else lists.ids
    rows = []
    for row, padded in zip(values, every_id.reshape(values.shape), strict=True):
        ids = padded[padded >= 0]
        pieces = [contents.pieces.get(token) for token in ids.tolist()] if contents.pieces else None
        rows.append(TokenList(row[padded >= 0], ids if lists is None or lists.has_ids else None, pieces))
    return rows


def unpaired(contents: Contents, hints: Hints) -> Contents:
    """An array of (id, value) pairs, or a row of ids with a row of values, as lists. Any other array is left alone."""
    array = contents.values
    if contents.lists or hints.index is False or hints.shape or not 2 <= array.ndim <= 3:
        return contents
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    for axis in (-1, 0):
        if array.shape[axis] != 2:
            continue
        halves = np.moveaxis(array, axis, 0)
        for ids, values in (halves, halves[::-1]):
            if ids.size < 2 or not could_be_ids(ids):
                continue
            are_too_large = ids.max() > LARGEST_LOGIT and not np.any(values > LARGEST_LOGIT)
            if are_too_large or (axis == -1 and ids.shape[-1] > 2 and has_fractions(values)):
                return from_arrays(values, ids, contents.kind, (*contents.notes, ids_note()))
    return contents


def ids_note() -> str:
    return f"The whole numbers are read as token ids. If they are logits too, {choose(index=False)}."
