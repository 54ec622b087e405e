"""From a server's URL to a model, by the best way that its kind allows."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.info import UNLIMITED
from playground.models.loader import load_tokenizer
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling.recommended import Recommended, from_gguf, from_llama_cpp
from playground.servers.discovery import connect
from playground.servers.llama_server import LlamaServer
from playground.servers.model import vocabularies
from playground.servers.model.codecs import CollectedTokenizer
from playground.servers.model.readers import (
    ONLY_CHAT,
    ListingReader,
    ReplyReader,
    TextReader,
    ids_reader,
    llama_reader,
)
from playground.servers.model.server_model import ServerInfo, ServerModel
from playground.servers.model.template import CANNOT_CONTINUE, HiddenTemplate, ServerTemplate
from playground.servers.ollama import Ollama, modelfile_numbers
from playground.servers.openai import OpenAIServer, Vllm
from playground.servers.server import TOP, Server

#: A space before this text is a token of its own.
_PROBE = "\n1"
_NEVER = {
    "graph": "That needs the model's graph, and this model runs on a server. Choose a local model.",
    "hidden_states": "A server does not give its hidden states. Open the model's files for those.",
    "lens": "A server does not give its layers' outputs, which the logit lens needs. Open the model's files for it.",
    "positions": "A server numbers the positions itself. Open the model's files to change them.",
    "cache": "A server keeps its KV cache to itself, so it cannot be switched off or tested from here.",
}
_NO_IDS = (
    "This server gives no vocabulary, so the ids here are made up and the prompt is split at words. Constraints need "
    "real tokens."
)
_NO_TEMPLATE = (
    "This server does not show its chat template. Send plain text, or name the model's repo with --tokenizer."
)
_UNNAMED_SPLIT = (
    "Ollama's file names no pre-tokenizer, so it may split a text into other tokens than the model was trained on."
)


@dataclass
class _Plan:
    """How to work with one server."""

    tokenizer: Tokenizer
    #: None for a server that takes text and names its candidates by their text.
    read: ListingReader | None
    #: How many candidates it lists. None for all.
    top: int | None
    context_length: object = None
    width: int | None = None
    eos_ids: tuple[int, ...] = ()
    missing: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    recommended: Recommended | None = None
    top_reader: Callable[[int], ListingReader] | None = None


def open_server(entry: CatalogueEntry, own: Tokenizer | None, progress: Progress) -> ServerModel:
    progress("Asking the server what it runs", None)
    server = connect(str(entry.url), entry.api_key_env)
    given = own or (load_tokenizer(entry.tokenizer) if entry.tokenizer else None)
    if isinstance(server, Vllm) and given is None and (repo := vocabularies.repo_of(server.listing)):
        progress(f"Fetching the tokenizer of {repo}", None)
        with suppress(PlaygroundError):  # The model's own notes then say that the ids are made up.
            found = load_tokenizer(repo)
            given = found if vocabularies.encodes_alike(found, server.tokenize) else None
    progress("Waiting for the server's first answer", None)
    return server_model(entry, server, given)


def server_model(entry: CatalogueEntry, server: Server, given: Tokenizer | None) -> ServerModel:
    with server.reading():
        if isinstance(server, LlamaServer):
            plan = _llama_server(server, given)
        elif isinstance(server, Ollama):
            plan = _ollama(server, given)
        else:
            assert isinstance(server, OpenAIServer)
            plan = _vllm(server, given) if isinstance(server, Vllm) else _openai(server, given)
    tokenizer = plan.tokenizer
    eos_ids = entry.eos_ids or plan.eos_ids or vocabularies.end_ids(tokenizer)
    read = plan.read or TextReader(server, tokenizer, eos_ids)
    info = _describe(server, plan, entry.context_length or plan.context_length)
    width = plan.width or tokenizer.size
    reopen = partial(server_model, CatalogueEntry(entry.name), server)
    learns_ends = not entry.eos_ids
    return ServerModel(entry.name, server, read, tokenizer, info, width, eos_ids, reopen, learns_ends, plan.top_reader)


def _llama_server(server: LlamaServer, given: Tokenizer | None) -> _Plan:
    if given is not None:
        raise PlaygroundError("llama-server gives its own tokenizer. Leave out --tokenizer.")
    props = server.props()
    tokenizer, width = vocabularies.llama_server_tokenizer(server, props)
    meta = server.listing.get("meta") or {}
    defaults = props.get("default_generation_settings") or {}
    context = defaults.get("n_ctx") or meta.get("n_ctx")
    eos_ids = tuple(sorted(server.end_ids(), key=lambda token: token != tokenizer.eos_id))
    recommended = from_llama_cpp(defaults.get("params") or {}, "llama-server's defaults for this model")
    tokenizer, reader = _with_template(tokenizer, server), partial(llama_reader, server, width)
    return _Plan(tokenizer, reader(), None, context, width, eos_ids, recommended=recommended, top_reader=reader)


def _ollama(server: Ollama, given: Tokenizer | None) -> _Plan:
    count = server.next_token(_PROBE).prompt_tokens  # Only once the model is loaded does Ollama give its context.
    shown = server.show()
    metadata = shown.get("model_info") or {}
    recommended = from_llama_cpp(modelfile_numbers(shown), "Ollama's Modelfile") or from_gguf(metadata)
    tokenizer, eos_ids, warnings, missing = given, tuple[int, ...](), tuple[str, ...](), {}
    if tokenizer is None:
        try:
            tokenizer, eos_ids = _as_counted(server.model, metadata, count)
        except PlaygroundError as error:  # The server then splits the text itself.
            missing["token_ids"] = f"{_NO_IDS} {error}"
    if metadata.get("tokenizer.ggml.model") == "gpt2" and metadata.get("tokenizer.ggml.pre") in (None, "default"):
        warnings = (_UNNAMED_SPLIT,)
    tokenizer = _with_template(tokenizer, server, options=("enable_thinking", "tools"))
    context = server.running_context_length()
    return _Plan(
        tokenizer, None, TOP, context, eos_ids=eos_ids, missing=missing, warnings=warnings, recommended=recommended
    )


def _as_counted(label: str, metadata: Mapping[str, Any], count: int | None) -> tuple[Tokenizer, tuple[int, ...]]:
    """Of Ollama's engines, llama.cpp puts a space before SentencePiece text and the other does not. The count tells."""
    found = vocabularies.gguf_tokenizer(label, metadata)
    if metadata.get("tokenizer.ggml.model") == "llama" and len(found[0].encode(_PROBE)) - 1 == count:
        return vocabularies.gguf_tokenizer(label, {**metadata, "tokenizer.ggml.add_space_prefix": False})
    return found


def _vllm(server: Vllm, given: Tokenizer | None) -> _Plan:
    if given is not None and not vocabularies.encodes_alike(given, server.tokenize):
        raise PlaygroundError("That tokenizer encodes text differently from the server's. Give the served model's own.")
    tokenizer = _with_template(given, server, adds_start=False)
    if given is None:
        server.learn_start()
    read = None if given is None else ids_reader(server)
    return _Plan(tokenizer, read, server.completions_top or TOP, server.listing.get("max_model_len"))


def _openai(server: OpenAIServer, given: Tokenizer | None) -> _Plan:
    if server.completions_top:
        tokenizer = given or vocabularies.collected_tokenizer(None)
        missing = {} if tokenizer.has_chat_template else {"chat": _NO_TEMPLATE}
        return _Plan(tokenizer, None, server.completions_top, missing=missing)
    if given is not None:
        raise PlaygroundError(
            "This server has only a chat API for this model. It scores no given text, so it can take no tokenizer "
            "and cannot be compared."
        )
    collected = vocabularies.collected_tokenizer(HiddenTemplate())
    missing = {"prompt_scores": ONLY_CHAT, "continuing": CANNOT_CONTINUE}
    return _Plan(
        collected, ReplyReader(server, collected), server.chat_top, missing=missing, warnings=(CANNOT_CONTINUE,)
    )


def _with_template(
    tokenizer: Tokenizer | None, server: Server, adds_start: bool = True, options: Collection[str] | None = None
) -> Tokenizer:
    """With `adds_start`, the server puts the start-of-text token before what its template writes."""
    if tokenizer is None:
        return vocabularies.collected_tokenizer(ServerTemplate(server.render, options=options))
    adds_start = adds_start and tokenizer.encode_text("a", add_special=True)[:1] == [tokenizer.bos_id]
    start = tokenizer.text(tokenizer.bos_id or 0) if adds_start else ""
    return tokenizer.with_template(ServerTemplate(server.render, start, options))


def _describe(server: Server, plan: _Plan, context: object) -> ServerInfo:
    is_collected = isinstance(plan.tokenizer, CollectedTokenizer)
    candidates = (
        "Every token, as log-probabilities" if plan.top is None else f"The top {plan.top}, as log-probabilities"
    )
    missing = {
        "prompt_scores": "Each position takes a request, so a prompt is not shaded. Select a token to see its position."
    }
    if plan.top is not None:
        missing["whole_vocabulary"] = (
            f"This server lists only its top {plan.top} tokens. Beam search, score, saved logits, the views and "
            "report of a whole text, and comparing samplers or files need every token. "
            "Use llama-server or a local model."
        )
    if is_collected:
        way_out = "" if "continuing" in plan.missing else " Name the model's repo with --tokenizer to have them."
        missing["token_ids"] = plan.missing.get("token_ids", _NO_IDS + way_out)
    warnings = (*plan.warnings, *([missing["token_ids"]] if is_collected else ()))
    stated = context if isinstance(context, int) and context > 0 else None
    return ServerInfo(
        source=f"{server.client.address.origin}#{server.model}",
        family="server",
        runtime=f"{server.title} {server.version}".strip(),
        provider="",
        precision="server",
        inputs=(),
        outputs=(),
        cache_layout="",
        nbytes=0,
        vocabulary="not given" if is_collected else f"{plan.tokenizer.size:,} tokens",
        context_length=stated or UNLIMITED,  # The server itself refuses a text that is too long.
        missing=missing | plan.missing | _NEVER,
        notes=plan.warnings,
        warnings=warnings,
        candidates=candidates,
        recommended=plan.recommended,
    )
