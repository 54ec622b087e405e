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


def softmax_rounding(width: int) -> tuple[float, float]:
    """How far below and above 1 the probabilities of a vocabulary this wide may add up to, with room to spare.

    The server adds them up in float32, largest first. Most roundings cancel, but the smallest terms are all lost.
    """
    noise = 2 * width**0.5 * 2**-24
    return noise, noise + width * 2**-26


class LlamaServer(Server):
    kind = "llama-server"
    title = "llama-server"

    def next_token(self, prompt: str | Sequence[int]) -> NextToken:
        response, document = self.complete(f"{self.root}/completion", self._request(prompt, TOP))
        if response.after_sampler:
            raise self.client.error(_TOO_OLD, 200)
        return NextToken(self.first_position(response), document.get("tokens_evaluated"))

    def candidates(self, ids: Sequence[int], top: int = EVERY_TOKEN) -> tuple[Floats, dict[int, bytes]]:
        """The likeliest tokens after `ids`, in the order of their ids: their log-probabilities, and their bytes by id.

        A special token has no bytes here.
        """
        document = self.post("completion", self._request(ids, top))
        with self.reading():  # Read directly: `parse_response` would make an object of every token.
            position = document["completion_probabilities"][0]
            if "probs" in position:
                raise self.client.error(_TOO_OLD, 200)
            listed = sorted(position["top_logprobs"], key=itemgetter("id"))
            logprobs = np.array([each["logprob"] for each in listed], dtype=np.float64)
            # The server writes the lowest float32 for a probability of 0.
            logprobs[logprobs < -1e30] = -np.inf
            pieces = {int(each["id"]): bytes(list(each["bytes"])) for each in listed}
            is_whole = list(pieces) == list(range(len(listed))) and abs(np.exp(logprobs.clip(max=1)).sum() - 1) < 0.05
            if top == EVERY_TOKEN and not is_whole:
                raise self.client.error("did not list a probability for every token. Check its log.", 200)
            return logprobs.astype(np.float32), pieces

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
