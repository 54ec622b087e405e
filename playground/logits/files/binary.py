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
from playground.logits.files.contents import Contents, Hints, ReadLimits, quoted
from playground.logits.files.lists import ID_ARRAY_NAMES, could_be_ids, from_arrays
from playground.logits.files.names import kind_of_name, name_of_scores, with_its_text
from playground.logits.kinds import MOST_PADDING
from playground.logits.number_types import SIZES, decoded
from playground.medium import choose, spelt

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

    def numbers(name: str) -> NDArray[Any] | None:
        """Under a name such as "source", another program may have saved anything."""
        with suppress(PlaygroundError):
            return array(name)
        return None

    def ids(*names: str) -> NDArray[Any] | None:
        found = next((array(name) for name in names if name in members), None)
        return found if found is not None and found.dtype.kind in "iu" else None

    name = name_of_scores(list(members), hints.key)
    contents = Contents(values := array(name))
    prompt_ids, token_ids = ids("prompt_ids"), ids("token_ids")
    if prompt_ids is not None and (version := ids("version")) is not None and np.any(version > VERSION):
        raise PlaygroundError(f"The file has version {version}, from a newer Logit Playground. Upgrade to read it.")
    if prompt_ids is not None and token_ids is not None and values.ndim == 3 and token_ids.shape == values.shape[:2]:
        contents = Contents(values, prompt_ids=prompt_ids.ravel(), token_ids=token_ids)
    top_ids = ids(*ID_ARRAY_NAMES) if hints.index is not False and name not in ID_ARRAY_NAMES else None
    if top_ids is not None and top_ids.shape == values.shape and values.size > 1 and values.ndim <= 3:
        hints.limits.check_rows(values.size // values.shape[-1])
        if contents.token_ids is not None:
            top_ids = np.where(contents.token_ids[..., None] < 0, np.arange(values.shape[-1]), top_ids)  # padding
        if could_be_ids(top_ids):
            lists = from_arrays(values, top_ids, kind_of_name(name))
            return replace(lists, prompt_ids=contents.prompt_ids, token_ids=contents.token_ids)
    return contents if contents.token_ids is not None else with_its_text(contents, name, list(members), numbers)


def _not_numpy(names: list[str]) -> str:
    if any(name.endswith(".pkl") for name in names):
        return "This is a PyTorch pickle, which can run code. Use numpy.save(path, logits.float().numpy(force=True))."
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return "This is a spreadsheet. Save it as CSV."
    return "This archive holds no NumPy arrays. Save the logits with numpy.savez."


def read_raw(file: IO[bytes], size: int, hints: Hints) -> Contents:
    """Little-endian floats with nothing around them, as fwrite and BinaryWriter leave them."""
    if hints.dtype not in SIZES:
        raise PlaygroundError(f"dtype must be one of {', '.join(SIZES)}, not {quoted(hints.dtype)}.")
    width = SIZES[hints.dtype]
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
    return Contents(decoded(file.read(), hints.dtype))


def _raw_advice(start: bytes, size: int, hints: Hints) -> str:
    """The flags under which these bytes are a model's numbers: as many as the vocabulary has, and of a likely size."""
    types = [name for name, width in SIZES.items() if size % width == 0]
    if not types:
        return f"Its {size:,} bytes are no whole number of {hints.dtype} values. Give a file of logits."
    # Pairs of bfloat16 pass for float32, and bfloat16 for float16, but not the other way round.
    likely = [name for name in types if _is_likely(start, name)]
    types.sort(key=("float32", "float16", "bfloat16", "float64").index)
    types = [hints.dtype] if hints.dtype != "float32" and hints.dtype in types else [*likely, *types]
    for name in types if hints.vocabulary else ():
        count, least = size // SIZES[name], hints.vocabulary or 0
        padded = range(least + -least % 8, least + min(MOST_PADDING, least // 16) + 1, 8)
        if row := next((row for row in (least, *padded) if count % row == 0), None):
            return f"It fits the tokenizer as raw {name}: {choose(dtype=name, shape=(count // row, row))}."
    misfit = f" That does not fit the tokenizer's {hints.vocabulary:,} tokens." if hints.vocabulary else ""
    options = spelt({"dtype": types[0], "shape": size // SIZES[types[0]]})
    return f"If it is raw {types[0]}, give its shape: {size:,} bytes would be {options} for one position.{misfit}"


def _is_likely(start: bytes, dtype: str) -> bool:
    """Read as the wrong type, logits turn huge, tiny or NaN, or every other one is 0."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(decoded(start, dtype).astype(np.float64))
    usual = (sizes == 0) | (sizes == np.inf) | ((sizes > 1e-12) & (sizes < 1000))
    return bool(np.any(sizes[::2] > 0) and usual.mean() > 0.999)


def _what_fits(size: int, count: int, hints: Hints) -> str:
    """Advice for raw bytes that are not `count` numbers."""
    if types := [{"dtype": name} for name, width in SIZES.items() if count * width == size]:
        return f"They would fit with {spelt(*types)}."
    if hints.shape and hints.shape[-1] > 1 and size % (hints.shape[-1] * SIZES[hints.dtype]) == 0:
        return f"They would fit {spelt({'shape': (-1, hints.shape[-1])})}."
    return "Check the shape and the type of the numbers."
