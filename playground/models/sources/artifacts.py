"""From an entry to files on this machine that a runtime can open: choosing, downloading and converting."""

import posixpath
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from playground.convert import files
from playground.convert.names import ENCODER_FILE, LENS_FILE, MODEL_FILE, PRECISIONS, WEIGHTS_FILE, Progress, quiet
from playground.convert.weights.source import WeightsSource
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.machine import check_memory
from playground.models.sources import detection
from playground.models.sources.detection import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CONVERTED,
    SETTINGS_FILES,
    ModelFiles,
    adapter_names,
    beside,
    decoder_config,
    detect_model_files,
    gguf_files,
    settings_names,
    tokenizer_names,
)
from playground.models.sources.disk_cache import CachedFolder
from playground.models.sources.folders import Folder, digest_of
from playground.models.sources.graph_copies import SMALLER, GraphFile, copy_of
from playground.models.sources.hub import pinned_listing
from playground.models.sources.resolving import Source, open_folder, resolve


@dataclass(frozen=True)
class ModelArtifacts:
    kind: detection.FileFormat
    """The format of the source. Safetensors and GGUF have been converted, so their `graphs` are ONNX."""
    graphs: tuple[GraphFile, ...]
    lens: GraphFile | None
    settings: Mapping[str, Path]
    tokenizer: Mapping[str, Path]
    origin: str
    digest: Callable[[], str]
    encoder: GraphFile | None = None
    weights: Callable[[], WeightsSource] | None = None
    embeddings: GraphFile | None = None
    """The graph that turns token ids into the decoder's inputs, if the export has that apart."""


def fetch(entry: CatalogueEntry, precision: str, progress: Progress, verify: bool = False) -> ModelArtifacts:
    """Download and convert all that loading will need. With `verify`, cached weights are read whole and checked."""
    if entry.tokenizer:
        borrowed = fetch_tokenizer(entry.tokenizer)  # First, since a wrong one should not cost the download of a model.
        return replace(fetch(replace(entry, tokenizer=None), precision, progress, verify), tokenizer=borrowed)
    with ExitStack() as stack:
        folder, named = stack.enter_context(open_folder(entry, progress))
        if base := _base_of_adapter(folder, named, entry):
            return fetch(base, precision, progress, verify)
        choice = detect_model_files(folder, named, precision, wants_checkpoint=entry.adapter is not None)
        if choice.kind in CONVERTED:
            own = resolve(entry.adapter, "adapter") if entry.adapter else None
            adapter = stack.enter_context(open_folder(own, progress)) if own else None
            return Conversion(folder, choice, precision, adapter).prepared(progress, verify)
        if entry.adapter:
            raise PlaygroundError(
                f"An adapter is merged into safetensors weights, and {entry.name} is an exported graph. "
                "Load the base model's safetensors checkpoint with the adapter."
            )
        return _exported(folder, choice, progress, verify)


def is_cached(entry: CatalogueEntry, precision: str = "fp32") -> bool:
    """Whether loading it is sure to download nothing. The network is not asked."""
    return entry.repo is None or _finished_conversion(entry, precision) is not None


def fetch_tokenizer(source: Source) -> Mapping[str, Path]:
    entry = resolve(source, "tokenizer")
    entry = resolve(entry.tokenizer, "tokenizer") if entry.tokenizer else entry
    if conversion := _finished_conversion(entry, *PRECISIONS):
        paths = conversion.prepared(quiet).tokenizer
    else:
        with open_folder(entry, quiet) as (folder, named):
            paths = _tokenizer_in(folder, named)
    if not paths:
        raise PlaygroundError(
            f"{source} has no tokenizer. Give a folder or repo with tokenizer.json, vocab.json and merges.txt, "
            "a SentencePiece tokenizer.model, a GGUF file, or a JSON file that lists the tokens."
        )
    return paths


def _tokenizer_in(folder: Folder, named: str | None) -> Mapping[str, Path]:
    """A GGUF file that is named wins over the tokenizer files beside it. Otherwise those come first."""
    near = named or "" if named is None or named in folder.names else f"{named}/"
    names = tokenizer_names(folder, near, named)
    if (named or not names) and (parts := gguf_files(folder, named)):
        return gguf_tokenizer(folder, parts[0], quiet)
    for config in filter(None, (beside(folder, near, name) for name in SETTINGS_FILES if names)):
        folder.get(config)  # Downloaded to lie beside the tokenizer, whose rules depend on the model's.
    return {name: folder.get(place) for name, place in names.items()}


class Conversion:
    """A checkpoint's ONNX conversion in the cache. It has its own tokenizer and config, so it works offline."""

    def __init__(
        self, folder: Folder, choice: ModelFiles, precision: str, adapter: tuple[Folder, str | None] | None = None
    ) -> None:
        self._folder, self._choice, self._precision = folder, choice, precision
        self._adapter = (adapter[0], adapter_names(*adapter)) if adapter else None
        # A GGUF file holds its own config and tokenizer, whatever lies beside it.
        from_gguf = choice.kind == "gguf"
        self._settings = {} if from_gguf else settings_names(folder, choice)
        self._tokenizer = {} if from_gguf else tokenizer_names(folder, choice.names[0])
        place = posixpath.dirname(choice.names[0])
        shards = [name for name in folder.names if name.endswith(".safetensors") and posixpath.dirname(name) == place]
        shards = [] if from_gguf else shards
        self._names = [*choice.names, *sorted(shards), *self._settings.values()]
        identity: list[Any] = [folder.label, choice.names, precision]
        stamps = [folder.stamp([*self._names, *self._tokenizer.values()])]
        if self._adapter:
            identity.append([self._adapter[0].label, self._adapter[1]])
            stamps.append(self._adapter[0].stamp(self._adapter[1]))
        self._label = f"{folder.label}/{choice.names[0]}" if from_gguf else folder.label
        self.cached = CachedFolder(f"{self._label} {precision}", identity, stamps)

    def prepared(self, progress: Progress, verify: bool = False) -> ModelArtifacts:
        home = self.cached.ensure(lambda target: self._write(target, progress), progress, verify)
        settings, tokenizer = ({name: home / name for name in names} for names in (self._settings, self._tokenizer))
        if self._choice.kind == "gguf":
            settings, tokenizer = {"config.json": home / "config.json"}, _gguf_tokenizer_in(home)
        origin = f"{self._label} with the adapter {self._adapter[0].label}" if self._adapter else self._label
        graph, lens = (GraphFile(home / name, {WEIGHTS_FILE: home / WEIGHTS_FILE}) for name in (MODEL_FILE, LENS_FILE))
        encoder = replace(graph, path=home / ENCODER_FILE) if (home / ENCODER_FILE).exists() else None
        weights = None if self._adapter else self._weights
        return ModelArtifacts(
            self._choice.kind, (graph,), lens, settings, tokenizer, origin, self._digest, encoder, weights
        )

    def _digest(self) -> str:
        """Of the checkpoint, since a conversion's sines and cosines differ from one processor to another."""
        adapter = self._adapter[0].digest(self._adapter[1]) if self._adapter else ""
        return f"{self._precision} {self._folder.digest(self._names)} {adapter}"

    def _weights(self) -> WeightsSource:
        from playground.models.sources.conversion import read_weights

        return read_weights(self._folder, self._choice)

    def _write(self, target: Path, progress: Progress) -> None:
        from playground.convert.weights.lora import Adapter
        from playground.models.sources.conversion import write_checkpoint, write_gguf

        adapter = Adapter(*map(self._adapter[0].get, self._adapter[1])) if self._adapter else None
        write = write_gguf if self._choice.kind == "gguf" else write_checkpoint
        write(self._folder, self._choice, adapter, self._precision, target, progress)


def _finished_conversion(entry: CatalogueEntry, *precisions: str) -> Conversion | None:
    repo = pinned_listing(entry.repo, entry.revision, quiet) if entry.repo and not entry.adapter else None
    if repo is None or not any(name.endswith((".safetensors", ".gguf")) for name in repo.names):
        return None
    try:
        choices = {each: detect_model_files(repo, entry.file, each, wants_checkpoint=True) for each in precisions}
    except PlaygroundError:  # Loading will report it.
        return None
    conversions = (Conversion(repo, choice, each) for each, choice in choices.items())
    return next((conversion for conversion in conversions if conversion.cached.is_ready()), None)


def gguf_tokenizer(folder: Folder, name: str, progress: Progress) -> dict[str, Path]:
    """The files of the tokenizer in a GGUF file. Its weights are not read."""
    from playground.models.sources.conversion import write_gguf_tokenizer

    cached = CachedFolder(f"{folder.label}/{name} tokenizer", [folder.label, name, "tokenizer"], folder.stamp([name]))
    return _gguf_tokenizer_in(cached.ensure(lambda target: write_gguf_tokenizer(folder, name, target), progress))


def _gguf_tokenizer_in(home: Path) -> dict[str, Path]:
    return {name: home / name for name in tokenizer_names(Folder(home))}


def _exported(folder: Folder, choice: ModelFiles, progress: Progress, verify: bool) -> ModelArtifacts:
    settings = settings_names(folder, choice)
    encoder = detection.encoder_for(folder, choice.names[0])
    if decoder_config(folder, choice).get("is_encoder_decoder") and not encoder:
        raise PlaygroundError(
            f"{folder.label} is an encoder-decoder, and has no {ENCODER_FILE} beside {choice.names[0]}. "
            "Put it there, or export the whole model to ONNX with Optimum."
        )
    is_onnx = choice.kind == "onnx"
    graphs = tuple(
        copy_of(folder, name, progress, verify) if is_onnx else _openvino(folder, name, verify) for name in choice.names
    )
    embeddings = detection.embeddings_for(folder, choice.names[0]) if is_onnx and not encoder else None
    lens = posixpath.join(posixpath.dirname(choice.names[0]), LENS_FILE)
    has_lens = lens in folder.names and any(graph.survey and graph.survey.description for graph in graphs)
    # Our own graphs and onnxruntime-genai's rearrange their weights.
    is_pytorchs = graphs[0].survey and not graphs[0].survey.description and "genai_config.json" not in settings

    def weights() -> WeightsSource:
        from playground.convert.weights.onnx_export import read_export

        return read_export(graphs[0].path, graphs[0].data, decoder_config(folder, choice))

    encoder_graph, embeddings_graph = (
        copy_of(folder, name, progress, verify) if name else None for name in (encoder, embeddings)
    )
    run = filter(None, (*graphs, encoder_graph, embeddings_graph))
    paths = [path for graph in run for path in (graph.path, *graph.data.values())]
    return ModelArtifacts(
        choice.kind,
        graphs,
        copy_of(folder, lens, progress, verify) if has_lens else None,
        {name: folder.get(place) for name, place in settings.items()},
        {name: folder.get(place) for name, place in tokenizer_names(folder, choice.names[0]).items()},
        f"{folder.label}/{choice.names[0]}",
        lambda: digest_of(paths),
        encoder_graph,
        weights if is_pytorchs and not (encoder or embeddings) else None,
        embeddings_graph,
    )


def _openvino(folder: Folder, name: str, verify: bool) -> GraphFile:
    weights = detection.weights_of(name)
    check_memory(folder.label, folder.size(weights), SMALLER)
    for needed in (name, weights):
        files.check_real_file(folder.get(needed, verify))
    return GraphFile(folder.get(name), {posixpath.basename(weights): folder.get(weights)})


def _base_of_adapter(folder: Folder, named: str | None, entry: CatalogueEntry) -> CatalogueEntry | None:
    """If the folder holds only a LoRA adapter: an entry for its base model with that adapter. Otherwise None."""
    is_adapter = named in (ADAPTER_CONFIG, ADAPTER_WEIGHTS) or (named is None and "config.json" not in folder.names)
    if not is_adapter or ADAPTER_CONFIG not in folder.names:
        return None
    base = files.read_json(folder.get(ADAPTER_CONFIG)).get("base_model_name_or_path")
    if not base or entry.adapter:
        raise PlaygroundError(
            f"{folder.label} is a LoRA adapter, not a whole model. Load its base model and give this as --adapter."
        )
    return replace(resolve(base), adapter=entry.path or f"{entry.repo}@{entry.revision or 'main'}")
