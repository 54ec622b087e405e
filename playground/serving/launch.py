"""`playground.launch`: the page, from a script or a notebook."""

import html
import os
import sys
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from playground.decoding.formats.run_file import MAX_BYTES, SavedRun, read_file
from playground.decoding.formats.saving import saved_run, with_pieces
from playground.decoding.run import Run
from playground.errors import PlaygroundError
from playground.loading import load
from playground.models import Model
from playground.models.python_file import names_an_object
from playground.sampling.stages.processors import Processor, ProcessorFunction, as_processors
from playground.serving.hosting import Hosting, claim_port
from playground.serving.services import SharedServices
from playground.text_files import read_bytes
from playground.ui.audio import keep_source
from playground.ui.model_list import ModelSpec
from playground.ui.tabs.explore.share import RunRequest, admit

if TYPE_CHECKING:
    from playground.serving.app import PageServer

FilePath = str | os.PathLike[str]


def launch(
    model: Model | Run | FilePath | None = None,
    run: Run | FilePath | None = None,
    *,
    processors: Iterable[ProcessorFunction] | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    password: str | None = None,
    max_requests: int | None = None,
    open_browser: bool | None = None,
    block: bool | None = None,
    height: int = 800,
) -> "PageServer":
    """Serve the page with a loaded model, or with one that `load` can find, and with your own `processors`.

    `run` is a `Run`, or a file that "Save run" wrote, to open on. A `Run` brings its model and its processors.
    When hosted, a server with a key needs a `password`, and visitors may make `max_requests` to it (default 1,000).
    A notebook shows the page inline, `height` pixels tall. A script opens a browser, and blocks until Ctrl+C.
    """
    if isinstance(model, Run):
        model, run = None, model
    offered = as_processors(_functions_of(run) if processors is None else processors)
    file = None if run is None or isinstance(run, Run) else _read(run)
    hosting, port = Hosting.detect(host, False, password, None, max_requests), claim_port(host, port)
    spec = _model_spec(model, run, file, hosting)
    with_catalogue = not hosting.hosted or (model is None and run is None)
    services = SharedServices.for_server(hosting, [spec], with_catalogue, offered)
    services.models.start()
    name = services.models.default
    opened = services.model(name)
    if isinstance(run, Run) and run.model.source:
        keep_source(services.memo, run.model.source)
    saved = with_pieces(saved_run(run, name), opened) if isinstance(run, Run) else file
    if saved is not None:
        saved = saved.model_copy(update={"model": name})
        admit(RunRequest(run=saved), services)  # Refuse here what the page would refuse to open.

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # From tqdm, about bars that are never shown.
        from playground.serving import app

    page = app.launch(services, host, port)
    if saved:
        page = replace(page, url=f"{page.url}#run={saved.to_link()}")
    for sentence in services.models.describe_budgets():
        print(sentence, file=sys.stderr, flush=True)
    in_notebook = _in_notebook()
    if in_notebook:
        _show_inline(page.url, height)
    else:
        print(f"Logit Playground is at {page.url}", file=sys.stderr, flush=True)
    if not in_notebook if open_browser is None else open_browser:
        page.open_browser()
    if not (in_notebook or hasattr(sys, "ps1") or sys.flags.interactive) if block is None else block:
        page.wait()
    return page


def _functions_of(run: object) -> list[ProcessorFunction]:
    stages = run.extra_stages if isinstance(run, Run) else ()
    return [stage.value.function for stage in stages if isinstance(stage.value, Processor)]


def _model_spec(model: object, run: object, file: SavedRun | None, hosting: Hosting) -> ModelSpec:
    """A file's model is used only if the catalogue has it, since a name in a file is no reason to download."""
    if model is None and isinstance(run, Run):
        model = run.model
    if isinstance(model, Model) or callable(model) or names_an_object(model):
        return ModelSpec.holding(load(model))
    if model is None and file is not None:
        if spec := next((spec for spec in ModelSpec.listed(hosting.hosted) if spec.name == file.model), None):
            return spec
        raise PlaygroundError(f"That run was made with {file.model[:100]!r}. Load that model and pass it to launch.")
    if model is None or isinstance(model, str | os.PathLike):
        return ModelSpec.of(None if model is None else os.fspath(model))
    raise PlaygroundError(f"model must be what playground.load takes or returns, not a {type(model).__name__}.")


def _read(path: object) -> SavedRun:
    if not isinstance(path, str | os.PathLike):
        raise PlaygroundError(f"run must be a Run or a saved run's path, not a {type(path).__name__}.")
    return read_file(read_bytes(os.fspath(path), 8 * MAX_BYTES // 2**20, "No saved run is that large."))


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython.get_ipython() if ipython else None, "kernel")


def _show_inline(url: str, height: int) -> None:
    address = html.escape(url)
    frame = f'<iframe src="{address}" title="Logit Playground" width="100%" height="{int(height)}" '
    frame += 'allow="clipboard-write; fullscreen" style="border:0"></iframe>'
    link = f'<p><a href="{address}" target="_blank" rel="noopener">Open the page in a tab of its own</a></p>'
    sys.modules["IPython"].display.display({"text/html": f"<div>{frame}{link}</div>", "text/plain": url}, raw=True)
