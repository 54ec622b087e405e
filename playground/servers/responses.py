"""The tokens and log-probabilities in a server's response, whichever API it speaks and whether or not it was streamed.

`split_stream` turns a body into JSON documents, and `parse_response` turns those into one `ServerResponse`.
"""

import codecs
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from playground.errors import PlaygroundError
from playground.sampling.formatting import is_text, plural

_TOP_20 = '"logprobs": true, "top_logprobs": 20'
#: What picking JSON apart raises when a field is missing or of the wrong type.
MALFORMED = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
#: OpenAI and vLLM write -9999 for a token that is impossible or too unlikely to report.
_UNREPORTED = -9999
#: A token's name under vLLM's return_tokens_as_token_ids.
_ID_AS_TEXT = re.compile(r"token_id:(\d{1,9})")
_SPELT_BYTES = re.compile(r"bytes?: ?((?:\\x[0-9a-fA-F]{2})+)")
_EVENT = re.compile(r"^(?:data|error): ?(.*)$", re.M)
#: Two log-probabilities of one token differ by less than this, however they were rounded.
_ROUNDING = 0.05
#: What a server writes for a byte that is only part of a character.
REPLACEMENT = "\ufffd".encode()
DROPS_SPACES = (
    "The server names tokens without their leading space. The text shows it for the tokens that were written, but not "
    "for the other candidates."
)
SPELLS_LATIN1 = (
    "The server spells part of a character as Latin-1 letters. The text shows which of the written tokens are such "
    "parts, but not which of the other candidates."
)


@dataclass(frozen=True)
class Api:
    """A form that responses come in."""

    name: str
    #: What a request needs for its response to list each position's candidates.
    request_fields: str
    #: The server may list the token that it wrote after the likeliest ones, however unlikely it is.
    may_add_written: bool = False
    #: One candidate may hide another that has the same name, as where the list is a JSON object.
    names_may_clash: bool = False
    #: A sentence on why its numbers may not be the model's own.
    note: str | None = None


CHAT = Api("an OpenAI-style chat completion", _TOP_20, may_add_written=True)
COMPLETIONS = Api("an OpenAI-style text completion", '"logprobs": 5', may_add_written=True, names_may_clash=True)
RESPONSES = Api(
    "a response from OpenAI's Responses API",
    '"include": ["message.output_text.logprobs"], "top_logprobs": 20',
    may_add_written=True,
)
LLAMA_SERVER = Api("a response from llama-server", '"n_probs": 20')
OLLAMA = Api("a response from Ollama", _TOP_20)
FRAGMENT = Api("the log-probabilities of a response", '"top_logprobs": 20', may_add_written=True, names_may_clash=True)


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    #: The token's bytes, which may be part of a character. None if the server gave its id alone.
    piece: bytes | None
    #: NaN if the server did not report it.
    logprob: float
    id: int | None = None


@dataclass(frozen=True, slots=True)
class ResponsePosition:
    token: TokenLogprob
    #: The likeliest tokens, best first. Some servers add `token` as the last one if it is not among them.
    top: tuple[TokenLogprob, ...]
    #: How many of `top` are known to be the likeliest of all.
    ranked: int

    @classmethod
    def of(cls, token: TokenLogprob, candidates: Iterable[TokenLogprob], may_add_written: bool = False) -> Self:
        top = sorted((each for each in candidates if not math.isnan(each.logprob)), key=lambda each: -each.logprob)
        # Ids are compared where there are any: vLLM may give the written token its bytes, and the candidates none.
        is_last = top and (top[-1] == token or (token.id is not None and top[-1].id == token.id))
        return cls(token, tuple(top), len(top) - 1 if may_add_written and is_last else len(top))


@dataclass
class ResponseChoice:
    """One of the texts in a response."""

    text: str = ""
    positions: list[ResponsePosition] = field(default_factory=list)
    finish_reason: str | None = None
    #: The text shows that the server names tokens without their leading space, or spells bytes as Latin-1.
    #: The written tokens have been corrected from the text. The other candidates cannot be.
    drops_spaces: bool = False
    spells_latin1: bool = False


@dataclass
class ServerResponse:
    api: Api
    choices: list[ResponseChoice] = field(default_factory=list)
    #: vLLM's `prompt_logprobs`. The first token of a prompt has none, and is left out.
    prompt: list[ResponsePosition] = field(default_factory=list)
    #: The numbers are the `prob` fields of llama-server, which it takes after its own sampler has run.
    after_sampler: bool = False
    #: The server's `system_fingerprint`.
    fingerprint: str | None = None
    #: A sentence on each thing in the response that was not believed.
    warnings: list[str] = field(default_factory=list)

    def require_logprobs(self) -> None:
        """Refuse a response that has none, naming the request field that adds them."""
        if self.prompt or any(choice.positions for choice in self.choices):
            return
        if self.api is COMPLETIONS and self.fingerprint == "fp_ollama":
            advice = f"Ollama drops them on /v1/completions: send {OLLAMA.request_fields} to /api/generate."
        else:
            advice = f"Add {self.api.request_fields} to the request."
        raise PlaygroundError(f"This is {self.api.name} without log-probabilities. {advice}")


def is_event_stream(body: str) -> bool:
    """Whether the text is server-sent events, perhaps under HTTP headers."""
    return re.search(r'^(?:data|error): ?\{\s*"', body[:20_000], re.M) is not None


def split_stream(body: str) -> list[Any]:
    """The JSON documents in a body: one, one to a line (NDJSON), or one to a server-sent event."""
    if is_event_stream(body):
        body = "\n".join(data for match in _EVENT.finditer(body) if (data := match[1].strip()) != "[DONE]")
    documents: list[Any] = []
    decoder, space = json.JSONDecoder(), re.compile(r"\s*")
    place = len(body) - len(body.lstrip())
    while place < len(body):
        try:
            document, end = decoder.raw_decode(body, place)
        except (ValueError, RecursionError):
            raise PlaygroundError(f"The response is not JSON, or is cut short, in part {len(documents) + 1}.") from None
        documents.append(document)
        place = gap.end() if (gap := space.match(body, end)) else end
    return documents


def json_objects(documents: Sequence[Any]) -> Sequence[dict[str, Any]]:
    """The parts of a response, which may have been saved in one list. Empty unless each is an object."""
    if len(documents) == 1 and isinstance(documents[0], list):
        documents = documents[0]
    return documents if all(isinstance(document, dict) for document in documents) else ()


def parse_response(documents: Sequence[Any]) -> ServerResponse | None:
    """One response from its parts, or None if they are not a server's. An error that it reports is raised."""
    documents = json_objects(documents)
    api = next(filter(None, map(_api_of, documents[:10])), None)
    for document in documents if api else documents[:1]:
        _raise_reported_error(document)
    if api is None:
        return None
    response = ServerResponse(api)
    try:
        _read(response, documents)
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else "a field holds the wrong type of value"
        raise PlaygroundError(f"This looks like {api.name}, but {cause[:80]}. Save the whole response.") from None
    return check(response)


def _api_of(document: dict[str, Any]) -> Api | None:
    choices = document.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return COMPLETIONS if "text" in choices[0] else CHAT
    if document.get("object") == "response" or str(document.get("type")).startswith("response."):
        return RESPONSES
    if "done" in document and ("response" in document or "message" in document):
        return OLLAMA
    if "completion_probabilities" in document or ("content" in document and {"stop", "id_slot"} & document.keys()):
        return LLAMA_SERVER
    return FRAGMENT if _is_fragment(document) else None


def _is_fragment(value: Any, depth: int = 0) -> bool:
    """Whether this is a choice, its `logprobs` or one position, copied out of a response."""
    if isinstance(value, list):
        value = value[0] if value else None
    if not isinstance(value, dict) or depth > 2:
        return False
    if {"top_logprobs", "top_probs", "token_logprobs"} & value.keys() and {"token", "tokens"} & value.keys():
        return True
    return any(_is_fragment(value.get(name), depth + 1) for name in ("logprobs", "content"))


def _raise_reported_error(document: dict[str, Any]) -> None:
    is_error = "error" in (document.get("object"), document.get("type")) or {"code", "message"} <= document.keys()
    error = document.get("error") or (document if is_error else None)
    if isinstance(error, dict | str):
        message = str(error.get("message", error) if isinstance(error, dict) else error)
        raise PlaygroundError(f"The server answered with an error: {message[:300]!r}.")


def _read(response: ServerResponse, documents: Sequence[dict[str, Any]]) -> None:
    choices: dict[int, ResponseChoice] = {}
    earlier: list[ResponseChoice] = []
    for document in _without_repeats(documents) if response.api is RESPONSES else documents:
        response.fingerprint = document.get("system_fingerprint") or response.fingerprint
        for index, text, logprobs, finish_reason in _parts(response, document):
            positions = _positions(logprobs, response)
            if index in choices and choices[index].finish_reason and (text or positions):
                earlier.append(choices.pop(index))  # Another response follows in the same file.
            choice = choices.setdefault(index, ResponseChoice())
            # A stream's last part may list every position again, as the old llama-server's does.
            starts_alike = positions and choice.positions and positions[0].top == choice.positions[0].top
            if finish_reason and not text and starts_alike:
                choice.positions.clear()
            choice.positions += positions
            choice.text += text if isinstance(text, str) else ""
            choice.finish_reason = finish_reason or choice.finish_reason
    response.choices = [*earlier, *(choices[index] for index in sorted(choices))]


def _without_repeats(events: Sequence[dict[str, Any]]) -> Sequence[dict[str, Any]]:
    """The Responses API streams its text twice: in deltas, and whole at the end, where the tokens have their bytes."""
    wholes = [event.get("response", event) for event in events]
    finished = [whole for whole in wholes if any(part.get("logprobs") for part in _output_texts(whole))]
    deltas = [event for event in events if event.get("type") == "response.output_text.delta"]
    return finished or deltas or wholes[-1:]


def _output_texts(response: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for item in response.get("output") or ():
        yield from (part for part in item.get("content") or () if part.get("type") == "output_text")


def _parts(response: ServerResponse, document: dict[str, Any]) -> Iterator[tuple[int, Any, Any, str | None]]:
    """For each text in one document: its index, its new text, its log-probabilities, and why it ended if it has."""
    if response.api in (CHAT, COMPLETIONS):
        choices = document.get("choices") or ()
        scored = next(filter(None, (each.get("prompt_logprobs") for each in (document, *choices))), ())
        response.prompt = [_prompt_position(entry) for entry in scored if entry] or response.prompt
        for choice in choices:
            message = choice.get("message") or choice.get("delta") or {}
            text = choice.get("text") or message.get("content") or message.get("refusal")
            yield int(choice.get("index") or 0), text, choice.get("logprobs"), choice.get("finish_reason")
    elif response.api is RESPONSES and "delta" in document:
        yield 0, document["delta"], document.get("logprobs"), None
    elif response.api is RESPONSES:
        for part in _output_texts(document):
            yield 0, part.get("text"), part.get("logprobs"), None
        yield 0, "", None, document.get("status")
    elif response.api is LLAMA_SERVER:
        ending = (document.get("stop_type") or "stop") if document.get("stop") else None
        yield int(document.get("index") or 0), document.get("content"), document.get("completion_probabilities"), ending
    elif response.api is OLLAMA:
        text = document.get("response") or (document.get("message") or {}).get("content")
        ending = (document.get("done_reason") or "stop") if document.get("done") else None
        yield 0, text, document.get("logprobs"), ending
    else:
        yield 0, "", [document] if "token" in document else document.get("logprobs", document), None


def _positions(logprobs: Any, response: ServerResponse) -> list[ResponsePosition]:
    if isinstance(logprobs, dict) and logprobs.get("tokens") is not None:
        return _legacy_positions(logprobs)
    entries = (logprobs.get("content") or logprobs.get("refusal")) if isinstance(logprobs, dict) else logprobs
    positions = []
    for entry in entries or ():
        response.after_sampler |= "probs" in entry or "top_probs" in entry
        listed = entry.get("top_logprobs") or entry.get("top_probs") or entry.get("probs") or ()
        # A stream of the Responses API may leave out a candidate's token or its log-probability.
        top = [_token(each) for each in listed if response.api is not RESPONSES or "token" in each]
        positions.append(ResponsePosition.of(_token(entry), top, response.api.may_add_written))
    return positions


def _legacy_positions(logprobs: dict[str, Any]) -> list[ResponsePosition]:
    """Parallel lists, where each position's candidates are an object from text to log-probability."""
    tokens = logprobs["tokens"]
    tops = logprobs.get("top_logprobs") or [None] * len(tokens)
    positions = []
    for text, logprob, listed in zip(tokens, logprobs["token_logprobs"], tops, strict=True):
        top = [_token({"token": name, "logprob": value}) for name, value in (listed or {}).items()]
        positions.append(ResponsePosition.of(_token({"token": text, "logprob": logprob}), top, may_add_written=True))
    return positions


def _prompt_position(entry: dict[Any, Any]) -> ResponsePosition:
    """vLLM lists the prompt's own token first, and gives each token's rank."""
    tokens = [
        _token({"id": int(token), "token": about.get("decoded_token"), "logprob": about["logprob"]})
        for token, about in entry.items()
    ]
    ranks = sorted(about.get("rank") or math.inf for about in entry.values())
    return replace(ResponsePosition.of(tokens[0], tokens), ranked=sum(rank == at for at, rank in enumerate(ranks, 1)))


def _token(entry: dict[str, Any]) -> TokenLogprob:
    text = entry["tok_str" if "tok_str" in entry else "content" if "content" in entry else "token"]
    token_id = None if entry.get("id") is None else int(entry["id"])
    if named := _ID_AS_TEXT.fullmatch(text or ""):
        token_id, text = int(named[1]), None
    piece = bytes(list(entry["bytes"])) if entry.get("bytes") else _piece(text)
    return TokenLogprob(None if named and piece == named[0].encode() else piece, _logprob(entry), token_id)


def _piece(text: str | None) -> bytes | None:
    """OpenAI's legacy API and the old llama-server spell out the bytes of part of a character."""
    if text is not None and (spelt := _SPELT_BYTES.fullmatch(text)):
        return bytes.fromhex(spelt[1].replace("\\x", ""))
    return None if text is None else text.encode(errors="replace")


def _logprob(entry: dict[str, Any]) -> float:
    if entry.get("prob") is not None:
        return math.log(prob) if (prob := float(entry["prob"])) > 0 else -math.inf
    logprob = math.nan if entry.get("logprob") is None else float(entry["logprob"])
    return math.nan if logprob == _UNREPORTED else logprob


def check(response: ServerResponse) -> ServerResponse:
    """Correct the response in place, and add a warning for each kind of fault.

    A response states some things twice: a token by its name and in the text, its probability alone and in a list. Where
    the two disagree, the text and the written token's own figure are believed, and the rest is corrected or dropped.
    """
    placeholders = contradicted = 0
    for choice in response.choices:
        _name_from_text(choice)
        placeholders += _drop_placeholders(choice)
        contradicted += _drop_contradicted(choice, response.api.names_may_clash)
    if placeholders:
        response.warnings.append(
            f"The probability of {plural(placeholders, 'written token')} is unknown. The response has a logprob of 0 "
            "and no candidates there, as llama-server writes for tokens from speculative decoding. Run it without a "
            "draft model to get them."
        )
    if contradicted:
        response.warnings.append(
            f"The candidates at {plural(contradicted, 'position')} are left out, since they contradict the written "
            "token's own probability or repeat another position's list. Only the written token is shown there."
        )
    if any(choice.drops_spaces for choice in response.choices):
        response.warnings.append(DROPS_SPACES)
    if any(choice.spells_latin1 for choice in response.choices):
        response.warnings.append(SPELLS_LATIN1)
    return response


def latin1_fragment(piece: bytes) -> bytes | None:
    """The part of a character that this name would stand for, if a server had spelt its bytes as Latin-1."""
    try:
        spelt = piece.decode().encode("latin-1")
        # A part may begin with the end of one character, and end with the beginning of another.
        codecs.utf_8_decode(re.sub(rb"^[\x80-\xbf]{1,3}", b"", spelt), "strict", False)
    except UnicodeError:
        return None
    return None if is_text(spelt) else spelt


def _name_from_text(choice: ResponseChoice) -> None:
    """Nothing changes unless the corrected names spell the whole text, which may leave out special tokens."""
    text, at = choice.text.encode(errors="replace"), 0
    if text in b"".join(position.token.piece or b"" for position in choice.positions):
        return  # The names are right. They may also spell reasoning, or a stop string.
    pieces: dict[int, bytes] = {}
    for place, position in enumerate(choice.positions):
        if not (name := position.token.piece):
            continue
        for piece in (name, b" " + name, latin1_fragment(name)):
            if piece and text.startswith(piece, at):
                at += len(piece)
                pieces |= {} if piece == name else {place: piece}
                break
    if text[at:].replace(REPLACEMENT, b""):
        return
    for place, piece in pieces.items():
        position = choice.positions[place]
        written = replace(position.token, piece=piece)
        top = tuple(written if _is_same(each, position.token) else each for each in position.top)
        choice.positions[place] = replace(position, token=written, top=top)
        choice.drops_spaces |= is_text(piece)
        choice.spells_latin1 |= not is_text(piece)


def _is_same(candidate: TokenLogprob, written: TokenLogprob) -> bool:
    return candidate.piece == written.piece and abs(candidate.logprob - written.logprob) < 1e-3


def _drop_placeholders(choice: ResponseChoice) -> int:
    """A token that really had all the probability would be among its own candidates, if any were asked for."""
    were_asked_for = any(position.top for position in choice.positions)
    count = 0
    for place, position in enumerate(choice.positions):
        token = position.token
        # Only llama-server gives ids, and it gives no log-probabilities unless candidates are asked for.
        if token.logprob == 0 and not position.top and (were_asked_for or (token.id is not None and token.piece)):
            choice.positions[place] = replace(position, token=replace(token, logprob=math.nan))
            count += 1
    return count


def _drop_contradicted(choice: ResponseChoice, names_may_clash: bool) -> int:
    earlier: set[Sequence[TokenLogprob]] = set()
    count = 0
    for place, position in enumerate(choice.positions):
        if position.top and _is_contradicted(position, position.top in earlier, names_may_clash or choice.drops_spaces):
            choice.positions[place] = replace(position, top=(), ranked=0)
            count += 1
        earlier.add(position.top)
    return count


def _is_contradicted(position: ResponsePosition, is_repeat: bool, names_may_clash: bool) -> bool:
    """A list must hold the written token at its own probability, or else only tokens that are likelier."""
    written, top = position.token, position.top
    if math.isnan(written.logprob):
        return False
    if any(_may_be(each, written) and math.isclose(each.logprob, written.logprob, abs_tol=_ROUNDING) for each in top):
        return False
    namesakes = {(written.piece or b"").removeprefix(b" "), written.piece}
    if names_may_clash and written.id is None and any(each.piece in namesakes for each in top):
        return is_repeat
    is_listed = any((each.id, each.piece) == (written.id, written.piece) for each in top)
    is_plain = bool((written.piece or b"").strip()) and REPLACEMENT not in (written.piece or b"")
    return is_repeat or (is_listed and is_plain) or written.logprob > top[-1].logprob + _ROUNDING


def _may_be(candidate: TokenLogprob, written: TokenLogprob) -> bool:
    """Servers garble the names of special tokens and of parts of characters, and not always alike in both places."""
    if candidate.id is not None and written.id is not None:
        return candidate.id == written.id
    names = [each.piece for each in (candidate, written)]
    return names[0] == names[1] or not all(name and name.isascii() for name in names)
