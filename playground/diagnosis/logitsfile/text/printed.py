"""Arrays in brackets, as JSON, Python, NumPy, PyTorch, JavaScript, C and C# print them."""

import json
import re
from collections.abc import Sequence

import numpy as np

from playground.diagnosis.logitsfile.contents import Contents, Hints, quoted
from playground.diagnosis.logitsfile.text.cells import ELLIPSIS, SHORTENED, detect_dialect
from playground.errors import PlaygroundError
from playground.sampling.maths import Floats

MAX_DEPTH = 8

_REMARKS = re.compile(
    r"torch\.Size\(\[[\d, ]*+\]\)|(?:, *+)?\b(?:shape|size|dims) *+[=:]? *+[(\[][\d, ]*+[)\]]"
    r"|(?:,\s*+)?\b(?:dtype|device|grad_fn|requires_grad)=[^\s,)]++"
    r"|(?<=\w)\[\d*+\](?=[ \w]{0,80}+=|\s*+\{)|(?<=Array)\(\d++\)",
    re.I,
)
_SCALAR = re.compile(r"\b(?:np\.float\d++|tensor)\(([^()\[\],]*+)\)")
_CALL = re.compile(r"\b(?:(?:np|torch|tf|mx)\.)?(?:tensor|array)\(", re.I)
_NUMBER_LINE = re.compile(
    r"^[ \t,;]*+[-+]?\.?\d(?:[^a-df-z\n]|inf(?:inity)?|nan)*+$|^[ \t]*+\d++[,;\t]|[,;\t] *+-?\d++\.\d++ *+$",
    re.M | re.I,
)
_TOO_DEEP = re.compile(rf"[\[({{](?:\s*+[\[({{]){{{MAX_DEPTH + 2}}}")
_WRAPPED = re.compile(r"\s*+(?:tensor|array)\((\[.*\])(?:,\s*+(?:dtype|device|grad_fn)=[^\s,)]++)*+\)\s*+", re.S)
# "[3] = 1.5", as a debugger lists an array. The brackets hold an index, and no logits.
_INDEXED_VALUE = re.compile(r"\s*+\[\d++\]\s*+[:=]\s*+[^\s\[{(]++")
_BRACKET = re.compile(r"[\[\]{}]")


def read_printed(text: str, hints: Hints) -> Contents | None:
    """None if the numbers are not in brackets."""
    if not re.search(r"[\[{(]", text) or _INDEXED_VALUE.fullmatch(text.rstrip().rpartition("\n")[2]):
        return None
    if _TOO_DEEP.search(text):
        raise PlaygroundError("The brackets are nested too deeply to be logits.")
    hints.limits.check_rows(text.count("[") + text.count("{"))
    if (array := _plain_array(text)) is not None:
        return Contents(array)
    text = _CALL.sub("(", _SCALAR.sub(r"\1", _REMARKS.sub("", text)))
    if not _BRACKET.search(text) and text.lstrip().startswith("("):
        text = text.replace("(", "[").replace(")", "]")
    spans = _outermost(text)
    if spans is None:
        if re.search(r"[\[{]\s*+-?\d++[.,]|\A\s*+\[", text) and not re.search(r"^\d++[,;\t]", text, re.M):
            raise PlaygroundError("The brackets do not match, so the array is cut short. Copy all of it.")
        return None
    ends = [0, *(end for _, end in spans)]
    between = [text[end:start] for end, (start, _) in zip(ends, spans, strict=False)]
    after = text[ends[-1] :]
    if not spans or _NUMBER_LINE.search("\n".join([*between, after])):
        return None
    if any(ELLIPSIS.search(part) for part in [*between[1:], after]):
        raise PlaygroundError(SHORTENED)
    if re.search(r"\d", after):
        raise PlaygroundError(f"{quoted(after.strip())} follows the last bracket. Remove it, or move it inside.")

    groups = [text[start:end] for start, end in spans]
    notes = []
    while len(groups) > 1 and _is_title(between[0], groups[0], groups[-1]):
        notes.append(f"Skipped {quoted((between.pop(0) + groups.pop(0)).strip())} as a title.")
    arrays = [_array(group, hints) for group in groups]
    if len(arrays) == 1:
        return Contents(arrays[0], tuple(notes))
    rows = [array.reshape(-1) if array.size == array.shape[-1] else array for array in arrays]
    return Contents(stack(rows), (*notes, f"Read the {len(rows):,} arrays as one after another."))


def _plain_array(text: str) -> Floats | None:
    """The quick way to read an array that is strict JSON with decimal points, bare or in `tensor()`."""
    if "." not in text or any(word in text for word in ("true", "false", "null", '"')):
        return None
    try:
        wrapped = _WRAPPED.fullmatch(text)
        array = np.array(json.loads(wrapped[1] if wrapped else text), dtype=np.float64)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return array if 0 < array.ndim <= MAX_DEPTH else None


def stack(arrays: Sequence[Floats]) -> Floats:
    for place, array in enumerate(arrays):
        if array.shape != arrays[0].shape:
            raise PlaygroundError(
                f"The rows differ in length: row 1 has the shape {list(arrays[0].shape)} and row {place + 1} has "
                f"{list(array.shape)}. Every position needs one number for each token."
            )
    return np.stack(arrays)


def _outermost(text: str) -> list[tuple[int, int]] | None:
    """Where each outermost pair of brackets starts and ends; None if they do not match."""
    spans, depth, start = [], 0, 0
    for bracket in _BRACKET.finditer(text):
        if bracket[0] in "[{":
            start = start if depth else bracket.start()
            depth += 1
        elif (depth := depth - 1) == 0:
            spans.append((start, bracket.end()))
        if depth < 0:
            return None
    return None if depth else spans


def _is_title(before: str, group: str, last_group: str) -> bool:
    """Such as "[INFO]" or "logits [1, 1, 32000]"."""
    if re.fullmatch(r"\[[\d, x]*\]", group):
        return bool(re.search(r"\w", before)) and len(group) < 30 and "." in last_group
    return bool(re.fullmatch(r"\[(?!inf\b|nan\b|infinity\b)[a-z][^\[\].]*\]", group, re.I))


def _array(group: str, hints: Hints, depth: int = 0) -> Floats:
    if depth > MAX_DEPTH:
        raise PlaygroundError("The brackets are nested too deeply to be logits.")
    inside = group[1:-1]
    spans = _outermost(inside)
    if not spans:
        return _row(inside, hints)
    edges = [0, *(edge for span in spans for edge in span), len(inside)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if stray := inside[start:end].strip(" \t\n,;()"):
            message = f"{quoted(stray)} stands between the rows. Every position needs its own brackets."
            raise PlaygroundError(SHORTENED if ELLIPSIS.search(stray) else message)
    return stack([_array(inside[start:end], hints, depth + 1) for start, end in spans])


def _row(inside: str, hints: Hints) -> Floats:
    if ELLIPSIS.search(inside):
        raise PlaygroundError(SHORTENED)
    line = " ".join(inside.split()).removesuffix(",")
    if not line:
        return np.zeros(0)
    dialect = detect_dialect([line], hints.decimal_comma)
    return dialect.items([cell.strip("'") for cell in dialect.split(line)])
