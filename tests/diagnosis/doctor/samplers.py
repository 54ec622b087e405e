"""Samplers as people write them, sharing no code with the product. A bug is named "pitfall" or "pitfall:form"."""

import math
import random
from collections import Counter
from itertools import accumulate

import numpy as np

ORDERS = {
    "transformers": ["temperature", "top_k", "top_p", "min_p"],
    "llama.cpp": ["top_k", "top_p", "min_p", "temperature"],
    "vllm": ["temperature", "min_p", "top_k", "top_p"],
    "onnxruntime-genai": ["top_k", "temperature", "top_p"],
    "openvino-genai": ["top_k", "temperature", "min_p", "top_p"],
}
PENALTIES = {"repetition_penalty", "frequency_penalty", "presence_penalty"}
BUGS = [
    *("double-softmax", "top-p-softmax", "penalty-sign", "penalty-per-occurrence", "history-lost", "frequency-sign"),
    *("top-p-drops-crossing", "no-renormalise", "top-k-off-by-one", "draw-falls-through", "temperature-twice"),
    *("temperature-zero", "softmax-overflow", "reseed-each-step", "argmax-after-top-k"),
    *("temperature-multiplied", "temperature-on-probs", "sorted-index", "top-p-inverted", "penalty-after-cut"),
    "off-means-greedy",
]
OFF = {"top_k": 0, "top_p": 1, "min_p": 0}


class ListSampler:
    """A sorted list of candidates in plain Python, as in llama.cpp. Bad arithmetic raises."""

    def __init__(self, *bugs, engine="transformers", order=None):
        self.bugs, self.engine, self.order = set(bugs), engine, order or ORDERS[engine]
        self.random, self.last = random.Random(5), (None,)

    def softmax(self, scores):
        shift = 0 if "softmax-overflow" in self.bugs else max(scores)
        weights = [math.exp(score - shift) for score in scores]
        total = sum(weights)
        return [weight / total for weight in weights]

    def penalise(self, scores, history, prompt_length, settings):
        seen, written = history, history[prompt_length:]
        if self.engine == "llama.cpp":
            seen = written = history[-64:]
        if "history-lost" in self.bugs:
            seen, written = seen[-1:], written[-1:]
        if "history-lost:none" in self.bugs:
            seen = written = []
        penalty = settings.get("repetition_penalty", 1)
        for token in seen if "penalty-per-occurrence" in self.bugs else set(seen):
            divide = scores[token] > 0 or "penalty-sign" in self.bugs
            scores[token] *= 1 / penalty if divide and "penalty-sign:multiplies" not in self.bugs else penalty
        for token, count in Counter(written).items():
            for amount in (settings.get("presence_penalty", 0), count * settings.get("frequency_penalty", 0)):
                scores[token] += amount if scores[token] < 0 and "frequency-sign" in self.bugs else -amount

    def candidates(self, logits, history, settings, prompt_length):
        """Their ids, best first, and the width of each one's stretch of the random numbers."""
        if settings.keys() - PENALTIES - set(self.order):
            raise NotImplementedError
        scores = [float(logit) for logit in logits]
        if "double-softmax" in self.bugs:
            scores = self.softmax(scores)
        settings = {name: value for name, value in settings.items() if value != OFF.get(name)}
        late = "penalty-after-cut" in self.bugs and settings.keys() & OFF
        if not late:
            self.penalise(scores, history, prompt_length, settings)
        ids = sorted(range(len(scores)), key=lambda token: -scores[token])
        if settings.get("temperature") == 0 and "temperature-zero" not in self.bugs:
            return ids[:1], [1.0]

        def among(pool):
            return dict(zip(pool, self.softmax([scores[token] for token in pool]), strict=True))

        everything, before_min_p = ids, None
        for stage in filter(settings.__contains__, self.order):
            value = settings[stage]
            if stage == "temperature":
                if "temperature-multiplied" in self.bugs:
                    value = 1 / value
                if "temperature-on-probs" in self.bugs:
                    value /= value
                scores = [score / value ** (2 if "temperature-twice" in self.bugs else 1) for score in scores]
            elif stage == "top_k":
                k = value + ("top-k-off-by-one" in self.bugs) - ("top-k-off-by-one:fewer" in self.bugs)
                ties = self.engine in ("transformers", "vllm")
                kth = scores[ids[: max(k, 1)][-1]]
                ids = [token for token in ids if scores[token] >= kth] if ties else ids[: max(k, 1)]
            elif stage == "min_p":
                probs, before_min_p = among(ids), ids
                ids = [token for token in ids if probs[token] >= value * probs[ids[0]]]
            else:
                pool = before_min_p if before_min_p and self.engine == "openvino-genai" else ids
                probs = among(everything if "no-renormalise" in self.bugs else pool)
                ids = self.nucleus(ids, probs, 1 - value if "top-p-inverted" in self.bugs else value)
                if "top-p-softmax" in self.bugs:
                    scores = [probs[token] if token in ids else -math.inf for token in range(len(scores))]
        if late:
            self.penalise(scores, history, prompt_length, settings)
            ids = sorted(ids, key=lambda token: -scores[token])
        if "off-means-greedy" in self.bugs and "top_p" not in settings:
            ids = ids[:1]
        probs = among(everything if "draw-falls-through" in self.bugs else ids)
        widths = [probs[token] for token in ids]
        if "double-softmax:last" in self.bugs:
            widths = self.softmax(widths)
        widths[-1] += 1 - sum(widths)
        if "sorted-index" in self.bugs:
            ids = range(len(ids))
        return (ids[:1], [1.0]) if "argmax-after-top-k" in self.bugs else (ids, widths)

    def nucleus(self, ids, probs, p):
        mass = 0
        for place, token in enumerate(ids):
            mass += probs[token]
            if mass > p or (mass == p and self.engine != "openvino-genai"):
                return ids[: max(place, 1) if "top-p-drops-crossing" in self.bugs else place + 1]
        return ids

    def probs(self, logits, history, settings, prompt_length=0):
        widths = dict(zip(*self.candidates(logits, history, settings, prompt_length), strict=True))
        return [widths.get(token, 0) for token in range(len(logits))]

    def draw(self, logits, history, settings, prompt_length=0):
        if "reseed-each-step" in self.bugs:
            self.random.seed(42)
        key = logits.tobytes(), *history, *settings.items(), prompt_length
        if key != self.last[0]:  # The same input comes a thousand times in a row.
            ids, widths = self.candidates(logits, history, settings, prompt_length)
            self.last = key, ids, list(accumulate(widths))
        return self.random.choices(self.last[1], cum_weights=self.last[2])[0]


def array_sampler(*bugs, dtype=np.float32):
    """Masks over the whole vocabulary, as in most PyTorch code. Bad arithmetic gives NaN."""

    def softmax(x):
        weights = np.exp(x if "softmax-overflow" in bugs else x - x.max())
        return weights / weights.sum()

    def sample(logits, history, temperature=1.0, top_k=0, top_p=1.0, repetition_penalty=1.0):
        x = np.array(logits, dtype=dtype)
        if "double-softmax:thrice" in bugs:
            x = softmax(softmax(x))
        x[history] = np.where(x[history] < 0, x[history] * repetition_penalty, x[history] / repetition_penalty)
        if temperature == 0 and "temperature-zero" not in bugs:
            return np.eye(len(x))[x.argmax()]
        if "double-softmax:after-penalties" in bugs:
            x = softmax(x)
        x = x / dtype(temperature)
        if "double-softmax:after-temperature" in bugs:
            x = softmax(x)
        if top_k:
            x = np.where(x < np.sort(x)[-top_k:][0], -np.inf, x)
        probs = softmax(x)
        if top_p < 1:
            order = np.argsort(-probs, kind="stable")
            before = np.cumsum(probs[order]) - (0 if "top-p-drops-crossing:all" in bugs else probs[order])
            before[0] = before[0] if "top-p-drops-crossing:all" in bugs else -1  # Top-p 0 keeps the best token.
            probs[order[before >= top_p]] = 0
            if "draw-falls-through:last-id" in bugs:
                probs[-1] += 1 - probs.sum()
            if "draw-falls-through:zero" in bugs:
                probs[0] += 1 - probs.sum()
            probs = softmax(probs) if "top-p-softmax:zeros" in bugs else probs / probs.sum()
            if "top-p-softmax:renormalised" in bugs:
                probs = softmax(np.where(probs > 0, probs, -np.inf))
        return softmax(probs) if "double-softmax:last" in bugs else probs

    return sample
