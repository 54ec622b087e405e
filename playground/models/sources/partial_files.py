"""Clearing up what a killed process left half written. A writer holds a lock, which ends when its process does."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Written once the lock is held. Only a folder with this file in it is known to be ours.
_MARKER = "written-by-logit-playground"


def remove_if_abandoned(partial: Path, lock_file: Path) -> None:
    """Delete a file or folder, unless its writer is alive and holds the lock. It stays if anything goes wrong."""
    from filelock import FileLock

    # filelock's Timeout is an OSError. NotImplementedError means that the file system has no locks.
    with suppress(OSError, NotImplementedError), FileLock(lock_file, blocking=False):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """An empty hidden folder under `parent`, from which finished files can be renamed into place.

    It is deleted afterwards, or if the process is killed, by the next call for the same `parent`.
    """
    from filelock import FileLock

    for marker in parent.glob(f".partial-*/{_MARKER}"):
        remove_if_abandoned(marker.with_name("files"), marker.with_name("lock"))
        if not marker.with_name("files").exists():
            shutil.rmtree(marker.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as name, FileLock(Path(name, "lock")):
        files = Path(name, "files")
        files.mkdir()
        files.with_name(_MARKER).touch()
        yield files
