"""Writing a model out as ONNX files that other programs can run: `convert` and `bake`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from playground.convert.graph import onnx_file
from playground.convert.graph.bake import Logits, append_sampling, is_baked
from playground.convert.graph.builder import WeightsFile
from playground.convert.graph.portable import declare_types, honour_mask, set_hidden_state_outputs
from playground.convert.names import LOGITS, NEXT_TOKEN, TOP_IDS, TOP_PROBS, Progress
from playground.errors import PlaygroundError
from playground.files import check_target, remove_abandoned_staging, writing_into
from playground.models.catalogue import CatalogueEntry
from playground.models.loader import open_model
from playground.models.model import Model
from playground.models.runtime.decoder import Decoder
from playground.models.runtime.graph import ForwardCall, Graph
from playground.models.runtime.kv_cache import ConcatKVCache
from playground.models.runtime.onnx_session import CPU, OnnxSession
from playground.models.sources.artifacts import fetch
from playground.models.sources.graph_copies import GraphFile
from playground.sampling import Settings, apply

# A protobuf ends at 2 GiB.
LARGEST_SINGLE_FILE = 2_000_000_000
_BAKED = (LOGITS, NEXT_TOKEN, TOP_IDS, TOP_PROBS)
_TRIAL_IDS = np.array([[8, 5, 9, 3, 7]])
_TOLERANCE = 1e-4


def convert(
    entry: CatalogueEntry, precision: str, target: Path, progress: Progress, hidden_states: bool = False
) -> list[Path]:
    """Write a folder with the model's graphs, tokenizer and config. Returns its files."""
    remove_abandoned_staging(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise PlaygroundError(f"{target} already exists and is not an empty folder. Name a new one.")
    prepared = fetch(entry, precision, progress, verify=True)
    open_model(entry, prepared, precision, CPU, progress)  # Checks that it opens before anything is written.
    if hidden_states and prepared.lens is None:
        raise PlaygroundError(f"{entry.name} is an export, which is copied as it is. Leave out --hidden-states.")
    files = {**prepared.settings, **prepared.tokenizer}
    for graph in filter(None, (*prepared.graphs, prepared.lens, prepared.encoder, prepared.embeddings)):
        files |= {graph.path.name: graph.path, **graph.data}
    progress(f"Writing {target}", None)
    with writing_into(target if target.exists() else target.absolute().parent) as staging:
        folder = staging if target.exists() else staging / target.name
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
        if prepared.lens:
            graph = prepared.graphs[0]
            (folder / graph.path.name).write_bytes(_portable(graph, hidden_states).SerializeToString())
    return sorted(target / name for name in files)


def bake(
    entry: CatalogueEntry, precision: str, target: Path, top: int, temperature: float, progress: Progress
) -> list[Path]:
    """Write the model's graph with sampling appended, if it agrees with our own sampler. Returns the files."""
    settings = Settings(temperature=temperature)
    if target.suffix != ".onnx" or target.is_dir():
        raise PlaygroundError(f"{target} is not the name of an ONNX file. Give one that ends in .onnx.")
    check_target(target, _is_baked_file)
    prepared = fetch(entry, precision, progress, verify=True)
    if prepared.kind == "openvino":
        raise PlaygroundError(f"{entry.name} is OpenVINO IR. Bake an ONNX export or a safetensors checkpoint.")
    if prepared.embeddings:
        raise PlaygroundError(
            f"{entry.name} has its embeddings in a graph of their own. Bake an export that takes ids."
        )
    if prepared.encoder:
        raise PlaygroundError(f"{entry.name} is an encoder-decoder, and only a decoder-only model can be baked.")
    targets = [target, target.with_stem(f"{target.stem}_with_past")][: len(prepared.graphs)]
    model = open_model(entry, prepared, precision, CPU, progress)
    if not 1 <= top <= model.vocab_size:
        raise PlaygroundError(f"--top must be from 1 to {model.vocab_size:,}, the size of the vocabulary, not {top}.")

    with writing_into(target.parent, _is_baked_file) as staging:
        progress("Appending the sampler", None)
        baked = []
        for file, graph, path in zip(
            prepared.graphs, (model.decoder.first, model.decoder.later), targets, strict=False
        ):
            _write(file, _logits(model.decoder, graph), top, temperature, staging / path.name)
            outputs = {name: name for name in _BAKED} | {LOGITS: graph.outputs[LOGITS]}
            baked.append(replace(graph, session=OnnxSession(staging / path.name, CPU), outputs=outputs))
        progress("Checking it against the sampler chain", None)
        _check(model, ConcatKVCache(baked[0], baked[-1], model.decoder.capabilities.has_kv_cache), settings)
        del baked  # Windows does not move a file that is mapped.
        return [target.with_name(file.name) for file in sorted(staging.iterdir())]


def _portable(file: GraphFile, hidden_states: bool = False) -> onnx.ModelProto:
    """The graph as users take it away. One that somebody else exported is not changed."""
    model = onnx_file.read_graph(file.path)
    if onnx_file.description(model):
        honour_mask(model)
        set_hidden_state_outputs(model, hidden_states)
        declare_types(model)
    return model


def _is_baked_file(path: Path) -> bool:
    """Whether it is a graph that `bake` wrote, or the weights that it wrote beside one."""
    try:
        model = onnx_file.read_graph(path.with_name(path.name.removesuffix(".data")))
        return is_baked(model) and (path.suffix != ".data" or path.name in onnx_file.data_files(model))
    except (OSError, PlaygroundError):
        return False


def _logits(decoder: Decoder, graph: Graph) -> Logits:
    is_padded = (graph.fixed_length or 1) > 1 and not graph.pads_left
    mask = next((name for name, role in graph.roles.items() if role == "attention_mask"), None)
    if is_padded and mask is None:
        raise PlaygroundError(
            "The graph has a fixed length and no attention mask, so it cannot tell where a text ends. "
            "Export it with a mask, or with a free length."
        )
    capabilities = decoder.capabilities
    return Logits(graph.outputs[LOGITS], capabilities.vocab_size, capabilities.gives_probs, mask if is_padded else None)


def _write(file: GraphFile, logits: Logits, top: int, temperature: float, path: Path) -> None:
    model = _portable(file)
    append_sampling(model, logits, top, temperature)
    if onnx_file.inlined_bytes(model) <= LARGEST_SINGLE_FILE:
        onnx_file.move_weights(model, file.data, None)
    else:
        with Path(f"{path}.data").open("wb") as data:
            onnx_file.move_weights(model, file.data, WeightsFile(data, f"{path.name}.data"))
    path.write_bytes(model.SerializeToString())


def _check(model: Model, state: ConcatKVCache, settings: Settings) -> None:
    """Run a short prompt and some cached steps through the baked graph and the original, and compare them."""
    decoder = model.decoder
    original = ConcatKVCache(decoder.first, decoder.later, decoder.capabilities.has_kv_cache)
    sequence = _TRIAL_IDS[:, : model.context_length]
    for end in range(1 if decoder.first.fixed_length == 1 else min(3, sequence.size), sequence.size + 1):
        call = ForwardCall(sequence[:, :end], np.arange(end)[None], _BAKED, all_logits=False)
        scores, token, ids, probs = (output[0, -1] for output in state.advance(call))
        before = original.advance(replace(call, outputs=(LOGITS,)))[0][0, -1]
        logits = decoder.capabilities.as_logits(scores)
        expected = apply(logits, settings).probs
        if not (
            np.allclose(scores, before, atol=1e-3 if model.info.precision == "fp32" else 0.1 * before.std())
            and token.item() == logits.argmax()
            and np.array_equal(logits[ids.astype(int)], np.sort(logits)[::-1][: len(ids)])
            and np.allclose(probs, expected[ids.astype(int)], atol=_TOLERANCE)
        ):
            raise PlaygroundError(
                "The baked graph does not agree with the sampler chain, so nothing was written. "
                "Export the model again in float32 and bake that."
            )
