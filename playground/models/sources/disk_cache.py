"""The user's cache folder. An entry is written whole, with a checksum of each file, and built again if one fails."""

import hashlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.files import WriteError, remove_abandoned_staging, user_path, writing_into

#: Raised whenever the same source starts to give different files, so that older entries are built again.
#: tests/convert/test_recipe.py fails if the files change and this does not.
RECIPE = 4
_MANIFEST = ".checksums.json"
#: A larger file is read again only if it has been written to since, or for `verify`. In practice those are weights.
_ALWAYS_READ_BYTES = 64 * 2**20


def cache_folder() -> Path:
    chosen = os.environ.get("LOGIT_PLAYGROUND_CACHE")
    return user_path(chosen).absolute() if chosen else platformdirs.user_cache_path("logit-playground", False)


@dataclass(frozen=True)
class CachedFolder:
    """A folder built from a model's files. `identity` names the source, and `stamp` changes when its files do."""

    label: str
    identity: Any
    stamp: Any

    @property
    def folder(self) -> Path:
        label = re.sub(r"[^A-Za-z0-9]+", "-", self.label).strip("-")[-40:]
        return cache_folder() / f"{label}-{_digest(self.identity)}" / _digest([RECIPE, self.stamp])

    def is_ready(self, verify: bool = False) -> bool:
        """Whether every file is there as it was written. With `verify`, every byte is read to tell."""
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
            return all(_is_intact(self.folder / name, recorded, verify) for name, recorded in manifest.items())
        except (OSError, ValueError):
            return False

    def ensure(self, write: Callable[[Path], None], progress: Progress, verify: bool = False) -> Path:
        if not self.is_ready(verify):
            try:
                self._build_once(write, progress, verify)
            except (OSError, WriteError) as error:
                cause = error.cause if isinstance(error, WriteError) else error.strerror or error
                raise PlaygroundError(
                    f"The cache folder {cache_folder()} cannot be written: {cause}. "
                    "Make room there, or set LOGIT_PLAYGROUND_CACHE to another folder."
                ) from None
        return self.folder

    def _build_once(self, write: Callable[[Path], None], progress: Progress, verify: bool) -> None:
        from filelock import FileLock, Timeout

        home = self.folder.parent
        home.mkdir(parents=True, exist_ok=True)
        for other_lock in cache_folder().glob("*/lock"):
            remove_abandoned_staging(other_lock.parent)
        lock = FileLock(home / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress("Waiting for another process that is preparing this model", None)
            lock.acquire()
        try:
            if not self.is_ready(verify):
                self._build(write)
        finally:
            lock.release()

    def _build(self, write: Callable[[Path], None]) -> None:
        home = self.folder.parent
        with writing_into(home, Path.is_dir) as staging:
            entry = staging / self.folder.name
            entry.mkdir()
            write(entry)
            files = {file.relative_to(entry).as_posix(): file for file in entry.rglob("*") if file.is_file()}
            manifest = {name: [*file_stamp(file)[:2], _checksum(file)] for name, file in files.items()}
            (entry / _MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
        for outdated in home.iterdir():
            if outdated.is_dir() and outdated != self.folder:
                shutil.rmtree(outdated, ignore_errors=True)


def file_stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


def _is_intact(path: Path, recorded: list[int], verify: bool) -> bool:
    (size, written_at, checksum), status = recorded, path.stat()
    is_trusted = not verify and size > _ALWAYS_READ_BYTES and status.st_mtime_ns == written_at
    return status.st_size == size and (is_trusted or _checksum(path) == checksum)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str, sort_keys=True).encode()).hexdigest()[:16]
