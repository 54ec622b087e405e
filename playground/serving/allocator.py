"""Settings for glibc's malloc that keep a crowded server's memory near what it really holds.

By default each thread takes from one of many heaps, and blocks of up to 32 MB go into them. A class frees KV state and
logits in no order, so those heaps end up with hundreds of megabytes of holes that never go back to the system.
"""

import ctypes
import os
import platform

from playground.decoding.caches.lru_cache import MEGABYTE

# From malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_the_heap_compact() -> None:
    """For the whole process. It does nothing with another C library, or if the user has set malloc up themselves."""
    is_set_up = any(name.startswith("MALLOC_") for name in os.environ) or "malloc" in os.getenv("GLIBC_TUNABLES", "")
    if is_set_up or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    # A larger block gets pages of its own. One position's logits stay under this, since fresh pages would slow sliders.
    mallopt(_M_MMAP_THRESHOLD, 5 * MEGABYTE // 2)
    mallopt(_M_TRIM_THRESHOLD, 32 * MEGABYTE)
