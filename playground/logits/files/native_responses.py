"""The responses of servers that can be read here but not called: TGI, Gemini and SGLang's /generate."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from playground.errors import PlaygroundError
from playground.servers.responses import (
    MALFORMED,
    Api,
    ResponseChoice,
    ResponsePosition,
    ServerResponse,
    TokenLogprob,
    check,
    json_objects,
)

Document = dict[str, Any]

TGI = Api(
    "a response from TGI",
    '"parameters": {"details": true, "top_n_tokens": 5}',
    names_may_clash=True,
    note="TGI takes its log-probabilities after the request's penalties, temperature and cuts.",
)
GEMINI = Api(
    "a response from Gemini", '"generationConfig": {"responseLogprobs": true, "logprobs": 20}', names_may_clash=True
)
SGLANG = Api(
    "a response from SGLang",
    '"return_logprob": true, "top_logprobs_num": 20, "return_text_in_logprobs": true',
    names_may_clash=True,
    note="SGLang takes its log-probabilities after the request's temperature, unless it is set not to.",
)


def parse_native(documents: Sequence[Any]) -> ServerResponse | None:
    """None if the documents are of none of these APIs."""
    if not (documents := json_objects(documents)):
        return None
    if documents[0].keys() == {"id", "text", "logprob", "special"}:
        documents = [{"tokens": documents}]  # TGI's details.tokens alone
    keys = _keys(documents[0])
    if not (found := [(api, read) for api, read, own_keys in _READERS if own_keys & keys]):
        return None
    api, read = found[0]
    try:
        response = ServerResponse(api, list(read(documents)))
    except MALFORMED:
        raise PlaygroundError(
            f"This looks like {api.name}, but a field is missing or of the wrong type. Save the whole response."
        ) from None
    # With no candidates there is nothing to contradict, and these servers mean it when they write a logprob of 0.
    return check(response) if any(each.top for choice in response.choices for each in choice.positions) else response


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
    pairs = zip_longest(tokens or (), tops or ())
    return [ResponsePosition.of(read(token), map(read, listed or ())) for token, listed in pairs]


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


#: Each API with its reader, and the keys of which a response, or a part copied out of one, has at least one.
_READERS = (
    (TGI, _read_tgi, {"generatedtext", "details.tokens", "tokens.special", "token.special"}),
    (GEMINI, _read_gemini, {"candidates.content", "candidates.logprobsresult", "logprobsresult", "chosencandidates"}),
    (SGLANG, _read_sglang, {"metainfo", "outputtokenlogprobs"}),
)
