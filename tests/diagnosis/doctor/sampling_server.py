"""The stand-in server with a made-up model and a whole sampler, into which faults can be planted.

The sampler is written from vLLM's description of each setting, and shares no code with the playground's.
"""

import json
import zlib
from random import Random

import numpy as np

from playground.diagnosis.doctor.server.probes import openings
from tests.stand_in import Reply, StandIn, refusal

OFF = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
OFF |= {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
SIZE = 400
WORDS = sorted(set(" ".join([*openings(Random(0)), "Once upon Continue this story freely:"]).split()))
PIECES = ["<|end|>", *(f" {word}" for word in WORDS), *(f" w{token:03}" for token in range(len(WORDS) + 1, SIZE))]


class MadeUpModel:
    """Its logits fall off with rank as a real model's do, more or less steeply, and it likes to repeat itself."""

    eos_ids = (0,)

    def __init__(self, offset=15):
        self.tokenizer, self.offset = self, offset

    def piece(self, token):
        return PIECES[token].encode()

    def encode(self, prompt, template_options=None):
        words = (prompt if isinstance(prompt, str) else prompt[-1]["content"]).split()
        return [PIECES.index(f" {word}") for word in words]

    def encode_text(self, text, add_special):
        return self.encode(text)

    def decode(self, ids):
        return b"".join(map(self.piece, ids)).decode()

    def logits(self, ids):
        rng = np.random.default_rng(zlib.crc32(bytes(str(ids), "ascii")))
        appeal = rng.gumbel(size=SIZE)
        appeal[ids] += 2.5
        appeal[0] -= 3
        return [(appeal - appeal.max()) * rng.uniform(1.1, 2.5) + self.offset]


class SamplingServer(StandIn):
    """`defaults` apply where a request is silent or a setting is `ignored`. `twist` changes the settings in force."""

    def __init__(self, kind="vllm", seed=0, defaults=None, ignored=(), refused=(), twist=dict, quirks=(), **more):
        super().__init__(MadeUpModel(more.pop("offset", 15)), kind, **more)
        self.rng = np.random.default_rng(seed)
        self.defaults, self.ignored, self.refused = OFF | (defaults or {}), ignored, refused
        self.twist, self.quirks, self.cache = twist, quirks, {}

    def answer(self, request):
        body = request.body or {}
        if names := [name for name in self.refused if name in body]:
            self.received.append(request)
            return refusal(400, f"Unrecognized request argument supplied: {names[0]}")
        self.settings = self.twist(self.defaults | {name: body[name] for name in body if name not in self.ignored})
        seed = self.settings.get("seed")
        self.random = self.rng if seed is None else np.random.default_rng(seed)
        self.prompt_length = None
        reply = super().answer(request)
        if "max_tokens" not in body or not {"caches requests", "caches prompts"} & set(self.quirks):
            return reply
        key = body if "caches requests" in self.quirks else [body.get("prompt"), body.get("messages")]
        return Reply(200, self.cache.setdefault(json.dumps(key), reply.body))

    def draw(self, logprobs, ids, request):
        settings, quirks = self.settings, self.quirks
        self.prompt_length = self.prompt_length or len(ids)
        if "noisy" in quirks:
            logprobs += self.rng.normal(0, 0.01, SIZE)
        logits = logprobs - logprobs.max() + self.model.offset
        for token in set(ids) if settings["repetition_penalty"] != 1 else ():
            is_divided = logits[token] > 0 or "divides negative logits" in quirks
            logits[token] *= settings["repetition_penalty"] ** (-1 if is_divided else 1)
        if settings["frequency_penalty"] or settings["presence_penalty"]:
            counts = np.bincount(ids if "counts the prompt" in quirks else ids[self.prompt_length :], minlength=SIZE)
            logits -= settings["frequency_penalty"] * counts + settings["presence_penalty"] * (counts > 0)
        temperature = settings["temperature"]
        if "lists before the cuts" in quirks:
            logprobs[:] = logits / (temperature or 1) - log_sum_exp(logits / (temperature or 1))
        if temperature:
            is_last = "temperature last" in quirks
            logits = self._cut(logits) / temperature if is_last else self._cut(logits / temperature)
        if "lists after sampling" in quirks:
            logprobs[:] = np.maximum(logits - log_sum_exp(logits), -9999)
        if not temperature:
            return int(logits.argmax())
        return int(softmax(logits).cumsum().searchsorted(self.random.random(), side="right"))

    def logprobs(self, ids):
        (logits,) = self.model.logits(ids)
        return logits - log_sum_exp(logits)

    def _text(self, token):
        return PIECES[token]  # None is part of a character.

    def _cut(self, logits):
        if self.settings["top_k"] <= 0 and self.settings["top_p"] >= 1 and self.settings["min_p"] <= 0:
            return logits
        order = np.argsort(-logits)
        if self.settings["top_k"] > 0:
            order = order[: self.settings["top_k"]]
        if self.settings["top_p"] < 1:
            short = int((softmax(logits[order]).cumsum() < self.settings["top_p"]).sum())
            order = order[: max(1, short + ("drops the crossing token" not in self.quirks))]
        order = order[np.exp(logits[order] - logits.max()) >= self.settings["min_p"]]
        kept = np.full(SIZE, -np.inf)
        kept[order] = logits[order]
        return kept


class SamplingSGLang(SamplingServer):
    """It lists probabilities after penalties and temperature, and refuses a top-k of 0."""

    def __init__(self, quirks=(), **more):
        super().__init__(quirks=["lists before the cuts", *quirks], **more)

    def _models(self, _):
        return {"data": [{"id": "tiny", "owned_by": "sglang"}]}

    def _completions(self, request):
        if request.get("top_k") == 0:
            return refusal(400, "top_k must be -1 (disable) or at least 1, got 0.")
        return super()._completions(request)


class SamplingOllama(SamplingServer):
    """Ollama 0.34.1's /api/generate, which refuses `typical_p`."""

    def answer(self, request):
        options = (request.body or {}).get("options", {})
        if request.path == "/api/generate" and "typical_p" not in options:
            request.path = "/v1/chat/completions"
            request.body |= options | {"messages": request.body["prompt"], "max_tokens": options["num_predict"]}
            request.body["repetition_penalty"] = options["repeat_penalty"]
        return super().answer(request)

    def more_routes(self):
        return {
            "/v1/models": lambda _: {"data": [{"id": "tiny", "owned_by": "library"}]},
            "/api/version": lambda _: {"version": "0.34.1"},
            "/api/generate": lambda _: Reply(400, {"error": "typical_p is no longer supported"}),
        }


def log_sum_exp(logits):
    return logits.max() + np.log(np.exp(logits - logits.max()).sum())


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()
