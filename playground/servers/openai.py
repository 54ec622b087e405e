"""Servers with OpenAI's API, and vLLM, which adds token ids to it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from playground.lazy import lazy
from playground.models.tokenization.conversation import Conversation, Messages
from playground.servers.client import ServerError
from playground.servers.responses import ResponseChoice, ServerResponse
from playground.servers.server import TOP, NextToken, Server, ServerKind, start_token, template_request

Answer = TypeVar("Answer")
Fields = Mapping[str, Any]

#: The number of candidates to try when a server refuses more and names no limit. It is the lowest in common use.
_FEW = 5
#: Errors use these words in their ordinary sense.
_NEVER_BLAMED = ("prompt", "messages")
#: The fewest tokens to ask a chat API for. OpenAI's reasoning models refuse to write only one or two.
SHORTEST_REPLY = 16


class RouteFields:
    """Fits a request's fields to one route of one server, by following what its refusals say.

    No model or version is known by name here. A server that wants another name for a field, a lower limit, or no such
    field says so in its error. A request has `needed` fields, and `optional` ones that only switch defaults off.
    """

    def __init__(self) -> None:
        self._renamed: dict[str, str] = {}
        self._limits: dict[str, int] = {}
        self._off_values: dict[str, int] = {}
        self._dropped: set[str] = set()
        #: None until it has been tried.
        self._turns_reasoning_off: bool | None = None

    def body(self, needed: Fields, optional: Fields) -> dict[str, Any]:
        """The fields as this route takes them."""
        kept = {name: self._off_values.get(name, off) for name, off in optional.items() if name not in self._dropped}
        fields = kept | {name: self.at_most(name, value) for name, value in needed.items()}
        if self._turns_reasoning_off:
            fields["reasoning_effort"] = "none"
        return {self._renamed.get(name, name): value for name, value in fields.items()}

    def at_most(self, name: str, value: Any) -> Any:
        return min(value, self._limits[name]) if name in self._limits else value

    def learn(self, send: Callable[[Fields], Answer], needed: Fields, optional: Fields) -> Answer:
        """Send the request until the server takes it. Each refusal changes something once, or else is raised."""
        suspects: set[str] = set()
        while True:
            body = self.body(needed, optional)
            try:
                answer = send(body)
                break
            except ServerError as error:
                if not error.is_refusal or error.status in (404, 405):
                    raise
                blamed = _blamed(error, body)
                if not self._follow(error.said, blamed, body, optional):
                    if blamed or not optional.keys() & body.keys():
                        raise
                    suspects = optional.keys() & body.keys()
                    self._dropped |= suspects
        for name in sorted(suspects):  # The server did not say which it refused, so each is put back alone.
            try:
                send(self.body(needed, optional) | {name: optional[name]})
                self._dropped.remove(name)
            except ServerError as error:
                if not error.is_refusal:
                    raise
        return answer

    def _follow(self, said: str, blamed: str | None, body: Fields, optional: Fields) -> bool:
        """Whether the refusal gave something new to try."""
        other = re.search(r"\buse ['\"`](\w+)['\"`] instead", said, re.I)
        count = "top_logprobs" if "top_logprobs" in body else "logprobs"
        numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{1,9}(?!\w|\.\d)", said)]
        if blamed == count and not numbers:
            numbers = [_FEW]
        lower = [number for number in numbers if 0 < number < body.get(count, 0)]
        if blamed and other and blamed not in self._renamed.values() and other[1] not in body:
            self._renamed[blamed] = other[1]
        elif blamed == "top_k" and "-1" in said and body[blamed] == 0:
            self._off_values[blamed] = -1
        elif blamed and blamed in optional:
            self._dropped.add(blamed)
        elif blamed in ("logprobs", count) and lower:
            self._limits[count] = max(lower)
        elif blamed == "reasoning_effort":
            self._turns_reasoning_off = False
        elif "messages" in body and self._turns_reasoning_off is None and (blamed or "reasoning" in said):
            # OpenAI refuses logprobs and temperature while a model reasons, and does not say that this is why.
            self._turns_reasoning_off = True
        else:
            return False
        return True


def _blamed(error: ServerError, body: Fields) -> str | None:
    """The field that the error's `param` names, or else the first that its message does."""
    words = (error.param, *re.findall(r"\w+", error.said))
    return next((word for word in words if word in body and word not in _NEVER_BLAMED), None)


class OpenAIServer(Server):
    kind: ClassVar[ServerKind] = "openai"
    title = "an OpenAI-style server"
    #: Fields that switch the server's own defaults off.
    _off: ClassVar[Fields] = {"top_p": 1}

    @lazy
    def completions_top(self) -> int:
        """How many candidates /completions lists. With 0, only chat works."""
        send = partial(self._send, "completions")
        try:
            response, _ = self._completions.learn(send, self._request("One, two,", TOP), self._off)
        except ServerError as error:
            if not error.is_refusal:
                raise
            return 0
        positions = response.choices[0].positions
        is_listed = response.warnings or any(position.top for position in positions)
        return int(self._completions.at_most("logprobs", TOP)) if is_listed else 0

    @lazy
    def chat_top(self) -> int:
        """How many candidates /chat/completions lists. It raises if it lists none."""
        request = _chat_request([{"role": "user", "content": "Hello"}], SHORTEST_REPLY)
        response, _ = self._chat.learn(partial(self._send, "chat/completions"), request, {})
        self.first_position(response)
        return int(self._chat.at_most("top_logprobs", TOP))

    def next_token(self, prompt: str | Sequence[int]) -> NextToken:
        top = min(TOP, self.completions_top or TOP)
        # Some servers take the probabilities after temperature, which 1 leaves as they are. But OpenAI lists nothing
        # when it draws the end of text. Only temperature 0 tells whether that was the likeliest token.
        for temperature in (1, 0):
            response, document = self._write(self._request(prompt, top) | {"temperature": temperature})
            choice = response.choices[0]
            if choice.positions or choice.text or choice.finish_reason != "stop":
                position = self.first_position(response)
                if len(position.top) >= top:  # The server adds the token that it drew, which would vary between runs.
                    position = replace(position, top=position.top[:top], ranked=top)
                with self.reading():
                    return NextToken(position, (document.get("usage") or {}).get("prompt_tokens"))
        return NextToken(None)

    def greedy(self, prompt: str | Sequence[int], tokens: int = 1) -> ResponseChoice:
        # SGLang reports "length" for the last token allowed, even if that is an end of text.
        return self._write(self._request(prompt, 1) | {"temperature": 0, "max_tokens": tokens + 1})[0].choices[0]

    def greedy_reply(self, messages: Messages, max_tokens: int) -> ResponseChoice:
        """The server's likeliest reply, with the candidates at each position. A chat API offers no other way in."""
        request = _chat_request(messages, max_tokens) | {"top_logprobs": self.chat_top}
        response, _ = self._send("chat/completions", self._chat.body(request, {}))
        self.first_position(response)
        return response.choices[0]

    @lazy
    def _completions(self) -> RouteFields:
        return RouteFields()

    @lazy
    def _chat(self) -> RouteFields:
        return RouteFields()

    def _request(self, prompt: str | Sequence[int], top: int) -> dict[str, Any]:
        given = prompt if isinstance(prompt, str) else list(prompt)
        return {"prompt": given, "max_tokens": 1, "logprobs": top, "temperature": 1}

    def _write(self, request: Fields) -> tuple[ServerResponse, dict[str, Any]]:
        return self._send("completions", self._completions.body(request, self._off))

    def _send(self, route: str, body: Fields) -> tuple[ServerResponse, dict[str, Any]]:
        return self.complete(f"{self.client.address.openai_api}/{route}", body)


def _chat_request(messages: Messages, max_tokens: int) -> dict[str, Any]:
    return {"messages": messages, "temperature": 0, "logprobs": True, "top_logprobs": TOP, "max_tokens": max_tokens}


class Vllm(OpenAIServer):
    kind = "vllm"
    title = "vLLM"
    # vLLM takes its defaults from the model's generation_config.json, and can be set to report what they leave.
    _off: ClassVar[Fields] = {
        "top_p": 1,
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "skip_special_tokens": False,
    }
    #: The text of the start token that the server puts before a prompt, once `learn_start` has found one.
    _start = ""

    def render(self, conversation: Conversation) -> str:
        request = template_request(conversation)
        return self._text(self._tokens(request | {"add_generation_prompt": True, "add_special_tokens": False}))

    def tokenize(self, text: str, add_special: bool) -> list[int]:
        return self._tokens({"prompt": text, "add_special_tokens": add_special})

    def learn_start(self) -> None:
        """Call this before sending text, so that a chat template's own start token does not get a second one."""
        start = start_token(self.tokenize)
        self._start = "" if start is None else self._text([start])

    def _tokens(self, request: dict[str, Any]) -> list[int]:
        with self.reading():
            return [int(token) for token in self.post("tokenize", request)["tokens"]]

    def _text(self, ids: list[int]) -> str:
        with self.reading():
            return str(self.post("detokenize", {"tokens": ids})["prompt"])

    def post(self, route: str, request: Fields) -> Any:
        """Behind llama-swap, vLLM has its own name for the model."""
        return super().post(route, {"model": self.listing["id"], **request})

    def _request(self, prompt: str | Sequence[int], top: int) -> dict[str, Any]:
        request = super()._request(prompt, top) | {"return_tokens_as_token_ids": not isinstance(prompt, str)}
        has_start = isinstance(prompt, str) and self._start and prompt.startswith(self._start)
        return request | {"add_special_tokens": False} if has_start else request
