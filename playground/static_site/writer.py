"""Writing the folder of a static site."""

import hashlib
import io
import json
import os
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import jinja2

from playground.convert.files import gigabytes
from playground.convert.names import LENS_FILE, MODEL_FILE, WEIGHTS_FILE, Progress
from playground.errors import PlaygroundError
from playground.files import check_target, writing_into
from playground.lessons.basics.lesson import MarkdownLesson
from playground.models import Model
from playground.models.loader import open_model
from playground.models.python_file import names_an_object
from playground.models.runtime.onnx_session import CPU
from playground.models.sources.artifacts import ModelArtifacts, fetch
from playground.models.sources.graph_copies import GraphFile
from playground.models.sources.resolving import entry_for
from playground.resources import ASSETS, PACKAGE
from playground.static_site import parts, runtime
from playground.static_site.browser import DATA
from playground.static_site.browser.session import BrowserSession
from playground.static_site.bundle import Bundle
from playground.static_site.recorded_session import ROWS
from playground.static_site.recording import record
from playground.ui.model_list import ModelList, ModelSpec, fingerprint_of
from playground.ui.page_files import first_scripts, page_files
from playground.ui.routes import TABS

#: All but index.html is in this folder.
FILES = "logit-playground"
#: WebAssembly addresses 4 GB, and onnxruntime takes about twice the weights' size while it opens them.
MAX_WEIGHT_BYTES = 1.6e9
_MARK = "Written by `logit-playground site`"
#: With this file, whatever it holds, GitHub Pages serves a folder as it is.
_NO_JEKYLL = ".nojekyll"
_ONNX_RUNTIME = "ort-wasm-simd-threaded.wasm"
_GIVE_A_CHECKPOINT = "Give its safetensors checkpoint or a GGUF file."


def write_site(folder: Path, source: str | None, lessons: tuple[MarkdownLesson, ...], progress: Progress) -> int:
    """Returns the bytes that "Load the model" downloads. An earlier site in `folder` is replaced, and nothing else."""
    _check_folder(folder)
    spec = ModelSpec.of(source)
    model, artifacts = _open(spec, progress)
    libraries, python = runtime.browser_libraries(progress), runtime.python_files(progress)
    bundle = _bundle(spec, model, artifacts, lessons)
    python |= {f"{DATA}/{name}": path.read_bytes() for name, path in fetch_tokenizer(artifacts).items()}
    python[f"{DATA}/bundle.pickle"] = pickle.dumps(bundle)
    python[f"{DATA}/absent.json"] = json.dumps(runtime.absent_libraries(python)).encode()
    with writing_into(folder, _is_earlier_output) as staging:
        app = staging / FILES / "app"
        app.mkdir(parents=True)
        answers = record(bundle, model, app, progress)
        progress("Packing the model", None)
        split = _split_model(artifacts, libraries.pop(_ONNX_RUNTIME), staging / FILES / "model")
        page = page_files()
        page["page.css"] += (ASSETS / "site" / "site.css").read_bytes()
        page["icon.svg"] = (ASSETS / "icon.svg").read_bytes()
        _write_all(app, page | {f"runtime/{name}": content for name, content in libraries.items()})
        _write_zip(app / "runtime" / "python.zip", python)
        app = app.rename(app.with_name(_hash_of(app)))  # So that no browser mixes the files of two versions.
        graphs = [MODEL_FILE, *filter(None, [bundle.lens])]
        rows = sorted(path.name for path in (app / ROWS).iterdir())
        manifest = {
            "answers": answers,
            "rows": rows,
            "model": {"files": split, "graphs": graphs, "runtime": _ONNX_RUNTIME},
        }
        template = jinja2.Environment(autoescape=True).from_string((ASSETS / "site" / "index.html").read_text("utf-8"))
        index = template.render(app=f"{FILES}/{app.name}", tabs=TABS, scripts=first_scripts(page), manifest=manifest)
        notice = f"{runtime.notice()}\nThe model is {bundle.listed['name']}, under its own licence.\n"
        _write_all(staging, {"index.html": index.encode(), f"{FILES}/NOTICE.txt": notice.encode()})
        if not os.path.lexists(folder / _NO_JEKYLL):
            (staging / _NO_JEKYLL).touch()
    return sum(part["size"] for file in split.values() for part in file["parts"])


def _check_folder(folder: Path) -> None:
    if any(folder.resolve().is_relative_to(own) for own in (PACKAGE, ASSETS)):
        raise PlaygroundError(f"{folder} is inside Logit Playground itself. Choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise PlaygroundError(f"{folder} is a file, and a site needs a folder. Give another name.")
    for name in ("index.html", FILES):
        check_target(folder / name, _is_earlier_output)


def _is_earlier_output(path: Path) -> bool:
    marked = path / "NOTICE.txt" if path.is_dir() else path
    return marked.is_file() and _MARK.encode() in marked.read_bytes()


def _open(spec: ModelSpec, progress: Progress) -> tuple[Model, ModelArtifacts]:
    if names_an_object(spec.source):
        raise PlaygroundError(f"A browser cannot run a model from a Python file. {_GIVE_A_CHECKPOINT}")
    entry = entry_for(spec.source, "fp32", None, None)
    if entry.url:
        raise PlaygroundError(f"A site holds its model's weights, so it cannot use a server. {_GIVE_A_CHECKPOINT}")
    artifacts = fetch(entry, "fp32", progress)
    model = open_model(entry, artifacts, "fp32", CPU, progress)
    if reason := _why_unfit(model, artifacts):
        raise PlaygroundError(f"{spec.name} cannot go on a site: {reason}")
    return model, artifacts


def _why_unfit(model: Model, artifacts: ModelArtifacts) -> str | None:
    if artifacts.encoder:
        return "it is an encoder-decoder, and the lessons need a model that continues a text. Choose such a model."
    decoder, info = model.decoder, model.info
    graph = decoder.first
    if not {"tokenizer.json", "vocab.json"} & set(artifacts.tokenizer):
        return "a browser reads tokenizer.json, or vocab.json with merges.txt, and it has neither. Put one beside it."
    if info.nbytes > MAX_WEIGHT_BYTES:
        sizes = f"it takes {gigabytes(info.nbytes)}, and a browser can open {gigabytes(MAX_WEIGHT_BYTES)}"
        return f"in float32 {sizes}. Choose a smaller model."
    if info.runtime != "onnxruntime":
        return f"it runs on {info.runtime}, which no browser has. {_GIVE_A_CHECKPOINT}"
    if info.precision != "fp32":
        return f"it runs in {info.precision}, where a browser would give other logits. {_GIVE_A_CHECKPOINT}"
    has_plain_cache = all(slot.time_axis is not None for slot in graph.slots) and decoder.capabilities.supports_batch
    if graph is not decoder.later or graph.fixed_length or graph.token_axis != -1 or not has_plain_cache:
        return (
            f"a site runs one graph, for texts and batches of any size, and this is {info.family}. {_GIVE_A_CHECKPOINT}"
        )
    return None


def _bundle(spec: ModelSpec, model: Model, artifacts: ModelArtifacts, lessons: tuple[MarkdownLesson, ...]) -> Bundle:
    decoder = model.decoder
    session = decoder.first.session
    graph = replace(decoder.first, session=BrowserSession(MODEL_FILE, dict(session.inputs), dict(session.outputs)))
    listed = ModelList([spec]).describe(spec.name)
    info = replace(
        model.info,
        source=spec.name,  # Not a path of this machine.
        weights=None,
        digest=None,
        runtime=BrowserSession.runtime,
        provider=BrowserSession.provider,
        cache_layout=model.info.cache_layout.replace("appended to in place", "returned anew by each step"),
    )
    return Bundle(
        listed={**listed, "loaded": True, "ready": True},
        fingerprint=fingerprint_of(model, spec.repo),
        decoder=replace(decoder, first=graph, later=graph, lens=None),
        info=info,
        eos_ids=model.eos_ids,
        bos_id=model.bos_id,
        lens=LENS_FILE if artifacts.lens else None,
        tokenizer_files=tuple(artifacts.tokenizer),
        lessons=lessons,
    )


def fetch_tokenizer(artifacts: ModelArtifacts) -> dict[str, Path]:
    """With the config.json that a tokenizer's rules may depend on."""
    config = next(iter(artifacts.tokenizer.values())).with_name("config.json")
    return {**artifacts.tokenizer, **({config.name: config} if config.is_file() else {})}


def _split_model(artifacts: ModelArtifacts, onnx_runtime: bytes, folder: Path) -> dict[str, parts.SplitFile]:
    """All that "Load the model" downloads, by the names that the graphs know it by."""
    folder.mkdir()
    split = {_ONNX_RUNTIME: parts.split(io.BytesIO(onnx_runtime), folder)}
    paths: dict[str, Path] = {}
    for name, graph in ((MODEL_FILE, artifacts.graphs[0]), (LENS_FILE, artifacts.lens)):
        if graph:
            paths |= {name: graph.copy or graph.path, **_weight_files(graph)}
    for name, path in paths.items():
        with path.open("rb") as file:
            split[name] = parts.split(file, folder)
    return split


def _weight_files(graph: GraphFile) -> Mapping[str, Path]:
    """By the names in the graph that is opened, which for an export is its cached copy."""
    if graph.copy is None:
        return graph.data
    if graph.weights_folder is None:
        return {WEIGHTS_FILE: graph.copy.with_name(WEIGHTS_FILE)}
    return {path.resolve().relative_to(graph.weights_folder).as_posix(): path for path in graph.data.values()}


def _write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _hash_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]
