"""Writing a GGUF file's model, or only its tokenizer, into the cache. Importing this imports gguf and onnx."""

import json
from pathlib import Path

from playground.convert.architectures.base import architecture_for
from playground.convert.build import convert_checkpoint
from playground.convert.gguf.header import read_header
from playground.convert.gguf.model import read_gguf
from playground.convert.gguf.vocabulary import GgufVocabulary
from playground.convert.names import Progress
from playground.convert.weights.lora import Adapter
from playground.convert.weights.source import count_parameters
from playground.errors import PlaygroundError
from playground.models.machine import check_model_fits
from playground.models.sources.detection import fewest_parameters
from playground.models.sources.folders import Folder, LocalFolder

_USE_A_SERVER = "run it as it is with --provider llama.cpp, which keeps it quantised"


def write_model(
    folder: Folder, names: tuple[str, ...], adapter: Adapter | None, precision: str, target: Path, progress: Progress
) -> None:
    """Write the graphs, config.json and the tokenizer's files."""
    label = f"{folder.label}/{names[0]}"
    if not isinstance(folder, LocalFolder):
        check_model_fits(label, fewest_parameters(folder, names), precision, _USE_A_SERVER, is_exact=False)
    model = read_gguf(label, [folder.get(name, verify=True) for name in names])
    # Without a tokenizer that can be read, the model still opens: with token ids for text, or with --tokenizer.
    files = {} if model.vocabulary.problem else model.vocabulary.files()
    _write(target, files | {"config.json": json.dumps(model.source.config, indent=1).encode()})
    try:
        architecture = architecture_for(model.source.config)
        check_model_fits(
            label,
            count_parameters(model.source.tensors.values()),
            precision,
            _USE_A_SERVER,
            embedding=architecture.embedding_parameters,
            is_tied=architecture.is_tied,
        )
        convert_checkpoint(model.source, adapter, precision, target, progress)
    except PlaygroundError as error:
        if "config.json" not in str(error) or "adapter_config.json" in str(error):
            raise
        # The converter's advice is about a config.json, which this user does not have.
        cause = str(error).partition(". ")[0].replace("its config.json", "config.json")
        cause = cause.replace("config.json", "its metadata").replace("The checkpoint", "it")
        raise PlaygroundError(
            f"{label} cannot be converted: {cause}. If llama.cpp opens it, {_USE_A_SERVER}."
        ) from None


def write_tokenizer(folder: Folder, name: str, target: Path) -> None:
    _write(target, GgufVocabulary(f"{folder.label}/{name}", read_header(folder.get(name)).metadata).files())


def _write(target: Path, files: dict[str, bytes]) -> None:
    for name, contents in files.items():
        (target / name).write_bytes(contents)
