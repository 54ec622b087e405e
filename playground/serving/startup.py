"""Starting the server: the first model loads while Gradio is imported."""

import gc
import threading
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from playground.lessons.basics.lesson import MarkdownLesson
from playground.models import Progress
from playground.models.machine import leave_a_core
from playground.sampling.stages.processors import Processor
from playground.serving.allocator import keep_the_heap_compact
from playground.serving.gradio_import import import_gradio
from playground.serving.hosting import Hosting
from playground.serving.model_pool import ModelSpec
from playground.ui.services import Services

if TYPE_CHECKING:
    from playground.serving.app import PageServer

# Both threads need these. Their modules import one another, which two threads cannot safely do at once.
_SHARED = ("huggingface_hub.hf_api", "huggingface_hub.file_download", "jinja2.sandbox", "tqdm.auto")
# More than a crowd's requests hold at once. At Python's default, collections stall a full server for up to 0.1 s.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def start(
    hosting: Hosting,
    specs: Sequence[ModelSpec],
    with_catalogue: bool,
    address: tuple[str, int, str | None],
    progress: Progress,
    lessons: tuple[MarkdownLesson, ...] = (),
    processors: tuple[Processor, ...] = (),
) -> "PageServer":
    """`address` is the host, the port and the path prefix. The first model is open before the page is served."""
    if hosting.hosted:
        leave_a_core()
        keep_the_heap_compact()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    services = replace(Services.create(hosting, specs, with_catalogue), lessons=lessons).with_processors(processors)
    for name in _SHARED:
        import_module(name)
    importing = threading.Thread(target=_import_the_page)  # It takes seconds, and the model can open meanwhile.
    importing.start()
    try:
        services.models.start(progress)
    finally:
        importing.join()

    from playground.serving.app import launch

    return launch(services, *address)


def _import_the_page() -> None:
    """With the garbage collector off, since it would scan Gradio's many long-lived objects again and again."""
    gc.disable()
    try:
        import_gradio()
        import_module("playground.serving.app")
        gc.freeze()
    finally:
        gc.enable()
