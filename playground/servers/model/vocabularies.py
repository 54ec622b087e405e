"""Getting a tokenizer out of a server."""

import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from playground.convert.gguf.end_tokens import END_TOKENS, end_tokens
from playground.convert.gguf.vocabulary import GgufVocabulary
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.tokenizer import Tokenizer
from playground.models.tokenization.tokenizer_files import read_tokenizer
from playground.servers.llama_server import LlamaServer
from playground.servers.model.codecs import CollectedCodec, CollectedTokenizer, ListedCodec
from playground.servers.model.template import END_OF_REPLY, ROLE_MARKERS
from playground.servers.server import start_token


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
    return root if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", root, re.ASCII) and not Path(root).exists() else None


def encodes_alike(tokenizer: Tokenizer, tokenize: Callable[[str, bool], list[int]]) -> bool:
    probe = "The 2 quick foxes, naïve as ever,\n  wrote 12345 lines of print('hello')."
    return tokenizer.encode_text(probe, add_special=False) == tokenize(probe, False)
