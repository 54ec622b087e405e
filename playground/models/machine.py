"""The cores and memory that this process may use. In a container that is less than the machine has."""

import math
import os
from pathlib import Path

import psutil

from playground.convert.files import gigabytes
from playground.errors import PlaygroundError

_CGROUP = Path("/sys/fs/cgroup")
# A step is limited by memory bandwidth, and more threads than this do not speed it up.
_MOST_THREADS = 8


def thread_count(cgroup: Path = _CGROUP) -> int:
    if chosen := os.environ.get("LOGIT_PLAYGROUND_THREADS"):
        if not chosen.isdecimal() or not 1 <= int(chosen) <= 1024:
            raise PlaygroundError(f"LOGIT_PLAYGROUND_THREADS is {chosen!r}. Set it to a whole number from 1 to 1024.")
        return int(chosen)
    return min(_MOST_THREADS, psutil.cpu_count(logical=False) or _MOST_THREADS, _usable_cpus(cgroup))


def leave_a_core() -> None:
    """Keep one core free for the server's other work, unless the user has chosen a number of threads.

    It applies to models opened from now on. A model thread that must share its core holds up all the others.
    """
    os.environ.setdefault("LOGIT_PLAYGROUND_THREADS", str(max(1, min(thread_count(), _usable_cpus(_CGROUP) - 1))))


def _usable_cpus(cgroup: Path) -> int:
    limits = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    quota = _numbers(cgroup / "cpu.max") or _numbers(cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us")
    if quota:
        limits.append(max(1, math.floor(quota[0] / quota[1])))
    return min(limits)


def total_memory(cgroup: Path = _CGROUP) -> int:
    """In bytes: the machine's memory, or the container's limit if that is less."""
    return min([psutil.virtual_memory().total, *_memory_limit(cgroup)])


def free_memory(cgroup: Path = _CGROUP) -> int:
    limit = _memory_limit(cgroup)
    free = psutil.virtual_memory().available
    return max(0, min(free, limit[0] - psutil.Process().memory_info().rss)) if limit else free


def _memory_limit(cgroup: Path) -> list[int]:
    return _numbers(cgroup / "memory.max") or _numbers(cgroup / "memory/memory.limit_in_bytes")


def check_memory(name: str, nbytes: int, way_out: str, about: str = "about") -> None:
    if nbytes > (free := free_memory()):
        raise PlaygroundError(
            f"{name} needs {about} {gigabytes(nbytes)} of memory, and {gigabytes(free)} is free. {way_out}"
        )


def _numbers(*files: Path) -> list[int]:
    """The numbers in cgroup files. Empty if there is no limit, which is written "max" or -1."""
    try:
        words = [word for file in files for word in file.read_text(encoding="ascii").split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
