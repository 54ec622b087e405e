"""One route of a server that writes text: how it names each setting, and which settings it accepts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from playground.errors import PlaygroundError
from playground.models.servers.client import ServerError
from playground.models.servers.responses import ResponsePosition
from playground.models.servers.server import TOP, Server
from playground.models.tokenization.conversation import Conversation

RouteKind = Literal["llama-server", "ollama", "completions", "chat"]

#: The most tokens that one request asks for. It is under the 64 that llama.cpp's and Ollama's penalties look back.
MAX_TOKENS = 48
#: Every request sends these, so that the server's own defaults are off.
_OFF: dict[str, float] = {
    "temperature": 1,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
}
_LLAMA_OFF = {"typical_p": 1, "mirostat": 0, "repeat_last_n": 64, "dry_multiplier": 0, "xtc_probability": 0}
_LLAMA_OFF |= {"top_n_sigma": -1, "dynatemp_range": 0, "post_sampling_probs": False, "cache_prompt": False}
#: Stands for a chat template that the server does not show.
_USUAL_TEMPLATE = "system\nYou are a helpful AI assistant.\n\nuser\n, the User: Assistant: model"
_FEWEST_LISTED = 3


@dataclass(frozen=True)
class Completion:
    positions: list[ResponsePosition]
    #: The prompt and its template. A token that occurs in this text may count as a repeat.
    context: bytes


class Endpoint:
    """Creating one sends a few one-token requests, to find a route that lists candidates."""

    def __init__(self, server: Server, url: str) -> None:
        self.server = server
        self._accepted: set[str] = set()
        self._length_field = "max_tokens"
        self._template = ""
        failure: ServerError | None = None
        for self.kind, self.listed in _routes(server, url):
            try:
                self._open()
            except ServerError as error:
                if not (error.is_refusal or error.status == 200):
                    raise
                failure = error
            else:
                return
        raise failure or server.unreadable()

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
        defaults = {name: value for name, value in self._defaults(seed).items() if name in self._accepted}
        positions = self._send(prompt, defaults | dict(settings), tokens)
        return Completion(positions, f" {prompt} {self._template}".encode(errors="replace"))

    def _defaults(self, seed: int) -> dict[str, float]:
        return _OFF | {"seed": seed} | ({"top_k": -1} if self.server.kind == "vllm" else {})

    def _open(self) -> None:
        defaults = self._defaults(1)
        try:
            positions = self._try(defaults)
            self._accepted = set(defaults)
        except ServerError as error:
            if error.status not in (400, 422) or "logprobs" in error.said:
                raise
            positions = self._try({})
            self._accepted = {name for name, value in defaults.items() if self._accepts(name, value)}
        self.listed = min([self.listed, *(len(position.top) for position in positions)])
        if not positions or self.listed < _FEWEST_LISTED:
            raise self.server.client.error(
                f"does not list its likeliest tokens on {self.path}, so there is nothing to hold its draws to. "
                "Give the URL of a route that has log-probabilities.",
                200,
            )
        if self.kind == "chat":
            self._template = self._chat_template()

    def _try(self, settings: Mapping[str, float]) -> list[ResponsePosition]:
        try:
            return self._send("Once upon", settings, 2)
        except ServerError as error:
            if self._length_field != "max_tokens" or "max_completion_tokens" not in error.said:
                raise
            self._length_field = "max_completion_tokens"
            return self._send("Once upon", settings, 2)

    def _accepts(self, name: str, value: float) -> bool:
        try:
            self._try({name: value})
        except ServerError as error:
            if not error.is_refusal:
                raise
            return False
        return True

    def _chat_template(self) -> str:
        try:
            return self.server.render(Conversation(tuple(_messages(""))))
        except PlaygroundError:
            return f"{_messages('')[0]['content']} {_USUAL_TEMPLATE}"

    def _send(self, prompt: str, settings: Mapping[str, float], tokens: int) -> list[ResponsePosition]:
        body: dict[str, Any] = {self.field(name): value for name, value in settings.items()}
        if self.server.kind == "llama-server":
            body |= _LLAMA_OFF
        base = self.server.client.address.openai_api
        match self.kind:
            case "llama-server":
                base = self.server.root
                body |= {"prompt": prompt, "n_predict": tokens, "n_probs": self.listed}
            case "ollama":
                base = self.server.root
                options = body | {"num_predict": tokens, "stop": [], "typical_p": 1, "repeat_last_n": 64}
                body = {"prompt": prompt, "raw": True, "options": options}
                body |= {"logprobs": True, "top_logprobs": self.listed}
            case "completions":
                body |= {"prompt": prompt, "max_tokens": tokens, "logprobs": self.listed}
            case "chat":
                body |= {"messages": _messages(prompt), self._length_field: tokens}
                body |= {"logprobs": True, "top_logprobs": self.listed}
        response, _ = self.server.complete(base + self.path, body)
        if response.after_sampler:
            raise self.server.client.error("gives probabilities only after its own sampler. Upgrade llama.cpp.", 200)
        return response.choices[0].positions[:tokens]


def _messages(opening: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": f"Continue this story freely: {opening}"}]


def _routes(server: Server, url: str) -> list[tuple[RouteKind, int]]:
    """The routes to try, each with how many candidates to ask for. Routes differ, so the one in the URL is tested."""
    path = urlsplit(url.strip()).path.rstrip("/")
    if path.endswith("/chat/completions"):
        return [("chat", TOP), ("chat", 5)]
    if path.endswith("/completions"):
        return [("completions", TOP), ("completions", 5)]
    if server.kind in ("llama-server", "ollama"):
        return [("chat" if re.search(r"/v1(/|$)", path) else server.kind, TOP)]
    return [("completions", TOP), ("chat", TOP), ("completions", 5), ("chat", 5)]
