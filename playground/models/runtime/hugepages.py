"""Huge pages for a model's weights, on Linux. Each step reads every weight, which 4 kB pages slow down."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_POLICY = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_MAPS = Path("/proc/self/maps")
_MADV_COLLAPSE = 25
_HUGE_PAGE = 2**21
# Fewer bytes than this fit in the processor's caches.
_WORTHWHILE = 2**26

Span = tuple[int, int]


@contextmanager
def on_huge_pages() -> Iterator[None]:
    """Ask the kernel to put the memory allocated in this block on 2 MB pages. Contents and addresses stay the same."""
    before = _private_memory()
    yield
    taken = added(before, _private_memory())
    if sum(end - start for start, end in taken) >= _WORTHWHILE:
        threading.Thread(target=_collapse, args=(taken,), name="huge-pages", daemon=True).start()


def added(before: list[Span], after: list[Span]) -> list[Span]:
    """The parts of `after` that are not in `before`. Both are in order."""
    parts = []
    for start, end in after:
        for old_start, old_end in before:
            if old_start < end and start < old_end:
                parts.append((start, old_start))
                start = old_end
        parts.append((start, end))
    return [(start, end) for start, end in parts if start < end]


def _private_memory() -> list[Span]:
    """This process's heap. Empty unless the policy is `madvise`: with `always` or `never` there is nothing to do."""
    try:
        lines = _MAPS.read_bytes().splitlines() if b"[madvise]" in _POLICY.read_bytes() else []
    except OSError:
        return []
    spans = []
    for addresses, access, _, _, _, *name in map(bytes.split, lines):
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = addresses.split(b"-")
            spans.append((int(start, 16), int(end, 16)))
    return spans


def _collapse(spans: list[Span]) -> None:
    madvise = ctypes.CDLL(None).madvise
    for start, end in spans:
        for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
            # A refusal, as from a kernel before 6.1, costs only speed.
            madvise(ctypes.c_void_p(page), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)
