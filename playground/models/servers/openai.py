"""Servers with OpenAI's API, and vLLM, which adds token ids to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from playground.lazy import lazy
from playground.models.servers.client import ServerError
from playground.models.servers.responses import ResponseChoice
from playground.models.servers.server import TOP, NextToken, Server, ServerKind
from playground.models.tokenization.conversation import Conversation, Messages

#: OpenAI's own limit on /completions.
_LEGACY_TOP = 5


class OpenAIServer(Server):
    kind: ClassVar[ServerKind] = "openai"
    title = "an OpenAI-style server"

    @property
    def api(self) -> str:
        """Where /models, /completions and /chat/completions are."""
        return self.client.address.openai_api

    @lazy
    def completions_top(self) -> int:
        """How many candidates /completions lists. With 0, only chat works. Finding out takes one or two requests."""
        for top in (TOP, _LEGACY_TOP):
            try:
                response, _ = self.complete(f"{self.api}/completions", self._request("One, two,", top))
            except ServerError as error:
                if not error.is_refusal:
                    raise
                if "logprobs" not in error.said:
                    break
            else:
                return top if any(position.top for position in response.choices[0].positions) else 0
        return 0

    def next_token(self, prompt: str | Sequence[int], top: int = TOP) -> NextToken:
        top = min(top, self.completions_top or top)
        request = self._request(prompt, top)
        # Some servers take the probabilities after temperature, which 1 leaves as they are. But OpenAI lists nothing
        # when it draws the end of text. Only temperature 0 tells whether that was the likeliest token.
        for temperature in (1, 0):
            response, document = self.complete(f"{self.api}/completions", request | {"temperature": temperature})
            choice = response.choices[0]
            if choice.positions or choice.text or choice.finish_reason != "stop":
                position = self.first_position(response)
                if len(position.top) >= top:  # The server adds the token that it drew, which would vary between runs.
                    position = replace(position, top=position.top[:top], ranked=top)
                with self.reading():
                    return NextToken(position, (document.get("usage") or {}).get("prompt_tokens"))
        return NextToken(None)

    def greedy_reply(self, messages: Messages, max_tokens: int) -> ResponseChoice:
        """The server's likeliest reply, with the candidates at each position. A chat API offers no other way in."""
        request = {"messages": messages, "temperature": 0, "logprobs": True, "top_logprobs": TOP}
        request |= {"max_tokens": max_tokens}
        try:
            response, _ = self.complete(f"{self.api}/chat/completions", request)
        except ServerError as error:
            if not (error.is_refusal and "max_completion_tokens" in error.said):
                raise
            request["max_completion_tokens"] = request.pop("max_tokens")
            response, _ = self.complete(f"{self.api}/chat/completions", request)
        self.first_position(response)
        return response.choices[0]

    def _request(self, prompt: str | Sequence[int], top: int) -> dict[str, Any]:
        given = prompt if isinstance(prompt, str) else list(prompt)
        return {"prompt": given, "max_tokens": 1, "logprobs": top, "temperature": 1, "top_p": 1}


class Vllm(OpenAIServer):
    kind = "vllm"
    title = "vLLM"

    def render(self, conversation: Conversation) -> str:
        request = {"messages": conversation.messages, "chat_template_kwargs": conversation.options}
        request |= {"tools": conversation.options["tools"]} if conversation.options.get("tools") else {}
        ids = self._tokens(request | {"add_generation_prompt": True, "add_special_tokens": False})
        with self.reading():
            return str(self.client.post(f"{self.root}/detokenize", {"model": self.model, "tokens": ids})["prompt"])

    def tokenize(self, text: str, add_special: bool) -> list[int]:
        return self._tokens({"prompt": text, "add_special_tokens": add_special})

    def _tokens(self, request: dict[str, Any]) -> list[int]:
        with self.reading():
            answer = self.client.post(f"{self.root}/tokenize", {"model": self.model} | request)
            return [int(token) for token in answer["tokens"]]

    def _request(self, prompt: str | Sequence[int], top: int) -> dict[str, Any]:
        # vLLM takes its defaults from the model's generation_config.json, and can be set to report what they leave.
        neutral = {"top_k": -1, "min_p": 0, "repetition_penalty": 1, "skip_special_tokens": False}
        return super()._request(prompt, top) | neutral | {"return_tokens_as_token_ids": not isinstance(prompt, str)}
