"""One route of a server that writes text: how it names each setting, and which settings it accepts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal
from urllib.parse import urlsplit

from playground.diagnosis.doctor.case import COMMON
from playground.errors import PlaygroundError
from playground.models.tokenization.conversation import Conversation
from playground.sampling import SPECS
from playground.servers.client import ServerError
from playground.servers.openai import SHORTEST_REPLY, Fields, RouteFields
from playground.servers.responses import ResponsePosition
from playground.servers.server import TOP, Server

RouteKind = Literal["llama-server", "ollama", "completions", "chat"]

#: The most tokens that one request asks for. It is under the 64 that llama.cpp's and Ollama's penalties look back.
MAX_TOKENS = 48
#: Every request sends these, so that the server's own defaults are off.
_OFF = {name: int(SPECS[name].off) for name in COMMON}
#: The further settings of llama.cpp and Ollama, which a model's own file or a flag may have switched on.
_OLLAMA_OFF = {"typical_p": 1, "repeat_last_n": 64, "stop": []}
_LLAMA_OFF = {"typical_p": 1, "mirostat": 0, "repeat_last_n": 64, "dry_multiplier": 0, "xtc_probability": 0}
_LLAMA_OFF |= {"top_n_sigma": -1, "dynatemp_range": 0, "post_sampling_probs": False, "cache_prompt": False}
#: Stands for a chat template that the server does not show.
_USUAL_TEMPLATE = "system\nYou are a helpful AI assistant.\n\nuser\n, the User: Assistant: model"
#: A top-k of 2 cannot be told from 3 with fewer.
_FEWEST_LISTED = 4


@dataclass(frozen=True)
class Completion:
    positions: list[ResponsePosition]
    #: The prompt and its template. A token that occurs in this text may count as a repeat.
    context: bytes


class Endpoint:
    kind: RouteKind

    def __init__(self, server: Server) -> None:
        self.server, self._template = server, ""
        #: How many candidates it lists. 0 until it is open.
        self.listed = 0
        #: What was not believed in the last response that had any such thing.
        self.warnings: list[str] = []

    def open(self, url: str) -> None:
        """Sends a few short requests, to find the route that lists the most candidates."""
        opened: list[tuple[int, RouteKind, RouteFields]] = []
        failure: ServerError | None = None
        for kind in _routes(self.server, url):
            self.kind, self._fields = kind, RouteFields()
            try:
                opened.append((self._try_route(), kind, self._fields))
            except ServerError as error:
                if not (error.is_refusal or error.status == 200):
                    raise
                failure = error
            if opened and opened[-1][0] == TOP:
                break
        if not opened:
            raise failure or self.server.unreadable()
        self.listed, self.kind, self._fields = max(opened, key=itemgetter(0))
        if self.kind == "chat":
            self._template = self._chat_template()

    @property
    def path(self) -> str:
        """For a report. It leaves out the URL's own path, in which some gateways put an account."""
        native = {"llama-server": "/completion", "ollama": "/api/generate"}
        return native.get(self.kind) or ("/chat/completions" if self.kind == "chat" else "/completions")

    def field(self, setting: str) -> str:
        """The setting's name in a request."""
        is_ggml = self.server.kind in ("llama-server", "ollama")
        return "repeat_penalty" if is_ggml and setting == "repetition_penalty" else setting

    def write(self, prompt: str, settings: Mapping[str, float], seed: int, tokens: int = MAX_TOKENS) -> Completion:
        """Every setting but those given is off, as far as the server accepts being told so."""
        positions = self._send(self._fields.body(*self._request(prompt, settings, seed, tokens)))[:tokens]
        return Completion(positions, f" {prompt} {self._template}".encode(errors="replace"))

    def _try_route(self) -> int:
        """Find out what the route accepts. Returns how many candidates it lists."""
        positions = self._fields.learn(self._send, *self._request("Once upon", {}, 1, 2))
        listed = min(TOP, max((len(position.top) for position in positions), default=0))
        if listed < _FEWEST_LISTED:
            raise self.server.client.error(
                f"does not list its likeliest tokens on {self.path}, so there is nothing to hold its draws to. "
                + (" ".join(self.warnings) or "Give the URL of a route that has log-probabilities."),
                200,
            )
        return int(self._fields.at_most("top_logprobs" if self.kind == "chat" else "logprobs", listed))

    def _chat_template(self) -> str:
        try:
            return self.server.render(Conversation(tuple(_messages(""))))
        except PlaygroundError:
            return f"{_messages('')[0]['content']} {_USUAL_TEMPLATE}"

    def _request(self, prompt: str, settings: Mapping[str, float], seed: int, tokens: int) -> tuple[Fields, Fields]:
        """The fields that it needs, and those that only switch the server's defaults off."""
        optional: dict[str, Any] = {self.field(name): value for name, value in (_OFF | {"seed": seed}).items()}
        if self.server.kind == "llama-server":
            optional |= _LLAMA_OFF
        needed: dict[str, Any] = {self.field(name): value for name, value in settings.items()}
        listed = self.listed or TOP
        top = {"logprobs": True, "top_logprobs": listed}
        match self.kind:
            case "llama-server":
                needed |= {"prompt": prompt, "n_predict": tokens, "n_probs": listed}
            case "ollama":
                needed |= {"prompt": prompt, "raw": True, "num_predict": tokens, **top}
                optional |= _OLLAMA_OFF
            case "completions":
                needed |= {"prompt": prompt, "max_tokens": tokens, "logprobs": listed}
            case "chat":
                needed |= {"messages": _messages(prompt), "max_tokens": max(tokens, SHORTEST_REPLY), **top}
        return needed, optional

    def _send(self, fields: Fields) -> list[ResponsePosition]:
        body = dict(fields)
        if self.kind == "ollama":
            outer = {name: body.pop(name) for name in ("prompt", "raw", "logprobs", "top_logprobs")}
            body = outer | {"options": body}
        is_native = self.kind in ("llama-server", "ollama")
        base = self.server.root if is_native else self.server.client.address.openai_api
        response, _ = self.server.complete(base + self.path, body)
        if response.after_sampler:
            raise self.server.client.error("gives probabilities only after its own sampler. Upgrade llama.cpp.", 200)
        self.warnings = response.warnings or self.warnings
        return response.choices[0].positions


def _messages(opening: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": f"Continue this story freely: {opening}"}]


def _routes(server: Server, url: str) -> list[RouteKind]:
    """The routes to try. They differ, so the one in the URL is tested."""
    path = urlsplit(url.strip()).path.rstrip("/")
    if path.endswith("/completions"):
        return ["chat" if path.endswith("/chat/completions") else "completions"]
    if server.kind in ("llama-server", "ollama"):
        return ["chat" if re.search(r"/v1(/|$)", path) else server.kind]
    return ["completions", "chat"]
