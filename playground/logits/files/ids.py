"""Token ids as people type, print or save them."""

import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.files import user_path
from playground.logits.files.binary import read_npy
from playground.logits.files.contents import Hints, ReadLimits, quoted
from playground.logits.files.text import parse_text
from playground.text_files import decode_text, read_bytes

_LIMITS = ReadLimits(values=2**20, text_bytes=2**21)
_ID_HEADER = re.compile(r"""(?:^|[,;\t])"?((?:token|input)?[ _]?ids?(?: \(.*\))?)"?(?:[,;\t]|\r?$)""", re.M | re.I)


def parse_ids(text: str) -> list[int]:
    """From "5,17,5", "5 17 5", "[5, 17, 5]", "tensor([5, 17, 5])" and whatever else logits may be written as."""
    _LIMITS.check_text(len(text))
    # A title such as "tokens" above a column, and the type around each item, as in "np.int64(5)".
    plain = re.sub(r"\A\s*+[A-Za-z_]++\r?\n(?=\s*+\d)|\b(?:np\.u?int\d++|tensor)(?=\(\d++\))", "", text)
    words = [word for word in re.split(r"[\s,;\[\]()]+", plain) if word]
    wrong = next((word for word in words if not word.isdecimal() or len(word) > 12), None)
    if wrong is None:
        return list(map(int, words))
    try:
        values = _values(text)
    except PlaygroundError:
        if re.search(r"\.\.\.|…", text):
            raise PlaygroundError('The ids were shortened with "...". Print them all: print(ids.tolist()).') from None
        raise _not_an_id(wrong) from None
    return _checked(values)


def ids_from_bytes(data: bytes) -> list[int]:
    """From the bytes of a .npy or text file."""
    if data.startswith(b"\x93NUMPY"):
        return _checked(read_npy(BytesIO(data), len(data), _LIMITS))
    if not (ids := parse_ids(decode_text(data))):
        raise PlaygroundError("The file is empty: there are no token ids in it.")
    return ids


def read_ids(source: str) -> list[int]:
    """From the file that `source` names, or else from the text itself. For a terminal: a page may not name files."""
    try:
        path = user_path(source)
        is_file = not source.isdecimal() and path.is_file()
    except (OSError, ValueError):
        is_file = False
    if not is_file and not source.endswith(".npy"):
        return parse_ids(source)
    return ids_from_bytes(read_bytes(source, 16, "No model reads that many ids."))


def _values(text: str) -> NDArray[Any]:
    """The column that a header names as ids, or else all the numbers."""
    hints = Hints(index=False, decimal_comma=False, limits=_LIMITS)
    if header := _ID_HEADER.search(text[:2000]):
        with suppress(PlaygroundError):
            return parse_text(text, replace(hints, key=header[1])).values
    return parse_text(text, hints).values


def _checked(values: NDArray[Any]) -> list[int]:
    if values.squeeze().ndim > 1:
        raise PlaygroundError(f"The ids have the shape {list(values.shape)}. Give one row of them.")
    with np.errstate(invalid="ignore"):
        wrong = values[~((values >= 0) & (values < 1e12) & (values % 1 == 0))]
    if wrong.size:
        raise _not_an_id(f"{wrong[0]:g}")
    return values.reshape(-1).astype(np.int64).tolist()


def _not_an_id(word: str) -> PlaygroundError:
    return PlaygroundError(f"Token ids are whole numbers, such as 5,17,5, and {quoted(word)} is not one.")
