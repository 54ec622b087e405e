"""NumPy's files and raw floats. Every size is checked before anything is allocated, and nothing is unpickled."""

import math
import zipfile
import zlib
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from playground.diagnosis.logitsfile.contents import Contents, Hints, ReadLimits, listed, pick_name, quoted
from playground.errors import PlaygroundError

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

    def ids(*names: str) -> NDArray[Any] | None:
        found = next((array(name) for name in names if name in members), None)
        return found if found is not None and found.dtype.kind in "iu" else None

    names = list(members)
    if "top_ids" in names and "logits" not in names and hints.key is None:
        raise PlaygroundError(
            "The file holds only the top candidates, but a sampler needs every token's logit. "
            "Save it again without --save-top."
        )
    name = pick_name(names, hints.key) or (names[0] if len(names) == 1 else None)
    if name is None:
        raise PlaygroundError(f"There are several arrays and none is named logits. Choose with --key: {listed(names)}.")
    values = array(name)
    prompt_ids, token_ids = ids("prompt_ids"), ids("token_ids")
    if prompt_ids is not None and (version := ids("version")) is not None and np.any(version > VERSION):
        raise PlaygroundError(f"The file has version {version}, from a newer Logit Playground. Upgrade to read it.")
    if prompt_ids is not None and token_ids is not None and values.ndim == 3 and token_ids.shape == values.shape[:2]:
        return Contents(values, prompt_ids=prompt_ids.reshape(-1), token_ids=token_ids)
    input_ids = ids("input_ids", "ids")
    notes = (f"Read the array {quoted(name)}, of {listed(names)}.",) if len(names) > 1 else ()
    if input_ids is None:
        return Contents(values, notes)
    flat = input_ids.reshape(-1)
    return Contents(values, notes, input_ids=flat, text_ids=flat if input_ids.squeeze().ndim <= 1 else None)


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
    if hints.shape is None and size % width:
        raise PlaygroundError(
            f"This is neither text, .npy nor .npz, and {size:,} bytes are no whole number of {hints.dtype} values. "
            "Give a file of logits; if it is raw, pass its --dtype and --shape."
        )
    if hints.shape is None:
        raise PlaygroundError(
            f"This is neither text, .npy nor .npz. If it is raw {hints.dtype}, give its shape: "
            f"{size:,} bytes would be --shape {count} for one position."
        )
    hints.limits.check_values([count])
    known = abs(math.prod(hints.shape))
    if size % (known * width) or (-1 not in hints.shape and known != count):
        raise PlaygroundError(
            f"The shape {list(hints.shape)} in {hints.dtype} needs {'a multiple of ' * (-1 in hints.shape)}"
            f"{known * width:,} bytes, but the file has {size:,}. Check the shape, and --dtype."
        )
    if hints.dtype == "bfloat16":  # the upper half of a float32
        return Contents((np.frombuffer(file.read(), "<u2").astype(np.uint32) << 16).view(np.float32))
    return Contents(np.frombuffer(file.read(), f"<f{width}"))
