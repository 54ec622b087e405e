"""A user's paths, and writing files: whole or not at all, and never over something that the product did not write."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playground.errors import PlaygroundError

#: Tells from its contents whether a file or folder is an earlier output of the same kind, which may be replaced.
IsEarlierOutput = Callable[[Path], bool]

# Written once the lock is held. Only a folder with this file in it is known to be ours.
_MARKER = "written-by-logit-playground"


class WriteError(PlaygroundError):
    """The system refused a write, as on a full disk."""

    def __init__(self, path: Path, error: OSError) -> None:
        # copytree's error has no number of its own, and lists that of every file.
        number = None if error.errno else re.search(r"\[Errno (\d+)\]", str(error))
        self.cause = os.strerror(int(number[1])) if number else error.strerror or str(error)
        super().__init__(f"Writing to {path.absolute()} failed: {self.cause}. Choose another place.")


def user_path(path: str | os.PathLike[str]) -> Path:
    """With ~ expanded. `Path.expanduser` raises on an unknown user, which here is a file that does not exist."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def never(path: Path) -> bool:
    return False


def check_target(path: Path, is_earlier_output: IsEarlierOutput = never) -> None:
    """Refuse a path that holds something to be kept. Call it before slow work too, so that none is wasted."""
    if not os.path.lexists(path):
        return
    # An empty file, such as mktemp leaves, holds nothing to lose. A pipe or a device is never opened to look.
    if path.is_file() and path.stat().st_size == 0:
        return
    if not ((path.is_file() or path.is_dir()) and is_earlier_output(path)):
        other = "" if is_earlier_output is never else ", and is not an earlier output of this command"
        raise PlaygroundError(f"{path} already exists{other}. It was left as it is. Give another name.")


@contextmanager
def writing_into(folder: Path, is_earlier_output: IsEarlierOutput = never) -> Iterator[Path]:
    """An empty staging folder. When the block ends without an error, all that it holds is moved into `folder`.

    Otherwise `folder` is left as it was. What a killed process leaves is deleted by the next call for that folder.
    """
    from filelock import FileLock

    try:
        with suppress(FileExistsError):  # If it is a file, the next step says that it is no folder.
            folder.mkdir(parents=True)
        remove_abandoned_staging(folder)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name, FileLock(Path(name, "lock")):
            staging = Path(name, "files")
            staging.mkdir()
            staging.with_name(_MARKER).touch()
            yield staging
            for file in filter(Path.is_file, staging.rglob("*")):
                with file.open("rb+") as opened:
                    os.fsync(opened.fileno())
            _move_all(staging, folder, is_earlier_output)
    except OSError as error:
        raise WriteError(folder, error) from None


def _move_all(staging: Path, folder: Path, is_earlier_output: IsEarlierOutput) -> None:
    names = sorted(path.name for path in staging.iterdir())
    for name in names:
        check_target(folder / name, is_earlier_output)
    if len(names) == 1 and (staging / names[0]).is_file() and not (folder / names[0]).is_dir():
        (staging / names[0]).replace(folder / names[0])  # One step, so a reader finds the old file or the new.
        return
    replaced = staging.with_name("replaced")
    replaced.mkdir()
    moves = [(folder / name, replaced / name) for name in names if os.path.lexists(folder / name)]
    moves += [(staging / name, folder / name) for name in names]
    done = []
    try:
        for source, target in moves:
            done.append((source.rename(target), source))
    except BaseException:
        for moved, source in reversed(done):
            moved.rename(source)
        raise


@contextmanager
def appending_to(path: Path) -> Iterator[Callable[[bytes], None]]:
    """A function that adds a record to a new file at once. A record that cannot be written whole is taken out again."""
    check_target(path)
    try:
        file = path.open("ab", buffering=0)
    except OSError as error:
        raise WriteError(path, error) from None

    def append(record: bytes) -> None:
        end, rest = file.tell(), memoryview(record)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            raise WriteError(path, error) from None
        finally:
            if rest:
                file.truncate(end)

    with file:
        yield append


def remove_abandoned_staging(folder: Path) -> None:
    for marker in folder.glob(f".partial-*/{_MARKER}"):
        remove_if_abandoned(marker.with_name("files"), marker.with_name("lock"))
        if not marker.with_name("files").exists():
            shutil.rmtree(marker.parent, ignore_errors=True)


def remove_if_abandoned(partial: Path, lock_file: Path) -> None:
    """Delete a file or folder, unless its writer is alive and holds the lock. It stays if anything goes wrong."""
    from filelock import FileLock

    # filelock's Timeout is an OSError. NotImplementedError means that the file system has no locks.
    with suppress(OSError, NotImplementedError), FileLock(lock_file, blocking=False):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()
