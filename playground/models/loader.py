"""From a catalogue entry to a model whose files are on this machine."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from playground.convert.files import read_json
from playground.convert.names import NEEDS_TOKENIZER_KEY, PRECISIONS, QUANTISATION_KEY, WARNINGS_KEY, Progress
from playground.convert.parts.config import Config
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.config import ModelConfig, read_config
from playground.models.description import describe
from playground.models.encoder_decoder.loader import open_encoder_decoder
from playground.models.encoder_decoder.log_mel import LogMel
from playground.models.encoder_decoder.token_rules import TokenRules, generation_options
from playground.models.info import ModelInfo
from playground.models.model import Model
from playground.models.runtime.decoder_loader import open_decoder
from playground.models.sources.artifacts import Conversion, ModelArtifacts, gguf_tokenizer, prepare
from playground.models.sources.detection import beside, detect_model_files
from playground.models.sources.folders import Folder
from playground.models.sources.gguf_names import gguf_files
from playground.models.sources.hub import pinned_listing
from playground.models.sources.resolving import open_folder, resolve
from playground.models.tokenization.codecs import IdsCodec
from playground.models.tokenization.tokenizer import Tokenizer, fits
from playground.models.tokenization.tokenizer_files import read_tokenizer, tokenizer_names

Source = str | os.PathLike[str]
#: Makes the user's own tokenizer, once it is known how many logits the model gives.
TokenizerFor = Callable[[int], Tokenizer]
_CONFIGS = ("config.json", "generation_config.json", "preprocessor_config.json")


def fetch(entry: CatalogueEntry, precision: str, progress: Progress, verify: bool = False) -> ModelArtifacts:
    """Download and convert all that loading will need. With `verify`, cached weights are read whole and checked."""
    # First, since a wrong tokenizer should not cost the download of a model.
    borrowed = _tokenizer_files(entry.tokenizer) if entry.tokenizer else None
    artifacts = prepare(entry, precision, progress, verify)
    return replace(artifacts, tokenizer=borrowed) if borrowed else artifacts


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


def load_tokenizer(source: Source) -> Tokenizer:
    """From a catalogue name, a repo id, a folder or a file. No weights are downloaded, unless it is in a GGUF file."""
    paths = _tokenizer_files(source)
    tokenizer, folder = read_tokenizer(paths), next(iter(paths.values())).parent
    files = {name: read_json(folder / name) for name in _CONFIGS if (folder / name).is_file()}
    if not files.get("config.json", {}).get("is_encoder_decoder"):
        return tokenizer
    rules = TokenRules.read(generation_options(files), sys.maxsize)
    return tokenizer.for_encoder_decoder(rules.places, LogMel.read(Config(files.get("preprocessor_config.json", {}))))


def _tokenizer_files(source: Source) -> Mapping[str, Path]:
    entry = resolve(source)
    entry = resolve(entry.tokenizer) if entry.tokenizer else entry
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
    for config in filter(None, (beside(folder, near, name) for name in _CONFIGS if names)):
        folder.get(config)  # Downloaded to lie beside the tokenizer, whose rules depend on the model's.
    return {name: folder.get(place) for name, place in names.items()}


def is_cached(entry: CatalogueEntry, precision: str = "fp32") -> bool:
    """Whether loading it is sure to download nothing. The network is not asked."""
    return entry.repo is None or _finished_conversion(entry, precision) is not None


def entry_for(source: Source, precision: str, adapter: Source | None, tokenizer: Source | None) -> CatalogueEntry:
    if precision not in PRECISIONS:
        raise PlaygroundError(f"The precision {precision!r} is not known. Choose {' or '.join(PRECISIONS)}.")
    entry = resolve(source)
    return replace(
        entry,
        adapter=os.fspath(adapter) if adapter else entry.adapter,
        tokenizer=os.fspath(tokenizer) if tokenizer else entry.tokenizer,
    )


def quiet(text: str, fraction: float | None) -> None:
    """A progress callback that shows nothing."""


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
