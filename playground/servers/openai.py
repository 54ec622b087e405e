"""Servers with OpenAI's API, and vLLM, which adds token ids to it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from playground.lazy import lazy
from playground.models.tokenization.conversation import Conversation, Messages
from playground.servers.client import ServerError
from playground.servers.fields import Fields, RouteFields
from playground.servers.responses import ResponseChoice, ServerResponse
from playground.servers.server import TOP, NextToken, Server, ServerKind, start_token, template_request

#: The fewest tokens to ask a chat API for. OpenAI's reasoning models refuse to write only one or two.
SHORTEST_REPLY = 16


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
