"""NumPy's files and raw floats. Every size is checked before anything is allocated, and nothing is unpickled."""

import math
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.logits.files.contents import (
    Contents,
    Hints,
    ReadLimits,
    choose_name,
    listed,
    quoted,
)
from playground.logits.files.lists import ID_ARRAY_NAMES, could_be_ids, from_arrays
from playground.logits.files.names import kind_of_name, pick_name, text_names
from playground.logits.kinds import MOST_PADDING
from playground.medium import choose, spelt

RAW_WIDTHS = {"float32": 4, "float16": 2, "bfloat16": 2, "float64": 8}
#: The newest layout of `generate --save-logits` that this reader knows.
VERSION = 1


def read_npy(file: IO[bytes], size: int, limits: ReadLimits) -> NDArray[Any]:
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise PlaygroundError("The .npy header is damaged. Save the array again with numpy.save.") from None
    if dtype.hasobject:
        raise PlaygroundError(
            "The array holds pickled Python objects, which can run code, so it is never opened. "
            "Save plain numbers: numpy.save(path, numpy.asarray(logits, dtype='float32'))."
        )
    if dtype.kind not in "fiu" or dtype.itemsize > 8:
        raise PlaygroundError(f"The array holds {dtype}, not real numbers. Convert it to float32 before saving.")
    if any(not 0 <= length <= limits.values for length in shape):
        raise PlaygroundError(f"The shape {list(shape)} is too large, or damaged: the limit is {limits.values:,}.")
    limits.check_values(shape)
    needed = math.prod(shape) * dtype.itemsize
    data = file.read(needed) if needed <= size else b""
    if len(data) < needed:
        raise PlaygroundError(f"The file is cut short: the shape {list(shape)} needs {needed:,} bytes. Save it again.")
    if file.read(1):
        raise PlaygroundError(
            "More follows the first array, as when numpy.save is called twice. Stack, then save once."
        )
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")


def read_npz(file: IO[bytes], hints: Hints) -> Contents:
    try:
        with zipfile.ZipFile(file) as archive:
            return _read_archive(archive, hints)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise PlaygroundError(f"The .npz file is damaged or cut short ({error}). Save it again.") from None


def _read_archive(archive: zipfile.ZipFile, hints: Hints) -> Contents:
    members = {member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")}
    if not members:
        raise PlaygroundError(_not_numpy(archive.namelist()))

    def array(name: str) -> NDArray[Any]:
        with archive.open(members[name]) as member:
            return read_npy(member, members[name].file_size, hints.limits)

    def numbers(name: str | None) -> NDArray[Any] | None:
        """Under a name such as "source", another program may have saved anything."""
        with suppress(PlaygroundError):
            return array(name) if name else None
        return None

    def ids(*names: str) -> NDArray[Any] | None:
        found = next((array(name) for name in names if name in members), None)
        return found if found is not None and found.dtype.kind in "iu" else None

    names = list(members)
    name = pick_name(names, hints.key) or (names[0] if len(names) == 1 else None)
    if name is None:
        raise choose_name("There are several arrays and none is named logits.", names)
    values = array(name)
    prompt_ids, token_ids = ids("prompt_ids"), ids("token_ids")
    if prompt_ids is not None and (version := ids("version")) is not None and np.any(version > VERSION):
        raise PlaygroundError(f"The file has version {version}, from a newer Logit Playground. Upgrade to read it.")
    is_run = (
        prompt_ids is not None and token_ids is not None and token_ids.shape == values.shape[:-1] and values.ndim == 3
    )
    run = {"prompt_ids": prompt_ids.reshape(-1), "token_ids": token_ids} if is_run and prompt_ids is not None else {}
    top_ids = ids(*ID_ARRAY_NAMES) if hints.index is not False and name not in ID_ARRAY_NAMES else None
    if top_ids is not None and top_ids.shape == values.shape and values.size > 1 and values.ndim <= 3:
        hints.limits.check_rows(values.size // values.shape[-1])
        if run and token_ids is not None:
            top_ids = np.where(token_ids[..., None] < 0, np.arange(values.shape[-1]), top_ids)  # padding
        if could_be_ids(top_ids):
            return _with_run(from_arrays(values, top_ids, kind_of_name(name)), run)
    if run:
        return _with_run(Contents(values), run)
    ids_name, source_name = text_names(names)
    input_ids, source = ids(ids_name or ""), numbers(source_name) if source_name != name else None
    notes = (f"Read the array {quoted(name)}, of {listed(names)}.",) if len(names) > 1 else ()
    if input_ids is None:
        return Contents(values, notes, encoder_input=source)
    flat = input_ids.reshape(-1)
    text_ids = flat if input_ids.squeeze().ndim <= 1 else None
    return Contents(values, notes, input_ids=flat, text_ids=text_ids, encoder_input=source)


def _with_run(contents: Contents, run: dict[str, Any]) -> Contents:
    values = contents.values
    return replace(contents, values=values[None] if run and values.ndim == 2 else values, **run)


def _not_numpy(names: list[str]) -> str:
    if any(name.endswith(".pkl") for name in names):
        return "This is a PyTorch pickle, which can run code. Use numpy.save(path, logits.float().numpy(force=True))."
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return "This is a spreadsheet. Save it as CSV."
    return "This archive holds no NumPy arrays. Save the logits with numpy.savez."


def read_raw(file: IO[bytes], size: int, hints: Hints) -> Contents:
    """Little-endian floats with nothing around them, as fwrite and BinaryWriter leave them."""
    if hints.dtype not in RAW_WIDTHS:
        raise PlaygroundError(f"dtype must be one of {', '.join(RAW_WIDTHS)}, not {quoted(hints.dtype)}.")
    width = RAW_WIDTHS[hints.dtype]
    count = size // width
    if hints.shape is None:
        raise PlaygroundError(f"This is neither text, .npy nor .npz. {_raw_advice(file.read(2**16), size, hints)}")
    hints.limits.check_values([count])
    known = abs(math.prod(hints.shape))
    if size % (known * width) or (-1 not in hints.shape and known != count):
        raise PlaygroundError(
            f"The shape {list(hints.shape)} in {hints.dtype} needs {'a multiple of ' if -1 in hints.shape else ''}"
            f"{known * width:,} bytes, but the file has {size:,}. {_what_fits(size, known, hints)}"
        )
    return Contents(_floats(file.read(), hints.dtype))


def _floats(data: bytes, dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, f"<f{RAW_WIDTHS[dtype]}")


def _raw_advice(start: bytes, size: int, hints: Hints) -> str:
    """The flags under which these bytes are a model's numbers: as many as the vocabulary has, and of a likely size."""
    types = [name for name, width in RAW_WIDTHS.items() if size % width == 0]
    if not types:
        return f"Its {size:,} bytes are no whole number of {hints.dtype} values. Give a file of logits."
    # Pairs of bfloat16 pass for float32, and bfloat16 for float16, but not the other way round.
    likely = [
        name for name in ("bfloat16", "float16", "float32", "float64") if name in types and _is_likely(start, name)
    ]
    types = [hints.dtype] if hints.dtype != "float32" and hints.dtype in types else [*likely, *types]
    for name in types if hints.vocabulary else ():
        count, least = size // RAW_WIDTHS[name], hints.vocabulary or 0
        padded = range(least + -least % 8, least + min(MOST_PADDING, least // 16) + 1, 8)
        if row := next((row for row in (least, *padded) if count % row == 0), None):
            return f"It fits the tokenizer as raw {name}: {choose(dtype=name, shape=(count // row, row))}."
    misfit = f" That does not fit the tokenizer's {hints.vocabulary:,} tokens." if hints.vocabulary else ""
    options = spelt({"dtype": types[0], "shape": size // RAW_WIDTHS[types[0]]})
    return f"If it is raw {types[0]}, give its shape: {size:,} bytes would be {options} for one position.{misfit}"


def _is_likely(start: bytes, dtype: str) -> bool:
    """Read as the wrong type, logits turn huge, tiny or NaN, or every other one is 0."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(_floats(start, dtype).astype(np.float64))
    usual = (sizes == 0) | (sizes == np.inf) | ((sizes > 1e-12) & (sizes < 1000))
    return bool(np.any(sizes[::2] > 0) and usual.mean() > 0.999)


def _what_fits(size: int, count: int, hints: Hints) -> str:
    """Advice for raw bytes that are not `count` numbers."""
    dtype = next((name for name, width in RAW_WIDTHS.items() if count * width == size), None)
    width = RAW_WIDTHS[hints.dtype]
    if dtype:
        return f"They would fit with {spelt({'dtype': dtype})}."
    if hints.shape and hints.shape[-1] > 1 and size % (hints.shape[-1] * width) == 0:
        return f"They would fit {spelt({'shape': (-1, hints.shape[-1])})}."
    return "Check the shape and the type of the numbers."
