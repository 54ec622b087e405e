"""llama.cpp's server. It takes token ids, and can list the whole vocabulary."""

from collections.abc import Sequence

from playground.lazy import lazy
from playground.models.servers.server import TOP, NextToken, Server
from playground.models.tokenization.conversation import Conversation

#: The server lists no more tokens than it has.
EVERY_TOKEN = 2**22


class LlamaServer(Server):
    kind = "llama-server"
    title = "llama-server"

    def next_token(self, prompt: str | Sequence[int], top: int = TOP) -> NextToken:
        request = {
            "prompt": prompt if isinstance(prompt, str) else list(prompt),
            "n_predict": 1,
            "n_probs": top,
            "post_sampling_probs": False,
            "backend_sampling": False,
            "temperature": 0,
            # The server lists nothing if it draws part of a character, so it is made to draw a letter.
            # The probabilities are taken before the bias.
            "logit_bias": [[self.letter, 1000]],
        }
        response, document = self.complete(f"{self.root}/completion", request)
        if response.after_sampler:
            raise self.client.error("gives probabilities only after its own sampler. Upgrade llama.cpp.", 200)
        return NextToken(self.first_position(response), document.get("tokens_evaluated"))

    def render(self, conversation: Conversation) -> str:
        request = {"model": self.model, "messages": conversation.messages, "chat_template_kwargs": conversation.options}
        if tools := conversation.options.get("tools"):
            request["tools"] = tools
        with self.reading():
            return str(self.client.post(f"{self.root}/apply-template", request)["prompt"])

    def tokenize(self, text: str, add_special: bool) -> list[int]:
        request = {"model": self.model, "content": text, "add_special": add_special}
        with self.reading():
            return [int(token) for token in self.client.post(f"{self.root}/tokenize", request)["tokens"]]

    def detokenize(self, ids: Sequence[int]) -> str:
        with self.reading():
            return str(self.client.post(f"{self.root}/detokenize", {"model": self.model, "tokens": ids})["content"])

    @lazy
    def letter(self) -> int:
        """The id of an ordinary token."""
        with self.reading():
            return self.tokenize("a", add_special=False)[-1]
