"""Reading a checkpoint or a GGUF file, and converting it into a folder. Importing this imports onnx, which is slow."""

import json
import posixpath
import shutil
from pathlib import Path

from playground.convert.architectures.base import Architecture, architecture_for
from playground.convert.build import convert_checkpoint
from playground.convert.files import DOWNLOAD_AGAIN, gigabytes, read_json
from playground.convert.gguf.header import read_header
from playground.convert.gguf.model import read_gguf
from playground.convert.gguf.vocabulary import GgufVocabulary
from playground.convert.names import Progress
from playground.convert.weights.lora import Adapter
from playground.convert.weights.safetensors_file import list_tensors
from playground.convert.weights.source import WeightsSource, count_parameters
from playground.errors import PlaygroundError
from playground.models import machine
from playground.models.sources.detection import (
    ModelFiles,
    decoder_config,
    fewest_parameters,
    settings_names,
    tokenizer_names,
)
from playground.models.sources.folders import Folder

_USE_A_SERVER = "run it as it is with --provider llama.cpp, which keeps it quantised"


def read_weights(folder: Folder, choice: ModelFiles) -> WeightsSource:
    if choice.kind == "gguf":
        return _read_gguf(folder, choice)[0]
    return WeightsSource(decoder_config(folder, choice), list_tensors(_shards(folder, choice.names)))


def write_checkpoint(
    folder: Folder, choice: ModelFiles, adapter: Adapter | None, precision: str, target: Path, progress: Progress
) -> None:
    """Write the graphs, and copy the config and the tokenizer's files."""
    settings = settings_names(folder, choice)
    if "config.json" not in settings:
        raise PlaygroundError(
            f"{folder.label} has safetensors weights but no config.json to say what they are. "
            "Put the model's config.json beside them."
        )
    architecture = architecture_for(decoder_config(folder, choice))
    check_fits(folder.label, architecture.estimate_parameters(), architecture, precision, "use a smaller model")
    for name, place in (settings | tokenizer_names(folder, choice.names[0])).items():
        (target / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(folder.get(place), target / name)
    convert_checkpoint(read_weights(folder, choice), adapter, precision, target, progress)


def write_gguf(
    folder: Folder, choice: ModelFiles, adapter: Adapter | None, precision: str, target: Path, progress: Progress
) -> None:
    """Write the graphs, config.json and the tokenizer's files."""
    label = f"{folder.label}/{choice.names[0]}"
    if not folder.is_local:
        check_fits(label, fewest_parameters(folder, choice.names), None, precision, _USE_A_SERVER)
    source, vocabulary = _read_gguf(folder, choice)
    # Without a tokenizer that can be read, the model still opens: with token ids for text, or with --tokenizer.
    files = {} if vocabulary.problem else vocabulary.files()
    _write(target, files | {"config.json": json.dumps(source.config, indent=1).encode()})
    try:
        parameters = count_parameters(source.tensors.values())
        check_fits(label, parameters, architecture_for(source.config), precision, _USE_A_SERVER)
        convert_checkpoint(source, adapter, precision, target, progress)
    except PlaygroundError as error:
        if "config.json" not in str(error) or "adapter_config.json" in str(error):
            raise
        # The converter's advice is about a config.json, which this user does not have.
        cause = str(error).partition(". ")[0].replace("its config.json", "config.json")
        cause = cause.replace("config.json", "its metadata").replace("The checkpoint", "it")
        raise PlaygroundError(
            f"{label} cannot be converted: {cause}. If llama.cpp opens it, {_USE_A_SERVER}."
        ) from None


def write_gguf_tokenizer(folder: Folder, name: str, target: Path) -> None:
    _write(target, GgufVocabulary(f"{folder.label}/{name}", read_header(folder.get(name)).metadata).files())


def _read_gguf(folder: Folder, choice: ModelFiles) -> tuple[WeightsSource, GgufVocabulary]:
    return read_gguf(f"{folder.label}/{choice.names[0]}", [folder.get(name, verify=True) for name in choice.names])


def _shards(folder: Folder, names: tuple[str, ...]) -> list[Path]:
    if names[0].endswith(".json"):
        index = folder.get(names[0])
        homes = read_json(index).get("weight_map")
        if not isinstance(homes, dict) or any(posixpath.basename(str(home)) != home for home in homes.values()):
            raise PlaygroundError(f"{index} needs a weight_map that names files beside it. {DOWNLOAD_AGAIN}")
        names = tuple(posixpath.join(posixpath.dirname(names[0]), home) for home in sorted(set(homes.values())))
    return [folder.get(name, verify=True) for name in names]


def check_fits(name: str, parameters: int, architecture: Architecture | None, precision: str, last_resort: str) -> None:
    """Refuse a model that is too large, and offer int8 if that would fit. With no architecture, the count is a floor.

    The token embedding stays in float32 in an int8 model, where an LM head that is tied to it becomes an 8-bit copy.
    """
    embedding = architecture.embedding_parameters if architecture else 0
    quantised = parameters if architecture and architecture.is_tied else parameters - embedding
    needs = {"fp32": 4 * parameters, "int8": int(1.25 * quantised) + 4 * embedding}
    about = "about" if architecture else "at least"
    way_out = f"{last_resort[0].upper()}{last_resort[1:]}."
    if needs["int8"] <= machine.free_memory():
        way_out = f'Use precision "int8", which needs {about} {gigabytes(needs["int8"])}, or {last_resort}.'
    machine.check_memory(name, needs[precision], way_out, about)


def _write(target: Path, files: dict[str, bytes]) -> None:
    for name, contents in files.items():
        (target / name).write_bytes(contents)
