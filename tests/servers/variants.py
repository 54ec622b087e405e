"""Stand-ins for servers that differ from the plain APIs. Each follows the source or the reports that it names."""

import re
from functools import partial

import httpx
import numpy as np

from tests.stand_in import Received, Reply, StandIn, refusal


class Scripted:
    """A model that is a table: after a text that ends with a key, those pieces have those probabilities."""

    def __init__(self, pieces, script, ends=("</s>",)):
        self.tokenizer, self.script = self, script
        self.pieces = [piece if isinstance(piece, bytes) else piece.encode() for piece in ("<s>", *pieces)]
        self.pieces += [each for each in (bytes([byte]) for byte in range(256)) if each not in self.pieces]
        self.eos_ids = [self.id(end) for end in ends]
        self.asked = []

    def id(self, piece):
        return self.pieces.index(piece if isinstance(piece, bytes) else piece.encode())

    def piece(self, token):
        return self.pieces[token]

    def encode_text(self, text, add_special):
        longest_first = b"|".join(map(re.escape, sorted(self.pieces, key=len, reverse=True)))
        return [0] * add_special + [self.id(piece) for piece in re.findall(longest_first, text.encode())]

    def encode(self, messages, template_options=None):
        return self.encode_text(f"<s>[{messages[-1]['content']}]", add_special=False)

    def decode(self, ids):
        return b"".join(map(self.piece, ids)).decode(errors="replace")

    def logits(self, ids):
        self.asked.append(list(ids))
        text = self.decode(ids)
        probs = np.zeros(len(self.pieces))
        probs[[self.id(letter) for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]] = np.geomspace(1e-5, 1e-6, 26)
        row = next((row for ending, row in self.script.items() if text.endswith(ending)), {" and": 1})
        probs[list(map(self.id, row))] = list(row.values())
        return [np.log(probs + 1e-12)]


class SGLang(StandIn):
    """`detokenize_logprob_tokens` decodes each token alone, and `_lossless_token_text` spells a fragment as Latin-1."""

    def __init__(self, model, is_sentencepiece):
        super().__init__(model, "vllm")
        self.is_sentencepiece = is_sentencepiece

    def _models(self, _):
        return {"data": [{"id": "tiny", "owned_by": "sglang"}]}

    def _text(self, token):
        piece = self.model.tokenizer.piece(int(token))
        if self.is_sentencepiece:
            return piece.decode(errors="replace").removeprefix(" ")
        return piece.decode("latin-1" if "\ufffd" in piece.decode(errors="replace") else "utf-8")

    def _write(self, ids, request, choice):
        answer = super()._write(ids, request, choice)
        if answer["usage"]["completion_tokens"] == request["max_tokens"]:  # It checks the length first.
            answer["choices"][0]["finish_reason"] = "length"
        return answer


class Reasoning(StandIn):
    """OpenAI's reasoning models, with the errors that their users report."""

    def __init__(self, model, most=5, takes_none=True, **more):
        super().__init__(model, "chat", **more)
        self.most, self.takes_none = most, takes_none

    def _chat(self, request):
        known = {"model", "stream", "messages", "temperature", "logprobs", "top_logprobs", "reasoning_effort"}
        if "max_tokens" in request:
            return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if unknown := request.keys() - known - {"max_completion_tokens"}:
            return refusal(400, f"Unknown parameter: '{min(unknown)}'.")
        if not self.takes_none:
            if "reasoning_effort" in request:
                return refusal(400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
            return refusal(403, "You are not allowed to request logprobs from this model")
        if request.get("reasoning_effort") != "none":
            return refusal(400, "Unsupported parameter: 'logprobs' is not supported with this model.")
        if request["top_logprobs"] > self.most:
            return refusal(400, f"Invalid value for 'top_logprobs': must be less than or equal to {self.most}.")
        if request["max_completion_tokens"] < 4:
            return refusal(400, "Could not finish the message because max_tokens or model output limit was reached.")
        return super()._chat(request | {"max_tokens": request["max_completion_tokens"]})


class NewOllama(StandIn):
    """Ollama from 0.30, whose llm/llama_server.go passes on llama-server's names and drops a token with no text.

    llama-server gives a control token no name, and cuts a name short before part of a character.
    """

    def __init__(self, model, metadata=None):
        super().__init__(model, "completions")
        self.metadata = metadata or {}

    def more_routes(self):
        return {
            "/v1/models": lambda _: {"data": [{"id": "tiny", "owned_by": "library"}]},
            "/api/version": lambda _: {"version": "0.34.1"},
            "/api/show": lambda _: {"model_info": self.metadata},
            "/api/ps": lambda _: {"models": [{"name": "tiny", "context_length": self.context}]},
            "/api/generate": self._generate,
        }

    def _is_control(self, token):
        return re.fullmatch(rb"<.+>", self.model.tokenizer.piece(int(token)))

    def _name(self, token):
        return "" if self._is_control(token) else self.model.tokenizer.piece(int(token)).decode(errors="ignore")

    def _generate(self, request):
        options = request["options"]
        if "typical_p" in options:
            return Reply(400, {"error": "typical_p is no longer supported"})
        ids = self.model.tokenizer.encode_text(request["prompt"], True)
        answer = {"response": "", "done": True, "done_reason": "length", "prompt_eval_count": len(ids), "logprobs": []}
        held = b""
        for _ in range(options["num_predict"]):
            row = self.logprobs(ids)
            is_forced = "format" in request
            token = self.model.tokenizer.encode_text("t", False)[-1] if is_forced else self.draw(row, ids, options)
            if token in self.model.eos_ids:
                return answer | {"done_reason": "stop"}
            ids = [*ids, token]
            held += b"" if self._is_control(token) else self.model.tokenizer.piece(token)
            if held and "\ufffd" not in (text := held.decode(errors="replace")):
                best = np.argsort(-row)[: request.get("top_logprobs", 0)]
                top = [{"token": self._name(each), "logprob": row[each]} for each in best]
                answer["logprobs"].append({"token": text, "logprob": row[token], "top_logprobs": top})
                answer["response"], held = answer["response"] + text, b""
        return answer


class LlamaSwap(StandIn):
    """The routes of its internal/server/server.go, in front of the server at `behind`, which it calls "swapped"."""

    def __init__(self, behind, has_upstream=True):
        super().__init__(None)
        self._send = partial(httpx.request, trust_env=False, timeout=120)
        self.behind, self.has_upstream = behind, has_upstream

    def answer(self, request: Received):
        self.received.append(request)
        path, body = request.path, request.body
        if path == "/v1/models":
            return Reply(body={"data": [{"id": "swapped", "owned_by": "llama-swap"}]})
        if path == "/api/version":
            return Reply(body={"version": "v200", "commit": "0", "build_date": "unknown"})
        if path.startswith("/upstream/swapped/") and self.has_upstream:
            path = path.removeprefix("/upstream/swapped")
        elif path.startswith("/v1/") and body["model"] == "swapped":
            body = body | {"model": "tiny"}  # Its useModelName.
        else:
            return Reply(404, b"404 page not found")
        answer = self._send("POST" if body else "GET", self.behind + path, json=body)
        return Reply(answer.status_code, answer.content)
