"""llama.cpp's server. It takes token ids, and can list the whole vocabulary."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from playground.lazy import lazy
from playground.models.tokenization.conversation import Conversation
from playground.sampling.maths import Floats
from playground.servers.client import ServerError
from playground.servers.server import TOP, NextToken, Server, template_request

#: The server lists no more tokens than it has.
EVERY_TOKEN = 2**22
_TOO_OLD = "gives probabilities only after its own sampler. Upgrade llama.cpp."


class LlamaServer(Server):
    kind = "llama-server"
    title = "llama-server"

    def next_token(self, prompt: str | Sequence[int], top: int = TOP) -> NextToken:
        response, document = self.complete(f"{self.root}/completion", self._request(prompt, top))
        if response.after_sampler:
            raise self.client.error(_TOO_OLD, 200)
        return NextToken(self.first_position(response), document.get("tokens_evaluated"))

    def whole_vocabulary(self, ids: Sequence[int]) -> tuple[Floats, list[bytes]]:
        """Each token's log-probability after `ids`, and its bytes, by id. A special token has no bytes here."""
        document = self.post("completion", self._request(ids, EVERY_TOKEN))
        with self.reading():  # Read directly: `parse_response` would make an object of every token.
            position = document["completion_probabilities"][0]
            if "probs" in position:
                raise self.client.error(_TOO_OLD, 200)
            listed = sorted(position["top_logprobs"], key=itemgetter("id"))
            logprobs = np.array([each["logprob"] for each in listed], dtype=np.float64)
            # The server writes the lowest float32 for a probability of 0.
            logprobs[logprobs < -1e30] = -np.inf
            is_whole = [each["id"] for each in listed] == list(range(len(listed)))
            if not is_whole or not abs(np.exp(logprobs.clip(max=1)).sum() - 1) < 0.05:
                raise self.client.error("did not list a probability for every token. Check its log.", 200)
            return logprobs.astype(np.float32), [bytes(list(each["bytes"])) for each in listed]

    def props(self) -> dict[str, Any]:
        """The server's settings. They are empty if it does not show them, as behind some proxies."""
        try:
            return dict(self.client.get(f"{self.root}/props", {"model": self.model}, may_load=True))
        except ServerError as error:
            if error.is_refusal:
                return {}
            raise

    def end_ids(self) -> tuple[int, ...]:
        """Asked to ignore the end of text, the server bans each such token, and reports the bans among its settings."""
        answer = self.post("completion", {"ignore_eos": True} | self._request([self.letter], 0))
        settings = answer.get("generation_settings") or {}
        return tuple(int(each["token"]) for each in settings.get("logit_bias") or () if each["bias"] is None)

    def render(self, conversation: Conversation) -> str:
        with self.reading():
            return str(self.post("apply-template", template_request(conversation))["prompt"])

    def tokenize(self, text: str, add_special: bool) -> list[int]:
        with self.reading():
            return list(map(int, self.post("tokenize", {"content": text, "add_special": add_special})["tokens"]))

    def detokenize(self, ids: Sequence[int]) -> str:
        with self.reading():
            return str(self.post("detokenize", {"tokens": ids})["content"])

    @lazy
    def letter(self) -> int:
        """The id of an ordinary token."""
        with self.reading():
            return self.tokenize("a", add_special=False)[-1]

    def _request(self, prompt: str | Sequence[int], top: int) -> dict[str, Any]:
        return {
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
