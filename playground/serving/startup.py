"""Starting the server: the first model loads while Gradio is imported."""

import ctypes
import gc
import os
import platform
import threading
from importlib import import_module
from typing import TYPE_CHECKING

from playground.lru_cache import MEGABYTE
from playground.models import Progress
from playground.models.machine import leave_a_core
from playground.serving.services import SharedServices

if TYPE_CHECKING:
    from playground.serving.app import PageServer

# Both threads need these. Their modules import one another, which two threads cannot safely do at once.
_SHARED = ("huggingface_hub.hf_api", "huggingface_hub.file_download", "jinja2.sandbox", "tqdm.auto")
# More than a hundred visitors' requests hold at once. At Python's default, collections stall a server for 0.1 s.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
# From malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def start(services: SharedServices, host: str, port: int, root_path: str | None, progress: Progress) -> "PageServer":
    """For a process that does nothing else. The first model is open before the page is served."""
    if services.hosted:
        leave_a_core()
        keep_the_heap_compact()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for name in _SHARED:
        import_module(name)
    importing = threading.Thread(target=_import_the_page)  # It takes seconds, and the model can open meanwhile.
    importing.start()
    try:
        services.models.start(progress)
    finally:
        importing.join()

    from playground.serving.app import launch

    return launch(services, host, port, root_path)


def _import_the_page() -> None:
    """With the garbage collector off, since it would scan Gradio's many long-lived objects again and again."""
    gc.disable()
    try:
        import_module("playground.serving.app")
        gc.freeze()
    finally:
        gc.enable()


def keep_the_heap_compact() -> None:
    """Set glibc's malloc for the whole process, unless the user has set it up themselves.

    By default each thread takes from one of many heaps, and blocks of up to 32 MB go into them. Visitors free KV state
    and logits in no order, so those heaps end up with hundreds of megabytes of holes that never go back to the system.
    """
    is_set_up = any(name.startswith("MALLOC_") for name in os.environ) or "malloc" in os.getenv("GLIBC_TUNABLES", "")
    if is_set_up or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    # A larger block gets pages of its own. One position's logits stay under this, since fresh pages would slow sliders.
    mallopt(_M_MMAP_THRESHOLD, 5 * MEGABYTE // 2)
    mallopt(_M_TRIM_THRESHOLD, 32 * MEGABYTE)
