"""Which of a folder's files are the model and its tokenizer. Names decide, so that only those are downloaded."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from playground.convert import files
from playground.convert.architectures import ARCHITECTURES
from playground.convert.files import DOWNLOAD_AGAIN, GGUF_MAGIC, first_bytes, gigabytes
from playground.errors import PlaygroundError
from playground.models.catalogue import needs_field
from playground.models.sources.folders import Folder
from playground.models.tokenization.codecs import MARIAN_FILES
from playground.sampling.formatting import first_few

FileFormat = Literal["safetensors", "gguf", "onnx", "openvino"]
CONVERTED = ("safetensors", "gguf")
"""The formats that are converted to ONNX before they run."""
SHARD_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
SETTINGS_FILES = ("config.json", "generation_config.json", "genai_config.json", "preprocessor_config.json")
_ONLY_DECODERS = "Only a model with a decoder, such as GPT-2, Llama, T5 or Whisper, can be stepped."
_NOT_LANGUAGE_MODELS = ("ForMaskedLM", "Classification", "ForQuestionAnswering", "ForPreTraining", "ForMultipleChoice")

_ENCODERS = (
    "albert",
    "bert",
    "deberta",
    "deberta-v2",
    "distilbert",
    "electra",
    "modernbert",
    "mpnet",
    "roberta",
    "xlm-roberta",
)

# Names decide only which file to open. What it is comes from its graph.
_USUAL_GRAPHS = ("model", "decoder_model_merged", "decoder_model", "openvino_model")
_VARIANTS = {"fp32": ("", "_fp32"), "int8": ("_int8", "_quantized", "_q8", "_uint8")}
_NOT_THE_MODEL = re.compile(r"(^|/)(lens\.onnx|openvino_(de)?tokenizer\.xml)$")
_EMBEDDINGS = re.compile(r"(?<![^/])embed_tokens(?=[^/]*\.onnx$)")
_WITH_PAST = ("decoder_model", "decoder_with_past_model")
_ENCODER = "encoder_model"
_GGUF_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_GGUF_COMPANION = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)
_GGUF_BITS = re.compile(r"(?<![a-z0-9])(?:[it]?q|b?fp?)(\d+)(?![a-z0-9])", re.IGNORECASE)
_MOST_LISTED = 30
_VOCABULARIES = (
    MARIAN_FILES,
    ("tokenizer.json",),
    ("vocab.json", "merges.txt"),
    ("tokenizer.model",),
    ("spiece.model",),
)
TEMPLATE_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
_TOKENIZER_SETTINGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.json",
    *TEMPLATE_FILES.values(),
)


@dataclass(frozen=True)
class ModelFiles:
    kind: FileFormat
    names: tuple[str, ...]
    """The checkpoint or its index; the parts of a GGUF model; or a graph, or a pair of them."""


def detect_model_files(folder: Folder, named: str | None, precision: str, wants_checkpoint: bool) -> ModelFiles:
    if named and not any(name.startswith(f"{named.rstrip('/')}/") for name in folder.names):
        parts = gguf_files(folder, named)
        return ModelFiles("gguf", parts) if parts else _named(folder, named)
    prefix = f"{named.rstrip('/')}/" if named else ""
    names = sorted(name for name in folder.names if name.startswith(prefix) and not _NOT_THE_MODEL.search(name))
    top = [name.removeprefix(prefix) for name in names if "/" not in name.removeprefix(prefix)]
    graphs = [name for name in names if name.endswith(".onnx") or (name.endswith(".xml") and weights_of(name) in names)]
    shards = [name for name in top if name.endswith(".safetensors") and name != ADAPTER_WEIGHTS]
    # A checkpoint converts to a graph that is quicker and has the logit lens, if its architecture is known.
    if (shards or SHARD_INDEX in top) and (
        wants_checkpoint or not graphs or _config_beside(folder, prefix).get("model_type") in ARCHITECTURES
    ):
        usual = [name for name in (SHARD_INDEX, "model.safetensors") if name in top][:1]
        return ModelFiles("safetensors", tuple(prefix + name for name in usual or shards))
    if graphs:
        return _named(folder, _best_graph(folder, graphs, precision))
    if parts := gguf_files(folder, named):
        return ModelFiles("gguf", parts)
    if xml := next((name for name in top if name.endswith("model.xml")), None):
        return _named(folder, prefix + xml)
    if pickled := next((name for name in top if name.endswith(files.PICKLE_SUFFIXES)), None):
        raise files.pickle_error(f"{folder.label}/{pickled}")
    found = f"It has {first_few(names, 6)}" if names else "It is empty"
    raise PlaygroundError(
        f"{folder.label} holds no model. {found}. Give a folder with .safetensors, .gguf, .onnx or OpenVINO .xml files."
    )


def beside(folder: Folder, model: str, name: str) -> str | None:
    """A file that goes with a model: in the model's own folder, or the nearest above it."""
    parts = model.split("/")[:-1]
    places = ("/".join([*parts[:depth], name]) for depth in range(len(parts), -1, -1))
    return next((place for place in places if place in folder.names), None)


def settings_names(folder: Folder, choice: ModelFiles) -> dict[str, str]:
    return {name: place for name in SETTINGS_FILES if (place := beside(folder, choice.names[0], name))}


def decoder_config(folder: Folder, choice: ModelFiles) -> dict[str, Any]:
    """Read config.json, and refuse a model that is not a decoder before its weights are downloaded."""
    config = _config_beside(folder, choice.names[0])
    family, classes = config.get("model_type"), str(config.get("architectures"))
    if (family in _ENCODERS and not config.get("is_decoder")) or "EncoderModel" in classes:
        raise PlaygroundError(
            f"{folder.label} is an encoder ({family}) with no decoder, so it predicts no next token. {_ONLY_DECODERS}"
        )
    if any(ending in classes for ending in _NOT_LANGUAGE_MODELS):
        raise PlaygroundError(f"{folder.label} is {classes}, which has no LM head for the next token. {_ONLY_DECODERS}")
    return config


def adapter_names(folder: Folder, named: str | None) -> tuple[str, str]:
    """The adapter's config and weights."""
    if named and is_gguf(folder, named):
        raise PlaygroundError(
            f"{folder.label}/{named} is a GGUF file, and only PEFT's adapters can be merged here. Give the adapter's "
            "PEFT folder, or merge it into a GGUF base model with `llama-export-lora` and load the result."
        )
    place = posixpath.dirname(named) if named in folder.names else named
    config, weights, pickled = (
        posixpath.join(place or "", name) for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, "adapter_model.bin")
    )
    if named and named.endswith(".safetensors"):
        weights = named
    if weights not in folder.names and pickled in folder.names:
        raise files.pickle_error(f"{folder.label}/{pickled}")
    if missing := [name for name in (config, weights) if name not in folder.names]:
        raise PlaygroundError(
            f"{folder.label} is not a PEFT adapter: it has no {' or '.join(missing)}. "
            "Give the folder that PEFT's `save_pretrained` wrote."
        )
    return config, weights


def embeddings_for(folder: Folder, decoder: str) -> str | None:
    """The graph of token embeddings beside a decoder: of its own variant, such as _q4, or else the plain one."""
    place, base = posixpath.split(decoder)
    variant = re.sub(r"^(decoder_model_merged|decoder_model|decoder|model)", "", base)
    beside_it = sorted(name for name in folder.names if _EMBEDDINGS.search(name) and posixpath.dirname(name) == place)
    return next((name for name in beside_it if name.endswith(f"embed_tokens{variant}")), next(iter(beside_it), None))


def weights_of(xml: str) -> str:
    return f"{xml.removesuffix('.xml')}.bin"


def encoder_for(folder: Folder, decoder: str) -> str | None:
    """The encoder's graph beside a decoder's: of the same variant, such as _int8, or else the plain one."""
    place, base = posixpath.split(decoder)
    variant = re.sub(r"^(decoder_(with_past_)?)?model(_merged)?", "", base)
    candidates = (posixpath.join(place, _ENCODER + ending) for ending in (variant, ".onnx"))
    return next((name for name in candidates if name in folder.names), None) if base.endswith(".onnx") else None


def _decoder_for(folder: Folder, encoder: str) -> str:
    place, base = posixpath.split(encoder)
    for stem in ("decoder_model_merged", "decoder_model", "model", _WITH_PAST[1]):
        if (name := posixpath.join(place, base.replace(_ENCODER, stem))) in folder.names:
            return name
    raise PlaygroundError(
        f"{folder.label}/{encoder} is an encoder with no decoder, so it predicts no next token. "
        "Put the export's decoder_model_merged.onnx or decoder_model.onnx beside it."
    )


def _config_beside(folder: Folder, model: str) -> dict[str, Any]:
    name = beside(folder, model, "config.json")
    return files.read_json(folder.get(name)) if name else {}


def _best_graph(folder: Folder, graphs: list[str], precision: str) -> str:
    graphs = [name for name in graphs if name.replace(*_WITH_PAST[::-1]) == name or len(graphs) == 1] or graphs
    graphs = [name for name in graphs if _ENCODER not in posixpath.basename(name)] or graphs[:1]
    graphs = [name for name in graphs if not _EMBEDDINGS.search(name)] or graphs
    if len(graphs) == 1:
        return graphs[0]
    for variant in _VARIANTS[precision]:
        for stem in _USUAL_GRAPHS:
            found = [name for name in graphs if posixpath.splitext(posixpath.basename(name))[0] == stem + variant]
            nearest = [name for name in found if "/" not in name] or [
                name for name in found if name.startswith("onnx/")
            ]
            if len(nearest or found) == 1:
                return (nearest or found)[0]
    found_text = (
        f"{folder.label} has several graphs and none is plainly the {precision} one: {', '.join(graphs[:20])}. "
        f"Load one by name, as {folder.label}/{graphs[0]}."
    )
    raise needs_field(found_text, "file", graphs[0])


def _named(folder: Folder, name: str) -> ModelFiles:
    place, base = posixpath.split(name)
    suffix = posixpath.splitext(base)[1].lower()
    if suffix == ".bin" and (xml := f"{name.removesuffix('.bin')}.xml") in folder.names:
        return ModelFiles("openvino", (xml,))
    if suffix in files.PICKLE_SUFFIXES:
        raise files.pickle_error(f"{folder.label}/{name}")
    if suffix == ".safetensors" or base == SHARD_INDEX:
        index = posixpath.join(place, SHARD_INDEX)
        is_shard = re.search(r"-\d+-of-\d+", base) and index in folder.names
        return ModelFiles("safetensors", (index if is_shard else name,))
    if base in SETTINGS_FILES:
        return detect_model_files(folder, place or None, "fp32", wants_checkpoint=False)
    if _ENCODER in base:
        return _named(folder, _decoder_for(folder, name))
    if (decoder := _EMBEDDINGS.sub("decoder_model_merged", name)) != name and decoder in folder.names:
        return ModelFiles("onnx", (decoder,))
    if suffix == ".xml":
        return ModelFiles("openvino", (name,))
    first = base.replace(*_WITH_PAST[::-1])
    pair = tuple(posixpath.join(place, graph) for graph in (first, first.replace(*_WITH_PAST)))
    return ModelFiles("onnx", pair if pair[0] != pair[1] and set(pair) <= folder.names else (name,))


def is_gguf(folder: Folder, name: str) -> bool:
    """A local file is also known by its first bytes, since Ollama's files have no suffix."""
    if _has_gguf_suffix(name):
        return True
    return folder.is_local and name in folder.names and first_bytes(folder.get(name), 4) == GGUF_MAGIC


def gguf_files(folder: Folder, named: str | None) -> tuple[str, ...]:
    """The parts of the GGUF model that `named` picks, in order, or nothing if it picks none.

    It may name a file, a subfolder, or a quantisation such as Q4_K_M. None stands for the whole folder.
    """
    if named and is_gguf(folder, named):
        return _parts(folder, named)
    models = _first_parts(folder.names)
    if not named or not models:
        return _only(folder, models) if models else ()
    if inside := [name for name in models if name.startswith(f"{named.rstrip('/')}/")]:
        return _only(folder, inside)
    if "." in named or any(name == named or name.startswith(f"{named.rstrip('/')}/") for name in folder.names):
        return ()
    tag = re.compile(rf"(^|[-._/]){re.escape(named)}\.gguf$", re.IGNORECASE)
    if tagged := [name for name in models if tag.search(_GGUF_PART.sub("", name))]:
        return _only(folder, tagged)
    raise _choose_one(folder, models, f"{folder.label} has no GGUF file for {named!r:.60}. It has")


def fewest_parameters(folder: Folder, names: tuple[str, ...]) -> int:
    """A lower bound from the files' sizes and the quantisation in their name, for use before they are downloaded."""
    stated = _GGUF_BITS.findall(posixpath.basename(names[0]))
    # Scales, and the tensors that are kept more exact, add to the bits in the name.
    bits = min(int(stated[-1]) + 4, 32) if stated else 32
    return 8 * sum(map(folder.size, names)) // bits


def _has_gguf_suffix(name: str) -> bool:
    return name.lower().endswith(".gguf")


def _first_parts(names: Iterable[str]) -> list[str]:
    """One name for each model. Image encoders and importance matrices count only if there is nothing else."""
    first: dict[str, str] = {}
    for name in sorted(filter(_has_gguf_suffix, names)):
        first.setdefault(_GGUF_PART.sub(r"-of-\2", name), name)
    return [name for name in first.values() if not _GGUF_COMPANION.search(name)] or list(first.values())


def _only(folder: Folder, models: list[str]) -> tuple[str, ...]:
    if len(models) > 1:
        raise _choose_one(folder, models, f"{folder.label} has several GGUF files:")
    return _parts(folder, models[0])


def _choose_one(folder: Folder, models: list[str], opening: str) -> PlaygroundError:
    def described(model: str) -> str:
        size = sum(folder.size(name) for name in _part_names(model) if name in folder.names)
        return f"{model} ({gigabytes(size)})" if size else model

    example = next((name for name in models if "q4_k_m" in name.lower()), models[0])
    listed = first_few([described(model) for model in models], _MOST_LISTED)
    return needs_field(f"{opening} {listed}. Load one by name, as {folder.label}/{example}.", "file", example)


def _part_names(name: str) -> tuple[str, ...]:
    match = _GGUF_PART.search(name)
    numbers = range(1, int(match[2]) + 1) if match else ()
    return tuple(_GGUF_PART.sub(rf"-{number:05}-of-\2", name) for number in numbers) or (name,)


def _parts(folder: Folder, name: str) -> tuple[str, ...]:
    parts = _part_names(name)
    missing = [part for part in parts if part not in folder.names]
    if missing and len(missing) < len(parts):
        raise PlaygroundError(
            f"{folder.label}/{name} is one of {len(parts)} parts of a split model, and {missing[0]} is missing. "
            f"{DOWNLOAD_AGAIN}"
        )
    if missing and (models := _first_parts(folder.names)):
        raise _choose_one(folder, models, f"{folder.label} has no file {name}. It has")
    return parts


def tokenizer_names(folder: Folder, near: str = "", named: str | None = None) -> dict[str, str]:
    """The tokenizer's files, under their usual names. Empty if there is no tokenizer."""
    found = {
        name: place
        for group in (*_VOCABULARIES, _TOKENIZER_SETTINGS)
        for name in group
        if (place := beside(folder, near, name))
    }
    base = (named or "").rpartition("/")[2]
    wanted = next((name for group in _VOCABULARIES for name in group if name == base), None)
    if wanted == "vocab.json" and "merges.txt" not in found:  # It is then only a list of tokens.
        wanted = None
    if (
        named
        and not wanted
        and base.endswith((".json", ".model"))
        and base not in _TOKENIZER_SETTINGS
        and "config" not in base
    ):
        wanted = "tokenizer.json" if base.endswith(".json") else "tokenizer.model"
        found[wanted] = named
    for group in _VOCABULARIES:
        if set(group) <= set(found) and (wanted is None or wanted in group):
            return {name: found[name] for name in (*group, *_TOKENIZER_SETTINGS) if name in found}
    return {}
