"""The user's cache folder. An entry is written under another name, and renamed once it is complete."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.models.sources.partial_files import remove_if_abandoned

# Increase this when the same source starts to give different files, so that older entries are rebuilt.
_RECIPE = 1


def cache_folder() -> Path:
    chosen = os.environ.get("LOGIT_PLAYGROUND_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("logit-playground", False)


@dataclass(frozen=True)
class CachedFolder:
    """A folder built from a model's files. `identity` names the source, and `stamp` changes when its files do."""

    label: str
    identity: Any
    stamp: Any

    @property
    def folder(self) -> Path:
        label = re.sub(r"[^A-Za-z0-9]+", "-", self.label).strip("-")[-40:]
        return cache_folder() / f"{label}-{_digest(self.identity)}" / _digest([_RECIPE, self.stamp])

    @property
    def is_ready(self) -> bool:
        """Also false if a file has since been deleted or cut short, as cleaners of caches do."""
        try:
            sizes = json.loads(_manifest(self.folder).read_bytes())
            return all((self.folder / name).stat().st_size == size for name, size in sizes.items())
        except (OSError, ValueError):
            return False

    def ensure(self, write: Callable[[Path], None], progress: Progress) -> Path:
        if not self.is_ready:
            try:
                self._build_once(write, progress)
            except OSError as error:
                raise PlaygroundError(
                    f"The cache folder {cache_folder()} cannot be written: {error.strerror or error}. "
                    "Make room there, or set LOGIT_PLAYGROUND_CACHE to another folder."
                ) from None
        return self.folder

    def _build_once(self, write: Callable[[Path], None], progress: Progress) -> None:
        from filelock import FileLock, Timeout

        home = self.folder.parent
        home.mkdir(parents=True, exist_ok=True)
        for partial in cache_folder().glob("*/partial"):
            remove_if_abandoned(partial, partial.with_name("lock"))
        lock = FileLock(home / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress("Waiting for another process that is preparing this model", None)
            lock.acquire()
        try:
            if not self.is_ready:
                self._build(write)
        finally:
            lock.release()

    def _build(self, write: Callable[[Path], None]) -> None:
        partial = self.folder.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            write(partial)
            sizes = {file.name: _flushed_size(file) for file in partial.iterdir()}
            _manifest(partial).write_text(json.dumps(sizes), encoding="utf-8")
            for outdated in partial.parent.iterdir():
                if outdated.is_dir() and outdated != partial:
                    shutil.rmtree(outdated, ignore_errors=True)
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def file_stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


def _manifest(folder: Path) -> Path:
    return folder / ".sizes.json"


def _flushed_size(path: Path) -> int:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    return path.stat().st_size


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str, sort_keys=True).encode()).hexdigest()[:16]
