"""How to work with each kind of server: where its tokenizer comes from, and how its candidates are read."""

import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playground.convert.gguf.vocabulary import GgufVocabulary
from playground.convert.tokens import END_TOKENS, end_tokens
from playground.errors import PlaygroundError
from playground.models.info import UNLIMITED, ModelInfo
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.tokenizer import Tokenizer
from playground.models.tokenization.tokenizer_files import read_tokenizer
from playground.models.urls import REPO_ID
from playground.sampling.recommended import Recommended, from_gguf, from_llama_cpp
from playground.servers.llama_server import LlamaServer
from playground.servers.ollama import Ollama, modelfile_numbers
from playground.servers.openai import OpenAIServer, Vllm
from playground.servers.readers import ONLY_CHAT, ListingReader, ReplyReader, ids_reader, llama_reader
from playground.servers.server import TOP, Server, start_token
from playground.servers.tokens import (
    CANNOT_CONTINUE,
    END_OF_REPLY,
    ROLE_MARKERS,
    CollectedCodec,
    CollectedTokenizer,
    HiddenTemplate,
    ListedCodec,
    ServerTemplate,
)

#: A space before this text is a token of its own.
_PROBE = "\n1"
_NEVER = {
    "graph": "That needs the model's graph, and this model runs on a server. Choose a local model.",
    "logits": "A server gives log-probabilities in place of logits, and takes a request for each position.",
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
class Plan:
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


def plan_for(server: Server, given: Tokenizer | None) -> Plan:
    with server.reading():
        if isinstance(server, LlamaServer):
            return _llama_server(server, given)
        if isinstance(server, Ollama):
            return _ollama(server, given)
        assert isinstance(server, OpenAIServer)
        return _vllm(server, given) if isinstance(server, Vllm) else _openai(server, given)


def _llama_server(server: LlamaServer, given: Tokenizer | None) -> Plan:
    if given is not None:
        raise PlaygroundError("llama-server gives its own tokenizer. Leave out --tokenizer.")
    props = server.props()
    tokenizer, width = llama_server_tokenizer(server, props)
    meta = server.listing.get("meta") or {}
    defaults = props.get("default_generation_settings") or {}
    context = defaults.get("n_ctx") or meta.get("n_ctx")
    eos_ids = tuple(sorted(server.end_ids(), key=lambda token: token != tokenizer.eos_id))
    recommended = from_llama_cpp(defaults.get("params") or {}, "llama-server's defaults for this model")
    tokenizer = _with_template(tokenizer, server)
    missing = {"local_tokenizer": "llama-server splits each text into tokens itself, which takes a request."}
    return Plan(tokenizer, llama_reader(server, width), None, context, width, eos_ids, missing, recommended=recommended)


def _ollama(server: Ollama, given: Tokenizer | None) -> Plan:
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
    return Plan(
        tokenizer, None, TOP, context, eos_ids=eos_ids, missing=missing, warnings=warnings, recommended=recommended
    )


def _as_counted(label: str, metadata: Mapping[str, Any], count: int | None) -> tuple[Tokenizer, tuple[int, ...]]:
    """Of Ollama's engines, llama.cpp puts a space before SentencePiece text and the other does not. The count tells."""
    found = gguf_tokenizer(label, metadata)
    if metadata.get("tokenizer.ggml.model") == "llama" and len(found[0].encode(_PROBE)) - 1 == count:
        return gguf_tokenizer(label, {**metadata, "tokenizer.ggml.add_space_prefix": False})
    return found


def _vllm(server: Vllm, given: Tokenizer | None) -> Plan:
    if given is not None and not encodes_alike(given, server.tokenize):
        raise PlaygroundError("That tokenizer encodes text differently from the server's. Give the served model's own.")
    tokenizer = _with_template(given, server, adds_start=False)
    if given is None:
        server.learn_start()
    read = None if given is None else ids_reader(server)
    return Plan(tokenizer, read, server.completions_top or TOP, server.listing.get("max_model_len"))


def _openai(server: OpenAIServer, given: Tokenizer | None) -> Plan:
    if server.completions_top:
        tokenizer = given or collected_tokenizer(None)
        missing = {} if tokenizer.has_chat_template else {"chat": _NO_TEMPLATE}
        return Plan(tokenizer, None, server.completions_top, missing=missing)
    if given is not None:
        raise PlaygroundError(
            "This server has only a chat API for this model. It scores no given text, so it can take no tokenizer "
            "and cannot be compared."
        )
    collected = collected_tokenizer(HiddenTemplate())
    missing = {"prompt_scores": ONLY_CHAT, "continuing": CANNOT_CONTINUE}
    return Plan(
        collected, ReplyReader(server, collected), server.chat_top, missing=missing, warnings=(CANNOT_CONTINUE,)
    )


def _with_template(
    tokenizer: Tokenizer | None, server: Server, adds_start: bool = True, options: Collection[str] | None = None
) -> Tokenizer:
    """With `adds_start`, the server puts the start-of-text token before what its template writes."""
    if tokenizer is None:
        return collected_tokenizer(ServerTemplate(server.render, options=options))
    adds_start = adds_start and tokenizer.encode_text("a", add_special=True)[:1] == [tokenizer.bos_id]
    start = tokenizer.text(tokenizer.bos_id or 0) if adds_start else ""
    return tokenizer.with_template(ServerTemplate(server.render, start, options))


def describe(server: Server, plan: Plan, context: object) -> ModelInfo:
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
    runtime = f"{server.title} {server.version}".strip()
    served = re.split(r"[/\\]", server.model)[-1]  # It may be a path on the server.
    return ModelInfo(
        source=f"{server.client.address.origin}#{server.model}",
        family="server",
        runtime=runtime,
        precision="server",
        vocabulary="not given" if is_collected else f"{plan.tokenizer.size:,} tokens",
        context_length=stated or UNLIMITED,  # The server itself refuses a text that is too long.
        missing=missing | plan.missing | _NEVER,
        notes=plan.warnings,
        warnings=warnings,
        candidates=candidates,
        served_as=f"{served} on {runtime}",
        recommended=plan.recommended,
    )


def llama_server_tokenizer(server: LlamaServer, props: Mapping[str, Any]) -> tuple[Tokenizer, int]:
    """The tokenizer, and how many tokens the model scores. One position's candidates name every token."""
    pieces = list(server.candidates([server.letter])[1].values())
    width, special = len(pieces), [token for token, piece in enumerate(pieces) if not piece]
    for token, name in zip(special, _special_names(server, special), strict=True):
        pieces[token] = name.encode(errors="replace")
    while len(pieces) > 1 and pieces[-1] in (b"", f"[PAD{len(pieces) - 1}]".encode()):
        pieces.pop()
    codec = ListedCodec(pieces, frozenset(token for token in special if token < len(pieces)), server.tokenize)
    bos_id, eos_id = (codec.ids.get(name) if name else None for name in map(props.get, ("bos_token", "eos_token")))
    if bos_id is None:  # Some proxies hide the settings. The start token still shows in what the server adds to a text.
        bos_id = start_token(codec.encode)
    return Tokenizer(codec, None, bos_id, eos_id), width


def _special_names(server: LlamaServer, special: list[int]) -> list[str]:
    """Candidates leave a special token's text out. One request decodes them all, with line breaks between them."""
    newline = server.tokenize("\n", add_special=False)[-1:]
    text = server.detokenize([token for each in special for token in (*newline, each)])
    names = text.split("\n")[1:]
    return names if len(names) == len(special) else [server.detokenize([token]) for token in special]


def gguf_tokenizer(label: str, metadata: Mapping[str, Any]) -> tuple[Tokenizer, tuple[int, ...]]:
    """The tokenizer and the end-of-text ids, from GGUF metadata that has been through JSON."""
    given = {key: value for key, value in metadata.items() if value is not None and key != "tokenizer.chat_template"}
    if scores := given.get("tokenizer.ggml.scores"):
        given["tokenizer.ggml.scores"] = [float(score) for score in scores]
    vocabulary = GgufVocabulary(label, given, as_served=True)
    with tempfile.TemporaryDirectory() as folder:
        files = vocabulary.files()
        for name, contents in files.items():
            Path(folder, name).write_bytes(contents)
        return read_tokenizer({name: Path(folder, name) for name in files}), tuple(vocabulary.end_ids())


def collected_tokenizer(template: ChatTemplate | None) -> CollectedTokenizer:
    codec = CollectedCodec([*END_TOKENS, *ROLE_MARKERS.values()])
    return CollectedTokenizer(codec, template, codec.id_of(END_OF_REPLY.encode()))


def end_ids(tokenizer: Tokenizer) -> tuple[int, ...]:
    """Until the server says otherwise, this goes by the special tokens' names, as llama.cpp does."""
    if isinstance(tokenizer, CollectedTokenizer):
        return tuple(tokenizer.id_of(name.encode()) for name in END_TOKENS)
    special = {tokenizer.text(token): token for token in range(tokenizer.size) if tokenizer.is_special(token)}
    found = [tokenizer.eos_id, *(special[name] for name in end_tokens(special))]
    return tuple(dict.fromkeys(token for token in found if token is not None))


def repo_of(listing: Mapping[str, Any]) -> str | None:
    """The Hugging Face repo that vLLM says it serves. A path is on the server's machine, and is never opened here."""
    root = str(listing.get("root"))
    return root if REPO_ID.fullmatch(root) and not Path(root).exists() else None


def encodes_alike(tokenizer: Tokenizer, tokenize: Callable[[str, bool], list[int]]) -> bool:
    probe = "The 2 quick foxes, naïve as ever,\n  wrote 12345 lines of print('hello')."
    return tokenizer.encode_text(probe, add_special=False) == tokenize(probe, False)
