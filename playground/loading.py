"""`load`: from what the user gave to a model of whichever kind it is."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from playground.convert.names import quiet
from playground.errors import PlaygroundError
from playground.models import Model, Progress, Tokenizer
from playground.models.loader import open_model
from playground.models.objects.loader import open_object
from playground.models.python_file import named_object, names_an_object
from playground.models.runtime.onnx_session import find_provider
from playground.models.sources.artifacts import fetch
from playground.models.sources.detection import gguf_files
from playground.models.sources.resolving import Source, entry_for, open_folder, resolve
from playground.models.tokenization.objects import as_tokenizer
from playground.models.tokenization.tokenizer_files import load_tokenizer
from playground.sampling.values import Number

LLAMA_CPP = "llama.cpp"


def load(
    source: Any,
    precision: str = "fp32",
    adapter: Source | None = None,
    tokenizer: Any = None,
    *,
    provider: str | None = None,
    api_key_env: str | None = None,
    block_size: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Open a catalogue name, a Hugging Face repo id, a folder, a model file, a server's URL, or a model in Python.

    A safetensors checkpoint or a GGUF file is converted to ONNX once, at `precision` ("fp32" or "int8") and with the
    LoRA `adapter` merged in. `provider` is an onnxruntime execution provider, or "llama.cpp" to run a GGUF file as it
    is. `URL#name` chooses one of a server's models, and `api_key_env` names the environment variable with its key.

    A model in Python is a function from a list of ids to logits, a PyTorch module or a transformers model. It is given
    at most `block_size` tokens, the last ones; a module's own is found. `tokenizer` replaces the model's own, and may
    also be a list of tokens, a dict from token to id, or an object with `encode` and `decode`. "FILE.py:name" runs
    that file, and takes the model or the tokenizer from it.
    """
    if _is_files(source):
        if block_size is not None:
            raise PlaygroundError("block_size is for a function or a PyTorch module. Leave it out.")
        own = _tokenizer_object(tokenizer)
        return load_files(
            source, precision, adapter, own, provider=provider, api_key_env=api_key_env, progress=progress
        )
    if precision != "fp32" or adapter or provider or api_key_env:
        raise PlaygroundError(
            "A model in Python runs as it is, on its own device. Leave out the precision, adapter, provider and key."
        )
    if block_size is not None:
        block_size = int(Number(1, 2**20, whole=True).check("block_size", block_size))
    name = Path(source).name if names_an_object(source) else None
    (progress or quiet)("Opening the model", None)
    found = named_object(source) if name else source
    if isinstance(found, Model):
        return found if tokenizer is None else found.with_tokenizer(open_tokenizer(tokenizer, found.vocab_size))
    return open_object(found, name, None if tokenizer is None else partial(open_tokenizer, tokenizer), block_size)


def load_files(
    source: Source,
    precision: str = "fp32",
    adapter: Source | None = None,
    tokenizer: Any = None,
    *,
    provider: str | None = None,
    api_key_env: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """`load` for names that came in a request. It never runs a Python file."""
    report = progress or quiet
    own = None if tokenizer is None or isinstance(tokenizer, str | os.PathLike) else partial(as_tokenizer, tokenizer)
    entry = entry_for(source, precision, adapter, None if own else tokenizer)
    if entry.url:
        from playground.servers.server_model import open_server

        if precision != "fp32" or entry.adapter:
            raise PlaygroundError("A server runs its model as it is. Leave out the precision and the adapter.")
        return open_server(replace(entry, api_key_env=api_key_env or entry.api_key_env), own() if own else None, report)
    if api_key_env:
        raise PlaygroundError(
            f"A key is for a server, and {entry.name} is not one. Give the server's URL as the model."
        )
    if str(provider).lower() == LLAMA_CPP:
        from playground.servers.llama_process import open_with_llama_cpp

        if precision != "fp32" or entry.adapter or entry.tokenizer or own:
            raise PlaygroundError("llama.cpp runs the file as it is. Leave out the precision, adapter and tokenizer.")
        return open_with_llama_cpp(entry, report)
    chosen_provider = find_provider(provider)
    return open_model(entry, fetch(entry, precision, report), precision, chosen_provider, report, own)


def provider_for(source: str, provider: str | None) -> str | None:
    """Where one provider is given for several models: llama.cpp is only for the GGUF files among them."""
    if names_an_object(source):
        return None
    if str(provider).lower() != LLAMA_CPP or (entry := resolve(source)).url:
        return provider
    with open_folder(entry, quiet) as (folder, named):
        return provider if gguf_files(folder, named) else None


def open_tokenizer(source: Any, width: int | None = None) -> Tokenizer:
    """Whatever `load` takes as a tokenizer, FILE.py:name included. `width` is that of the model's logits."""
    found = _tokenizer_object(source)
    return load_tokenizer(found) if isinstance(found, str | os.PathLike) else as_tokenizer(found, width)


def _is_files(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and not names_an_object(source)


def _tokenizer_object(source: Any) -> Any:
    if not names_an_object(source):
        return source
    found = named_object(source)
    if found is None:
        raise PlaygroundError(f"{source} is None, which is no tokenizer.")
    return list(found) if isinstance(found, str) else found  # A string of a model's characters.
