"""Choosing among GGUF files by their names, so that only one quantisation of a model is downloaded."""

import posixpath
import re
from collections.abc import Iterable

from playground.convert.files import DOWNLOAD_AGAIN, GGUF_MAGIC, first_bytes, gigabytes
from playground.errors import PlaygroundError
from playground.models.catalogue import needs_field
from playground.models.sources.folders import Folder, LocalFolder

_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_COMPANION = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)
_BITS = re.compile(r"(?<![a-z0-9])(?:[it]?q|b?fp?)(\d+)(?![a-z0-9])", re.IGNORECASE)
_MOST_LISTED = 30


def is_gguf(folder: Folder, name: str) -> bool:
    """A local file is also known by its first bytes, since Ollama's files have no suffix."""
    if _has_suffix(name):
        return True
    return isinstance(folder, LocalFolder) and name in folder.names and first_bytes(folder.get(name), 4) == GGUF_MAGIC


def gguf_files(folder: Folder, named: str | None) -> tuple[str, ...]:
    """The parts of the GGUF model that `named` picks, in order, or nothing if it picks none.

    It may name a file, a subfolder, or a quantisation such as Q4_K_M. None stands for the whole folder.
    """
    if named and is_gguf(folder, named):
        return _parts(folder, named)
    models = _first_parts(folder.names)
    if not named or not models:
        return _only(folder, models) if models else ()
    if inside := [name for name in models if name.startswith(f"{named.rstrip('/')}/")]:
        return _only(folder, inside)
    if "." in named or any(name == named or name.startswith(f"{named.rstrip('/')}/") for name in folder.names):
        return ()
    tag = re.compile(rf"(^|[-._/]){re.escape(named)}\.gguf$", re.IGNORECASE)
    if tagged := [name for name in models if tag.search(_PART.sub("", name))]:
        return _only(folder, tagged)
    raise _choose_one(folder, models, f"{folder.label} has no GGUF file for {named!r:.60}. It has")


def fewest_parameters(folder: Folder, names: tuple[str, ...]) -> int:
    """A lower bound from the files' sizes and the quantisation in their name, for use before they are downloaded."""
    stated = _BITS.findall(posixpath.basename(names[0]))
    # Scales, and the tensors that are kept more exact, add to the bits in the name.
    bits = min(int(stated[-1]) + 4, 32) if stated else 32
    return 8 * sum(map(folder.size, names)) // bits


def _has_suffix(name: str) -> bool:
    return name.lower().endswith(".gguf")


def _first_parts(names: Iterable[str]) -> list[str]:
    """One name for each model. Image encoders and importance matrices count only if there is nothing else."""
    first: dict[str, str] = {}
    for name in sorted(filter(_has_suffix, names)):
        first.setdefault(_PART.sub(r"-of-\2", name), name)
    return [name for name in first.values() if not _COMPANION.search(name)] or list(first.values())


def _only(folder: Folder, models: list[str]) -> tuple[str, ...]:
    if len(models) > 1:
        raise _choose_one(folder, models, f"{folder.label} has several GGUF files:")
    return _parts(folder, models[0])


def _choose_one(folder: Folder, models: list[str], opening: str) -> PlaygroundError:
    def described(model: str) -> str:
        size = sum(folder.size(name) for name in _part_names(model) if name in folder.names)
        return f"{model} ({gigabytes(size)})" if size else model

    example = next((name for name in models if "q4_k_m" in name.lower()), models[0])
    listed = ", ".join(map(described, models[:_MOST_LISTED])) + ", ..." * (len(models) > _MOST_LISTED)
    return needs_field(f"{opening} {listed}. Load one by name, as {folder.label}/{example}.", "file", example)


def _part_names(name: str) -> tuple[str, ...]:
    match = _PART.search(name)
    numbers = range(1, int(match[2]) + 1) if match else ()
    return tuple(_PART.sub(rf"-{number:05}-of-\2", name) for number in numbers) or (name,)


def _parts(folder: Folder, name: str) -> tuple[str, ...]:
    parts = _part_names(name)
    missing = [part for part in parts if part not in folder.names]
    if missing and len(missing) < len(parts):
        raise PlaygroundError(
            f"{folder.label}/{name} is one of {len(parts)} parts of a split model, and {missing[0]} is missing. "
            f"{DOWNLOAD_AGAIN}"
        )
    if missing and (models := _first_parts(folder.names)):
        raise _choose_one(folder, models, f"{folder.label} has no file {name}. It has")
    return parts
