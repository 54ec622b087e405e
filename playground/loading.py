"""`load`: from what the user typed to a model of whichever kind it names."""

from dataclasses import replace

from playground.errors import PlaygroundError
from playground.models import Model, Progress
from playground.models.loader import Source, entry_for, fetch, load_tokenizer, open_model, quiet
from playground.models.runtime.onnx_session import find_provider


def load(
    source: Source,
    precision: str = "fp32",
    adapter: Source | None = None,
    tokenizer: Source | None = None,
    *,
    provider: str | None = None,
    api_key_env: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """Open a catalogue name, a Hugging Face repo id, a folder, a model file or a server's URL.

    A safetensors checkpoint or a GGUF file is converted to ONNX once, at `precision` ("fp32" or "int8") and with the
    LoRA `adapter` merged in. `tokenizer` replaces the model's own, and `provider` is an onnxruntime execution provider.
    `URL#name` chooses one of a server's models, and `api_key_env` names the environment variable that holds its key.
    """
    report = progress or quiet
    entry = entry_for(source, precision, adapter, tokenizer)
    if entry.url:
        from playground.servers.model.loader import open_server

        if precision != "fp32" or entry.adapter:
            raise PlaygroundError("A server runs its model as it is. Leave out the precision and the adapter.")
        return open_server(replace(entry, api_key_env=api_key_env or entry.api_key_env), load_tokenizer, report)
    if api_key_env:
        raise PlaygroundError(
            f"A key is for a server, and {entry.name} is not one. Give the server's URL as the model."
        )
    chosen_provider = find_provider(provider)
    return open_model(entry, fetch(entry, precision, report), precision, chosen_provider, report)
