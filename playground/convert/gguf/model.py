"""A model in one GGUF file or split over several, as a checkpoint that the converter can take."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gguf import LlamaFileType

from playground.convert.architectures import family_names
from playground.convert.gguf.configs import CONFIG_READERS, USE_A_SERVER, Metadata
from playground.convert.gguf.header import GgufHeader, read_header
from playground.convert.gguf.tensors import VISION_PREFIXES, checkpoint_tensors
from playground.convert.gguf.vocabulary import GgufVocabulary
from playground.convert.names import NEEDS_TOKENIZER_KEY, QUANTISATION_KEY, SAMPLING_KEY, WARNINGS_KEY
from playground.convert.weights.source import WeightsSource
from playground.errors import PlaygroundError
from playground.sampling.recommended import GGUF_PREFIX

_FILE_TYPES = {kind.value: kind.name.partition("_")[2] for kind in LlamaFileType if "_" in kind.name}


def read_gguf(label: str, paths: Sequence[Path]) -> tuple[WeightsSource, GgufVocabulary]:
    """`paths` are the parts in order. Only their headers are read."""
    headers = [read_header(path) for path in paths]
    everything = headers[0].metadata
    _check_parts(headers)
    file = Metadata(label, everything, {name: tensor for each in headers for name, tensor in each.tensors.items()})
    _check_kind(file, str(everything.get("general.type")))
    for header in headers:
        header.check_complete()
    file.refuse_foreign_keys()
    config = CONFIG_READERS[file.architecture](file)
    vocabulary = GgufVocabulary(label, everything, rows=config["vocab_size"])
    config |= {
        "bos_token_id": vocabulary.special_id("bos"),
        "eos_token_id": vocabulary.end_ids(),
        QUANTISATION_KEY: _quantisation(file, everything.get("general.file_type")),
        WARNINGS_KEY: _warnings(file),
    }
    stated = {key: value for key, value in everything.items() if key.startswith(GGUF_PREFIX)}
    if sampling := {key: value for key, value in stated.items() if isinstance(value, int | float | str)}:
        config[SAMPLING_KEY] = sampling
    if refusal := vocabulary.unknown_pre_tokenizer:
        config[NEEDS_TOKENIZER_KEY] = refusal
    return WeightsSource(config, checkpoint_tensors(file, config)), vocabulary


def _check_parts(headers: Sequence[GgufHeader]) -> None:
    for index, header in enumerate(headers):
        number, count = header.metadata.get("split.no", 0), header.metadata.get("split.count") or 1
        if type(number) is int and type(count) is int and (number, count) != (index, len(headers)):
            raise PlaygroundError(
                f"{header.path} is part {number + 1} of a model that is split in {count}. Keep all the parts in one "
                f"folder, under their own names (NAME-00001-of-{count:05}.gguf and so on), and load any of them."
            )


def _check_kind(file: Metadata, kind: str) -> None:
    """Refuse the GGUF files that are not a language model of a known family."""
    label = file.label
    if kind == "adapter":
        raise PlaygroundError(
            f"{label} is a LoRA adapter, not a whole model. Merge it into its base model with `llama-export-lora`, "
            "and load the result."
        )
    if kind == "mmproj" or file.architecture == "clip":
        raise PlaygroundError(
            f"{label} is the image or audio encoder (mmproj) of a multimodal model. "
            "Load the language model's GGUF file, which comes with it."
        )
    if kind == "imatrix":
        raise PlaygroundError(f"{label} is an importance matrix, which guides quantising. Load the model's GGUF file.")
    if not file.tensors:
        raise PlaygroundError(f"{label} holds no weights. If it holds a vocabulary, it can be given as --tokenizer.")
    if file.architecture not in CONFIG_READERS:
        raise PlaygroundError(
            f"{label} has the architecture {file.architecture!r:.60}, and a GGUF file can be converted only for "
            f"{family_names()}. {USE_A_SERVER}"
        )
    if "token_embd.weight" not in file.tensors:
        raise PlaygroundError(f"{label} has no token_embd.weight, so it is not a whole model. Load the model's file.")


def _quantisation(file: Metadata, file_type: object) -> str:
    """Such as "Q4_K_M (4.9 bits a weight: 70% Q4_K, 30% Q6_K)". A file's label alone does not say what is in it."""
    tensors = [tensor for name, tensor in file.tensors.items() if not name.startswith(VISION_PREFIXES)]
    counts: Counter[str] = Counter()
    for tensor in tensors:
        counts[tensor.type.name] += math.prod(tensor.shape)
    total = max(counts.total(), 1)
    shares = {name: count / total for name, count in counts.most_common() if count / total >= 0.005}
    name = (_FILE_TYPES.get(file_type) if type(file_type) is int else None) or counts.most_common(1)[0][0]
    if len(shares) == 1 and not name.startswith(f"{(only := next(iter(shares)))}_"):
        return only
    bits = 8 * sum(tensor.nbytes for tensor in tensors) / total
    return f"{name} ({bits:.1f} bits a weight: {', '.join(f'{share:.0%} {kind}' for kind, share in shares.items())})"


def _warnings(file: Metadata) -> list[str]:
    ignored = ", ".join(file.ignored_keys()[:8])
    warning = f"The GGUF file sets {ignored:.400}, which is not known here and is not applied. The logits may be off."
    return [warning] if ignored else []
