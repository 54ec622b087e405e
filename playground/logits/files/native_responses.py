"""The responses of servers that can be read here but not called: TGI, Gemini and SGLang's /generate."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from playground.errors import PlaygroundError
from playground.servers.consistency import check
from playground.servers.responses import ResponseChoice, ResponsePosition, ServerResponse, TokenLogprob

Document = dict[str, Any]


@dataclass(frozen=True)
class NativeApi:
    name: str
    #: What a request needs for its response to list each position's candidates.
    request_fields: str
    #: Keys of which a response, or a part copied out of one, has at least one.
    keys: set[str]
    read: Callable[[Sequence[Document]], Iterator[ResponseChoice]]
    note: str | None = None


def parse_native(documents: Sequence[Any]) -> tuple[NativeApi, ServerResponse] | None:
    """None if the documents are of none of these APIs."""
    documents = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    if not documents or not all(isinstance(document, dict) for document in documents):
        return None
    if documents[0].keys() == {"id", "text", "logprob", "special"}:
        documents = [{"tokens": documents}]  # TGI's details.tokens alone
    api = next((api for api in _APIS if api.keys & _keys(documents[0])), None)
    if api is None:
        return None
    try:
        choices = list(api.read(documents))
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError):
        raise PlaygroundError(
            f"This looks like {api.name}, but a field is missing or of the wrong type. Save the whole response."
        ) from None
    if not any(choice.positions for choice in choices):
        raise PlaygroundError(f"This is {api.name} without log-probabilities. Add {api.request_fields} to the request.")
    response = ServerResponse("fragment", choices)
    # With no candidates there is nothing to contradict, and these servers mean it when they write a logprob of 0.
    return api, check(response) if any(each.top for choice in choices for each in choice.positions) else response


def _keys(document: Document) -> set[str]:
    """Its keys, and those one level down, as "candidates.content". Gemini's clients write them in snake case."""
    keys = set(document)
    for name, item in document.items():
        first = item[0] if isinstance(item, list) and item else item
        keys |= {f"{name}.{key}" for key in first} if isinstance(first, dict) and len(first) < 50 else set()
    return {key.replace("_", "").lower() for key in keys}


def _token(logprob: Any, token_id: Any, text: str | None) -> TokenLogprob:
    piece = None if text is None else text.encode(errors="replace")
    return TokenLogprob(
        piece, math.nan if logprob is None else float(logprob), None if token_id is None else int(token_id)
    )


def _positions(tokens: Any, tops: Any, read: Callable[[Any], TokenLogprob]) -> list[ResponsePosition]:
    """From a list of the written tokens and, beside it, a list of each position's likeliest."""
    positions = []
    for token, listed in zip_longest(tokens or (), tops or ()):
        top = sorted(
            (each for each in map(read, listed or ()) if not math.isnan(each.logprob)), key=lambda it: -it.logprob
        )
        positions.append(ResponsePosition(read(token), tuple(top), len(top)))
    return positions


def _read_tgi(documents: Sequence[Document]) -> Iterator[ResponseChoice]:
    def read(token: Document) -> TokenLogprob:
        return _token(token.get("logprob"), token["id"], token["text"])

    if "token" in documents[0]:  # A stream
        parts = {
            "tokens": [each["token"] for each in documents],
            "top_tokens": [each.get("top_tokens") for each in documents],
        }
        documents = [(documents[-1].get("details") or {}) | parts]
    for document in documents:
        details = document.get("details") or document
        for text in (details, *(details.get("best_of_sequences") or ())):
            positions = _positions(text.get("tokens"), text.get("top_tokens"), read)
            yield ResponseChoice(positions=positions, finish_reason=text.get("finish_reason"))


def _read_gemini(documents: Sequence[Document]) -> Iterator[ResponseChoice]:
    def field(document: Document, name: str) -> Any:
        return document.get(name, document.get(re.sub("[A-Z]", r"_\g<0>", name).lower()))

    def read(token: Document) -> TokenLogprob:
        return _token(field(token, "logProbability"), field(token, "tokenId"), token.get("token"))

    choices: dict[int, ResponseChoice] = {}
    for document in documents:
        for place, candidate in enumerate(document.get("candidates") or [document]):
            result = field(candidate, "logprobsResult") or candidate
            tops = [top.get("candidates") for top in field(result, "topCandidates") or ()]
            choice = choices.setdefault(candidate.get("index") or place, ResponseChoice())
            choice.positions += _positions(field(result, "chosenCandidates"), tops, read)
            choice.finish_reason = field(candidate, "finishReason")
    yield from choices.values()


def _read_sglang(documents: Sequence[Document]) -> Iterator[ResponseChoice]:
    choices: dict[Any, ResponseChoice] = {}
    for document in documents:
        info = document.get("meta_info", document)
        positions = _positions(
            info.get("output_token_logprobs"), info.get("output_top_logprobs"), lambda it: _token(*it)
        )
        choice = choices.setdefault(info.get("id", len(choices)), ResponseChoice())
        # A stream's parts hold all the tokens so far, unless the server is set to send only the new ones.
        if len(positions) == info.get("completion_tokens"):
            choice.positions.clear()
        choice.positions += positions
        choice.finish_reason = "stop" if info.get("finish_reason") else None
    yield from choices.values()


_APIS = (
    NativeApi(
        "a response from TGI",
        '"parameters": {"details": true, "top_n_tokens": 5}',
        {"generatedtext", "details.tokens", "tokens.special", "token.special"},
        _read_tgi,
        "TGI takes its log-probabilities after the request's penalties, temperature and cuts.",
    ),
    NativeApi(
        "a response from Gemini",
        '"generationConfig": {"responseLogprobs": true, "logprobs": 20}',
        {"candidates.content", "candidates.logprobsresult", "logprobsresult", "chosencandidates"},
        _read_gemini,
    ),
    NativeApi(
        "a response from SGLang",
        '"return_logprob": true, "top_logprobs_num": 20, "return_text_in_logprobs": true',
        {"metainfo", "outputtokenlogprobs"},
        _read_sglang,
        "SGLang takes its log-probabilities after the request's temperature, unless it is set not to.",
    ),
)
