"""From a catalogue entry to a model whose files are on this machine."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from playground.convert.files import read_json
from playground.convert.names import NEEDS_TOKENIZER_KEY, QUANTISATION_KEY, WARNINGS_KEY, Progress
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.config import ModelConfig, read_config
from playground.models.description import describe
from playground.models.encoder_decoder.loader import open_encoder_decoder
from playground.models.info import ModelInfo
from playground.models.model import Model
from playground.models.runtime.decoder_loader import open_decoder
from playground.models.sources.artifacts import ModelArtifacts
from playground.models.tokenization.codecs import IdsCodec
from playground.models.tokenization.tokenizer import Tokenizer, fits
from playground.models.tokenization.tokenizer_files import read_tokenizer

#: Makes the user's own tokenizer, once it is known how many logits the model gives.
TokenizerFor = Callable[[int], Tokenizer]


def open_model(
    entry: CatalogueEntry,
    artifacts: ModelArtifacts,
    precision: str,
    provider: str,
    progress: Progress,
    own: TokenizerFor | None = None,
) -> Model:
    tokenizer = read_tokenizer(artifacts.tokenizer) if artifacts.tokenizer and not own else None
    config = read_config(artifacts.settings, entry)
    details = read_json(artifacts.settings["config.json"]) if "config.json" in artifacts.settings else {}
    if not (tokenizer or own) and NEEDS_TOKENIZER_KEY in details:
        raise PlaygroundError(details[NEEDS_TOKENIZER_KEY])
    progress("Opening the model", None)
    opened = (open_encoder_decoder if artifacts.encoder else open_decoder)(artifacts, entry, config, provider)
    if precision == "int8" and opened.precision.startswith("fp"):
        raise PlaygroundError(
            f'Precision "int8" is built from safetensors weights, and {entry.name} is an exported graph in '
            f"{opened.precision}. Load it as it is, or load its checkpoint or a quantised export."
        )
    width = opened.decoder.capabilities.vocab_size
    tokenizer = own(width) if own else tokenizer or Tokenizer(IdsCodec(width))
    notes = check_fit(tokenizer, width)
    eos_ids, bos_id = special_ids(config, tokenizer, width)
    info = replace(describe(artifacts.origin, opened, tokenizer, eos_ids, notes), weights=artifacts.weights)
    info = replace(_with_gguf_details(info, details), recommended=config.recommended, digest=artifacts.digest)
    return opened.as_model(entry.name, tokenizer, info, eos_ids, bos_id)


def _with_gguf_details(info: ModelInfo, config: Mapping[str, Any]) -> ModelInfo:
    """Converting a GGUF file records its quantisation, and any doubts, in the config.json that it writes."""
    warnings = config.get(WARNINGS_KEY, ())
    return replace(
        info,
        quantisation=config.get(QUANTISATION_KEY),
        notes=(*warnings, *info.notes),
        warnings=(*warnings, *info.warnings),
    )


def check_fit(tokenizer: Tokenizer, width: int) -> list[str]:
    """Refuse a tokenizer that does not match logits of this width. Returns notes for the model panel."""
    if tokenizer.is_ids_only:
        return ["No tokenizer was found, so prompts and output are token ids. Give one with --tokenizer."]
    if tokenizer.overflow(width) or not fits(min(tokenizer.size, width), width):
        raise PlaygroundError(
            f"The tokenizer does not fit the model: it has {tokenizer.size:,} tokens, and the model scores {width:,}. "
            "Give the tokenizer that the model was trained with, as --tokenizer."
        )
    if width > tokenizer.size:
        return [f"The last {width - tokenizer.size:,} logits are padding: no token has those ids."]
    return []


def special_ids(config: ModelConfig, tokenizer: Tokenizer, width: int) -> tuple[tuple[int, ...], int | None]:
    """The end-of-text ids, and the start-of-text id if there is one."""

    def valid(*ids: int | None) -> tuple[int, ...]:
        return tuple(dict.fromkeys(token for token in ids if token is not None and 0 <= token < width))

    eos_ids = valid(tokenizer.eos_id) if config.eos_ids is None else valid(*config.eos_ids)
    return eos_ids, next(iter(valid(config.bos_id, tokenizer.bos_id)), None)
