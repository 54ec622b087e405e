"""A folder of a model's files."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from playground.convert.files import DOWNLOAD_AGAIN
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models.sources.disk_cache import file_stamp

# Deep enough for onnxruntime-genai's cpu_and_mobile/cpu-int4/model.onnx, and quick on a folder given by mistake.
_DEEPEST, _MOST_FOLDERS = 2, 200


class Folder:
    """On this machine. `hub.Repo` is a folder whose files are downloaded as they are asked for."""

    is_local = True

    def __init__(self, root: Path) -> None:
        self._root = root
        self.label = str(root)

    @lazy
    def names(self) -> frozenset[str]:
        """Relative paths, with forward slashes."""
        found: set[str] = set()
        for _, (folder, inside, files) in zip(
            range(_MOST_FOLDERS), os.walk(self._root, followlinks=True), strict=False
        ):
            relative = Path(folder).relative_to(self._root)
            visible = sorted((name for name in inside if not name.startswith(".")), key=lambda name: name != "onnx")
            inside[:] = visible if len(relative.parts) < _DEEPEST else []
            found.update((relative / file).as_posix() for file in files)
        return frozenset(found)

    def get(self, name: str, verify: bool = False) -> Path:
        """The file on this machine, downloaded if need be. With `verify`, also if it fails its checksum."""
        path = self._root / name
        if not path.is_file():
            raise PlaygroundError(f"{path} is missing. {DOWNLOAD_AGAIN}")
        return path

    def size(self, name: str) -> int:
        """In bytes; 0 if that is not known before downloading."""
        return self.get(name).stat().st_size

    def stamp(self, names: Iterable[str]) -> Any:
        """Changes whenever one of these files does."""
        return {name: file_stamp(self.get(name)) for name in names}

    def digest(self, names: Iterable[str]) -> str:
        """As `stamp`, and the same on every machine."""
        return digest_of(map(self.get, names))


def digest_of(paths: Iterable[Path]) -> str:
    digests = []
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return " ".join(digests)
