"""Ollama. It takes text, and lists the top 20 tokens by their text."""

import re
from collections.abc import Sequence
from typing import Any

from playground.errors import PlaygroundError
from playground.models.tokenization.conversation import Conversation
from playground.servers.responses import ResponseChoice
from playground.servers.server import TOP, NextToken, Server


def modelfile_numbers(shown: dict[str, Any]) -> dict[str, float]:
    """The Modelfile's numeric parameters, which `Ollama.show` has as lines of text."""
    lines = re.findall(r"(?m)^(\w+)[ \t]+(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)[ \t]*$", str(shown.get("parameters", "")))
    return {name: int(value) if value.lstrip("-").isdigit() else float(value) for name, value in lines}


class Ollama(Server):
    kind = "ollama"
    title = "Ollama"

    def next_token(self, prompt: str | Sequence[int]) -> NextToken:
        request = self._request(prompt, 1, TOP)
        # Ollama lists nothing if it draws the end of text or part of a character. A format makes it draw a letter,
        # and the probabilities are taken before the format applies.
        response, document = self.complete(f"{self.root}/api/generate", request | {"format": {"type": "boolean"}})
        return NextToken(self.first_position(response), document.get("prompt_eval_count"))

    def greedy(self, prompt: str | Sequence[int], tokens: int = 1) -> ResponseChoice:
        return self.complete(f"{self.root}/api/generate", self._request(prompt, tokens, TOP))[0].choices[0]

    def render(self, conversation: Conversation) -> str:
        options = conversation.options
        request: dict[str, Any] = {"messages": conversation.messages, "stream": False, "truncate": False}
        request |= {"_debug_render_only": True, "options": {"num_predict": 1}}
        if "enable_thinking" in options:
            request["think"] = options["enable_thinking"]
        if options.get("tools"):
            request["tools"] = options["tools"]
        with self.reading():
            shown = self.post("api/chat", request).get("_debug_info")
            if not shown:
                raise PlaygroundError("This Ollama does not show its chat template's result. Send plain text instead.")
            return str(shown["rendered_template"])

    def show(self) -> dict[str, Any]:
        """The model's details. `model_info` holds its GGUF file's metadata, the vocabulary included."""
        with self.reading():
            return dict(self.post("api/show", {"verbose": True}))

    def running_context_length(self) -> int | None:
        """The context that the model was loaded with, which is usually less than it was trained for."""
        with self.reading():
            running = self.client.get(f"{self.root}/api/ps")["models"] or ()
            return next((each.get("context_length") for each in running if each["name"] == self.model), None)

    def _request(self, prompt: str | Sequence[int], tokens: int, top: int) -> dict[str, Any]:
        options = {"num_predict": tokens, "temperature": 0, "stop": []}
        options |= {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
        # Without `truncate` and `shift`, the start of a long prompt is dropped without a word.
        request = {"prompt": prompt, "raw": True, "truncate": False, "shift": False, "options": options}
        return request | {"logprobs": True, "top_logprobs": top}
